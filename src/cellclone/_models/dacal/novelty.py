"""Tell which groups of new cells a reference has never seen, by the rule that separates its subtypes."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import normalize

from ..._arrays.labels import contingency, mean_by_label, sum_by_label
from .config import THRESHOLDS
from .counts import Counts
from .fitted import TypeModel
from .merging import fitted_rule
from .mixture import likeliest
from .placement import Landmarks
from .profiles import PSEUDOCOUNT, Profiles, marker_strength

Table = NDArray[np.floating]

# The rule is asked about every group as if it were a tenth of 2,000 cells, so that its company does not count.
# A query and a reference share no graph, in which they could be linked or show a gap.
_COMMON_EVIDENCE = {
    "log_fraction": np.log(0.1),
    "sampling_error": 200**-0.5,
    "log_linkage": np.log(THRESHOLDS.least_linkage),
    "log_conductance": np.log(THRESHOLDS.least_linkage / 2),
    "log_gap": 0.0,
    "batch_association": 0.0,
}
# In the protocol's effect on genes, no group counts for more than this many cells.
_FACTOR_CELLS = 30
# The weight, in such groups, of the belief that the protocol has no effect.
_FACTOR_PRIOR = 0.3
_DOMINANT_FRACTION = 0.02
# A mere state has markers of its own too, so these count for less than markers that a group has lost.
_OWN_MARKER_WEIGHT = 0.7


@dataclass(frozen=True)
class KnownStates:
    """The reference's states: each gene's fraction of their counts (`rates`), and their `types`.

    The `subtypes` come first, and each state is part of one of these `parents`. `depth` is that of the mean cell.
    """

    rates: Table
    types: NDArray[np.intp]
    parents: NDArray[np.intp]
    subtypes: Profiles
    depth: float

    @classmethod
    def of(
        cls, model: TypeModel, landmarks: Landmarks, shared: NDArray[np.bool_], device: torch.device
    ) -> "KnownStates":
        """Describe the subtypes on the `shared` genes, and their regions too, which the decoder tells apart."""
        assert model.profiles is not None
        assert model.profile_types is not None
        subtypes = Profiles(model.profiles.counts[:, shared], model.profiles.exposures[:, shared], model.profiles.sizes)
        rates = subtypes.counts / subtypes.exposures
        depths = rates.sum(axis=1, keepdims=True) + 1e-6
        if model.projection.features.assay == "atac":  # Its decoder gives pools of peaks, so only subtypes serve.
            return cls(rates / depths, model.profile_types, np.arange(len(rates)), subtypes, float(depths.mean()))

        owners = model.classifier(landmarks.embedding)[0]
        regions = likeliest(landmarks.embedding, landmarks.regions)
        labels = np.unique(regions * len(rates) + owners, return_inverse=True)[1]
        modelled, table = model.projection.modelled, contingency(labels, owners)
        decoded = np.expm1(model.decoder(mean_by_label(landmarks.embedding, labels), device))[:, shared[modelled]]
        parents, sizes = table.argmax(axis=1), table.sum(axis=1)
        siblings = (parents[:, None] == parents) * sizes
        states = (rates / depths)[parents]
        states[:, modelled[shared]] *= decoded / (normalize(siblings, "l1") @ decoded + 1e-12)

        sampled = sizes >= THRESHOLDS.cells_per_component / 2
        parents = np.r_[: len(rates), parents[sampled]]
        states = np.vstack([rates / depths, states[sampled]])
        return cls(states, model.profile_types[parents], parents, subtypes, float(depths.mean()))


def _mean_over_markers(markers: Table, changes: Table) -> Table:
    """Return the mean change of the best `markers`. These were chosen without it, so noise adds nothing on average."""
    best = np.argsort(-markers, axis=1)[:, : THRESHOLDS.markers]
    return np.take_along_axis(np.minimum(markers, changes), best, axis=1).mean(axis=1).clip(0)


class _Comparison:
    """Groups of new cells and the known states, on some genes and at the depth of the shallower side."""

    def __init__(self, cells: Counts, labels: NDArray[np.intp], known: KnownStates, genes: NDArray[np.bool_]) -> None:
        values = cells.only(genes).values
        # A gene such as insulin can hold half of a cell's counts, and would move all others with it.
        ordinary = known.rates.max(axis=0) < _DOMINANT_FRACTION
        ordinary |= ordinary.mean() < 0.5 or (known.rates @ ordinary).min() < _DOMINANT_FRACTION
        fractions = known.rates @ ordinary + 1e-6
        self.known, self.rates = known, known.rates[:, genes] * (fractions.mean() / fractions[:, None])
        self.counts, self.sizes = sum_by_label(values, labels), np.bincount(labels)
        self.totals = (np.bincount(labels, cells.values @ ordinary)[:, None] + 1) / fractions.mean()
        self.depth = min(known.depth, float(cells.totals.mean()))
        # Beyond counting noise, a gene that a few cells hold most of is no surer than those few cells.
        squares = sum_by_label(sparse.csr_array(values.power(2)), labels)
        self.variances = (squares - self.counts).clip(0) / (self.counts + 1) ** 2 / np.log(2) ** 2

        weights = np.sqrt(known.subtypes.sizes)
        logs, self.known_levels = np.log1p(self.rates * self.depth), self._levels(self.rates)
        self.centre = np.average(logs[: len(weights)], axis=0, weights=weights)
        self.directions = normalize(logs - self.centre)
        others = normalize((known.types[:, None] != known.types[: len(weights)]) * weights, "l1")
        self.known_markers = self.known_levels - others @ self.known_levels[: len(weights)]
        self.known_counts = known.subtypes.counts[:, genes]

    def _levels(self, rates: Table) -> Table:
        return np.log2(rates * self.depth + THRESHOLDS.off_counts)

    def _separation(self, factors: Table, nearest: NDArray[np.intp], rivals: NDArray[np.intp]) -> Table:
        """Return the log2 strength of the markers between each group and its `nearest` state.

        A protocol moves some genes either way, and a state such as an interferon response adds many. Another type also
        lacks the markers of the known one, or has markers against the query's own cells of it, the `rivals`.
        """
        # The square root of a count has a standard error of a half, so these bounds lie two errors out.
        least, most = (np.square((np.sqrt(self.counts) + side).clip(0)) / self.totals for side in (-1, 1))
        # A change counts only as far as it shows both with and without the protocol's factors, which may be wrong.
        gains = self._levels(least / np.maximum(factors, 1)) - self.known_levels[nearest]
        losses = self.known_levels[nearest] - self._levels(most / np.minimum(factors, 1))

        parents = self.known.parents[nearest]
        sizes = self.known.subtypes.sizes[parents, None]
        counts = np.maximum(self.known_counts[parents], least * sizes * self.known.depth)
        errors = np.sqrt(self.variances + (1 / (counts + 1) + 1 / sizes) / np.log(2) ** 2)
        gained = marker_strength(gains - 2 * errors)
        if self.known.types.max() == 0:
            lost = marker_strength(losses - 2 * errors)
        else:
            lost = _mean_over_markers(self.known_markers[nearest], losses)

        levels = self._levels(self.counts / self.totals)
        own_markers = self._levels(least) - levels[rivals] - 2 * np.sqrt(self.variances)
        own = _mean_over_markers(own_markers, levels - self.known_levels[nearest])
        return np.sqrt(gained * (lost + _OWN_MARKER_WEIGHT * own))

    def judge(self, factors: Table) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
        """Return whether the merge rule keeps each group apart from its nearest state, and that state."""
        cosines = normalize(np.log1p(self.counts / self.totals / factors * self.depth) - self.centre)
        cosines = cosines @ self.directions.T
        nearest = cosines.argmax(axis=1)
        separation = self._separation(factors, nearest, cosines.argmax(axis=0)[nearest])
        evidence = {"cosine": cosines.max(axis=1), "log_separation": np.log(separation + 1e-6)}
        # The cosine needs a variety of types to be measured against. Without one, a fit too asks for strong markers.
        varied = self.known.types.max() > 0 or separation.max() > THRESHOLDS.type_separation
        return (fitted_rule().apart({**_COMMON_EVIDENCE, **evidence}) > 1 - THRESHOLDS.same_subtype) & varied, nearest

    def factors(self, novel: NDArray[np.bool_], nearest: NDArray[np.intp]) -> Table:
        """Estimate the protocol's effect on each group from other known types, so that none explains itself away."""
        types = self.known.types[nearest]
        trust = (types[:, None] != types) * ~novel * np.minimum(1, self.sizes / _FACTOR_CELLS)
        weights = trust * _FACTOR_CELLS * self.totals.sum() / self.sizes.sum() / self.totals.T
        seen, foreseen = weights @ self.counts, weights @ (self.rates[nearest] * self.totals)
        support = trust.sum(axis=1, keepdims=True)
        return ((seen + PSEUDOCOUNT) / (foreseen + PSEUDOCOUNT)) ** (support / (support + _FACTOR_PRIOR))


def novel_groups(
    cells: Counts, labels: NDArray[np.intp], known: KnownStates, genes: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Mark the groups of cells, of bounded depth, that the merge rule would join with no known subtype."""
    comparison = _Comparison(cells, labels, known, genes)
    factors = comparison.factors(*comparison.judge(np.ones_like(comparison.counts)))
    return comparison.judge(factors)[0]
