"""Test whether two groups of cells are different lineages.

With enough cells, the carriers of any recurrent miscall differ significantly from the rest. So the null model lets
each event recur, independently of events elsewhere and up to a rate that falls with its length. A split must then
explain the cells better than that, after paying for its labels (a two-part code; Rissanen 1978).
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from .features import BinaryFeatures
from .groups import GroupCounts
from .likelihood import LEAST_ERROR
from .thresholds import CloneThresholds


def clarity(gaps: NDArray[np.floating]) -> NDArray[np.floating]:
    """Count a feature from where the rates of two groups differ by one half, and in full from halfway on to one."""
    return np.clip(2 * (2 * np.abs(gaps) - 1), 0, 1)


@dataclass(frozen=True)
class Evidence:
    """What separates two groups.

    Attributes
    ----------
    divergence, error_rates
        The fraction of the genome over which the groups differ, and over which a cell of the smaller and a cell of
        the larger differ from their own.
    surplus
        The nats by which the split explains the cells better than recurrent errors do.
    """

    divergence: float
    error_rates: NDArray[np.floating]
    surplus: float


@dataclass(frozen=True)
class SplitTest:
    """Compares groups that are drawn from `n_cells` cells, of which `n_minor` are in minor subclones."""

    features: BinaryFeatures
    thresholds: CloneThresholds
    n_cells: float
    n_minor: float = 0

    def among(self, sizes: NDArray[np.float32]) -> "SplitTest":
        """Return the test for a tumour whose subclones have these sizes."""
        minor = sizes < self.thresholds.major_fraction * sizes.sum()
        return replace(self, n_cells=float(sizes.sum()), n_minor=float(sizes[minor].sum()))

    def _event_numbers(self, found: NDArray[np.intp]) -> NDArray[np.intp]:
        """Return the event of each feature. Noise may have broken an event into pieces, so a region has only one."""
        features = self.features
        chromosome = features.sites.windows.chromosome[features.sites.starts[features.segment[found]]]
        apart = (np.diff(features.segment[found]) > 2) | (np.diff(chromosome) != 0)
        return np.cumsum(np.append(False, apart & (np.diff(features.region[found]) != 0)))

    def evidence(self, pair: GroupCounts) -> Evidence:
        """Weigh what separates two groups."""
        features, thresholds = self.features, self.thresholds
        if pair.sizes[0] > pair.sizes[1]:
            pair = pair[::-1]
        pooled = pair.yes.sum(axis=0) / np.maximum(pair.known.sum(axis=0), 1)
        # One pooled cell is added to each side, since a handful of cells agree too easily.
        rates = (pair.yes + pooled) / (pair.known + 1)
        found = np.flatnonzero(clarity(rates[0] - rates[1]))
        if not len(found):
            return Evidence(0, np.zeros(2), -np.inf)
        gaps = rates[0, found] - rates[1, found]
        lengths = features.length[found] * clarity(gaps)
        by_segment = np.bincount(features.segment[found], lengths, len(features.sites.starts))
        divergence = np.minimum(by_segment, features.sites.segment_length).sum()

        errors = (pair.minority / np.maximum(pair.known - 1, 1)) @ features.length + LEAST_ERROR
        event = self._event_numbers(found)
        apart = pair.restricted(found)
        gains = apart.joined(np.zeros(2, int)).cost()[0] - apart.cost().sum(axis=0)
        # Each event is judged by its cleanest feature.
        ranked = np.lexsort((-gains, event))
        marks = ranked[np.diff(event[ranked], prepend=-1) != 0]
        known, yes = apart.known[:, marks].sum(axis=0), apart.yes[:, marks].sum(axis=0)
        carriers = np.where(gaps[marks] > 0, yes, known - yes)
        most_recurrent = thresholds.recurrent_error * errors[1] / np.maximum(np.bincount(event, lengths), 1e-9)
        rate = np.minimum(carriers / known, most_recurrent)
        best = gains[marks] + rel_entr(carriers, known * rate) + rel_entr(known - carriers, known * (1 - rate))
        # Noisier cells have each error more often, so they share more by chance.
        chance = thresholds.chance_evidence + pair.sizes[0] * max(0, np.log(errors[0] / errors[1]))
        surplus = np.maximum(best - chance, 0).sum() - pair.label_cost()
        return Evidence(float(divergence), errors, float(surplus))

    def rna_may_confirm(self, pair: GroupCounts) -> bool:
        """Tell whether two groups would be clones if they surely differed, and are common enough to show in RNA."""
        thresholds = self.thresholds
        fewest = max(thresholds.min_confirmed_cells, thresholds.major_fraction * self.n_cells)
        return pair.sizes.min() >= fewest and self.evidence(pair).divergence >= thresholds.min_divergence

    def are_subclones(self, pair: GroupCounts) -> bool:
        """Tell whether two groups differ by more than errors, and enough to be kept apart at the fine level."""
        thresholds, n_cells = self.thresholds, float(pair.sizes.min())
        if n_cells < thresholds.min_cells:
            return False
        evidence = self.evidence(pair)
        error_rate = evidence.error_rates.mean()
        needed = thresholds.least_divergence(n_cells, self.n_cells, error_rate, thresholds.subclone_divergence)
        return evidence.surplus > 0 and evidence.divergence >= needed

    def are_clones(self, pair: GroupCounts) -> bool:
        """Tell whether two groups of subclones are clones.

        An unstable tumour starts small lineages all the time, so a minor group must also stand out from those. Noisier
        cells share some of their errors, so a group must outweigh half of its extra errors too.
        """
        thresholds, n_cells, evidence = self.thresholds, float(pair.sizes.min()), self.evidence(pair)
        needed = thresholds.least_divergence(n_cells, self.n_cells, evidence.error_rates[1])
        shortfall = 1 - n_cells / max(thresholds.major_fraction * self.n_cells, 1)
        crowding = thresholds.min_divergence * thresholds.crowding * shortfall * self.n_minor / n_cells
        extra_errors = np.subtract(*evidence.error_rates)
        return bool(evidence.divergence >= max(needed, min(crowding, thresholds.ample_divergence), extra_errors / 2))
