"""Measure the accuracy of clone assignment, fractions and differential expression.

CELLCLONE_DATA=... python benchmarks/assign_accuracy.py [TABLE ...]
"""

import os
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from _harness import load, print_tables
from _planted import blend, plant
from sklearn.metrics import adjusted_rand_score

import cellclone as cc

DNA_SETS = ["ov2295_dna", "sa1035_dlp_dna"]


def one_clone_rna():
    rna = load("cn/sa501x2b_rna")
    return rna[rna.obs["clone_clonealign"] == "A"].copy()


def annotated_rna(name):
    rna = load(f"rna/{name}")
    cc.pp.annotate_genes(rna, Path(os.environ["CELLCLONE_DATA"]) / "cn/genes_hg19.tsv.gz", "hg19")
    return rna


def score(mdata):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        cc.tl.assign_clones(mdata, "clone")
    cells = mdata["rna"].obs
    right = mdata["rna"].obsm["clone_proba"].idxmax(axis=1) == cells["planted"]
    assigned = cells["clone"].notna()
    return {"right": right.mean(), "assigned": assigned.mean(), "both": (right & assigned).mean()}


def means(scores):
    mean = pd.DataFrame(scores).mean()
    sure = {"Assigned": mean["assigned"], "Right if assigned": mean["both"] / mean["assigned"]}
    return {"Likeliest clone is right": mean["right"]} | sure


def planted():
    rna, everything = one_clone_rna(), []
    for name in DNA_SETS:
        dna = load(f"cn/{name}")
        for share in (1.0, 0.5):
            scores = [score(plant(dna, rna, share, seed)) for seed in range(3)]
            everything += scores
            yield {"DNA": name, "Genes that follow dosage": share} | means(scores)
    yield {"DNA": "All"} | means(everything)


def without_a_clone(mdata):
    """Remove from the DNA the clone with the second most RNA cells."""
    dna, hidden = mdata["dna"], mdata["rna"].obs["planted"].value_counts().index[1]
    return cc.pp.combine(dna=dna[dna.obs["clone"] != hidden], rna=mdata["rna"])


def harder():
    """Plant clones in other RNA, and break the model's assumptions one at a time."""
    rna, blood, scores = one_clone_rna(), annotated_rna("pbmc_kang_ifnb")[::3].copy(), {}
    mixtures = annotated_rna("cellbench_rnamix")
    for name, seed in product([*DNA_SETS, "sa501_dlp_dna"], (3, 4)):
        planted_in = partial(plant, load(f"cn/{name}"), share=0.7, seed=seed)
        cases = {
            "as planted": planted_in(rna),
            "deep RNA": planted_in(mixtures),
            "shallow RNA of many types": planted_in(blood),
            "clones with markers": planted_in(rna, marker_share=0.2),
            "cells with own copies": planted_in(rna, own_copies=True),
            "a clone missing from the DNA": without_a_clone(planted_in(rna)),
        }
        for case, mdata in cases.items():
            scores.setdefault(case, []).append(score(mdata))
    return [{"Case": case} | means(rows) for case, rows in scores.items()]


def null():
    sets = {"sa501x2b_rna": one_clone_rna()} | {
        name: annotated_rna(name) for name in ("pbmc_kang_ifnb", "cellbench_3tech")
    }
    for name in DNA_SETS:
        for rna_name, rna in sets.items():
            result = score(plant(load(f"cn/{name}"), rna, 0.0, 0))
            yield {"DNA": name, "RNA": rna_name, "Assigned": result["assigned"]}


def flat():
    for name in DNA_SETS:
        dna = load(f"cn/{name}")
        rna = plant(dna, one_clone_rna(), 0.5, 0)["rna"]
        normal = dna[:50].copy()
        normal.X = np.tile(np.where(dna.var["chromosome"] == "Y", 0, 2).astype(np.uint8), (50, 1))
        normal.obs["clone"] = "flat"
        mdata = cc.pp.combine(dna=ad.concat([dna, normal], merge="same", index_unique="-"), rna=rna)
        accuracy = score(mdata)["right"]
        drawn = (mdata["rna"].obsm["clone_proba"].idxmax(axis=1) == "flat").mean()
        yield {"DNA": name, "Likeliest clone is right": accuracy, "The flat clone is likeliest": drawn}


def paired():
    """Score the RNA cells of CRC04 against the clone of their own DNA, with the pairing hidden."""
    dna, rna = load("cn/crc04_dna"), load("cn/crc04_rna")
    own = dna.obs_names.get_indexer(rna.obs_names)
    rna.obs_names = [f"rna_{number}" for number in range(rna.n_obs)]
    mdata = cc.pp.combine(dna=dna, rna=rna)
    cc.tl.scgal(mdata)
    truth = mdata["dna"].obs["scgal"].to_numpy(str)[own[own >= 0]]
    for seed in range(5):
        found = cc.tl.assign_clones(mdata, rng=seed, copy=True)["rna"].obs["scgal"][own >= 0]
        right = (found.astype(str) == truth).sum()
        yield {"Seed": seed, "Paired cells": len(found), "Assigned": found.count(), "To their own clone": right}


