"""Tell which groups of new cells a reference has never seen, by their markers against its nearest subtype."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import normalize

from ..._arrays.labels import sum_by_label
from .config import THRESHOLDS
from .counts import Counts
from .profiles import Profiles, chord, log2_levels, marker_strength

Table = NDArray[np.floating]


def _shown(rates: Table) -> Table:
    """Return the part of a relative change in a gene's rate that shows in its level."""
    return rates / (rates + THRESHOLDS.off_counts)


class _Fit(NamedTuple):
    """For each group, its markers' `strength`, the `chord` and the log2 `changes` against its `nearest` subtype."""

    strength: Table
    chord: Table
    nearest: NDArray[np.intp]
    changes: Table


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
        # A subtype of a few cells would excuse any difference, so it gets no more doubt than one of a few dozen.
        doubt = np.minimum(1, known.sizes[:, None] / (2 * THRESHOLDS.cells_per_component))
        self.known_variances = doubt * known.log2_variances() * np.square(_shown(self.known_rates))

    def judge(self, effects: Table) -> _Fit:
        """Compare each group with its nearest subtype.

        The `effects` of the protocol are set aside. What is left of them moves genes either way, and a state such as an
        interferon response adds many. So another type must gain markers, lose some, and lack those of the subtype.
        """
        levels = self.levels - effects
        cosines = normalize(levels - self.centre) @ normalize(self.known_levels - self.centre).T
        nearest = cosines.argmax(axis=1)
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
        strength = np.cbrt(gained * lost * (lacking if len(self.known_levels) > 1 else lost))
        return _Fit(strength, chord(cosines.max(axis=1)), nearest, changes)

    def effects(self, fit: _Fit, teachers: Table) -> Table:
        """Estimate the protocol's effect on each group's genes, as a shrunken mean over its weighted `teachers`."""
        variances = self.variances + self.known_variances[fit.nearest] + 0.5
        precisions = _shown((self.rates + self.known_rates[fit.nearest]) / 2) / variances
        return teachers @ (precisions * fit.changes) / (teachers @ precisions + 0.5)


def nearest_subtypes(cells: Counts, known: Profiles) -> NDArray[np.intp]:
    """Return the subtype under which each cell's counts are likeliest."""
    shares = normalize(known.counts / known.exposures + THRESHOLDS.off_counts, "l1")
    return np.argmax(cells.values @ np.log(shares).T, axis=1)


def _too_far(fit: _Fit, types: NDArray[np.intp], sizes: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Mark the groups that are as far from the known `types` as types are, or further than the others by a margin."""
    separations, weights = fit.strength * fit.chord, np.sqrt(sizes)
    median = partial(np.quantile, q=0.5, method="inverted_cdf")
    # The groups of other types show how closely this query can fit. One imagined group that does not fit at all keeps
    # a few cells from setting that standard.
    imagined, nearest = np.sqrt(2 * THRESHOLDS.cells_per_component), types[fit.nearest]
    usual = [median(np.r_[separations, np.inf], weights=np.r_[weights * (nearest != own), imagined]) for own in nearest]
    too_far = separations > np.minimum(THRESHOLDS.type_separation, np.add(usual, THRESHOLDS.novel_margin))
    # If most of the query is foreign, nothing shows that a relative's markers are due to the protocol.
    is_foreign = median(separations, weights=weights) > THRESHOLDS.type_separation
    return too_far | (is_foreign & (fit.strength > THRESHOLDS.least_separation))


def novel_groups(
    cells: Counts, labels: NDArray[np.intp], known: Profiles, types: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Mark the groups of cells, of bounded depth, that are of none of the `known` subtypes of these `types`."""
    comparison, sizes = _Comparison(cells, labels, known), np.bincount(labels)
    fit = comparison.judge(np.zeros_like(comparison.rates))
    # Only known cells of other types show the protocol's effect, so that no group explains itself away.
    trust = ~_too_far(fit, types, sizes) * np.minimum(1, sizes / (2 * THRESHOLDS.cells_per_component))
    teachers = (types[fit.nearest, None] != types[fit.nearest]) * trust
    return _too_far(comparison.judge(comparison.effects(fit, teachers)), types, sizes)
