"""The numbers that the calls depend on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CallerThresholds:
    """One set serves all data. Levels and noise are ratios to a cell's mean, and costs are in nats."""

    # The segments and their biases are learnt from a sample of cells, and cells are grouped a batch at a time.
    sampled_cells: int = 600
    batch_cells: int = 2000

    # A bin is judged by this quantile of the cells, so that a deletion which some of them lack is no gap.
    covered_quantile: float = 0.95
    gap_level: float = 0.15
    # A segment is poorly mapped if it falls below this share of the median of so many segments around it.
    dip_level: float = 0.7
    dip_width: int = 5
    # Neighbouring bins of DNA reads typically differ by far less than this factor, and genes of RNA by more.
    roughest_bins: float = 2.5

    most_segments: int = 3000
    least_reads_per_segment: int = 20

    # Cells are compared in this many stretches of the genome, and noise and levels are quoted for one of them.
    n_stretches: int = 200
    noise_floor: float = 0.04
    highest_noise: float = 0.2
    # Groups join while they differ by less than this many times the noise of a cell.
    group_spread: float = 2.0

    lowest_ploidy: float = 1.3
    highest_ploidy: float = 7.0
    # The share of levels that need not lie on a whole state, as at breakpoints, and how widely they stray.
    stray_shares: tuple[float, ...] = (0.05, 0.3)
    stray_blur: float = 0.2
    # The evidence of a profile counts as that of so many independent levels.
    n_levels: int = 60
    doubling_cost: float = 5.0
    # Groups lend each other their ploidy in proportion to this power of their correlation.
    kinship_power: int = 8
    # A ploidy that no related cell has counts as this many cells.
    novelty: float = 0.02

    # The degrees of freedom of Student's t, the law of a segment's noise.
    tail_freedom: float = 8.0
    breakpoint_cost: float = 7.0

    # Ratios are damped if they follow a lower power of the copy number than this.
    least_response: float = 0.55
    # Events are damped if they are shallower than one copy in five, or lie far from whole states on a scale on which
    # random levels score 0 and whole ones 1. This share of the cells may have such events, as failed cells do.
    least_departure: float = 0.2
    least_wholeness: float = 0.4
    most_damped: float = 0.02
    # Values have been smoothed if stretches differ by this many times the noise between neighbouring segments.
    smoothed_excess: float = 2.5
