import random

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

RESULTS = ["dacal", "dacal_subtype", "dacal_confidence", "dacal_outlier"]


def simulate(**options):
    return cc.datasets.simulate_batches(**{"n_cells": 600, "n_types": 4, "n_genes": 500} | options)


def fit(adata, **options):
    return cc.tl.dacal(adata, **{"batch_key": "batch", "copy": True, "device": "cpu"} | options)


def ari(adata):
    return cc.metrics.ari(adata.obs["cell_type"], adata.obs["dacal"])


def mixing(adata):
    return cc.metrics.batch_mixing(adata.obsm["X_dacal"], adata.obs["batch"], adata.obs["cell_type"])


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.obs[RESULTS], second.obs[RESULTS], check_exact=True)
    np.testing.assert_array_equal(first.obsm["X_dacal"], second.obsm["X_dacal"])


@pytest.fixture(scope="module")
def cells():
    return simulate()


@pytest.fixture(scope="module")
def fitted(cells):
    return fit(cells)


@pytest.mark.parametrize("seed", range(3))
def test_planted_types_are_found_with_the_one_that_a_single_batch_holds(seed):
    result = fit(simulate(n_cells=1500, n_types=6, n_genes=1000, rng=seed), rng=seed)
    assert result.obs["dacal"].nunique() == 6
    assert cc.metrics.f1(result.obs["cell_type"], result.obs["dacal"]) > 0.97


@pytest.mark.parametrize(("name", "least"), [("pancreas_baron_mouse", 0.9), ("cellbench_3tech", 0.98)])
def test_published_types_are_found(real, name, least):
    assert ari(fit(real(f"rna/{name}"))) > least


def test_two_real_types_that_share_no_batch_stay_apart(real):
    adata = real("rna/pancreas_multi")
    odd, kinds = adata.obs["batch"].cat.codes % 2 == 1, adata.obs["cell_type"]
    result = fit(adata[~((kinds == "alpha") & odd | (kinds == "beta") & ~odd)])
    shares = pd.crosstab(result.obs["cell_type"], result.obs["dacal"], normalize="index")
    assert shares.loc[["alpha", "beta"]].min().sum() < 0.05
    assert mixing(result[~result.obs["cell_type"].isin(["alpha", "beta"])]) > 0.8


def test_a_type_that_fills_one_batch_is_not_laid_on_its_relative():
    result = fit(cc.datasets.simulate_batches(n_cells=10_000, n_batches=30))
    assert pd.crosstab(result.obs["cell_type"], result.obs["batch"], normalize="columns").loc["type_4"].max() > 0.7
    assert ari(result) > 0.98


@pytest.mark.parametrize("n_cells", [100, 3000])
def test_one_population_in_several_batches_is_one_cluster(n_cells):
    assert fit(simulate(n_cells=n_cells, n_types=1)).obs["dacal"].nunique() == 1


def test_one_population_under_a_strong_batch_effect_is_one_cluster():
    rng = np.random.default_rng(0)
    batches = rng.integers(4, size=2000)
    shares = rng.lognormal(0, 1.5, 2000) * rng.lognormal(0, 1, (4, 2000))
    rates = (shares / shares.sum(axis=1, keepdims=True))[batches] * rng.lognormal(8.5, 0.5, (2000, 1))
    counts = rng.poisson(rates * rng.gamma(5, 0.2, rates.shape))
    assert fit(ad.AnnData(counts, obs={"batch": batches})).obs["dacal"].nunique() == 1


def test_the_number_of_types_can_pass_fifty():
    result = fit(simulate(n_cells=5000, n_types=60, n_genes=2000, rarest_share=1 / 60))
    assert 55 <= result.obs["dacal"].nunique() <= 60
    assert ari(result) > 0.9


def test_labels_are_nested_and_numbered_by_size(real):
    obs = fit(real("rna/pbmc_10x_chem")).obs
    assert obs["dacal_subtype"].nunique() > obs["dacal"].nunique()
    assert (obs.groupby("dacal_subtype", observed=True)["dacal"].nunique() == 1).all()
    sizes = obs["dacal"].value_counts(sort=False)
    assert list(sizes.index) == [str(number) for number in range(len(sizes))]
    assert sizes.is_monotonic_decreasing
    for name, own in obs.groupby("dacal", observed=True)["dacal_subtype"]:
        sizes = own.cat.remove_unused_categories().value_counts(sort=False)
        assert list(sizes.index) == [f"{name}.{number}" for number in range(len(sizes))]
        assert sizes.is_monotonic_decreasing
    assert obs["dacal_subtype"].value_counts().min() > 0


