"""Scores of an embedding."""

import numpy as np
import sklearn
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import calinski_harabasz_score, silhouette_score
from sklearn.neighbors import NearestNeighbors

from .._arrays.labels import members
from .._arrays.sampling import sample_rows
from .._data.options import check_count
from .._data.rows import dense
from ._labels import label_codes

_WORKING_MEBIBYTES = 64


def _points(embedding: ArrayLike) -> NDArray[np.number]:
    points = dense(embedding)
    if points.ndim != 2 or points.dtype.kind not in "buif":
        raise ValueError("`embedding` must be a matrix of numbers, cells by dimensions, such as `adata.obsm[key]`.")
    if not np.isfinite(points).all():
        raise ValueError("The embedding has missing (NaN) or infinite values. Leave those cells out.")
    return points


def _is_scorable(codes: NDArray[np.intp]) -> bool:
    return 1 < len(np.unique(codes)) < len(codes)


def silhouette(
    embedding: ArrayLike,
    labels: ArrayLike,
    *,
    scaled: bool = True,
    max_cells: int = 10_000,
    rng: int | np.random.Generator | None = 0,
) -> float:
    """Return the mean silhouette width of the clusters, or NaN if there is one cluster or one for each cell.

    Parameters
    ----------
    embedding
        Cells by dimensions.
    labels
        The cluster of each cell. Cells without one are left out.
    scaled
        Whether to map the range -1 to 1 onto 0 to 1, as the DACAL paper does. The scGAL paper does not.
    max_cells, rng
        Larger inputs are scored on a random sample of this many cells, drawn from `rng`.

    Examples
    --------
    >>> import cellclone as cc
    >>> round(cc.metrics.silhouette([[0], [1], [10], [11]], ["a", "a", "b", "b"]), 2)
    0.95
    """
    check_count("max_cells", max_cells, 3)
    points = _points(embedding)
    codes = label_codes("labels", labels, len(points))
    cells = sample_rows(np.flatnonzero(codes >= 0), max_cells, np.random.default_rng(rng))
    if not _is_scorable(codes[cells]):
        return np.nan
    with sklearn.config_context(working_memory=_WORKING_MEBIBYTES):
        width = float(silhouette_score(points[cells].astype(float), codes[cells]))
    return (width + 1) / 2 if scaled else width


def calinski_harabasz(embedding: ArrayLike, labels: ArrayLike) -> float:
    """Return the ratio of the variance between clusters to that within them, or NaN where :func:`silhouette` is.

    It grows with the number of cells, so compare it only on the same cells.

    Parameters
    ----------
    embedding
        Cells by dimensions.
    labels
        The cluster of each cell. Cells without one are left out.

    Examples
    --------
    >>> import cellclone as cc
    >>> cc.metrics.calinski_harabasz([[0], [1], [10], [11]], ["a", "a", "b", "b"])
    200.0
    """
    points = _points(embedding)
    codes = label_codes("labels", labels, len(points))
    if not _is_scorable(codes[codes >= 0]):
        return np.nan
    return float(calinski_harabasz_score(points[codes >= 0], codes[codes >= 0]))


def batch_mixing(
    embedding: ArrayLike,
    batches: ArrayLike,
    types: ArrayLike | None = None,
    *,
    n_neighbors: int = 30,
    max_cells: int = 10_000,
    rng: int | np.random.Generator | None = 0,
) -> float:
    """Return how well batches mix: 0 if they lie apart, and about 1 if a cell's neighbours ignore its batch.

    The score is the share of neighbours that come from another batch, over the share expected by chance, capped at 1.
    Its meaning therefore holds for any number and size of batches. It is NaN if there are no batches to mix.

    Parameters
    ----------
    embedding
        Cells by dimensions.
    batches
        The batch of each cell. Cells without one are left out.
    types
        The type of each cell. If given, the score is the mean over the types that occur in several batches, each scored
        alone, so that batches of different composition can reach 1 and a merge of different types earns nothing.
    n_neighbors
        The number of neighbours. A cell that has fewer batch mates of its type looks at only that many.
    max_cells, rng
        Larger inputs are scored on a random sample of about this many cells, drawn from `rng` evenly over the types.

    Examples
    --------
    >>> import cellclone as cc
    >>> points = [[0], [1], [10], [11]]
    >>> cc.metrics.batch_mixing(points, ["a", "a", "b", "b"]), cc.metrics.batch_mixing(points, ["a", "b", "a", "b"])
    (0.0, 1.0)
    """
    check_count("n_neighbors", n_neighbors)
    check_count("max_cells", max_cells, 3)
    points = _points(embedding)
    batch = label_codes("batches", batches, len(points))
    group = np.zeros_like(batch) if types is None else label_codes("types", types, len(points))
    known = np.flatnonzero((batch >= 0) & (group >= 0))
    if not len(known):
        return np.nan
    groups = [known[rows] for rows in members(group[known]) if len(rows)]
    size = max(max_cells // len(groups), 4 * n_neighbors)
    generator = np.random.default_rng(rng)
    samples = [sample_rows(cells, size, generator) for cells in groups]
    scores = np.array([_mixing(points[cells], batch[cells], n_neighbors) for cells in samples])
    return np.nan if np.isnan(scores).all() else float(np.nanmean(scores))


def _mixing(points: NDArray[np.number], batch: NDArray[np.intp], n_neighbors: int) -> float:
    mates = np.bincount(batch)[batch] - 1
    expected = 1 - mates / max(len(batch) - 1, 1)
    # Looking further than a cell's batch mates reach would find other batches however far apart they lie.
    reach = np.minimum(mates, n_neighbors)
    if not (expected * reach).any():
        return np.nan
    neighbours = (
        NearestNeighbors(n_neighbors=reach.max(), algorithm="brute").fit(points).kneighbors(return_distance=False)
    )
    foreign = (batch[neighbours] != batch[:, None]) & (np.arange(reach.max()) < reach[:, None])
    return min(float(foreign.sum() / (expected * reach).sum()), 1.0)
