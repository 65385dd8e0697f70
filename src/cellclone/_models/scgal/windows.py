"""Bring bins, segments or genes of any size to one resolution, as whole states in windows along the genome."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage, sparse

from ..._genome.coordinates import genome_order
from ..serialise import stored

MISSING = -1
# Callers cannot count further than this.
HIGHEST_STATE = 11
_N_WINDOWS = 2000
_LONGEST_REACH = 1_000_000
_LONGEST_FILLED_GAP = 3
_SMOOTHING_WIDTHS = (1, 3, 5, 9, 15)
# Cells that change state more often than this from window to window have not been segmented.
_SEGMENTED_FLICKER = 0.04
# Continuous copy numbers rest on an estimate of the cell's ploidy, which may be off by these factors.
_PLOIDY_ERRORS = np.geomspace(0.8, 1.25, 45)
_STEPS_PER_COPY = 50
# On a scale on which whole numbers score 1 and random values 0, a factor must gain this much over none.
_CLEARLY_WHOLER = 0.1


def running_median(values: NDArray[np.int8], width: int) -> NDArray[np.int8]:
    """Filter each row; rows are laid end to end, because SciPy's fast filter takes one dimension."""
    reach = width // 2
    padded = np.pad(values, ((0, 0), (reach, reach)), mode="reflect")
    filtered = ndimage.median_filter(padded.ravel().astype(np.float32), width).reshape(padded.shape)
    return filtered[:, reach : reach + values.shape[1]].astype(values.dtype)


def mean_by(membership: sparse.csr_array, copies: NDArray[np.float32]) -> NDArray[np.float32]:
    """Average the known values of the bins in each row of `membership`, giving its rows by cells; NaN if none."""
    columns = np.array(copies.T, order="C")
    absent = np.isnan(columns)
    counts = membership.sum(axis=1)[:, None]
    if absent.any():
        columns[absent] = 0
        counts = membership @ (~absent).astype(np.float32)
    with np.errstate(invalid="ignore"):
        return membership @ columns / counts


