"""Infer the history of related profiles: their doublings, their tree and their ancestors' profiles.

The model is the minimum event distance with doublings of MEDICC2 (Kaufmann et al. 2022). Profiles are whole copy
numbers in segments, each with the code of its `chromosome` and one of the `lengths`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .events import event_ends
from .topology import branch_support, children_of, parsimony_tree, preorder

_MOST_SWEEPS = 8
# Among histories with equally few events, this prefers the one that changes the least of the genome.
_TIE_BREAK = 0.25
# Losses follow a doubling, but leave the genome at least this much larger.
_LEAST_GROWTH = 1.25


class History(NamedTuple):
    """A binary tree, numbered as in `topology`, with one more node before each doubling."""

    parents: NDArray[np.intp]
    states: NDArray[np.intp]
    n_doublings: NDArray[np.intp]
    support: dict[int, float]


def _doubling_counts(
    states: NDArray[np.intp], normal: NDArray[np.intp], chromosome: NDArray[np.integer], lengths: NDArray[np.floating]
) -> NDArray[np.intp]:
    """Count each profile's genome doublings, along a minimum spanning tree grown from the normal genome.

    Close relatives thereby get one answer, even if their ploidy lies halfway between doubled and not.
    """
    profiles = np.vstack([states, normal])
    jumps, sizes = event_ends(profiles, chromosome), profiles @ lengths
    counts, cheapest = np.zeros(len(profiles), np.intp), np.full(len(profiles), np.inf)
    waiting, newest = np.arange(len(states)), len(states)
    while len(waiting):
        plain = np.abs(jumps[waiting] - jumps[newest]).sum(axis=1) / 2
        # An event before the doubling leaves steps of two copies.
        doubled = 1 + np.ceil(np.abs(jumps[waiting] - 2 * jumps[newest]) / 2).sum(axis=1) / 2
        doubled[sizes[waiting] < _LEAST_GROWTH * sizes[newest]] = np.inf
        closer = np.minimum(plain, doubled) < cheapest[waiting]
        cheapest[waiting[closer]] = np.minimum(plain, doubled)[closer]
        counts[waiting[closer]] = counts[newest] + (doubled < plain)[closer]
        newest = waiting[cheapest[waiting].argmin()]
        waiting = waiting[waiting != newest]
    return counts[:-1]


def _best_profile(
    neighbours: Sequence[tuple[int, NDArray[np.intp]]],
    allowed: NDArray[np.bool_],
    chromosome: NDArray[np.integer],
    shares: NDArray[np.floating],
) -> NDArray[np.intp]:
    """Find by dynamic programming the profile x with the fewest events to all (factor, profile), from factor * x."""
    values = np.arange(allowed.shape[1])
    gaps = np.stack([factor * values - profile[:, None] for factor, profile in neighbours], axis=1)
    distance = np.abs(gaps).sum(axis=1)
    opens, closes = np.diff(chromosome, prepend=-1) != 0, np.diff(chromosome, append=-1) != 0
    own = distance * (_TIE_BREAK * shares + opens + closes)[:, None] + np.where(allowed, 0, np.inf)
    moves = np.abs(gaps[1:, :, :, None] - gaps[:-1, :, None, :]).sum(axis=1) * ~opens[1:, None, None]
    total, origins = own[0], []
    for move, cost in zip(moves, own[1:], strict=True):
        paths = move + total
        origins.append(paths.argmin(axis=1))
        total = paths.min(axis=1) + cost
    path = [total.argmin()]
    for origin in reversed(origins):
        path.append(origin[path[-1]])
    return np.array(path[::-1])


def _improve_ancestors(
    states: NDArray[np.intp],
    ancestors: Sequence[int],
    parents: NDArray[np.intp],
    children: list[list[int]],
    factors: NDArray[np.intp],
    chromosome: NDArray[np.integer],
    lengths: NDArray[np.floating],
) -> None:
    """Replace the rows `ancestors` of `states`, in turn, with the best given their neighbours, until none changes.

    `factors` is 2 for a node that doubles before its branch's events, and 1 for the others.
    """
    values, shares = np.arange(states.max() + 1), lengths / lengths.sum()
    stale = set(ancestors)
    for node in list(ancestors) * _MOST_SWEEPS:
        if node not in stale:
            continue
        below = children[node]
        neighbours = [(1, factors[node] * states[parents[node]]), *((factors[child], states[child]) for child in below)]
        # What is lost entirely cannot be gained again.
        needed = states[below].max(axis=0) > 0
        allowed = np.where(values > 0, (needed | (states[parents[node]] > 0))[:, None], ~needed[:, None])
        best = _best_profile(neighbours, allowed, chromosome, shares)
        stale.discard(node)
        if not np.array_equal(best, states[node]):
            states[node] = best
            stale.update([parents[node], *below])


def infer_history(
    leaves: NDArray[np.intp],
    normal: NDArray[np.intp],
    chromosome: NDArray[np.integer],
    lengths: NDArray[np.floating],
    trusted: NDArray[np.bool_],
    *,
    may_double: bool,
) -> History:
    """Find a history from the `normal` genome to the `leaves`, with as few events as the search can reach.

    Each has the shape of haplotypes by segments. Where the haplotypes are not known, there is one row: their sum.
    Only the `trusted` segments decide the topology.
    """
    root, n_haplotypes = leaves.shape[:2]
    # Each haplotype of a chromosome has events of its own, but the bootstrap draws them together.
    units = np.tile(np.sort(np.append(chromosome[trusted], np.unique(chromosome[trusted]))), n_haplotypes)
    chromosome = np.concatenate([chromosome + copy * (chromosome.max() + 1) for copy in range(n_haplotypes)])
    lengths, trusted = np.tile(lengths, n_haplotypes), np.tile(trusted, n_haplotypes)
    profiles = np.vstack([leaves.reshape(root, -1), normal.ravel()])

    counts = np.zeros(root + 1, np.intp)
    if may_double:
        counts[:root] = _doubling_counts(profiles[:root], profiles[root], chromosome, lengths)
    # In units of the undoubled genome, a doubling changes nothing but its own count.
    scaled = profiles / 2.0 ** counts[:, None]
    characters = np.column_stack([event_ends(scaled[:, trusted], chromosome[trusted]), 2 * counts])
    parents = parsimony_tree(characters)
    support = branch_support(characters, parents, np.append(units, units.max() + 1))

    parents, states, counts = _first_ancestors(parents, scaled, counts)
    children = children_of(parents)
    factors = 1 + (counts > counts[parents])
    ancestors = [node for node in reversed(preorder(children, root)) if node > root]
    _improve_ancestors(states, ancestors, parents, children, factors, chromosome, lengths)
    return History(parents, states.reshape(len(states), n_haplotypes, -1), counts, support)


def _first_ancestors(
    parents: NDArray[np.intp], scaled: NDArray[np.floating], counts: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """Guess the ancestors' states in each segment on its own, and put a node before each doubling."""
    root, children = len(scaled) - 1, children_of(parents)
    order = preorder(children, root)
    joints = [node for node in order if node > root]
    counts = np.pad(counts, (0, root - 1))
    low = np.pad(scaled, ((0, root - 1), (0, 0)))
    high = low.copy()
    for node in reversed(joints):
        counts[node] = counts[children[node]].min()
        low[node], high[node] = np.sort([low[children[node]].max(axis=0), high[children[node]].min(axis=0)], axis=0)
    for node in joints:
        low[node] = np.clip(low[parents[node]], low[node], high[node])
    for node in order[1:]:
        while counts[node] > counts[parents[node]]:
            before = len(parents)
            parents = np.append(parents, parents[node])
            counts = np.append(counts, counts[node] - 1)
            low = np.vstack([low, low[node]])
            parents[node], node = before, before
    return parents, np.ceil(low * 2.0 ** counts[:, None]).astype(np.intp), counts
