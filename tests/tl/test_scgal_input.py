"""The forms of input that scGAL takes or refuses, and the form of its results."""

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import cellclone as cc

TUMOUR = cc.datasets.simulate_clones(n_cells=90, n_clones=3, n_rna_cells=40, n_genes=200, bin_size=2_000_000)
DNA, RNA = TUMOUR["dna"], TUMOUR["rna"]
COLUMNS = ["scgal", "scgal_subclone", "scgal_confidence", "scgal_outlier", "scgal_outlier_reason", "scgal_normal"]


def with_values(values, var=None):
    return ad.AnnData(values, obs=DNA.obs.copy(), var=(DNA.var if var is None else var).copy())


def with_one(value, adata=DNA):
    adata = adata.copy()
    adata.X = (adata.X.toarray() if sparse.issparse(adata.X) else adata.X).astype(np.float32)
    adata.X[-1, 7] = value
    return adata


def fit(data, **options):
    return cc.tl.scgal(data, copy=True, **{"max_epochs": 2} | options)


def assert_planted(dna):
    assert cc.metrics.ari(dna.obs["clone"], dna.obs["scgal"]) == 1
    assert dna.obs["scgal_outlier"].mean() < 0.05


def assert_same_results(ours, theirs):
    pd.testing.assert_frame_equal(ours.obs[COLUMNS], theirs.obs[COLUMNS], check_exact=True)
    np.testing.assert_array_equal(ours.obsm["X_scgal"], theirs.obsm["X_scgal"])


@pytest.fixture(scope="module")
def plain():
    return fit(DNA)


@settings(max_examples=12)
@given(
    as_matrix=st.sampled_from([np.array, np.asfortranarray, sparse.csr_matrix, sparse.csc_matrix, sparse.csr_array]),
    dtype=st.sampled_from([np.uint8, np.int8, np.int64, np.float32, np.float64]),
    is_view=st.booleans(),
    seed=st.integers(0, 99),
)
@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
def test_storage_and_the_order_of_bins_change_nothing(plain, as_matrix, dtype, is_view, seed):
    order = np.random.default_rng(seed).permutation(DNA.n_vars)
    parent = with_values(as_matrix(DNA.X[:, order].astype(dtype)), DNA.var.iloc[order])
    dna = parent[:, :] if is_view else parent
    kind = type(parent.X)
    cc.tl.scgal(dna, max_epochs=2)
    assert_same_results(dna, plain)
    assert (type(parent.X), parent.X.dtype, "scgal" in parent.obs) == (kind, dtype, not is_view)
    np.testing.assert_array_equal(sparse.csr_array(parent.X).toarray(), DNA.X[:, order])


def test_layers_raw_masks_and_files_on_disk_give_the_same_result(plain, tmp_path):
    assert_same_results(fit(cc.pp.prepare_dna(DNA, copy=True), layer="log2"), plain)

    dna = DNA.copy()
    dna.raw = DNA
    assert_same_results(fit(dna[:, :5].copy(), use_raw=True), plain)

    junk = with_values(np.full(DNA.shape, -1.0), DNA.var.rename(index=lambda name: f"junk {name}"))
    padded = ad.concat([DNA, junk], axis=1)
    assert_same_results(fit(padded, mask_var=np.arange(padded.n_vars) < DNA.n_vars), plain)

    DNA.copy().write_h5ad(tmp_path / "dna.h5ad")
    backed = ad.read_h5ad(tmp_path / "dna.h5ad", backed="r")
    cc.tl.scgal(backed, max_epochs=2)
    assert_same_results(backed, plain)


def test_a_file_of_scgenome_needs_its_layer_of_states(plain):
    var = DNA.var.rename(columns={"chromosome": "chr"})
    dna = with_values(np.random.default_rng(0).poisson(DNA.X * 60.0), var.assign(chr="Chr" + var["chr"].astype(str)))
    dna.layers["state"] = DNA.X
    with pytest.raises(ValueError, match="layer='state'"):
        cc.tl.scgal(dna)
    assert_same_results(fit(dna, layer="state"), plain)


@pytest.mark.parametrize("spread", [0.1, 0.5])
def test_continuous_copy_numbers(spread):
    assert_planted(fit(with_values(np.abs(DNA.X + np.random.default_rng(0).normal(0, spread, DNA.shape)))))


def test_errors_in_the_ploidy_of_continuous_cells_make_no_clone():
    dna = cc.datasets.simulate_clones(n_cells=400, n_clones=1, n_rna_cells=0, bin_size=2_000_000, rng=41)["dna"]
    dna.X = dna.X * np.random.default_rng(0).lognormal(0, 0.1, (400, 1))
    assert_planted(fit(dna))


