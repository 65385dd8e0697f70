from copy import deepcopy
from pathlib import Path

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
import torch

import cellclone as cc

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


def test_b_cells_are_flagged_although_they_are_less_distinct_than_a_protocol(real):
    cells, without = real("rna/pbmc_kang_donors")[::2], "B cells"
    reference, query, truth = split(cells, cells.obs["batch"].mode()[0], without)
    flagged = mapped(query, reference).obs["dacal_novel"]
    assert flagged[truth == without].mean() > 0.8
    assert flagged[truth != without].mean() < 0.1


@pytest.mark.parametrize(
    ("name", "without"),
    [("pbmc_kang_donors", "CD14+ Monocytes"), ("pbmc_kang_ifnb", "CD14 Mono"), ("pbmc_zheng_sorted", "CD19+ B")],
)
def test_a_type_is_flagged_although_the_reference_keeps_a_close_relative(real, name, without):
    cells = real(f"rna/{name}")[::2].copy()
    if cells.obs["batch"].nunique() == 1:
        cells.obs["batch"] = pd.Categorical(np.arange(cells.n_obs) % 3)
    reference, query, truth = split(cells, cells.obs["batch"].mode()[0], without)
    for seed in range(2):
        flagged = mapped(query, reference, rng=seed).obs["dacal_novel"]
        assert flagged[truth == without].mean() > 0.8
        assert flagged[truth != without].mean() < 0.1


def test_a_state_that_the_reference_holds_within_a_subtype_is_known(real):
    """These two donors have few naive T cells, and the others have many."""
    cells = real("rna/pbmc_kang_donors")
    is_known = cells.obs["batch"].isin(["donor101", "donor1015"]).to_numpy()
    reference, query = cells[is_known].copy(), cells[~is_known][::3].copy()
    truth = query.obs.pop("cell_type")
    for seed in range(3):
        cc.tl.dacal(reference, batch_key="batch", rng=seed)
        flagged = mapped(query, reference, batch_key="batch", rng=seed).obs["dacal_novel"]
        assert flagged[truth == "CD4 T cells"].mean() < 0.2


def test_a_type_that_is_rare_in_the_reference_and_common_in_the_query_is_known(cells):
    is_kind, is_new = (cells.obs["cell_type"] == "type_0").to_numpy(), (cells.obs["batch"] == "batch_2").to_numpy()
    reference, query, truth = split(cells[is_new | ~is_kind | (np.cumsum(is_kind & ~is_new) <= 30)], "batch_2")
    result = mapped(query, reference)
    assert accuracy(result, truth) > 0.98
    assert result.obs["dacal_novel"].mean() < 0.02


def test_a_new_type_is_flagged_beyond_the_sample_that_is_clustered(cells, monkeypatch):
    reference, query, truth = split(cells, "batch_2", "type_1")
    monkeypatch.setattr("cellclone._models.dacal.query.LANDMARKS", 150)
    flagged = mapped(query, reference).obs["dacal_novel"]
    assert (flagged == (truth == "type_1")).mean() > 0.98


@pytest.mark.parametrize(
    ("known", "other"), [("pancreas_multi", "pbmc_10x_chem"), ("pbmc_kang_ifnb", "cell_lines_hashed")]
)
def test_a_real_tissue_is_novel_in_another(real, known, other):
    reference, cells = real(f"rna/{known}")[::2].copy(), real(f"rna/{other}")[::2]
    for seed in range(6):
        cc.tl.dacal(reference, batch_key="batch", rng=seed)
        assert mapped(ad.AnnData(cells.X, var=cells.var), reference, rng=seed).obs["dacal_novel"].mean() > 0.9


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
    with pytest.raises(ValueError, match=r"9\d% of the model's genes are missing"):
        mapped(query[:, :20], reference)


def test_the_order_of_the_querys_genes_changes_nothing(case):
    reference, query, _ = case
    shuffled = query[:, np.random.default_rng(0).permutation(query.n_vars)].copy()
    results = mapped(shuffled, reference), mapped(query, reference)
    np.testing.assert_allclose(*(result.obsm["X_dacal"] for result in results), atol=1e-3)
    assert results[0].obs["dacal_novel"].equals(results[1].obs["dacal_novel"])


