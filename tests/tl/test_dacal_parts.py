"""The steps that decide DACAL's results, each against a known answer."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.cluster.hierarchy import is_monotonic, is_valid_linkage
from scipy.linalg import subspace_angles
from scipy.spatial.distance import cdist
from scipy.stats.contingency import association
from sklearn.neighbors import kneighbors_graph

import cellclone as cc
from cellclone._models.dacal.alignment import align
from cellclone._models.dacal.config import Config
from cellclone._models.dacal.consensus import Merger, consensus_linkage
from cellclone._models.dacal.counts import Counts, Design
from cellclone._models.dacal.factors import fit_factors
from cellclone._models.dacal.merging import Embedded, balanced_centre
from cellclone._models.dacal.mixture import fit_mixture, likeliest
from cellclone._models.dacal.neighbours import nearest, neighbour_graph
from cellclone._models.dacal.profiles import two_way_markers
from cellclone._models.dacal.rare_axes import with_rare_axes
from cellclone._models.hierarchy import count_above, cut


def blobs(types, rng, dim=10):
    """Return unit Gaussians whose means are 12 apart."""
    points = 12 / np.sqrt(2) * np.eye(dim)[types] + rng.normal(size=(len(types), dim))
    return (points - points.mean(axis=0)).astype(np.float32)


def embedded(types, batches, rng, islands=None):
    points = blobs(types, rng)
    rates = np.where(np.arange(100) // 10 == types[:, None], 16.0, 1.0)
    counts = Counts.of(sparse.csr_array(rng.poisson(rates), dtype=np.float32), Design.of_batches(batches))
    return Embedded(points, neighbour_graph(points), points, counts, islands)


def evidence(cells, labels):
    found = Merger(cells, labels).groups(labels).evidence(np.array([0]), np.array([1]))
    return {name: values[0] for name, values in found.items()}


def test_the_evidence_of_two_known_groups():
    types = np.repeat([0, 1], [1000, 3000])
    found = evidence(embedded(types, np.zeros(4000, int), np.random.default_rng(0)), types)
    assert found["chord"] == pytest.approx(2)
    assert np.expm1(found["log_gap"]) == pytest.approx(12, rel=0.05)
    assert np.exp(found["log_fraction"]) == pytest.approx(0.25)
    assert found["markers"] == pytest.approx(4, rel=0.05)
    assert found["separation"] == pytest.approx(12 / 3, rel=0.05)
    assert found["batch_association"] == 0


def test_a_state_that_only_adds_genes_has_no_markers_of_a_type():
    changes, errors = np.repeat([[4.0, 0, 0], [4, -1, 0]], 20, axis=1), np.zeros(60)
    assert two_way_markers(changes, errors).tolist() == [0, 2]
    assert two_way_markers(-changes, errors + 0.25) == pytest.approx([0, np.sqrt(3.5 * 0.5)])


@given(st.integers(1, 40), st.integers(1, 12), st.integers(0, 99))
def test_the_nearest_points_are_those_of_a_full_sort(n_points, count, seed):
    queries, points = np.split(np.random.default_rng(seed).normal(size=(7 + n_points, 3)), [7])
    assert nearest(queries, points, count).tolist() == cdist(queries, points).argsort()[:, :count].tolist()


def test_batches_speak_against_a_split_only_if_they_were_aligned():
    rng, types = np.random.default_rng(0), np.repeat([0, 1], 1000)
    batches = (rng.random(2000) < 0.2 + 0.6 * types).astype(int)
    expected = association(np.histogram2d(types, batches, 2)[0].astype(int)) ** 2
    assert evidence(embedded(types, batches, rng), types)["batch_association"] == pytest.approx(expected, abs=0.01)
    assert evidence(embedded(types, batches, rng, islands=batches), types)["batch_association"] == 0


@given(st.integers(2, 6), st.integers(0, 99))
def test_slices_of_one_type_merge_before_any_two_types(n_types, seed):
    rng = np.random.default_rng(seed)
    types = np.repeat(np.arange(n_types), rng.integers(60, 200, n_types))
    cells = embedded(types, np.zeros(len(types), int), rng)
    labels = 2 * types + (cells.points[:, -1] > 0)
    linkage, _ = Merger(cells, labels)(labels)
    assert is_valid_linkage(linkage)
    assert is_monotonic(linkage)
    assert cc.metrics.ari(types, cut(linkage, count_above(linkage, 0.5))[labels]) == 1


def test_the_consensus_height_is_the_mean_over_resamples():
    labels = np.repeat([0, 1], 5)
    linkages = [np.array([[0, 1, height, 2]]) for height in (0.2, 0.9, 0.7)]
    linkage = consensus_linkage([labels, 1 - labels, labels], linkages)
    np.testing.assert_allclose(linkage[:, 2], [0, 0, 0, 0, 0.6], atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_mixture_finds_weights_means_and_variance(seed):
    types = np.repeat([0, 1, 2], [600, 300, 100])
    points = blobs(types, np.random.default_rng(seed))
    gaussians = fit_mixture(points, 6, 1e-10, seed)
    type_of_component = gaussians.means[:, :3].argmax(axis=1)
    np.testing.assert_array_equal(type_of_component[likeliest(points, gaussians)], types)
    weights = np.bincount(type_of_component, np.exp(gaussians.log_weights))
    np.testing.assert_allclose(weights, [0.6, 0.3, 0.1], atol=0.01)
    np.testing.assert_allclose(gaussians.precisions, 1, atol=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_alignment_removes_a_shift_and_leaves_a_type_of_one_batch_alone(seed):
    rng = np.random.default_rng(seed)
    types, batches = np.repeat([0, 1, 2, 0, 1], 150), np.repeat([0, 1], [450, 300])
    clean = blobs(types, rng)
    points = clean + np.float32(4) * np.eye(10, dtype=np.float32)[-1] * batches[:, None].astype(np.float32)
    errors = points - align(points, batches, 1)(points, batches) - clean
    by_group = np.stack([part.mean(axis=0) for part in np.split(errors - errors.mean(axis=0), 5)])
    assert np.linalg.norm(by_group, axis=1).max() < 1


@pytest.mark.parametrize("seed", range(2))
def test_a_rare_group_gets_an_axis_and_noise_gets_none(seed):
    values, axes = (
        np.random.default_rng(seed).normal(size=(1500, 300)).astype(np.float32),
        np.eye(300, 5, dtype=np.float32),
    )
    assert with_rare_axes(values, np.ones(300), axes, np.ones(5), np.zeros(1500, int)).shape == axes.shape
    values[:40, -10:] += 3
    added = with_rare_axes(values, np.ones(300), axes, np.ones(5), np.zeros(1500, int))[:, 5:]
    assert np.abs(added[-10:].sum(axis=0)).max() / np.sqrt(10) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_factors_find_each_features_noise_and_only_the_planted_axes(seed):
    rng = np.random.default_rng(seed)
    noise, loadings = rng.uniform(0.5, 2, 400), rng.normal(size=(12, 400)) * (rng.random((12, 400)) < 0.2)
    values = (rng.normal(size=(2000, 12)) @ loadings + noise * rng.normal(size=(2000, 400))).astype(np.float32)
    scale, axes, weights = fit_factors(values - values.mean(axis=0), None)
    assert np.corrcoef(scale, noise)[0, 1] > 0.95
    assert axes.shape == (400, 12)
    assert subspace_angles(axes, (loadings / scale).T).max() < 0.2
    assert weights.min() > 0.95


@given(st.integers(1, 60), st.integers(1, 60), st.integers(1, 12), st.integers(0, 99))
def test_the_nearest_points_are_those_of_an_exact_search(n_queries, n_points, count, seed):
    queries, points = np.split(np.random.default_rng(seed).normal(size=(n_queries + n_points, 5)), [n_queries])
    expected = np.argsort(cdist(queries, points))[:, :count]
    np.testing.assert_array_equal(np.sort(nearest(queries, points, count)), np.sort(expected))


def test_the_search_by_regions_finds_nearly_all_neighbours():
    points = blobs(np.repeat([0, 1, 2], [4000, 1500, 20]), np.random.default_rng(0))
    exact = kneighbors_graph(points, 11, include_self=True)
    assert neighbour_graph(points).multiply(exact).sum() / len(points) > 0.98


def test_the_centre_lies_between_types_whatever_their_sizes():
    means, sizes = np.array([[0, 0.1], [0, -0.1], [0, 0], [10, 0]]), np.array([500, 300, 150, 50])
    np.testing.assert_allclose(balanced_centre(means, sizes), [5, 0], atol=0.1)


def test_the_stored_names_are_those_of_the_format_page():
    def paths(arrays, prefix=""):
        for name, value in arrays.items():
            if isinstance(value, dict) and name != "state":
                yield from paths(value, f"{prefix}{name}/")
            else:
                yield prefix + name

    adata, stored = cc.datasets.simulate_batches(n_cells=100, n_types=2, n_genes=100), set()
    for preset in ("default", "paper"):
        cc.tl.dacal(adata, batch_key="batch", preset=preset, max_epochs=1)
        stored |= set(paths(adata.uns["dacal"]["model"]))
    adata.var["feature_types"] = ["Gene Expression"] * 90 + ["Antibody Capture"] * 10
    cc.tl.dacal(adata, assay=["rna", "protein"], max_epochs=1)
    stored |= set(paths(adata.uns["dacal"]["model"]))
    listed = set()
    for cell in re.findall(r"(?m)^\| (`.*?) \|", (Path(__file__).parents[2] / "docs/format/dacal.md").read_text()):
        first, *siblings = re.findall(r"`(.*?)`", cell)
        listed |= {first, *(f"{first.rpartition('/')[0]}/{name}" for name in siblings)}
    assert stored == listed


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_group_gets_a_component_beside_a_varied_common_one(seed):
    points = np.random.default_rng(seed).normal(size=(6000, 10)).astype(np.float32)
    points[:, 1:] *= 2
    points[:8, 0] += 16
    labels = likeliest(points, fit_mixture(points, 30, Config.alpha, seed))
    assert np.isin(labels[8:], labels[:8]).sum() <= 2
