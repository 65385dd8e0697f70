"""Mask the bins without reads, and cut the rest into segments that all cells share."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage

from ..._genome.karyotype import autosomes, bin_lengths
from ..._genome.profiles import placed_order
from .thresholds import CallerThresholds

_HIGHEST_COUNTED_RATIO = 5
_LEAST_BINS = 20


def to_mean_of_one(values: NDArray[np.floating], weights: NDArray[np.floating]) -> NDArray[np.float32]:
    """Divide each row by its weighted mean, in which pile-ups of reads are capped. Rows of zeros stay zeros."""
    fractions = (weights / weights.sum()).astype(np.float32)
    means = np.minimum(values, _HIGHEST_COUNTED_RATIO * (values @ fractions)[:, None]) @ fractions
    return (values / np.where(means > 0, means, 1)[:, None]).astype(np.float32, copy=False)


def fill_missing(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Interpolate each row across its missing values. A row without any value becomes zeros."""
    filled, missing = values.copy(), np.isnan(values)
    for row in np.flatnonzero(missing.any(axis=1)):
        holes, known = np.flatnonzero(missing[row]), np.flatnonzero(~missing[row])
        filled[row, holes] = np.interp(holes, known, values[row, known]) if len(known) else 0
    return filled


@dataclass(frozen=True)
class SharedSegments:
    """Runs of usable bins, in genome order.

    Attributes
    ----------
    columns
        The usable bins, in genome order.
    exposure
        What each of them would hold in a flat cell, up to a factor.
    starts
        The place in `columns` at which each segment starts.
    chromosome
        Each segment's chromosome.
    """

    columns: NDArray[np.intp]
    exposure: NDArray[np.float32]
    starts: NDArray[np.intp]
    chromosome: NDArray[np.str_]

    @property
    def n_bins(self) -> NDArray[np.intp]:
        """The number of bins in each segment."""
        return np.diff(self.starts, append=len(self.columns))

    @property
    def weights(self) -> NDArray[np.float32]:
        """Each segment's exposure, with a mean of 1."""
        totals = np.add.reduceat(self.exposure, self.starts)
        return totals / totals.mean()

    @property
    def opens_chromosome(self) -> NDArray[np.bool_]:
        """Whether each segment is the first of its chromosome."""
        return np.append(True, self.chromosome[1:] != self.chromosome[:-1])

    @property
    def autosomal(self) -> NDArray[np.bool_]:
        """Whether each segment is off the sex chromosomes; all are, if there is nothing else."""
        autosomal = autosomes(pd.DataFrame({"chromosome": self.chromosome}))
        return autosomal | ~autosomal.any()

    def means(self, block: NDArray[np.floating]) -> NDArray[np.float32]:
        """Turn rows of all bins into each segment's mean."""
        sums = np.add.reduceat(fill_missing(block.take(self.columns, axis=1)), self.starts, axis=1)
        return np.divide(sums, self.n_bins, dtype=np.float32)

    def ratios(self, block: NDArray[np.float32]) -> NDArray[np.float32]:
        """Turn cells by bins into each segment's ratio to the cell's mean."""
        return to_mean_of_one(self.means(block) * self.n_bins.astype(np.float32) / self.weights, self.weights)

    def to_bins(self, values: NDArray[np.float32], n_bins: int) -> NDArray[np.float32]:
        """Turn rows of segments into rows of all bins, with NaN in those that are not usable."""
        segment = np.full(n_bins, -1)
        segment[self.columns] = np.repeat(np.arange(len(self.starts)), self.n_bins)
        return np.pad(values, ((0, 0), (0, 1)), constant_values=np.nan).take(segment, axis=1)

    def only(self, kept: NDArray[np.bool_]) -> "SharedSegments":
        """Return the `kept` segments."""
        bins, sizes = np.repeat(kept, self.n_bins), self.n_bins[kept]
        return SharedSegments(self.columns[bins], self.exposure[bins], sizes.cumsum() - sizes, self.chromosome[kept])


