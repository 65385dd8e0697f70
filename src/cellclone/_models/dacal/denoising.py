"""Train the default preset's autoencoder to place each cell where its neighbours are, whatever its noise and batch."""

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from ..._arrays.labels import contingency
from ..training import adam, train
from .config import THRESHOLDS, Config
from .consensus import mixture_size, over_cluster
from .counts import Counts
from .networks import network, poisson_loss, start_at_mean
from .profiles import at_bounded_depth, batch_factors

TERMS = ("neighbours", "expression", "adversary")


class Denoiser:
    """The networks, the cells on their device, and one step of training.

    The encoder is residual and starts as the identity, so the untrained embedding is `points` itself.
    """

    def __init__(
        self,
        points: NDArray[np.float32],
        graph: sparse.csr_array,
        counts: Counts,
        depth: float,
        config: Config,
        seed: int,
        device: torch.device,
    ) -> None:
        def tensor(array: NDArray) -> Tensor:
            return torch.as_tensor(array, dtype=torch.float32, device=device)

        dim, batches = points.shape[1], counts.design.batches
        self.config, self.device = config, device
        targets = graph @ points
        self.noise = tensor((points - targets).std(axis=0))
        targets /= targets.std() + 1e-6
        self.points, self.targets = tensor(points), tensor(targets)
        self.batches = torch.tensor(batches, dtype=torch.int64, device=device)

        size = mixture_size(len(targets), THRESHOLDS.components)
        components = over_cluster(targets, size, config.alpha, seed)
        self.components = torch.tensor(components, device=device)
        self.log_composition = tensor(np.log(contingency(components, batches) + 0.5)).log_softmax(dim=1)

        counts = at_bounded_depth(counts)
        self.counts, self.log_depths = tensor(counts.values.toarray()), tensor(np.log(counts.totals / depth))
        # Fitted within components, so that a batch's composition is not taken for its effect on genes.
        self.log_factors = tensor(np.log(batch_factors(counts, components)))

        self.encoder = network([dim, *config.hidden_sizes, dim]).to(device)
        for parameter in self.encoder[-1].parameters():
            parameter.detach().zero_()
        self.decoder = network([dim, *config.hidden_sizes[::-1], self.counts.shape[1]]).to(device)
        start_at_mean(self.decoder, self.counts, float(counts.totals.sum()) / depth)
        self.adversary = network([dim, *config.adversary_sizes, int(batches.max()) + 1]).to(device)
        learned = nn.ModuleList([self.encoder, self.decoder, self.adversary]).parameters()
        self.learning_rate = torch.tensor(config.learning_rate, device=device)
        self.optimiser = adam(learned, self.learning_rate, device)

    def _neighbour_loss(self, embedding: Tensor, targets: Tensor) -> Tensor:
        """Draw each cell to the mean of its neighbours, and away from the other cells' (InfoNCE, Oord et al. 2018)."""
        closeness = (2 * embedding @ targets.T - targets.square().sum(dim=1)) / targets.shape[1]
        return functional.mse_loss(embedding, targets) - closeness.log_softmax(dim=1).diagonal().mean()

    def _expression_loss(self, embedding: Tensor, rows: Tensor) -> Tensor:
        offsets = self.log_factors.index_select(0, self.batches[rows]).add_(self.log_depths[rows, None])
        counts = self.counts.index_select(0, rows)
        return poisson_loss(self.decoder(embedding) + offsets, counts) / counts.shape[1]

    def _adversary_loss(self, embedding: Tensor, rows: Tensor) -> Tensor:
        """Guess the batch, with the gradient reversed for the encoder (Ganin et al. 2016).

        The adversary is told the batch composition of a cell's own component, so types of one batch need not mix.
        """
        frozen, strength = embedding.detach(), self.config.correction
        logits = self.adversary(frozen + strength * (frozen - embedding)) + self.log_composition[self.components[rows]]
        return functional.cross_entropy(logits, self.batches[rows])

    def step(self) -> Tensor:
        """Update all three networks, and return the losses of `TERMS`."""
        rows = torch.randint(len(self.points), (min(self.config.batch_size, len(self.points)),), device=self.device)
        noisy = self.points[rows]
        noisy += THRESHOLDS.input_noise * self.noise * torch.randn_like(noisy)
        embedding = noisy + self.encoder(noisy)
        losses = torch.stack(
            [
                self._neighbour_loss(embedding, self.targets[rows]),
                self._expression_loss(embedding, rows),
                self._adversary_loss(embedding, rows),
            ]
        )
        self.optimiser.zero_grad()
        losses.sum().backward()
        self.optimiser.step()
        return losses

    def _slow_down(self, epoch: int) -> None:
        self.learning_rate.fill_(self.config.learning_rate * (1 - epoch / self.config.max_epochs))

    def run(self) -> pd.DataFrame:
        """Train, and return each epoch's losses."""
        return train(
            self.step,
            TERMS,
            epochs=self.config.max_epochs,
            steps_per_epoch=THRESHOLDS.steps_per_epoch,
            device=self.device,
            description="Training DACAL",
            before_epoch=self._slow_down,
        )
