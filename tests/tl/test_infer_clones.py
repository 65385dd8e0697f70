import anndata as ad
import numpy as np
import pandas as pd
import pytest

import cellclone as cc


def simulate(**options):
    """RNA cells, of which every other normal one is marked as such."""
    sizes = {"n_cells": 12, "n_clones": 3, "n_rna_cells": 400, "n_genes": 2500, "bin_size": 2_000_000}
    events = {"n_branch_events": 6, "arm_share": 1.0, "normal_share": 0.3}
    mdata = cc.datasets.simulate_clones(**sizes | events | options)
    rna = mdata["rna"].copy()
    rna.obs["known"] = (rna.obs["clone"] == "normal") & (np.arange(rna.n_obs) % 2 == 0)
    rna.varm["states"] = mdata["dna"].varm["true_states"].loc[dna_bins(mdata)].set_axis(rna.var_names)
    return rna


def dna_bins(mdata):
    cc.pp.annotate_genes(mdata, mdata["rna"].var[["chromosome", "start", "end"]])
    return mdata["rna"].var["dna_bin"].astype(str)


@pytest.fixture(scope="module")
def inferred():
    return cc.tl.infer_clones(simulate(), normal="known", copy=True)


@pytest.mark.parametrize("seed", range(1, 4))
def test_malignant_cells_and_their_clones_are_found(seed):
    rna = simulate(rng=seed)
    cc.tl.infer_clones(rna, normal="known", rng=seed)
    assert (rna.obs["rna_clone_malignant"] == (rna.obs["clone"] != "normal")).mean() > 0.99
    assert cc.metrics.ari(rna.obs["clone"], rna.obs["rna_clone"]) > 0.9
    assert list(rna.obs["rna_clone"].cat.categories) == ["0", "1", "2", "normal"]


@pytest.mark.parametrize("seed", range(7))
def test_a_cell_state_makes_no_clone(seed):
    rna, rng = simulate(n_clones=1, rng=seed), np.random.default_rng(seed)
    cycling = rng.random((rna.n_obs, 1)) < 0.3
    kept = np.where(rng.random(rna.n_vars) < 0.2, rng.uniform(0.1, 0.6, rna.n_vars), 1)
    rna.X = rng.binomial(rna.X.toarray().astype(int), np.where(cycling, 1, kept))
    cc.tl.infer_clones(rna, normal="known")
    assert list(rna.obs["rna_clone"].cat.categories) == ["0", "normal"]


def test_doublets_with_normal_cells_make_no_clone():
    rna = simulate(n_clones=1, n_rna_cells=600)
    counts, normal = rna.X.toarray().astype(int), (rna.obs["clone"] == "normal").to_numpy()
    doublets = np.flatnonzero(~normal)[:80]
    counts[doublets] += np.random.default_rng(0).binomial(counts[normal][:80], 0.6)
    rna.X = counts
    cc.tl.infer_clones(rna, normal="known")
    assert list(rna.obs["rna_clone"].cat.categories) == ["0", "normal"]
    assert rna.obs["rna_clone_malignant"].iloc[doublets].mean() > 0.5


def test_profiles_show_the_true_gains_and_losses(inferred):
    profiles = cc.tl.clone_profiles(inferred, "rna_clone")
    windows = inferred.uns["rna_clone"]["windows"]
    genes = inferred.var.assign(chromosome=inferred.var["chromosome"].astype(str)).reset_index(names="gene")
    first = windows.assign(chromosome=windows["chromosome"].astype(str)).merge(genes, on=["chromosome", "start"])
    states = inferred.varm["states"].loc[first.drop_duplicates(["chromosome", "start"])["gene"]]
    assert (profiles["normal"].X == 2).all()
    for name, cells in inferred.obs[inferred.obs["rna_clone_malignant"]].groupby("rna_clone", observed=True):
        truth = states[cells["clone"].mode()[0]].to_numpy(float)
        assert np.mean(np.sign(profiles[name].X.ravel() - 2) == np.sign(truth - np.median(truth))) > 0.8
        assert np.corrcoef(inferred[cells.index].obsm["X_rna_clone"].mean(axis=0), truth)[0, 1] > 0.7


