"""Save an AnnData or a MuData, with or without its matrices."""

import warnings
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import zarr
from anndata import AnnData
from anndata.io import sparse_dataset, write_elem
from mudata import MuData
from scipy import sparse

from .._arrays.blocks import row_slices
from .._data.multimodal import quiet_mudata
from .._settings import progress
from ._atomic import replacing
from ._tables import StrPath

_ANNOTATIONS = ("obsm", "varm", "obsp", "varp", "uns")


def check_suffix(data: AnnData | MuData, path: StrPath) -> None:
    """Refuse a file name whose ending does not suit the data."""
    if not isinstance(data, AnnData | MuData):
        raise TypeError(f"Expected an AnnData or a MuData, but got a {type(data).__name__}.")
    kind, suffix = ("A MuData", ".h5mu") if isinstance(data, MuData) else ("An AnnData", ".h5ad")
    if Path(path).suffix.lower() not in (suffix, ".zarr"):
        raise ValueError(f"{kind} cannot be saved as {path}. End the name in {suffix} or .zarr.")


def _on_disk(matrix: Any) -> bool:
    return not (matrix is None or isinstance(matrix, np.ndarray) or sparse.issparse(matrix))


def _shell(adata: AnnData, counts: bool) -> AnnData:
    """Share the arrays with a new object, since writing turns the text columns of `obs` and `var` into categories."""
    slots: dict[str, Any] = {slot: dict(getattr(adata, slot)) for slot in _ANNOTATIONS}
    if counts:
        layers = {name: layer for name, layer in adata.layers.items() if name is not None}
        slots |= {"X": None if _on_disk(adata.X) else adata.X, "layers": layers}
        if adata.raw is not None:
            raw = adata.raw.X[:] if _on_disk(adata.raw.X) else adata.raw.X
            slots["raw"] = {"X": raw, "var": adata.raw.var.copy(), "varm": dict(adata.raw.varm)}
    return AnnData(obs=adata.obs.copy(), var=adata.var.copy(), **slots)


def _mudata_shell(mdata: MuData, counts: bool) -> MuData:
    slots = {slot: dict(getattr(mdata, slot)) for slot in (*_ANNOTATIONS, "obsmap", "varmap")}
    mods = {name: _shell(adata, counts) for name, adata in mdata.mod.items()}
    # An axis read from an .h5mu file is a NumPy integer, which zarr cannot write.
    return MuData(mods, obs=mdata.obs.copy(), var=mdata.var.copy(), axis=int(mdata.axis), **slots)


def _stream(adata: AnnData, group: h5py.Group | zarr.Group) -> None:
    """Copy a matrix that is on disk into `group` as CSR, one block of rows at a time."""
    for rows in progress(row_slices(*adata.shape), "Saving"):
        block = sparse.csr_matrix(adata.X[rows])
        if rows.start == 0:
            write_elem(group, "X", block, dataset_kwargs={"indptr_dtype": np.int64})
        else:
            sparse_dataset(group["X"]).append(block)


def write_results(data: AnnData | MuData, path: StrPath, *, counts: bool = True, overwrite: bool = False) -> None:
    """Save data with their results and fitted models, under a temporary name that is renamed once it is complete.

    Parameters
    ----------
    data
        An AnnData or a MuData, which is left as it is. A matrix that is on disk is copied in blocks, as CSR.
    path
        A name that ends in `.h5ad`, `.h5mu` or `.zarr`.
    counts
        Whether to save `X`, the layers and `raw`. Without them the file is small, and still serves `tl.map_query` as
        a reference. It keeps all of `obs`, `var`, `obsm`, `varm`, `obsp`, `varp` and `uns`.
    overwrite
        Whether an existing file may be replaced.

    Examples
    --------
    >>> import anndata, cellclone as cc
    >>> path = "results.h5ad"
    >>> cc.io.write_results(cc.datasets.simulate_batches(n_cells=200, n_genes=200), path, counts=False)
    >>> saved = anndata.read_h5ad(path)
    >>> saved.shape, saved.X
    ((200, 200), None)
    """
    check_suffix(data, path)
    with replacing(path, overwrite) as draft, quiet_mudata():
        warnings.filterwarnings("ignore", "Writing zarr v2 data|Consolidated metadata")
        if isinstance(data, MuData):
            parts = {f"mod/{name}": adata for name, adata in data.mod.items()}
            shell = _mudata_shell(data, counts)
        else:
            parts, shell = {"/": data}, _shell(data, counts)
        is_zarr = draft.suffix.lower() == ".zarr"
        shell.write_zarr(draft) if is_zarr else shell.write(draft)
        for name, adata in parts.items():
            if not (counts and _on_disk(adata.X)):
                continue
            if is_zarr:
                _stream(adata, zarr.open_group(draft / name.strip("/"), mode="r+", use_consolidated=False))
                zarr.consolidate_metadata(draft)
            else:
                with h5py.File(draft, "r+") as file:
                    _stream(adata, file[name])
