from pathlib import Path

import anndata as ad
import pandas as pd
import pytest

import cellclone as cc

CELLS = cc.datasets.simulate_clones(n_cells=160, n_rna_cells=0, bin_size=2_000_000, noisy_share=0.05)["dna"]


@pytest.fixture(scope="module")
def fitted():
    return cc.tl.scgal(CELLS, copy=True, max_epochs=1)


def recut(dna, count):
    dna = dna.copy()
    cc.tl.recut(dna, count, key="scgal")
    return dna


def test_a_new_cut_is_the_fit_with_that_count_and_maps_so(fitted):
    direct, again = cc.tl.scgal(CELLS, n_clones=2, copy=True, max_epochs=1), recut(fitted, 2)
    sound = ~direct.obs["scgal_outlier"]
    pd.testing.assert_frame_equal(again.obs[sound], direct.obs[sound])
    pd.testing.assert_frame_equal(again.uns["scgal"]["events"], direct.uns["scgal"]["events"])
    assert cc.tl.map_query(CELLS, again, key="scgal", copy=True).obs["scgal"][sound].equals(again.obs["scgal"][sound])
    pd.testing.assert_frame_equal(recut(again, 4).obs, fitted.obs)


def test_without_copy_numbers_no_stale_confidence_or_events_are_kept(fitted):
    again = recut(ad.AnnData(obs=fitted.obs, uns=fitted.uns), 2)
    assert again.obs["scgal"].equals(recut(fitted, 2).obs["scgal"])
    assert (again.obs["scgal_confidence"].isna().all(), again.uns["scgal"]["events"].empty) == (True, True)


def test_a_file_of_the_first_format_can_be_cut_again():
    saved = ad.read_h5ad(Path(__file__).parents[1] / "data" / "scgal_format_1.h5ad")
    again = recut(saved, 2)
    assert again.uns["scgal"]["format_version"] == 2
    assert pd.crosstab(saved.obs["scgal_normal"], again.obs["scgal"]).astype(bool).sum().tolist() == [1, 1]
    assert cc.tl.map_query(saved, again, key="scgal", copy=True).obs["scgal"].equals(again.obs["scgal"])


def test_more_clones_than_subclones_are_refused(fitted):
    with pytest.raises(ValueError, match="only 4 subclones"):
        recut(fitted, 5)
