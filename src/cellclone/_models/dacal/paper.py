"""Fit the recipe of the DACAL paper to a sample of cells. `docs/dacal.md` lists its departures."""

import math
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import BayesianGaussianMixture
from torch import Tensor, nn
from torch.nn import functional

from ..._arrays.sampling import probe_rows
from ..._arrays.variable_genes import choose_depth, choose_genes
from ..training import adam, train
from .classifier import Components, cut_components
from .config import Config
from .consensus import Merger
from .counts import Counts
from .features import Features, centred_values
from .fitted import LANDMARKS, Projection, Trained, TypeModel
from .merging import Embedded
from .mixture import Gaussians, likeliest, log_joint
from .neighbours import neighbour_graph
from .networks import (
    Decoder,
    Encoder,
    Layers,
    finite,
    network,
    poisson_loss,
    start_at_mean,
)

TERMS = ("expression", "batch", "prior", "adversarial", "adversary")
BATCH_DIM = 2
ADVERSARY_STEPS = 10
# The paper gives none of these, and has no weights in its equation 4.
LARGEST_INPUT = 10.0
DROPOUT = 0.2
BATCH_WEIGHT = 1000.0
ADVERSARIAL_WEIGHT = 30.0
PRETRAINING_FRACTION = 0.3
LARGEST_GRADIENT = 1000.0
VARIATIONAL_STEPS = 5


def prior_tensors(gaussians: Gaussians, device: torch.device) -> list[Tensor]:
    """Return the mixture as `prior_loss` takes it."""
    return [torch.tensor(np.ascontiguousarray(part), device=device) for part in gaussians.coefficients()]


def prior_loss(embedding: Tensor, prior: Sequence[Tensor]) -> Tensor:
    """Return a cell's mean negative log-density under the mixture."""
    return -log_joint(embedding, *prior).logsumexp(dim=1).mean()


class Adversary:
    """A network that learns to tell a cell's batch from its embedding."""

    def __init__(self, dim: int, n_batches: int, config: Config, device: torch.device) -> None:
        self.network = network([dim, *config.adversary_sizes, n_batches], DROPOUT).to(device)
        self.optimiser = adam(self.network.parameters(), config.learning_rate, device)

    def update(self, embedding: Tensor, batches: Tensor) -> Tensor:
        """Take one step with the encoder frozen, and return the loss."""
        loss = functional.cross_entropy(self.network(embedding.detach()), batches)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        return loss.detach()


