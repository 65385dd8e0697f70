"""Find the factor that brings a profile's ratios to whole copy numbers."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .groups import stretch_means, stretch_width
from .thresholds import CallerThresholds

# The factors must lie much closer than the least scatter, or the grid would choose among multiples.
_FACTORS_PER_DOUBLING = 120
_LEVELS_PER_UNIT = 200
# Higher levels are too noisy to tell of the ploidy.
_HIGHEST_LEVEL = 2.5
_SCATTERS = np.geomspace(0.025, 0.2, 6, dtype=np.float32)
# Below this exponent a density is nothing, and slow to compute.
_FAR = -50
_RESPONSES = np.arange(20, 2, -1) / 20
_RESPONSE_GROUPS = 8
# Related groups differ in ploidy by about this fraction.
_KIN_SCATTER = 0.05


def smooth_levels(profiles: NDArray[np.float32], thresholds: CallerThresholds) -> NDArray[np.float32]:
    """Take a running median over a stretch, which removes noise and keeps steps."""
    width = stretch_width(profiles.shape[1], thresholds) // 2 * 2 + 1
    return ndimage.median_filter(profiles, (1, width), mode="mirror")


def _factors(thresholds: CallerThresholds) -> NDArray[np.float64]:
    lowest, highest = np.log2([thresholds.lowest_ploidy, thresholds.highest_ploidy])
    return np.exp2(np.arange(lowest, highest, 1 / _FACTORS_PER_DOUBLING))


def _prior(thresholds: CallerThresholds) -> NDArray[np.float64]:
    return np.exp(-thresholds.doubling_cost * np.abs(np.log2(_factors(thresholds) / 2)))


def _evidence(
    levels: NDArray[np.float32], weights: NDArray[np.float32], thresholds: CallerThresholds, response: float = 1
) -> NDArray[np.float64]:
    """Return the log likelihood of one profile's levels under each factor, at the scatter that suits it best.

    Each state has the part of the genome that lies nearest to it, so unused states cost nothing. Outlying levels follow
    a blurred copy of the levels' histogram, so only sharp peaks between states speak for a higher ploidy.
    """
    size = int(_HIGHEST_LEVEL * _LEVELS_PER_UNIT)
    places = np.rint(np.minimum(levels, _HIGHEST_LEVEL) * _LEVELS_PER_UNIT).astype(np.intp)
    fractions = np.bincount(places, weights / weights.sum(), size)[:size].astype(np.float32)
    used = np.flatnonzero(fractions)
    outlying = ndimage.gaussian_filter1d(fractions, thresholds.outlier_blur * _LEVELS_PER_UNIT)[used] * _LEVELS_PER_UNIT
    level, fractions, factors = used / _LEVELS_PER_UNIT, fractions[used], _factors(thresholds)[:, None]

    states = np.rint(factors * level ** (1 / response)).astype(np.intp)
    pairs = states + np.arange(len(factors))[:, None] * (states.max(initial=0) + 1)
    state_fractions = np.bincount(pairs.ravel(), np.tile(fractions, len(factors)))[pairs]
    expected = (states / factors) ** response
    width = (1 + expected) / 2
    # The three-way array is most of the work, so it is made in single precision.
    misses = np.square((level - expected) / width).astype(np.float32)
    heights = (state_fractions / (np.sqrt(2 * np.pi) * width)).astype(np.float32)
    scatter = _SCATTERS[:, None, None]
    whole = heights / scatter * np.exp(np.maximum(misses / (-2 * scatter**2), _FAR))
    density = (1 - thresholds.outlier_fraction) * whole + thresholds.outlier_fraction * outlying
    return thresholds.n_levels * (np.log(density) @ fractions).max(axis=0)


def fit_response(
    levels: NDArray[np.float32], weights: NDArray[np.float32], sizes: NDArray[np.intp], thresholds: CallerThresholds
) -> float:
    """Return the power of the copy number that ratios follow. It is 1 unless a tool has compressed them."""
    # Flat profiles fit any response.
    say = sizes * np.maximum(levels.std(axis=1) - thresholds.noise_floor / 2, 0)
    if not say.any():
        return 1.0
    heard = np.argsort(-say)[:_RESPONSE_GROUPS]
    log_prior = np.log(_prior(thresholds))
    scores = [
        [(_evidence(profile, weights, thresholds, response) + log_prior).max() for profile in levels[heard]]
        for response in _RESPONSES
    ]
    means = np.average(scores, axis=1, weights=say[heard])
    return float(_RESPONSES[np.argmax(means - thresholds.response_cost * (_RESPONSES != 1))])


def _kinship(levels: NDArray[np.float32], thresholds: CallerThresholds) -> NDArray[np.floating]:
    """Return how alike each two profiles are, from 0 to 1."""
    centred = np.sqrt(levels) - np.sqrt(levels).mean(axis=1, keepdims=True)
    # With the floor, flat profiles are like no other.
    sizes = np.hypot(centred.std(axis=1), thresholds.noise_floor / 2)
    correlation = centred @ centred.T / centred.shape[1] / np.outer(sizes, sizes)
    np.fill_diagonal(correlation, 1)
    return np.maximum(correlation, 0) ** thresholds.kinship_power


def group_factors(
    levels: NDArray[np.float32], weights: NDArray[np.float32], sizes: NDArray[np.intp], thresholds: CallerThresholds
) -> NDArray[np.float64]:
    """Return each group's likeliest factor. The prior favours 2, and the factors of large groups that look alike."""
    factors, prior = _factors(thresholds), _prior(thresholds)
    logs = np.log(factors)
    evidence = np.array([_evidence(profile, weights, thresholds) for profile in levels])
    # Doublets and replication give single cells levels between states, so a level counts more if cells share it.
    evidence *= (sizes / (sizes + thresholds.half_trusted_cells))[:, None]
    # A nearly flat profile has few independent levels, and its odd ones are likelier bias than a ploidy above 2.
    altered = np.mean(np.abs(levels - np.median(levels, axis=1, keepdims=True)) > thresholds.least_departure, axis=1)
    evidence *= np.clip(altered / thresholds.fully_altered, thresholds.outlier_fraction, 1)[:, None]
    alone = logs[(evidence + np.log(prior)).argmax(axis=1)]
    votes = np.exp(-np.square((logs - alone[:, None]) / _KIN_SCATTER) / 2)
    # A cell has no vote on itself.
    voters = _kinship(levels, thresholds) * sizes - np.eye(len(sizes))
    return factors[(evidence + np.log(prior * (thresholds.novelty + voters @ votes))).argmax(axis=1)]


def cell_factors(
    ratios: NDArray[np.float32], states: NDArray[np.float32], weights: NDArray[np.float32], thresholds: CallerThresholds
) -> NDArray[np.float32]:
    """Return the factor that takes each cell's ratios to its group's `states`, passing over its own events."""
    observed, copies = stretch_means(ratios, weights, thresholds), stretch_means(states, weights, thresholds)
    return np.nanmedian(copies / np.where((copies > 0) & (observed > 0), observed, np.nan), axis=1)
