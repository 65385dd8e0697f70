"""The tree of clones, rooted at the normal genome, with the ancestors' profiles and the events on each branch."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .ancestors import History, infer_history
from .cancer_genes import cancer_genes
from .events import Event, event_table, events_between
from .genes import gene_bins
from .karyotype import bin_lengths, normal_states, sample_sex
from .profiles import shared_segments
from .relatedness import related_groups
from .topology import children_of, preorder

MOST_CLONES = 200
# Callers cannot count the copies of a high amplification, and each miscounted copy would be an event.
_HIGHEST_STATE = 12
# By default, segments under this share of the genome are ignored, unless together they exceed the second share.
_SHORTEST_SHARE = 0.0005
_MOST_IGNORED = 0.1


@dataclass(frozen=True)
class CloneTree:
    """Nodes in depth-first order from the root. Every clone is a leaf.

    `haplotypes` is nodes by haplotypes by `segments`. Without alleles there is one haplotype, which holds all copies.
    """

    nodes: pd.DataFrame
    segments: pd.DataFrame
    haplotypes: NDArray[np.intp]
    tabulate_events: Callable[[], pd.DataFrame]

    @property
    def events(self) -> pd.DataFrame:
        """The events into each `node`. Naming them takes longer than finding the tree, so it waits until needed."""
        events = self.tabulate_events()
        nodes = pd.Categorical(self.nodes.index.repeat(self.nodes["n_events"]), self.nodes.index)
        events.insert(0, "node", nodes)
        return events

    @property
    def states(self) -> NDArray[np.intp]:
        """The copy numbers, as nodes by segments."""
        return self.haplotypes.sum(axis=1)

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


class _Node(NamedTuple):
    """A node is known by the clones below it, which are positions, and by its kind. The root has none."""

    clade: tuple[int, ...]
    parent: tuple[int, ...]
    kind: str
    n_doublings: int
    support: float
    haplotypes: NDArray[np.intp]
    events: list[Event]


def _clade_name(members: list[str]) -> str:
    """Name an ancestor after the clones below it."""
    return "+".join(members)


def _filled(values: NDArray[np.floating], segments: pd.DataFrame) -> NDArray[np.floating]:
    """Give a segment without a value that of its neighbour on the chromosome."""
    by_chromosome = pd.DataFrame(values.T).groupby(segments["chromosome"], observed=True)
    return by_chromosome.ffill().fillna(by_chromosome.bfill()).to_numpy().T


def _tree_segments(
    states: NDArray[np.float32],
    cn_b: NDArray[np.float32] | None,
    bins: pd.DataFrame,
    min_length: int | None,
    genes: pd.DataFrame,
) -> tuple[pd.DataFrame, NDArray[np.intp], NDArray[np.bool_]]:
    """Segment the clones jointly, without the slivers that a caller's jitter leaves round a shared breakpoint.

    A short amplification or homozygous deletion of one of the `genes` stays. Returns the segments,
    clones by haplotypes by segments, and which segments are long.
    """
    n_clones = len(states)
    table, values = shared_segments(states if cn_b is None else np.vstack([states, cn_b]), bins)
    values = _filled(np.minimum(values, _HIGHEST_STATE), table)
    total = values[:n_clones]
    usable = ~np.isnan(total).any(axis=0) & (table["chromosome"] != "MT").to_numpy()
    if not usable.any():
        raise ValueError("No chromosome has copy numbers in every clone. Remove the clones whose cells have no calls.")
    if cn_b is not None:
        # A chromosome without alleles is taken to be as balanced as it can be.
        phased = ~np.isnan(values).any(axis=0)
        values = np.vstack([total, np.where(phased, np.minimum(values[n_clones:], total), total // 2)])
    table, values = shared_segments(values[:, usable], table[usable])

    lengths = bin_lengths(table)
    if min_length is None:
        rising = np.sort(lengths)
        affordable = rising[np.searchsorted(rising.cumsum(), _MOST_IGNORED * lengths.sum())]
        min_length = min(_SHORTEST_SHARE * lengths.sum(), affordable)
    kept = lengths >= min_length
    if not kept.any():
        raise ValueError(f"No segment is as long as `min_length={min_length}`. Lower it.")
    total = values[:n_clones]
    around = _filled(np.where(kept, total, np.nan), table)
    focal = ((total >= around + 2) | ((total == 0) & (around > 0))).any(axis=0)
    kept |= focal & np.isin(np.arange(len(table)), gene_bins(genes, table))
    table, values = shared_segments(values[:, kept], table[kept])
    copies, second = np.split(values.astype(np.intp), [n_clones])
    haplotypes = copies[:, None] if cn_b is None else np.stack([copies - second, second], axis=1)
    return table.drop(columns="n_bins"), haplotypes, bin_lengths(table) >= min_length


def _normal_haplotypes(segments: pd.DataFrame, sex: str, n_haplotypes: int) -> NDArray[np.intp]:
    total = normal_states(segments, sex)
    return np.stack([total] if n_haplotypes == 1 else [total - total // 2, total // 2])


def _nodes_of(history: History, clones: NDArray[np.intp], chromosome: NDArray[np.integer]) -> list[_Node]:
    """List the nodes below the root. A joint that no event leads to, or that only marks a doubling, is not one."""
    parents, states, n_doublings, support = history
    root, children = len(clones), children_of(parents)
    clade: dict[int, tuple[int, ...]] = {leaf: (clone,) for leaf, clone in enumerate(clones.tolist())}
    for node in reversed(preorder(children, root)):
        if children[node]:
            children[node].sort(key=clade.__getitem__)
            clade[node] = tuple(sorted(clone for child in children[node] for clone in clade[child]))

    nodes = []
    listed_as: dict[int, tuple[int, ...]] = {root: ()}
    unlisted_events: dict[int, list[Event]] = {root: []}
    for node in preorder(children, root)[1:]:
        parent = parents[node]
        before, events = states[parent], list(unlisted_events[parent])
        if n_doublings[node] > n_doublings[parent]:
            before = 2 * before
            events.append(Event("doubling"))
        events += events_between(before, states[node], chromosome)
        if node > root and (len(children[node]) == 1 or not events):
            listed_as[node], unlisted_events[node] = listed_as[parent], events
            continue
        listed_as[node], unlisted_events[node] = clade[node], []
        kind = "clone" if node < root else "ancestor"
        facts = kind, int(n_doublings[node]), support.get(node, np.nan), states[node], events
        nodes.append(_Node(clade[node], listed_as[parent], *facts))
    return nodes


def _node_names(nodes: list[_Node], clones: list[str]) -> dict[tuple[int, ...], str]:
    """Name the nodes. The root and the ancestors give way to a clone that has their name."""
    names, taken = {}, set(clones)
    for node in nodes:
        name = _clade_name([clones[clone] for clone in node.clade]) if node.clade else "normal"
        while node.kind != "clone" and name in taken:
            name += "_"
        names[node.clade] = name
        taken.add(name)
    return names


def build_tree(
    states: NDArray[np.float32],
    bins: pd.DataFrame,
    names: list[str],
    sex: str = "auto",
    min_length: int | None = None,
    *,
    cn_b: NDArray[np.float32] | None = None,
    build: str | None = None,
    genes: pd.DataFrame | None = None,
    patients: NDArray[np.integer] | None = None,
    may_double: bool = True,
) -> CloneTree:
    """Find a tree of the clones' `states`, of which `cn_b` copies are the second haplotype's.

    Clones of different `patients` meet only at the root. By default the patients are told from the profiles. Events
    are named by the bands of the `build`, and list the `genes`, by default its cancer genes.
    """
    if len(names) > MOST_CLONES:
        raise ValueError(f"There are {len(names)} clones, and the limit is {MOST_CLONES}. Use a coarser `clone_key`.")
    genes = cancer_genes(build) if genes is None else genes
    segments, leaves, is_long = _tree_segments(states, cn_b, bins, min_length, genes)
    chromosome, n_haplotypes = segments["chromosome"].cat.codes.to_numpy(), leaves.shape[1]
    if patients is None:
        patients = related_groups(leaves.sum(axis=1), segments, len(bins), build)

    root = _normal_haplotypes(segments, sample_sex(states, bins, sex), n_haplotypes)
    nodes = [_Node((), (), "root", 0, np.nan, root, [])]
    tumours = [0]
    for tumour, patient in enumerate(pd.unique(patients), start=1):
        clones = np.flatnonzero(patients == patient)
        normal = _normal_haplotypes(segments, sample_sex(states[clones], bins, sex), n_haplotypes)
        # A man's X and Y have one haplotype, whichever name a caller gives it.
        own, single = leaves[clones], normal[-1] == 0
        own[:, 0, single] = own.sum(axis=1)[:, single]
        own[:, 1:, single] = 0
        history = infer_history(own, normal, chromosome, bin_lengths(segments), is_long, may_double=may_double)
        nodes += _nodes_of(history, clones, chromosome)
        tumours += [tumour] * (len(nodes) - len(tumours))

    name_of = _node_names(nodes, names)
    index = pd.Index(list(name_of.values()))
    n_events = [len(node.events) for node in nodes]
    columns = {
        "parent": pd.Categorical([None, *(name_of[node.parent] for node in nodes[1:])], index),
        "kind": pd.Categorical([node.kind for node in nodes]),
        "n_events": n_events,
        "n_doublings": [node.n_doublings for node in nodes],
        "support": [node.support for node in nodes],
        "tumour": tumours,
    }
    events = partial(event_table, [event for node in nodes for event in node.events], segments, build, genes)
    return CloneTree(pd.DataFrame(columns, index), segments, np.stack([node.haplotypes for node in nodes]), events)


def clades(tree: CloneTree, names: list[str], states: NDArray[np.floating]) -> dict[str, NDArray[np.bool_]]:
    """Return the clones below each node, smallest clade first; clones with equal `states` also form a clade."""
    below = {name: np.isin(names, [name]) for name in tree.nodes.index}
    for name, parent in tree.nodes["parent"].iloc[:0:-1].items():
        below[parent] = below[parent] | below[name]
    twins = [(states == row).all(axis=1) for row in states]
    groups = sorted([*reversed(below.values()), *twins], key=np.sum)
    return {_clade_name([name for name, inside in zip(names, group, strict=True) if inside]): group for group in groups}
