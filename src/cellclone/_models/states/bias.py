"""Remove what makes a segment's reads differ from its copies: GC content and mappability."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..._arrays.pca import principal_components
from .segments import to_mean_of_one
from .thresholds import CallerThresholds

_TINY = 1e-6
# Tukey's biweight ignores residuals beyond about 4.7 standard deviations, which is this many median sizes.
_BIWEIGHT_REACH = 7
_REWEIGHTINGS = 3


def _relative_steps(ratios: NDArray[np.floating]) -> NDArray[np.float32]:
    """Return the steps between neighbours. They are close to those of the logarithm, but allow zeros."""
    return 2 * np.diff(ratios) / (ratios[:, 1:] + ratios[:, :-1] + np.float32(_TINY))


def gc_curves(gc: NDArray[np.floating]) -> NDArray[np.float32]:
    """Return the terms of a cubic in GC content, as terms by segments."""
    clipped = np.clip(gc, *np.quantile(gc, [0.002, 0.998]))
    standard = (clipped - clipped.mean()) / (clipped.std() + _TINY)
    return np.array([standard, standard**2, standard**3], np.float32)


def hidden_curve(ratios: NDArray[np.float32], profiles: NDArray[np.float32]) -> NDArray[np.float32]:
    """Stand in for an unknown GC content with the main way in which cells depart from their groups' `profiles`.

    The cells' scores come from the steps between neighbours, to which copy number adds little.
    """
    departures = 2 * (ratios - profiles) / (ratios + profiles + np.float32(_TINY))
    reach = _BIWEIGHT_REACH * np.median(np.abs(departures))
    departures = np.where(np.abs(departures) < reach, departures, 0)
    scores = principal_components(np.diff(departures), 1, seed=0).scores
    curve = scores.T @ departures
    return (curve / (curve.std() + _TINY)).astype(np.float32)


def remove_curves(
    ratios: NDArray[np.float32], curves: NDArray[np.float32], weights: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Fit each cell's log ratios to the `curves`, and divide the fit out.

    The regression is on the steps between neighbours, so that gains and losses are outliers and not bias.
    """
    steps, terms = _relative_steps(ratios), np.diff(curves)
    precision = 2 / (1 / weights[1:] + 1 / weights[:-1])
    products = (terms[:, None] * terms).reshape(-1, terms.shape[1])
    slopes = np.zeros((len(ratios), len(curves)), np.float32)
    for _ in range(_REWEIGHTINGS):
        sizes = np.abs(steps - slopes @ terms) * np.sqrt(precision)
        reach = _BIWEIGHT_REACH * np.median(sizes, axis=1, keepdims=True) + _TINY
        trust = np.square(np.maximum(1 - np.square(sizes / reach), 0)) * precision
        normal = (trust @ products.T).reshape(len(ratios), len(curves), len(curves))
        slopes = (np.linalg.pinv(normal, hermitian=True) @ ((trust * steps) @ terms.T)[..., None])[..., 0]
    return to_mean_of_one(ratios * np.exp(-slopes @ curves), weights)


def poorly_mapped(ratios: NDArray[np.float32], thresholds: CallerThresholds) -> NDArray[np.bool_]:
    """Find the segments at which all cells dip below their neighbours."""
    covered = np.quantile(ratios, thresholds.covered_quantile, axis=0)
    return covered < thresholds.dip_level * ndimage.median_filter(covered, thresholds.dip_width, mode="mirror")


def shared_bias(
    ratios: NDArray[np.float32], expected: NDArray[np.float32], thresholds: CallerThresholds
) -> NDArray[np.float32]:
    """Return the factor by which each segment of a typical cell lies off its `expected` ratio."""
    factors = np.divide(ratios, expected, out=np.ones_like(ratios), where=expected > 0)
    return np.clip(np.median(factors, axis=0), thresholds.dip_level, 1 / thresholds.dip_level)
