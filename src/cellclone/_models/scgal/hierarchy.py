"""Merge groups of cells, the closest first, and record the merges as a hierarchy."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..hierarchy import agglomerate, cut
from .groups import GroupCounts, compact

# Judges two groups, given their counts and the largest leaf of each.
Differ = Callable[[GroupCounts, int, int], bool]


class _Merger:
    """The `leaves`, the group that each is in so far, and how many groups there were when all came to `differ`."""

    def __init__(
        self, leaves: GroupCounts, weight: NDArray[np.float32], differ: Differ, normal: NDArray[np.bool_]
    ) -> None:
        self.leaves, self.weight, self.differ, self.normal = leaves, weight, differ, normal.copy()
        self.parents = np.arange(len(leaves))
        self.n_distinct = len(leaves)
        self.distinct: set[tuple[int, int]] = set()

    def merge(self, group: int, other: int) -> None:
        """Add `other` to `group`, which is normal if the larger of them was."""
        sizes = np.bincount(self.parents, self.leaves.sizes)
        self.normal[group] = self.normal[group if sizes[group] >= sizes[other] else other]
        self.parents[self.parents == other] = group
        self.distinct = {pair for pair in self.distinct if group not in pair}

    def _are_alike(self, counts: GroupCounts, pair: tuple[int, int]) -> bool:
        """Tell whether two groups may merge. A normal group is not absorbed by another kind."""
        smaller, larger = self.normal[list(pair)][np.argsort(counts.sizes, kind="stable")]
        largest = (int((self.leaves.sizes * (self.parents == group)).argmax()) for group in pair)
        if pair in self.distinct or smaller > larger or self.differ(counts, *largest):
            self.distinct.add(pair)
        return pair not in self.distinct

    def alike_costs(self, groups: NDArray[np.intp]) -> NDArray[np.float64]:
        """Give a finite cost only to the closest group and nearest relative that do not differ."""
        counts = self.leaves.joined(compact(self.parents))
        distances = counts.distances(self.weight)
        costs = np.full_like(distances, np.inf)
        relatives = {(min(a, b), max(a, b)) for a, b in enumerate(distances.argmin(axis=1).tolist())}
        for a, b in sorted(relatives, key=lambda pair: (distances[pair], pair)):
            if self._are_alike(counts[[a, b]], (groups[a], groups[b])):
                costs[a, b] = costs[b, a] = _ward(distances, counts.sizes)[a, b]
                self.n_distinct -= 1
                break
        return costs

    def costs(self, groups: NDArray[np.intp]) -> NDArray[np.float64]:
        """Merge what is alike, and then the rest by Ward's rule. A normal group joins last."""
        if self.n_distinct == len(groups) and np.isfinite(costs := self.alike_costs(groups)).any():
            return costs
        counts = self.leaves.joined(compact(self.parents))
        costs = _ward(counts.distances(self.weight), counts.sizes)
        same_kind = np.where(self.normal[groups, None] == self.normal[groups], costs, np.inf)
        return same_kind if np.isfinite(same_kind).any() else costs


def _ward(distances: NDArray[np.float64], sizes: NDArray[np.float32]) -> NDArray[np.float64]:
    """Turn squared distances between groups into the cost of merging them (Ward 1963)."""
    return np.sqrt(2 * distances / np.add.outer(1 / sizes, 1 / sizes))


def merged(groups: GroupCounts, weight: NDArray[np.float32], differ: Callable[[GroupCounts], bool]) -> NDArray[np.intp]:
    """Return each group's parent once every group differs from its nearest relative."""
    merger = _Merger(groups, weight, lambda pair, *_: differ(pair), np.zeros(len(groups), bool))
    agglomerate(len(groups), merger.alike_costs, merger.merge)
    return compact(merger.parents)


def hierarchy_of(
    groups: GroupCounts, weight: NDArray[np.float32], differ: Differ, normal: NDArray[np.bool_]
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Return the SciPy linkage matrix of all merges, and each group's parent at the point where all differed."""
    merger = _Merger(groups, weight, differ, normal)
    linkage = agglomerate(len(groups), merger.costs, merger.merge)
    return linkage, cut(linkage, merger.n_distinct)


def bic_curve(groups: GroupCounts, weight: NDArray[np.float32], linkage: NDArray[np.float64]) -> pd.DataFrame:
    """Return the BIC of each cut of the hierarchy, where each cluster has its own rate of every feature."""
    counts = np.arange(len(groups)) + 1
    cuts = (groups.joined(cut(linkage, int(count))) for count in counts)
    deviances = [2 * ((clusters.cost() @ weight).sum() + clusters.label_cost()) for clusters in cuts]
    penalties = counts * weight.sum() * np.log(groups.sizes.sum())
    return pd.DataFrame({"n_clusters": counts, "bic": deviances + penalties, "valid": True})
