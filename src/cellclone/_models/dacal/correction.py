"""Remove the additive effects of covariates and of each batch column from principal components."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import pinv

from ..._arrays.labels import mean_by_label
from .alignment import Offsets, Points, align
from .counts import Counts, Design
from .profiles import differ_in_type


def _curves(covariates: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the basis of each covariate's effect, which may bend, since expression is on a log scale."""
    return np.hstack([covariates, covariates**2])


@dataclass(frozen=True)
class Correction:
    """The `slopes` on the covariates' curves about their `centre`, and the `offsets` of each batch column, in order."""

    centre: NDArray[np.float32] | float = 0.0
    slopes: NDArray[np.float32] | None = None
    offsets: dict[int, Offsets] = field(default_factory=dict)

    def __call__(self, points: Points, design: Design) -> Points:
        """Return the points without these effects."""
        if self.slopes is not None:
            points = points - (_curves(design.covariates) - self.centre) @ self.slopes
        for column, offsets in self.offsets.items():
            points = points - offsets(points, design.factors[:, column])
        return points

    def islands(self, design: Design) -> NDArray[np.intp]:
        """Return one label for each set of cells whose batches were laid on each other."""
        by_column = [offsets.islands[design.factors[:, column]] for column, offsets in self.offsets.items()]
        return np.unique(by_column, axis=1, return_inverse=True)[1].ravel()


def fit_covariates(values: NDArray[np.float32], design: Design) -> Correction:
    """Regress the values on the covariates, within batches."""
    if not design.covariates.size:
        return Correction()
    curves = _curves(design.covariates)
    within = curves - mean_by_label(curves, design.batches)[design.batches]
    return Correction(curves.mean(axis=0), pinv(within) @ values)


def fit_correction(points: Points, counts: Counts, strength: float) -> Correction:
    """Regress out the covariates, then align by each batch column, from the one of fewest levels."""
    design, correction = counts.design, fit_covariates(points, counts.design)
    for column in np.argsort(design.factors.max(axis=0), kind="stable"):
        correction.offsets[column] = align(
            correction(points, design),
            design.factors[:, column],
            strength,
            differ_in_type=partial(differ_in_type, counts),
        )
    return correction
