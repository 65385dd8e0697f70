"""Find the tree that needs the least change in numeric characters (Wagner parsimony; Farris 1970).

A tree is an array of parents. Nodes 0 to n - 1 are the leaves, node n is the root, which has one child, and the later
nodes each join two others. A node that is not in the tree has the parent -1, as has the root.
"""

import numpy as np
from numpy.typing import NDArray

Interval = tuple[NDArray[np.float32], NDArray[np.float32]]
_MOST_SWEEPS = 10
_REPLICATES = 1000


def children_of(parents: NDArray[np.intp]) -> list[list[int]]:
    """List each node's children."""
    children: list[list[int]] = [[] for _ in parents]
    for node, parent in enumerate(parents.tolist()):
        if parent >= 0:
            children[parent].append(node)
    return children


def preorder(children: list[list[int]], top: int) -> list[int]:
    """List `top` and the nodes below it depth first, each before its children."""
    order, waiting = [], [top]
    while waiting:
        order.append(waiting.pop())
        waiting.extend(reversed(children[order[-1]]))
    return order


def _join(first: Interval, second: Interval) -> Interval:
    """Return the cheapest values for the parent of two subtrees: their overlap, or else the gap between them."""
    low, high = np.maximum(first[0], second[0]), np.minimum(first[1], second[1])
    return np.minimum(low, high), np.maximum(low, high)


def _from_below(values: NDArray[np.float32], children: list[list[int]], top: int) -> dict[int, Interval]:
    below: dict[int, Interval] = {}
    for node in reversed(preorder(children, top)):
        pair = children[node]
        below[node] = _join(below[pair[0]], below[pair[1]]) if pair else (values[node], values[node])
    return below


def _distance(first: Interval, second: Interval) -> NDArray[np.float32]:
    return np.maximum(np.maximum(first[0] - second[1], second[0] - first[1]), 0)


def _both_sides(
    values: NDArray[np.float32], children: list[list[int]]
) -> tuple[dict[int, Interval], dict[int, Interval]]:
    """Return the cheapest values at each branch for the tree below it, and for the tree above it, in preorder."""
    root = len(values) - 1
    (top,) = children[root]
    below, above = _from_below(values, children, top), {top: (values[root], values[root])}
    order = preorder(children, top)
    for node in order:
        for child, sibling in zip(children[node], reversed(children[node]), strict=True):
            above[child] = _join(above[node], below[sibling])
    return below, {node: above[node] for node in order}


def _graft_costs(values: NDArray[np.float32], parents: NDArray[np.intp], subtree: int) -> dict[int, float]:
    """Return the change that a detached subtree adds when it joins the branch above each node."""
    children = children_of(parents)
    detached = _from_below(values, children, subtree)[subtree]
    below, above = _both_sides(values, children)
    return {node: float(_distance(_join(below[node], above[node]), detached).sum()) for node in above}


def _graft(parents: NDArray[np.intp], subtree: int, joint: int, target: int) -> None:
    parents[joint] = parents[target]
    parents[[subtree, target]] = joint


def parsimony_tree(characters: NDArray[np.floating]) -> NDArray[np.intp]:
    """Add the leaves one by one, furthest first, then move subtrees until no move shortens the tree.

    `characters` has a row for each leaf, and a last one for the root.
    """
    n_leaves, values = len(characters) - 1, characters.astype(np.float32)
    values = values[:, np.ptp(values, axis=0) > 0]
    parents = np.full(2 * n_leaves, -1)
    first, *rest = np.argsort(-np.abs(values[:-1] - values[-1]).sum(axis=1), kind="stable").tolist()
    parents[first] = n_leaves
    for joint, leaf in enumerate(rest, start=n_leaves + 1):
        costs = _graft_costs(values, parents, leaf)
        # Of equally good places the lowest is taken, which keeps identical leaves together.
        _graft(parents, leaf, joint, min(reversed(costs), key=costs.__getitem__))
    for _ in range(_MOST_SWEEPS):
        moved = False
        for subtree in range(len(parents)):
            if (joint := int(parents[subtree])) <= n_leaves:
                continue
            parents[subtree] = -1
            sibling = int(np.flatnonzero(parents == joint)[0])
            parents[sibling], parents[joint] = parents[joint], -1
            costs = _graft_costs(values, parents, subtree)
            target = min([sibling, *reversed(costs)], key=costs.__getitem__)
            moved |= target != sibling
            _graft(parents, subtree, joint, target)
        if not moved:
            break
    return parents


def _quartet_cost(first: Interval, second: Interval, third: Interval, fourth: Interval) -> NDArray[np.float32]:
    """Return each character's change in the tree that pairs the first two subtrees, and the last two."""
    between = _distance(_join(first, second), _join(third, fourth))
    return _distance(first, second) + _distance(third, fourth) + between


def branch_support(
    characters: NDArray[np.floating], parents: NDArray[np.intp], units: NDArray[np.integer]
) -> dict[int, float]:
    """Return the bootstrap support (Felsenstein 1985) of the branch above each joint.

    That is the share of replicates in which the branch needs less change than both trees in which a neighbour swaps
    places across it, as in the local bootstrap of FastTree (Price et al. 2009). So no tree is searched for again.
    Characters with the same code in `units` are drawn together.
    """
    values, children, root = characters.astype(np.float32), children_of(parents), len(characters) - 1
    below, above = _both_sides(values, children)
    # Poisson weights leave a unit out now and then even if it is the only one.
    weights = np.random.default_rng(0).poisson(1, (_REPLICATES, units.max() + 1))
    support = {}
    for node in range(root + 1, len(parents)):
        left, right = (below[child] for child in children[node])
        if (parent := parents[node]) == root:
            # Without a trunk, each half of the tree has the root to itself.
            sibling = rest = above[node]
        else:
            sibling, rest = below[sum(children[parent]) - node], above[parent]
        cost = _quartet_cost(left, right, sibling, rest)
        rivals = _quartet_cost(left, sibling, right, rest), _quartet_cost(right, sibling, left, rest)
        margins = [weights @ np.bincount(units, rival - cost) for rival in rivals]
        support[node] = float(np.mean(np.minimum(*margins) > 0))
    return support
