import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest

import cellclone as cc

RESULTS = ["dacal", "dacal_subtype", "dacal_confidence", "dacal_outlier"]


@pytest.fixture(scope="module")
def cells():
    return cc.datasets.simulate_batches(n_cells=600, n_types=5, n_genes=600, n_specific_types=0)


@pytest.fixture(scope="module")
def fitted(cells):
    return cc.tl.dacal(cells, batch_key="batch", copy=True)


@pytest.mark.parametrize("n_clusters", [1, 2, 14])
def test_a_new_cut_is_that_of_a_fit_with_n_clusters_and_can_be_undone(cells, fitted, n_clusters):
    result = cc.tl.recut(fitted, n_clusters, copy=True)
    expected = cc.tl.dacal(cells, batch_key="batch", n_clusters=n_clusters, copy=True)
    assert result.obs["dacal"].nunique() == n_clusters
    pd.testing.assert_frame_equal(result.obs[RESULTS], expected.obs[RESULTS])
    pd.testing.assert_frame_equal(result.uns["dacal"]["composition"], expected.uns["dacal"]["composition"])
    np.testing.assert_array_equal(result.obsm["X_dacal"], fitted.obsm["X_dacal"])
    cc.tl.recut(result, fitted.obs["dacal"].nunique())
    pd.testing.assert_frame_equal(result.obs[RESULTS], fitted.obs[RESULTS])


def test_a_saved_reference_without_counts_is_cut_and_maps_to_the_new_labels(cells, fitted, tmp_path):
    cc.io.write_results(fitted, tmp_path / "reference.h5ad", counts=False)
    reference = ad.read_h5ad(tmp_path / "reference.h5ad")
    cc.tl.recut(reference, 2)
    query = cc.tl.map_query(cells, reference, batch_key="batch", copy=True)
    assert (query.obs["dacal"] == reference.obs["dacal"]).mean() > 0.99


def test_a_mudata_is_cut_in_the_modality_of_the_fit(cells, fitted):
    mdata = md.MuData({"other": cells.copy(), "gex": fitted.copy()})
    cc.tl.recut(mdata, 2)
    assert set(mdata.obs["gex:dacal"]) == set(mdata["gex"].obs["dacal"]) == {"0", "1"}


@pytest.mark.parametrize(("n_clusters", "words"), [(0, "at least 1"), (None, "at least 1"), (400, "more than the")])
def test_an_impossible_cut_is_refused_and_changes_nothing(fitted, n_clusters, words):
    adata = fitted.copy()
    with pytest.raises(ValueError, match=words):
        cc.tl.recut(adata, n_clusters)
    pd.testing.assert_frame_equal(adata.obs, fitted.obs)


def test_restrict_to_clusters_some_types_again_and_leaves_the_rest(fitted, tmp_path):
    adata = cc.tl.recut(fitted, 2, copy=True)
    cc.tl.dacal(adata, batch_key="batch", restrict_to=("dacal", ["0"]))
    inside = (adata.obs["dacal"] == "0").to_numpy()
    assert cc.metrics.ari(adata.obs["cell_type"][inside], adata.obs["dacal_R"][inside]) > 0.95
    assert {"0,0", "0,1"} <= set(adata.obs["dacal_R"][inside])
    assert set(adata.obs["dacal_R"][~inside]) == {"1"}
    np.testing.assert_array_equal(np.isfinite(adata.obsm["X_dacal_R"]).all(axis=1), inside)

    adata.write(tmp_path / "cells.h5ad")
    saved = ad.read_h5ad(tmp_path / "cells.h5ad")
    cc.tl.recut(saved, 1, key="dacal_R")
    assert list(saved.obs["dacal_R"]) == list(np.where(inside, "0,0", "1"))
