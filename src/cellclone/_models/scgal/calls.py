"""The fitted clones of scGAL: what they say of any cell, and their form as plain arrays."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..._arrays.blocks import row_slices
from ..._arrays.labels import number_by_size
from ..hierarchy import cut
from ..serialise import stored
from . import artefacts
from .clones import Limits
from .hierarchy import linkage_of
from .subclones import Placement, Subclones
from .windows import MISSING, Windows

_LEAST_CALLED = 0.2


def roughness_of(states: NDArray[np.int8], windows: Windows) -> NDArray[np.float32]:
    """Return each cell's roughness; a cell with hardly any calls is rougher than any other."""
    blocks = (states[rows] for rows in row_slices(len(states), states.shape[1], 2**22))
    parts = [(artefacts.roughness(block, windows), (block != MISSING).sum(axis=1)) for block in blocks]
    values, called = (np.concatenate(part) for part in zip(*parts, strict=True))
    return np.where(called < _LEAST_CALLED * np.median(called[called > 0]), np.float32(np.inf), values)


def _linkage(subclones: Subclones, normal: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Join the subclones of each clone, then the tumour's clones, and last the normal cells."""
    clone_of = subclones.clone_of
    tiers = np.stack([clone_of, np.isin(clone_of, clone_of[~normal])])
    return linkage_of(subclones.groups, subclones.characters.weight, tiers)


def recut(subclones: Subclones, countable: NDArray[np.bool_], n_clones: int) -> Subclones:
    """Gather the subclones into `n_clones` clones, or as many as there are subclones."""
    normal = artefacts.is_normal(subclones.profiles, subclones.characters.windows, countable)
    return replace(subclones, clone_of=cut(_linkage(subclones, normal), min(n_clones, len(subclones))))


def number_subclones(subclones: Subclones, placement: Placement) -> tuple[Subclones, Placement]:
    """Renumber the clones and subclones by the cells placed in them, and drop any that has none."""
    labels = number_by_size(placement.subclone)
    order, clone_of = np.zeros((2, labels.max() + 1), np.intp)
    order[labels], clone_of[labels] = placement.subclone, number_by_size(subclones.clone_of[placement.subclone])
    return replace(subclones[order], clone_of=clone_of), replace(placement, subclone=labels)


@dataclass(frozen=True)
class Calls:
    """The labels and flags of cells."""

    clone: NDArray[np.intp]
    subclone: NDArray[np.intp]
    confidence: NDArray[np.float32]
    outlier: NDArray[np.bool_]
    normal: NDArray[np.bool_]


@dataclass(frozen=True)
class CloneModel:
    """Subclones with their outlier limits, and whether each is normal."""

    subclones: Subclones = stored("subclones")
    limits: Limits = stored("limits")
    normal: NDArray[np.bool_] = stored("normal")

    def call(self, placement: Placement, roughness: NDArray[np.float32]) -> Calls:
        """Label and flag placed cells."""
        subclone = placement.subclone
        outlier = self.limits.is_artefact(placement, roughness) | self.limits.is_stranger(placement)
        normal = self.normal[subclone] & ~outlier
        return Calls(self.subclones.clone_of[subclone], subclone, placement.confidence, outlier, normal)

    def linkage(self) -> NDArray[np.float64]:
        """Return the hierarchy of the subclones."""
        return _linkage(self.subclones, self.normal)
