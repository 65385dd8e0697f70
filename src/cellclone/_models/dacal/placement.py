"""Find the batch effects of new cells against a reference that does not move.

Mutual neighbours would stretch a query of one type over whichever types are common in the reference. Here each cell is
compared with its own nearest cells of the reference, so the query's composition hardly matters.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from ..._arrays.labels import members
from ..._arrays.sampling import sample_by_group
from .alignment import Offsets, Points, align
from .config import THRESHOLDS
from .consensus import mixture_size
from .fitted import TypeModel
from .mixture import Gaussians, fit_mixture, log_joint, softmax
from .neighbours import nearest
from .networks import Encoder


@dataclass(frozen=True)
class Placement:
    """Each batch's `shifts`, and its further `local` offset in each of the `regions` of the `encoder`'s embedding."""

    encoder: Encoder
    regions: Gaussians
    shifts: Points
    local: Points

    def shares(self, shifted: Points, device: torch.device) -> Points:
        """Share each cell between the regions."""
        return softmax(log_joint(self.encoder(shifted, device), *self.regions.coefficients()))

    def __call__(self, points: Points, batches: NDArray[np.integer], device: torch.device) -> Points:
        """Return the points without these effects."""
        points = points - self.shifts[batches]
        shares = self.shares(points, device)
        for batch, rows in enumerate(members(batches)):
            points[rows] -= shares[rows] @ self.local[batch]
        return points


def fit_placement(
    model: TypeModel, points: Points, batches: NDArray[np.integer], n_batches: int, seed: int, device: torch.device
) -> Placement:
    """Alternate between finding neighbours and closing the gaps to them. A batch without cells is not moved."""
    assert model.landmarks is not None
    known = model.encoder(model.landmarks, device)
    regions = fit_mixture(known, mixture_size(len(known), THRESHOLDS.components), alpha=1, seed=seed)
    shifts = np.zeros((n_batches, points.shape[1]), np.float32)
    local = np.zeros((n_batches, len(regions.means), points.shape[1]), np.float32)
    # The regions are so wide that the encoder need not run its network for them.
    placement = Placement(replace(model.encoder, residual=None), regions, shifts, local)
    if not len(points):
        return placement
    paired = sample_by_group(batches, THRESHOLDS.paired_cells // 2, np.random.default_rng(seed))
    points, batches, ridge = points[paired], batches[paired], THRESHOLDS.offset_ridge
    for _ in range(THRESHOLDS.offset_rounds):
        embedding = model.encoder(placement(points, batches, device), device)
        gaps = points - model.landmarks[nearest(embedding, known, THRESHOLDS.candidates)].mean(axis=1)
        for batch, rows in enumerate(members(batches)):
            shifts[batch] = gaps[rows].sum(axis=0) / (len(rows) + ridge)
            shares = placement.shares(points[rows] - shifts[batch], device)
            local[batch] = shares.T @ (gaps[rows] - shifts[batch]) / (shares.sum(axis=0)[:, None] + ridge)
    strength = min(1, model.correction)
    return replace(placement, shifts=shifts * strength, local=local * strength)


def paired_offsets(
    model: TypeModel, points: Points, batches: NDArray[np.integer], placed: Points, device: torch.device
) -> Offsets:
    """Align by mutual neighbours, but only with the reference's types in which the cells were first `placed`.

    The reference is batch 0 of the result, and the query's batches follow.
    """
    assert model.landmarks is not None
    parents = model.classifier.type_of_subtype
    types, known_types = (parents[model.classify(own, device)[1]] for own in (placed, model.landmarks))
    # A type that fills under half of a cell's pairs would mostly be paired with other types.
    paired = np.bincount(types, minlength=len(parents))[known_types] >= THRESHOLDS.paired_fraction / 2 * len(types)
    known = model.landmarks[paired | ~paired.any()]
    owners = np.r_[np.zeros(len(known), np.intp), batches + 1]
    return align(np.vstack([known, points]), owners, model.correction, fixed_first=True)
