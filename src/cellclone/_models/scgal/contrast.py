"""Judge whether two groups of cells are different clones, or different subclones.

Statistical significance cannot decide this: with enough cells, the carriers of any recurrent miscall differ
significantly from the rest. A clone is told by events that its cells share and its relative's lack, and above all by
separate events that go together, which independent errors do not.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .characters import Characters
from .groups import FEWEST_CELLS, Groups

# A character counts from the first gap between the two groups' rates, and counts in full from the second.
_FAINT_GAP, _CLEAN_GAP = 0.45, 0.8
# The log likelihood ratio that chance reaches among a few thousand characters.
_CHANCE_EVIDENCE = 8
# Shares of the genome: that by which clones differ, and that which the events after the largest must cover.
_CLONE_DIVERGENCE, _SECOND_EVENT = 0.005, 0.0007
# Clones must also differ by this much of what a cell differs from its own clone, or else by this share of the genome.
_SPREAD_FACTOR, _AMPLE_DIVERGENCE = 0.15, 0.025
# Beyond this many cells, noise imitates linked events less and less.
_CHANCE_CELLS = 20
# A lone event may be a recurrent error, unless its share of the genome times its share of the cells reaches this.
_LONE_EVENT = 0.001
# A group with this share of the cells is major. A smaller one is a clone only if it is all the more different.
_MAJOR_SHARE = 0.04
# In a tumour with one minor subclone, this share of the cells and of the genome is just enough.
_RARE_SHARE, _RARE_DIVERGENCE = 0.01, 0.006
_MOST_CROWDING = 10
_USUAL_SUBCLONES = 12
_SUBCLONE_LENIENCE = 0.4


@dataclass(frozen=True)
class Evidence:
    """What separates the smaller of two groups from the larger.

    Attributes
    ----------
    n_cells, share
        The smaller group's cells, and their share of the pair's.
    first, further
        The share of the genome in the largest event, and in the other events that go together with it.
    spread, background
        The share of the genome in which a cell dissents from its own group, in the smaller and in the larger.
    """

    n_cells: float
    share: float
    first: float
    further: float
    spread: float
    background: float

    def suffices(self, lenience: float = 1) -> bool:
        """Tell whether the events are long enough, and a lone event far commoner than private ones."""
        noise = min(_SPREAD_FACTOR * self.spread, _AMPLE_DIVERGENCE)
        least = lenience * max(_CLONE_DIVERGENCE, noise)
        least_linked = lenience * max(_CLONE_DIVERGENCE, noise * min(1, _CHANCE_CELLS / self.n_cells) ** 0.5)
        if self.further >= lenience * _SECOND_EVENT and self.first + self.further >= least_linked:
            return True
        common = self.n_cells >= 2 * FEWEST_CELLS and self.share >= np.clip(3 * self.background, _MAJOR_SHARE, 0.2)
        return bool(common and self.first >= least and self.first * self.share >= lenience * _LONE_EVENT)


def _linked(purity: NDArray[np.floating], small: float, total: float) -> NDArray[np.bool_]:
    """Mark the later events that go together with the first, given the share of each one's carriers in the group.

    In noisy data no two events may meet in more cells than errors would, while several together do.
    """
    # Independent errors make this ratio 1, or 2 where some cells are noisier.
    enrichment = purity[1:] * total / small
    surplus = small * np.log(enrichment / 2) - _CHANCE_EVIDENCE - 2
    together = surplus[surplus > 0].sum() + small * np.log(purity[0]) > 0
    return (np.minimum(purity[0], purity[1:]) > 0.6) | (together & (surplus > 0))


class Contrast:
    """Compares groups drawn from `n_cells` cells."""

    def __init__(self, characters: Characters, n_cells: int) -> None:
        self.characters, self.n_cells, self.n_levels = characters, n_cells, len(characters.segment)
        # Reads tell s copies from s - 1 with a signal-to-noise ratio that falls as 1 / s, and its square is evidence.
        reliability = np.minimum(1, 2.5 / (characters.level - 0.5)) ** 2
        self.length = characters.segment_share[characters.segment] * reliability

    def _events(
        self, found: NDArray[np.intp], gaps: NDArray[np.float32]
    ) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Return the cleanest character of each event with the event's length, longest first.

        The gains in one region are one event, as are its losses, since noise may have broken a long event into pieces.
        """
        lengths = self.length[found] * np.minimum(1, (np.abs(gaps) - _FAINT_GAP) / (_CLEAN_GAP - _FAINT_GAP))
        characters = self.characters
        apart = (np.diff(characters.segment[found]) > 2) | (np.diff(characters.chromosome[found]) != 0)
        place = np.cumsum(np.append(False, apart & (np.diff(characters.region[found]) != 0)))
        event = np.unique(2 * place + (gaps > 0), return_inverse=True)[1]
        ranked = np.lexsort((-np.abs(gaps), event))
        marks, totals = ranked[np.diff(event[ranked], prepend=-1) != 0], np.bincount(event, lengths)
        order = np.argsort(-totals, kind="stable")
        return marks[order], totals[order].astype(np.float64)

    def evidence(self, pair: Groups) -> Evidence | None:
        """Weigh what separates two groups, or return `None` if nothing does."""
        pair = pair[np.argsort(pair.sizes, kind="stable")]
        small, total = float(pair.sizes[0]), float(pair.sizes.sum())
        yes, known = pair.yes[:, : self.n_levels], pair.known[:, : self.n_levels]
        # One pooled cell is added to each side, since a handful of cells agree too easily.
        rates = (yes + yes.sum(axis=0) / np.maximum(known.sum(axis=0), 1)) / (known + 1)
        found = np.flatnonzero(np.abs(rates[0] - rates[1]) > _FAINT_GAP)
        apart = Groups(pair.sizes, yes[:, found], known[:, found])
        gain = apart.joined(np.zeros(2, int)).cost()[0] - apart.cost().sum(axis=0)
        # The second limit is what a clean split of very few cells can reach.
        found = found[gain >= min(_CHANCE_EVIDENCE, 0.55 * total)]
        if small < FEWEST_CELLS or not len(found):
            return None
        gaps = rates[0, found] - rates[1, found]
        marks, lengths = self._events(found, gaps)
        carriers = np.where(gaps[marks] > 0, rates[:, found[marks]], 1 - rates[:, found[marks]]) * pair.sizes[:, None]
        purity = carriers[0] / carriers.sum(axis=0)
        linked = _linked(purity, small, total)
        spread, background = np.minimum(rates, 1 - rates) @ self.length
        return Evidence(small, small / total, lengths[0], lengths[1:][linked].sum(), spread, background)

    def _stands_out(self, evidence: Evidence, bar: float) -> bool:
        share, divergence = evidence.n_cells / self.n_cells, evidence.first + evidence.further
        return share >= _MAJOR_SHARE or share / _RARE_SHARE * (divergence / _RARE_DIVERGENCE) ** 2 >= bar

    def are_subclones(self, pair: Groups, n_groups: int) -> bool:
        """Tell whether two of `n_groups` groups differ enough to be kept apart at the fine level."""
        evidence, bar = self.evidence(pair), max(1, n_groups / _USUAL_SUBCLONES) ** 2
        return evidence is not None and evidence.suffices(_SUBCLONE_LENIENCE) and self._stands_out(evidence, bar)

    def are_clones(self, pair: Groups, subclone_sizes: NDArray[np.intp]) -> bool:
        """Tell whether two groups are clones. The more minor subclones a tumour has, the more one must stand out."""
        evidence = self.evidence(pair)
        crowding = min(int(np.sum(subclone_sizes < _MAJOR_SHARE * self.n_cells)), _MOST_CROWDING)
        return evidence is not None and evidence.suffices() and self._stands_out(evidence, max(1, crowding) ** 2)
