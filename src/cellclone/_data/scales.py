"""Tell from the values, and from a reader's record, what a matrix of cells by bins holds."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._arrays.sampling import sample_rows

# "ln_ratio" is CopyKAT's natural logarithm. "log_copies" is any logarithm of copy numbers, such as log2(copies + 1).
Scale = Literal["copy_number", "reads", "ratio", "log2_ratio", "ln_ratio", "log_copies", "mixed", "unknown"]
RATIO_SCALES = ("ratio", "log2_ratio", "ln_ratio")

_PROBED_CELLS = 128
# No tumour has this ploidy, and few libraries have fewer reads in a bin.
LARGEST_PLOIDY = 12
# Ratios are centred on 1, and the copy numbers of nearly all cells on 2 or more.
LARGEST_CENTRAL_RATIO = 1.4
# Fewer cells than this on another scale are failed cells, which the methods flag as outliers.
_MIXED_FRACTION = 0.05
# Filtering cells or bins seldom moves the mean by this factor, and multiplying by a ploidy does.
_CONVERSION_FACTOR = 1.3


def probed_rows(n_cells: int) -> NDArray[np.intp]:
    """Return the rows by which a matrix is judged. Evenly spaced ones could miss a sample that is interleaved."""
    return sample_rows(np.arange(n_cells), _PROBED_CELLS, np.random.default_rng(0))


def to_ratios(values: NDArray[np.floating], scale: str) -> NDArray[np.floating]:
    """Undo the logarithm of log ratios. Values on any other scale come back as they are."""
    if scale == "log2_ratio":
        return np.exp2(values)
    return np.exp(values) if scale == "ln_ratio" else values


def _has_counting_noise(probe: NDArray[np.floating], median: float) -> bool:
    """Tell whether values scatter as much as Poisson counts, both along the genome and from cell to cell."""
    if len(probe) < 2 or probe.shape[1] < 200 or np.nanmax(probe) < 9:
        return False
    # Without the cap, one amplification would count as noise.
    capped = np.minimum(probe, 4 * median)
    # The difference of two Poisson counts has a mean size of about 1.1 times the root of their mean.
    poisson_step = 0.95 * np.sqrt(np.nanmean(capped))
    steps = [np.abs(np.diff(capped, axis=axis)) for axis in (0, 1)]
    return all(np.nansum(step) > poisson_step * np.isfinite(step).sum() for step in steps)


def _are_logs_of_whole_numbers(fractional: NDArray[np.floating]) -> bool:
    # The first few thousand settle it, since continuous values fail at once.
    distinct = np.unique(fractional[:5000]).astype(float)
    if not len(distinct) or distinct[-1] > 10:
        return False
    # Files round to two decimals or more, but a lone value could come that near by chance.
    tolerance = 0.006 if len(distinct) > 1 else 1e-4
    for base in (2, math.e):
        nearest = np.log(np.rint(base**distinct)) / np.log(base)
        if (np.abs(distinct - nearest) < tolerance).all():
            return True
    return False


def scale_of_values(probe: NDArray[np.floating]) -> Scale:
    """Judge the `probed_rows` of a matrix, each by the median of its positive values."""
    probe = np.where(np.isfinite(probe), probe, np.nan)
    is_fractional = np.abs(probe - np.rint(probe)) > 0
    if (probe < 0).any():
        # Whole negative numbers are more likely codes for a missing call.
        return "log2_ratio" if is_fractional.any() else "unknown"
    called = (probe > 0).any(axis=1)
    if not called.any():
        return "unknown"
    medians = np.array([np.median(row[row > 0]) for row in probe[called]])
    has_fractions = is_fractional[called].any(axis=1)

    is_reads = medians > LARGEST_PLOIDY
    if is_reads.mean() > 0.5 or _has_counting_noise(probe, float(np.median(medians))):
        return "reads"
    is_logged_diploid = np.abs(medians - np.log2(3)) < 0.04
    if is_logged_diploid.mean() > 0.8 or _are_logs_of_whole_numbers(probe[is_fractional]):
        return "log_copies"
    # Whole numbers around 1 are a haploid genome or one allele, unless other such cells have fractions.
    is_low = medians < LARGEST_CENTRAL_RATIO
    is_ratio = is_low & has_fractions[is_low].any()
    # A few cells of ratios may lie higher, where the bins cover little of the genome. Those are not whole numbers.
    is_called = ~is_low & ~has_fractions
    if is_ratio.mean() > 0.75 and is_called.mean() < _MIXED_FRACTION:
        return "ratio"
    n_other = np.sum(is_reads | is_ratio)
    return "mixed" if n_other >= max(2, _MIXED_FRACTION * len(medians)) else "copy_number"


def appearance(probe: NDArray[np.floating]) -> dict[str, Any]:
    """Describe the `probed_rows`, so that a later call can see whether the user has converted them."""
    sizes = np.abs(probe[np.isfinite(probe)])
    return {"scale": scale_of_values(probe), "mean": float(sizes.mean(dtype=float)) if len(sizes) else 0.0}


def look_alike(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Tell whether two appearances are those of the same values, or of a subset of them."""
    smaller, larger = sorted([one["mean"], other["mean"]])
    return bool(one["scale"] == other["scale"] and larger <= _CONVERSION_FACTOR * smaller)
