"""DACAL's networks as a model stores them, and the parts of their training that both presets share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ..networks import perceptron
from ..runtime import weights
from ..serialise import stored
from .neighbours import Donors

# Caps the Poisson rate where single precision stops holding whole numbers, so that it cannot overflow.
_LARGEST_LOG_RATE = -float(np.log(np.finfo(np.float32).eps))


def network(sizes: Sequence[int], dropout: float = 0.0) -> nn.Sequential:
    """Stack linear layers, with layer normalisation, Mish and dropout after each hidden one."""
    return perceptron(sizes, lambda size: [nn.LayerNorm(size), nn.Mish(), nn.Dropout(dropout)])


@dataclass(frozen=True)
class Layers:
    """The state of a trained `network`."""

    state: Mapping[str, Any] = stored("state")

    @classmethod
    def of(cls, trained: nn.Module) -> "Layers":
        """Copy a network's weights."""
        return cls(weights(trained))

    def sizes(self) -> list[int]:
        """Return the sizes of the input and of each layer."""
        names = sorted(self.state, key=lambda name: int(name.partition(".")[0]))
        shapes = [self.state[name].shape for name in names if self.state[name].ndim == 2]
        return [shapes[0][1], *(shape[0] for shape in shapes)]

    def first_outputs(self, count: int) -> "Layers":
        """Return the network without its further outputs."""
        last = max(int(name.partition(".")[0]) for name in self.state)
        return Layers({**self.state, **{name: self.state[name][:count] for name in (f"{last}.weight", f"{last}.bias")}})

    def __call__(self, inputs: NDArray[np.float32], device: torch.device) -> NDArray[np.float32]:
        """Run the network."""
        with torch.device("meta"):
            module = network(self.sizes()).eval()
        module.load_state_dict({name: torch.tensor(array) for name, array in self.state.items()}, assign=True)
        with torch.no_grad():
            return module.to(device)(torch.tensor(inputs, dtype=torch.float32, device=device)).cpu().numpy()


@dataclass(frozen=True)
class Encoder:
    """From corrected points to the embedding: a `linear` map, a projection towards a sphere, and a `residual` network.

    Points much longer than `radius` keep only their direction, as under the cosine distance, since their length
    mostly reflects their depth. Those near the centre have no direction to speak of, and keep their place.
    After a joint fit, `donors` supply the assays that a point lacks, such as all but the first.
    """

    linear: NDArray[np.float32] = stored("linear")
    radius: float | None = stored("radius", default=None)
    residual: Layers | None = stored("residual", default=None)
    donors: Donors | None = stored("donors", default=None)

    def __call__(self, points: NDArray[np.float32], device: torch.device) -> NDArray[np.float32]:
        """Embed points. On the sphere, each dimension has a variance of about 1."""
        if self.donors is not None:
            points = self.donors.completions(points).mean(axis=0) * self.donors.weights
        points = points @ self.linear
        if self.radius is not None:
            points /= np.sqrt((np.square(points).sum(axis=1, keepdims=True) + self.radius**2) / (2 * points.shape[1]))
        return points if self.residual is None else points + self.residual(points, device)


@dataclass(frozen=True)
class Decoder:
    """From the embedding to the Poisson rates of the modelled genes in a typical batch: of counts, or of their logs."""

    layers: Layers = stored("layers")
    of_counts: bool = stored("of_counts")
    batch_latent: NDArray[np.float32] | None = stored("batch_latent", default=None)

    def __call__(self, embedding: NDArray[np.float32], device: torch.device) -> NDArray[np.float32]:
        """Return batch-free log-normalised expression."""
        if self.batch_latent is not None:
            embedding = np.hstack([embedding, np.tile(self.batch_latent, (len(embedding), 1))])
        rates = np.exp(self.layers(embedding, device).clip(max=_LARGEST_LOG_RATE))
        return np.log1p(rates) if self.of_counts else rates


def poisson_loss(log_rates: Tensor, values: Tensor) -> Tensor:
    """Return a cell's mean negative log-likelihood, without the term that depends on the values alone."""
    # `clamp` would do too, but its gradient takes several passes over the genes.
    capped = nn.functional.hardtanh(log_rates, -np.inf, _LARGEST_LOG_RATE)
    return nn.functional.poisson_nll_loss(capped, values, reduction="sum") / len(values)


def start_at_mean(decoder: nn.Sequential, values: Tensor, exposure: float) -> None:
    """Set a decoder's last bias to each gene's mean log rate."""
    decoder[-1].get_parameter("bias").detach().copy_(((values.sum(dim=0) + 0.5) / exposure).log())


def finite(embedding: NDArray[np.float32]) -> NDArray[np.float32]:
    """Refuse an embedding that training has broken."""
    if not np.isfinite(embedding).all():
        raise ValueError("The embedding and the loss stopped being finite. Try a lower `learning_rate`.")
    return embedding
