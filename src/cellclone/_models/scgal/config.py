"""The options of scGAL's networks, and their two presets."""

import math
from dataclasses import dataclass

# The default's GAN sees this many RNA cells, and no minibatch has more.
MOST_RNA_CELLS = 2048


@dataclass(frozen=True)
class NetworkConfig:
    """The sizes and the training of the autoencoder and the GAN. The defaults of the fields are the paper's."""

    hidden_sizes: tuple[int, ...] = (512, 256, 128, 64)
    latent_dim: int = 3
    discriminator_sizes: tuple[int, ...] = (32, 64)
    linear_outputs: bool = False
    input_dropout: float = 0.0
    reconstruction_weight: float = 5.0
    pool_size: int = 64
    learning_rate: float = 0.0008
    batch_size: int = 64
    max_epochs: int = 180
    steps_per_epoch: int | None = None

    def batch_sizes(self, n_dna: int, n_rna: int) -> tuple[int, int]:
        """Size the two minibatches in proportion to the two modalities."""
        dna = max(2, min(self.batch_size, n_dna))
        return dna, min(max(1, round(dna * n_rna / n_dna)), MOST_RNA_CELLS)

    def epoch_length(self, n_dna: int) -> int:
        """Return the steps in an epoch: a fixed number, or else enough to draw as many cells as there are."""
        return self.steps_per_epoch or math.ceil(n_dna / self.batch_size)


PRESETS = {
    "default": NetworkConfig(
        hidden_sizes=NetworkConfig.hidden_sizes[-2:],
        latent_dim=16,
        linear_outputs=True,
        input_dropout=0.2,
        reconstruction_weight=50.0,
        learning_rate=0.004,
        max_epochs=7,
        steps_per_epoch=10,
    ),
    "paper": NetworkConfig(),
}
