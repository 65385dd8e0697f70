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
    # A segment is poorly mapped if it falls below this fraction of the median of so many segments around it.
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
    # The fraction of levels that need not lie on a whole state, as at breakpoints, and how widely they stray.
    outlier_fraction: float = 0.1
    outlier_blur: float = 0.2
    # A profile counts as so many independent levels, and as half that in a group of so many cells.
    n_levels: int = 150
    half_trusted_cells: int = 6
    # It counts as fewer if less than this fraction of its genome is altered.
    fully_altered: float = 0.25
    doubling_cost: float = 5.0
    # Groups lend each other their ploidy in proportion to this power of their correlation.
    kinship_power: int = 4
    # A ploidy that no related cell has counts as this many cells.
    novelty: float = 0.02

    # The degrees of freedom of Student's t, the law of a segment's noise.
    tail_freedom: float = 8.0
    breakpoint_cost: float = 7.0

    # Ratios are proportional to copies unless another power gains this much. Below the least power they are damped.
    response_cost: float = 6.0
    least_response: float = 0.55
    # Events are damped if they are shallower than one copy in five, or lie far from whole states on a scale on which
    # random levels score 0 and whole ones 1.
    least_departure: float = 0.2
    least_wholeness: float = 0.4
    # Failed cells have such events too, so a fraction of all cells, or a multiple of those with whole events, may.
    most_damped: float = 0.02
    damped_per_whole: float = 3.0
    # Values have been smoothed if stretches differ by this many times the noise between neighbouring segments.
    smoothed_excess: float = 2.5
