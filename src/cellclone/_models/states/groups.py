"""Pool cells that differ by no more than noise."""

import numpy as np
from numpy.typing import NDArray
from scipy.cluster import hierarchy

from ..._arrays.labels import members
from .thresholds import CallerThresholds

# The median size of the difference of two standard normal values.
_MEDIAN_STEP = 0.954


def step_noise(ratios: NDArray[np.floating], weights: NDArray[np.floating]) -> NDArray[np.float32]:
    """Return each row's standard deviation at a ratio of 1 in a segment of weight 1, from its steps.

    The root of a count has the same noise at any level, and half that of a ratio of 1.
    """
    steps = np.abs(np.diff(np.sqrt(ratios))) * np.sqrt(2 / (1 / weights[1:] + 1 / weights[:-1]))
    return 2 * np.median(steps, axis=1) / np.float32(_MEDIAN_STEP)


def stretch_width(n_segments: int, thresholds: CallerThresholds) -> int:
    """Return the number of segments in a stretch."""
    return max(1, round(n_segments / thresholds.n_stretches))


def stretch_means(
    ratios: NDArray[np.float32], weights: NDArray[np.float32], thresholds: CallerThresholds
) -> NDArray[np.float32]:
    """Average the segments of each stretch."""
    starts = np.arange(0, len(weights), stretch_width(len(weights), thresholds))
    sums = np.add.reduceat(ratios * weights, starts, axis=1)
    return np.asarray(sums / np.add.reduceat(weights, starts), np.float32)


def group_cells(
    ratios: NDArray[np.float32], weights: NDArray[np.float32], thresholds: CallerThresholds
) -> NDArray[np.intp]:
    """Return groups counted from 0, by Ward's (1963) linkage cut at a multiple of the noise."""
    if len(ratios) == 1:
        return np.zeros(1, np.intp)
    roots = np.sqrt(stretch_means(ratios, weights, thresholds))
    noise = np.median(step_noise(ratios, weights)) / np.sqrt(len(weights) / roots.shape[1])
    # Two cells of one profile lie this far apart.
    distance = np.hypot(noise, thresholds.noise_floor) * np.sqrt(roots.shape[1] / 2)
    tree = hierarchy.ward(roots)
    return hierarchy.fcluster(tree, thresholds.group_spread * distance, "distance").astype(np.intp) - 1


def group_profiles(ratios: NDArray[np.float32], groups: NDArray[np.intp]) -> NDArray[np.float32]:
    """Return each group's median, which lies on a whole state even where a minority of its cells differs."""
    return np.array([np.median(ratios[rows], axis=0) for rows in members(groups)])
