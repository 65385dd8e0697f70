import runpy
from pathlib import Path

import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

import cellclone as cc

planting = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/_planted.py"))
plant, blend = planting["plant"], planting["blend"]


def simulate(**options):
    """A tumour whose DNA has its true clones in `scgal`."""
    sizes = {"n_cells": 90, "n_clones": 3, "n_rna_cells": 250, "n_genes": 1200, "bin_size": 2_000_000}
    mdata = cc.datasets.simulate_clones(**sizes | {"n_branch_events": 6} | options)
    mdata["dna"].obs["scgal"] = mdata["dna"].obs["clone"]
    return mdata


def right(mdata):
    return mdata["rna"].obsm["scgal_proba"].idxmax(axis=1) == mdata["rna"].obs["clone"].astype(str)


@pytest.fixture(scope="module")
def assigned():
    return cc.tl.assign_clones(simulate(proportions=[6, 3, 1], rna_proportions=[1, 3, 6]), copy=True)


def test_cells_and_genes_are_recovered_although_proportions_differ(assigned):
    rna = assigned["rna"]
    assert right(assigned).mean() > 0.95
    assert right(assigned)[rna.obs["scgal"].notna()].mean() > 0.98
    assert rna.obs["scgal_p_normal"].max() < 0.5
    np.testing.assert_allclose(rna.obsm["scgal_proba"].sum(axis=1), 1, atol=1e-6)
    genes = rna.var.loc[cc.tl.clone_profiles(assigned).uns["genes"]["gene"].unique()]
    assert roc_auc_score(genes["follows_dosage"], genes["scgal_dosage"]) > 0.8


def test_rna_cells_lie_with_their_clone_in_the_joint_embedding(assigned):
    places = pd.DataFrame(assigned.obsm["X_scgal_joint"], assigned.obs_names)
    dna, rna = assigned["dna"].obs["clone"], assigned["rna"].obs["clone"]
    assert KNeighborsClassifier(3).fit(places.loc[dna.index], dna).score(places.loc[rna.index], rna) > 0.93


def test_results_survive_a_file_and_a_second_call_repeats_them(assigned, tmp_path):
    assigned.copy().write(tmp_path / "out.h5mu")
    assigned.copy().write_zarr(tmp_path / "out.zarr")
    for saved in (md.read_h5mu(tmp_path / "out.h5mu"), md.read_zarr(tmp_path / "out.zarr")):
        assert saved.obs["rna:scgal"].notna().sum() == assigned["rna"].obs["scgal"].notna().sum()
    cc.tl.assign_clones(saved)
    np.testing.assert_array_equal(saved["rna"].obsm["scgal_proba"], assigned["rna"].obsm["scgal_proba"])


@pytest.mark.parametrize("scale", ["dense", "reads", "tpm", "log"])
def test_any_scale_of_expression_works(scale):
    mdata = simulate()
    counts = mdata["rna"].X.toarray().astype(float)
    lengths = np.random.default_rng(0).uniform(0.5, 5, counts.shape[1])
    mdata["rna"].X = {
        "dense": counts.astype(np.uint16),
        "reads": sparse.csc_matrix(np.random.default_rng(0).poisson(30 * counts)),
        "tpm": 1e6 * (counts / lengths) / (counts / lengths).sum(axis=1, keepdims=True),
        "log": np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True)),
    }[scale]
    cc.tl.assign_clones(mdata)
    assert right(mdata).mean() > 0.93


def test_cells_outside_the_fitted_sample_are_assigned_as_well(monkeypatch):
    monkeypatch.setattr("cellclone._models.dosage.model._SAMPLE_CELLS", 150)
    mdata = simulate(n_rna_cells=600)
    cc.tl.assign_clones(mdata)
    assert right(mdata).mean() > 0.95


@pytest.mark.parametrize("in_dna", [True, False])
def test_normal_cells_are_found_and_attract_no_tumour_cells(in_dna):
    mdata = simulate(normal_share=0.2)
    if not in_dna:
        mdata["dna"].obs["scgal_outlier"] = mdata["dna"].obs["clone"] == "normal"
    cc.tl.assign_clones(mdata)
    cells = mdata["rna"].obs
    normal = cells["clone"] == "normal"
    assert ((cells["scgal_p_normal"] > 0.5) == normal).all()
    assert (cells["scgal"][normal] == "normal").all() if in_dna else cells["scgal"][normal].isna().all()
    assert right(mdata)[~normal].mean() > 0.93


