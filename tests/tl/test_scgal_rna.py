"""RNA as evidence for small groups of DNA cells."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import cellclone as cc


def few_dna_cells(seed):
    """Three of the DNA cells, and half of the RNA cells, are of a second clone. The calls are noisy."""
    sizes = {"n_cells": 20, "n_clones": 2, "n_rna_cells": 500, "n_genes": 2000, "bin_size": 2_000_000}
    shares = {"proportions": [17, 3], "rna_proportions": [1, 1], "dosage_share": 1, "marker_share": 0}
    return cc.datasets.simulate_clones(noise=5, n_branch_events=2, arm_share=1, rng=seed, **sizes, **shares)


def fit(dna, rna, **options):
    return cc.tl.scgal(cc.pp.combine(dna=dna, rna=rna), copy=True, max_epochs=1, **options)["dna"]


def sound_ari(obs):
    sound = obs[~obs["scgal_outlier"]]
    return cc.metrics.ari(sound["clone"], sound["scgal"])


@pytest.fixture(scope="module")
def fits():
    runs = []
    for seed in range(3):
        dna, rna = few_dna_cells(seed).mod.values()
        shuffled = ad.AnnData(np.random.default_rng(seed).permuted(rna.X.toarray(), axis=0), rna.obs, rna.var)
        runs.append([fit(dna, given) for given in (rna, shuffled, None)])
    return runs


def test_matching_rna_confirms_a_clone_that_the_dna_alone_cannot(fits):
    scores = np.array([[sound_ari(dna.obs) for dna in run] for run in fits])
    assert [[dna.obs["scgal"].nunique() for dna in run] for run in fits] == [[2, 1, 1]] * 3
    # The RNA confirms a profile. It cannot keep out a noisy DNA cell that has part of it.
    assert np.median(scores[:, 0]) == 1


def test_shuffled_rna_changes_nothing(fits):
    for _, shuffled, alone in fits:
        pd.testing.assert_frame_equal(shuffled.obs, alone.obs)


def test_each_clone_has_its_support(fits, tmp_path):
    matching, _, alone = fits[0]
    matching.write_h5ad(tmp_path / "fit.h5ad")
    table = ad.read_h5ad(tmp_path / "fit.h5ad").uns["scgal"]["rna_support"]
    assert table[["clone", "relative"]].to_numpy().tolist() == [["0", "1"], ["1", "0"]]
    assert table["z"].min() > 3
    np.testing.assert_allclose(table["rna_fraction"], 0.5, atol=0.1)
    assert "rna_support" not in alone.uns["scgal"]


def test_the_rna_stands_in_for_one_of_min_cells():
    assert fit(*few_dna_cells(1).mod.values(), min_cells=4).obs["scgal"].value_counts().tolist() == [17, 3]
