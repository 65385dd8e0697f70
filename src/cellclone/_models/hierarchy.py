"""Build, cut and shrink SciPy linkage matrices whose merges are in rising order."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray


def agglomerate(
    n_leaves: int, costs: Callable[[NDArray[np.intp]], NDArray[np.floating]], merge: Callable[[int, int], None]
) -> NDArray[np.float64]:
    """Merge the pair of groups of least cost until one group is left, or no pair has a finite cost.

    A group goes by its first leaf. `costs(groups)` returns the table of the groups that are left, of which the upper
    triangle is read, and `merge(group, other)` must add `other` to `group`. A merge's height is its cost, or just above
    the merge before it.
    """
    groups, nodes, sizes = np.arange(n_leaves), np.arange(n_leaves), np.ones(n_leaves)
    rows, height = [], 0.0
    for node in range(n_leaves, 2 * n_leaves - 1):
        table = np.where(np.less.outer(groups, groups), costs(groups), np.inf)
        if np.isinf(table.min()):
            break
        group, other = groups[list(np.unravel_index(table.argmin(), table.shape))].tolist()
        # Heights rise strictly, so that SciPy can cut the tree at any count.
        height = max(float(table.min()), np.nextafter(height, np.inf))
        sizes[group] += sizes[other]
        rows.append((*sorted(nodes[[group, other]]), height, sizes[group]))
        nodes[group], groups = node, groups[groups != other]
        merge(group, other)
    return np.array(rows, np.float64).reshape(-1, 4)


def cut(linkage: NDArray[np.float64], n_groups: int) -> NDArray[np.intp]:
    """Return each leaf's group, numbered without gaps. Unlike SciPy's cuts, tied heights still give `n_groups`."""
    nodes = np.arange(len(linkage) + 1)
    for step, pair in enumerate(linkage[: len(nodes) - n_groups, :2]):
        nodes[(nodes == pair[0]) | (nodes == pair[1])] = len(nodes) + step
    return np.unique(nodes, return_inverse=True)[1]


def count_above(linkage: NDArray[np.float64], height: float) -> int:
    """Return the number of groups that are still apart at `height`."""
    return int(np.sum(linkage[:, 2] > height)) + 1


def contract(linkage: NDArray[np.float64], labels: NDArray[np.integer]) -> NDArray[np.float64]:
    """Return the linkage of the subtrees that `labels` marks on the leaves. Leaves labelled -1 are left out."""
    nodes, sizes, rows = [int(label) for label in labels], [1] * (int(labels.max()) + 1), []
    for first, second, height, _ in linkage:
        left, right = nodes[int(first)], nodes[int(second)]
        if min(left, right) < 0 or left == right:
            nodes.append(max(left, right))
            continue
        nodes.append(len(sizes))
        sizes.append(sizes[left] + sizes[right])
        rows.append((left, right, height, sizes[-1]))
    return np.array(rows, dtype=np.float64).reshape(-1, 4)
