"""The tree of clones, rooted at the normal genome, with the ancestors' profiles and the events on each branch."""

import io
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .events import doubling_counts, improve_ancestors, intervals, steps
from .karyotype import normal_states, sample_sex  # noqa: F401
from .profiles import shared_segments
from .topology import children_of, parsimony_tree, preorder

MOST_CLONES = 200
# Callers cannot count the copies of a high amplification, and each miscounted copy would be an event.
_HIGHEST_STATE = 12
_SHORTEST_SHARE, _MOST_IGNORED = 0.0005, 0.1
_EVENT_TYPES = {"chromosome": "category", "start": "Int64", "end": "Int64", "change": "Int64"}


@dataclass(frozen=True)
class CloneTree:
    """Nodes in depth-first order from the root, with their `states` in `segments`. Every clone is a leaf."""

    nodes: pd.DataFrame
    segments: pd.DataFrame
    states: NDArray[np.intp]
    events: pd.DataFrame

    def newick(self) -> str:
        """Write the tree with the number of events as each branch's length; of the ancestors only the root is named."""
        from Bio import Phylo
        from Bio.Phylo.Newick import Clade, Tree

        clades = {}
        for name, node in self.nodes.iterrows():
            clades[name] = Clade(node["n_events"], None if node["kind"] == "ancestor" else name)
            if node["kind"] != "root":
                clades[node["parent"]].clades.append(clades[name])
        text = io.StringIO()
        Phylo.write(Tree(clades[self.nodes.index[0]], rooted=True), text, "newick", format_branch_length="%d")
        return text.getvalue().strip()


def _clade_name(members: list[str]) -> str:
    """Name an ancestor after the clones below it."""
    return "+".join(members)


def _tree_segments(
    states: NDArray[np.float32], bins: pd.DataFrame, min_length: int | None
) -> tuple[pd.DataFrame, NDArray[np.intp]]:
    """Segment the clones jointly, without the slivers that a caller's jitter leaves round a shared breakpoint."""
    table, values = shared_segments(np.minimum(states, _HIGHEST_STATE), bins)
    by_chromosome = pd.DataFrame(values.T).groupby(table["chromosome"], observed=True)
    values = by_chromosome.ffill().fillna(by_chromosome.bfill()).to_numpy().T
    usable = ~np.isnan(values).any(axis=0) & (table["chromosome"] != "MT").to_numpy()
    if not usable.any():
        raise ValueError("No chromosome has copy numbers in every clone. Remove the clones whose cells have no calls.")
    table, values = shared_segments(values[:, usable], table[usable])
    lengths = (table["end"] - table["start"] + 1).to_numpy()
    if min_length is None:
        rising = np.sort(lengths)
        affordable = rising[np.searchsorted(rising.cumsum(), _MOST_IGNORED * lengths.sum())]
        min_length = min(_SHORTEST_SHARE * lengths.sum(), affordable)
    if not (long := lengths >= min_length).any():
        raise ValueError(f"No segment is as long as `min_length={min_length}`. Lower it.")
    table, values = shared_segments(values[:, long], table[long])
    return table.drop(columns="n_bins"), values.astype(np.intp)


