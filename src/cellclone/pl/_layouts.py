"""Two-dimensional layouts of cells, and the principal components that stand for the data before integration."""

import math
from functools import lru_cache

import numpy as np
import scanpy as sc
from anndata import AnnData
from numpy.typing import NDArray
from sklearn.manifold import TSNE

from .. import pp
from .._arrays.blocks import row_slices
from .._arrays.pca import principal_components
from .._data.copy_numbers import read_copy_numbers
from .._data.expression import Expression
from .._data.rows import dense
from ._raster import centred

METHODS = {"umap": "UMAP", "tsne": "t-SNE"}
_COMPONENTS = 30
_MOST_BINS = 3000


def _umap(points: NDArray[np.floating], seed: int) -> NDArray[np.floating]:
    cells = AnnData(shape=(len(points), 0), obsm={"latent": points})
    sc.pp.neighbors(cells, min(15, len(points) - 1), use_rep="latent", transformer="sklearn")
    sc.tl.umap(cells, random_state=seed)
    return np.asarray(cells.obsm["X_umap"])


def _tsne(points: NDArray[np.floating], seed: int) -> NDArray[np.floating]:
    # With its start from principal components and its own learning rate, the map has settled by then.
    return TSNE(perplexity=min(30, (len(points) - 1) / 3), max_iter=500, random_state=seed).fit_transform(points)


@lru_cache(16)
def _remembered_layout(values: bytes, n_cells: int, method: str, seed: int) -> NDArray[np.floating]:
    points = np.frombuffer(values, np.float32).reshape(n_cells, -1).copy()
    return _umap(points, seed) if method == "umap" else _tsne(points, seed)


def layout(points: NDArray[np.floating], method: str, seed: int) -> NDArray[np.floating]:
    """Lay points out in a plane. Recent layouts are remembered by their input, so that recolouring one is quick."""
    points = np.ascontiguousarray(points, np.float32)
    if points.shape[1] <= 2 or len(points) < 5 or not np.ptp(points, axis=0).any():
        return np.pad(points, [(0, 0), (0, 1)])[:, :2]
    return _remembered_layout(points.tobytes(), len(points), method, seed)


def _components(values: NDArray[np.floating], seed: int) -> NDArray[np.floating]:
    return principal_components(centred(values), _COMPONENTS, seed).scores


def expression_components(
    adata: AnnData, cells: NDArray[np.intp], layer: str | None, use_raw: bool, seed: int
) -> NDArray[np.floating]:
    """Return principal components of the log-normalised variable genes, with no regard to batches."""
    sample = AnnData(Expression(adata, layer, use_raw).read(cells))
    pp.prepare_rna(sample)
    return _components(dense(sample.layers["lognorm"][:, sample.var["highly_variable"].to_numpy()]), seed)


def copy_number_components(
    adata: AnnData, cells: NDArray[np.intp], layer: str | None, use_raw: bool, seed: int
) -> NDArray[np.floating]:
    """Return principal components of the copy numbers in evenly spaced bins."""
    copies = read_copy_numbers(adata, layer, use_raw)
    step = math.ceil(copies.shape[1] / _MOST_BINS)
    parts = [copies.read(cells[rows])[:, ::step].copy() for rows in row_slices(len(cells), copies.shape[1])]
    return _components(np.concatenate(parts), seed)
