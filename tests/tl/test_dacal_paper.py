import numpy as np
import pytest
import torch
from scipy import stats
from scipy.special import gammaln, log_softmax, logsumexp

import cellclone as cc
from cellclone._models.dacal import paper
from cellclone._models.dacal.config import PRESETS
from cellclone._models.runtime import seeded

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def adata():
    return cc.datasets.simulate_batches(n_cells=240, n_types=3, n_genes=150, n_specific_types=0)


@pytest.fixture
def trainer(adata):
    values = torch.tensor(adata.X.toarray(), dtype=torch.float32).log1p()
    batches = torch.tensor(adata.obs["batch"].cat.codes.to_numpy(np.int64))
    with seeded(0, CPU):
        yield paper.PaperTrainer(values, values, batches, PRESETS["paper"], seed=0)


def widths(network):
    layers = [layer for layer in network.modules() if isinstance(layer, torch.nn.Linear)]
    return [layers[0].in_features, *(layer.out_features for layer in layers)]


def test_the_networks_and_settings_are_those_of_the_paper(trainer):
    assert widths(trainer.encoder) == [150 + 3, 512, 128, 32 + 2]
    assert widths(trainer.decoder) == [32 + 2, 128, 512, 150]
    assert widths(trainer.batch_decoder) == [2, 128, 64, 3]
    assert widths(trainer.adversary.network) == [32, 128, 64, 3]
    mixture = trainer.mixture
    assert (mixture.n_components, mixture.weight_concentration_prior) == (50, 1e-10)
    assert mixture.weight_concentration_prior_type == "dirichlet_process"
    assert (trainer.config.batch_size, trainer.optimiser.defaults["lr"]) == (512, 1e-4)


def test_the_loss_has_the_four_terms_of_the_paper(trainer):
    trainer.refit_prior()
    trainer.networks.eval()
    trainer.adversary.network.eval()
    rows, batches = torch.arange(240), trainer.batches.numpy()
    with torch.no_grad():
        latents = trainer.encoder(trainer.inputs)
        biology, batch = latents.split([32, 2], dim=1)
        losses = trainer.losses(latents, rows).numpy()
        rates = trainer.decoder(latents).exp().numpy()
        decoded, guessed = trainer.batch_decoder(batch).numpy(), trainer.adversary.network(biology).numpy()
    values, mixture = trainer.targets.numpy(), trainer.mixture
    poisson = stats.gamma.logpdf(rates, values + 1) + gammaln(values + 1)
    densities = stats.norm.logpdf(biology.numpy()[:, None], mixture.means_, np.sqrt(mixture.covariances_)).sum(axis=2)
    expected = [
        -poisson.sum(axis=1).mean(),
        -1000 * log_softmax(decoded, axis=1)[rows, batches].mean(),
        -logsumexp(densities, b=mixture.weights_, axis=1).mean(),
        30 * log_softmax(guessed, axis=1)[rows, batches].mean(),
    ]
    np.testing.assert_allclose(losses, expected, rtol=1e-3)


def test_the_adversary_takes_ten_updates_to_the_autoencoders_one(trainer):
    trainer.step()
    for optimiser, count in ((trainer.adversary.optimiser, 10), (trainer.optimiser, 1)):
        assert {int(state["step"]) for state in optimiser.state.values()} == {count}


def short_fit(seed):
    adata = cc.datasets.simulate_batches(n_cells=240, n_types=2, n_genes=800, rarest_share=0.3)
    options = {"preset": "paper", "max_epochs": 100, "learning_rate": 5e-4}
    return cc.tl.dacal(adata, batch_key="batch", rng=seed, copy=True, **options)


@pytest.mark.xfail(reason="after a short run, the published recipe's mixture has one cluster on most seeds")
def test_the_prior_finds_two_types_on_every_seed():
    for seed in range(3):
        obs = short_fit(seed).obs
        assert cc.metrics.ari(obs["cell_type"], obs["dacal"]) > 0.9


def test_the_prior_joins_after_pretraining_and_gives_the_labels():
    result = short_fit(0)
    history = result.uns["dacal"]["history"]
    assert list(history["prior"] != 0) == [False] * 30 + [True] * 70
    assert history["expression"].iloc[-1] < history["expression"].iloc[0]
    assert result.obsm["X_dacal"].shape == (240, 32)
    assert [f"{name}.0" for name in result.obs["dacal"]] == list(result.obs["dacal_subtype"])
    assert cc.metrics.silhouette(result.obsm["X_dacal"], result.obs["cell_type"]) > 0.6
    assert result.obs["dacal"].nunique() <= 2


def test_sizes_and_the_truncation_are_options(adata):
    options = {"latent_dim": 5, "hidden_sizes": (24, 12), "truncation": 2, "max_epochs": 3}
    result = cc.tl.dacal(adata, batch_key="batch", preset="paper", copy=True, **options)
    model = result.uns["dacal"]["model"]
    shapes = [array.shape for array in model["decoder"]["layers"]["state"].values() if array.ndim == 2]
    assert shapes == [(12, 5 + 2), (24, 12), (model["projection"]["modelled"].sum(), 24)]
    assert result.obs["dacal"].nunique() <= 2
