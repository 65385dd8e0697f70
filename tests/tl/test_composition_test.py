import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import special

import cellclone as cc


def study(seed, effect=0.0, n_samples=5, spread=0.5, paired=False):
    """Type "x" has odds of 1 to 3, times 2**effect when treated, in samples of very unlike sizes."""
    rng, parts = np.random.default_rng(seed), []
    baselines = rng.normal(-np.log(3), spread, 2 * n_samples)
    for unit in range(2 * n_samples):
        treated, donor = unit >= n_samples, unit % n_samples if paired else unit
        chance = special.expit(baselines[donor] + treated * effect * np.log(2))
        labels = np.where(rng.random(int(rng.lognormal(5.5, 0.8)) + 20) < chance, "x", "y")
        parts.append(pd.DataFrame({"dacal": labels, "donor": donor, "arm": "treated" if treated else "control"}))
    return ad.AnnData(obs=pd.concat(parts, ignore_index=True).rename(str))


def row(adata, **options):
    return cc.tl.composition_test(adata, "donor", "arm", **options).iloc[0]


def test_intervals_cover_the_true_effect():
    rows = pd.DataFrame([row(study(seed, effect=2)) for seed in range(60)])
    assert ((rows["lower"] < 2) & (rows["upper"] > 2)).mean() >= 0.9
    assert rows["log2_odds_ratio"].mean() == pytest.approx(2, abs=0.15)
    assert (rows["qvalue"] < 0.05).mean() > 0.8


def test_variation_between_donors_is_no_effect():
    assert np.mean([row(study(seed, spread=1))["pvalue"] < 0.05 for seed in range(60)]) <= 0.1


def test_paired_samples_are_compared_with_themselves():
    found = row(study(0, effect=1, spread=1.5, paired=True))
    assert found["pvalue"] < 0.05
    assert found["lower"] < 1 < found["upper"]


def test_the_reference_sets_the_sign():
    adata = study(0, effect=2)
    assert row(adata, reference="treated")["log2_odds_ratio"] == pytest.approx(-row(adata)["log2_odds_ratio"])


def test_a_type_that_one_condition_lacks_is_found():
    adata = study(0)
    found = row(adata[(adata.obs["dacal"] == "y") | (adata.obs["arm"] == "control")])
    assert (found["fraction"], found["pvalue"] < 0.001) == (0, True)


@pytest.mark.parametrize(
    ("donors", "words"),
    [
        (lambda obs: obs["arm"], "no replicates"),
        (lambda obs: "one", "no replicates"),
        (lambda obs: obs["donor"].clip(upper=5), "'treated' has no replicates"),
        (lambda obs: obs.index, "single cells"),
        (lambda obs: obs["donor"].replace(5, 0), "several conditions"),
    ],
)
def test_a_design_without_replicates_is_refused(donors, words):
    adata = study(0)
    adata.obs["donor"] = donors(adata.obs)
    with pytest.raises(ValueError, match=words):
        row(adata)
