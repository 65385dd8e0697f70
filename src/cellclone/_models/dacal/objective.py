"""Train the autoencoder against the adversary, under the Dirichlet-process prior."""

import math

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..training import adam, train
from .features import Cells, dense_tensor
from .mixture import DirichletProcess, log_joint
from .networks import Autoencoder, perceptron
from .profiles import at_bounded_depth, batch_factors
from .recipe import Recipe

TERMS = ("expression", "batch", "prior", "adversarial", "adversary")
_PRIOR_COMPONENTS, _PRIOR_CELLS_PER_COMPONENT, _PRIOR_ITERATIONS = 24, 100, 5
_WEIGHT_DECAY = 0.01
_LARGEST_GRADIENT = 1000.0


def poisson_loss(log_rates: Tensor, values: Tensor) -> Tensor:
    """Return a cell's mean negative log-likelihood, without the term that depends on the values alone."""
    return (log_rates.exp() - values * log_rates).sum(dim=1).mean()


class Trainer:
    """The networks, the data on their device, and one step of the paper's Algorithm 1."""

    def __init__(self, network: Autoencoder, inputs: Tensor, cells: Cells, depth: float, dim: int, recipe: Recipe):
        device, n_batches = inputs.device, int(cells.batches.max()) + 1
        self.network, self.inputs, self.recipe = network, inputs, recipe
        self.batches = torch.tensor(cells.batches, device=device)
        self.batch_decoder = perceptron(recipe.batch_dim, recipe.adversary_sizes, n_batches, recipe.dropout).to(device)
        self.adversary = perceptron(dim, recipe.adversary_sizes, n_batches, recipe.dropout).to(device)
        self.learned = [p for p in (*network.parameters(), *self.batch_decoder.parameters()) if p.requires_grad]
        self.optimiser = adam(self.learned, recipe.learning_rate, device, weight_decay=_WEIGHT_DECAY)
        self.adversary_optimiser = adam(
            self.adversary.parameters(), recipe.learning_rate, device, weight_decay=_WEIGHT_DECAY
        )
        self.adversary_steps = recipe.adversary_steps if n_batches > 1 else 0

        # A merging recipe takes its labels from a finer mixture later, so its prior can be coarse and cheap.
        size = min(len(cells), _PRIOR_COMPONENTS if recipe.merge else recipe.truncation or _PRIOR_COMPONENTS)
        self.mixture = DirichletProcess(size, _PRIOR_ITERATIONS, recipe)
        self.prior_rows = torch.randperm(len(cells))[: size * _PRIOR_CELLS_PER_COMPONENT if recipe.merge else None]
        self.prior = [torch.ones(shape, device=device) for shape in ((size,), (size, dim), (size, dim))]
        self.prior_weight = torch.zeros((), device=device)
        self.component = torch.zeros_like(self.batches)
        self.log_composition = torch.zeros(size, n_batches, device=device)
        if recipe.aim_at_composition or recipe.decode_counts:
            self._refit_mixture()
        self._set_targets(cells, depth)

    def _set_targets(self, cells: Cells, depth: float) -> None:
        """Fix what the decoder explains, and start it at each gene's mean."""
        device = self.inputs.device
        if self.recipe.decode_counts:
            cells = at_bounded_depth(cells)
            self.targets = dense_tensor(cells.counts, device)
            self.log_depths = self.inputs.new_tensor(np.log(cells.totals / depth))[:, None]
            # Fitted within components, so that a batch's composition is not taken for its effect on genes.
            self.gene_offsets = self.inputs.new_tensor(np.log(batch_factors(cells, self.component.cpu().numpy())))
        else:
            self.targets = cells.log_values(depth, device)
            self.log_depths = torch.zeros(len(cells), 1, device=device)
        mean_rates = (self.targets.sum(dim=0) + 0.1) / self.log_depths.exp().sum()
        self.network.decoder[-1].get_parameter("bias").detach().copy_(mean_rates.log())

    def _encode_all(self) -> tuple[Tensor, Tensor]:
        """Return both latents of every cell. In training they keep dropout's noise, as the prior will see them."""
        with torch.no_grad():
            return self.network.encoder(self.inputs, self.batches)

    def biology(self) -> Tensor:
        """Return the biological latent of every training cell."""
        biology = self._encode_all()[0]
        if not biology.isfinite().all():
            raise ValueError("The latents and the loss stopped being finite. Try a lower `learning_rate`.")
        return biology

    def before_epoch(self, epoch: int) -> None:
        """After pre-training, refit the mixture to the cells of all batches with the encoder frozen."""
        since_pretraining = epoch - int(self.recipe.pretraining_share * self.recipe.max_epochs)
        if since_pretraining >= 0 and since_pretraining % self.recipe.refit_every == 0:
            self._refit_mixture()
            self.prior_weight.fill_(self.recipe.prior_weight)

    def _refit_mixture(self) -> None:
        biology = self.biology()
        self.mixture.fit(biology[self.prior_rows])
        for held, fitted in zip(self.prior, self.mixture.gaussians().tensors(biology.device), strict=True):
            held.copy_(fitted)
        self.component.copy_(log_joint(biology, *self.prior).argmax(dim=1))
        table = torch.full_like(self.log_composition, 0.01)
        table.index_put_((self.component, self.batches), table.new_ones(()), accumulate=True)
        self.log_composition.copy_(table.log().log_softmax(dim=1))

    def _guess_batch(self, biology: Tensor, rows: Tensor) -> Tensor:
        """Return the adversary's logits. Given the composition, it gains only from differences within a component."""
        logits = self.adversary(biology)
        return logits + self.log_composition[self.component[rows]] if self.recipe.aim_at_composition else logits

    def losses(self, biology: Tensor, batch_latent: Tensor, rows: Tensor) -> Tensor:
        """Return the weighted terms of the paper's equation 4 for some cells, in the order of `TERMS`."""
        recipe, batches = self.recipe, self.batches[rows]
        log_rates = self.network.log_rates(biology, batch_latent) + self.log_depths[rows]
        if recipe.decode_counts:
            log_rates = log_rates + self.gene_offsets[batches]
        guess = self._guess_batch(biology, rows)
        if recipe.aim_at_composition:
            composition = self.log_composition[self.component[rows]]
            adversarial = functional.kl_div(guess.log_softmax(1), composition, reduction="batchmean", log_target=True)
        else:
            adversarial = -functional.cross_entropy(guess, batches)
        return torch.stack(
            [
                recipe.expression_weight * poisson_loss(log_rates, self.targets[rows]),
                recipe.batch_weight * functional.cross_entropy(self.batch_decoder(batch_latent), batches),
                self.prior_weight * -log_joint(biology, *self.prior).logsumexp(dim=1).mean(),
                recipe.adversary_weight * recipe.correction * adversarial,
            ]
        )

    def step(self) -> Tensor:
        """Update the adversary with the encoder frozen, then the autoencoder with the rest frozen."""
        size = min(self.recipe.batch_size, len(self.inputs))
        rows = torch.randint(len(self.inputs), (size,), device=self.inputs.device)
        biology, batch_latent = self.network.encoder(self.inputs[rows], self.batches[rows])
        adversary_loss = biology.new_zeros(())
        for _ in range(self.adversary_steps):
            adversary_loss = functional.cross_entropy(self._guess_batch(biology.detach(), rows), self.batches[rows])
            self.adversary_optimiser.zero_grad()
            adversary_loss.backward()
            self.adversary_optimiser.step()
        losses = self.losses(biology, batch_latent, rows)
        self.optimiser.zero_grad()
        losses.sum().backward(inputs=self.learned)
        nn.utils.clip_grad_norm_(self.learned, _LARGEST_GRADIENT)
        self.optimiser.step()
        return torch.cat([losses, adversary_loss[None]])

    def run(self) -> tuple[pd.DataFrame, Tensor]:
        """Train, leave the network ready for use, and return each epoch's losses and the cells' embedding."""
        history = train(
            self.step,
            TERMS,
            epochs=self.recipe.max_epochs,
            steps_per_epoch=self.recipe.steps_per_epoch or math.ceil(len(self.inputs) / self.recipe.batch_size),
            device=self.inputs.device,
            description="Training DACAL",
            before_epoch=self.before_epoch,
        )
        self.network.eval().requires_grad_(False)
        self.network.typical_batch_latent = self._encode_all()[1].mean(dim=0)
        return history, self.biology()
