"""Turn ratios from expression into relative copy numbers, on a scale where 2 is a cell's typical level."""

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats
from .segments import Segmenter
from .thresholds import THRESHOLDS

_SMOOTHED_WINDOWS = 3
_LEAST_RATIO = 0.05
_LEAST_VARIANCE = 1e-4
_LEAST_NORMAL_FRACTION = 0.2


def cell_copies(ratios: Floats, chromosomes: NDArray[np.integer]) -> NDArray[np.float32]:
    """Average each cell's ratios with those of the windows beside them."""
    places = np.arange(len(chromosomes))
    near = (np.abs(places[:, None] - places) <= _SMOOTHED_WINDOWS) & (chromosomes[:, None] == chromosomes)
    smoothed = np.asarray(ratios, np.float32) @ (near / near.sum(axis=0)).astype(np.float32)
    return np.maximum(2 + (smoothed - 1) * (2 / THRESHOLDS.usual_response), 0, dtype=np.float32)


def doublet_sources(means: Floats, chromosomes: NDArray[np.integer]) -> NDArray[np.intp]:
    """Return, for clones with these `means` of ratios, each one's own number or that of the clone whose doublets it is.

    Doublets with normal cells, and cells with much ambient RNA, show all of a clone's events at a part of their size.
    """
    segmenter = Segmenter(chromosomes, np.ones(len(chromosomes)))
    profiles = segmenter.fit(means, _LEAST_VARIANCE, THRESHOLDS.reference_inflation, THRESHOLDS.least_log_change)
    profiles -= profiles.mean(axis=1, keepdims=True)
    sources = np.arange(len(means))
    for clone in np.argsort(-profiles.std(axis=1)):
        differences = means[clone] - means
        lost = differences @ profiles[clone] / max(profiles[clone] @ profiles[clone], 1e-9)
        weaker = np.flatnonzero((lost > _LEAST_NORMAL_FRACTION) & (sources == np.arange(len(means))))
        if sources[clone] == clone and len(weaker):
            rest = differences[weaker] - np.outer(lost[weaker], profiles[clone])
            own_events = segmenter.fit(
                rest, _LEAST_VARIANCE, THRESHOLDS.reference_inflation, THRESHOLDS.least_change
            ).any(axis=1)
            sources[weaker[~own_events]] = clone
    return sources


def clone_states(
    means: Floats, sizes: NDArray[np.integer], cell_variance: float, chromosomes: NDArray[np.integer]
) -> NDArray[np.float32]:
    """Return whole, piecewise-constant copy numbers for clones with these `means` of ratios and `sizes`.

    Each clone is told as its difference from the nearest larger one, or from a normal cell. Two clones then differ only
    where their cells do, and not wherever a shared segment lies near a threshold.
    """
    segmenter = Segmenter(chromosomes, np.ones(len(chromosomes)))
    logs = np.log(np.maximum(np.vstack([means, np.ones(len(chromosomes))]), _LEAST_RATIO))
    variances = np.append(cell_variance / sizes, 0) + _LEAST_VARIANCE
    levels, states, done = np.ones(logs.shape), np.full(logs.shape, 2, np.float32), [len(means)]
    for clone in np.argsort(-sizes, kind="stable"):
        parent = done[np.argmin(np.var(logs[done] - logs[clone], axis=1))]
        least = THRESHOLDS.least_log_change if parent == len(means) else THRESHOLDS.least_change
        difference = logs[[clone]] - logs[parent]
        variance = variances[clone] + variances[parent]
        change = segmenter.fit(difference, variance, THRESHOLDS.reference_inflation, least)[0]
        levels[clone] = levels[parent] * np.exp(change)
        copies = np.abs(levels[clone] - levels[parent]) * (2 / THRESHOLDS.usual_response)
        # Expression cannot show that no copy is left.
        states[clone] = np.maximum(states[parent] + np.sign(change) * np.maximum(np.rint(copies), 1), 1)
        done.append(int(clone))
    return states[:-1]
