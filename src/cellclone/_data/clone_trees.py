"""The tree of labelled cells, and the table of its events from clone to clone."""

import statistics
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._genome.events import KINDS
from .._genome.genes import gene_bins
from .._genome.profiles import differs, placed_order, shared_segments
from .._genome.tree import CloneTree, build_tree
from .clones import Clones, sample_cells, summarise_clones
from .copy_numbers import CopyNumbers
from .fits import fit_behind
from .modalities import obs_labels

# Below this, the consensus of two clones differs only because their cells are divided.
_LEAST_SUPPORT = 0.4
_NUMBERS = {"start": int, "end": int, "n_bins": int, "state": int, "relative_state": int, "support": float}


def clone_patients(adata: AnnData, key: str, clones: Clones, patient_key: str | None) -> NDArray[np.intp] | None:
    """Return a code for the patient of most of each clone's cells, if the caller or `tl.infer_clones` names them."""
    if patient_key is None:
        patient_key = fit_behind(adata, key).params.get("sample_key") if clones.relative else None
        if patient_key not in adata.obs:
            return None
    return pd.crosstab(clones.labels, obs_labels(adata, str(patient_key)).codes).to_numpy().argmax(axis=1)


def tree_of(
    clones: Clones,
    sex: str = "auto",
    min_length: int | None = None,
    genes: pd.DataFrame | None = None,
    patients: NDArray[np.intp] | None = None,
) -> CloneTree:
    """Build the tree of the clones, with their alleles if they have any."""
    return build_tree(
        clones.states,
        clones.bins,
        clones.names,
        sex,
        min_length,
        cn_b=clones.cn_b,
        build=clones.build,
        genes=genes,
        patients=patients,
        may_double=not clones.relative,
    )


def _relatives(tree: CloneTree, names: list[str]) -> list[tuple[int, int]]:
    """Return each clone's relative, and the position of their last common ancestor among the nodes.

    The relative is the nearest of the clones that are nearer to the root, so that every branch is told once.
    """
    lineages: dict[str, set[int]] = {}
    for position, (name, parent) in enumerate(tree.nodes["parent"].items()):
        lineages[name] = lineages.get(parent, set()) | {position}
    n_events = tree.nodes["n_events"].to_numpy()
    paths = [lineages[name] for name in names]
    by_depth = np.argsort([n_events[list(path)].sum() for path in paths], kind="stable").tolist()
    pairs = []
    for clone, path in enumerate(paths):
        candidates = by_depth[: by_depth.index(clone)] or by_depth[1:]
        relative = candidates[np.argmin([n_events[list(path ^ paths[other])].sum() for other in candidates])]
        pairs.append((relative, max(path & paths[relative])))
    return pairs


def _share_nearer(values: NDArray[np.float32], state: float, other: float) -> float:
    """Return the share of cells whose mean over a segment is nearer to `state` than to `other`."""
    known = (~np.isnan(values)).sum(axis=1)
    means = np.nansum(values, axis=1)[known > 0] / known[known > 0]
    return float(np.mean(np.abs(means - state) < np.abs(means - other)))


def _differences(
    pair: NDArray[np.float32], cells: list[NDArray[np.float32]], bins: pd.DataFrame, kinds: NDArray[np.str_]
) -> Iterator[tuple[tuple[object, ...], NDArray[np.intp], float, str]]:
    """Yield each segment in which two profiles and most of their `cells` differ, if most of its bins have a kind.

    With it come its bins, its support and that kind.
    """
    table, states = shared_segments(pair, bins)
    columns = np.split(placed_order(bins), table["n_bins"].cumsum().to_numpy()[:-1])
    places = list(table.itertuples(index=False, name=None))
    for segment in np.flatnonzero(differs(states)):
        if kind := statistics.mode(kinds[columns[segment]].tolist()):
            ours, theirs = (_share_nearer(values[:, columns[segment]], *states[:, segment]) for values in cells)
            if ours - theirs >= _LEAST_SUPPORT:
                yield places[segment], columns[segment], ours - theirs, kind


def _own_events(clones: Clones, tree: CloneTree) -> list[tuple[object, ...]]:
    """List the differences between each clone and its relative that arose in the clone's lineage."""
    names, samples, segment_of_bin = clones.names, sample_cells(clones.labels), gene_bins(clones.bins, tree.segments)
    doublings = tree.nodes["n_doublings"]
    pairs = [(clone, relative, ancestor) for clone, (relative, ancestor) in enumerate(_relatives(tree, names))]
    # An event that undoes an earlier one may show only against a clone further from the root.
    reversed_pairs = [(relative, clone, ancestor) for clone, relative, ancestor in pairs]
    rows, told = [], np.zeros(clones.states.shape, bool)
    for clone, relative, ancestor in dict.fromkeys([*pairs, *reversed_pairs]):
        pair = [clone, relative]
        states = clones.states[pair]
        growth = 2.0 ** (doublings[[names[clone], names[relative]]].to_numpy() - doublings.iloc[ancestor])
        inherited = growth[0] * tree.haplotypes[ancestor][:, segment_of_bin]
        change = np.sign(states[0] - inherited.sum(axis=0))
        gain_or_loss = np.where(change > 0, "gain", "loss")

        is_own = change * (states[0] / growth[0] - states[1] / growth[1]) > 0
        kinds = np.where(is_own, gain_or_loss, "doubling" if growth[0] > 1 else "")
        kinds[told[clone]] = ""
        found = list(_differences(states, [clones.copies.read(samples[member]) for member in pair], clones.bins, kinds))
        if clones.alleles is not None and clones.cn_b is not None:
            cn_b = np.where(states[0] == states[1], clones.cn_b[pair], np.nan)
            homozygous = (cn_b[0] == 0) | (cn_b[0] == states[0])
            # Totals can agree by chance, as after a loss and a doubling.
            cases = [(cn_b[0] == inherited[1]) | told[clone], change != 0, homozygous]
            kinds = np.select(cases, ["", gain_or_loss, "loh"], "allelic_shift")
            found += _differences(
                cn_b, [clones.alleles.read(samples[member])[1] for member in pair], clones.bins, kinds
            )
        for segment, columns, support, kind in found:
            told[clone, columns] = True
            rows.append((names[clone], names[relative], *segment, *states[:, columns[0]], support, kind))
    return rows


def clone_events(adata: AnnData, copies: CopyNumbers, labels: pd.Categorical) -> pd.DataFrame:
    """Return the table of `uns["scgal"]["events"]`. The tree decides in which of two clones an event happened."""
    sample = np.isin(np.arange(len(labels)), np.concatenate(sample_cells(labels)))
    sampled = pd.Categorical.from_codes(np.where(sample, labels.codes, -1), labels.categories)
    clones, rows = summarise_clones(adata, copies, sampled.remove_unused_categories()), []
    if len(clones.names) > 1:
        tree = None
        # Clones that can have no tree, as when there are too many, are still a result.
        with suppress(ValueError):
            tree = tree_of(clones)
        rows = [] if tree is None else _own_events(clones, tree)
    names = pd.CategoricalDtype(labels.categories)
    types = {"clone": names, "relative": names, "chromosome": clones.bins["chromosome"].dtype}
    types |= _NUMBERS | {"kind": pd.CategoricalDtype(KINDS)}
    return pd.DataFrame(rows, columns=list(types)).astype(types)
