"""Describe cells by yes-or-no characters: a segment has at least so many copies, or the state steps at a place."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..._arrays.blocks import row_slices
from ..serialise import stored
from .windows import HIGHEST_STATE, MISSING, Windows

_MOST_BOUNDARIES = 250
_LONGEST_SEGMENT = 0.004
# The share of the genome in an average human chromosome.
_REGION = 0.045
_MOST_LEVELS = 1600
_MOST_BREAKPOINTS = 600
# Neighbouring windows err together, so the whole genome weighs as much as this many breakpoints.
_GENOME_WEIGHT = 200
# A long segment of uneven input is still one call.
_HEAVIEST_SEGMENT = 5


def _top(scores: NDArray[np.number], count: int) -> NDArray[np.intp]:
    """Return the places of the largest positive scores, in rising order of place."""
    best = np.argsort(-scores, kind="stable")[:count]
    return np.sort(best[scores[best] > 0])


def _peaks(counts: NDArray[np.integer]) -> NDArray[np.integer]:
    """Keep the counts that are highest among their neighbours; callers misplace a breakpoint by a window or so."""
    padded = np.pad(counts, 1)
    return np.where((counts > padded[:-2]) & (counts >= padded[2:]), counts, 0)


def _segment_starts(windows: Windows, step_counts: NDArray[np.integer]) -> NDArray[np.intp]:
    opens = windows.opens_chromosome.copy()
    opens[_top(_peaks(step_counts), _MOST_BOUNDARIES)] = True
    starts = np.flatnonzero(opens)
    lengths = np.diff(starts, append=len(opens))
    pieces = np.ceil(np.add.reduceat(windows.share, starts) / _LONGEST_SEGMENT).clip(1, lengths).astype(int)
    return np.concatenate([a + np.arange(k) * n // k for a, n, k in zip(starts, lengths, pieces, strict=True)])


def _segment_states(states: NDArray[np.int8], starts: NDArray[np.intp]) -> NDArray[np.int8]:
    columns = np.ascontiguousarray(states.T)
    result = np.empty((len(starts), len(states)), np.int8)
    for segment, block in enumerate(np.split(columns, starts[1:])):
        absent = (block == MISSING).sum(axis=0, dtype=np.int16)
        known = len(block) - absent
        means = (block.sum(axis=0, dtype=np.int16) + absent) / np.maximum(known, 1).astype(np.float32)
        result[segment] = np.where(known > 0, means + 0.5, MISSING)
    return result.T


@dataclass(frozen=True)
class Characters:
    """The characters that vary among a set of cells; the levels come first, and each kind is in genome order.

    Attributes
    ----------
    starts
        The first window of each segment.
    segment, level
        Level character i holds where segment `segment[i]` has at least `level[i]` copies.
    place, sign
        Breakpoint character i holds where the state steps in direction `sign[i]` at or beside window `place[i]`.
    """

    windows: Windows = stored("windows")
    starts: NDArray[np.intp] = stored("starts")
    segment: NDArray[np.intp] = stored("segment")
    level: NDArray[np.intp] = stored("level")
    place: NDArray[np.intp] = stored("place")
    sign: NDArray[np.intp] = stored("sign")

    @classmethod
    def of(cls, states: NDArray[np.int8], windows: Windows) -> "Characters":
        """Choose the characters of these cells."""
        steps = windows.steps(states)
        ups, downs = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
        starts = _segment_starts(windows, ups + downs)
        values = _segment_states(states, starts)
        above = np.stack([(values >= level).sum(axis=0) for level in range(HIGHEST_STATE + 1)], axis=1)
        minority = np.minimum(above, above[:, :1] - above)
        levels = _top(minority.ravel(), _MOST_LEVELS) if minority.any() else np.array([1])
        segment, level = np.divmod(levels, HIGHEST_STATE + 1)
        carriers = np.concatenate([_peaks(ups), _peaks(downs)])
        falls, place = np.divmod(_top(np.minimum(carriers, len(states) - carriers) - 1, _MOST_BREAKPOINTS), len(ups))
        order = np.argsort(place, kind="stable")
        return cls(windows, starts, segment, level, place[order], 1 - 2 * falls[order])

    @cached_property
    def segment_share(self) -> NDArray[np.float64]:
        """Each segment's share of the genome."""
        return np.add.reduceat(self.windows.share, self.starts)

    @cached_property
    def chromosome(self) -> NDArray[np.intp]:
        """The chromosome of each character."""
        return self.windows.chromosome[np.concatenate([self.starts[self.segment], self.place])]

    @cached_property
    def region(self) -> NDArray[np.intp]:
        """The region of each character: its chromosome, or an equal part of one that is long."""
        windows = self.windows
        lengths = np.bincount(windows.chromosome, windows.share)
        before = np.cumsum(windows.share) - windows.share / 2 - (np.cumsum(lengths) - lengths)[windows.chromosome]
        n_parts = np.where(lengths > 2.5 * _REGION, np.rint(lengths / _REGION), 1)
        part = before * (n_parts / np.maximum(lengths, 1e-12))[windows.chromosome] // 1
        opens = windows.opens_chromosome & (lengths[windows.chromosome] > _LONGEST_SEGMENT)
        regions = np.cumsum(opens | (np.diff(part, prepend=0) != 0))
        return (regions - regions[0])[np.concatenate([self.starts[self.segment], self.place])]

    @cached_property
    def weight(self) -> NDArray[np.float32]:
        """The power to which each character's likelihood is raised."""
        levels = np.minimum(_GENOME_WEIGHT * self.segment_share[self.segment], _HEAVIEST_SEGMENT)
        return np.concatenate([levels, np.ones(len(self.place))]).astype(np.float32)

    def read(self, states: NDArray[np.int8]) -> NDArray[np.int8]:
        """Return cells by characters: 1 for yes, -1 for no and 0 for unknown."""
        blocks = row_slices(len(states), states.shape[1], 2**22)
        return np.concatenate([self._read_block(states[rows]) for rows in blocks])

    def _read_block(self, states: NDArray[np.int8]) -> NDArray[np.int8]:
        values = _segment_states(states, self.starts).T[self.segment]
        levels = (values >= self.level.astype(np.int8)[:, None]), values != MISSING
        steps = np.ascontiguousarray(self.windows.steps(states).T)
        sign = self.sign.astype(np.int8)[:, None]
        near = [steps[np.clip(self.place + shift, 0, len(steps) - 1)] * sign > 0 for shift in (-1, 0, 1)]
        breakpoints = np.logical_or.reduce(near), (states[:, self.place] != MISSING).T
        holds, known = (np.concatenate(parts).view(np.int8) for parts in zip(levels, breakpoints, strict=True))
        return np.ascontiguousarray(((2 * holds - 1) * known).T)