def test_confidence_is_low_where_cells_are_mislabelled(real):
    obs = fit(real("rna/pancreas_multi")).obs
    wrong = pd.crosstab(obs["dacal"], obs["cell_type"]).idxmax(axis=1)[obs["dacal"]].to_numpy() != obs["cell_type"]
    assert wrong[obs["dacal_confidence"] < 0.7].mean() > 0.2
    assert wrong[obs["dacal_confidence"] > 0.95].mean() < 0.05


def test_weakly_distinct_types_are_not_taken_for_one_population(real):
    cells = real("rna/melanoma_sade_feldman")
    for seed in range(2):
        assert cc.metrics.ari(cells.obs["cell_type"], fit(cells, rng=seed).obs["dacal"]) > 0.25


def test_a_lone_type_is_confident_only_if_it_has_no_states(real):
    assert fit(simulate(n_types=1)).obs["dacal_confidence"].min() > 0.99
    cells = real("rna/cellbench_3tech")
    obs = fit(cells[cells.obs["cell_type"] == "H1975"]).obs
    assert obs["dacal_subtype"].nunique() > obs["dacal"].nunique() == 1
    assert obs["dacal_confidence"].max() < 0.9


def test_the_number_of_threads_changes_nothing_and_is_given_back():
    cells, before, results = simulate(n_cells=3000, n_genes=1000), torch.get_num_threads(), []
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            results.append(fit(cells))
            assert torch.get_num_threads() == count
    finally:
        torch.set_num_threads(before)
    assert_same(*results)


def test_the_composition_table_counts_cells_by_type_and_batch(fitted):
    expected = pd.crosstab(fitted.obs["dacal"], fitted.obs["batch"])
    assert fitted.uns["dacal"]["composition"].to_dict() == expected.to_dict()


@pytest.mark.parametrize("n_clusters", [1, 2, 7])
def test_n_clusters_is_honoured(cells, fitted, n_clusters):
    labels = fit(cells, n_clusters=n_clusters).obs["dacal"]
    coarse, fine = sorted([labels, fitted.obs["dacal"]], key=pd.Series.nunique)
    assert labels.nunique() == n_clusters
    assert pd.crosstab(fine, coarse).max(axis=1).sum() >= 0.99 * len(labels)


def test_batches_mix_more_as_the_correction_grows():
    cells = simulate(batch_effect=2, n_specific_types=0)
    none, half, full = (mixing(fit(cells, correction=strength)) for strength in (0, 0.7, 1))
    assert none < half < full
    assert none < 0.4
    assert full > 0.85


def test_batches_may_be_several_columns_of_any_type(cells, fitted):
    split, codes = cells.copy(), cells.obs["batch"].cat.codes
    split.obs["late"], split.obs["run"] = codes == 2, (codes == 1).astype(int)
    result = fit(split, batch_key=["late", "run"])
    assert cc.metrics.ari(result.obs["dacal"], fitted.obs["dacal"]) > 0.99
    assert mixing(result) > 0.85
    assert list(result.uns["dacal"]["composition"]) == ["False, 0", "False, 1", "True, 0"]


def test_one_batch_needs_no_column():
    assert ari(fit(simulate(n_batches=1), batch_key=None)) > 0.97


def test_a_batch_of_one_cell_is_named_and_labelled(cells):
    lone = cells.copy()
    lone.obs["batch"] = ["lone", *cells.obs["batch"][1:]]
    with pytest.warns(UserWarning, match="lone"):
        assert ari(fit(lone)) > 0.97


def test_hundreds_of_small_batches_keep_the_types():
    assert ari(fit(simulate(n_cells=4000, n_batches=200, n_specific_types=0))) > 0.95


def test_ten_cells_get_finite_results():
    result = fit(simulate(n_cells=10, n_types=2, n_batches=2, rarest_share=0.5))
    assert np.isfinite(result.obsm["X_dacal"]).all()
    assert result.obs["dacal"].nunique() <= 2


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("n_cells", [37, 129])
def test_two_types_are_found_among_a_few_cells(n_cells, seed):
    assert ari(fit(simulate(n_cells=n_cells, n_types=2, n_batches=2, rarest_share=0.5, rng=seed), rng=seed)) == 1


