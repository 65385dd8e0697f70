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
from scipy.special import expit

from ..._arrays.labels import contingency, indicator, members
from .config import THRESHOLDS
from .counts import Counts
from .profiles import Profiles, marker_strength

Pairs = NDArray[np.intp]
Evidence = Mapping[str, NDArray[np.floating]]

RULE_FILE = Path(__file__).with_name("merge_rule.json")
_CANDIDATES = 5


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


class Groups:
    """Sums over the cells of each group, which merging adds up. `profiles` is used up."""

    def __init__(self, cells: Embedded, labels: NDArray[np.intp], profiles: Profiles) -> None:
        summing, self.n_cells = indicator(labels), len(labels)
        self.separation_factor = cells.separation_factor
        self.profiles, self.sizes = profiles, profiles.sizes
        self.levels, self.variances = profiles.log2_levels(), profiles.log2_variances()
        self.alive = np.ones(len(self.sizes), bool)

        edges = (summing @ cells.graph @ summing.T).toarray()
        self.edges = edges + edges.T

        self.positions = (summing @ cells.embedding).astype(np.float64)

        self.by_batch = contingency(labels, cells.counts.design.batches)
        self.by_island = contingency(labels, np.zeros_like(labels) if cells.islands is None else cells.islands)

        self.sums = (summing @ cells.points).astype(np.float64)
        self.squares = np.stack([cells.points[rows].T @ cells.points[rows] for rows in members(labels)], dtype=float)
        self.pooled = (self.squares.sum(axis=0) - self.sums.T @ (self.sums / self.sizes[:, None])) / self.n_cells
        self.pooled += 1e-4 * np.eye(len(self.pooled))

    def nearest(self, group: int) -> Pairs:
        """Return the live groups whose means are nearest."""
        others = np.flatnonzero(self.alive & (np.arange(len(self.alive)) != group))
        means = self.positions / self.sizes[:, None]
        return others[np.argsort(np.square(means[others] - means[group]).sum(axis=1))[:_CANDIDATES]]

    def _cosine(self, first: Pairs, second: Pairs) -> NDArray[np.floating]:
        """Return the cosine between the groups' means, which tells how near they are for this tissue."""
        one, other = self.positions[first], self.positions[second]
        return (one * other).sum(axis=1) / (np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1) + 1e-12)

    def _log_linkage(self, first: Pairs, second: Pairs) -> NDArray[np.floating]:
        """Return the graph's edges between the groups over those expected by chance, as in modularity (Newman 2006)."""
        degrees = self.edges.sum(axis=1)
        expected = degrees[first] * degrees[second] / degrees.sum()
        return np.log(self.edges[first, second] / expected + THRESHOLDS.least_linkage)

    def _conductance(self, first: Pairs, second: Pairs) -> NDArray[np.floating]:
        """Return the fraction of the smaller group's edges that lead to the other group."""
        degrees = self.edges.sum(axis=1)
        return self.edges[first, second] / np.minimum(degrees[first], degrees[second])

    def _covariances(self, groups: Pairs) -> NDArray[np.float64]:
        """Shrink towards the pooled covariance, so that a few cells cannot show a gap by chance."""
        sums, sizes, dim = self.sums[groups], self.sizes[groups, None, None], len(self.pooled)
        return (self.squares[groups] - sums[:, :, None] * sums[:, None] / sizes + dim * self.pooled) / (sizes + dim)

    def _gap(self, first: Pairs, second: Pairs) -> NDArray[np.floating]:
        """Return the distance between the groups' means along Fisher's discriminant axis, in standard deviations."""
        steps = self.sums[first] / self.sizes[first, None] - self.sums[second] / self.sizes[second, None]
        covariances = self._covariances(first), self._covariances(second)
        axes = np.linalg.solve(sum(covariances), steps[:, :, None])
        spreads = sum(np.sqrt(np.abs((axes * (covariance @ axes)).sum(axis=(1, 2)))) for covariance in covariances)
        return 2 * (axes[:, :, 0] * steps).sum(axis=1) / (spreads + 1e-12)

    def _markers(self, first: Pairs, second: Pairs) -> NDArray[np.floating]:
        """Return the log2 fold change of the best markers, each taken two standard errors short."""
        errors = np.sqrt(self.variances[first] + self.variances[second])
        return marker_strength(np.abs(self.levels[first] - self.levels[second]) - 2 * errors)

    def _association(self, table: NDArray[np.int64], first: Pairs, second: Pairs) -> NDArray[np.floating]:
        """Return Cramer's V between group and the columns of `table`, less its bias (Bergsma 2013)."""
        one, other = table[first], table[second]
        n_one, n_other = self.sizes[first], self.sizes[second]
        differences = np.square(one / n_one[:, None] - other / n_other[:, None])
        chi_squared = n_one * n_other * (differences / np.maximum(one + other, 1)).sum(axis=1)
        return np.sqrt((chi_squared - np.count_nonzero(one + other, axis=1) + 1).clip(0) / (n_one + n_other))

    def evidence(self, first: Pairs, second: Pairs) -> Evidence:
        """Describe pairs of groups, by measures that do not depend on the units of the embedding."""
        smaller = np.minimum(self.sizes[first], self.sizes[second])
        gap, markers = self._gap(first, second), self._markers(first, second)
        # Neither serves alone: graded mixtures have gaps but no markers, and shallow data blur the gaps between types.
        separation = np.linalg.norm([gap / 2, markers], ord=4, axis=0) * smaller / (smaller + THRESHOLDS.neighbours)
        separation *= self.separation_factor
        # What the correction left of a batch effect divides no types, but batches that it kept apart may.
        by_batch, by_island = (self._association(table, first, second) for table in (self.by_batch, self.by_island))
        return {
            "cosine": self._cosine(first, second),
            "log_linkage": self._log_linkage(first, second),
            "log_conductance": np.log(self._conductance(first, second) + THRESHOLDS.least_linkage / 2),
            "log_fraction": np.log(smaller / self.n_cells),
            "sampling_error": smaller**-0.5,
            "log_gap": np.log1p(gap),
            "log_separation": np.log(separation + 1e-6),
            "batch_association": (by_batch - by_island).clip(0),
        }

    def absorb(self, group: int, other: int) -> None:
        """Add `other` to `group`."""
        additive = self.profiles.counts, self.profiles.exposures, self.sizes, self.positions, self.sums, self.squares
        for sums in (*additive, self.by_batch, self.by_island, self.edges, self.edges.T):
            sums[group] += sums[other]
        self.edges[other] = self.edges[:, other] = 0
        merged = self.profiles[group]
        self.levels[group], self.variances[group] = merged.log2_levels(), merged.log2_variances()
        self.alive[other] = False