def _exposure(pooled: NDArray[np.floating], lengths: NDArray[np.floating]) -> NDArray[np.float32]:
    """Choose between equal values and values that grow with a bin's length, by which leaves the genome smoother.

    Ratios and bins of equal mappable length are of the first kind, and reads in other bins of the second.
    """
    choices = [np.ones(len(lengths)), lengths / lengths.mean()]
    roughness = [np.abs(np.diff(np.log(pooled / choice))).sum() for choice in choices]
    return choices[int(np.argmin(roughness))].astype(np.float32)


def _strongest_steps(ratios: NDArray[np.float32], n_segments: int) -> NDArray[np.intp]:
    """Cut the bins into even slots, and return the bin in each at which the cells, taken together, step most."""
    width = int(np.ceil(ratios.shape[1] / n_segments))
    if width == 1:
        return np.arange(ratios.shape[1])
    after = ndimage.uniform_filter1d(np.sqrt(ratios), width, axis=1, origin=-(width // 2))
    strength = np.zeros(ratios.shape[1] + -ratios.shape[1] % width)
    strength[width : ratios.shape[1]] = np.square(after[:, width:] - after[:, :-width]).sum(axis=0)
    return np.arange(0, len(strength), width) + strength.reshape(-1, width).argmax(axis=1)


def _covered_cells(sample: NDArray[np.float32], thresholds: CallerThresholds) -> NDArray[np.float32]:
    """Leave out the cells that are nearly empty, whose ratios would be mostly noise."""
    totals = np.nansum(sample, axis=1)
    if not totals.any():
        raise ValueError("The bins on the chromosomes hold no reads: their values are all 0 or missing.")
    return sample[totals >= thresholds.gap_level * np.quantile(totals[totals > 0], 0.75)]


def _check_bins(pooled: NDArray[np.floating], thresholds: CallerThresholds) -> None:
    if len(pooled) < _LEAST_BINS:
        raise ValueError(f"Only {len(pooled)} bins have values, and a ploidy needs {_LEAST_BINS}. Use smaller bins.")
    if np.median(np.abs(np.diff(np.log(pooled)))) > np.log(thresholds.roughest_bins):
        raise ValueError(
            "Neighbouring features differ too much in depth to be bins of whole-genome DNA reads. If they are genes "
            "with RNA counts, find clones with `cc.tl.infer_clones`."
        )


def find_segments(
    sample: NDArray[np.float32], bins: pd.DataFrame, are_reads: bool, thresholds: CallerThresholds
) -> SharedSegments:
    """Lay segments over the bins that a sample of cells covers, with borders at its breakpoints."""
    chromosome, lengths = bins["chromosome"].to_numpy(str), np.maximum(bin_lengths(bins), 1)
    order = placed_order(bins)
    sample = _covered_cells(sample, thresholds)
    order = order[((sample > 0).any(axis=0) & (chromosome != "MT"))[order]]
    values = fill_missing(sample.take(order, axis=1))
    pooled = values.mean(axis=0)
    exposure = _exposure(pooled, lengths[order]) if len(order) else pooled
    _check_bins(pooled / exposure, thresholds)

    ratios = to_mean_of_one(values / exposure, exposure)
    # In very small bins nearly all counts are 0, and only the mean shows the coverage.
    coverage = np.maximum(np.quantile(ratios, thresholds.covered_quantile, axis=0), ratios.mean(axis=0))
    covered = coverage > thresholds.gap_level
    order, ratios, exposure = order[covered], ratios[:, covered], exposure[covered]

    n_segments = thresholds.most_segments
    if are_reads:
        affordable = int(np.median(values.sum(axis=1))) // thresholds.least_reads_per_segment
        n_segments = min(n_segments, max(affordable, thresholds.n_stretches))
    opens = np.append(True, chromosome[order[1:]] != chromosome[order[:-1]])
    opens[_strongest_steps(ratios, n_segments)] = True
    return SharedSegments(order, exposure, np.flatnonzero(opens), chromosome[order[opens]])
