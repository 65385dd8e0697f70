"""Gaps, alleles, genes, support and patients in the summaries of clones."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import cellclone as cc
from cellclone._data.clone_trees import clone_events
from cellclone._data.copy_numbers import read_copy_numbers
from cellclone._genome.cytobands import region_name
from cellclone._genome.genes import gene_bins
from cellclone._genome.karyotype import autosomes, bin_lengths, is_normal, ploidy
from cellclone._genome.profiles import breakpoints

MB = 1_000_000
BINS = cc.datasets.simulate_clones(n_cells=4, n_rna_cells=0, bin_size=MB)["dna"].var[["chromosome", "start", "end"]]


def span(chromosome, start=0, end=300):
    return ((BINS["chromosome"] == chromosome) & (BINS["start"] > start * MB) & (BINS["end"] <= end * MB)).to_numpy()


def genome(*changes, base=2):
    profile = np.full(len(BINS), base)
    for where, state in changes:
        profile[where] = state
    return profile


def tumour(cells=6, **profiles):
    states = np.repeat(np.array(list(profiles.values()), float), cells, axis=0)
    obs = pd.DataFrame({"scgal": np.repeat(list(profiles), cells)}).rename(index=str)
    return ad.AnnData(states, obs=obs, var=BINS.copy(), uns={"genome": "hg19"})


def with_haplotypes(phased, **profiles):
    first, second = (tumour(**{name: pair[side] for name, pair in profiles.items()}) for side in (0, 1))
    swapped = np.random.default_rng(0).random(first.shape) < (0 if phased else 0.5)
    first.layers["cn_a"], first.layers["cn_b"] = np.where(swapped, [second.X, first.X], [first.X, second.X])
    first.X = first.X + second.X
    return first


def events_of(dna, *columns, **options):
    return cc.tl.clone_tree(dna, **options).uns["events"][["node", "kind", "region", *columns]].to_numpy().tolist()


def neighbour_events(dna):
    table = clone_events(dna, read_copy_numbers(dna), pd.Categorical(dna.obs["scgal"]))
    return table[["clone", "relative", "chromosome", "state", "relative_state", "kind"]].to_numpy().tolist()


def test_no_trisomy_is_normal_but_a_man_is():
    profiles = np.array([genome(), genome((span("X"), 1)), genome((span("21", 14), 3)), genome(base=4)])
    assert is_normal(profiles, bin_lengths(BINS) * autosomes(BINS)).tolist() == [True, True, False, False]
    assert not is_normal(profiles[:1], bin_lengths(BINS), minor=genome((span("17"), 0), base=1)[None])[0]


@given(arrays(np.int8, (3, 12), elements=st.integers(-1, 5)))
def test_a_negative_code_is_as_missing_as_nan(states):
    floats, chromosome = np.where(states < 0, np.nan, states), np.arange(12) // 4
    np.testing.assert_array_equal(ploidy(states, np.arange(12.0)), ploidy(floats, np.arange(12.0)))
    expected = pd.DataFrame(floats.T).groupby(chromosome).ffill().groupby(chromosome).diff().fillna(0).T
    for profiles in (states, floats):
        np.testing.assert_array_equal(breakpoints(profiles, chromosome), expected)


def test_gaps_give_no_events_and_true_deletions_do():
    centromeres = [(span("1", 122, 142), 0), (span("13", 0, 19), 0)]
    deletions = [(span("9", 21, 23), 0), (span("4", 100, 106), 0)]
    expected = [["a", "loss", "4q23-q24", ""], ["a", "loss", "9p21.3", "CDKN2A"]]
    assert events_of(tumour(a=genome(*centromeres, *deletions)), "genes") == expected
    duplications = [(span(str(chromosome), 12, 13), 0) for chromosome in range(1, 9)]
    dna = tumour(a=genome(*centromeres, *deletions, *duplications))
    assert events_of(dna, "genes") == expected
    assert np.isnan(cc.tl.clone_profiles(dna).X[0, span("1", 122, 142) | span("2", 12, 13)]).all()


def test_the_gaps_of_nci_n87_are_no_deletions(real):
    dna = real("cn/nci_n87_dna")
    tree = cc.tl.clone_tree(dna, "clone_ccnmf")
    assert np.mean(np.median(dna.X, axis=0) == 0) > 0.05
    assert tree.X.min() > 0


@pytest.mark.parametrize(
    ("place", "name"),
    [
        (("8", 1, 146 * MB), "chr8"),
        (("8", 48 * MB, 146 * MB), "8q"),
        (("17", 1, 22 * MB), "17p"),
        (("8", 128 * MB, 129 * MB), "8q24.21"),
        (("8", 100 * MB, 146 * MB), "8q22.2-q24.3"),
        (("scaffold", 1, 5 * MB), "scaffold:0-5 Mb"),
    ],
)
def test_regions_are_named_by_arm_or_band(place, name):
    assert region_name(*place, "hg19") == name


@pytest.mark.parametrize("phased", [True, False])
def test_a_copy_neutral_loss_of_heterozygosity_is_an_event(phased):
    one = genome(base=1)
    loh = genome((span("17", 0, 23), 0), base=1), genome((span("17", 0, 23), 2), base=1)
    dna = with_haplotypes(phased, a=(one, one), b=loh)
    assert events_of(dna, "change", "genes") == [["b", "loh", "17p", 0, "TP53, MAP2K4"]]
    assert neighbour_events(dna) == [["b", "a", "17", 2, 2, "loh"]]
    profiles = cc.tl.clone_profiles(dna)
    np.testing.assert_array_equal(profiles.var["differs"], span("17", 0, 23))
    assert sorted(profiles.uns["segments"].iloc[1][["cn_a", "cn_b"]]) == [0, 2]
    assert cc.tl.clone_genes(dna, "TP53")["call"].tolist() == ["neutral", "loh"]
    assert events_of(dna, layer="cn_b") == events_of(dna)


@pytest.mark.parametrize(("phased", "nodes"), [(True, ["a", "b"]), (False, ["a+b"])])
def test_gains_of_different_haplotypes_are_two_events_only_if_phased(phased, nodes):
    one, gained = genome(base=1), genome((span("8"), 2), base=1)
    dna = with_haplotypes(phased, a=(gained, one), b=(one, gained))
    assert events_of(dna) == [[node, "gain", "chr8"] for node in nodes]


def test_an_event_reads_the_same_from_clone_to_clone_as_on_the_tree():
    trunk = (span("1"), 3)
    dna = tumour(a=genome(trunk, (span("5"), 3)), b=genome(trunk, (span("6"), 1), (span("7"), 1)))
    expected = [["a", "b", "5", 3, 2, "gain"], ["b", "a", "6", 1, 2, "loss"], ["b", "a", "7", 1, 2, "loss"]]
    assert neighbour_events(dna) == expected
    assert events_of(dna)[1:] == [[clone, kind, f"chr{name}"] for clone, _, name, _, _, kind in expected]


def test_a_focal_truncal_amplification_is_named():
    trunk = (span("8", 128, 129), 40), (span("17", 0, 23), 1)
    dna = tumour(a=genome(*trunk), b=genome(*trunk, (span("7"), 3)))
    assert events_of(dna, "genes")[0] == ["a+b", "gain", "8q24.21", "MYC"]
    table = cc.tl.clone_genes(dna).set_index(["gene", "clone"])
    assert table.loc[["MYC", "TP53", "EGFR"], ["state", "call"]].to_numpy().tolist() == [
        *[[40, "amplification"]] * 2,
        *[[1, "loss"]] * 2,
        *[[2, "neutral"], [3, "gain"]],
    ]


def test_users_name_their_own_genes(tmp_path):
    dna = tumour(a=genome((span("7"), 3)))
    own = pd.DataFrame({"gene": ["mine"], "chromosome": ["chr7"], "start": [5 * MB], "end": [5 * MB + 99]})
    own.to_csv(tmp_path / "genes.csv", index=False)
    mdata = cc.pp.combine(dna=dna, rna=ad.AnnData(np.ones((1, 1)), var=own.set_index("gene")))
    for genes in (own, tmp_path / "genes.csv", str(tmp_path / "genes.csv"), ["mine"]):
        assert cc.tl.clone_genes(mdata, genes)[["gene", "state"]].to_numpy().tolist() == [["mine", 3]]
    assert events_of(mdata, "genes", genes=["MYC", "mine", "KMT2C"]) == [["a", "gain", "chr7", "mine, KMT2C"]]
    with pytest.raises(KeyError, match="'mine' is not known"):
        cc.tl.clone_genes(dna, ["MYC", "mine"])
    with pytest.raises(ValueError, match="hg19 and hg38"):
        cc.tl.clone_genes(ad.AnnData(dna.X[:, :9], dna.obs, BINS[:9]))


def test_the_myc_amplification_of_sa919_is_on_its_trunk(real):
    dna = real("cn/sa919_met_dna")
    events = cc.tl.clone_tree(dna, "clone").uns["events"]
    assert set(events["node"][events["genes"].str.contains(r"\bMYC\b")]) == {"A+B+C"}
    assert set(cc.tl.clone_genes(dna, "MYC", clone_key="clone")["call"]) == {"amplification"}


def test_support_rises_with_agreeing_chromosomes_and_falls_with_conflict():
    def support(agreeing, conflicting):
        shared = [(span(str(number)), 3) for number in range(1, agreeing + 1)]
        rival = [(span(str(number)), 3) for number in range(15, 15 + conflicting)]
        dna = tumour(a=genome(*shared), b=genome(*shared, *rival), c=genome(*rival))
        return cc.tl.clone_tree(dna).obs.loc["a+b", "support"]

    assert support(1, 0) == pytest.approx(1 - np.exp(-1), abs=0.04)
    assert support(5, 0) > 0.98
    assert support(5, 4) < 0.65


@pytest.mark.parametrize("seed", range(3))
def test_unrelated_tumours_share_no_trunk(seed):
    options = {"n_cells": 40, "n_clones": 2, "n_rna_cells": 0, "bin_size": 2 * MB}
    parts = {name: cc.datasets.simulate_clones(rng=3 * seed + i, **options)["dna"] for i, name in enumerate("xyz")}
    dna = ad.concat(parts, label="patient", index_unique="-", merge="same")
    dna.obs["scgal"] = dna.obs["patient"].astype(str) + dna.obs["clone"].astype(str)
    nodes = cc.tl.clone_tree(dna).obs
    assert list(nodes.index[nodes["parent"] == "normal"]) == ["xA+xB", "yA+yB", "zA+zB"]


def test_named_patients_have_their_own_trunks_and_sex():
    gain = (span("8"), 3)
    dna = tumour(a=genome(gain), b=genome(gain, (span("X"), 1)))
    assert events_of(dna) == [["a+b", "gain", "chr8"], ["b", "loss", "chrX"]]
    dna.obs["patient"] = dna.obs["scgal"]
    assert events_of(dna, patient_key="patient") == [["a", "gain", "chr8"], ["b", "gain", "chr8"]]


def test_normal_cells_are_named_and_are_no_part_of_the_tumour():
    dna = tumour(a=genome(), b=genome((span("1"), 3)), c=genome((span("2"), 3)))[:-4].copy()
    dna.obs["scgal_normal"] = dna.obs["scgal"] == "a"
    for table in (cc.tl.clone_composition(dna), cc.tl.clone_profiles(dna).obs):
        assert table["normal"].tolist() == [True, False, False]
        np.testing.assert_allclose(table["fraction"], [np.nan, 0.75, 0.25])
    np.testing.assert_allclose(cc.tl.clone_composition(dna, include_normal=True)["fraction"], np.array([6, 6, 2]) / 14)
    assert cc.tl.clone_tree(dna).obs.query("normal").index.tolist() == ["a"]


def test_medicc2_gets_no_y_and_no_more_than_eight_copies(tmp_path):
    dna = tumour(a=genome((span("8", 120, 125), 9), (span("8", 125, 130), 20)))
    dna.var["chromosome"] = dna.var["chromosome"].cat.rename_categories({"22": "Y"})
    cc.io.write_medicc2(dna, tmp_path / "clones.tsv")
    table = pd.read_csv(tmp_path / "clones.tsv", sep="\t")
    assert "chrY" not in set(table["chrom"])
    assert table.query("total_cn > 2").to_numpy().tolist() == [["clone_a", "chr8", 120 * MB, 130 * MB, 8]]
    with pytest.raises(ValueError, match=r"\.csv or \.tsv"):
        cc.io.write_labels(dna, tmp_path / "cells.xlsx")


def test_a_loss_before_a_doubling_is_a_loss_in_both_tables():
    one, doubled = genome(base=1), genome()
    dna = with_haplotypes(True, a=(one, one), b=(doubled, genome((span("17"), 0))))
    assert events_of(dna) == [["b", "loss", "chr17"], ["b", "doubling", "genome"]]
    assert [row[2:] for row in neighbour_events(dna) if row[-1] != "doubling"] == [["17", 2, 2, "loss"]]


@pytest.mark.parametrize("alone", [True, False])
def test_clones_from_rna_alone_are_found_and_shown_as_relative(alone, tmp_path):
    mdata = cc.datasets.simulate_clones(n_cells=10, n_clones=2, n_branch_events=8, normal_share=0.3)
    rna = mdata["rna"]
    cc.tl.infer_clones(rna, normal=("clone", "normal"))
    data = rna if alone else mdata
    profiles, tree = cc.tl.clone_profiles(data), cc.tl.clone_tree(data)
    for result in (profiles, tree):
        result.write_h5ad(tmp_path / "result.h5ad")
        assert (result.uns["relative"], result.obs.query("normal").index.tolist()) == (True, ["normal"])
    assert profiles.obs["ploidy"].isna().all()
    assert cc.tl.clone_composition(data)["fraction"].sum() == pytest.approx(1)

    genes = cc.tl.clone_genes(data, list(rna.var_names)).query("not normal").dropna(subset="state")
    true_clone = pd.crosstab(rna.obs["rna_clone"], rna.obs["clone"]).idxmax(axis=1)
    true_states = mdata["dna"].varm["true_states"]
    bins = true_states.index[gene_bins(genes, mdata["dna"].var)]
    truth = [true_states.at[name, true_clone[clone]] for name, clone in zip(bins, genes["clone"], strict=True)]
    assert np.corrcoef(genes["state"], truth)[0, 1] > 0.6

    cc.io.write_seg(data, tmp_path / "clones.seg")
    assert pd.read_csv(tmp_path / "clones.seg", sep="\t").columns[-1] == "relative_copy_number"
    with pytest.raises(ValueError, match="absolute copy numbers"):
        cc.io.write_medicc2(data, tmp_path / "clones.tsv")