class PaperTrainer:
    """The networks, the cells on their device, and one step of the paper's Algorithm 1."""

    def __init__(self, inputs: Tensor, targets: Tensor, batches: Tensor, config: Config, seed: int) -> None:
        assert config.latent_dim is not None
        assert config.truncation is not None
        device, n_batches, n_genes = inputs.device, int(batches.max()) + 1, targets.shape[1]
        self.inputs = torch.cat([inputs, functional.one_hot(batches).float()], dim=1)
        self.targets, self.batches, self.config, self.dim = targets, batches, config, config.latent_dim

        self.encoder = network([n_genes + n_batches, *config.hidden_sizes, self.dim + BATCH_DIM], DROPOUT).to(device)
        self.decoder = network([self.dim + BATCH_DIM, *config.hidden_sizes[::-1], n_genes], DROPOUT).to(device)
        self.batch_decoder = network([BATCH_DIM, *config.adversary_sizes, n_batches], DROPOUT).to(device)
        start_at_mean(self.decoder, targets, len(targets))
        self.networks = nn.ModuleList([self.encoder, self.decoder, self.batch_decoder])
        self.optimiser = adam(self.networks.parameters(), config.learning_rate, device)
        self.adversary = Adversary(self.dim, n_batches, config, device)

        size = min(len(inputs), config.truncation)
        self.mixture = BayesianGaussianMixture(
            n_components=size,
            covariance_type="diag",
            weight_concentration_prior=config.alpha,
            max_iter=VARIATIONAL_STEPS,
            warm_start=True,
            random_state=seed,
        )
        self.prior = [torch.zeros(shape, device=device) for shape in ((size,), (self.dim, size), (self.dim, size))]
        self.prior_weight = torch.zeros((), device=device)

    def latents(self) -> NDArray[np.float32]:
        """Return both latents of every cell. In training they keep dropout's noise, as the prior will see them."""
        with torch.no_grad():
            return finite(self.encoder(self.inputs).cpu().numpy())

    def refit_prior(self) -> None:
        """Update the mixture with the encoder frozen."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # Each fit continues from the one before.
            mixture = self.mixture.fit(self.latents()[:, : self.dim].astype(np.float64))
        parts = np.log(mixture.weights_.clip(1e-30)), mixture.means_, mixture.precisions_
        self.gaussians = Gaussians(*(part.astype(np.float32) for part in parts))
        for held, fitted in zip(self.prior, prior_tensors(self.gaussians, self.inputs.device), strict=True):
            held.copy_(fitted)
        self.prior_weight.fill_(1)

    def _before_epoch(self, epoch: int) -> None:
        if epoch >= int(PRETRAINING_FRACTION * self.config.max_epochs):
            self.refit_prior()

    def losses(self, latents: Tensor, rows: Tensor) -> Tensor:
        """Return the weighted terms of the paper's equation 4 for some cells, in the order of `TERMS`."""
        biology, batches = latents[:, : self.dim], self.batches[rows]
        adversarial = -functional.cross_entropy(self.adversary.network(biology), batches)
        return torch.stack(
            [
                poisson_loss(self.decoder(latents), self.targets[rows]),
                BATCH_WEIGHT * functional.cross_entropy(self.batch_decoder(latents[:, self.dim :]), batches),
                self.prior_weight * prior_loss(biology, self.prior),
                ADVERSARIAL_WEIGHT * self.config.correction * adversarial,
            ]
        )

    def step(self) -> Tensor:
        """Update the adversary with the encoder frozen, then the autoencoder with the rest frozen."""
        size = min(self.config.batch_size, len(self.inputs))
        rows = torch.randint(len(self.inputs), (size,), device=self.inputs.device)
        latents = self.encoder(self.inputs[rows])
        for _ in range(ADVERSARY_STEPS):
            adversary_loss = self.adversary.update(latents[:, : self.dim], self.batches[rows])
        losses = self.losses(latents, rows)
        self.optimiser.zero_grad()
        losses.sum().backward(inputs=list(self.networks.parameters()))
        nn.utils.clip_grad_norm_(self.networks.parameters(), LARGEST_GRADIENT)
        self.optimiser.step()
        return torch.cat([losses, adversary_loss[None]])

    def run(self) -> pd.DataFrame:
        """Train, leave the networks ready for use, and return each epoch's losses."""
        history = train(
            self.step,
            TERMS,
            epochs=self.config.max_epochs,
            steps_per_epoch=math.ceil(len(self.inputs) / self.config.batch_size),
            device=self.inputs.device,
            description="Training DACAL",
            before_epoch=self._before_epoch,
        )
        self.refit_prior()
        self.networks.eval()
        return history


def fit_paper(
    counts: Counts,
    genes: NDArray[np.bool_] | None,
    config: Config,
    n_clusters: int | None,
    seed: int,
    device: torch.device,
) -> Trained:
    """Train a free autoencoder against the adversary, and take the components of its prior as the clusters."""
    genes = choose_genes(counts.values, counts.design.batches, "dacal") if genes is None else genes
    depth, counts = choose_depth(counts.values, "dacal"), counts.only(genes)
    centred, mean = centred_values(counts, "rna", depth)
    deviations = centred.std(axis=0)
    features = Features(depth, mean, np.where(deviations > 1e-6, deviations, 1), clip=LARGEST_INPUT)
    arrays = features(counts), (centred + mean).clip(0), counts.design.batches.astype(np.int64)
    inputs, values, batches = (torch.as_tensor(array, device=device) for array in arrays)
    trainer = PaperTrainer(inputs, values, batches, config, seed)
    history = trainer.run()

    embedding, batch_latents = np.split(trainer.latents(), [trainer.dim], axis=1)
    occupied, labels = np.unique(likeliest(embedding, trainer.gaussians), return_inverse=True)
    # The merge rule only orders the clusters, for `n_clusters` and for plots.
    linkage = Merger(Embedded(embedding, neighbour_graph(embedding), embedding, counts), labels)(labels)[0]
    identity = np.eye(trainer.dim, dtype=np.float32)
    components = Components(identity, trainer.gaussians[occupied], linkage, len(occupied), len(occupied), 1.0, False)
    model = TypeModel(
        Projection(genes, features, Layers.of(trainer.encoder).first_outputs(trainer.dim)),
        Encoder(identity),
        Decoder(Layers.of(trainer.decoder), of_counts=False, batch_latent=batch_latents.mean(axis=0)),
        cut_components(components, embedding, n_clusters),
        landmarks=embedding[probe_rows(len(embedding), LANDMARKS)],
        correction=config.correction,
    )
    return Trained(model, model.projection, history)
