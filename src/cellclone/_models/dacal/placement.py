"""Find the batch effects of new cells against a reference that does not move.

Mutual neighbours would stretch a query of one type over whichever types are common in the reference. Here each cell is
compared with its own nearest cells of the reference, so the query's composition hardly matters.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from ..._arrays.labels import indicator, members
from .alignment import Offsets, Points, align
from .config import THRESHOLDS
from .consensus import mixture_size
from .fitted import TypeModel
from .mixture import Gaussians, fit_mixture, log_joint, softmax
from .neighbours import nearest
from .networks import Encoder

# So few that a type with a handful of cells in the reference keeps its own.
_NEIGHBOURS = 3
_ROUNDS = 2
# An offset is shrunk as if this many more cells had shown none.
_RIDGE = 5.0
# The fraction of the reference's variance by which the biology of a whole batch may differ from its neighbours'.
_BIOLOGY = 0.2
# A type with a smaller fraction of the query's cells gives no mutual neighbours.
_PRESENT_FRACTION = 0.01


@dataclass(frozen=True)
class Landmarks:
    """Some cells of the reference: their `points`, their `embedding`, and the `regions` into which that falls."""

    points: Points
    embedding: Points
    regions: Gaussians

    @classmethod
    def of(cls, model: TypeModel, seed: int, device: torch.device) -> "Landmarks":
        """Embed and divide the model's landmarks."""
        assert model.landmarks is not None
        embedding = model.encoder(model.landmarks, device)
        size = mixture_size(len(embedding), THRESHOLDS.components)
        return cls(model.landmarks, embedding, fit_mixture(embedding, size, alpha=1, seed=seed))

    def nearest(self, embedding: Points) -> Points:
        """Return the mean point of each cell's nearest landmarks."""
        return self.points[nearest(embedding, self.embedding, _NEIGHBOURS)].mean(axis=1)


@dataclass(frozen=True)
class Placement:
    """Each batch's `shifts`, and its further `local` offset in each of the reference's `regions`."""

    encoder: Encoder
    regions: Gaussians
    shifts: Points
    local: Points

    def shares(self, shifted: Points, device: torch.device) -> Points:
        """Share each cell between the regions, for which the encoder need not run its network."""
        rough = replace(self.encoder, residual=None)(shifted, device)
        return softmax(log_joint(rough, *self.regions.coefficients()) / THRESHOLDS.classifier_temperature)

    def __call__(self, points: Points, batches: NDArray[np.integer], device: torch.device) -> Points:
        """Return the points without these effects."""
        points = points - self.shifts[batches]
        shares = self.shares(points, device)
        for batch, rows in enumerate(members(batches)):
            points[rows] -= shares[rows] @ self.local[batch]
        return points


def _shifts(gaps: Points, batches: NDArray[np.integer], n_batches: int, landmarks: Landmarks) -> Points:
    """Average each batch's gaps, but trust them less along the axes on which the reference's own cells differ."""
    summing = indicator(batches, n_batches)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(landmarks.points.T)))
    means = summing @ gaps / (summing.sum(axis=1)[:, None] + _RIDGE) @ axes
    effects = np.square(means).mean(axis=1, keepdims=True)
    return (means * effects / (effects + _BIOLOGY * variances.clip(0) + 1e-12) @ axes.T).astype(np.float32)


def fit_placement(
    model: TypeModel,
    landmarks: Landmarks,
    points: Points,
    batches: NDArray[np.integer],
    n_batches: int,
    device: torch.device,
) -> Placement:
    """Alternate between finding neighbours and closing the gaps to them. A batch without cells is not moved."""
    shifts = np.zeros((n_batches, points.shape[1]), np.float32)
    local = np.zeros((n_batches, len(landmarks.regions.means), points.shape[1]), np.float32)
    placement = Placement(model.encoder, landmarks.regions, shifts, local)
    if not len(points):
        return placement
    for _ in range(_ROUNDS):
        gaps = points - landmarks.nearest(model.encoder(placement(points, batches, device), device))
        shifts = _shifts(gaps, batches, n_batches, landmarks)
        shares = placement.shares(points - shifts[batches], device)
        for batch, rows in enumerate(members(batches)):
            local[batch] = shares[rows].T @ (gaps[rows] - shifts[batch]) / (shares[rows].sum(axis=0)[:, None] + _RIDGE)
        placement = replace(placement, shifts=shifts)
    strength = min(1, model.correction)
    return replace(placement, shifts=shifts * strength, local=local * strength)


def paired_offsets(
    model: TypeModel, landmarks: Landmarks, points: Points, batches: NDArray[np.integer], subtypes: NDArray[np.intp]
) -> Offsets:
    """Align by mutual neighbours, but only with the reference's types that hold the cells' first `subtypes`.

    The reference is batch 0 of the result, and the query's batches follow.
    """
    parents = model.classifier.type_of_subtype
    present = np.bincount(parents[subtypes], minlength=len(parents)) >= _PRESENT_FRACTION * len(subtypes)
    paired = present[parents[model.classifier(landmarks.embedding)[0]]]
    known = landmarks.points[paired | ~paired.any()]
    owners = np.r_[np.zeros(len(known), np.intp), batches + 1]
    return align(np.vstack([known, points]), owners, model.correction, fixed_first=True)
