"""Merge groups of cells into a hierarchy by one rule: the fitted probability that two groups are of one type.

`benchmarks/dacal_rule.py` fits the rule to labelled data, and writes `merge_rule.json`.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import expit

from ..._arrays.labels import contingency, mean_by_label
from ..hierarchy import agglomerate
from .config import THRESHOLDS, below
from .counts import Counts
from .profiles import Profiles, chord, two_way_markers

Pairs = NDArray[np.intp]
Evidence = Mapping[str, NDArray[np.floating]]

RULE_FILE = Path(__file__).with_name("merge_rule.json")


@dataclass(frozen=True)
class Embedded:
    """The sampled cells: `points` before the network, their neighbour `graph`, their `embedding` and their `counts`.

    Cells of different `islands` are from batches that were not laid on each other. `None` puts all on one.
    `separation_factor` puts the separations in another assay on the scale of genes, on which the rule was fitted.
    """

    points: NDArray[np.float32]
    graph: sparse.csr_array
    embedding: NDArray[np.float32]
    counts: Counts
    islands: NDArray[np.intp] | None = None
    separation_factor: float = 1.0


def balanced_centre(means: NDArray[np.floating], sizes: NDArray[np.floating]) -> NDArray[np.floating]:
    """Average the groups' means so that each region counts alike.

    A dominant type lies at the mean of the cells, and seen from there its parts would point in all directions.
    """
    distances = cdist(means, means, "sqeuclidean")
    variance = sizes @ distances @ sizes / (2 * sizes.sum() ** 2) + 1e-12
    return np.average(means, axis=0, weights=sizes / (np.exp(-distances / variance) @ sizes))


class Groups:
    """Sums over the cells of each group, which merging adds up. `profiles` is used up."""

    def __init__(self, cells: Embedded, labels: NDArray[np.intp], profiles: Profiles) -> None:
        self.n_cells, self.separation_factor = len(labels), cells.separation_factor
        self.profiles, self.sizes = profiles, profiles.sizes
        self.levels, self.variances = profiles.log2_levels(), profiles.log2_variances()
        positions = mean_by_label(cells.embedding, labels)
        self.positions = (positions - balanced_centre(positions, self.sizes)) * self.sizes[:, None]

        edges = contingency(labels.repeat(np.diff(cells.graph.indptr)), labels[cells.graph.indices]).astype(float)
        self.edges = edges + edges.T
        self.by_batch = contingency(labels, cells.counts.design.batches)
        self.by_island = contingency(labels, np.zeros_like(labels) if cells.islands is None else cells.islands)

        # The first groups, whitened by their pooled covariance, and how many cells of each a merged group has.
        means = mean_by_label(cells.points, labels)
        residuals = cells.points - means[labels]
        variances, axes = np.linalg.eigh(residuals.T @ residuals / self.n_cells)
        whitening = axes / np.sqrt(variances.clip(0) + 1e-6)
        squares = np.bincount(labels, np.square(residuals @ whitening).mean(axis=1))
        self.means, self.spreads = means @ whitening, (squares + 1) / (self.sizes + 1)
        self.members = np.diag(self.sizes)
        self.cosines = self._cosines()

    def _cosines(self) -> NDArray[np.floating]:
        """Return the cosines between the groups' means, which tell how near they are for this tissue."""
        directions = self.positions / (np.linalg.norm(self.positions, axis=1, keepdims=True) + 1e-12)
        return directions @ directions.T

    def _gap(self, first: Pairs, second: Pairs) -> NDArray[np.floating]:
        """Return the distance between the groups' means along Fisher's discriminant axis, in standard deviations."""
        one, other = (self.members[side] / self.sizes[side, None] for side in (first, second))
        steps = (one - other) @ self.means
        lengths = np.linalg.norm(steps, axis=1) + 1e-12
        along = steps @ self.means.T / lengths[:, None]
        deviations = [
            np.sqrt((own * (np.square(along - (own * along).sum(axis=1, keepdims=True)) + self.spreads)).sum(axis=1))
            for own in (one, other)
        ]
        return 2 * lengths / sum(deviations)

    def _markers(self, first: Pairs, second: Pairs) -> NDArray[np.floating]:
        """Return the `two_way_markers` between the groups."""
        errors = np.sqrt(self.variances[first] + self.variances[second])
        return two_way_markers(self.levels[first] - self.levels[second], errors)

    def _association(self, table: NDArray[np.int64], first: Pairs, second: Pairs) -> NDArray[np.floating]:
        """Return the square of Cramer's V between group and the columns of `table`, less its bias (Bergsma 2013)."""
        if table.shape[1] == 1:
            return np.zeros(len(first))
        one, other = table[first], table[second]
        n_one, n_other = self.sizes[first], self.sizes[second]
        differences = np.square(one / n_one[:, None] - other / n_other[:, None])
        chi_squared = n_one * n_other * (differences / np.maximum(one + other, 1)).sum(axis=1)
        return (chi_squared - (one + other > 0).sum(axis=1) + 1).clip(0) / (n_one + n_other)

    def evidence(self, first: Pairs, second: Pairs) -> Evidence:
        """Describe pairs of groups, by measures that do not depend on the units of the embedding."""
        smaller = np.minimum(self.sizes[first], self.sizes[second])
        gap, markers = self._gap(first, second), self._markers(first, second)
        # Neither serves alone: graded mixtures have gaps but no markers, and shallow data blur the gaps between types.
        separation = self.separation_factor * np.maximum(gap / 3, markers) * smaller / (smaller + THRESHOLDS.neighbours)
        degrees, shared = self.edges.sum(axis=1), self.edges[first, second]
        # The edges between the groups over those expected by chance, as in modularity (Newman 2006).
        linkage = shared * degrees.sum() / (degrees[first] * degrees[second])
        conductance = shared / np.minimum(degrees[first], degrees[second])
        # What the correction left of a batch effect divides no types, but batches that it kept apart may.
        # Among many batches, even true types seldom have the same ones, so the association is taken per bit.
        by_batch, by_island = (self._association(table, first, second) for table in (self.by_batch, self.by_island))
        return {
            "log_linkage": np.log(linkage + THRESHOLDS.least_linkage),
            "log_conductance": np.log(conductance + THRESHOLDS.least_linkage / 2),
            "log_fraction": np.log(smaller / self.n_cells),
            "log_gap": np.log1p(gap),
            "markers": markers,
            "chord": chord(self.cosines[first, second]),
            "separation": separation,
            # Only a weak separation says much.
            "inverse_separation": 1 / (separation**2 + 1),
            "batch_association": (by_batch - by_island).clip(0) / max(1, np.log2(self.by_batch.shape[1])),
        }

    def absorb(self, group: int, other: int) -> None:
        """Add `other` to `group`."""
        additive = self.profiles.counts, self.profiles.exposures, self.sizes, self.positions, self.members
        for sums in (*additive, self.by_batch, self.by_island, self.edges, self.edges.T):
            sums[group] += sums[other]
        self.edges[other] = self.edges[:, other] = 0
        merged = self.profiles[group]
        self.levels[group], self.variances[group] = merged.log2_levels(), merged.log2_variances()
        self.cosines = self._cosines()


