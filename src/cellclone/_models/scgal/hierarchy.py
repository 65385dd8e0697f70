"""Merge groups of cells, the closest first, and record the merges as a hierarchy."""

from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .groups import GroupCounts

# Judges two groups, given their counts and the largest leaf of each.
Differ = Callable[[GroupCounts, int, int], bool]


class Merge(NamedTuple):
    """Two nodes, numbered as in SciPy, whether they were `alike`, and the `groups` and leaves' `parents` afterwards."""

    nodes: tuple[int, int]
    ward_distance: float
    alike: bool
    groups: GroupCounts
    parents: NDArray[np.intp]


def merges(
    groups: GroupCounts, weight: NDArray[np.float32], differ: Differ, normal: NDArray[np.bool_]
) -> Iterator[Merge]:
    """Merge groups with their nearest relatives unless they `differ`, and then all the rest by Ward's (1963) rule.

    A `normal` group is not absorbed by another kind, and joins the hierarchy last.
    """
    parents, nodes, normal = np.arange(len(groups)), list(range(len(groups))), normal.copy()
    leaf_sizes = groups.sizes
    distinct: set[tuple[int, int]] = set()

    def are_alike(a: int, b: int) -> bool:
        smaller, larger = sorted((a, b), key=lambda group: groups.sizes[group])
        leaves = (int((leaf_sizes * (parents == group)).argmax()) for group in (a, b))
        if (nodes[a], nodes[b]) in distinct or normal[smaller] > normal[larger] or differ(groups[[a, b]], *leaves):
            distinct.add((nodes[a], nodes[b]))
        return (nodes[a], nodes[b]) not in distinct

    alike = True
    while len(groups) > 1:
        distances, sizes = groups.distances(weight), groups.sizes.astype(np.float64)
        ward = np.sqrt(distances * 2 * np.outer(sizes, sizes) / np.add.outer(sizes, sizes))
        neighbours = {(min(a, b), max(a, b)) for a, b in enumerate(distances.argmin(axis=1).tolist())}
        candidates = sorted(neighbours, key=lambda pair: (distances[pair], pair)) if alike else []
        pair = next((pair for pair in candidates if are_alike(*pair)), None)
        if pair is None:
            alike = False
            same_kind = np.where(normal[:, None] == normal, ward, np.inf)
            pair = divmod(int((same_kind if np.isfinite(same_kind).any() else ward).argmin()), len(groups))
        a, b = sorted(pair)
        numbers = np.arange(len(groups))
        step = np.where(numbers == b, a, numbers - (numbers > b))
        normal[a] = normal[a if sizes[a] >= sizes[b] else b]
        groups, parents, normal = groups.joined(step), step[parents], np.delete(normal, b)
        yield Merge((nodes[a], nodes[b]), ward[a, b], alike, groups, parents)
        nodes[a] = max(nodes) + 1
        del nodes[b]


def merged(groups: GroupCounts, weight: NDArray[np.float32], differ: Callable[[GroupCounts], bool]) -> NDArray[np.intp]:
    """Return each group's parent once every group differs from its nearest relative."""
    parents = np.arange(len(groups))
    steps = merges(groups, weight, lambda pair, *_: differ(pair), np.zeros(len(groups), bool))
    for merge in takewhile(lambda merge: merge.alike, steps):
        parents = merge.parents
    return parents


def _bic(groups: GroupCounts, weight: NDArray[np.float32]) -> float:
    """Return the BIC of groups that each have their own rate of every feature."""
    deviance = 2 * ((groups.cost() @ weight).sum() + groups.label_cost())
    return float(deviance + len(groups) * weight.sum() * np.log(groups.sizes.sum()))


class Hierarchy(NamedTuple):
    """A SciPy `linkage` matrix, the number of groups that were left when all differed, and the `bic` of each cut."""

    linkage: NDArray[np.float64]
    n_distinct: int
    bic: pd.DataFrame


def hierarchy_of(
    groups: GroupCounts, weight: NDArray[np.float32], differ: Differ, normal: NDArray[np.bool_]
) -> Hierarchy:
    """Record all `merges`."""
    rows, bic, n_distinct, height = [], [_bic(groups, weight)], len(groups), 0.0
    leaves = [1] * len(groups)
    for merge in merges(groups, weight, differ, normal):
        # Heights rise strictly, so that the tree can be cut at any count.
        height = max(height + 1e-6, merge.ward_distance)
        leaves.append(sum(leaves[node] for node in merge.nodes))
        rows.append((*sorted(merge.nodes), height, leaves[-1]))
        bic.append(_bic(merge.groups, weight))
        n_distinct -= merge.alike
    curve = pd.DataFrame({"n_clusters": np.arange(len(bic)) + 1, "bic": bic[::-1], "valid": True})
    return Hierarchy(np.array(rows, np.float64).reshape(-1, 4), n_distinct, curve)
