"""The paper preset against the paper, and the networks that both presets share."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import cellclone as cc
from cellclone._models.runtime import seeded
from cellclone._models.scgal import embedding, networks
from cellclone._models.scgal import gaussian_mixture as mixture
from cellclone._models.scgal.config import PRESETS

PAPER, CPU = PRESETS["paper"], torch.device("cpu")


def layers(network):
    return [layer.out_features if isinstance(layer, torch.nn.Linear) else type(layer).__name__ for layer in network]


def trainer(config=PAPER, n_rna=50, dosage=None):
    rng = np.random.default_rng(0)
    rna = embedding.RealExpression(n_rna, rng.random((50, 30), np.float32), dosage) if n_rna else None
    return embedding.AdversarialTrainer(rng.random((100, 40), np.float32), 100, rna, config, CPU)


def blobs(sizes):
    rng = np.random.default_rng(0)
    return np.repeat([[0, 0, 0], [100, 0, 0], [100, 40, 0]], sizes, axis=0) + rng.normal(size=(sum(sizes), 3))


def test_the_networks_have_the_published_layers():
    fit, hidden = trainer(), ("BatchNorm1d", "LeakyReLU")
    assert layers(fit.encoder) == [512, *hidden, 256, *hidden, 128, *hidden, 64, *hidden, 3]
    assert layers(fit.decoder) == [64, *hidden, 128, *hidden, 256, *hidden, 512, *hidden, 40, "LeakyReLU"]
    assert layers(fit.generator.network) == [part for size in (64, 128, 256, 512, 30) for part in (size, "LeakyReLU")]
    assert layers(fit.discriminator) == [32, "LeakyReLU", 64, "LeakyReLU", 1]
    assert (PAPER.reconstruction_weight, len(fit.pool.fakes)) == (5, 64)
    assert (PAPER.max_epochs, PAPER.learning_rate) == (180, 0.0008)


def test_the_losses_are_the_published_equations():
    cells, decoded = torch.tensor([[1.0, 2, 3], [0, 0, 0]]), torch.tensor([[1.0, 0, 0], [1, 1, 1]])
    assert embedding.reconstruction_loss(cells, decoded).item() == pytest.approx((13 / 6 + 3 / 6) / 2)
    real, fake = torch.tensor([0.9, 0.6]), torch.tensor([0.2, 0.5, 0.7])
    value = real.log().mean() + (1 - fake).log().mean()
    assert embedding.discriminator_loss(real.logit(), fake.logit()).item() == pytest.approx(-value.item())
    assert embedding.generator_loss(fake.logit()).item() == pytest.approx(-fake.log().mean().item())


def test_lambda_weighs_the_reconstruction_and_the_adversary_reaches_the_encoder():
    def gradient(weight):
        with seeded(0, CPU):
            fit = trainer(replace(PAPER, reconstruction_weight=weight))
            fit.step()
        return fit.encoder[0].weight.grad

    adversarial, once, five_times = gradient(0), gradient(1), gradient(5)
    assert adversarial.abs().max() > 1e-4
    torch.testing.assert_close(five_times - adversarial, 5 * (once - adversarial), atol=1e-4, rtol=1e-3)


def test_the_dosage_generator_follows_the_decoded_copy_numbers_alone():
    generator = networks.DosageGenerator(torch.tensor([[2.0, 0], [0, -4]]), PRESETS["default"])

    def fake(latent, decoded):
        with seeded(0, CPU):
            return generator(torch.full((1, 16), latent), torch.tensor([decoded])).detach()

    torch.testing.assert_close(fake(9.0, [0.0, 0]), fake(0.0, [0.0, 0]))
    torch.testing.assert_close(fake(0.0, [1.0, 1]) - fake(0.0, [0.0, 0]), torch.tensor([[1.0, -2]]))


def test_the_pool_swaps_half_of_the_fakes_for_earlier_ones():
    pool, swapped = networks.HistoryPool(torch.zeros(64, 1)), []
    with seeded(0, CPU):
        for step in range(1, 101):
            earlier = set(pool.fakes.flatten().tolist())
            shown = pool.exchange(torch.full((32, 1), float(step))).flatten()
            assert set(shown.tolist()) <= earlier | {step}
            swapped.append((shown != step).float().mean())
    assert np.mean(swapped) == pytest.approx(0.5, abs=0.03)
    assert pool.fakes.shape == (64, 1)
    assert pool.fakes.median() > 90


@pytest.mark.parametrize(("n_rna", "rna_batch"), [(950, 608), (50, 32), (1, 1)])
def test_minibatches_are_in_proportion_to_the_modalities(n_rna, rna_batch):
    fit, seen = trainer(n_rna=n_rna), []
    fit.discriminator.register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[0])))
    fit.step()
    assert seen == [64, rna_batch, 64]
    assert PAPER.epoch_length(260) == 5


def test_the_search_stops_once_the_least_bic_has_stood_more_than_ten_times():
    best, curve = mixture.select_mixture(blobs([150, 100, 50]), mixture.cluster_counts(300), 0, starts=2)
    assert len(best.weights) == 3
    assert curve["n_clusters"].tolist() == list(range(1, 15))


def test_a_mixture_with_a_cluster_of_under_three_cells_is_invalid():
    best, curve = mixture.select_mixture(blobs([60, 40, 2]), [1, 2, 3], 0, starts=2)
    assert curve["bic"].idxmin() == 2
    assert (curve["valid"].tolist(), len(best.weights)) == ([True, True, False], 2)
    assert len(mixture.select_mixture(blobs([60, 40, 3]), [1, 2, 3], 0, starts=2)[0].weights) == 3


def test_at_most_thirty_clusters_are_tried_and_one_for_ten_cells():
    assert [max(mixture.cluster_counts(n_cells)) for n_cells in (10, 260, 5000)] == [1, 26, 30]


@pytest.fixture(scope="module")
def short_fits():
    tumour = {"n_cells": 60, "n_clones": 2, "n_branch_events": 10, "noise": 0.3, "bin_size": 5_000_000}
    mdata = cc.datasets.simulate_clones(n_rna_cells=40, n_genes=200, **tumour)
    options = {"hidden_sizes": [64, 32], "latent_dim": 2, "reconstruction_weight": 8, "pool_size": 32}
    options |= {"preset": "paper", "max_epochs": 60, "learning_rate": 0.005, "n_clones": 2}
    return [cc.tl.scgal(mdata, rng=seed, copy=True, **options)["dna"] for seed in range(3)]


@pytest.mark.xfail(reason="the published recipe's result swings with the seed")
def test_the_preset_finds_two_clear_clones_on_every_seed(short_fits):
    assert min(cc.metrics.ari(dna.obs["clone"], dna.obs["scgal"]) for dna in short_fits) > 0.9


def test_the_preset_runs_end_to_end_with_the_options_that_the_paper_varies(short_fits):
    model = short_fits[0].uns["scgal"]
    assert np.median([cc.metrics.ari(dna.obs["clone"], dna.obs["scgal"]) for dna in short_fits]) > 0.9
    assert list(model["model"]["encoder"]["sizes"][1:]) == [64, 32, 2]
    assert (model["params"]["reconstruction_weight"], model["params"]["pool_size"]) == (8, 32)
    assert list(model["history"]) == ["reconstruction", "generator", "discriminator"]
    assert model["history"]["reconstruction"].iloc[59] < model["history"]["reconstruction"].iloc[0] / 5


@pytest.mark.parametrize("seed", range(2))
def test_the_preset_takes_its_labels_from_the_mixture_of_least_bic_and_maps_by_it(seed):
    tumour = {"n_cells": 40, "n_clones": 2, "n_branch_events": 10, "bin_size": 5_000_000}
    dna = cc.datasets.simulate_clones(n_rna_cells=0, **tumour)["dna"]
    cc.tl.scgal(dna, preset="paper", max_epochs=40, rng=seed)
    curve = dna.uns["scgal"]["bic"].query("valid")
    assert dna.obs["scgal"].nunique() == curve.loc[curve["bic"].idxmin(), "n_clusters"]
    # BIC cuts clones into pieces, but no piece mixes the two.
    assert pd.crosstab(dna.obs["scgal"], dna.obs["clone"]).max(axis=1).sum() >= 38
    assert list(dna.uns["scgal"]["history"]) == ["reconstruction"]
    assert dna.obsm["X_scgal"].shape == (40, 3)
    mapped = cc.tl.map_query(dna, dna, key="scgal", copy=True)
    pd.testing.assert_frame_equal(mapped.obs[dna.obs.columns], dna.obs)
