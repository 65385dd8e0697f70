"""Describe cells by binary features: a segment has at least so many copies, or the state steps at a place.

A site is a breakpoint, or a segment in one of the tracks: total copies, the minor allele's copies, or which haplotype
has more. It has a whole value in each cell, and a feature asks whether that value reaches a level.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..._arrays.blocks import row_slices
from ..serialise import stored
from .windows import HIGHEST_STATE, MISSING, Windows

# The genome is cut at this many of its commonest breakpoints, and into pieces of at most one part in this many.
# Neighbouring windows err together, so such a piece also counts as one call.
N_PIECES = 250
# Chromosomes are the regions within which errors go together; a much longer one is cut into this many parts a genome.
_N_REGIONS = 22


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
    opens[_top(_peaks(step_counts), N_PIECES)] = True
    starts = np.flatnonzero(opens)
    sizes = np.diff(starts, append=len(opens))
    pieces = np.ceil(np.add.reduceat(windows.length, starts) * N_PIECES).clip(1, sizes).astype(int)
    cuts = [start + np.arange(count) * size // count for start, size, count in zip(starts, sizes, pieces, strict=True)]
    starts = np.concatenate(cuts)
    # Of two windows neither can outvote the other, and the tie would double the gains that noise leaves.
    return np.union1d(starts, starts[np.diff(starts, append=len(opens)) == 2] + 1)


def _segment_states(states: NDArray[np.int8], starts: NDArray[np.intp]) -> NDArray[np.int8]:
    """Return the known state of each segment that is nearest to its mean, or the higher of two, as segments by cells.

    A rounded mean would give a doubled cell odd states across breakpoints, which look like events of its own.
    """
    result = np.empty((len(starts), len(states)), np.int8)
    base = HIGHEST_STATE + 1
    for segment, block in enumerate(np.split(np.ascontiguousarray(states.T), starts[1:])):
        known = block != MISSING
        n_known, total = known.sum(axis=0, dtype=np.int32), (block * known).sum(axis=0, dtype=np.int32)
        # The state rides in the last digit of its distance, since `min` is far faster than `argmin`.
        ranks = np.abs(block * n_known - total) * base + (HIGHEST_STATE - block)
        nearest = HIGHEST_STATE - ranks.min(axis=0, where=known, initial=base**2 * len(block)) % base
        result[segment] = np.where(n_known > 0, nearest, MISSING)
    return result


@dataclass(frozen=True)
class Sites:
    """The segments of the total copies, then the breakpoints, and then the segments of each further track.

    Attributes
    ----------
    starts
        The first window of each segment.
    place, sign
        Breakpoint i is 1 where the state steps in direction `sign[i]` at or beside window `place[i]`.
    """

    windows: Windows = stored("windows")
    starts: NDArray[np.intp] = stored("segment_starts")
    place: NDArray[np.intp] = stored("breakpoint_windows")
    sign: NDArray[np.intp] = stored("breakpoint_signs")
    n_tracks: int = stored("n_tracks")

    @classmethod
    def of(cls, states: NDArray[np.int8], windows: Windows, n_tracks: int) -> "Sites":
        """Choose the segments and breakpoints of these cells."""
        steps = windows.steps(states)
        ups, downs = np.count_nonzero(steps > 0, axis=0), np.count_nonzero(steps < 0, axis=0)
        carriers = np.concatenate([_peaks(ups), _peaks(downs)])
        shared = np.minimum(carriers, len(states) - carriers) - 1
        falls, place = np.divmod(_top(shared, 2 * N_PIECES), len(ups))
        return cls(windows, _segment_starts(windows, ups + downs), place, 1 - 2 * falls, n_tracks)

    @property
    def totals(self) -> slice:
        """The sites that hold the segments' total copies."""
        return slice(len(self.starts))

    @property
    def minor(self) -> slice:
        """The sites that hold the segments' copies of the minor allele."""
        first = len(self.starts) + len(self.place)
        return slice(first, first + len(self.starts))

    @property
    def phase(self) -> slice:
        """The sites that tell which haplotype has more copies."""
        return slice(self.minor.stop, None)

    @cached_property
    def segment_length(self) -> NDArray[np.float32]:
        """Each segment's fraction of the genome."""
        return np.add.reduceat(self.windows.length, self.starts).astype(np.float32)

    @cached_property
    def autosomal_length(self) -> NDArray[np.float32]:
        """The same, but 0 off the autosomes."""
        return self.segment_length * self.windows.autosomal[self.starts]

    @cached_property
    def segment_of_bin(self) -> NDArray[np.intp]:
        """The segment of each bin, or -1."""
        return np.searchsorted(self.starts, self.windows.of_bin, "right") - 1

    @cached_property
    def segment(self) -> NDArray[np.intp]:
        """The segment in which each site lies."""
        segments = np.arange(len(self.starts))
        of_breakpoints = np.searchsorted(self.starts, self.place, "right") - 1
        return np.concatenate([segments, of_breakpoints, np.tile(segments, self.n_tracks - 1)])

    @cached_property
    def segment_region(self) -> NDArray[np.intp]:
        """The region of each segment: its chromosome, or an equal part of a long one. Short scaffolds are pooled."""
        chromosome, length = self.windows.chromosome[self.starts], self.segment_length
        totals = np.bincount(chromosome, length)
        before = np.cumsum(length) - length / 2 - (np.cumsum(totals) - totals)[chromosome]
        n_parts = np.rint(totals * _N_REGIONS)
        part = np.where(n_parts[chromosome] > 2, before * n_parts[chromosome] // totals[chromosome], 0)
        opens = self.windows.opens_chromosome[self.starts] & (totals[chromosome] * N_PIECES > 1)
        regions = np.cumsum(opens | (np.diff(part, prepend=0) != 0))
        return regions - regions[0]

    def read(self, tracks: Sequence[NDArray[np.int8]]) -> NDArray[np.int8]:
        """Turn tracks of cells by windows into cells by sites. A track that the cells lack is missing."""
        return np.vstack([self._read([track[rows] for track in tracks]) for rows in row_slices(*tracks[0].shape)])

    def _read(self, tracks: Sequence[NDArray[np.int8]]) -> NDArray[np.int8]:
        states = tracks[0]
        steps = np.ascontiguousarray(self.windows.steps(states).T)
        sign = self.sign.astype(np.int8)[:, None]
        near = [steps[np.clip(self.place + shift, 0, len(steps) - 1)] * sign > 0 for shift in (-1, 0, 1)]
        breakpoints = np.where(states[:, self.place].T == MISSING, np.int8(MISSING), np.logical_or.reduce(near))
        totals, *others = (_segment_states(track, self.starts) for track in tracks)
        absent = [np.full_like(totals, MISSING)] * (self.n_tracks - len(tracks))
        return np.ascontiguousarray(np.vstack([totals, breakpoints, *others, *absent]).T)


@dataclass(frozen=True)
class BinaryFeatures:
    """Feature i holds where site `site[i]` has at least the value `level[i]`. They are in genome order.

    `weight` is the power to which a feature's likelihood is raised.
    """

    sites: Sites = stored("sites")
    site: NDArray[np.intp] = stored("site")
    level: NDArray[np.int8] = stored("level")
    weight: NDArray[np.float32] = stored("weight")

    @classmethod
    def of(cls, values: NDArray[np.int8], sites: Sites) -> "BinaryFeatures":
        """Choose the features that vary among these cells by sites."""
        highest = values.max(axis=0)
        lowest = values.view(np.uint8).min(axis=0)  # Unsigned, a missing value is the largest.
        levels = np.arange(HIGHEST_STATE + 1)
        varies = (lowest[:, None] < levels) & (levels <= highest[:, None])
        varies[0, 1] |= not varies.any()
        site, level = np.nonzero(varies)
        order = np.argsort(sites.segment[site], kind="stable")
        site, level = site[order], level[order]
        # A long segment of uneven input is still only a call or two.
        calls = np.minimum(N_PIECES * sites.segment_length[sites.segment[site]], 2)
        weight = np.where(_is_breakpoint(site, sites), 1, calls)
        return cls(sites, site, level.astype(np.int8), weight.astype(np.float32))

    @cached_property
    def segment(self) -> NDArray[np.intp]:
        """The segment of each feature."""
        return self.sites.segment[self.site]

    @cached_property
    def region(self) -> NDArray[np.intp]:
        """The region of each feature."""
        return self.sites.segment_region[self.segment]

    @cached_property
    def is_breakpoint(self) -> NDArray[np.bool_]:
        """Which features are breakpoints."""
        return _is_breakpoint(self.site, self.sites)

    @cached_property
    def length(self) -> NDArray[np.float32]:
        """The fraction of the genome that each feature stands for, discounted at high copy numbers.

        Reads tell s copies from s - 1 with a signal-to-noise ratio that falls as 1 / s, and its square is evidence.
        A gain of one copy in a diploid genome counts in full.
        """
        reliability = np.minimum(1, 2.5 / (self.level - 0.5)) ** 2
        return (self.sites.segment_length[self.segment] * reliability * ~self.is_breakpoint).astype(np.float32)

    def read(
        self, values: NDArray[np.int8], chosen: NDArray[np.intp] | slice = slice(None), factor: float = 1
    ) -> NDArray[np.int8]:
        """Return cells by the `chosen` features: 1 for yes, -1 for no and 0 for unknown.

        For cells called at `factor` times their ploidy, a feature is unknown where rounding has hidden it.
        """
        values, level = values.take(self.site[chosen], axis=1), self.level[chosen]
        if factor == 1:
            yes, no = values >= level, values < level
        else:
            scale = np.where(self.is_breakpoint[chosen] | (self.site[chosen] >= self.sites.phase.start), 1, factor)
            yes = values > scale * (level - 1) + 0.5
            no = values < np.minimum(scale * level - 0.5, HIGHEST_STATE)
        return yes.view(np.int8) - (no & (values != MISSING)).view(np.int8)


def _is_breakpoint(site: NDArray[np.intp], sites: Sites) -> NDArray[np.bool_]:
    return (sites.totals.stop <= site) & (site < sites.minor.start)
