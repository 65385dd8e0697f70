"""Call whole states: learn segments and biases from a sample, then call groups and their cells a batch at a time.

A cell's ratio in a segment is (bias * state / factor) ** response, times the cell's GC curve, plus noise.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._arrays.blocks import BLOCK_ENTRIES, row_slices
from ..._arrays.sampling import sample_rows
from ..._settings import progress
from ..cells import Cells
from ..threads import one_blas_thread
from .bias import gc_curves, hidden_curve, poorly_mapped, remove_curves, shared_bias
from .damping import DampedRatiosError, check_events, is_smoothed
from .decoding import decode
from .groups import group_cells, group_profiles, step_noise, stretch_means, stretch_width
from .ploidy import cell_factors, fit_response, group_factors, smooth_levels
from .segments import SharedSegments, find_segments, to_mean_of_one
from .thresholds import CallerThresholds

# How many copies up and down a group is followed from its ploidy, and a cell from its group.
_GROUP_REACH = 24
_CELL_REACH = 4
_LEAST_SAMPLED = 100
_ROUNDING_NOISE = 1e-5


class CalledGroups(NamedTuple):
    """Each cell's group, and each group's smoothed `levels`, the factor that makes them copies, and its `states`."""

    of_cell: NDArray[np.intp]
    levels: NDArray[np.float32]
    factors: NDArray[np.float32]
    states: NDArray[np.float32]


@dataclass(frozen=True)
class StateCaller:
    """What all cells of a data set share.

    Attributes
    ----------
    segments
        The usable bins, and the segments in which states are called.
    curves
        The terms of each cell's GC curve, as terms by segments. There are none for values that came segmented.
    bias
        The factor by which each segment lies off its copy number in all cells.
    response
        The power of the copy number that the values follow.
    """

    segments: SharedSegments
    thresholds: CallerThresholds
    curves: NDArray[np.float32] | None = None
    bias: NDArray[np.float32] | float = 1.0
    response: float = 1.0

    def stretch_noise(self, ratios: NDArray[np.float32]) -> NDArray[np.floating]:
        """Return the standard deviation that each row's mean over a stretch has from counting noise."""
        weights = self.segments.weights
        return step_noise(ratios, weights) / np.sqrt(stretch_width(len(weights), self.thresholds))

    def usable(self, ratios: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Tell which cells have enough reads to show one copy more or less."""
        return (self.stretch_noise(ratios) < self.thresholds.highest_noise) & (np.median(ratios, axis=1) > 0)

    def corrected(self, ratios: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return ratios that are proportional to the copy numbers."""
        if self.curves is not None:
            ratios = remove_curves(ratios, self.curves, self.segments.weights)
        return to_mean_of_one(ratios ** (1 / self.response) / self.bias, self.segments.weights)

    def levels(self, profiles: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return the smoothed autosomes of profiles, on which ploidy is judged, and the weights of their segments."""
        autosomal = self.segments.autosomal
        return smooth_levels(profiles[:, autosomal], self.thresholds), self.segments.weights[autosomal]

    def call_groups(self, ratios: NDArray[np.float32]) -> CalledGroups:
        """Group the cells of `corrected` ratios, and fit each group's ploidy and then its states."""
        groups = group_cells(ratios, self.segments.weights, self.thresholds)
        profiles, sizes = group_profiles(ratios, groups), np.bincount(groups)
        levels, weights = self.levels(profiles)
        factors = group_factors(levels, weights, sizes, self.thresholds).astype(np.float32)[:, None]
        start = np.broadcast_to(np.rint(factors), profiles.shape)
        return CalledGroups(groups, levels, factors, self._decode(profiles, factors, start, _GROUP_REACH))

    def call_cells(self, ratios: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the states of cells by segments, with NaN for the cells that allow no call."""
        states = np.full(ratios.shape, np.nan, np.float32)
        usable = self.usable(ratios)
        if usable.any():
            ratios = self.corrected(ratios[usable])
            groups = self.call_groups(ratios)
            start = groups.states[groups.of_cell]
            factors = cell_factors(ratios, start, self.segments.weights, self.thresholds)
            states[usable] = self._decode(ratios, factors[:, None], start, _CELL_REACH)
        return states

    def _decode(
        self, ratios: NDArray[np.float32], factors: NDArray[np.float32], start: NDArray[np.float32], reach: int
    ) -> NDArray[np.float32]:
        weights = self.segments.weights
        variance = step_noise(ratios, weights)[:, None] ** 2 / weights + self.thresholds.noise_floor**2
        root_variance = variance * factors / 4
        return decode(ratios * factors, start, reach, root_variance, self.segments.opens_chromosome, self.thresholds)


def _with_curves(caller: StateCaller, ratios: NDArray[np.float32], gc: NDArray[np.float32] | None) -> StateCaller:
    if gc is not None:
        return replace(caller, curves=gc_curves(caller.segments.means(gc[None])[0]))
    groups = group_cells(ratios, caller.segments.weights, caller.thresholds)
    return replace(caller, curves=hidden_curve(ratios, group_profiles(ratios, groups)[groups]))


def _with_response(caller: StateCaller, ratios: NDArray[np.float32]) -> StateCaller:
    ratios = caller.corrected(ratios)
    groups = group_cells(ratios, caller.segments.weights, caller.thresholds)
    levels, weights = caller.levels(group_profiles(ratios, groups))
    response = fit_response(levels, weights, np.bincount(groups), caller.thresholds)
    if response < caller.thresholds.least_response:
        raise DampedRatiosError
    return replace(caller, response=response)


@one_blas_thread()
def fit(
    cells: Cells[NDArray[np.float32]],
    bins: pd.DataFrame,
    gc: NDArray[np.float32] | None,
    are_reads: bool,
    thresholds: CallerThresholds,
) -> StateCaller:
    """Learn the usable bins, the segments and the biases from a sample of the cells."""
    size = min(thresholds.sampled_cells, max(_LEAST_SAMPLED, BLOCK_ENTRIES // cells.shape[1]))
    sample = cells.read(sample_rows(np.arange(cells.shape[0]), size, np.random.default_rng(0)))
    caller = StateCaller(find_segments(sample, bins, are_reads, thresholds), thresholds)
    sample = sample[caller.usable(caller.segments.ratios(sample))]
    if not len(sample):
        raise ValueError("The cells are too noisy, or have too few reads, to show a change of one copy.")

    ratios = caller.segments.ratios(sample)
    # A tool that has segmented the values has also removed their bad bins and GC bias.
    is_segmented = not are_reads and np.median(caller.stretch_noise(ratios)) < _ROUNDING_NOISE
    if not is_segmented:
        caller = replace(caller, segments=caller.segments.only(~poorly_mapped(ratios, thresholds)))
        ratios = caller.segments.ratios(sample)
        caller = _with_curves(caller, ratios, gc)
    if not are_reads:
        caller = _with_response(caller, ratios)

    ratios = caller.corrected(ratios)
    groups = caller.call_groups(ratios)
    if not are_reads:
        noise, stretches = caller.stretch_noise(ratios), stretch_means(ratios, caller.segments.weights, thresholds)
        smoothed = not is_segmented and is_smoothed(stretches, noise, thresholds)
        check_events(groups.levels, groups.factors, groups.of_cell, noise, smoothed, thresholds)
    expected = (groups.states / groups.factors)[groups.of_cell]
    covered = np.quantile(expected, thresholds.covered_quantile, axis=0) > 0
    return replace(
        caller,
        segments=caller.segments.only(covered),
        curves=None if caller.curves is None else caller.curves[:, covered],
        bias=shared_bias(ratios, expected, thresholds)[covered],
    )


@one_blas_thread()
def predict(caller: StateCaller, cells: Cells[NDArray[np.float32]]) -> NDArray[np.float32]:
    """Return the states of cells by bins, with NaN for masked bins, missing values and cells without a call."""
    segments = caller.segments
    states = np.empty(cells.shape, np.float32)
    ratios = np.empty((len(states), len(segments.starts)), np.float32)
    for rows, block in cells.blocks():
        ratios[rows] = segments.ratios(block)
        states[rows] = np.where(np.isnan(block), np.nan, 0)

    n_batches = math.ceil(len(states) / caller.thresholds.batch_cells)
    batches = row_slices(len(states), 1, math.ceil(len(states) / n_batches))
    for rows in progress(batches, "Calling states"):
        states[rows] += segments.to_bins(caller.call_cells(ratios[rows]), cells.shape[1])
    return states
