import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans

import cellclone as cc


def simulate(**options):
    return cc.datasets.simulate_clones(**{"n_cells": 90, "n_clones": 3, "bin_size": 2_000_000} | options)


def truth(mdata):
    genes = mdata["rna"].var
    varies = genes.index.isin(cc.tl.clone_profiles(mdata, "clone").uns["genes"]["gene"])
    return pd.DataFrame(
        {"varies": varies, "dosage": varies & genes["follows_dosage"], "marker": genes["marker_of"].notna()}
    )


def test_dosage_and_other_differences_are_told_apart():
    mdata = simulate(n_rna_cells=500, n_genes=1000, n_branch_events=6, marker_share=0.03)
    cc.tl.assign_clones(mdata, "clone", key_added="found")
    genes = cc.tl.clone_expression(mdata, "clone", rna_key="found").join(truth(mdata))
    dosage = genes.query("kind == 'dosage'")
    assert dosage["dosage"].mean() > 0.95
    assert dosage["response"].median() == pytest.approx(1, abs=0.15)
    assert (genes.query("dosage and not marker")["kind"] == "dosage").mean() > 0.6
    assert (genes.query("marker")["kind"] == "other").mean() > 0.7
    assert (genes.query("not marker")["kind"] == "other").mean() < 0.01


def test_the_false_positive_rate_holds_when_assignment_is_doubtful():
    results = []
    for seed in range(2):
        mdata = simulate(n_rna_cells=600, n_genes=1500, n_branch_events=2, dosage_share=0.5, marker_share=0, rng=seed)
        cc.tl.assign_clones(mdata, "clone", key_added="found")
        assert mdata["rna"].obs["found"].isna().mean() > 0.2
        results.append(cc.tl.clone_expression(mdata, "clone", rna_key="found").join(truth(mdata)).query("not dosage"))
    same = pd.concat(results)
    assert 0.02 < (same["p_value"] < 0.05).mean() < 0.06
    assert (same.query("varies")["p_value"] < 0.05).mean() < 0.08


def test_edited_labels_are_tested_as_they_are_and_never_replaced():
    mdata = simulate(n_rna_cells=200, n_genes=600, n_branch_events=6)
    cc.tl.assign_clones(mdata, "clone", key_added="found")
    assert (cc.tl.clone_expression(mdata, "clone", rna_key="found")["kind"] != "none").sum() > 30
    mdata["rna"].obs["found"] = np.random.default_rng(0).choice(list("ABC"), 200)
    assert (cc.tl.clone_expression(mdata, "clone", rna_key="found")["kind"] != "none").sum() < 3
    with pytest.raises(ValueError, match="was edited"):
        cc.tl.assign_clones(mdata, "clone", key_added="found")


def test_the_genes_and_the_matrix_of_the_assignment_are_remembered():
    mdata = simulate(n_rna_cells=200, n_genes=600, n_branch_events=6)
    rna, chosen = mdata["rna"], np.arange(600) % 3 > 0
    rna.raw = rna.copy()
    rna.X = -rna.X
    cc.tl.assign_clones(mdata, "clone", key_added="found", use_raw=True, mask_var=chosen)
    genes = cc.tl.clone_expression(mdata, "clone", rna_key="found")
    assert (genes["kind"] == "dosage").sum() > 20
    assert genes.index.isin(rna.var_names[chosen]).all()


def test_random_labels_on_real_counts_find_nothing(real):
    mdata = cc.pp.combine(dna=real("cn/sa501x3f_dna"), rna=real("cn/sa501x2b_rna"))
    mdata["rna"].obs["random"] = np.random.default_rng(0).choice(list("ABC"), 504, p=[0.8, 0.17, 0.03])
    genes = cc.tl.clone_expression(mdata, "clone_reconstructed", rna_key="random")
    assert (genes["p_value"] < 0.05).mean() < 0.06
    assert (genes["kind"] == "none").all()


def test_a_marker_without_a_place_is_found_with_its_fold_change():
    mdata = simulate(n_clones=2, n_rna_cells=300, n_genes=300, dosage_share=0, marker_share=0)
    rna = mdata["rna"]
    counts = rna.X.toarray()
    counts[:, 0] = np.random.default_rng(0).poisson(counts.sum(axis=1) * np.where(rna.obs["clone"] == "B", 4e-3, 2e-3))
    rna.X, rna.var["chromosome"] = counts, rna.var["chromosome"].mask(np.arange(rna.n_vars) == 0)
    top = cc.tl.clone_expression(mdata, "clone").iloc[0]
    assert (top.name, top["kind"], top["highest"]) == (rna.var_names[0], "unplaced", "B")
    assert top["log2_fold_change"] == pytest.approx(1, abs=0.2)


def test_nothing_to_compare_is_an_error():
    with pytest.raises(ValueError, match="single clone"):
        cc.tl.clone_expression(simulate(n_clones=1, n_rna_cells=30, n_genes=50), "clone")
    mdata = simulate(n_rna_cells=60, n_genes=100)
    with pytest.raises(ValueError, match="batch holds one clone"):
        cc.tl.clone_expression(mdata, "clone", batch_key="clone")
    with pytest.raises(KeyError, match="assign_clones"):
        cc.tl.clone_expression(mdata, "clone", rna_key="absent")


@pytest.mark.parametrize("n_events", [3, 6])
def test_a_gene_cannot_confirm_the_labels_that_it_made(n_events):
    """Where cells are doubtful, each gene's noise sways their probabilities, and would then pass for more dosage."""
    responses = []
    for seed in range(3):
        options = {"n_clones": 2, "n_rna_cells": 1000, "n_genes": 400, "n_branch_events": n_events, "depth": 1000}
        mdata = simulate(**options, dosage_share=1, marker_share=0, rng=seed)
        cc.tl.assign_clones(mdata, "clone", key_added="found")
        found, true = (cc.tl.clone_expression(mdata, "clone", rna_key=key) for key in ("found", "clone"))
        clear = true.index[true["kind"] == "dosage"]
        responses.append(found.loc[clear, "response"] / true.loc[clear, "response"])
    assert pd.concat(responses).median() == pytest.approx(1, abs=0.04)


def test_dosage_genes_rise_with_their_dose(real):
    mdata = cc.pp.combine(dna=real("cn/nci_n87_dna"), rna=real("cn/nci_n87_rna"))
    mdata["dna"].obs["clone"] = KMeans(4, random_state=0).fit_predict(mdata["dna"].X).astype(str)
    cc.tl.assign_clones(mdata, "clone")
    genes = cc.tl.clone_expression(mdata, "clone").query("kind == 'dosage'")
    assert len(genes) > 20
    assert (genes[["log2_dose_change", "log2_fold_change", "response"]] > 0).all(axis=None)
