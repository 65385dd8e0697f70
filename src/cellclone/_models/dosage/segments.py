"""Windows of neighbouring genes, and profiles that are constant over runs of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats
from .thresholds import THRESHOLDS

_N_WINDOWS = 400
_LEAST_WINDOW_GENES = 3
_MOST_STEPS = 800
_SPIKE_DEVIATIONS = 2.0
_UNCAPPED_STEPS = 0.95
_CAPPED_NORMAL_VARIANCE = 0.913


def window_starts(chromosomes: NDArray[np.integer], size: float) -> NDArray[np.intp]:
    """Return the first gene of each window, cutting each chromosome into equal windows of about `size` genes."""
    _, first, lengths = np.unique(chromosomes, return_index=True, return_counts=True)
    return np.concatenate(
        [
            np.linspace(start, start + length, max(1, round(length / size)), endpoint=False).astype(np.intp)
            for start, length in zip(first, lengths, strict=True)
        ]
    )


@dataclass(frozen=True)
class Runs:
    """Neighbouring items taken together: the first item of each run, and the number of its items."""

    starts: NDArray[np.intp]
    lengths: NDArray[np.intp]

    @classmethod
    def at(cls, starts: NDArray[np.intp], n_items: int) -> "Runs":
        """Cut this many items at the rising `starts`."""
        return cls(starts, np.diff(starts, append=n_items))

    def sums(self, values: Floats) -> Floats:
        """Sum the items, which are the last axis, in each run."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def means(self, values: Floats, weights: Floats) -> Floats:
        """Average the items in each run."""
        return self.sums(values * weights) / self.sums(weights)

    def spread(self, values: Floats) -> Floats:
        """Give each item the value of its run."""
        return np.repeat(values, self.lengths, axis=-1)


def even_windows(chromosomes: NDArray[np.integer]) -> Runs:
    """Cut genes with these rising chromosome numbers into windows of about equal numbers."""
    size = max(len(chromosomes) / _N_WINDOWS, _LEAST_WINDOW_GENES)
    return Runs.at(window_starts(chromosomes, size), len(chromosomes))


def telling_steps(copies: Floats, scales: Floats) -> NDArray[np.intp]:
    """Return the genes at which the clones' relative copies change most tellingly, given the genes' inverse noise."""
    steps = np.diff(copies / copies.mean(axis=0), axis=1).std(axis=0) * np.maximum(scales[1:], scales[:-1])
    largest = np.argsort(-steps, kind="stable")[:_MOST_STEPS]
    return largest[steps[largest] > 1e-4] + 1


def window_noise(ratios: Floats, precisions: Floats) -> Floats:
    """Estimate each row's variance at a precision of 1 from the steps between neighbours.

    The largest steps are capped, since they may be breakpoints. A median would miss the heavy tails of a cell state,
    which changes a few genes greatly.
    """
    squares = np.diff(ratios, axis=1) ** 2 / (1 / precisions[1:] + 1 / precisions[:-1])
    if not squares.size:
        return np.zeros(len(ratios))
    cap = np.quantile(squares, _UNCAPPED_STEPS, axis=1, keepdims=True)
    return np.minimum(squares, cap).mean(axis=1) / _CAPPED_NORMAL_VARIANCE


@dataclass(frozen=True)
class Segmenter:
    """Fits piecewise-constant profiles to windows with these `chromosomes` and relative `precisions`."""

    chromosomes: NDArray[np.integer]
    precisions: Floats
    fewest_windows: int = 4

    @cached_property
    def _layout(self) -> NDArray[np.bool_]:
        """Which places of a table of chromosomes by windows are taken."""
        lengths = np.unique(self.chromosomes, return_counts=True)[1]
        return np.arange(lengths.max()) < lengths[:, None]

    def _run_sums(self, values: Floats) -> Floats:
        """Return the sum of every run of windows, as rows by chromosomes by its end by its start."""
        table = np.zeros((len(values), len(self._layout), self._layout.shape[1] + 1), np.float32)
        table[..., 1:][:, self._layout] = values
        running = table.cumsum(axis=-1)
        return running[..., :, None] - running[..., None, :]

    @cached_property
    def _run_variances(self) -> Floats:
        """The variance of each run's mean at a precision of 1, or 0 if it is too short to count."""
        lengths, precisions = self._run_sums(np.stack([np.ones_like(self.precisions), self.precisions]))
        return np.divide(1, precisions, out=np.zeros_like(precisions), where=lengths >= self.fewest_windows)

    @cached_property
    def _run_costs(self) -> Floats:
        lengths = self._run_sums(np.ones((1, len(self.precisions))))
        return THRESHOLDS.segment_cost * np.maximum(THRESHOLDS.short_segment / np.maximum(lengths, 1), 1)

    def _without_spikes(self, ratios: Floats, variances: Floats) -> Floats:
        """Draw single windows towards their neighbours: a cluster of related genes is no change of copy number."""
        padded = np.pad(ratios, ((0, 0), (1, 1)), "reflect")
        before, after = padded[:, :-2], padded[:, 2:]
        reach = _SPIKE_DEVIATIONS * np.sqrt(variances)
        return ratios.clip(np.minimum(before, after) - reach, np.maximum(before, after) + reach)

    def fit(self, ratios: Floats, least_variances: Floats | float, inflation: float, least_change: float) -> Floats:
        """Return each row of `ratios` as segments that depart from its median, with 0 elsewhere.

        The partition is exact (Jackson et al. 2005), with a cost for each segment. A row's noise comes from its steps,
        is at least `least_variances`, and counts `inflation` times. Departures under `least_change` are no segments.
        """
        variances = np.maximum(window_noise(ratios, self.precisions), least_variances).astype(np.float32) + 1e-12
        ratios = ratios - np.median(ratios, axis=1, keepdims=True)
        sums = self._run_sums(self._without_spikes(ratios, variances[:, None] / self.precisions) * self.precisions)
        levels = sums * self._run_variances
        gains = levels * sums / (np.float32(2 * inflation) * variances[:, None, None, None]) - self._run_costs
        gains *= (gains > 0) & (np.abs(levels) >= least_change)

        width = self._layout.shape[1]
        best = np.zeros(gains.shape[:3], np.float32)
        starts = np.zeros(gains.shape[:3], np.intp)
        for end in range(1, width + 1):
            totals = best[..., :end] + gains[..., end, :end]
            starts[..., end], best[..., end] = totals.argmax(axis=-1), totals.max(axis=-1)

        rows, chromosomes = np.indices(gains.shape[:2])
        ends, places = np.full(gains.shape[:2], width), np.arange(width)
        profiles = np.zeros((*gains.shape[:2], width), np.float32)
        while ends.any():
            first = starts[rows, chromosomes, ends]
            run = rows, chromosomes, ends, first
            inside = (places >= first[..., None]) & (places < ends[..., None])
            profiles += inside * (levels[run] * (gains[run] > 0))[..., None]
            ends = first
        return profiles[:, self._layout]
