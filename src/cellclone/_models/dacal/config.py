"""The options of DACAL, its two presets, and every threshold that decides a result."""

from collections.abc import Sequence
from dataclasses import dataclass

MOST_COMPONENTS = 2000


@dataclass(frozen=True)
class Config:
    """The options that a call may set. The defaults are those of the default preset."""

    preset: str = "default"
    correction: float = 1.0
    max_cells: int = 20_000
    # `None` takes the principal components that stand above the noise.
    latent_dim: int | None = None
    hidden_sizes: Sequence[int] = (128,)
    adversary_sizes: Sequence[int] = (32,)
    max_epochs: int = 6
    batch_size: int = 256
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
    """The constants of the default method. `benchmarks/dacal_accuracy.py sensitivity` varies each of them."""

    # A cell is too shallow if it has fewer counts than both this number and this fraction of its batch's depth.
    shallow_counts: float = 250.0
    shallow_fraction: float = 0.1
    # A batch was padded if it lacks this fraction of the genes that most cells of the other batches express.
    padded_fraction: float = 0.05
    fewest_axes: int = 20
    most_axes: int = 64
    # An axis holds structure if its variance is this many times that of noise.
    spike: float = 1.2
    local_cells: int = 700
    local_axes: int = 16
    marker_errors: float = 3.0
    # A rare group gets an axis if it lies this many median deviations from the rest of its cluster.
    rare_gap: float = 6.0
    neighbours: int = 10

    paired_cells: int = 1000
    paired_fraction: float = 0.03
    anchors: int = 16
    # Even related types are about half as far from each other as from the centre; one type in two batches is nearer.
    largest_gap: float = 0.5
    # How much a distance along the batches' own shifts still counts.
    shift_discount: float = 0.3
    offset_ridge: float = 3.0
    offset_rounds: int = 3
    # Cells are unrelated if the best markers among their strongest genes pass this log2 fold change.
    unrelated_markers: float = 3.2
    strong_genes: int = 300

    # Points nearer the centre than this many median lengths keep their length, and the others only their direction.
    core_radius: float = 1.0
    temperature: float = 0.2
    contrast_weight: float = 0.3
    prior_weight: float = 0.01
    input_noise: float = 0.7
    steps_per_epoch: int = 20

    resamples: int = 6
    resampled_fraction: float = 0.8
    resampled_per_component: int = 200
    components: int = 30
    cells_per_component: int = 15
    markers: int = 10
    least_linkage: float = 0.02
    # A gene below this many counts in a cell is off, whatever its exact level.
    off_counts: float = 0.02
    # Groups are one type, or one subtype, if the merge rule gives them at least this probability.
    same_type: float = 0.5
    same_subtype: float = 0.8
    # A fit names finer subtypes than a query is judged by, since a needless one does no harm there.
    same_named_subtype: float = 0.9
    # Cells hold several types, or several states, only if some groups are separated by this many log2 units.
    type_separation: float = 3.4
    state_separation: float = 2.2
    # Divides log-likelihoods, which treat the dimensions of the embedding as independent.
    classifier_temperature: float = 4.0
    # A group is in doubt once its squared distance from its type is this fraction of that from another.
    between_types: float = 0.2
    # Most cells even of a doubtful group have the right type.
    most_doubt: float = 0.33


THRESHOLDS = Thresholds()
