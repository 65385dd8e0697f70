"""Place DNA and RNA cells in one space, whose axes are the principal differences between the clones' profiles."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ..._arrays.pca import principal_components
from ..._genome.karyotype import ploidy
from .arrays import Floats

_MOST_AXES = 20


def _relative(states: Floats, fill: Floats) -> Floats:
    """Scale profiles to a mean of 1, since RNA shows a genome's shape and not its size."""
    relative = states / np.fmax(ploidy(states, np.ones(states.shape[1])), 0.1)[:, None]
    return np.minimum(np.where(np.isnan(relative), fill, relative), 4)


def joint_embedding(
    profiles: Floats,
    dna_blocks: Iterable[Floats],
    dna_clones: NDArray[np.integer],
    proba: Floats,
    residuals: Floats,
) -> tuple[Floats, Floats]:
    """Return the places of the DNA cells and of the RNA cells.

    A DNA cell is projected. An RNA cell lies at its expected profile under `proba`, and is moved from there by its
    `residuals`, about as far as DNA cells lie from their clone. `profiles` may end with classes that are not clones.
    """
    relative = _relative(profiles, np.ones(1))
    centre = relative.mean(axis=0)
    n_axes = min(max(len(profiles) - 1, 2), _MOST_AXES)
    axes = principal_components(relative - centre, n_axes, 0).axes / np.sqrt(len(centre))
    anchors = (relative - centre) @ axes
    dna = np.vstack([(_relative(block, centre) - centre) @ axes for block in dna_blocks])
    spread = np.abs(dna - anchors[dna_clones])[dna_clones >= 0].mean(axis=0)
    clones = anchors[: residuals.shape[1]]
    drift = residuals @ (clones - clones.mean(axis=0))
    return dna, proba @ anchors + drift * spread / np.maximum(np.abs(drift).mean(axis=0), 1e-9)