def test_results_survive_a_file_and_a_second_call_repeats_them(inferred, tmp_path):
    inferred.write_h5ad(tmp_path / "saved.h5ad")
    saved = ad.read_h5ad(tmp_path / "saved.h5ad")
    assert set(saved.uns["rna_clone"]) >= {"params", "windows", "n_given_normal", "n_normal_types"}
    expected = cc.tl.clone_profiles(inferred, "rna_clone").X
    np.testing.assert_array_equal(cc.tl.clone_profiles(saved, "rna_clone").X, expected)
    cc.tl.infer_clones(saved, normal=saved.obs["known"].to_numpy())
    assert saved.obs["rna_clone"].equals(inferred.obs["rna_clone"])


def test_no_clone_spans_two_samples_and_normal_cells_serve_both(monkeypatch):
    monkeypatch.setattr("cellclone._models.dosage.inference._SAMPLE_CELLS", 200)
    rna = simulate(n_clones=1, n_rna_cells=600)
    rna.obs["patient"] = np.where((np.arange(600) < 250) & (rna.obs["clone"] != "normal"), "all tumour", "mixed")
    rna.X = rna.X.toarray() * (np.arange(600) != 599)[:, None]
    cc.tl.infer_clones(rna, normal="known", sample_key="patient")
    cells = rna.obs[:599]
    assert (cells["rna_clone_malignant"] == (cells["clone"] != "normal")).mean() > 0.99
    tumour = cells[cells["rna_clone_malignant"]]
    assert tumour.groupby("rna_clone", observed=True)["patient"].nunique().tolist() == [1, 1]
    assert rna.obs["rna_clone"].isna().tolist() == [False] * 599 + [True]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, ValueError, "human cells only.*`normal=`"),
        ({"normal": "clone"}, ValueError, "one Boolean for each"),
        ({"normal": "absent"}, KeyError, "no column 'absent'"),
        ({"normal": ("clone", ["T cell"])}, ValueError, "T cell"),
        ({"normal": np.zeros(400, bool)}, ValueError, "marks no cell"),
        ({"normal": np.arange(400) < 3}, ValueError, "needs 10 cells"),
        ({"normal": "known", "mask_var": np.arange(2500) < 100}, ValueError, "Give all genes"),
        ({"normal": "known", "sample_key": "few"}, ValueError, "'True' has too few"),
        ({"normal": "known", "key_added": "clone"}, ValueError, "did not write"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(inferred, options, error, message):
    rna = ad.AnnData(inferred.X, inferred.obs[["clone", "known"]].assign(few=np.arange(400) < 5), inferred.var)
    with pytest.raises(error, match=message):
        cc.tl.infer_clones(rna, **options)
    assert list(rna.obs) == ["clone", "known", "few"]
    assert not rna.obsm


def test_genes_without_coordinates_are_named(inferred):
    with pytest.raises(ValueError, match="annotate_genes"):
        cc.tl.infer_clones(ad.AnnData(inferred.X))


@pytest.mark.parametrize("name", ["lymphoma", "oligodendroglioma", "atc2"])
def test_real_malignant_cells_need_no_reference(real, name):
    rna = real(f"cn/{name}_rna")
    cc.tl.infer_clones(rna)
    cells = rna.obs.dropna(subset="malignant")
    assert (cells["rna_clone_malignant"] == cells["malignant"]).groupby(cells["malignant"]).mean().min() > 0.95
    assert name != "lymphoma" or list(rna.obs["rna_clone"].cat.categories) == ["0", "normal"]


def test_a_sample_without_malignant_cells_has_only_normal_ones(real):
    rna = real("cn/ovarian_rna")
    rna = rna[(rna.obs["sample"] == "11") & ~rna.obs["malignant"]].copy()
    cc.tl.infer_clones(rna)
    assert rna.obs["rna_clone_malignant"].mean() < 0.02
    assert (cc.tl.clone_profiles(rna, "rna_clone")["normal"].X == 2).all()


@pytest.mark.parametrize("seed", range(2))
def test_sa501_has_the_clones_that_clonealign_labelled_from_its_dna(real, seed):
    rna = real("cn/sa501x2b_rna")
    cc.tl.infer_clones(rna, rng=seed)
    assert rna.obs["rna_clone_malignant"].all()
    assert cc.metrics.ari(rna.obs["clone_clonealign"], rna.obs["rna_clone"]) > 0.7


def test_human_symbols_on_other_chromosomes_need_normal_cells(real):
    rna = real("cn/atc2_rna")
    rna.var["chromosome"] = pd.Series(np.random.default_rng(0).permutation(rna.var["chromosome"]), rna.var_names)
    with pytest.raises(ValueError, match="`normal=`"):
        cc.tl.infer_clones(rna)
