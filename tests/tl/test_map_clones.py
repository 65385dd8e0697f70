from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import cellclone as cc

CELLS = cc.datasets.simulate_clones(n_cells=400, n_rna_cells=0, bin_size=1_000_000, normal_share=0.1)["dna"]


@pytest.fixture(scope="module")
def reference():
    """A fit of half of the cells, shared without its copy numbers."""
    fitted = cc.tl.scgal(CELLS[::2], copy=True)
    return ad.AnnData(obs=fitted.obs.rename(columns={"clone": "name"}), uns=fitted.uns)


@pytest.fixture
def query():
    return CELLS[1::2].copy()


def mapped(query, reference, **options):
    return cc.tl.map_query(query, reference, key="scgal", labels_key="name", copy=True, **options)


def assert_right(query):
    obs = query.obs
    assert obs["name"].tolist() == obs["clone"].tolist()
    assert obs["scgal_normal"].tolist() == (obs["clone"] == "normal").tolist()
    assert obs["scgal_novel"].mean() < 0.02


def test_new_cells_get_their_clones_and_the_reference_is_unchanged(query, reference):
    before = reference.copy()
    result = mapped(query, reference)
    assert_right(result)
    assert set(zip(result.obs["scgal"], result.obs["name"], strict=True)) == set(
        zip(reference.obs["scgal"], reference.obs["name"], strict=True)
    )
    assert result.uns["scgal_mapping"]["missing_share"] == 0
    pd.testing.assert_frame_equal(reference.obs, before.obs)
    np.testing.assert_equal(reference.uns["scgal"]["model"]["clones"], before.uns["scgal"]["model"]["clones"])


def test_the_fitted_cells_map_to_their_own_results():
    fitted = cc.tl.scgal(CELLS[:100], copy=True, max_epochs=2)
    again = cc.tl.map_query(fitted, fitted, key="scgal", copy=True)
    pd.testing.assert_frame_equal(again.obs[fitted.obs.columns], fitted.obs)
    np.testing.assert_array_equal(again.obsm["X_scgal"], fitted.obsm["X_scgal"])


@pytest.mark.parametrize("n_cells", [1, 4, 6])
def test_a_few_cells_can_be_mapped(query, reference, n_cells):
    assert_right(mapped(query[:n_cells], reference))


def test_bins_are_matched_by_position(query, reference):
    var = query.var.assign(chromosome="chr" + query.var["chromosome"].astype(str))
    halves = pd.concat([var.assign(end=var["start"] + 99), var.assign(start=var["start"] + 100)], ignore_index=True)
    finer = ad.AnnData(np.tile(query.X, 2), obs=query.obs, var=halves.rename(index=str))
    assert_right(mapped(finer[:, ::-1], reference))
    assert_right(mapped(cc.pp.rebin(query, bin_size=3_000_000), reference))


def test_bins_without_coordinates_are_matched_by_name(query, reference):
    query.var = query.var[[]]
    assert_right(mapped(query[:, ::-1], reference))


def test_a_missing_part_of_the_genome_is_reported_and_too_much_is_refused(query, reference):
    kept = ~query.var["chromosome"].isin(["1", "2"])
    with pytest.warns(UserWarning, match="missing 16%"):
        result = mapped(query[:, kept], reference)
    assert result.uns["scgal_mapping"]["missing_share"] == pytest.approx(1 - kept.mean(), abs=0.005)
    assert (result.obs["name"].astype(str) == result.obs["clone"].astype(str)).mean() > 0.98
    with pytest.raises(ValueError, match="missing 84%"):
        mapped(query[:, ~kept], reference)


def test_a_clone_that_the_reference_lacks_is_novel(query):
    partial = cc.tl.scgal(CELLS[::2][CELLS.obs["clone"][::2] != "B"], copy=True, max_epochs=2)
    cc.tl.map_query(query, partial, key="scgal")
    assert query.obs["scgal_novel"].tolist() == (query.obs["clone"] == "B").tolist()


def test_labels_are_mapped_by_their_present_names(query, reference):
    renamed = reference.copy()
    cc.tl.relabel(renamed, {"0": "major", "1": "minor", "2": "minor"}, key="scgal")
    before, after = (mapped(query, fitted).obs["scgal"] for fitted in (reference, renamed))
    assert after.tolist() == before.astype(str).replace({"0": "major", "1": "minor", "2": "minor"}).tolist()