def test_a_panel_is_mapped(case):
    reference, query, truth = case
    result = mapped(query[:, :200], reference)
    assert accuracy(result, truth) > 0.95
    assert result.obs["dacal_novel"].mean() < 0.05


@pytest.mark.parametrize("n_cells", [20, 400])
def test_padding_counts_as_missing_genes(case, n_cells):
    reference, query, truth = case
    kept = np.random.default_rng(0).random(query.n_vars) > 0.3
    padded = ad.AnnData(query.X[:n_cells].toarray() * kept, query.obs[:n_cells], query.var)
    result = mapped(padded, reference)
    assert result.uns["dacal_mapping"]["missing_share"] == pytest.approx(1 - kept.mean(), abs=0.1)
    assert accuracy(result, truth) > 0.94
    assert result.obs["dacal_novel"].mean() < 0.06


@pytest.mark.parametrize("n_cells", [1, 2, 7, 29, 31])
def test_a_few_cells_get_their_labels_and_their_zeros_are_no_padding(case, n_cells):
    reference, query, truth = case
    result = mapped(query[:n_cells], reference)
    assert accuracy(result, truth) == 1
    assert not result.obs["dacal_novel"].any()
    assert result.uns["dacal_mapping"]["missing_share"] == 0


@pytest.mark.parametrize(("n_cells", "seed"), [(5, 0), (300, 1), (300, 2)])
def test_another_tissue_is_novel_and_claims_no_probability(case, n_cells, seed):
    other = cc.datasets.simulate_batches(n_cells=300, n_types=3, n_batches=1, n_genes=800, rng=seed + 1)[:n_cells]
    obs = mapped(ad.AnnData(other.X, var=other.var), case[0], rng=seed).obs
    assert obs["dacal_novel"].mean() > 0.9
    assert not obs.loc[obs["dacal_novel"], ["cell_type_probability", "dacal_confidence"]].to_numpy().any()


def test_blood_is_novel_in_a_pancreas_that_has_macrophages(real):
    reference, blood = real("rna/pancreas_multi")[::2].copy(), real("rna/pbmc_kang_ifnb")[::3]
    for seed in range(2):
        cc.tl.dacal(reference, batch_key="batch", rng=seed)
        assert mapped(ad.AnnData(blood.X, var=blood.var), reference, rng=seed).obs["dacal_novel"].mean() > 0.9


def test_another_tissue_is_novel_on_a_few_shallow_genes(real):
    reference, liver = real("rna/cortex_snare_chen")[::3].copy(), real("rna/liver_muris_senis")
    for seed in range(3):
        cc.tl.dacal(reference, batch_key="batch", rng=seed)
        assert mapped(ad.AnnData(liver.X, var=liver.var), reference, rng=seed).obs["dacal_novel"].mean() > 0.9


def test_a_few_known_cells_are_not_novel_beside_tiny_subtypes(real):
    cells = real("rna/marrow_van_galen")[::3]
    reference, query, _ = split(cells, cells.obs["batch"].mode()[0])
    flagged = [mapped(query[start : start + 5], reference).obs["dacal_novel"].mean() for start in range(0, 50, 5)]
    assert np.mean(flagged) < 0.15


def test_a_reference_of_one_type_knows_it_and_no_other(cells):
    is_known = (cells.obs["cell_type"] == "type_0").to_numpy()
    reference, query, truth = split(cells[is_known | (cells.obs["batch"] == "batch_2")], "batch_2")
    for part in (query, query[truth == "type_0"], query[truth == "type_1"]):
        obs = mapped(part, reference).obs
        assert (obs["dacal_novel"] == (truth[obs.index] != "type_0")).mean() > 0.95


def test_sorted_cells_of_another_protocol_are_labelled_as_within_their_sample(real):
    cells = real("rna/pancreas_multi")
    is_old = (cells.obs["study"] == "Baron").to_numpy()
    reference, query = cells[is_old][::2].copy(), cells[~is_old].copy()
    truth = query.obs.pop("cell_type").astype(str)
    cc.tl.dacal(reference, batch_key="batch")
    for kind in ("gamma", "beta", "delta"):
        result = mapped(query[truth == kind], reference, batch_key="batch")
        assert accuracy(result, truth) > 0.95
        assert result.obs["dacal_novel"].mean() < 0.1


