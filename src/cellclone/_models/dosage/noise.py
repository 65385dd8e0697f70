"""Measure how far the noise in dosage scores exceeds that of independent genes."""

import numpy as np

from .arrays import Floats
from .mixture import CellTerms
from .programmes import orthonormal


def decoy_heat(cells: CellTerms, cleaned: Floats, expected: Floats, decoys: Floats) -> float:
    """Return the noise along the decoys, which holds what neighbouring genes share and no programme explains."""
    if not decoys.size:
        return 1.0
    left = cleaned @ decoys - cells.removed(expected)
    return max(float(np.square(left).mean(axis=1).sum() / cells.n_free), 1.0)


def scatter_discount(cells: CellTerms, cleaned: Floats, posterior: Floats, effects: Floats, heat: float) -> Floats:
    """Return the matrix that divides the classes' effects by the scatter within classes, direction by direction.

    The scatter exceeds `heat` where cells have gains and losses of their own, or where a clone's calls are wrong. No
    direction gets less than the average, since the mixture makes scatter look small by parting it among its classes.
    """
    centring = np.eye(len(effects)) - 1 / len(effects)
    axes = orthonormal((centring @ effects).T)
    places = effects @ axes
    left = cleaned @ axes - cells.removed(cells.root[:, None] * posterior) @ places
    doubt = np.diag(cells.own_weight @ posterior) - (cells.own_weight * posterior.T) @ posterior
    variances, directions = np.linalg.eigh((left.T @ left + places.T @ doubt @ places) / cells.n_free)
    places = places @ directions
    excess = 1 / np.maximum(variances, max(heat, variances.sum() / max(len(variances), 1))) - 1 / heat
    return np.eye(len(effects)) / heat + (places * excess) @ np.linalg.pinv(centring @ places)