def test_a_new_clone_beyond_the_sample_of_a_large_query_is_novel_on_every_seed(query, monkeypatch):
    monkeypatch.setattr("cellclone._models.scgal.query.MOST_CELLS", 100)
    partial = cc.tl.scgal(CELLS[::2][CELLS.obs["clone"][::2] != "B"], copy=True, max_epochs=2)
    results = [cc.tl.map_query(query, partial, key="scgal", rng=seed, copy=True) for seed in range(2)]
    assert len({result.uns["scgal_mapping"]["params"]["seed"] for result in results}) == 2
    assert all(result.obs["scgal_novel"].equals(query.obs["clone"] == "B") for result in results)


def test_another_tumour_is_novel_throughout(reference):
    other = cc.datasets.simulate_clones(n_cells=40, n_rna_cells=0, bin_size=1_000_000, rng=1)["dna"]
    assert mapped(other, reference).obs["scgal_novel"].all()


def test_a_doubled_cell_is_an_outlier_of_its_clone(query, reference):
    cells = np.flatnonzero(query.obs["clone"] != "normal")[:3]
    query.X[cells] *= 2
    result = mapped(query, reference)
    assert_right(result)
    assert result.obs["scgal_outlier"].iloc[cells].all()


def test_another_build_and_bad_values_are_refused(query, reference):
    query.uns["genome"] = "GRCh37"
    assert_right(mapped(query, reference))
    query.uns["genome"] = "hg38"
    with pytest.raises(ValueError, match="genome 'hg38'"):
        cc.tl.map_query(query, reference, key="scgal")
    query.X = -1.0 * query.X
    with pytest.raises(ValueError, match="negative values"):
        cc.tl.map_query(query, reference, key="scgal")
    assert "scgal" not in query.obs


def arrays_of(model, path=()):
    for name, value in model.items():
        if isinstance(value, dict):
            yield from arrays_of(value, (*path, name))
        elif np.ndim(value):
            yield *path, name


@pytest.mark.parametrize("damage", ["lost", "cut short", "not finite"])
def test_damage_to_any_array_of_the_model_is_recognised(query, reference, damage):
    model, query = reference.uns["scgal"]["model"], query[:3].copy()
    paths, unnoticed = list(arrays_of(model)), []
    assert len(paths) > 30
    for *parents, name in paths:
        damaged = reference.copy()
        holder = damaged.uns["scgal"]["model"]
        for parent in parents:
            holder = holder[parent]
        value = holder.pop(name)
        if damage != "lost":
            holder[name] = value[:-1] if damage == "cut short" else np.full(np.shape(value), np.nan)
        try:
            cc.tl.map_query(query, damaged, key="scgal", copy=True)
            unnoticed.append(name)
        except ValueError as error:
            unnoticed += [] if "damaged" in str(error) else [name]
    assert unnoticed == []


def test_a_file_of_the_first_format_still_places_cells():
    """The file is never made again. Its model was fitted to other cells of this tumour."""
    saved = ad.read_h5ad(Path(__file__).parents[1] / "data" / "scgal_format_1.h5ad")
    assert saved.uns["scgal"]["format_version"] == 1
    again = cc.tl.map_query(saved, saved, key="scgal", copy=True)
    assert again.obs["scgal"].tolist() == saved.obs["scgal"].tolist()
    np.testing.assert_allclose(again.obsm["X_scgal"], saved.obsm["X_scgal"], atol=1e-4)

    tumour = {"n_clones": 3, "n_rna_cells": 0, "bin_size": 10_000_000, "normal_share": 0.1}
    assert_right(mapped(cc.datasets.simulate_clones(n_cells=100, **tumour)["dna"], saved))


def test_a_model_of_a_later_format_is_refused(query, reference):
    later = reference.copy()
    later.uns["scgal"]["format_version"] = 99
    with pytest.raises(ValueError, match="format version 99"):
        mapped(query, later)


def test_the_stored_names_are_those_of_the_format(reference):
    def names(model, prefix=""):
        for name, value in model.items():
            yield from names(value, f"{prefix}{name}/") if isinstance(value, dict) else [prefix + name]

    expected = {
        "bins": "names chromosome start end",
        "clones": "clone_of_subclone profiles dissent error_rates short_runs",
        "clones/counts": "sizes yes known",
        "clones/features": "site level weight",
        "clones/features/sites": "segment_starts breakpoint_windows breakpoint_signs n_tracks",
        "clones/features/sites/windows": "of_bin chromosome length autosomal smoothing",
        "clones/thresholds": "min_cells min_divergence major_fraction crowding ample_divergence cells_of_errors "
        "subclone_divergence chance_evidence recurrent_error temperature temperature_shape private_event "
        "rounding_cost most_halved outlier_margin rna_support",
        "encoder": "sizes",
        "encoder/inputs": "columns mean scale",
    }
    found = {name for name in names(reference.uns["scgal"]["model"]) if not name.startswith("encoder/weights/")}
    assert found == {f"{group}/{name}" for group, listed in expected.items() for name in listed.split()}
