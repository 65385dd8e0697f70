"""Stream the rows of a matrix that is dense or sparse, in memory or on disk."""

import tempfile
import weakref
from itertools import pairwise
from typing import Any

import h5py
import numpy as np
from anndata.abc import CSCDataset, CSRDataset
from anndata.io import sparse_dataset, write_elem
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from .._arrays.blocks import BLOCK_ENTRIES
from .._full_disk import DeferredErrorFile


class _Computed:
    """A dask array, such as `anndata.experimental.read_lazy` gives, whose slices are computed when they are taken."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix
        self.shape = matrix.shape
        self.dtype = matrix.dtype

    def __getitem__(self, index: Any) -> Any:
        return self.matrix[index].compute()


class _RowBands:
    """A CSC matrix on disk, copied to a temporary file as CSR bands of columns, so that rows can be streamed."""

    def __init__(self, matrix: CSCDataset | _Computed, band_starts: NDArray[np.integer]) -> None:
        self.shape = matrix.shape
        self.dtype = matrix.dtype
        scratch = tempfile.TemporaryFile()  # noqa: SIM115 - It lives, and is deleted, with this object.
        edges = np.unique([0, *band_starts, self.shape[1]])
        with DeferredErrorFile(scratch.fileno(), "r+", closefd=False) as guarded, h5py.File(guarded, "w") as file:
            for start, stop in pairwise(edges):
                write_elem(file, str(start), matrix[:, int(start) : int(stop)].tocsr())
                guarded.check()
        file = h5py.File(scratch, "r")
        weakref.finalize(self, _close, file, scratch)
        self.bands = [sparse_dataset(file[str(start)]) for start in edges[:-1]]

    def __getitem__(self, rows: slice | NDArray[np.integer]) -> Any:
        return sparse.hstack([band[rows] for band in self.bands], format="csr")


def _close(*files: Any) -> None:
    for file in files:
        file.close()


def is_dask(matrix: Any) -> bool:
    """Tell a dask array by its protocol, since dask need not be installed."""
    return hasattr(matrix, "__dask_graph__")


def row_major(matrix: Any) -> Any:
    """Return the matrix in a form whose rows are cheap to slice; the input is left as it is."""
    if isinstance(matrix, CSCDataset):
        column_ends = matrix.group["indptr"][:]
        return _RowBands(matrix, np.searchsorted(column_ends, np.arange(0, column_ends[-1], BLOCK_ENTRIES)))
    if is_dask(matrix):
        # `_meta` is dask's documented empty example of a chunk.
        if getattr(matrix._meta, "format", None) == "csc":
            return _RowBands(_Computed(matrix), np.cumsum(matrix.chunks[1]))
        return _Computed(matrix)
    if not sparse.issparse(matrix):
        return matrix
    rows = sparse.csr_array(matrix)
    # A file may give the two index arrays unlike types, and SciPy would then convert all indices for every slice.
    dtype = sparse.get_index_dtype((rows.indices,), maxval=rows.nnz)
    rows.indices, rows.indptr = rows.indices.astype(dtype, copy=False), rows.indptr.astype(dtype, copy=False)
    return rows


def dense(block: Any, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Return a block as a NumPy array, which may share memory with it."""
    if is_dask(block):
        block = block.compute()
    elif isinstance(block, CSRDataset | CSCDataset):
        block = block.to_memory()
    return np.asarray(block.toarray() if sparse.issparse(block) else block, dtype=dtype)