def _history(
    leaves: NDArray[np.intp], normal: NDArray[np.intp], chromosome: NDArray[np.integer], lengths: NDArray[np.floating]
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """Return the parents, states and doubling counts of a binary tree, with one more node before each doubling."""
    root = len(leaves)
    counts = np.append(doubling_counts(leaves, normal, chromosome, lengths), 0)
    # In units of the undoubled genome, a doubling changes nothing but its own count.
    scaled = np.vstack([leaves, normal]) / 2.0 ** counts[:, None]
    characters = np.column_stack([steps(scaled, chromosome), 2 * counts])
    parents = parsimony_tree(characters[:-1], characters[-1])

    children = children_of(parents)
    order = preorder(children, root)
    joints = [node for node in order if node > root]
    counts = np.pad(counts, (0, root - 1))
    low = np.pad(scaled, ((0, root - 1), (0, 0)))
    high = low.copy()
    for node in reversed(joints):
        counts[node] = counts[children[node]].min()
        low[node], high[node] = np.sort([low[children[node]].max(axis=0), high[children[node]].min(axis=0)], axis=0)
    # The first guess takes each segment on its own.
    for node in joints:
        low[node] = np.clip(low[parents[node]], low[node], high[node])
    for node in order[1:]:
        while counts[node] > counts[parents[node]]:
            before = len(parents)
            parents = np.append(parents, parents[node])
            counts = np.append(counts, counts[node] - 1)
            low = np.vstack([low, low[node]])
            parents[node], node = before, before
    states = np.ceil(low * 2.0 ** counts[:, None]).astype(np.intp)

    children = children_of(parents)
    factors = 1 + (counts > counts[parents])
    ancestors = [node for node in reversed(preorder(children, root)) if node > root]
    improve_ancestors(states, ancestors, parents, children, factors, chromosome, lengths)
    return parents, states, counts


def _branch_events(
    before: NDArray[np.intp], after: NDArray[np.intp], doubles: bool, segments: pd.DataFrame
) -> list[tuple[object, ...]]:
    names, starts, ends = (segments[column].tolist() for column in ("chromosome", "start", "end"))
    changes = intervals(after - (1 + doubles) * before, segments["chromosome"].cat.codes.to_numpy())
    return [("doubling", None, None, None, None)] * doubles + [
        ("gain" if copies > 0 else "loss", names[first], starts[first], ends[last], copies)
        for first, last, copies in changes
    ]


def build_tree(
    states: NDArray[np.float32], bins: pd.DataFrame, names: list[str], sex: str, min_length: int | None = None
) -> CloneTree:
    """Find a tree of the clones' `states` with as few events as the search can reach."""
    if len(names) > MOST_CLONES:
        raise ValueError(f"There are {len(names)} clones, and the limit is {MOST_CLONES}. Use a coarser `clone_key`.")
    segments, leaves = _tree_segments(states, bins, min_length)
    lengths = (segments["end"] - segments["start"] + 1).to_numpy(np.float64)
    chromosome = segments["chromosome"].cat.codes.to_numpy()
    parents, profiles, counts = _history(leaves, normal_states(segments, sex), chromosome, lengths)

    root, children = len(names), children_of(parents)
    members: dict[int, list[int]] = {}
    for node in reversed(preorder(children, root)):
        children[node].sort(key=members.__getitem__)
        members[node] = sorted(leaf for child in children[node] for leaf in members[child]) or [node]

    taken = set(names)

    def unused(name: str) -> str:
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    # A joint that no event leads to, or that only marks a doubling, is not a node of its own.
    shown = {root: unused("normal")}
    pending: dict[int, list[tuple[object, ...]]] = {root: []}
    rows: list[tuple[str | None, str, int, int]] = [(None, "root", 0, 0)]
    kept, events = [root], []
    for node in preorder(children, root)[1:]:
        parent = parents[node]
        doubles = bool(counts[node] > counts[parent])
        branch = pending[parent] + _branch_events(profiles[parent], profiles[node], doubles, segments)
        if node > root and (len(children[node]) == 1 or not branch):
            shown[node], pending[node] = shown[parent], branch
            continue
        shown[node] = names[node] if node < root else unused(_clade_name([names[leaf] for leaf in members[node]]))
        pending[node] = []
        kept.append(node)
        rows.append((shown[parent], "clone" if node < root else "ancestor", len(branch), int(counts[node])))
        events += [(shown[node], *event) for event in branch]

    index = pd.Index([shown[node] for node in kept])
    nodes = pd.DataFrame(rows, index, ["parent", "kind", "n_events", "n_doublings"])
    table = pd.DataFrame(events, columns=["node", "kind", *_EVENT_TYPES], dtype=object).astype(
        {"node": pd.CategoricalDtype(index), "kind": pd.CategoricalDtype(["gain", "loss", "doubling"])}
        | _EVENT_TYPES
        | {"chromosome": segments["chromosome"].dtype}
    )
    return CloneTree(
        nodes.astype({"parent": pd.CategoricalDtype(index), "kind": "category"}), segments, profiles[kept], table
    )


def clades(tree: CloneTree, names: list[str], states: NDArray[np.floating]) -> dict[str, NDArray[np.bool_]]:
    """Return the clones below each node, smallest clade first; clones with equal `states` also form a clade."""
    below = {name: np.isin(names, [name]) for name in tree.nodes.index}
    for name, parent in tree.nodes["parent"].iloc[:0:-1].items():
        below[parent] = below[parent] | below[name]
    twins = [(states == row).all(axis=1) for row in states]
    groups = sorted([*reversed(below.values()), *twins], key=np.sum)
    return {_clade_name([name for name, inside in zip(names, group, strict=True) if inside]): group for group in groups}
