"""What the default recipe finds in tumours with known clones."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.cluster.hierarchy import fcluster, is_monotonic, is_valid_linkage

import cellclone as cc

SEEDS = pytest.mark.parametrize("seed", range(3))


def simulate(**options):
    defaults = {"n_cells": 150, "n_clones": 3, "n_rna_cells": 0, "bin_size": 2_000_000}
    return cc.datasets.simulate_clones(**defaults | options)["dna"]


def fit(dna, **options):
    return cc.tl.scgal(dna, copy=True, max_epochs=1, **options).obs


def ari(obs):
    return cc.metrics.ari(obs["clone"], obs["scgal"])


def span(dna, chromosome, first_mb, last_mb):
    var = dna.var
    return ((var["chromosome"] == chromosome) & var["start"].between(first_mb * 1e6, last_mb * 1e6)).to_numpy()


@pytest.fixture(scope="module")
def mixed():
    shares = {"normal_share": 0.1, "s_phase_share": 0.15, "noisy_share": 0.03, "doubled_share": 0.05}
    return cc.tl.scgal(simulate(n_cells=500, n_clones=4, bin_size=500_000, **shares), copy=True)


@pytest.mark.parametrize(("n_clones", "n_cells"), [(1, 10), (1, 100), (1, 1500), (2, 24), (3, 65), (8, 400)])
def test_planted_clones_are_found(n_clones, n_cells):
    obs = fit(simulate(n_clones=n_clones, n_cells=n_cells))
    assert (obs["scgal"].nunique(), ari(obs)) == (n_clones, 1)
    assert obs["scgal_outlier"].mean() < 0.03


def test_the_carriers_of_a_recurrent_miscall_are_no_clone():
    """Beside the miscalled arm lies a short segment that is miscalled far more often."""
    assert fit(simulate(n_clones=1, n_cells=5000, bin_size=500_000, rng=1))["scgal"].nunique() == 1


@SEEDS
def test_a_clone_of_one_percent_with_two_more_arms_is_found(seed):
    dna = simulate(n_cells=1000, n_clones=1, rng=seed)
    dna.X[:10, span(dna, "5", 0, 48) | span(dna, "12", 36, 134)] += 1
    assert fit(dna)["scgal"].tolist() == ["1"] * 10 + ["0"] * 990


def test_very_noisy_calls_keep_their_clones_and_gain_none():
    options = {"n_cells": 200, "noise": 20, "bin_size": 500_000}
    fits = [fit(simulate(n_clones=4, rng=seed, **options)) for seed in range(3)]
    assert [obs["scgal"].nunique() for obs in fits] == [4] * 3
    assert min(map(ari, fits)) > 0.85
    assert [fit(simulate(n_clones=1, rng=seed, **options))["scgal"].nunique() for seed in range(3)] == [1] * 3


@pytest.fixture(scope="module")
def close_clones():
    options = {"n_cells": 1000, "n_clones": 4, "noise": 8, "n_branch_events": 1, "bin_size": 500_000}
    tumours = [simulate(rng=seed, **options) for seed in (0, 1, 2, 12)]
    return [dna.obs.assign(**fit(dna)[["scgal", "scgal_confidence", "scgal_outlier"]]) for dna in tumours], tumours


def test_large_clones_that_differ_by_less_than_their_noise_stay_apart(close_clones):
    """The bound is the accuracy of giving each cell the nearest true profile."""
    for obs, dna in zip(*close_clones, strict=True):
        errors = [(profile.to_numpy() != dna.X).sum(axis=1) for _, profile in dna.varm["true_states"].items()]
        assert obs["scgal"].nunique() == 4
        assert ari(obs) > cc.metrics.ari(obs["clone"], np.argmin(errors, axis=0))
    assert ari(close_clones[0][-1]) > 0.9


def test_artefacts_are_flagged_and_found_no_clone(mixed):
    flagged = mixed.obs.groupby("kind", observed=True)["scgal_outlier"].mean()
    assert flagged[["s_phase", "noisy", "doubled"]].min() > 0.95
    assert flagged[["tumour", "normal"]].max() < 0.02
    reasons = mixed.obs.groupby("kind", observed=True)["scgal_outlier_reason"].value_counts().unstack().idxmax(axis=1)
    assert reasons[["s_phase", "doubled"]].tolist() == ["noisy", "ploidy"]
    assert mixed.obs["scgal_outlier_reason"].notna().equals(mixed.obs["scgal_outlier"])
    assert (mixed.obs["scgal_confidence"] == 0).equals(mixed.obs["scgal_outlier"])
    assert mixed.obs["scgal"].nunique() == 5
    assert ari(mixed.obs.query("kind in ['tumour', 'normal', 'doubled']")) == 1


def test_normal_cells_are_a_marked_clone_of_their_own(mixed):
    obs = mixed.obs
    assert obs["scgal_normal"].tolist() == (obs["kind"] == "normal").tolist()
    assert obs.loc[obs["scgal_normal"], "scgal"].nunique() == 1


def test_two_normal_cells_are_enough():
    obs = fit(simulate(n_cells=100, normal_share=0.02))
    assert (obs["scgal_normal"].sum(), ari(obs)) == (2, 1)


def test_a_doubled_genome_with_events_of_its_own_is_a_clone():
    dna = simulate(n_clones=1)
    dna.X[:40] *= 2
    obs = fit(dna)
    assert (obs["scgal"].nunique(), obs["scgal_outlier"][:40].all()) == (1, True)
    dna.X[:40, span(dna, "2", 0, 90) | span(dna, "6", 60, 170)] += 1
    obs = fit(dna)
    assert obs["scgal"].tolist() == ["1"] * 40 + ["0"] * 110
    assert obs["scgal_outlier"].sum() <= 2


def test_a_homozygous_deletion_is_told_from_one_copy():
    dna = simulate(n_clones=1)
    deleted = span(dna, "9", 0, 40)
    dna.X[:, deleted] = 1
    dna.X[:50, deleted] = 0
    cc.tl.scgal(dna)
    assert dna.obs["scgal"].tolist() == ["1"] * 50 + ["0"] * 100
    events = dna.uns["scgal"]["events"][["clone", "relative", "chromosome", "start", "end", "state", "relative_state"]]
    assert events.to_numpy().tolist() == [["1", "0", "9", 1, 40_000_000, 0, 1]]


def test_the_events_are_the_true_differences_from_the_nearest_relative(mixed):
    events, bins = mixed.uns["scgal"]["events"], mixed.var
    truth = mixed.varm["true_states"].astype(int).assign(normal=2)
    names = pd.crosstab(mixed.obs["scgal"], mixed.obs["clone"]).idxmax(axis=1)
    assert set(events["clone"]) == set(names.index[names != "normal"])
    untold = truth.nunique(axis=1) > 1
    for event in events.itertuples():
        inside = (bins["chromosome"] == event.chromosome) & bins["start"].between(event.start, event.end)
        states = truth.loc[inside, [names[event.clone], names[event.relative]]].median().tolist()
        assert states == [event.state, event.relative_state]
        untold &= ~inside
    assert untold.mean() < 0.002


def test_labels_are_nested_strings_numbered_by_falling_size(mixed):
    obs = mixed.obs
    for key in ("scgal", "scgal_subclone"):
        sizes = obs[key].value_counts(sort=False, dropna=False)
        assert sizes.index.tolist() == [str(number) for number in range(len(sizes))]
        assert sizes.is_monotonic_decreasing
    assert obs.groupby("scgal_subclone", observed=True)["scgal"].nunique().max() == 1


def test_a_small_difference_makes_a_subclone_and_the_hierarchy_joins_it_first():
    dna = simulate(n_cells=200, n_clones=2, proportions=[3, 1], bin_size=500_000)
    carriers = np.flatnonzero(dna.obs["clone"] == "A")[:70]
    dna.X[np.ix_(carriers, span(dna, "4", 100, 111))] = 0
    dna.X[np.ix_(np.setdiff1d(np.arange(200), carriers), span(dna, "4", 100, 111))] = 1
    cc.tl.scgal(dna)
    assert ari(dna.obs) == 1
    assert dna.obs["scgal_subclone"].value_counts().tolist() == [80, 70, 50]
    linkage = dna.uns["scgal"]["hierarchy"]
    assert is_valid_linkage(linkage)
    assert is_monotonic(linkage)
    assert cc.metrics.ari(fcluster(linkage, 2, "maxclust")[dna.obs["scgal_subclone"].cat.codes], dna.obs["scgal"]) == 1


def test_n_clones_cuts_one_hierarchy():
    dna = simulate(n_cells=200, n_clones=4)
    cuts = pd.DataFrame({count: fit(dna, n_clones=count)["scgal"] for count in (1, 2, 4, 6)})
    assert cuts.nunique().tolist() == [1, 2, 4, 6]
    assert cc.metrics.ari(cuts[4], dna.obs["clone"]) == 1
    assert [cuts.groupby(fine, observed=True)[coarse].nunique().max() for coarse, fine in ((2, 4), (4, 6))] == [1, 1]


def test_confidence_tracks_the_share_of_right_labels(close_clones):
    obs = pd.concat([obs.assign(found=obs["scgal"].astype(str) + f" {run}") for run, obs in enumerate(close_clones[0])])
    obs = obs[~obs["scgal_outlier"]].reset_index()
    right = obs["found"].map(pd.crosstab(obs["found"], obs["clone"]).idxmax(axis=1)).astype(str) == obs["clone"]
    sure = obs["scgal_confidence"] > 0.95
    assert (~sure).sum() > 30
    assert right[sure].mean() > 0.98
    assert right[~sure].mean() == pytest.approx(obs["scgal_confidence"][~sure].mean(), abs=0.1)


@pytest.mark.parametrize("has_coordinates", [True, False])
def test_rna_trains_the_gan_and_leaves_clear_clones_alone(has_coordinates, caplog):
    mdata = cc.datasets.simulate_clones(n_cells=100, n_rna_cells=80, n_genes=400, bin_size=2_000_000)
    if not has_coordinates:
        mdata["rna"].var = mdata["rna"].var[[]]
    alone = cc.tl.scgal(mdata, rna_mod=None, copy=True)["dna"]
    with caplog.at_level("INFO", "cellclone"):
        cc.tl.scgal(mdata)
    dna = mdata["dna"]
    assert ("not tied to gene dosage" in caplog.text) != has_coordinates
    assert list(alone.uns["scgal"]["history"]) == ["reconstruction"]
    assert list(dna.uns["scgal"]["history"]) == ["reconstruction", "generator", "discriminator"]
    assert ari(dna.obs) == ari(alone.obs) == 1
    assert cc.metrics.silhouette(dna.obsm["X_scgal"], dna.obs["clone"]) > 0.6
    assert mdata.obs["dna:scgal"].dropna().to_dict() == dna.obs["scgal"].to_dict()


def test_identical_cells_are_one_clone():
    dna = ad.AnnData(np.tile([2, 2, 3, 3, 1, 2], (20, 10)))
    cc.tl.scgal(dna)
    assert dna.obs["scgal"].tolist() == ["0"] * 20
    assert np.isfinite(dna.obsm["X_scgal"]).all()
    assert dna.uns["scgal"]["events"].empty


def test_a_fit_on_a_gpu_finds_the_clones_and_maps_on_a_cpu():
    if not torch.cuda.is_available():
        pytest.skip("There is no GPU")
    mdata = cc.datasets.simulate_clones(n_cells=200, n_rna_cells=100, n_genes=400, bin_size=2_000_000)
    cc.tl.scgal(mdata, device="cuda")
    dna = mdata["dna"]
    mapped = cc.tl.map_query(dna, dna, key="scgal", device="cpu", copy=True)
    assert ari(dna.obs) == ari(mapped.obs) == 1
    np.testing.assert_allclose(mapped.obsm["X_scgal"], dna.obsm["X_scgal"], atol=1e-2)


@pytest.mark.parametrize("seed", [0, 7])
def test_the_three_clones_of_sa501_are_found_without_x_and_y(real, seed):
    dna = real("cn/sa501x3f_dna")
    mdata = cc.pp.combine(dna=dna, rna=real("cn/sa501x2b_rna"))
    cc.tl.scgal(mdata, mask_var=~dna.var["chromosome"].isin(["X", "Y"]), rng=seed)
    labels = mdata["dna"].obs["scgal"]
    assert labels.nunique() == 3
    assert cc.metrics.ari(labels, dna.obs["clone_reconstructed"]) >= 0.98


def test_the_published_clones_of_ov2295_are_found(real):
    assert ari(fit(real("cn/ov2295_dna"))) >= 0.75


def test_replicating_cells_are_flagged_and_found_no_clone(real):
    """The authors of CCNMF removed these cells as replicating or noisy."""
    obs = fit(real("cn/nci_n87_dna"))
    flagged = obs.groupby("kept_by_ccnmf", observed=True)["scgal_outlier"].mean()
    assert (flagged[True] < 0.1, flagged[False] > 0.75) == (True, True)
    assert obs.groupby("scgal", observed=True)["scgal_outlier"].mean().max() < 0.5


def test_the_normal_colon_of_a_patient_is_marked_in_copy_numbers_of_genes(real):
    obs = fit(real("cn/crc04_dna"))
    assert obs["scgal_normal"].tolist() == (obs["region"] == "NC").tolist()