def test_a_flat_clone_without_rna_cells_stays_empty():
    mdata = simulate(normal_share=0.3)
    mdata = cc.pp.combine(dna=mdata["dna"], rna=mdata["rna"][mdata["rna"].obs["clone"] != "normal"])
    cc.tl.assign_clones(mdata)
    assert mdata["rna"].obsm["scgal_proba"]["normal"].max() < 0.5


def test_batches_may_differ_in_baseline_and_in_clones():
    mdata, rng = simulate(n_rna_cells=400), np.random.default_rng(0)
    rna = mdata["rna"]
    second = rng.random(rna.n_obs) < np.where(rna.obs["clone"] == "A", 0.95, 0.2)
    kept = np.where(second[:, None], *rng.uniform(0.25, 1, (2, rna.n_vars)))
    rna.X, rna.obs["run"] = rng.binomial(rna.X.toarray().astype(int), kept), second
    cc.tl.assign_clones(mdata, batch_key="run")
    assert right(mdata).mean() > 0.9
    table = cc.tl.clone_composition(mdata, "run", mod="rna")
    truth = pd.crosstab(rna.obs["run"], rna.obs["clone"], normalize="index").to_numpy().ravel()
    assert ((table["lower"] <= truth) & (truth <= table["upper"])).all()


def test_twin_clones_are_reported_as_their_ancestor():
    mdata = simulate()
    labels = mdata["dna"].obs["clone"].astype(str)
    mdata["dna"].obs["scgal"] = labels.mask((labels == "A") & (np.arange(len(labels)) % 4 == 0), "A2")
    cc.tl.assign_clones(mdata)
    cells = mdata["rna"].obs.query("clone == 'A'")
    assert cells["scgal"].isna().mean() > 0.95
    assert (cells["scgal_clade"] == "A+A2").mean() > 0.9
    widths = cc.tl.clone_composition(mdata, mod="rna").set_index("clone").eval("upper - lower")
    assert widths["A"] > 3 * widths["B"]


@pytest.mark.parametrize(
    "options", [{"dosage_share": 0, "marker_share": 0.1}, {"rna_proportions": [1, 0, 0]}, {"n_rna_cells": 5}]
)
def test_without_a_sign_of_dosage_cells_stay_unassigned(options):
    mdata = simulate(**options)
    with pytest.warns(UserWarning, match="no sign"):
        cc.tl.assign_clones(mdata)
    assert mdata["rna"].obs["scgal"].isna().all()


def test_without_evidence_only_the_root_is_a_sure_clade():
    mdata = simulate(n_clones=12, n_cells=240, n_rna_cells=5)
    with pytest.warns(UserWarning, match="no sign"):
        cc.tl.assign_clones(mdata, min_probability=0.5)
    assert set(mdata["rna"].obs["scgal_clade"]) == {"+".join("ABCDEFGHIJKL")}


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
def test_a_single_clone_takes_the_tumour_cells_that_have_counts():
    mdata = simulate(n_clones=1, normal_share=0.2)
    mdata["dna"].obs["scgal_outlier"] = mdata["dna"].obs["clone"] == "normal"
    rna = mdata["rna"]
    rna.X = rna.X.toarray() * (np.arange(rna.n_obs) > 0)[:, None]
    cc.tl.assign_clones(mdata)
    assert (rna.obs["scgal"].notna() == (rna.obs["clone"] == "A") & (np.arange(rna.n_obs) > 0)).all()


