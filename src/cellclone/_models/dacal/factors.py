"""Find the axes along which cells differ by more than their noise."""

import numpy as np
from numpy.typing import NDArray

from ..._arrays.blocks import CACHED_ENTRIES, row_slices
from ..runtime import parallel_map
from .config import THRESHOLDS

Values = NDArray[np.float32]


def _covariance_times(centred: Values, vectors: Values) -> Values:
    """Multiply by the covariance of the columns, in blocks of rows that stay in a CPU's cache."""
    blocks = [centred[rows] for rows in row_slices(len(centred), len(vectors), CACHED_ENTRIES)]
    products = parallel_map(lambda block: block.T @ (block @ vectors), blocks)
    return (sum(products, np.zeros_like(vectors)) / len(centred)).astype(np.float32)


def _orthonormal(vectors: Values) -> Values:
    """Return a basis of the vectors' span. This is far faster than a QR decomposition of a tall matrix."""
    squares, turn = np.linalg.eigh(vectors.T.astype(float) @ vectors)
    spanned = squares > 1e-10 * squares.max(initial=0)
    return vectors @ (turn[:, spanned] / np.sqrt(squares[spanned])).astype(np.float32)


def _power_step(centred: Values, loadings: Values, scale: Values) -> tuple[NDArray[np.float64], Values, Values]:
    """Take one step of subspace iteration on `centred / scale`. Return the variances, axes and unscaled loadings."""
    basis = _orthonormal(loadings / scale)
    loadings = _covariance_times(centred, basis / scale)
    explained, turn = np.linalg.eigh((basis / scale).T.astype(float) @ loadings)
    explained, turn = explained[::-1].clip(1e-10), turn[:, ::-1]
    return explained, basis @ turn.astype(np.float32), loadings @ (turn / np.sqrt(explained)).astype(np.float32)


def _first_loadings(centred: Values, size: int) -> Values:
    return centred[np.linspace(0, len(centred) - 1, size).astype(int)].T


def leading_axes(centred: Values, count: int) -> tuple[NDArray[np.float64], Values]:
    """Return the variances and axes of up to `count` principal components, roughly but in few passes."""
    loadings = _first_loadings(centred, count)
    for _ in range(THRESHOLDS.iterations):
        explained, axes, loadings = _power_step(centred, loadings, np.ones((1, 1), np.float32))
    return explained, axes


def fit_factors(centred: Values, count: int | None) -> tuple[Values, Values, Values]:
    """Return each feature's noise as a divisor, the principal axes of the divided values, and the axes' weights.

    This is factor analysis by subspace iteration, in which each step also revises the noise. Unit variance would
    shrink the best markers most. Without a `count`, the axes are those that stand above the noise. Their weights go
    halfway to the Wiener filter, since a weak axis may be noise but may also be all that shows a rare type.
    """
    n_cells, n_features = centred.shape
    variances = np.einsum("ij,ij->j", centred, centred) / np.float32(n_cells)
    size = min(count or min(THRESHOLDS.most_axes, min(centred.shape) // 2 + 1), *centred.shape)
    loadings, noise = _first_loadings(centred, size), variances
    for _ in range(THRESHOLDS.iterations):
        scale = np.sqrt(noise + THRESHOLDS.noise_floor * np.median(noise[variances > 0]))[:, None]
        explained, axes, loadings = _power_step(centred, loadings, scale)
        # The largest variance that independent noise in every feature would reach (Marchenko and Pastur 1967).
        unexplained = np.sum(variances / scale[:, 0] ** 2) - explained.sum()
        freedom = max(1, (n_features - size) * (1 - size / n_cells))
        edge = unexplained / freedom * (1 + np.sqrt(n_features / n_cells)) ** 2
        noise = np.maximum(variances - np.square(loadings[:, explained > edge]).sum(axis=1), 1e-6)
    count = count or max(int(np.sum(explained > (1 + THRESHOLDS.spike) * edge)), THRESHOLDS.fewest_axes)
    reliability = 1 - np.minimum(edge / explained[:count], 1 / (1 + THRESHOLDS.spike))
    return scale[:, 0], axes[:, :count], np.sqrt(np.sqrt(reliability), dtype=np.float32)
