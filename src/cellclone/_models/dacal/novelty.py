"""Tell which groups of new cells a reference has never seen, by their markers against its nearest subtype."""

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import normalize

from ..._arrays.labels import sum_by_label
from .config import THRESHOLDS
from .counts import Counts
from .profiles import Profiles, log2_levels, marker_strength

Table = NDArray[np.floating]


def _shown(rates: Table) -> Table:
    """Return the part of a relative change in a gene's rate that shows in its level."""
    return rates / (rates + THRESHOLDS.off_counts)


class _Comparison:
    """Groups of new cells and the known subtypes, as counts per cell at the depth of the shallower side."""

    def __init__(self, cells: Counts, labels: NDArray[np.intp], known: Profiles) -> None:
        counts, sizes = sum_by_label(cells.values, labels), np.bincount(labels)[:, None]
        known_rates = known.counts / known.exposures
        depth = min(counts.sum() / sizes.sum(), known_rates.sum(axis=1).mean())
        self.rates, self.known_rates = normalize(counts, "l1") * depth, normalize(known_rates, "l1") * depth
        self.levels, self.known_levels = log2_levels(self.rates), log2_levels(self.known_rates)
        self.centre = np.average(self.known_levels, axis=0, weights=np.sqrt(known.sizes))

        # A gene that a few cells hold most of is no surer than those few cells.
        scatter = np.maximum(sum_by_label(cells.values.power(2), labels) - counts**2 / sizes, counts) + 1
        per_count = depth / (counts.sum(axis=1, keepdims=True) + 1)
        self.variances = scatter * np.square(per_count / (self.rates + THRESHOLDS.off_counts) / np.log(2))
        self.known_variances = known.log2_variances() * np.square(_shown(self.known_rates))

    def judge(self, effects: Table) -> tuple[Table, NDArray[np.intp], Table]:
        """Return each group's separation from its nearest subtype, that subtype, and the log2 changes between them.

        The `effects` of the protocol are set aside. What is left of them moves genes either way, and a state such as an
        interferon response adds many. So another type must gain markers, lose some, and lack those of the subtype.
        """
        levels = self.levels - effects
        cosines = normalize(levels - self.centre) @ normalize(self.known_levels - self.centre).T
        nearest, chord = cosines.argmax(axis=1), np.sqrt(2 - 2 * cosines.max(axis=1).clip(max=1))
        known, known_rates = self.known_levels[nearest], self.known_rates[nearest]
        # A gene such as insulin can hold half of a cell's counts, and would move all others with it.
        strong = np.argsort(-np.minimum(self.rates, known_rates))[:, : THRESHOLDS.strong_genes]
        common = np.median(np.take_along_axis(levels - known, strong, axis=1), axis=1, keepdims=True)
        changes = levels - known - common * _shown(np.maximum(self.rates, known_rates))

        errors = np.sqrt(self.variances + self.known_variances[nearest])
        gained, lost = marker_strength(changes - 2 * errors), marker_strength(-changes - 2 * errors)
        markers = np.argsort(self.centre - known)[:, : 2 * THRESHOLDS.markers]
        lacking = marker_strength(np.take_along_axis(np.minimum(-changes - errors, known - self.centre), markers, 1))
        # A lone subtype has no markers of its own.
        return np.cbrt(gained * lost * (lacking if len(self.known_levels) > 1 else lost)) * chord, nearest, changes

    def effects(self, changes: Table, nearest: NDArray[np.intp], teachers: Table) -> Table:
        """Estimate the protocol's effect on each group's genes, as a shrunken mean over its weighted `teachers`."""
        variances = self.variances + self.known_variances[nearest] + 0.5
        precisions = _shown((self.rates + self.known_rates[nearest]) / 2) / variances
        return teachers @ (precisions * changes) / (teachers @ precisions + 0.5)


def nearest_subtypes(cells: Counts, known: Profiles) -> NDArray[np.intp]:
    """Return the subtype under which each cell's counts are likeliest."""
    shares = normalize(known.counts / known.exposures + THRESHOLDS.off_counts, "l1")
    return np.argmax(cells.values @ np.log(shares).T, axis=1)


def _too_far(separations: Table, types: NDArray[np.intp], sizes: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Mark the groups that are as far from their nearest `types` as types are, or further than the others by a margin.

    The median separation of the groups of other types shows how closely this query can be expected to fit.
    """
    # One imagined group that does not fit at all keeps a few cells from setting the standard.
    candidates, weights = np.r_[separations, np.inf], np.sqrt(np.r_[sizes, 2 * THRESHOLDS.cells_per_component])
    usual = [
        np.quantile(candidates, 0.5, weights=weights * np.r_[types != own, True], method="inverted_cdf")
        for own in types
    ]
    return separations > np.minimum(THRESHOLDS.type_separation, np.add(usual, THRESHOLDS.novel_margin))


def novel_groups(
    cells: Counts, labels: NDArray[np.intp], known: Profiles, types: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Mark the groups of cells, of bounded depth, that are of none of the `known` subtypes of these `types`."""
    comparison, sizes = _Comparison(cells, labels, known), np.bincount(labels)
    separations, nearest, changes = comparison.judge(np.zeros_like(comparison.rates))
    # Only known cells of other types show the protocol's effect, so that no group explains itself away.
    trust = ~_too_far(separations, types[nearest], sizes) * np.minimum(1, sizes / (2 * THRESHOLDS.cells_per_component))
    teachers = (types[nearest, None] != types[nearest]) * trust
    separations, nearest, _ = comparison.judge(comparison.effects(changes, nearest, teachers))
    return _too_far(separations, types[nearest], sizes)
