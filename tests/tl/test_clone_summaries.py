"""Profiles, trees and fractions."""

import io

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from Bio import Phylo
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse, stats

import cellclone as cc

MB = 1_000_000


def tumour(profiles, chromosomes=None, cells=3):
    """Identical cells of each named profile, with ten bins to a chromosome."""
    states = np.repeat(np.array(list(profiles.values()), float), cells, axis=0)
    bins = np.arange(states.shape[1])
    names = np.array(chromosomes or range(1, 100))[bins // 10].astype(str)
    var = pd.DataFrame(
        {"chromosome": names, "start": bins % 10 * MB + 1, "end": (bins % 10 + 1) * MB}, bins.astype(str)
    )
    obs = pd.DataFrame({"scgal": np.repeat(list(profiles), cells)}, [f"c{i}" for i in range(len(states))])
    return ad.AnnData(states, obs=obs, var=var)


def changed(base, *events):
    profile = np.array(base)
    for start, stop, change in events:
        profile[start:stop] += change
    return profile


def splits(newick):
    tree = Phylo.read(io.StringIO(newick), "newick")
    return {frozenset(leaf.name for leaf in clade.get_terminals()) for clade in tree.get_nonterminals()}


FLAT = np.full(60, 2)


@pytest.mark.parametrize("as_matrix", [np.asarray, sparse.csc_array])
def test_profiles_list_segments_and_genes_whatever_the_order_of_bins(as_matrix, tmp_path):
    dna = tumour({"a": FLAT, "b": changed(FLAT, (8, 13, 1))})[:, ::-1].copy()
    dna.X = as_matrix(dna.X)
    var = pd.DataFrame({"chromosome": ["2", "2", None], "start": [5, 5 * MB, 0], "end": [9, 5 * MB, 0]}, list("xyz"))
    profiles = cc.tl.clone_profiles(cc.pp.combine(dna=dna, rna=ad.AnnData(np.ones((2, 3)), var=var)))
    profiles.write_h5ad(tmp_path / "out.h5ad")
    saved = ad.read_h5ad(tmp_path / "out.h5ad")
    assert saved.obs["ploidy"].tolist() == pytest.approx([2, 2 + 5 / 60])
    assert saved.uns["segments"].query("clone == 'b'").to_numpy().tolist() == [
        ["1", 8 * MB + 1, 10 * MB, 2, "b", 3],
        ["2", 1, 3 * MB, 3, "b", 3],
    ]
    assert saved.uns["genes"][["gene", "clone", "state"]].to_numpy().tolist() == [["x", "a", 2], ["x", "b", 3]]


@pytest.mark.parametrize("key", ["scgal", "scgal_subclone"])
def test_outliers_and_missing_values_are_left_out(key):
    dna = tumour({"a": FLAT, "b": FLAT + 1, "c": FLAT}, cells=5)
    dna.X[:3], dna.X[5:9, 0], dna.X[5:10, 1] = 4, np.nan, np.nan
    dna.obs[key], dna.obs["scgal_outlier"] = dna.obs["scgal"], (np.arange(15) < 3) | (np.arange(15) >= 10)
    profiles = cc.tl.clone_profiles(dna, key)
    assert profiles.obs["n_cells"].to_dict() == {"a": 2, "b": 5}
    np.testing.assert_array_equal(profiles.X[:, :3], [[2, 2, 2], [3, np.nan, 3]])
    assert cc.tl.clone_composition(dna, clone_key=key)["fraction"].tolist() == pytest.approx([2 / 7, 5 / 7])
    assert cc.tl.clone_tree(dna, key).obs["n_cells"].sum() == 7


def test_tree_puts_each_event_on_its_branch(tmp_path):
    trunk = changed(FLAT, (0, 10, -1))
    gained = changed(trunk, (22, 27, 1))
    tree = cc.tl.clone_tree(tumour({"a": changed(trunk, (40, 44, 2)), "b": gained, "c": changed(gained, (30, 35, -2))}))
    tree.write_zarr(tmp_path / "tree.zarr")
    saved = ad.read_zarr(tmp_path / "tree.zarr")
    assert saved.uns["newick"] == "((a:1,(b:0,c:1):1):1)normal:0;"
    assert saved.uns["events"].to_numpy().tolist() == [
        ["a+b+c", "loss", "1", 1, 10 * MB, -1, "1:0-10 Mb", ""],
        ["a", "gain", "5", 1, 4 * MB, 2, "5:0-4 Mb", ""],
        ["b+c", "gain", "3", 2 * MB + 1, 7 * MB, 1, "3:2-7 Mb", ""],
        ["c", "loss", "4", 1, 5 * MB, -2, "4:0-5 Mb", ""],
    ]


def test_a_doubling_is_one_event(tmp_path):
    trunk = changed(FLAT, (0, 5, -1))
    doubled = changed(2 * changed(trunk, (12, 16, 1)), (20, 30, -1))
    profiles = {"a": trunk, "b": changed(doubled, (33, 36, 1)), "c": changed(doubled, (43, 46, -1))}
    tree = cc.tl.clone_tree(tumour(profiles))
    tree.write_h5ad(tmp_path / "tree.h5ad")
    assert tree.uns["newick"] == "((a:0,(b:1,c:1):3):1)normal:0;"
    assert tree.uns["events"].query("node == 'b+c'")["kind"].tolist() == ["gain", "doubling", "loss"]


@pytest.mark.parametrize(
    ("x", "y", "given", "sex", "n_events"),
    [(2, 0, "auto", "female", 0), (1, 1, "auto", "male", 0), (1, 0, "auto", "female", 1), (1, 0, "male", "male", 1)],
)
def test_the_root_has_the_sample_s_sex_chromosomes(x, y, given, sex, n_events):
    tree = cc.tl.clone_tree(tumour({"a": np.repeat([2, 2, x, y], 10)}, [1, 2, "X", "Y"]), sex=given)
    assert (tree.uns["sex"], len(tree.uns["events"])) == (sex, n_events)


def test_newick_keeps_any_name_as_text():
    names = ["normal", "clone (1), left", "it's: b;"]
    tree = cc.tl.clone_tree(tumour({name: changed(FLAT, (0, 5 + i, 1)) for i, name in enumerate(names)}))
    assert max(splits(tree.uns["newick"]), key=len) == set(names)


@given(arrays(np.int64, st.tuples(st.integers(1, 5), st.just(20)), elements=st.integers(1, 6)))
def test_replaying_the_events_gives_every_clone(states):
    tree = cc.tl.clone_tree(tumour({str(i): row for i, row in enumerate(states)}, cells=1), min_length=0)
    profiles = {"normal": np.full(20, 2)}
    for node, parent in tree.obs["parent"].iloc[1:].items():
        profile = profiles[parent].copy()
        for event in tree.uns["events"][tree.uns["events"]["node"] == node].itertuples():
            if event.kind == "doubling":
                profile *= 2
            else:
                offset = 10 * (int(event.chromosome) - 1)
                profile[offset + event.start // MB : offset + event.end // MB] += event.change
        profiles[node] = profile
    np.testing.assert_array_equal([profiles[str(i)] for i in range(len(states))], states)


def test_simulated_trees_of_eight_clones_are_recovered():
    right = 0
    for seed in range(10):
        dna = cc.datasets.simulate_clones(n_cells=200, n_clones=8, n_rna_cells=0, rng=seed)["dna"]
        right += splits(cc.tl.clone_tree(dna, "clone").uns["newick"]) == splits(dna.uns["true_tree"])
    assert right >= 9


def test_the_doubled_clones_of_ov2295_share_one_doubling(real):
    tree = cc.tl.clone_tree(real("cn/ov2295_dna"), "clone")
    assert tree.uns["events"].query("kind == 'doubling'")["node"].tolist() == ["E+F+G+H+I"]


def test_fractions_have_exact_intervals_in_every_group():
    dna = tumour({"a": FLAT, "b": FLAT}, cells=6)
    dna.obs["day"] = [10] * 4 + [2] * 7 + [np.nan]
    table = cc.tl.clone_composition(dna, "day", confidence=0.9)
    assert table["day"].tolist()[:4] == [2, 2, 10, 10]
    assert table["n_cells"].tolist() == [2, 5, 4, 0, 0, 1]
    for row in table.itertuples():
        assert (row.lower, row.upper) == pytest.approx(stats.binomtest(row.n_cells, row.n_total).proportion_ci(0.9))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda dna: cc.tl.clone_profiles(dna, "absent"), KeyError, "cc.tl.scgal"),
        (lambda dna: cc.tl.clone_tree(dna, sex="m"), ValueError, "`sex`"),
        (lambda dna: cc.tl.clone_tree(dna, min_length=10**9), ValueError, "min_length"),
        (lambda dna: cc.tl.clone_composition(dna, "absent"), KeyError, "absent"),
        (lambda dna: cc.tl.clone_composition(dna, confidence=95), ValueError, "confidence"),
    ],
)
def test_bad_options_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(tumour({"a": FLAT}))
