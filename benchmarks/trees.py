"""Measure the trees of clones: their topology, their support, and whether patients are told apart.

CELLCLONE_DATA=... python benchmarks/trees.py [support|patients ...] [--write]
"""

import io
from itertools import combinations, product

import anndata as ad
import pandas as pd
from _harness import load, print_tables
from Bio import Phylo

import cellclone as cc

TUMOURS = {
    "8 clones, three events a branch": {"n_clones": 8},
    "One event a branch": {"n_clones": 8, "n_branch_events": 1},
    "12 clones, eight whole arms a branch": {"n_clones": 12, "n_branch_events": 8, "arm_share": 1},
    "Three cells a clone, at four times the noise": {"n_clones": 8, "n_cells": 24, "noise": 4, "proportions": [1] * 8},
    "Bins of 5 Mb": {"n_clones": 8, "bin_size": 5_000_000},
}
SUPPORTS = ["Support under 0.5", "0.5 to 0.9", "0.9 or more"]
PATIENTS = {
    "sa919_met_dna": "clone",
    "sa1035_dlp_dna": "clone",
    "sa501_dlp_dna": "clone",
    "ov2295_dna": "clone",
    "navin_t10_dna": "group",
    "navin_t16_dna": "group",
    "s0e_seacon_dna": "clone",
}


def clades(newick):
    tree = Phylo.read(io.StringIO(newick), "newick")
    return {frozenset(leaf.name for leaf in clade.get_terminals()) for clade in tree.get_nonterminals()}


def simulated(seed, **options):
    return cc.datasets.simulate_clones(**{"n_cells": 200, "n_rna_cells": 0, "rng": seed} | options)["dna"]


def support():
    """Count the right branches below the trunk, by their support."""
    rows, exact = [], dict.fromkeys(TUMOURS, 0)
    for name, options in TUMOURS.items():
        for seed in range(30):
            dna = simulated(seed, **options)
            tree, truth = cc.tl.clone_tree(dna, "clone"), clades(dna.uns["true_tree"])
            exact[name] += clades(tree.uns["newick"]) == truth
            for node, value in tree.obs.query("kind == 'ancestor' and parent != 'normal'")["support"].items():
                rows.append((name, value, frozenset(node.split("+")) in truth))
    table = pd.DataFrame(rows, columns=["tumours", "support", "right"])
    levels = pd.cut(table["support"], [0, 0.5, 0.9, 1.01], right=False, labels=SUPPORTS)
    for name in [*TUMOURS, "All"]:
        chosen = table[(table["tumours"] == name) | (name == "All")]
        counts = {
            level: f"{right.sum()} of {len(right)}" for level, right in chosen.groupby(levels, observed=False)["right"]
        }
        yield {"Tumours": name, "Trees exactly right": exact.get(name, sum(exact.values())), **counts}


def n_trunks(dna):
    """Count the branches from the root that lead to a tumour, and those that lead to clones of two patients."""
    tree = cc.tl.clone_tree(dna, "clone")
    trunks = tree.obs_names[(tree.obs["parent"] == "normal") & (tree.obs["n_events"] >= 10)]
    return len(trunks), sum(len({clone.split(":")[0] for clone in trunk.split("+")}) > 1 for trunk in trunks)


def consensus(dna, key, patient, bin_size):
    """Make a cell of each clone's consensus, on the same bins for all patients."""
    profiles = cc.tl.clone_profiles(dna, key)
    profiles.obs_names = profiles.obs["clone"] = [f"{patient}:{name}" for name in profiles.obs_names]
    cells = cc.pp.rebin(ad.AnnData(profiles.X, profiles.obs[["clone"]], profiles.var, {"genome": "hg19"}), bin_size)
    return cells[:, ~cells.var["chromosome"].isin(["X", "Y"]).to_numpy()].copy()


def patients():
    """Count the pooled pairs of tumours that are kept apart, and the single tumours that are kept whole."""
    real = {name: (load(f"cn/{name}"), key) for name, key in PATIENTS.items()}
    groups = {"Real": real, "Simulated": {str(seed): (simulated(seed, n_clones=6), "clone") for seed in range(7)}}
    for (group, tumours), bin_size in product(groups.items(), (500_000, 5_000_000)):
        cells = [consensus(dna, key, name, bin_size) for name, (dna, key) in tumours.items()]
        whole = [n_trunks(one)[0] == 1 for one in cells]
        apart = [n_trunks(ad.concat(pair, merge="first", uns_merge="first"))[1] == 0 for pair in combinations(cells, 2)]
        yield {
            "Tumours": group,
            "Bins": f"{bin_size / 1e6:g} Mb",
            "Single tumours with one trunk": f"{sum(whole)} of {len(whole)}",
            "Pairs that share no trunk": f"{sum(apart)} of {len(apart)}",
        }


if __name__ == "__main__":
    print_tables([support, patients], __doc__)