def test_empty_cells_and_genes_do_no_harm(cells):
    counts = cells.X.toarray()
    counts[:3], counts[:, :50] = 0, 0
    with pytest.warns(UserWarning, match="3 cells have too few counts"):
        result = fit(ad.AnnData(counts, obs=cells.obs))
    assert list(np.flatnonzero(result.obs["dacal_outlier"])) == [0, 1, 2]
    assert list(result.obs["dacal_confidence"][:3]) == [0, 0, 0]
    assert ari(result[3:]) > 0.95


@settings(max_examples=8)
@given(
    st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_matrix, sparse.csc_matrix, sparse.csc_array]),
    st.sampled_from([np.uint16, np.int64, np.float32, np.float64]),
    st.booleans(),
)
def test_the_form_of_the_matrix_changes_nothing_and_is_left_alone(cells, fitted, form, dtype, as_view):
    counts = cells.X.toarray().astype(dtype)
    matrix = form(np.hstack([counts, counts[:, : int(as_view)]]))
    whole = ad.AnnData(matrix, obs=cells.obs)
    adata = whole[:, : cells.n_vars] if as_view else whole
    cc.tl.dacal(adata, batch_key="batch", device="cpu")
    assert_same(adata, fitted)
    assert whole.X is matrix
    assert ("dacal" in whole.obs) != as_view
    np.testing.assert_array_equal(sparse.csr_array(matrix).toarray()[:, : cells.n_vars], counts)


@pytest.mark.parametrize("base", [None, np.e, 2])
def test_normalised_values_give_the_result_of_their_counts(cells, fitted, base):
    adata = cells.copy()
    sc.pp.normalize_total(adata, target_sum=1e6)
    if base is not None:
        sc.pp.log1p(adata, base=base)
    assert cc.metrics.ari(fit(adata).obs["dacal"], fitted.obs["dacal"]) == 1


def test_tpm_and_fractional_counts_find_the_types():
    cells, rng = simulate(n_cells=1500, n_genes=1000), np.random.default_rng(0)
    rates = cells.X.toarray() / rng.lognormal(0, 0.7, cells.n_vars)
    fractional = cells.X.toarray() * rng.uniform(0.7, 1, cells.shape)
    for values in (1e6 * rates / rates.sum(axis=1, keepdims=True), fractional):
        assert ari(fit(ad.AnnData(values, obs=cells.obs))) > 0.95


def test_counts_are_reached_in_a_layer_in_raw_and_in_a_mudata(cells, fitted):
    scaled = ad.AnnData(-np.ones(cells.shape), obs=cells.obs, var=cells.var, layers={"counts": cells.X})
    assert_same(fit(scaled, layer="counts"), fitted)
    scaled.raw = cells
    assert_same(fit(scaled[:, :10], use_raw=True), fitted)
    mdata = fit(md.MuData({"gex": cells.copy()}), mod="gex")
    assert_same(mdata["gex"], fitted)
    assert list(mdata.obs["gex:dacal"]) == list(fitted.obs["dacal"])


def test_only_a_named_gene_selection_is_used(cells, fitted):
    adata = cells.copy()
    adata.var["highly_variable"] = np.arange(adata.n_vars) < 200
    assert_same(fit(adata), fitted)
    modelled = fit(adata, mask_var="highly_variable").uns["dacal"]["model"]["projection"]["modelled"]
    np.testing.assert_array_equal(modelled, adata.var["highly_variable"])


def test_the_seed_alone_decides_the_result_and_global_state_is_spared(cells, fitted):
    def states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()  # noqa: NPY002

    torch.rand(3)
    before = states()
    with torch.no_grad():
        assert_same(fit(cells), fitted)
    assert states() == before
    assert not np.array_equal(fit(cells, rng=1).obsm["X_dacal"], fitted.obsm["X_dacal"])


