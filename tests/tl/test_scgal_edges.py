"""Rare lineages, wrong ploidies, noise, gaps and alleles."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import cellclone as cc

SEEDS = pytest.mark.parametrize("seed", range(3))


def simulate(**options):
    defaults = {"n_cells": 150, "n_clones": 1, "n_rna_cells": 0, "bin_size": 2_000_000}
    return cc.datasets.simulate_clones(**defaults | options)["dna"]


def fit(dna, **options):
    return cc.tl.scgal(dna, copy=True, max_epochs=1, **options)


def on(dna, *chromosomes):
    return dna.var["chromosome"].isin(chromosomes).to_numpy()


def members(obs, cell):
    return np.flatnonzero(obs["scgal"] == obs["scgal"].iloc[cell]).tolist()


def with_lineage(n_cells, seed):
    """The first four cells have one more copy of a third of the genome."""
    dna = simulate(n_cells=n_cells, rng=seed)
    dna.X[:4, on(dna, "1", "4", "7", "10", "13", "16", "19")] += 1
    return dna


@SEEDS
def test_four_cells_with_many_events_are_a_clone_unless_more_are_asked_for(seed):
    dna = with_lineage(150, seed)
    obs = fit(dna).obs
    assert (members(obs, 0), obs["scgal_outlier"][:4].any()) == ([0, 1, 2, 3], False)
    obs = fit(dna, min_cells=5).obs
    assert (obs["scgal"].nunique(), obs["scgal_outlier_reason"][:4].tolist()) == (1, ["distant"] * 4)


def test_a_rare_lineage_is_found_among_more_cells_than_are_fitted(monkeypatch):
    for module in ("genomes", "discovery"):
        monkeypatch.setattr(f"cellclone._models.scgal.{module}.MOST_CELLS", 100)
    assert members(fit(with_lineage(1000, 0)).obs, 0) == [0, 1, 2, 3]


def test_min_divergence_decides_between_a_clone_and_a_subclone():
    dna = simulate()
    dna.X[:60, on(dna, "14")] = 1
    dna.X[60:, on(dna, "14")] = 2
    counts = [fit(dna, min_divergence=least).obs[["scgal", "scgal_subclone"]].nunique() for least in (0.03, 0.04, 0.1)]
    assert np.array(counts).tolist() == [[2, 2], [1, 2], [1, 1]]


@SEEDS
def test_a_doubled_clone_of_one_percent_is_told_from_as_many_miscalls(seed):
    dna = simulate(n_cells=1000, n_clones=2, rng=seed)
    dna = dna[np.argsort(dna.obs["clone"].to_numpy(), kind="stable")].copy()
    dna.X[:20] *= 2
    dna.X[:10, on(dna, "6", "15") & (dna.X[0] > 0)] -= 1
    obs = fit(dna).obs
    assert (obs["scgal"].nunique(), members(obs, 0)) == (3, list(range(10)))
    assert obs["scgal_outlier"][:10].sum() <= 1
    assert obs["scgal_outlier_reason"][10:20].tolist() == ["ploidy"] * 10
    assert set(obs["scgal"][10:21]) == {"0"}


@SEEDS
def test_a_doubled_clone_needs_only_two_short_arms(seed):
    dna = simulate(n_cells=1000, rng=seed)
    dna.X[:20] *= 2
    dna.X[:10, on(dna, "8", "12") & (dna.var["end"] <= 36e6).to_numpy() & (dna.X[0] > 0)] -= 1
    obs = fit(dna).obs
    assert (obs["scgal"].nunique(), members(obs, 0)) == (2, list(range(10)))


@SEEDS
def test_cells_with_only_the_longer_event_of_a_rare_clone_stay_out_of_it(seed):
    dna = simulate(n_cells=1000, rng=seed)
    dna.X[:18, on(dna, "3")] += 1
    dna.X[:18, on(dna, "21")] = np.median(dna.X[:, on(dna, "21")], axis=0)
    dna.X[:10, on(dna, "21")] += 1
    assert members(fit(dna).obs, 0) == list(range(10))


@SEEDS
def test_a_whole_clone_that_doubled_stays_a_clone(seed):
    dna = simulate(n_clones=3, rng=seed)
    dna.X[(dna.obs["clone"] == "C").to_numpy()] *= 2
    obs = fit(dna).obs
    assert cc.metrics.ari(obs["clone"], obs["scgal"]) == 1
    assert obs["scgal_outlier"].mean() < 0.03


def tetraploid(n_diploid, seed):
    dna = simulate(rng=seed, normal_share=0.1)
    tumour = np.flatnonzero(dna.obs["kind"] == "tumour")
    dna.X[tumour[n_diploid:]] *= 2
    dna.X[np.ix_(tumour[n_diploid:], on(dna, "2", "5", "8", "11", "17"))] += 1
    return dna, tumour


@SEEDS
def test_cells_called_at_half_their_ploidy_join_their_clone(seed):
    dna, tumour = tetraploid(0, seed)
    halved = tumour[:15]
    dna.X[halved] = np.rint(dna.X[halved] / 2)
    obs = fit(dna).obs
    assert cc.metrics.ari(obs["clone"], obs["scgal"]) == 1
    assert obs["scgal_outlier_reason"].iloc[halved].tolist() == ["ploidy"] * 15


@SEEDS
def test_a_common_diploid_ancestor_is_no_miscall(seed):
    dna, tumour = tetraploid(45, seed)
    obs = fit(dna).obs
    assert set(members(obs, tumour[0])) <= set(tumour[:45])
    assert len(members(obs, tumour[0])) >= 43
    assert obs["scgal_outlier"].mean() < 0.03


@SEEDS
def test_cells_that_do_not_resemble_each_other_are_no_clone(seed):
    dna = simulate(n_clones=2, rng=seed)
    dna.X[:20] = np.random.default_rng(seed).integers(1, 6, (20, 25))[:, dna.var["chromosome"].cat.codes]
    obs = fit(dna).obs
    assert (obs["scgal"].nunique(), obs["scgal_outlier_reason"][:20].tolist()) == (2, ["distant"] * 20)


@pytest.mark.parametrize("n_failed", [10, 100])
def test_cells_without_copies_are_empty(n_failed):
    dna = simulate(n_clones=2)
    dna.X[:n_failed] = 0
    obs = fit(dna).obs
    assert obs["scgal_outlier_reason"][:n_failed].tolist() == ["empty"] * n_failed
    assert cc.metrics.ari(obs["clone"][n_failed:], obs["scgal"][n_failed:]) == 1


def test_gaps_give_no_events_and_leave_normal_cells_normal():
    dna = simulate(n_clones=2, normal_share=0.2)
    short_arms = on(dna, "13", "14", "15", "21", "22") & (dna.var["end"] <= 14e6).to_numpy()
    dna.X[:, short_arms] = 0
    dna = fit(dna)
    assert dna.obs["scgal_normal"].equals(dna.obs["kind"] == "normal")
    events = dna.uns["scgal"]["events"]
    assert not (events["chromosome"].isin(["13", "14", "15", "21", "22"]) & (events["end"] <= 14e6)).any()


def test_the_clones_do_not_depend_on_the_seed():
    dna = simulate(n_cells=300, n_clones=5, noise=8, n_branch_events=1)
    first, second = (fit(dna, rng=seed).obs for seed in (0, 1))
    pd.testing.assert_frame_equal(first, second)


def with_alleles(change, order, seed=0):
    """Every other cell has lost, or mirrored, its minor allele on two chromosomes. Totals are unchanged."""
    dna, rng = simulate(rng=seed), np.random.default_rng(seed)
    changed = np.outer(np.arange(dna.n_obs) % 2 == 0, on(dna, "3", "9"))
    dna.X[:, on(dna, "3", "9")] = 3 if change == "mirror" else 2
    second = np.where(changed, {"loss": 0, "mirror": 2, "none": 1}[change], dna.X // 2)
    if order == "random":
        second = np.where(rng.random((dna.n_obs, 25))[:, dna.var["chromosome"].cat.codes] < 0.5, second, dna.X - second)
    if order == "swapped":
        second = dna.X - second
    dna.layers["cn_a"], dna.layers["cn_b"] = dna.X - second, second
    return dna


@pytest.mark.parametrize(
    ("change", "order", "n_clones"),
    [
        ("loss", "phased", 2),
        ("loss", "random", 2),
        ("mirror", "phased", 2),
        ("mirror", "random", 1),
        ("none", "random", 1),
    ],
)
def test_alleles_make_clones_whether_phased_or_not(change, order, n_clones):
    labels = fit(with_alleles(change, order)).obs["scgal"]
    assert labels.tolist() == ["0", str(n_clones - 1)] * 75


@pytest.mark.parametrize("order", ["phased", "random", "swapped"])
def test_alleles_count_in_mapping_however_the_query_is_phased(order):
    reference, query = fit(with_alleles("loss", "phased")[:100]), with_alleles("loss", order)[100:]
    obs = cc.tl.map_query(query, reference, key="scgal", copy=True).obs
    assert (obs["scgal"].tolist(), obs["scgal_novel"].any()) == (["0", "1"] * 25, False)
    without = fit(with_alleles("none", "phased")[:100])
    assert cc.tl.map_query(query, without, key="scgal", copy=True).obs["scgal_novel"].tolist() == [True, False] * 25


def test_a_query_without_alleles_is_unsure_between_clones_that_only_alleles_separate():
    dna = with_alleles("loss", "phased")
    obs = cc.tl.map_query(ad.AnnData(dna.X[100:], var=dna.var), fit(dna[:100]), key="scgal", copy=True).obs
    assert obs["scgal_confidence"].median() < 0.75


def test_loss_of_heterozygosity_is_not_normal():
    dna = simulate(normal_share=0.6, noise=0)
    dna.layers["cn_b"] = dna.X // 2
    carriers = np.flatnonzero(dna.obs["kind"] == "normal")[:30]
    dna.layers["cn_b"][np.ix_(carriers, on(dna, "9"))] = 0
    dna.layers["cn_a"] = dna.X - dna.layers["cn_b"]
    obs = fit(dna).obs
    assert (members(obs, carriers[0]), obs["scgal_normal"].sum()) == (carriers.tolist(), 60)


def test_the_four_cell_lineage_of_navins_t10_is_a_clone(real):
    obs = fit(real("cn/navin_t10_dna")).obs
    assert cc.metrics.ari(obs["group"], obs["scgal"]) >= 0.95
    assert obs.loc[obs["group"] == "A2", "scgal_outlier"].sum() <= 1


def test_the_cells_that_chisel_left_unassigned_are_no_clone(real):
    obs = fit(real("cn/chisel_p2_dna")).obs.query("~scgal_outlier")
    assert obs["clone"].isna().groupby(obs["scgal"], observed=True).mean().max() < 0.5


def with_noise(dna, n_noisy, seed):
    """The last cells have a random error in each of 25 parts of the genome."""
    parts = np.arange(dna.n_vars) * 25 // dna.n_vars
    dna.X[-n_noisy:] = np.maximum(
        dna.X[-n_noisy:] + np.random.default_rng(seed).normal(0, 1, (n_noisy, 25)).round()[:, parts], 0
    )
    return dna


@SEEDS
def test_a_third_of_noisy_cells_hide_none_of_the_close_clones_of_sa919(real, seed):
    dna = real("cn/sa919_met_dna")[seed::10].copy()
    clean = fit(dna[:-200]).obs["scgal"]
    obs = fit(with_noise(dna, 200, seed)).obs
    assert obs["scgal_outlier"][-200:].all()
    assert cc.metrics.ari(clean, obs["scgal"][:-200]) > 0.9


@SEEDS
def test_doubled_calls_of_coarse_bins_have_no_events_of_their_own(real, seed):
    dna = real("cn/s0e_seacon_dna")
    dna = dna[dna.obs["clone"] == "Clone199"][seed::3].copy()
    for values in (dna.X, dna.layers["cn_a"], dna.layers["cn_b"]):
        values[:40] *= 2
    assert fit(dna).obs["scgal_outlier"][:40].all()


def test_halved_tumour_cells_of_s0e_are_not_normal(real):
    obs = fit(real("cn/s0e_seacon_dna")).obs
    assert set(obs.loc[obs["scgal_normal"], "clone"].dropna()) == {"Clone5"}
    assert obs.loc[obs["clone"] == "Clone5", "scgal_normal"].mean() > 0.95
