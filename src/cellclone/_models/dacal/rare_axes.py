"""Find axes for the types that principal components miss.

A rare type adds too little variance to earn a component among all cells, so it hides in a relative's cluster. Among
the cells of that cluster alone it stands out. These steps only propose axes; the merge rule decides what is a type.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from ..._arrays.labels import mean_by_label, members
from ..runtime import parallel_map
from .config import THRESHOLDS, Config
from .factors import leading_axes
from .mixture import fit_mixture, likeliest

Values = NDArray[np.float32]


def _parts(points: Values, size: int) -> list[NDArray[np.intp]]:
    return members(likeliest(points, fit_mixture(points, size, Config.alpha, seed=0)))


def _marker_axes(residuals: Values, count: int) -> Iterator[Values]:
    """Divide a cluster on `count` components of its own, and yield an axis for each part that stands clear."""
    variances, axes = leading_axes(residuals, count)
    scores = residuals @ axes
    # The largest variances of noise are all alike.
    n_spikes = int(np.sum(variances > (1 + THRESHOLDS.spike) * variances.min(initial=np.inf)))
    if not n_spikes:
        return
    gene_variances = np.einsum("ij,ij->j", residuals, residuals) / len(residuals)
    for part in sorted(_parts(scores[:, :n_spikes], n_spikes + 2), key=len)[:-1]:
        if len(part) < THRESHOLDS.neighbours:
            continue
        # Only the clear genes count, so that the axis also holds for cells outside the sample.
        step = residuals[part].mean(axis=0)
        errors = np.sqrt((residuals[part].var(axis=0) + gene_variances) / (2 * len(part)))
        axis = step * (np.abs(step) > THRESHOLDS.marker_errors * errors)
        along = residuals @ axis
        own, rest = along[part], np.delete(along, part)
        deviation = np.median(np.abs(rest - np.median(rest)))
        if np.median(own) - np.median(rest) > THRESHOLDS.rare_gap * deviation:
            yield axis


def with_rare_axes(
    values: Values, scale: Values, axes: Values, weights: Values, batches: NDArray[np.integer]
) -> Values:
    """Return the weighted `axes` of `values / scale`, and one more for each group that they leave unexplained."""
    extended, n_clusters = axes * weights, len(values) // THRESHOLDS.local_cells
    # Among fewer cells, a group large enough to be a type earns a principal component of its own.
    if n_clusters < 2:
        return extended
    scores = values @ (extended / scale[:, None])
    # The more varied the tissue, the more types one cluster may hide.
    count = max(THRESHOLDS.fewest_axes, axes.shape[1] // 2)

    def search(rows: NDArray[np.intp]) -> list[Values]:
        residuals = values[rows]
        residuals /= scale
        residuals -= scores[rows] @ axes.T
        residuals -= mean_by_label(residuals, batches[rows])[batches[rows]]
        return list(_marker_axes(residuals, count))

    clusters = [rows for rows in _parts(scores, n_clusters) if len(rows) > 2 * count]
    for axis in chain.from_iterable(parallel_map(search, clusters)):
        unseen = axis - extended @ (extended.T @ axis)
        if unseen @ unseen > axis @ axis / 2 and extended.shape[1] < axes.shape[1] + 2 * THRESHOLDS.most_axes:
            extended = np.column_stack([extended, unseen / np.linalg.norm(unseen)])
    return extended
