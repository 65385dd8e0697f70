"""One matrix made of the rows of several, which stay where they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata.abc import CSRDataset
from numpy.typing import NDArray
from scipy import sparse

from .._data.rows import row_major


class StackedRows(CSRDataset):
    """Matrices one below the other, each with its own columns among those of the whole, and zeros elsewhere.

    Parameters
    ----------
    parts
        The matrices, in memory or on disk.
    columns
        For each part, the position in the whole of each of its columns.
    n_columns
        The width of the whole.
    """

    format = "csr"
    backend = "hdf5"

    def __init__(self, parts: Sequence[Any], columns: Sequence[NDArray[np.intp]], n_columns: int) -> None:
        self._parts = [row_major(part) for part in parts]
        self._columns = columns
        self._starts = np.cumsum([0, *(part.shape[0] for part in parts)])
        self._n_columns = n_columns

    @property
    def shape(self) -> tuple[int, int]:
        """The rows of all parts, by the columns of the whole."""
        return int(self._starts[-1]), self._n_columns

    @property
    def dtype(self) -> np.dtype:
        """A type that holds the values of every part."""
        common = np.result_type(*(part.dtype for part in self._parts))
        return np.dtype(np.float32) if common == np.float16 else common  # SciPy has no sparse half floats.

    def _read(self, start: int, stop: int) -> sparse.csr_matrix:
        blocks = [sparse.csr_matrix((0, self._n_columns), dtype=self.dtype)]
        for part, columns, first in zip(self._parts, self._columns, self._starts, strict=False):
            rows = slice(int(max(start - first, 0)), int(min(stop - first, part.shape[0])))
            if rows.start < rows.stop:
                block = sparse.csr_matrix(part[rows].astype(self.dtype, copy=False))
                shape = (block.shape[0], self._n_columns)
                blocks.append(sparse.csr_matrix((block.data, columns[block.indices], block.indptr), shape))
        stacked = sparse.vstack(blocks, format="csr")
        stacked.sort_indices()
        return stacked

    def __getitem__(self, index: Any) -> sparse.csr_matrix:
        if isinstance(index, tuple):
            return self[index[0]][:, index[1]]
        if isinstance(index, slice) and index.step is None:
            return self._read(*index.indices(self.shape[0])[:2])
        rows = np.atleast_1d(np.arange(self.shape[0])[index])
        if len(rows) == 0:
            return self._read(0, 0)
        return self._read(rows.min(), rows.max() + 1)[rows - rows.min()]

    def to_memory(self) -> sparse.csr_matrix:
        """Read every row."""
        return self[:]
