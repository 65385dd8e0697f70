"""The encoder, decoder, generator and discriminator, and the pool of earlier fakes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..networks import perceptron
from .config import NetworkConfig

_SLOPE = 0.2


def _perceptron(sizes: Sequence[int], *, normalise: bool, activate_output: bool) -> nn.Sequential:
    def after_hidden(size: int) -> list[nn.Module]:
        return [nn.BatchNorm1d(size), nn.LeakyReLU(_SLOPE)] if normalise else [nn.LeakyReLU(_SLOPE)]

    network = perceptron(sizes, after_hidden)
    for layer in network:
        if isinstance(layer, nn.Linear):
            # He et al. 2015, as in the paper.
            nn.init.kaiming_normal_(layer.weight, a=_SLOPE)
            nn.init.zeros_(layer.bias)
    return network.append(nn.LeakyReLU(_SLOPE)) if activate_output else network


def encoder(n_features: int, hidden_sizes: Sequence[int], latent_dim: int) -> nn.Sequential:
    """Map copy-number features to the latent space."""
    return _perceptron([n_features, *hidden_sizes, latent_dim], normalise=True, activate_output=False)


def decoder(n_features: int, config: NetworkConfig, *, normalise: bool = True) -> nn.Sequential:
    """Map the latent space to features, mirroring the encoder."""
    sizes = [config.latent_dim, *reversed(config.hidden_sizes), n_features]
    network = _perceptron(sizes, normalise=normalise, activate_output=not config.linear_outputs)
    if config.linear_outputs:
        # The features are centred, so this starts at their mean and saves the steps spent unlearning noise.
        nn.init.zeros_(network.get_parameter(f"{len(network) - 1}.weight"))
    return network


def discriminator(n_genes: int, config: NetworkConfig) -> nn.Sequential:
    """Map expression to the logit of being real; the loss applies the sigmoid."""
    return _perceptron([n_genes, *config.discriminator_sizes, 1], normalise=False, activate_output=False)


class Generator(nn.Module):
    """Make the expression of a cell from its latent position."""

    def __init__(self, n_genes: int, config: NetworkConfig) -> None:
        super().__init__()
        self.network = decoder(n_genes, config, normalise=False)

    def forward(self, latent: Tensor, decoded: Tensor) -> Tensor:
        """Return fake expression."""
        return self.network(latent)


class DosageGenerator(Generator):
    """Make expression that depends on the cell through gene dosage alone.

    Latent factors and counting noise come from random inputs, so the discriminator cannot push them into the encoder.
    `dosage` takes decoded copy-number features to the change that they cause in each expression feature.
    """

    dosage: Tensor

    def __init__(self, dosage: Tensor, config: NetworkConfig) -> None:
        super().__init__(dosage.shape[1], config)
        self.register_buffer("dosage", dosage)
        self.response = nn.Parameter(torch.tensor(0.5))
        self.noise = nn.Parameter(torch.ones(dosage.shape[1]))

    def forward(self, latent: Tensor, decoded: Tensor) -> Tensor:
        """Return fake expression."""
        factors = self.network(torch.randn_like(latent))
        return factors + self.noise * torch.randn_like(factors) + self.response * (decoded @ self.dosage)


class HistoryPool:
    """Earlier fakes, which steady the discriminator (Shrivastava et al. 2017)."""

    def __init__(self, fakes: Tensor) -> None:
        self.fakes = fakes.clone()

    def exchange(self, fresh: Tensor) -> Tensor:
        """Swap each fresh fake, with a chance of one half, for a stored one."""
        device, size = fresh.device, len(self.fakes)
        slots = torch.randint(size, (len(fresh),), device=device)
        swapped = torch.rand(len(fresh), device=device) < 0.5
        shown = torch.where(swapped[:, None], self.fakes[slots], fresh)
        # A slot that was drawn twice keeps the later fake.
        claims = torch.arange(1, len(fresh) + 1, device=device) * swapped
        owners = torch.zeros(size, dtype=torch.long, device=device).scatter_reduce(0, slots, claims, "amax")
        self.fakes.copy_(torch.where(owners[:, None] > 0, fresh[(owners - 1).clamp(min=0)], self.fakes))
        return shown
