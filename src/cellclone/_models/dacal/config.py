"""The options of DACAL, its two presets, and every threshold that decides a result."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MOST_COMPONENTS = 2000


@dataclass(frozen=True)
class Config:
    """The options that a call may set. The defaults are those of the default preset."""

    preset: str = "default"
    correction: float = 1.0
    max_cells: int = 20_000
    # `None` takes the axes that stand above the noise.
    latent_dim: int | None = None
    hidden_sizes: Sequence[int] = (64,)
    adversary_sizes: Sequence[int] = (32,)
    max_epochs: int = 2
    batch_size: int = 64
    learning_rate: float = 1e-2
    alpha: float = 1e-10
    # `None` lets the number of mixture components grow with the number of types.
    truncation: int | None = None
    # Whether the cells are known to be related, so that mere states count as their types.
    related: bool = False


PRESETS = {
    "default": Config(),
    "paper": Config(
        preset="paper",
        max_cells=50_000,
        latent_dim=32,
        hidden_sizes=(512, 128),
        adversary_sizes=(128, 64),
        max_epochs=1000,
        batch_size=512,
        learning_rate=1e-4,
        truncation=50,
    ),
}


@dataclass(frozen=True)
class Thresholds:
    """The constants of the default method. `benchmarks/dacal_accuracy.py sensitivity` varies those of the types."""

    # A cell is too shallow if it has fewer counts than both this number and this fraction of its batch's depth.
    shallow_counts: float = 250.0
    shallow_fraction: float = 0.1
    # A batch was padded if it lacks this fraction of the genes that most cells of the other batches express.
    padded_fraction: float = 0.05
    # Added to each gene's noise, in median noises, since a gene that is seldom seen would otherwise prevail.
    noise_floor: float = 0.5
    # The steps of each iterative fit, of the factors or of a mixture.
    iterations: int = 4
    fewest_axes: int = 8
    most_axes: int = 64
    most_peak_axes: int = 40
    # An axis holds structure if its variance exceeds that of noise by this fraction.
    spike: float = 0.2
    local_cells: int = 700
    marker_errors: float = 3.0
    # A rare group gets an axis if it lies this many median deviations from the rest of its cluster.
    rare_gap: float = 6.0
    neighbours: int = 10

    # Alignment. The batches share these paired cells, and each cell may pair with this fraction of another batch's.
    paired_cells: int = 3000
    paired_fraction: float = 0.02
    # Even related types are about half as far apart as cells are from the centre; one type in two batches is nearer.
    largest_gap: float = 0.5
    offset_ridge: float = 2.0
    offset_rounds: int = 2
    # Cells are unrelated if the best markers among their strongest genes pass this log2 fold change.
    unrelated_markers: float = 3.2
    strong_genes: int = 300

    # Training.
    input_noise: float = 0.5
    steps_per_epoch: int = 30

    # The mixtures, and their merging.
    resamples: int = 6
    resampled_per_component: int = 200
    components: int = 30
    # A group of this many cells has a profile that can be trusted, and is worth a mixture component.
    telling_cells: int = 15
    # A group, or a mapped cell, is compared with this many of the nearest: so few that a rare type keeps to its own.
    candidates: int = 5
    markers: int = 10
    least_linkage: float = 0.02
    # A gene below this many counts in a cell is off, whatever its exact level.
    off_counts: float = 0.02
    # Groups are one type, or one subtype, if the merge rule gives them at least this probability.
    same_type: float = 0.5
    same_subtype: float = 0.9
    # Cells hold several states, or several types, only if some groups have this separation, in log2 units. The halves
    # of one Gaussian have 0.9, and the states of one cell line up to 1.8.
    state_separation: float = 1.15
    type_separation: float = 1.85
    # A peak is open or not, against a background, so the same types lie this much less far apart than in genes.
    peak_separation: float = 1.5
    # A query's group that makes up this fraction of the reference is held by it, even if only as part of a subtype.
    held_fraction: float = 0.03
    # No protocol moves a group this far from its subtype, in log2 units of markers times the squared chord.
    novel_distance: float = 4.0
    # Divides log-likelihoods, which treat the dimensions of the embedding as independent.
    classifier_temperature: float = 4.0
    # A group is in doubt once its squared distance from its type is this fraction of that from another.
    between_types: float = 0.12
    # Most cells even of a doubtful group have the right type.
    most_doubt: float = 0.28


THRESHOLDS = Thresholds()


def below(values: NDArray[np.floating], threshold: float) -> NDArray[np.floating]:
    """Return a smooth step from 1 to 0 at the threshold, so that no result turns on a value's last digit."""
    return 1 / (1 + (values.astype(float) / threshold) ** 8)
