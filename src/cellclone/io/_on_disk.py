"""Matrices that stay in their file: tell where they lie, and copy them in blocks."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import zarr
from anndata.abc import CSCDataset, CSRDataset
from anndata.io import sparse_dataset, write_elem
from scipy import sparse

from .._arrays.blocks import row_slices
from .._data.rows import is_dask
from .._settings import progress

_BLOCK_ENTRIES = 2**20
_CHUNK_ENTRIES = 2**16
# A row of a graph holds a cell's neighbours, and not a value for every cell.
_GRAPH_NEIGHBOURS = 1000


def is_on_disk(matrix: Any) -> bool:
    """Tell whether a matrix is read only when it is sliced."""
    return isinstance(matrix, h5py.Dataset | zarr.Array | CSRDataset | CSCDataset) or is_dask(matrix)


def _node(matrix: Any) -> Any:
    """Return the stored array or group behind a matrix, or the matrix itself if there is none."""
    return getattr(matrix, "group", matrix) if is_on_disk(matrix) else matrix


def source_path(matrix: Any) -> Path | None:
    """Return the file or zarr store in which a matrix lies."""
    node = _node(matrix)
    if isinstance(node, h5py.Dataset | h5py.Group):
        return Path(node.file.filename)
    if isinstance(node, zarr.Array | zarr.Group):
        return getattr(node.store, "root", None)
    return None


def _arrays(node: Any) -> list[Any]:
    if isinstance(node, h5py.Group | zarr.Group):
        return [node["data"], node["indices"], node["indptr"]]
    return [node.data, node.indices, node.indptr] if sparse.issparse(node) else [node]


def hdf5_bytes(matrix: Any) -> int:
    """Return the least room that a matrix takes in an HDF5 file."""
    total = 0
    for array in _arrays(_node(matrix)):
        if isinstance(array, h5py.Dataset):
            total += array.id.get_storage_size()
        elif isinstance(array, np.ndarray | zarr.Array):
            total += array.nbytes
    return total


def _is_whole_in_hdf5(node: Any) -> bool:
    """Tell whether a matrix is in an HDF5 file, and does not merely point to other files."""
    return all(isinstance(array, h5py.Dataset) and not (array.is_virtual or array.external) for array in _arrays(node))


def _copy_array(source: Any, group: Any, name: str, check: Callable[[], None]) -> None:
    blocks = row_slices(source.shape[0], math.prod(source.shape[1:]), _BLOCK_ENTRIES)
    if isinstance(group, h5py.Group):
        target = group.create_dataset(name, shape=source.shape, dtype=source.dtype)
    else:
        # With a chunk for each block, no chunk is written twice.
        chunks = (blocks[0].stop, *source.shape[1:]) if source.size else "auto"
        target = group.create_array(name, shape=source.shape, dtype=source.dtype, chunks=chunks)
    for rows in progress(blocks, "Saving"):
        target[rows] = source[rows]
        check()
    target.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})


def _append_rows(matrix: CSRDataset, group: Any, name: str, check: Callable[[], None]) -> None:
    n_rows, n_columns = matrix.shape
    row_entries = min(n_columns, _GRAPH_NEIGHBOURS) if group.name.endswith("obsp") else n_columns
    # The first block may be empty, so it must not decide the size of the chunks.
    layout = {"indptr_dtype": np.int64, "chunks": (_CHUNK_ENTRIES,)}
    for rows in progress(row_slices(n_rows, row_entries), "Saving"):
        if rows.start == 0:
            write_elem(group, name, matrix[rows], dataset_kwargs=layout)
        else:
            sparse_dataset(group[name]).append(matrix[rows])
        check()


def copy_matrix(matrix: Any, root: h5py.Group | zarr.Group, place: str, check: Callable[[], None]) -> None:
    """Put a matrix that is on disk at `place` in `root`, in its own form. `check` is called between blocks."""
    parent, _, name = place.rpartition("/")
    group: Any = root[parent] if parent else root
    del group[name]
    node = _node(matrix)
    if isinstance(group, h5py.Group) and _is_whole_in_hdf5(node):
        # HDF5 copies the chunks as they are, so they stay compressed.
        group.copy(node, name, expand_soft=True, expand_external=True)
    elif isinstance(node, h5py.Dataset | zarr.Array):
        _copy_array(node, group, name, check)
    elif isinstance(node, h5py.Group | zarr.Group):
        target = group.create_group(name)
        encoding = {"encoding-type": f"{matrix.format}_matrix", "encoding-version": "0.1.0"}
        target.attrs.update(encoding | {"shape": list(matrix.shape)})
        for part in ("data", "indices", "indptr"):
            _copy_array(node[part], target, part, check)
    elif is_dask(matrix):
        write_elem(group, name, matrix)
    else:
        _append_rows(matrix, group, name, check)
    check()