@dataclass(frozen=True)
class MergeRule:
    """Two groups are of two types if they are `distant` for their tissue, or `isolated` however small they are.

    Each is a logistic function of the groups' `evidence`, with these coefficients and an "intercept". Neither counts
    unless the groups are better separated than two halves of one Gaussian would be.
    """

    distant: dict[str, float]
    isolated: dict[str, float]

    def apart(self, evidence: Evidence) -> NDArray[np.float64]:
        """Return the probability that the groups are of two types."""
        terms: dict[str, Any] = {"intercept": 1.0, **evidence}
        distant, isolated = (
            sum(weight * terms[name] for name, weight in part.items()) for part in (self.distant, self.isolated)
        )
        return expit(np.maximum(distant, isolated)) * (1 - below(evidence["separation"], THRESHOLDS.state_separation))


@cache
def fitted_rule() -> MergeRule:
    """Return the rule that ships with the package."""
    return MergeRule(**json.loads(RULE_FILE.read_text(encoding="utf-8")))


def merge_groups(groups: Groups, rule: MergeRule) -> tuple[NDArray[np.float64], float]:
    """Merge the likeliest pair until one is left. Return a SciPy linkage matrix, and the largest separation of a merge.

    A merge's height is the probability that its groups are of two types, or that of an earlier merge if it is higher.
    Its separation counts only as far as the batches do not explain it. Each group is compared with its few nearest.
    """
    count = len(groups.sizes)
    apart, separations = np.full((2, count, count), np.nan)
    merged = [0.0]

    def costs(live: Pairs) -> NDArray[np.float64]:
        table = np.ix_(live, live)
        cosines = groups.cosines[table]
        np.fill_diagonal(cosines, -np.inf)
        near = cosines >= np.sort(cosines)[:, -min(THRESHOLDS.candidates, len(live) - 1), None]
        first, second = live[np.array(np.nonzero(np.triu(near | near.T, 1) & np.isnan(apart[table])))]
        if len(first):
            evidence = groups.evidence(first, second)
            apart[first, second] = rule.apart(evidence)
            separations[first, second] = evidence["separation"] * (1 - evidence["batch_association"])
        return np.fmin(apart[table], np.inf)

    def merge(group: int, other: int) -> None:
        merged.append(separations[group, other])
        groups.absorb(group, other)
        apart[group] = apart[:, group] = np.nan

    return agglomerate(count, costs, merge), max(merged)