@dataclass(frozen=True)
class MergeRule:
    """Two groups are of two types if they are `distant` for their tissue, or `isolated` however small they are.

    Each is a logistic function of the groups' `evidence`, with these coefficients and an "intercept".
    """

    distant: dict[str, float]
    isolated: dict[str, float]

    def apart(self, evidence: Evidence) -> NDArray[np.float64]:
        """Return the probability that the groups are of two types."""
        terms: dict[str, Any] = {"intercept": 1.0, **evidence}
        distant, isolated = (
            sum(weight * terms[name] for name, weight in part.items()) for part in (self.distant, self.isolated)
        )
        return expit(np.maximum(distant, isolated))


@cache
def fitted_rule() -> MergeRule:
    """Return the rule that ships with the package."""
    return MergeRule(**json.loads(RULE_FILE.read_text(encoding="utf-8")))


def merge_groups(groups: Groups, rule: MergeRule) -> tuple[NDArray[np.float64], float]:
    """Merge the likeliest pair until one is left. Return a SciPy linkage matrix, and the largest separation of a merge.

    A merge's height is the probability that its groups are of two types, or that of an earlier merge if it is higher.
    """
    count = len(groups.sizes)
    apart, log_separations = np.full((count, count), np.inf), np.zeros((count, count))

    def judge(first: Pairs, second: Pairs) -> None:
        if len(first):
            evidence = groups.evidence(first, second)
            apart[first, second] = apart[second, first] = rule.apart(evidence)
            log_separations[first, second] = log_separations[second, first] = evidence["log_separation"]

    candidates = np.zeros((count, count), bool)
    for group in range(count):
        candidates[group, groups.nearest(group)] = True
    judge(*np.nonzero(np.triu(candidates | candidates.T)))
    linkage, nodes, leaves = np.empty((count - 1, 4)), np.arange(count), np.ones(count)
    height = separation = 0.0
    for step in range(count - 1):
        group, other = map(int, np.unravel_index(apart.argmin(), apart.shape))
        height = max(height, apart[group, other])
        separation = max(separation, np.exp(log_separations[group, other]))
        leaves[group] += leaves[other]
        linkage[step] = nodes[group], nodes[other], height, leaves[group]
        nodes[group] = count + step
        groups.absorb(group, other)
        rivals = np.isfinite(apart[[group, other]]).any(axis=0)
        rivals[groups.nearest(group)] = True
        rivals[[group, other]] = False
        apart[[group, other]] = apart[:, [group, other]] = np.inf
        judge(np.full(rivals.sum(), group), np.flatnonzero(rivals))
    return linkage, separation