def test_filtered_cells_unplaced_genes_and_other_spellings_work():
    mdata = simulate()
    mdata.mod["rna"] = mdata["rna"][::-2].copy()
    var = mdata["rna"].var
    var["chromosome"] = ("chr" + var["chromosome"].astype(str)).mask(np.arange(len(var)) % 10 == 0)
    cc.tl.assign_clones(mdata)
    assert right(mdata).mean() > 0.9
    assert mdata["rna"].var["scgal_dosage"].isna().tolist() == var["chromosome"].isna().tolist()
    assert len(mdata.obsm["X_scgal_joint"]) == mdata["dna"].n_obs + mdata["rna"].n_obs


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rna: rna.var.pop("start"), "annotate_genes"),
        (lambda rna: rna.var.__setitem__("chromosome", "contig_7"), r"contig_7.*matches.*\['1'"),
        (lambda rna: rna.uns.__setitem__("genome", "GRCh38"), "build"),
        (lambda rna: rna.obs.__setitem__("scgal", "mine"), "did not write"),
        (lambda rna: setattr(rna, "X", rna.X.toarray() - 0.5), "negative values"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(spoil, message):
    mdata = simulate(n_rna_cells=20)
    spoil(mdata["rna"])
    with pytest.raises(ValueError, match=message):
        cc.tl.assign_clones(mdata)
    assert not mdata["rna"].obsm
    assert "X_scgal_joint" not in mdata.obsm


def test_unnamed_builds_that_differ_are_caught(real):
    dna, rna = real("cn/ov2295_dna"), real("cn/crc04_rna")
    del dna.uns["genome"], rna.uns["genome"]
    with pytest.raises(ValueError, match="builds differ"):
        cc.tl.assign_clones(cc.pp.combine(dna=dna, rna=rna), "clone")


def test_clones_planted_in_real_counts(real):
    rna = real("cn/sa501x2b_rna")
    mdata = plant(real("cn/ov2295_dna"), rna[rna.obs["clone_clonealign"] == "A"], 0.5, 0)
    cc.tl.assign_clones(mdata, "clone")
    sure = mdata["rna"].obs.dropna(subset="clone")
    assert len(sure) > 0.7 * mdata["rna"].n_obs
    assert (sure["clone"] == sure["planted"]).mean() > 0.95


def annotated(rna, data_dir):
    cc.pp.annotate_genes(rna, data_dir / "cn/genes_hg19.tsv.gz", "hg19")
    return rna


def test_similar_clones_with_programmes_of_their_own_are_assigned(real, data_dir):
    dna, rna = real("cn/sa1035_dlp_dna"), annotated(real("rna/cellbench_rnamix")[:300].copy(), data_dir)
    rna = plant(dna[dna.obs["clone"].isin(list("CHK"))], rna, 0.7, 1, marker_share=0.15)["rna"]
    mdata = cc.tl.assign_clones(cc.pp.combine(dna=dna, rna=rna), "clone", copy=True)
    assert (mdata["rna"].obs["clone"] == rna.obs["planted"]).mean() > 0.9


def test_cell_types_of_another_tissue_are_not_taken_for_clones(real, data_dir):
    rna = annotated(real("rna/pbmc_kang_ifnb")[::5].copy(), data_dir)
    mdata = cc.pp.combine(dna=real("cn/ov2295_dna"), rna=rna)
    with pytest.warns(UserWarning, match="no sign"):
        cc.tl.assign_clones(mdata, "clone")
    assert mdata["rna"].obs["clone"].isna().all()


@pytest.mark.parametrize("seed", range(3))
def test_paired_cells_of_crc04_go_to_their_own_site(real, seed):
    mdata = cc.pp.combine(dna=real("cn/crc04_dna"), rna=real("cn/crc04_rna"))
    cc.tl.assign_clones(mdata, "site", key_added="found", rng=seed)
    cells = mdata["rna"].obs.query("paired")
    assert (cells["found"].astype(str) == cells["site"].astype(str)).mean() > 0.95


def test_sa501_agrees_with_the_model_labelled_clonealign_column(real):
    mdata = cc.pp.combine(dna=real("cn/sa501x3f_dna"), rna=real("cn/sa501x2b_rna"))
    cc.tl.assign_clones(mdata, "clone_reconstructed", key_added="found")
    cells = mdata["rna"].obs
    assert (cells["found"].astype(str) == cells["clone_clonealign"].astype(str)).mean() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_cells_of_a_clone_that_the_dna_lacks_are_novel(seed):
    mdata = simulate(n_clones=4, n_rna_cells=500, n_genes=2000, rng=seed)
    mdata = cc.pp.combine(dna=mdata["dna"][mdata["dna"].obs["clone"] != "B"], rna=mdata["rna"])
    cc.tl.assign_clones(mdata)
    cells = mdata["rna"].obs
    assert (cells["scgal_novel"] == (cells["clone"] == "B")).mean() > 0.95
    novel = cells[cells["scgal_novel"]]
    assert novel["scgal"].isna().all()
    assert novel["scgal_clade"].astype(str).str.contains("+", regex=False).all()
    assert (cells["scgal"].astype(str) == cells["clone"].astype(str))[cells["clone"] != "B"].mean() > 0.85
    fractions = cc.tl.clone_composition(mdata, mod="rna").set_index("clone")["fraction"]
    assert fractions["A"] == pytest.approx((cells.query("clone != 'B'")["clone"] == "A").mean(), abs=0.03)


@pytest.mark.parametrize(("name", "hidden"), [("ov2295_dna", 1), ("sa501_dlp_dna", 2)])
def test_a_missing_clone_that_differs_by_short_segments_is_not_given_to_its_sister(real, name, hidden):
    dna, rna = real(f"cn/{name}"), real("cn/sa501x2b_rna")
    rna = plant(dna, blend(rna[rna.obs["clone_clonealign"] == "A"], 2000, 1), 0.7, 1)["rna"]
    hidden = sorted(rna.obs["planted"].unique())[hidden]
    mdata = cc.pp.combine(dna=dna[dna.obs["clone"] != hidden], rna=rna)
    cc.tl.assign_clones(mdata, "clone")
    cells = mdata["rna"].obs
    assert cells["clone"][cells["planted"] == hidden].notna().mean() < 0.25
    assert cells["clone_novel"][cells["planted"] != hidden].mean() < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_a_subclone_that_the_dna_holds_within_a_clone_is_not_novel(seed):
    mdata = simulate(n_clones=4, n_cells=160, n_rna_cells=500, n_genes=2000, proportions=[3, 1, 2, 2], rng=seed)
    mdata["dna"].obs["scgal"] = mdata["dna"].obs["clone"].astype(str).replace("B", "A")
    cc.tl.assign_clones(mdata)
    assert mdata["rna"].obs["scgal_novel"].mean() < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_sister_clones_of_crc04_are_told_apart_in_its_paired_cells(real, seed):
    dna, rna = real("cn/crc04_dna"), real("cn/crc04_rna")
    copies = np.asarray(dna.X, float)
    dna.obs["clone"] = AgglomerativeClustering(5).fit_predict(copies).astype(str)
    own = dna.obs["clone"].reindex(rna.obs_names).to_numpy(object)
    mdata = cc.pp.combine(dna=dna, rna=rna)
    cc.tl.assign_clones(mdata, "clone", rng=seed)
    found = mdata["rna"].obs["clone"].to_numpy(object)[pd.notna(own)]
    assert pd.notna(found).mean() >= 0.5
    assert (found == own[pd.notna(own)])[pd.notna(found)].mean() >= 0.92


def test_no_cell_is_novel_if_the_dna_has_every_clone(assigned):
    assert not assigned["rna"].obs["scgal_novel"].any()


@pytest.mark.parametrize("seed", range(3))
def test_fractions_in_batches_do_not_inherit_the_batches_priors(seed):
    mdata = simulate(n_clones=2, n_rna_cells=600, n_branch_events=2, dosage_share=0.5, marker_share=0, rng=seed)
    cells = mdata["rna"].obs
    cells["run"] = np.random.default_rng(seed).random(600) < np.where(cells["clone"] == "A", 0.8, 0.2)
    cc.tl.assign_clones(mdata, batch_key="run")
    table = cc.tl.clone_composition(mdata, "run", mod="rna").query("clone == 'A'")
    truth = (cells["clone"] == "A").groupby(cells["run"]).mean().to_numpy()
    assert ((table["lower"] < truth) & (truth < table["upper"])).all()
    assert (mdata["rna"].obsm["scgal_likelihood"].max(axis=1) == 1).all()


def test_an_assignment_of_the_first_format_still_gives_fractions_genes_and_plots(assigned):
    """That format had the same fields, less those removed here."""
    mdata = assigned.copy()
    rna, expected = mdata["rna"], cc.tl.clone_composition(assigned, mod="rna")["fraction"]
    kept = ("method", "params", "proportions", "has_normal_clone", "evidence", "dosage_share", "agreement")
    rna.uns = {"genome": "hg19", "scgal": {name: rna.uns["scgal"][name] for name in kept} | {"format_version": 1}}
    del rna.obs["scgal_novel"], rna.obsm["scgal_likelihood"]
    np.testing.assert_allclose(cc.tl.clone_composition(mdata, mod="rna")["fraction"], expected, atol=0.02)
    assert (cc.tl.clone_expression(mdata)["kind"] == "dosage").sum() > 30
    assert list(cc.pl.dosage(mdata, show=False)) == ["A", "B", "C"]
    cc.tl.assign_clones(mdata)
    assert "scgal_likelihood" in rna.obsm


def test_one_deleted_window_does_not_flatten_the_plot(assigned):
    mdata = assigned.copy()
    rna = mdata["rna"]
    before = cc.pl.dosage(mdata, show=False)["A"].get_ylim()[1]
    deleted = np.outer(rna.obs["scgal"] == "A", np.arange(rna.n_vars) < 40)
    rna.X = np.where(deleted, 0, rna.X.toarray())
    panel = cc.pl.dosage(mdata, show=False)["A"]
    assert panel.get_ylim()[1] < min(1.5 * before, 3)
    heights = np.concatenate([dots.get_offsets()[:, 1] for dots in panel.collections])
    assert panel.get_ylim()[0] < heights.min() < 0.9 * panel.get_ylim()[0]


@pytest.mark.parametrize("seed", range(3))
def test_cells_of_crc04_that_get_a_clone_have_that_of_their_own_dna(real, seed):
    """Three in four paired cells of one small clone look like its large relative in the RNA."""
    dna, rna = real("cn/crc04_dna"), real("cn/crc04_rna")
    rows = dna.obs_names.get_indexer(rna.obs_names)
    rna.obs_names = [f"rna_{number}" for number in range(rna.n_obs)]
    mdata = cc.pp.combine(dna=dna, rna=rna)
    cc.tl.scgal(mdata)
    cc.tl.assign_clones(mdata, rng=seed)
    own = pd.Series(mdata["dna"].obs["scgal"].to_numpy(str)[rows], mdata["rna"].obs_names)[rows >= 0]
    found = mdata["rna"].obs["scgal"][own.index].dropna().astype(str)
    assert len(found) >= 0.5 * len(own)
    assert (found == own[found.index]).mean() >= 0.92


@pytest.mark.parametrize("seed", range(2))
def test_a_large_clone_without_rna_cells_casts_no_doubt_on_its_relative(seed):
    mdata = simulate(proportions=[4, 3, 3], rna_proportions=[1, 0, 1], rng=seed)
    cc.tl.assign_clones(mdata)
    cells = mdata["rna"].obs
    assert (cells["scgal"].astype(str) == cells["clone"].astype(str)).mean() > 0.9


@pytest.mark.parametrize("hidden", ["A", "B", "C"])
def test_a_missing_clone_that_leaves_no_gap_is_not_given_to_its_sister(real, hidden):
    """B and C differ by one copy of 84 genes, which is 1.6 standard deviations of a cell."""
    dna, rna = real("cn/sa919_met_dna"), real("cn/sa501x2b_rna")
    rna = plant(dna, blend(rna[rna.obs["clone_clonealign"] == "A"], 2000, 1), 0.7, 1)["rna"]
    mdata = cc.pp.combine(dna=dna[dna.obs["clone"] != hidden], rna=rna)
    cc.tl.assign_clones(mdata, "clone")
    cells = mdata["rna"].obs
    assert cells["clone"][cells["planted"] == hidden].notna().mean() < 0.25
    assert cells["clone_novel"][cells["planted"] == hidden].mean() > 0.5


def test_many_cells_show_the_share_of_genes_that_follow_dosage_and_no_sister(real):
    rna = real("cn/sa501x2b_rna")
    mdata = plant(real("cn/sa501_dlp_dna"), blend(rna[rna.obs["clone_clonealign"] == "A"], 2000, 1), 0.7, 1)
    cc.tl.assign_clones(mdata, "clone")
    assert mdata["rna"].uns["clone"]["dosage_share"] == pytest.approx(0.7, abs=0.05)
    assert mdata["rna"].obs["clone_novel"].mean() < 0.02


def test_faint_dosage_is_seen_in_shallow_cells_of_many_types(real, data_dir):
    mdata = plant(real("cn/sa1035_dlp_dna"), annotated(real("rna/pbmc_kang_ifnb")[::3].copy(), data_dir), 0.7, 4)
    cc.tl.assign_clones(mdata, "clone")
    likeliest = mdata["rna"].obsm["clone_proba"].idxmax(axis=1)
    assert (likeliest == mdata["rna"].obs["planted"]).mean() > 3 / 11