def _ploidy_errors(means: NDArray[np.float32], share: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the factor by which each cell of windows by cells lies off the whole numbers.

    Left in, it would round all high states of some cells up and of others down, which looks like linked events.
    """
    errors = np.ones(means.shape[1])
    levels = np.arange(HIGHEST_STATE * _STEPS_PER_COPY) / _STEPS_PER_COPY
    wholeness = np.cos(2 * np.pi * levels[:, None] / _PLOIDY_ERRORS)
    probe = means[::10]
    for cell in np.flatnonzero((probe % 1 > 0).sum(axis=0) > (probe % 1 == 0).sum(axis=0)):
        steps = np.rint(means[:, cell] * _STEPS_PER_COPY)
        counted = steps < len(levels)
        scores = np.bincount(steps[counted].astype(np.intp), share[counted], len(levels)) @ wholeness
        if scores.max() > scores[len(scores) // 2] + _CLEARLY_WHOLER:
            errors[cell] = _PLOIDY_ERRORS[scores.argmax()]
    return errors


def _reach(bins: pd.DataFrame) -> NDArray[np.float64]:
    """Return the length of genome that each sorted feature stands for; a gene speaks for the gap after it too."""
    starts = bins["start"].to_numpy(np.float64)
    lengths = bins["end"].to_numpy() - starts + 1
    followed = np.append(np.diff(bins["chromosome"].cat.codes) == 0, False)
    reach = np.minimum(np.diff(starts, append=0), np.maximum(lengths, _LONGEST_REACH))
    return np.maximum(np.where(followed, reach, lengths), 1)


@dataclass(frozen=True)
class Windows:
    """Runs of adjacent bins, in genome order.

    Attributes
    ----------
    of_bin
        The window of each bin, or -1 for a bin without a place.
    chromosome, share
        Each window's chromosome, as a code, and its share of the genome.
    smoothing
        The width of the running median that unsegmented values need.
    """

    of_bin: NDArray[np.intp] = stored("of_bin")
    chromosome: NDArray[np.intp] = stored("chromosome")
    share: NDArray[np.float64] = stored("share")
    smoothing: int = stored("smoothing", default=1)

    @classmethod
    def over(cls, bins: pd.DataFrame, probe: NDArray[np.float32]) -> "Windows":
        """Lay windows over `bins`, smoothed for the cells of `probe`."""
        order = genome_order(bins)[: int(bins["chromosome"].notna().sum())]
        reach, codes = _reach(bins.iloc[order]), bins["chromosome"].cat.codes.to_numpy()[order].astype(np.intp)
        slots = (np.cumsum(reach) - reach / 2) // (reach.sum() / _N_WINDOWS)
        opens = np.append(True, (np.diff(slots) != 0) | (np.diff(codes) != 0))
        of_bin = np.full(len(bins), -1)
        of_bin[order] = np.cumsum(opens) - 1
        share = np.add.reduceat(reach, np.flatnonzero(opens)) / reach.sum()
        return cls(of_bin, codes[opens], share).smoothed_for(probe)

    def smoothed_for(self, probe: NDArray[np.float32]) -> "Windows":
        """Return these windows with the least smoothing that leaves the cells of `probe` segmented."""
        for width in _SMOOTHING_WIDTHS:
            windows = replace(self, smoothing=width)
            if windows._flicker(windows.states(probe)) < _SEGMENTED_FLICKER or len(self.share) < 100 * (width + 2):
                break
        return windows

    def _flicker(self, states: NDArray[np.int8]) -> float:
        """Return a typical cell's rate of changes of state that most cells lack."""
        steps = np.sign(self.steps(states))
        recurrent = np.abs(steps.mean(axis=0)) > 0.1
        return float(np.median(((steps != 0) & ~recurrent).mean(axis=1)))

    @cached_property
    def _membership(self) -> sparse.csr_array:
        placed = np.flatnonzero(self.of_bin >= 0)
        entries = (np.ones(len(placed), np.float32), (self.of_bin[placed], placed))
        return sparse.csr_array(entries, shape=(len(self.share), len(self.of_bin)))

    @cached_property
    def opens_chromosome(self) -> NDArray[np.bool_]:
        """Whether each window is the first of its chromosome."""
        return np.append(True, np.diff(self.chromosome) != 0)

    def states(self, copies: NDArray[np.float32]) -> NDArray[np.int8]:
        """Turn cells by bins into cells by windows. Short gaps take the state before them; others are `MISSING`."""
        means = mean_by(self._membership, np.minimum(copies, HIGHEST_STATE))
        if ((errors := _ploidy_errors(means, self.share)) != 1).any():
            means = np.where(means < HIGHEST_STATE, np.minimum(means / errors, HIGHEST_STATE), means)
        for _ in range(_LONGEST_FILLED_GAP if np.isnan(means).any() else 0):
            means[1:] = np.where(np.isnan(means[1:]) & ~self.opens_chromosome[1:, None], means[:-1], means[1:])
        states = np.ascontiguousarray(np.floor(np.nan_to_num(means, nan=MISSING) + 0.5).astype(np.int8).T)
        if self.smoothing == 1:
            return states
        chromosomes = np.split(states, np.flatnonzero(self.opens_chromosome)[1:], axis=1)
        return np.hstack([running_median(chromosome, self.smoothing) for chromosome in chromosomes])

    def steps(self, states: NDArray[np.int8]) -> NDArray[np.int8]:
        """Return the change of state into each window; 0 at the start of a chromosome and beside a missing state."""
        steps = np.zeros_like(states)
        known = states != MISSING
        steps[:, 1:] = np.diff(states, axis=1) * (known[:, 1:] & known[:, :-1] & ~self.opens_chromosome[1:])
        return steps
