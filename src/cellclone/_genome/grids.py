"""Grids of bins, and the values that intervals give them.

Intervals are pairs of arrays of inclusive ends on one axis, along which the chromosomes lie far apart.
"""

from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

POSITION_BITS = 34
MOST_BINS = 10_000_000

Intervals = tuple[NDArray[np.int64], NDArray[np.int64]]
Statistic = Literal["median", "mean"]


def to_axis(places: pd.DataFrame, names: pd.Index) -> Intervals:
    """Lay `chromosome`, `start` and `end` on the axis that has the chromosomes in the order of `names`."""
    offset = names.get_indexer(places["chromosome"].astype(object)).astype(np.int64) << POSITION_BITS
    return offset + places["start"].to_numpy(np.int64), offset + places["end"].to_numpy(np.int64)


def from_axis(intervals: Intervals, names: pd.Index) -> pd.DataFrame:
    """Undo `to_axis`."""
    codes, start = np.divmod(intervals[0], 2**POSITION_BITS)
    end = intervals[1] % 2**POSITION_BITS
    return pd.DataFrame({"chromosome": pd.Categorical.from_codes(codes, names), "start": start, "end": end})


def are_zero_based(places: pd.DataFrame) -> bool:
    """Tell whether starts count from 0: one is 0, or more intervals start where another ends than just after it."""
    start, end = to_axis(places, places["chromosome"].cat.categories)
    at_an_end = pd.Series(start).isin(end[end > start]).sum()
    after_an_end = pd.Series(start).isin(end + 1).sum()
    return bool(places["start"].min() == 0 or at_an_end > after_an_end)


def first_overlap(intervals: Intervals) -> tuple[int, int] | None:
    """Return the indices of two intervals that share a base, or `None` if no two do."""
    start, end = intervals
    order = np.argsort(start, kind="stable")
    clashes = np.flatnonzero(start[order[1:]] <= end[order[:-1]])
    return (int(order[clashes[0]]), int(order[clashes[0] + 1])) if len(clashes) else None


def common_pieces(intervals: Intervals) -> Intervals:
    """Cut the covered genome at the ends of every interval."""
    start, after = np.sort(intervals[0]), np.sort(intervals[1] + 1)
    cuts = np.union1d(start, after)
    covered = (np.searchsorted(start, cuts, "right") > np.searchsorted(after, cuts, "right"))[:-1]
    return cuts[:-1][covered], cuts[1:][covered] - 1


def even_bins(intervals: Intervals, size: int) -> Intervals:
    """Return the bins of `size` bases, counted from the start of each chromosome, that any interval touches."""
    if size >= 2 ** (POSITION_BITS - 1):
        raise ValueError(f"A bin of {size:,} bases is longer than any chromosome. Give the size in bases.")
    start, end = common_pieces(intervals)
    offset = start >> POSITION_BITS << POSITION_BITS
    first, last = (offset + np.maximum(position - offset - 1, 0) // size * size + 1 for position in (start, end))
    # A bin that two neighbouring pieces touch is counted once.
    first[1:] += np.where(first[1:] == last[:-1], size, 0)
    counts = (last - first) // size + 1
    if counts.sum() > MOST_BINS:
        raise ValueError(
            f"Bins of {size:,} bases would number {counts.sum():,}, and the limit is {MOST_BINS:,}. "
            "Give a larger size, in bases, such as 500000."
        )
    starts = np.repeat(first, counts) + size * _places_within(counts)
    return starts, starts + size - 1


def _places_within(counts: NDArray[np.integer]) -> NDArray[np.int64]:
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def resample(intervals: Intervals, values: NDArray, grid: Intervals, statistic: Statistic) -> NDArray[np.float32]:
    """Give each bin of a sorted grid the median or mean of one profile, weighted by shared bases; NaN if it has none.

    Of two middle values the median is the lower, so it is always a value that the profile has.
    """
    called = ~np.isnan(values)
    start, end, values = intervals[0][called], intervals[1][called], values[called]
    result = np.full(len(grid[0]), np.nan, np.float32)
    if not len(values):
        return result
    # Profiles are mostly long runs, and joining them leaves little to sort.
    runs = np.flatnonzero(np.append(True, (values[1:] != values[:-1]) | (start[1:] != end[:-1] + 1)))
    start, end, values = start[runs], end[np.append(runs[1:], 0) - 1], values[runs]
    first = np.searchsorted(grid[1], start)
    counts = np.searchsorted(grid[0], end, "right") - first
    run = np.repeat(np.arange(len(runs)), counts)
    target = np.repeat(first, counts) + _places_within(counts)
    shared = np.minimum(end[run], grid[1][target]) - np.maximum(start[run], grid[0][target]) + 1
    bases = np.bincount(target, shared, len(result))
    covered = bases > 0
    if statistic == "mean":
        result[covered] = np.bincount(target, shared * values[run].astype(float), len(result))[covered] / bases[covered]
    else:
        order = np.lexsort((values[run], target))
        middle = np.searchsorted(np.cumsum(shared[order]), (np.cumsum(bases) - bases / 2)[covered])
        result[covered] = values[run[order[middle]]]
    return result
