"""Every threshold of the model of clones. `benchmarks/scgal_accuracy.py sensitivity` varies each in turn."""

from dataclasses import dataclass
from typing import Any

from ..serialise import stored


@dataclass(frozen=True)
class CloneThresholds:
    """Lengths are fractions of the genome, and evidence is in nats.

    Attributes
    ----------
    min_cells, min_divergence
        The fewest cells of a clone, and the least length over which it differs from its nearest relative.
    major_fraction
        A group with a smaller fraction of the cells must differ by more, in proportion to the root of its rarity.
    crowding
        A minor group must differ by more, in this proportion to the cells of all minor groups over its own.
    ample_divergence
        The divergence that makes a minor group a clone, however many others the tumour has.
    cells_of_errors
        A group's cells must together carry as much of its events as this many cells have errors.
    subclone_divergence
        The part of a clone's divergence that a subclone needs.
    chance_evidence
        What the best feature of a region gains from a split by chance.
    recurrent_error
        The largest part of the cells' errors that one recurrent error makes up.
    temperature, temperature_shape
        Features of a region err together, so log likelihoods overstate the evidence. The factor that corrects them has
        a gamma distribution of this shape, with a mean of one over the temperature.
    private_event
        The most that one region can say for either side of a split, since one event of the cell's own could explain it.
    rounding_cost
        The error rate that a ploidy factor is charged unless it is whole, since rounding makes it fit more easily.
    most_halved
        The largest fraction of a clone that is taken to have been called at a lower ploidy.
    outlier_margin
        A cell is an outlier if its errors exceed twice the usual ones by this.
    rna_support
        The z-score from which the RNA confirms that two groups differ.
    """

    min_cells: int = stored("min_cells", default=3)
    min_divergence: float = stored("min_divergence", default=0.005)
    major_fraction: float = stored("major_fraction", default=0.04)
    crowding: float = stored("crowding", default=2.0)
    ample_divergence: float = stored("ample_divergence", default=0.06)
    cells_of_errors: float = stored("cells_of_errors", default=5.0)
    subclone_divergence: float = stored("subclone_divergence", default=0.5)
    chance_evidence: float = stored("chance_evidence", default=4.0)
    recurrent_error: float = stored("recurrent_error", default=0.015)
    temperature: float = stored("temperature", default=1.25)
    temperature_shape: float = stored("temperature_shape", default=4.0)
    private_event: float = stored("private_event", default=10.0)
    rounding_cost: float = stored("rounding_cost", default=0.08)
    most_halved: float = stored("most_halved", default=0.35)
    outlier_margin: float = stored("outlier_margin", default=0.15)
    rna_support: float = stored("rna_support", default=3.0)

    @property
    def min_confirmed_cells(self) -> int:
        """The fewest cells of a clone that the RNA confirms: the RNA stands in for one."""
        return max(2, self.min_cells - 1)

    def least_divergence(self, n_cells: float, n_all: float, error_rate: float, part: float = 1) -> float:
        """Return the divergence that sets `n_cells` of `n_all` cells apart; a major group needs `part` of it."""
        rarity = (self.major_fraction * n_all / n_cells) ** 0.5
        # Very noisy calls err independently, which the test of significance allows for.
        private = self.cells_of_errors * min(error_rate, self.outlier_margin) / n_cells
        return max(self.min_divergence * max(part, rarity), private if rarity > 1 else part * private)

    def outlier_limit(self, usual: Any, *, strict: bool = False) -> Any:
        """Return the most errors that an inlier has, given the usual ones. What varies less has a `strict` limit."""
        return 2 * usual + self.outlier_margin * (0.5 if strict else 1)