def test_missing_values_make_no_clone_and_an_empty_cell_is_an_outlier():
    values = np.where(np.random.default_rng(0).random(DNA.shape) < 0.2, np.nan, DNA.X)
    values[:30, DNA.var["chromosome"] == "21"] = values[:, :10] = values[-1] = np.nan
    dna = fit(with_values(values))
    assert_planted(dna[:-1])
    assert dna.obs["scgal_outlier"].iloc[-1]
    assert (dna.obs["scgal_outlier_reason"].iloc[-1], dna.obs["scgal_confidence"].iloc[-1]) == ("empty", 0)
    assert np.isfinite(dna.obsm["X_scgal"]).all()


@pytest.mark.parametrize("bin_size", [20_000, 5_000_000])
def test_fine_and_coarse_bins(bin_size):
    assert_planted(fit(cc.datasets.simulate_clones(n_cells=40, n_clones=2, n_rna_cells=0, bin_size=bin_size)["dna"]))


def test_uneven_segments():
    changes = np.diff(np.column_stack([DNA.varm["true_states"], DNA.var["chromosome"].cat.codes]), axis=0).any(axis=1)
    first, last = np.flatnonzero(np.append(True, changes)), np.flatnonzero(np.append(changes, True))
    var = DNA.var.iloc[first].assign(end=DNA.var["end"].to_numpy()[last])
    assert_planted(fit(with_values(DNA.X[:, (first + last) // 2], var)))


def test_genes_of_which_some_have_no_place():
    columns = np.random.default_rng(0).integers(DNA.n_vars, size=3000)
    var = DNA.var.iloc[columns].set_axis([f"gene {i}" for i in range(3000)])
    var = var.assign(end=var["start"] + 30_000, chromosome=var["chromosome"].where(np.arange(3000) >= 40))
    with pytest.warns(UserWarning, match="40 features have no coordinates"):
        assert_planted(fit(with_values(DNA.X[:, columns], var)))


def test_no_coordinates_and_the_chromosomes_of_any_species():
    assert_planted(fit(with_values(DNA.X, DNA.var[[]])))
    dna = fit(with_values(DNA.X, DNA.var.assign(chromosome="scaffold_" + DNA.var["chromosome"].astype(str))))
    assert_planted(dna)
    assert dna.uns["scgal"]["events"]["chromosome"].str.startswith("scaffold_").all()


def test_the_seed_decides_everything_and_global_state_is_untouched():
    def global_state():
        return str(np.random.get_state()), torch.get_rng_state().tolist()  # noqa: NPY002

    before = global_state()
    first = fit(TUMOUR, rng=5)["dna"]
    assert global_state() == before
    torch.rand(3)
    with torch.no_grad():
        assert_same_results(fit(TUMOUR, rng=np.random.default_rng(5))["dna"], first)
    assert not np.array_equal(fit(TUMOUR, rng=6)["dna"].obsm["X_scgal"], first.obsm["X_scgal"])
    assert "scgal" not in DNA.obs


def test_the_modalities_and_the_results_can_have_other_names():
    mdata = md.MuData({"cn": DNA.copy(), "gex": RNA.copy()})
    cc.tl.scgal(mdata, dna_mod="cn", rna_mod="gex", key_added="k", max_epochs=2)
    assert set(mdata["cn"].obs) - set(DNA.obs) == {column.replace("scgal", "k") for column in COLUMNS}
    assert (list(mdata["cn"].obsm), mdata.obs["cn:k"].notna().sum()) == (["X_k"], 90)
    assert mdata["cn"].uns["k"]["params"]["used_rna"]


@pytest.mark.parametrize(
    ("suffix", "options"),
    [("h5ad", {}), ("h5mu", {}), ("zarr", {}), ("h5ad", {"n_clones": 1}), ("h5ad", {"preset": "paper", "n_clones": 2})],
    ids=str,
)
def test_results_and_model_survive_a_file(suffix, options, tmp_path):
    mdata, path = fit(TUMOUR, **options), tmp_path / f"fit.{suffix}"
    dna = mdata["dna"]
    if suffix == "h5mu":
        mdata.write(path)
        saved = md.read_h5mu(path)["dna"]
    else:
        getattr(dna, f"write_{suffix}")(path)
        saved = getattr(ad, f"read_{suffix}")(path)
    assert_same_results(saved, dna)
    for table in ("events", "bic", "history"):
        pd.testing.assert_frame_equal(saved.uns["scgal"][table], dna.uns["scgal"][table], check_index_type=False)
    assert_same_results(*(cc.tl.map_query(DNA, reference, key="scgal", copy=True) for reference in (saved, dna)))


def test_the_results_feed_scanpy(plain):
    dna = cc.pp.prepare_dna(plain, copy=True)
    sc.pp.neighbors(dna, use_rep="X_scgal", n_neighbors=5, transformer="sklearn")
    cells, neighbours = dna.obsp["distances"].nonzero()
    clones = dna.obs["clone"].to_numpy()
    assert np.mean(clones[cells] == clones[neighbours]) > 0.95
    sc.tl.rank_genes_groups(dna, "scgal", layer="log2")
    assert dna.varm["true_states"].loc[dna.uns["rank_genes_groups"]["names"]["0"][0]].nunique() > 1


NOISE = np.random.default_rng(0).lognormal(0, 0.1, DNA.shape)
REFUSALS = {
    "negative values": (with_one(-1), RNA, {}),
    "infinite values": (with_one(np.inf), RNA, {}),
    "Every copy number is missing": (with_values(np.full(DNA.shape, np.nan)), RNA, {}),
    "only 9 cells": (DNA[:9], RNA, {}),
    "read counts": (with_values(np.random.default_rng(0).poisson(DNA.X * 50.0)), RNA, {}),
    "look like read counts": (with_values(np.random.default_rng(0).poisson(DNA.X * 2.0)), RNA, {}),
    "log ratios": (with_values(np.log2(NOISE * (DNA.X + 0.1) / 2)), RNA, {}),
    "ratios centred on 1": (with_values(NOISE * DNA.X / DNA.X.mean()), RNA, {}),
    "copy numbers have no variation": (with_values(np.full(DNA.shape, 2)), RNA, {"preset": "paper"}),
    "expression has no variation": (DNA, ad.AnnData(np.ones((20, 30))), {}),
    "negative": (DNA, with_one(-1, RNA), {}),
    "infinite|finite": (DNA, with_one(np.inf, RNA), {}),
    "no modality 'cn'": (DNA, RNA, {"dna_mod": "cn"}),
    "no modality 'gex'": (DNA, RNA, {"rna_mod": "gex"}),
    "both 'dna'": (DNA, RNA, {"rna_mod": "dna"}),
    "no layer 'state'": (DNA, RNA, {"layer": "state"}),
    "`preset`": (DNA, RNA, {"preset": "fast"}),
    "`device`": (DNA, RNA, {"device": "tpu"}),
    "`hidden_sizes`": (DNA, RNA, {"hidden_sizes": 64}),
    "`batch_size`": (DNA, RNA, {"batch_size": 1}),
    "`min_cells`": (DNA, RNA, {"min_cells": 1}),
    "`min_divergence` is a fraction": (DNA, RNA, {"min_divergence": 5}),
    "Every cell has no copies": (with_values(np.where(np.arange(DNA.n_vars) % 3, 0, DNA.X)), RNA, {}),
    "`n_clones` must": (DNA, RNA, {"n_clones": 2.5}),
    "only 90 cells": (DNA, RNA, {"n_clones": 91}),
    "can be told apart": (DNA, RNA, {"n_clones": 60, "max_epochs": 1}),
    "loss stopped being finite in epoch 1. Try a lower `learning_rate`": (DNA, RNA, {"learning_rate": 1e20}),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_names_its_cause_and_writes_nothing(message):
    dna, rna, options = REFUSALS[message]
    mdata = md.MuData({"dna": dna.copy(), "rna": rna.copy()})
    held = mdata["dna"]
    before = [list(slot) for slot in (mdata.obs, held.obs, held.var, held.obsm, held.uns, held.layers)]
    with pytest.raises((ValueError, KeyError), match=message):
        cc.tl.scgal(mdata, **options)
    assert [list(slot) for slot in (mdata.obs, held.obs, held.var, held.obsm, held.uns, held.layers)] == before
    np.testing.assert_array_equal(held.X, dna.X)


@pytest.mark.parametrize("kept_in", ["counts", "raw", None])
def test_scaled_expression_gives_way_to_its_counts(plain, kept_in):
    rna = RNA.copy()
    if kept_in == "counts":
        rna.layers["counts"] = rna.X.copy()
    elif kept_in == "raw":
        rna.raw = rna.copy()
    rna.X = rna.X.toarray().astype(np.float32)
    sc.pp.scale(rna)
    mdata = md.MuData({"dna": DNA.copy(), "rna": rna})
    if kept_in:
        assert_same_results(fit(mdata)["dna"], fit(TUMOUR)["dna"])
    else:
        with pytest.warns(UserWarning, match="scaled, so the DNA is used alone"):
            assert_same_results(fit(mdata)["dna"], plain)


def test_an_interrupt_leaves_the_earlier_fit(plain, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    dna = plain.copy()
    monkeypatch.setattr("cellclone._data.scgal_results.clone_events", interrupt)
    with pytest.raises(KeyboardInterrupt):
        cc.tl.scgal(dna, rng=1, n_clones=2, max_epochs=1)
    assert_same_results(dna, plain)
