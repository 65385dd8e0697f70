"""Recognise ratios whose gains and losses are too faint to be whole copies, as those inferred from RNA are."""

import numpy as np
from numpy.typing import NDArray

from .groups import step_noise
from .thresholds import CallerThresholds


class DampedRatiosError(ValueError):
    """The ratios show gains and losses that are not whole copies."""


def is_smoothed(stretches: NDArray[np.float32], cell_noise: NDArray[np.floating], thresholds: CallerThresholds) -> bool:
    """Tell whether the means of `stretches` differ far more than the steps within them would let noise do."""
    between = step_noise(stretches, np.ones(stretches.shape[1]))
    return bool(np.median(between) > thresholds.smoothed_excess * np.median(cell_noise))


def check_events(
    levels: NDArray[np.float32],
    factors: NDArray[np.float32],
    groups: NDArray[np.intp],
    cell_noise: NDArray[np.floating],
    smoothed: bool,
    thresholds: CallerThresholds,
) -> None:
    """Refuse a sample in which far more cells have damped events than whole ones; `levels` are groups by segments.

    A moving average can hide events of any depth, so `smoothed` values must show whole ones to be believed.
    """
    sizes = np.bincount(groups)
    noise = np.bincount(groups, cell_noise) / sizes
    # Amplifications are too noisy to be whole, and must not outweigh the rest.
    departures = np.minimum(np.square(levels - np.median(levels, axis=1, keepdims=True)), 0.5**2)
    variance = departures.mean(axis=1)
    altered = variance > np.square(2 * noise) + thresholds.noise_floor**2 * (1 / sizes + 0.5**2)

    wholeness = (departures * np.cos(2 * np.pi * levels * factors)).mean(axis=1)
    deep = np.square(departures).mean(axis=1) > thresholds.least_departure**2 * variance
    whole = deep & (wholeness > thresholds.least_wholeness * variance)
    n_damped, n_whole = sizes[altered & ~whole].sum(), sizes[altered & whole].sum()
    excused = max(thresholds.damped_per_whole * n_whole, thresholds.most_damped * len(groups))
    if n_damped > excused or (smoothed and not n_whole):
        raise DampedRatiosError
