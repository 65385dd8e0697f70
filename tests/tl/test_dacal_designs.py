"""Designs and inputs as studies really have them."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cellclone as cc

SEEDS = range(2)


def simulate(**options):
    sizes = {"n_cells": 600, "n_types": 4, "n_genes": 600, "n_specific_types": 0}
    return cc.datasets.simulate_batches(**sizes | options)


def fit(adata, **options):
    return cc.tl.dacal(adata, **{"batch_key": "batch", "copy": True, "device": "cpu"} | options)


def ari(adata):
    return cc.metrics.ari(adata.obs["cell_type"], adata.obs["dacal"])


@pytest.fixture(scope="module")
def cells():
    return simulate()


@pytest.fixture(scope="module")
def fitted(cells):
    return fit(cells)


@pytest.mark.parametrize("seed", SEEDS)
def test_sorted_lineages_in_lanes_of_their_own_stay_apart(real, seed):
    adata = real("rna/pbmc_zheng_sorted")
    obs = fit(adata, batch_key="cell_type", rng=seed).obs
    assert pd.crosstab(obs["dacal"], obs["coarse"]).max(axis=1).sum() > 0.93 * len(obs)


@pytest.mark.parametrize("line", ["H2228", "HCC827"])
def test_one_cell_line_from_several_protocols_is_one_type(real, line):
    adata = real("rna/cellbench_3tech")
    assert fit(adata[adata.obs["cell_type"] == line]).obs["dacal"].value_counts(normalize=True).iloc[0] > 0.9


@pytest.mark.parametrize("seed", SEEDS)
def test_two_batch_columns_are_removed_as_separate_effects(seed):
    adata, rng = simulate(n_cells=900, n_types=2, rng=seed), np.random.default_rng(seed)
    donors = rng.integers(12, size=adata.n_obs)
    adata.X = rng.binomial(adata.X.toarray().astype(int), rng.uniform(0.3, 1, (12, adata.n_vars))[donors])
    adata.obs["donor"] = donors.astype(str)
    result = fit(adata, batch_key=["donor", "batch"], rng=seed)
    assert ari(result) > 0.97
    for column in ("donor", "batch"):
        assert cc.metrics.batch_mixing(result.obsm["X_dacal"], result.obs[column], result.obs["cell_type"]) > 0.8


@pytest.mark.parametrize("seed", SEEDS)
def test_a_covariate_does_not_split_types(seed):
    adata, rng = simulate(n_types=2, rng=seed), np.random.default_rng(seed)
    adata.obs["stress"] = rng.beta(0.2, 0.2, adata.n_obs)
    adata.X = adata.X.toarray() + rng.poisson(np.outer(adata.obs["stress"], 20 * (rng.random(adata.n_vars) < 0.1)))
    assert ari(fit(adata)) < 0.8
    assert ari(fit(adata, covariates="stress")) > 0.95


def test_genes_that_a_batch_was_padded_with_are_missing_and_not_zero(cells):
    first = (cells.obs["batch"] == "batch_0").to_numpy()
    parts = [cells[first, 150:], cells[~first, :450]]
    inner, outer = fit(ad.concat(parts)), fit(ad.concat(parts, join="outer"))
    assert cc.metrics.ari(inner.obs["dacal"], outer.obs["dacal"]) > 0.99
    assert set(outer.uns["dacal"]["model"]["genes"]) <= set(cells.var_names[150:450]) | set(
        cells.var_names[cells.X.sum(axis=0).A1 < 20]
    )


def test_batches_with_no_gene_in_common_are_refused(cells):
    first = (cells.obs["batch"] == "batch_0").to_numpy()
    with pytest.raises(ValueError, match="same kind of gene names"):
        fit(ad.concat([cells[first, :300], cells[~first, 300:]], join="outer"))


def logged(counts, total, base):
    return np.log1p(counts / counts.sum(axis=1, keepdims=True) * total) / np.log(base)


def test_each_batch_may_have_a_scale_of_its_own(cells, fitted):
    values, codes = cells.X.toarray().astype(float), cells.obs["batch"].cat.codes
    values[codes == 1], values[codes == 2] = logged(values[codes == 1], 1e6, 2), logged(values[codes == 2], 1e4, np.e)
    result = fit(ad.AnnData(values, cells.obs, cells.var))
    np.testing.assert_allclose(result.obsm["X_dacal"], fitted.obsm["X_dacal"], atol=1e-3)


@pytest.mark.parametrize("most_are_logged", [False, True])
def test_a_few_cells_on_another_scale_are_read_as_their_counts(cells, fitted, most_are_logged):
    counts, few = cells.X.toarray().astype(float), np.isin(np.arange(cells.n_obs), [1, 301, 599])[:, None]
    result = fit(ad.AnnData(np.where(few == most_are_logged, counts, logged(counts, 1e4, np.e)), cells.obs, cells.var))
    np.testing.assert_allclose(result.obsm["X_dacal"], fitted.obsm["X_dacal"], atol=1e-3)


def test_features_of_another_assay_are_not_genes(cells, fitted):
    proteins = np.random.default_rng(0).poisson(np.random.default_rng(1).lognormal(6, 2, (cells.n_obs, 5)))
    var = pd.DataFrame({"feature_types": ["Gene Expression"] * cells.n_vars + ["Antibody Capture"] * 5})
    result = fit(ad.AnnData(sparse.hstack([cells.X, proteins], format="csr"), cells.obs, var.rename(str)))
    np.testing.assert_array_equal(result.obsm["X_dacal"], fitted.obsm["X_dacal"])


@pytest.mark.filterwarnings("ignore:.*too few counts")
@pytest.mark.parametrize("max_cells", [20_000, 1500])
def test_empty_droplets_are_flagged_and_shape_nothing(cells, fitted, max_cells, monkeypatch):
    from cellclone._models.dacal.config import PRESETS, Config

    monkeypatch.setitem(PRESETS, "default", Config(max_cells=max_cells))
    rng, soup = np.random.default_rng(0), cells.X.sum(axis=0).A1
    counts = rng.multinomial(rng.integers(60, size=3000), soup / soup.sum(dtype=float))
    obs = pd.DataFrame({"batch": rng.choice(cells.obs["batch"].unique(), 3000)}).rename("empty_{}".format)
    result = fit(ad.concat([cells, ad.AnnData(sparse.csr_matrix(counts), obs, cells.var)]))
    assert list(result.obs["dacal_outlier"]) == [False] * cells.n_obs + [True] * 3000
    assert list(result.obs["dacal"][: cells.n_obs]) == list(fitted.obs["dacal"])
    assert result.obs["dacal"].notna().all()
    assert result.uns["dacal"]["composition"].to_numpy().sum() == cells.n_obs


@pytest.mark.filterwarnings("ignore:Observation names")
def test_the_order_and_the_repeats_of_cells_change_nothing(cells, fitted):
    rows = np.random.default_rng(0).permutation(np.tile(np.arange(cells.n_obs), 2))
    result = fit(cells[rows])
    np.testing.assert_allclose(result.obsm["X_dacal"], fitted.obsm["X_dacal"][rows], atol=1e-4)
    assert list(result.obs["dacal"]) == list(fitted.obs["dacal"].iloc[rows])


@pytest.mark.parametrize("seed", SEEDS)
def test_doublets_are_not_confident(seed):
    adata = simulate(n_batches=1, rng=seed)
    first, second = (adata.X[(adata.obs["cell_type"] == name).to_numpy()] for name in ("type_0", "type_1"))
    doublets = first[:8].multiply(1000 / first[:8].sum(axis=1)) + second[:8].multiply(1000 / second[:8].sum(axis=1))
    result = fit(ad.AnnData(sparse.vstack([adata.X, doublets.rint()], format="csr")), batch_key=None, rng=seed)
    assert result.obs["dacal_confidence"][:-8].median() > 0.95
    assert result.obs["dacal_confidence"][-8:].median() < 0.8


@pytest.mark.parametrize("names", [["2021/03/04", "", "_index"], ["a/b", "a-b", ".."], ["__x", "zarr.json", "c\\d"]])
def test_the_composition_can_be_saved_whatever_the_batches_are_named(cells, names, tmp_path):
    adata = cells.copy()
    adata.obs["batch"] = adata.obs["batch"].cat.rename_categories(names)
    result = fit(adata, max_epochs=1)
    result.write(tmp_path / "cells.h5ad")
    result.write_zarr(tmp_path / "cells.zarr")
    expected = pd.crosstab(result.obs["dacal"], result.obs["batch"]).to_numpy()
    for saved in (ad.read_h5ad(tmp_path / "cells.h5ad"), ad.read_zarr(tmp_path / "cells.zarr")):
        np.testing.assert_array_equal(saved.uns["dacal"]["composition"], expected)