def test_probabilities_are_calibrated_on_real_blood(real):
    reference, query, truth = split(real("rna/pbmc_10x_chem"), "5p")
    obs = mapped(query, reference).obs
    stated, right = obs["cell_type_probability"], obs["cell_type"].astype(str) == truth
    assert stated.mean() == pytest.approx(right.mean(), abs=0.05)
    assert right[stated > 0.9].mean() > 0.95 > 0.8 > right[stated < 0.7].mean()


@pytest.mark.parametrize("ids_in", ["reference", "query"])
def test_ids_match_symbols_also_in_a_reference_without_counts(cells, tmp_path, ids_in):
    def by_id(adata):
        adata.var["feature_name"] = adata.var_names
        adata.var_names = [f"ENSG{number:011d}.3" for number in range(adata.n_vars)]

    new = cells.obs["batch"] == "batch_2"
    parts = {"reference": cells[~new].copy(), "query": cells[new].copy()}
    truth = parts["query"].obs.pop("cell_type").astype(str)
    by_id(parts[ids_in])
    cc.tl.dacal(parts["reference"], batch_key="batch")
    cc.io.write_results(parts["reference"], tmp_path / "r.h5ad", counts=False)
    result = mapped(parts["query"][:, ::-1], ad.read_h5ad(tmp_path / "r.h5ad"))
    assert accuracy(result, truth) > 0.98
    assert result.uns["dacal_mapping"]["missing_share"] == 0


def test_unlabelled_cells_and_outliers_teach_nothing(case):
    reference, query, truth = case
    reference, lot = reference.copy(), np.random.default_rng(0).random(reference.n_obs)
    labels = reference.obs["cell_type"].astype(str).mask(lot < 0.5, "Unknown").mask(lot > 0.7, "debris")
    reference.obs["cell_type"] = labels.mask(reference.obs["cell_type"] == "type_1", "Unknown")
    reference.obs["dacal_outlier"] = lot > 0.7
    result = mapped(query, reference, unlabelled="Unknown")
    assert set(result.obs["cell_type"].cat.categories) == set(truth) - {"type_1"}
    assert accuracy(result[truth != "type_1"], truth) > 0.98
    stated = result.obs["cell_type_probability"].groupby(truth == "type_1").mean()
    assert stated[True] < 0.05 < 0.8 < stated[False]
    with pytest.raises(KeyError, match="unknown"):
        mapped(query, reference, unlabelled="unknown")
    with pytest.raises(ValueError, match="labels_key"):
        mapped(query, reference, labels_key=None, unlabelled="Unknown")


def test_the_labels_of_dna_cells_come_with_the_share_of_their_subclone():
    dna = cc.datasets.simulate_clones(n_cells=300, n_rna_cells=10, n_genes=200, bin_size=5_000_000)["dna"]
    reference, query = dna[::2].copy(), ad.AnnData(dna.X[1::2], var=dna.var)
    cc.tl.scgal(reference)
    lot = np.random.default_rng(0).random(reference.n_obs)
    reference.obs["site"] = np.select([lot < 0.15, lot < 0.55], ["liver", "unknown"], "primary")
    obs = mapped(query, reference, key="scgal", labels_key="site", unlabelled="unknown").obs
    assert set(obs["site"].cat.categories) == {"liver", "primary"}
    assert obs["site_probability"][~obs["scgal_outlier"]].mean() == pytest.approx(0.75, abs=0.1)


def test_the_querys_own_annotation_is_kept(case):
    reference, query, truth = case
    query = query.copy()
    query.obs["cell_type"] = "mine"
    with pytest.warns(UserWarning, match="dacal_cell_type"):
        obs = mapped(query, reference).obs
    assert set(obs["cell_type"]) == {"mine"}
    assert (obs["dacal_cell_type"] == truth).mean() > 0.98
    assert "dacal_cell_type_probability" in obs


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
