"""Train the autoencoder, against a discriminator when there is RNA, and embed cells with its encoder."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..runtime import load_weights, seeded, weights
from ..serialise import stored
from ..training import adam, train
from . import networks
from .config import NetworkConfig
from .encoder_input import EncoderInput


@dataclass(frozen=True)
class RealExpression:
    """What the discriminator takes as real: a sample of `n_cells` RNA cells, and `DosageGenerator`'s map if known."""

    n_cells: int
    values: NDArray[np.float32]
    dosage: NDArray[np.float32] | None = None

    def __post_init__(self) -> None:
        if not self.values.size:
            raise ValueError("The expression has no variation between cells. Pass `rna_mod=None` to use the DNA alone.")


@dataclass(frozen=True)
class CloneEncoder:
    """A trained encoder: what it reads, the `sizes` of its layers from input to embedding, and their `weights`."""

    inputs: EncoderInput = stored("inputs")
    sizes: tuple[int, ...] = stored("sizes")
    weights: Mapping[str, NDArray[Any]] = stored("weights")

    def embed(self, blocks: Iterable[NDArray[np.float32]], device: torch.device) -> NDArray[np.float32]:
        """Pass blocks of input through the network."""
        with seeded(0, device), torch.no_grad():
            network = networks.encoder(self.sizes[0], self.sizes[1:-1], self.sizes[-1])
            load_weights(network, self.weights)
            network.to(device).eval()
            latent = np.concatenate([network(torch.tensor(block, device=device)).cpu().numpy() for block in blocks])
        if not np.isfinite(latent).all():
            raise ValueError("The embedding stopped being finite. Fit the model with a lower `learning_rate`.")
        return latent


def reconstruction_loss(features: Tensor, decoded: Tensor) -> Tensor:
    """Return the squared error of a cell over twice the number of features."""
    return functional.mse_loss(decoded, features) / 2


def generator_loss(fake_logits: Tensor) -> Tensor:
    """Return -log D(G(z)), the non-saturating form of the adversarial loss (Goodfellow et al. 2014)."""
    return functional.softplus(-fake_logits).mean()


def discriminator_loss(real_logits: Tensor, fake_logits: Tensor) -> Tensor:
    """Return -log D(y) - log(1 - D(G(z)))."""
    return functional.softplus(-real_logits).mean() + functional.softplus(fake_logits).mean()


def _draw(rows: Tensor, size: int) -> Tensor:
    return rows[torch.randint(len(rows), (size,), device=rows.device)]


class AdversarialTrainer:
    """The networks and data of one fit, all on its device."""

    def __init__(
        self,
        features: NDArray[np.float32],
        n_cells: int,
        rna: RealExpression | None,
        config: NetworkConfig,
        device: torch.device,
    ) -> None:
        self.config, self.has_rna = config, rna is not None
        self.features = torch.tensor(features, device=device)
        self.batch_size, self.rna_batch_size = config.batch_sizes(n_cells, 0 if rna is None else rna.n_cells)
        self.encoder = networks.encoder(features.shape[1], config.hidden_sizes, config.latent_dim).to(device)
        self.decoder = networks.decoder(features.shape[1], config).to(device)
        self.terms = ["reconstruction"]
        self.trained = [*self.encoder.parameters(), *self.decoder.parameters()]
        if rna is not None:
            self.terms += ["generator", "discriminator"]
            self._add_gan(rna, device)
        self.optimiser = adam(self.trained, config.learning_rate, device, weight_decay=0)

    def _add_gan(self, rna: RealExpression, device: torch.device) -> None:
        config, n_genes = self.config, rna.values.shape[1]
        self.real = torch.tensor(rna.values, device=device)
        self.generator = (
            networks.Generator(n_genes, config)
            if rna.dosage is None
            else networks.DosageGenerator(torch.tensor(rna.dosage), config)
        ).to(device)
        self.discriminator = networks.discriminator(n_genes, config).to(device)
        self.trained += self.generator.parameters()
        self.discriminator_optimiser = adam(
            self.discriminator.parameters(), config.learning_rate, device, betas=(0.5, 0.999), weight_decay=0
        )
        with torch.no_grad():
            latent = self.encoder(_draw(self.features, max(2, config.pool_size)))
            self.pool = networks.HistoryPool(self.generator(latent, self.decoder(latent))[: config.pool_size])

    def step(self) -> Tensor:
        """Update every network on one minibatch, and return the loss of each of `terms`."""
        batch = _draw(self.features, self.batch_size)
        latent = self.encoder(functional.dropout(batch, self.config.input_dropout))
        decoded = self.decoder(latent)
        losses = [reconstruction_loss(batch, decoded)]
        total = self.config.reconstruction_weight * losses[0]
        if self.has_rna:
            fake = self.generator(latent, decoded)
            losses.append(generator_loss(self.discriminator(fake)))
            total = total + losses[-1]
        self.optimiser.zero_grad()
        total.backward(inputs=self.trained)
        self.optimiser.step()
        if self.has_rna:
            real, shown = _draw(self.real, self.rna_batch_size), self.pool.exchange(fake.detach())
            losses.append(discriminator_loss(self.discriminator(real), self.discriminator(shown)))
            self.discriminator_optimiser.zero_grad()
            losses[-1].backward()
            self.discriminator_optimiser.step()
        return torch.stack(losses).detach()


def fit_encoder(
    inputs: EncoderInput,
    features: NDArray[np.float32],
    n_cells: int,
    rna: RealExpression | None,
    config: NetworkConfig,
    device: torch.device,
    seed: int,
) -> tuple[CloneEncoder, pd.DataFrame]:
    """Train on a sample of the `n_cells` DNA cells, and return the encoder and the loss history."""
    with seeded(seed, device):
        trainer = AdversarialTrainer(features, n_cells, rna, config, device)
        history = train(
            trainer.step,
            trainer.terms,
            epochs=config.max_epochs,
            steps_per_epoch=config.epoch_length(len(features)),
            device=device,
            description="Training scGAL",
        )
    sizes = (features.shape[1], *config.hidden_sizes, config.latent_dim)
    return CloneEncoder(inputs, sizes, weights(trainer.encoder)), history