def test_results_survive_a_file_and_feed_scanpy(fitted, tmp_path):
    fitted.write(tmp_path / "cells.h5ad")
    saved = ad.read_h5ad(tmp_path / "cells.h5ad")
    assert_same(saved, fitted)
    sc.pp.neighbors(saved, use_rep="X_dacal", transformer="sklearn")
    rows, columns = saved.obsp["distances"].nonzero()
    assert np.mean(saved.obs["cell_type"].to_numpy()[rows] == saved.obs["cell_type"].to_numpy()[columns]) > 0.95
    sc.pp.log1p(saved)
    sc.tl.rank_genes_groups(saved, "dacal")
    assert saved.uns["rank_genes_groups"]["names"].dtype.names == ("0", "1", "2", "3")


def with_value(value):
    def change(adata):
        adata.X.data[-1] = value

    return change


def with_matrix(make):
    return lambda adata: setattr(adata, "X", make(adata.shape))


def with_batches(values):
    return lambda adata: adata.obs.insert(0, "run", values)


@pytest.mark.parametrize(
    ("change", "options", "error", "words"),
    [
        (with_value(-1), {}, ValueError, "negative values.*layer="),
        (with_value(np.inf), {}, ValueError, "infinite"),
        (with_value(np.nan), {}, ValueError, "NaN"),
        (with_matrix(np.zeros), {}, ValueError, "only zeros"),
        (with_matrix(np.ones), {}, ValueError, "same expression"),
        (with_batches([None, None, *"ab" * 299]), {"batch_key": ["batch", "run"]}, ValueError, "'run'.* 2 cells"),
        (with_batches(range(600)), {"batch_key": "run"}, ValueError, "600 batches"),
        (None, {"batch_key": "donor"}, KeyError, "donor"),
        (None, {"covariates": ["age"]}, KeyError, "age.*covariates"),
        (None, {"covariates": "batch"}, TypeError, "batch_key"),
        (with_batches([np.nan, *range(599)]), {"covariates": "run"}, ValueError, "'run' is missing for 1 cells"),
        (None, {"restrict_to": ("batch", ["z"])}, KeyError, "no label 'z'"),
        (None, {"restrict_to": "batch"}, ValueError, "a column and its labels"),
        (None, {"key_added": "cell_type"}, ValueError, "did not write"),
        (None, {"layer": "counts"}, KeyError, "counts"),
        (None, {"use_raw": True}, ValueError, "raw"),
        (None, {"preset": "fast"}, ValueError, "preset"),
        (None, {"device": "cuda:99"}, ValueError, "no such GPU"),
        (None, {"hidden_sizes": 64}, ValueError, "must list"),
        (None, {"rng": -1}, ValueError, "`rng`"),
        (None, {"correction": -1}, ValueError, "correction"),
        (None, {"n_clusters": 500}, ValueError, "n_clusters=500"),
        (None, {"learning_rate": 1e20}, ValueError, "stopped being finite.*learning_rate"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(cells, change, options, error, words):
    adata = cells.copy()
    adata.X = adata.X.astype(np.float32)
    if change is not None:
        change(adata)
    before = repr(adata)
    with pytest.raises(error, match=words):
        fit(adata, copy=False, **options)
    assert repr(adata) == before


def test_too_few_cells_and_a_missing_modality_are_refused(cells):
    with pytest.raises(ValueError, match="only 9 cells"):
        fit(cells[:9])
    with pytest.raises(KeyError, match="no modality 'rna'"):
        fit(md.MuData({"gex": cells.copy()}))


def test_an_interrupt_in_the_last_pass_writes_nothing(cells, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("cellclone._models.dacal.model.predict", interrupt)
    adata = cells.copy()
    with pytest.raises(KeyboardInterrupt):
        fit(adata, copy=False)
    assert repr(adata) == repr(cells)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("options", [{}, {"preset": "paper", "max_epochs": 50}])
def test_a_model_from_a_gpu_gives_the_same_values_on_a_cpu(cells, options):
    result = fit(cells, device="cuda", **options)
    decoded = [cc.tl.corrected_expression(result, device=device, copy=True) for device in ("cuda", "cpu")]
    np.testing.assert_allclose(*(sparse.csr_array(a.layers["dacal_corrected"]).toarray() for a in decoded), atol=1e-2)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_gpu_finds_the_types_and_repeats_itself(cells):
    result = fit(cells, device="cuda")
    assert ari(result) > 0.97
    assert_same(fit(cells, device="cuda"), result)
