from copy import deepcopy
from pathlib import Path

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest

import cellclone as cc

torch = pytest.importorskip("torch")
STORED = Path(__file__).parents[1] / "data"


def split(adata, batch, without=None):
    """Return a fitted reference, the query without labels, and the query's labels."""
    new = adata.obs["batch"] == batch
    reference, query = adata[~new & (adata.obs["cell_type"] != without)].copy(), adata[new].copy()
    cc.tl.dacal(reference, batch_key="batch")
    return reference, query, query.obs.pop("cell_type").astype(str)


def mapped(query, reference, **options):
    return cc.tl.map_query(query, reference, **{"labels_key": "cell_type", "copy": True} | options)


def accuracy(query, truth):
    return (query.obs["cell_type"].astype(str) == truth[query.obs_names]).mean()


@pytest.fixture(scope="module")
def cells():
    return cc.datasets.simulate_batches(n_cells=1200, n_types=5, n_genes=800, n_specific_types=0, rarest_share=0.1)


@pytest.fixture(scope="module")
def case(cells):
    return split(cells, "batch_2")


def test_a_new_batch_gets_the_references_labels_and_mixes_with_it(case):
    reference, query, truth = case
    before = reference.copy()
    result = mapped(query, reference)
    assert accuracy(result, truth) > 0.98
    assert result.obs["dacal_novel"].mean() < 0.02
    both = ad.concat([reference, result], label="part")
    assert cc.metrics.ari(both.obs["cell_type"], both.obs["dacal"]) > 0.97
    assert cc.metrics.batch_mixing(both.obsm["X_dacal"], both.obs["part"], both.obs["cell_type"]) > 0.85
    pd.testing.assert_frame_equal(reference.obs, before.obs)
    np.testing.assert_equal(reference.uns["dacal"]["model"], before.uns["dacal"]["model"])


@pytest.mark.parametrize("without", ["type_0", "type_3"])
def test_a_type_that_the_reference_lacks_is_flagged(cells, without):
    reference, query, truth = split(cells, "batch_2", without)
    flagged = mapped(query, reference).obs["dacal_novel"]
    assert flagged[truth == without].mean() > 0.9
    assert flagged[truth != without].mean() < 0.03


def test_a_real_donor_is_labelled_and_its_commonest_type_is_flagged_as_new(real):
    reference, query, truth = split(real("rna/pancreas_multi"), "Baron_human1", "beta")
    result = mapped(query, reference)
    assert accuracy(result[truth != "beta"], truth) > 0.88
    assert result.obs["dacal_novel"][truth == "beta"].mean() > 0.8
    assert result.obs["dacal_novel"][truth != "beta"].mean() < 0.05


def test_a_query_of_one_type_is_not_spread_over_the_reference(case):
    reference, query, truth = case
    result = mapped(query[truth == "type_1"], reference)
    assert accuracy(result, truth) > 0.95
    assert result.obs["dacal_novel"].mean() < 0.05


def test_genes_are_matched_by_name_and_the_missing_share_is_reported(case):
    reference, query, truth = case
    kept = np.random.default_rng(0).permutation(query.n_vars)[:560]
    result = mapped(query[:, kept], reference)
    assert accuracy(result, truth) > 0.97
    assert result.uns["dacal_mapping"]["missing_share"] == pytest.approx(0.3, abs=0.02)
    with pytest.raises(ValueError, match=r"7\d% of the model's genes are missing"):
        mapped(query[:, :200], reference)


def test_the_querys_own_annotation_is_kept(case):
    reference, query, truth = case
    query = query.copy()
    query.obs["cell_type"] = "mine"
    with pytest.warns(UserWarning, match="dacal_cell_type"):
        obs = mapped(query, reference).obs
    assert set(obs["cell_type"]) == {"mine"}
    assert (obs["dacal_cell_type"] == truth).mean() > 0.98


@pytest.mark.parametrize(
    ("name", "read"), [("r.h5ad", ad.read_h5ad), ("r.zarr", ad.read_zarr), ("r.h5mu", md.read_h5mu)]
)
def test_a_reference_saved_without_counts_maps_alike(case, tmp_path, name, read):
    reference, query, _ = case
    data = md.MuData({"rna": reference.copy()}) if name == "r.h5mu" else reference
    cc.io.write_results(data, tmp_path / name, counts=False)
    pd.testing.assert_frame_equal(mapped(query, read(tmp_path / name)).obs, mapped(query, reference).obs)


@pytest.mark.parametrize("key", ["dacal", "paper"])
def test_a_model_of_format_version_1_still_works(key):
    """The file holds simulated cells with a fit of each preset, and the expression that each decoded."""
    reference = ad.read_h5ad(STORED / "dacal_format_1.h5ad")
    assert reference.uns[key]["format_version"] == 1
    decoded = cc.tl.corrected_expression(reference, key=key, copy=True).layers[f"{key}_corrected"]
    np.testing.assert_allclose(decoded[:10], reference.uns[f"{key}_decoded"], atol=1e-4)
    query = ad.AnnData(reference.X, obs=reference.obs[["batch"]], var=reference.var)
    result = mapped(query, reference, key=key, batch_key="batch")
    for column in (key, f"{key}_subtype"):
        assert (result.obs[column] == reference.obs[column]).mean() > 0.95
    cc.tl.recut(reference, 1, key=key)
    assert set(reference.obs[key]) == {"0"}
    cc.tl.recut(reference, 2, key=key)
    assert cc.metrics.ari(reference.obs[key], result.obs[key]) > 0.95
    assert reference.uns[key]["format_version"] == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: entry.pop("genes"),
        lambda entry: entry["model"]["features"].update(mean=np.zeros(3, np.float32)),
        lambda entry: entry["model"]["classifier"]["means"].fill(np.nan),
    ],
)
def test_a_damaged_model_of_format_version_1_is_refused(damage):
    reference = ad.read_h5ad(STORED / "dacal_format_1.h5ad")
    damage(reference.uns["dacal"])
    with pytest.raises(ValueError, match="damaged"):
        cc.tl.map_query(ad.AnnData(reference.X, var=reference.var), reference)


def test_running_out_of_memory_is_not_called_damage(case, monkeypatch):
    def exhaust(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr("cellclone._models.dacal.networks.Layers.__call__", exhaust)
    with pytest.raises(torch.OutOfMemoryError):
        mapped(case[1], case[0])


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda entry: entry.update(format_version=99), "format version 99"),
        (lambda entry: entry.pop("format_version"), "damaged"),
        (lambda entry: entry["model"].pop("genes"), "damaged"),
        (lambda entry: entry["model"]["decoder"]["layers"]["state"].popitem(), "damaged"),
        (lambda entry: entry["model"]["projection"]["features"].update(mean=np.zeros(3, np.float32)), "damaged"),
        (lambda entry: entry["model"]["landmarks"].fill(0), "damaged"),
    ],
)
def test_an_unknown_or_damaged_model_is_refused(case, damage, words):
    reference, query = deepcopy(case[:2])
    damage(reference.uns["dacal"])
    with pytest.raises(ValueError, match=words):
        cc.tl.map_query(query, reference)
    assert repr(query) == repr(case[1])


def test_a_reference_without_a_model_names_the_call_to_make(cells):
    with pytest.raises(KeyError, match=r"cc\.tl\.dacal"):
        cc.tl.map_query(cells.copy(), cells)
