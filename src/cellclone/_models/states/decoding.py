"""Find the likeliest whole states along the genome."""

import numpy as np
from numpy.typing import NDArray

from .thresholds import CallerThresholds

# Misplaced reads give a deleted region about this many copies.
_BACKGROUND = np.float32(0.1)


def _best_paths(
    roots: NDArray[np.float32],
    start: NDArray[np.float32],
    changes: NDArray[np.float32],
    precision: NDArray[np.float32],
    opens_chromosome: NDArray[np.bool_],
    thresholds: CallerThresholds,
) -> NDArray[np.intp]:
    """Run Viterbi's (1967) algorithm on arrays of segments by rows, and return places in `changes`."""
    n_segments, n_rows = roots.shape
    stayed = np.empty((n_segments, len(changes), n_rows), bool)
    leader = np.empty((n_segments + 1, n_rows), np.intp)
    # Costs are in units of the factor before the logarithm in Student's t.
    jump = np.float32(2 * thresholds.breakpoint_cost / (thresholds.tail_freedom + 1))
    entry = np.where(changes == 0, 0, jump)[:, None]
    cost = np.zeros((len(changes), n_rows), np.float32)
    for segment in range(n_segments):
        leader[segment] = cost.argmin(axis=0)
        cost -= cost.min(axis=0)
        stayed[segment] = (cost <= jump) & ~opens_chromosome[segment]
        cost = entry if opens_chromosome[segment] else np.minimum(cost, jump)
        states = np.maximum(start[segment] + changes[:, None], _BACKGROUND)
        cost = cost + np.log1p(np.square(np.sqrt(states) - roots[segment]) * precision[segment])

    paths, current, rows = np.empty((n_segments, n_rows), np.intp), cost.argmin(axis=0), np.arange(n_rows)
    for segment in reversed(range(n_segments)):
        paths[segment] = current
        current = np.where(stayed[segment, current, rows], current, leader[segment])
    return paths


def decode(
    copies: NDArray[np.float32],
    start: NDArray[np.float32],
    reach: int,
    variance: NDArray[np.floating],
    opens_chromosome: NDArray[np.bool_],
    thresholds: CallerThresholds,
) -> NDArray[np.float32]:
    """Explain rows of noisy `copies` as their `start` states plus few runs of gain or loss.

    `variance` is that of the root of the copies. A run that changes by `reach` copies or more gets its rounded mean.
    """
    changes = np.arange(-reach, reach + 1, dtype=np.float32)
    rows = np.sqrt(np.maximum(copies, _BACKGROUND)), start, 1 / (thresholds.tail_freedom * variance)
    roots, usual, precision = (np.ascontiguousarray(values.T, np.float32) for values in rows)
    paths = _best_paths(roots, usual, changes, precision, opens_chromosome, thresholds)
    change = np.ascontiguousarray(changes[paths].T)

    beyond = np.abs(change) == reach
    opens_run = opens_chromosome | (np.diff(change, prepend=0) != 0)
    runs = np.cumsum(opens_run[beyond]) - 1
    change[beyond] = np.rint(np.bincount(runs, (copies - start)[beyond]) / np.bincount(runs))[runs]
    return np.maximum(start + change, 0)