def peers():
    for dna, rna, column in [
        ("sa501x3f_dna", "sa501x2b_rna", "clone_clonealign"),
        ("nci_n87_dna", "nci_n87_rna", "clone_ccnmf"),
    ]:
        mdata = cc.pp.combine(dna=load(f"cn/{dna}"), rna=load(f"cn/{rna}"))
        cc.tl.scgal(mdata)
        cc.tl.assign_clones(mdata)
        cells, proba = mdata["rna"].obs, mdata["rna"].obsm["scgal_proba"]
        agreement = adjusted_rand_score(cells[column], proba.idxmax(axis=1))
        shares = {"Assigned": cells["scgal"].notna().mean(), "Novel": cells["scgal_novel"].mean()}
        yield {"RNA": rna, "Clones": proba.shape[1], **shares, "Other tool": column, "ARI": agreement}


def hidden_clones(dna, seed):
    """Hide each of the three largest clones from the DNA in turn, among 2,000 blended RNA cells."""
    rna = plant(dna, blend(one_clone_rna(), 2000, seed), 0.7, seed)["rna"]
    for hidden in rna.obs["planted"].value_counts().index[:3]:
        mdata = cc.pp.combine(dna=dna[dna.obs["clone"] != hidden], rna=rna)
        score(mdata)
        found, row = mdata["rna"].obs, {"Hidden": hidden}
        own = found["planted"] == hidden
        for kind, chosen in {"Its cells": found[own], "Other cells": found[~own]}.items():
            row[f"{kind} given a clone"] = chosen["clone"].notna().mean()
            row[f"{kind} novel"] = chosen["clone_novel"].mean()
        yield row


def missing():
    for name in [*DNA_SETS, "sa501_dlp_dna", "sa919_met_dna"]:
        for row in hidden_clones(load(f"cn/{name}"), 1):
            yield {"DNA": name} | row


def aside():
    """Plant with a seed, and in tumours and blood, that no choice in `tl.assign_clones` rests on."""
    blood = annotated_rna("pbmc_zheng_sorted")
    blood = blood[np.random.default_rng(100).choice(blood.n_obs, 900, replace=False)].copy()
    for name in ("s0e_seacon_dna", "sa501x3f_dna", "sa501_dlp_dna", "sa919_met_dna"):
        dna = load(f"cn/{name}")
        dna.obs["clone"] = dna.obs["clone_reconstructed" if name == "sa501x3f_dna" else "clone"]
        yield {
            "DNA": name,
            "Right in SA501's RNA": score(plant(dna, one_clone_rna(), 0.7, 100))["right"],
            "Right in shallow blood": score(plant(dna, blood, 0.7, 100))["right"],
            "Missing clone given another": np.mean([row["Its cells given a clone"] for row in hidden_clones(dna, 100)]),
        }


def fractions():
    """Count the 95% intervals that miss the true fraction, where two runs hold 20% and 80% of a clone."""
    for n_events in (1, 2):
        misses, widths = [], []
        for seed in range(20, 35):
            sizes = {"n_cells": 90, "n_clones": 2, "n_rna_cells": 600, "n_genes": 1200, "bin_size": 2_000_000}
            mdata = cc.datasets.simulate_clones(**sizes, n_branch_events=n_events, dosage_share=0.5, rng=seed)
            cells = mdata["rna"].obs
            in_a = cells["clone"] == "A"
            cells["run"] = np.random.default_rng(seed).random(len(cells)) < np.where(in_a, 0.8, 0.2)
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                cc.tl.assign_clones(mdata, "clone", key_added="found", batch_key="run")
            table = cc.tl.clone_composition(mdata, "run", "found", mod="rna").query("clone == 'A'").set_index("run")
            truth = in_a.groupby(cells["run"]).mean()
            misses += list((truth < table["lower"]) | (truth > table["upper"]))
            widths += list(table["upper"] - table["lower"])
        counts = {"Intervals": len(misses), "That miss": sum(misses), "Median width": np.median(widths)}
        yield {"Events a branch": n_events} | counts


def errors():
    """Share of genes with p < 0.05 among those that do not differ, in clones that are hard to assign."""
    rows = []
    for seed in range(3):
        mdata = cc.datasets.simulate_clones(n_rna_cells=1500, n_branch_events=1, dosage_share=0.5, rng=seed)
        cc.tl.assign_clones(mdata, "clone", key_added="assigned")
        rna, states = mdata["rna"], mdata["dna"].varm["true_states"]
        varies = np.ptp(states.loc[rna.var["dna_bin"].astype(str)].to_numpy(), axis=1) > 0
        same = rna.var["marker_of"].isna() & ~(rna.var["follows_dosage"] & varies)
        genes = cc.tl.clone_expression(mdata, "clone", rna_key="assigned")
        null_genes, positive = same[genes.index], genes["p_value"] < 0.05
        rows.append(
            {
                "p < 0.05": positive[null_genes].mean(),
                "The same where doses differ": positive[null_genes & pd.Series(varies, same.index)[genes.index]].mean(),
                "False discoveries": null_genes[genes["kind"] != "none"].mean(),
            }
        )
    yield pd.DataFrame(rows).mean()


if __name__ == "__main__":
    print_tables([planted, harder, null, flat, paired, peers, missing, aside, fractions, errors], __doc__)
