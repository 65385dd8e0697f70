"""Bring bins, segments or genes of any size to one resolution, as whole states in windows along the genome."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage, sparse

from ..._arrays.sampling import probe_rows
from ..._genome.coordinates import genome_order
from ..._genome.genes import LONGEST_GAP
from ..serialise import stored

MISSING = -1
# Callers cannot count further than this.
HIGHEST_STATE = 11
_N_WINDOWS = 2000
# Replication domains and miscalls are shorter than this fraction of the genome, about 10 Mb in a human.
SHORT_RUN = 0.0035
# Cells that change state more often than this from window to window are unsegmented or very noisy.
_SEGMENTED_FLICKER = 0.04
# Continuous copy numbers rest on an estimate of the cell's ploidy, which may be off by up to this factor.
PLOIDY_SLACK = 1.25
_STEPS_PER_COPY = 50
# On a scale on which whole numbers score 1 and random values 0, a factor must gain this much over none.
_CLEARLY_WHOLER = 0.1


def _running_median(values: NDArray[np.int8], width: int) -> NDArray[np.int8]:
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


def _ploidy_errors(means: NDArray[np.float32], lengths: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the factor by which each cell of windows by cells lies off the whole numbers.

    Left in, it would round all high states of some cells up and of others down, which looks like linked events.
    """
    errors = np.ones(means.shape[1])
    factors = np.geomspace(1 / PLOIDY_SLACK, PLOIDY_SLACK, _STEPS_PER_COPY + 1)
    levels = np.arange(HIGHEST_STATE * _STEPS_PER_COPY) / _STEPS_PER_COPY
    wholeness = np.cos(2 * np.pi * levels[:, None] / factors)
    probe = means[probe_rows(len(means))]
    continuous = (probe > np.floor(probe)).sum(axis=0) > (probe == np.floor(probe)).sum(axis=0)
    for cell in np.flatnonzero(continuous):
        steps = np.rint(means[:, cell] * _STEPS_PER_COPY)
        counted = steps < len(levels)
        scores = np.bincount(steps[counted].astype(np.intp), lengths[counted], len(levels)) @ wholeness
        if scores.max() > scores[len(scores) // 2] + _CLEARLY_WHOLER:
            errors[cell] = factors[scores.argmax()]
    return errors


def _reach(bins: pd.DataFrame) -> NDArray[np.float64]:
    """Return the length of genome that each sorted feature stands for; a gene speaks for the gap after it too."""
    starts = bins["start"].to_numpy(np.float64)
    lengths = bins["end"].to_numpy() - starts + 1
    followed = np.append(np.diff(bins["chromosome"].cat.codes) == 0, False)
    reach = np.minimum(np.diff(starts, append=0), np.maximum(lengths, LONGEST_GAP))
    return np.maximum(np.where(followed, reach, lengths), 1)


@dataclass(frozen=True)
class Windows:
    """Runs of adjacent bins, in genome order.

    Attributes
    ----------
    of_bin
        The window of each bin, or -1 for a gap or a bin without a place.
    chromosome, length, autosomal
        Each window's chromosome, as a code, its fraction of the genome, and whether it lies on an autosome.
    smoothing
        The width of the running median that unsegmented values need.
    """

    of_bin: NDArray[np.intp] = stored("of_bin")
    chromosome: NDArray[np.intp] = stored("chromosome")
    length: NDArray[np.float64] = stored("length")
    autosomal: NDArray[np.bool_] = stored("autosomal")
    smoothing: int = stored("smoothing", default=1)

    @classmethod
    def over(cls, bins: pd.DataFrame, gaps: NDArray[np.bool_], autosomal: NDArray[np.bool_]) -> "Windows":
        """Lay windows over the bins that have a place and are not `gaps`."""
        order = genome_order(bins)
        order = order[(bins["chromosome"].notna().to_numpy() & ~gaps)[order]]
        reach = _reach(bins.iloc[order])
        codes = bins["chromosome"].cat.codes.to_numpy()[order].astype(np.intp)
        slots = (np.cumsum(reach) - reach / 2) // (reach.sum() / _N_WINDOWS)
        opens = np.append(True, (np.diff(slots) != 0) | (np.diff(codes) != 0))
        of_bin = np.full(len(bins), -1)
        of_bin[order] = np.cumsum(opens) - 1
        length = np.add.reduceat(reach, np.flatnonzero(opens)) / reach.sum()
        return cls(of_bin, codes[opens], length, autosomal[order][opens])

    def smoothed_for(self, probe: NDArray[np.float32]) -> "Windows":
        """Return these windows with the least smoothing that leaves the cells of `probe` segmented.

        No more than short runs are smoothed away, so coarse bins stay as they are.
        """
        windows = replace(self, smoothing=1)
        while max(2, windows.smoothing) <= self._short_run and windows._flicker(probe) > _SEGMENTED_FLICKER:
            windows = replace(self, smoothing=windows.smoothing + 2)
        return windows

    def _flicker(self, probe: NDArray[np.float32]) -> float:
        """Return a typical cell's rate of changes of state, less those that others share."""
        steps = np.sign(self.steps(self.states(probe)))
        private = np.maximum(1 - 2 * np.abs(steps.mean(axis=0)), 0) ** 2
        return float(np.median((steps != 0) @ private)) / len(self.length)

    @cached_property
    def _short_run(self) -> int:
        return round(SHORT_RUN * len(self.length))

    @cached_property
    def _membership(self) -> sparse.csr_array:
        placed = np.flatnonzero(self.of_bin >= 0)
        entries = (np.ones(len(placed), np.float32), (self.of_bin[placed], placed))
        return sparse.csr_array(entries, shape=(len(self.length), len(self.of_bin)))

    @cached_property
    def opens_chromosome(self) -> NDArray[np.bool_]:
        """Whether each window is the first of its chromosome."""
        return np.append(True, np.diff(self.chromosome) != 0)

    def states(self, copies: NDArray[np.float32]) -> NDArray[np.int8]:
        """Turn cells by bins into cells by windows. Short gaps take the state before them; others are `MISSING`."""
        means = mean_by(self._membership, np.minimum(copies, HIGHEST_STATE))
        if ((errors := _ploidy_errors(means, self.length)) != 1).any():
            means = np.where(means < HIGHEST_STATE, np.minimum(means / errors, HIGHEST_STATE), means)
        if np.isnan(means).any():
            for _ in range(max(1, self._short_run // 2)):
                means[1:] = np.where(np.isnan(means[1:]) & ~self.opens_chromosome[1:, None], means[:-1], means[1:])
            means[np.isnan(means)] = MISSING - 0.5
        states = np.ascontiguousarray((means + 0.5).astype(np.int8).T)
        if self.smoothing == 1:
            return states
        chromosomes = np.split(states, np.flatnonzero(self.opens_chromosome)[1:], axis=1)
        return np.hstack([_running_median(chromosome, self.smoothing) for chromosome in chromosomes])

    def steps(self, states: NDArray[np.int8]) -> NDArray[np.int8]:
        """Return the change of state into each window; 0 at the start of a chromosome and beside a missing state."""
        steps = np.zeros_like(states)
        known = states != MISSING
        steps[:, 1:] = np.diff(states, axis=1) * (known[:, 1:] & known[:, :-1] & ~self.opens_chromosome[1:])
        return steps

    def short_run_fraction(self, states: NDArray[np.int8]) -> NDArray[np.float64]:
        """Return the fraction of each cell's windows that lie in short peaks and dips, as S phase and noise leave."""
        steps = self.steps(states).ravel()
        places = np.flatnonzero(steps)
        lengths = np.diff(places)
        turns = (steps[places[:-1]] > 0) != (steps[places[1:]] > 0)
        short = turns & (lengths <= self._short_run)
        in_short_runs = np.bincount(places[:-1] // states.shape[1], lengths * short, len(states))
        return in_short_runs / np.maximum(np.count_nonzero(states != MISSING, axis=1), 1)
