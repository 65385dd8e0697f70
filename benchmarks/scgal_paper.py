"""Repeat the experiments of the scGAL paper with `preset="paper"`: `python benchmarks/scgal_paper.py [TABLE ...]`.

Each row is the ARI on SA501X3F for each of `SCGAL_SEEDS` seeds (3, as in the paper, unless that variable is set).
"""

import os
from functools import cache

from _harness import load, print_tables
from anndata import AnnData
from scgal_accuracy import fit, labelled, score

import cellclone as cc
from cellclone._models.scgal.config import PRESETS

SEEDS = range(int(os.environ.get("SCGAL_SEEDS", 3)))


def row(setting: object, rna: AnnData | None, **options) -> dict:
    fits = [fit(labelled("sa501x3f"), rna, preset="paper", rng=seed, **options) for seed in SEEDS]
    clusters = ", ".join(str(obs["scgal"].nunique()) for obs in fits)
    return {"setting": setting, "ARI": ", ".join(f"{score(obs):.2f}" for obs in fits), "clusters": clusters}


@cache
def with_rna(**options) -> dict:
    return row("with RNA", load("cn/sa501x2b_rna"), **options)


def sweep(option: str, values: list) -> list[dict]:
    usual = getattr(PRESETS["paper"], option)
    return [(with_rna() if value == usual else with_rna(**{option: value})) | {"setting": value} for value in values]


def published() -> list[dict]:
    return [with_rna(), row("autoencoder alone", None)]


def layers() -> list[dict]:
    return sweep("hidden_sizes", [(512, 256, 128, 64)[:depth] for depth in range(1, 5)])


def latent() -> list[dict]:
    return sweep("latent_dim", [2, 3, 4, 5, 6])


def weight() -> list[dict]:
    return sweep("reconstruction_weight", [1, 2, 5, 8, 10])


def pool() -> list[dict]:
    return sweep("pool_size", [32, 64, 128, 256])


def unrelated_rna(n_cells: int, marker_share: float) -> AnnData:
    """Stand in for Splatter: groups of cells that differ in a share of their genes, whatever the copy numbers."""
    options = {"n_cells": 10, "n_clones": 3, "dosage_share": 0}
    return cc.datasets.simulate_clones(n_rna_cells=n_cells, marker_share=marker_share, **options)["rna"]


def rna_size() -> list[dict]:
    return [row(n_cells, unrelated_rna(n_cells, 0.1)) for n_cells in (1500, 3000, 5000)]


def rna_spread() -> list[dict]:
    return [row(share, unrelated_rna(2470, share)) for share in (0.1, 0.2, 0.3, 0.4)]


def nci_n87() -> list[dict]:
    """Score each embedding against its own labels, at the paper's settings for this set and at the defaults."""
    mdata, rows = cc.pp.combine(dna=load("cn/nci_n87_dna"), rna=load("cn/nci_n87_rna")), []
    for options in ({"preset": "paper", "max_epochs": 200, "learning_rate": 0.006}, {"preset": "default"}):
        cc.tl.scgal(mdata, **options)
        latent, labels = mdata["dna"].obsm["X_scgal"], mdata["dna"].obs["scgal"]
        rows.append(
            {
                "preset": options["preset"],
                "clusters": labels.nunique(),
                # The paper gives the silhouette on its usual scale of -1 to 1.
                "silhouette": 2 * cc.metrics.silhouette(latent, labels) - 1,
                "Calinski-Harabasz": cc.metrics.calinski_harabasz(latent, labels),
            }
        )
    return rows


if __name__ == "__main__":
    print_tables([published, layers, latent, weight, pool, rna_size, rna_spread, nci_n87], __doc__)
