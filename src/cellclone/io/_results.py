"""Save an AnnData or a MuData, with or without its matrices."""

import errno
import shutil
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import mudata as md
import numpy as np
import pandas as pd
import zarr
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from .._data.multimodal import quiet_mudata
from .._full_disk import DeferredErrorFile, DeferredErrorStore
from ._atomic import check_apart, draft_folder, replacing
from ._on_disk import copy_matrix, hdf5_bytes, is_on_disk, source_path
from ._originals import original_matrix_keys
from ._tables import StrPath

_ALIGNED_SLOTS = ("obsm", "varm", "obsp", "varp")


def check_suffix(data: AnnData | MuData, path: StrPath) -> None:
    """Refuse a file name whose ending does not suit the data."""
    if not isinstance(data, AnnData | MuData):
        raise TypeError(f"Expected an AnnData or a MuData, but got a {type(data).__name__}.")
    kind, suffix = ("A MuData", ".h5mu") if isinstance(data, MuData) else ("An AnnData", ".h5ad")
    if Path(path).suffix.lower() not in (suffix, ".zarr"):
        raise ValueError(f"{kind} cannot be saved as {path}. End the name in {suffix} or .zarr.")


def _table(frame: Any) -> pd.DataFrame:
    """Copy `obs` or `var`, since writing turns text columns into categories. Those of `read_lazy` are loaded."""
    return frame.copy() if isinstance(frame, pd.DataFrame) else frame.to_memory()


class _Skeleton:
    """The data to save, with an empty stand-in for each matrix that is copied into the file afterwards.

    Attributes
    ----------
    data
        A new object that shares the arrays of the old one.
    deferred
        The matrices to copy, by their places in the file, such as "mod/rna/layers/counts".
    """

    def __init__(self, data: AnnData | MuData, counts: bool, *, defer_all: bool = False) -> None:
        self.deferred: dict[str, Any] = {}
        self._counts = counts
        self._defer_all = defer_all
        with quiet_mudata():
            self.data = self._mudata(data) if isinstance(data, MuData) else self._anndata(data, "")

    def _entry(self, value: Any, place: str) -> Any:
        holds_numbers = sparse.issparse(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "buif")
        if not (is_on_disk(value) or (self._defer_all and holds_numbers)):
            return value
        self.deferred[place] = value
        return sparse.csr_matrix(value.shape[:2])

    def _slot(self, entries: Mapping[Any, Any], place: str) -> dict[str, Any]:
        # anndata 0.13 lists `X` among the layers, under the key None.
        return {key: self._entry(value, f"{place}/{key}") for key, value in entries.items() if key is not None}

    def _anndata(self, adata: AnnData, prefix: str) -> AnnData:
        aligned = {slot: dict(getattr(adata, slot)) for slot in _ALIGNED_SLOTS}
        if not self._counts:
            for key in original_matrix_keys(adata):
                aligned["obsm"].pop(key, None)
        slots: dict[str, Any] = {slot: self._slot(entries, prefix + slot) for slot, entries in aligned.items()}
        if self._counts:
            slots["X"] = self._entry(adata.X, prefix + "X")
            slots["layers"] = self._slot(adata.layers, prefix + "layers")
        if self._counts and adata.raw is not None:
            slots["raw"] = {
                "X": self._entry(adata.raw.X, prefix + "raw/X"),
                "var": _table(adata.raw.var),
                "varm": self._slot(adata.raw.varm, prefix + "raw/varm"),
            }
        return AnnData(obs=_table(adata.obs), var=_table(adata.var), uns=dict(adata.uns), **slots)

    def _mudata(self, mdata: MuData) -> MuData:
        slots = {slot: dict(getattr(mdata, slot)) for slot in (*_ALIGNED_SLOTS, "uns", "obsmap", "varmap")}
        mods = {name: self._anndata(adata, f"mod/{name}/") for name, adata in mdata.mod.items()}
        # An axis read from an .h5mu file is a NumPy integer, which zarr cannot write.
        return MuData(mods, obs=mdata.obs.copy(), var=mdata.var.copy(), axis=int(mdata.axis), **slots)


@contextmanager
def _writing() -> Iterator[None]:
    # Nullable strings that the input held must be saved too.
    with quiet_mudata(), ad.settings.override(allow_write_nullable_strings=True):
        warnings.filterwarnings("ignore", "Writing zarr v2 data|Consolidated metadata|zarr v3 autosharding")
        yield


def _write_hdf5(data: AnnData | MuData, deferred: Mapping[str, Any], path: Path) -> None:
    with DeferredErrorFile(path, "w+") as file, _writing():
        if isinstance(data, MuData):
            md.write_h5mu(file, data)
        else:
            data.strings_to_categoricals()
            if data.raw is not None:
                data.strings_to_categoricals(data.raw.var)
            with h5py.File(file, "w") as root:
                ad.io.write_elem(root, "/", data)
        file.check()
        with h5py.File(file, "r+") as root:
            for place, matrix in deferred.items():
                copy_matrix(matrix, root, place, file.check)


def _write_zarr(data: AnnData | MuData, deferred: Mapping[str, Any], path: Path) -> None:
    with DeferredErrorStore(path) as store, _writing():
        data.write_zarr(store)
        root = zarr.open_group(store, mode="r+", use_consolidated=False)
        for place, matrix in deferred.items():
            copy_matrix(matrix, root, place, store.check)
        zarr.consolidate_metadata(store)


def _is_zarr(path: StrPath) -> bool:
    return Path(path).suffix.lower() == ".zarr"


def _check_name(data: AnnData | MuData, path: StrPath) -> None:
    """Refuse the wrong ending, and a path that overlaps a file from which `data` still reads."""
    check_suffix(data, path)
    for adata in data.mod.values() if isinstance(data, MuData) else [data]:
        matrices = [adata.X, *adata.layers.values(), None if adata.raw is None else adata.raw.X]
        for slot in _ALIGNED_SLOTS:
            matrices.extend(getattr(adata, slot).values())
        for source in filter(None, map(source_path, matrices)):
            check_apart(Path(path), source, "input")


def check_savable(data: AnnData | MuData, path: Path, key_added: str, *, counts: bool) -> None:
    """Find out now what would stop :func:`write_results` after a fit, by saving all but the matrices as a trial."""
    _check_name(data, path)
    write = _write_zarr if _is_zarr(path) else _write_hdf5
    with draft_folder(path) as folder:
        try:
            skeleton = _Skeleton(data, counts, defer_all=True)
            first = next(iter(skeleton.data.mod.values())) if isinstance(data, MuData) else skeleton.data
            if key_added not in first.obs:
                first.obs[key_added] = 0
            write(skeleton.data, {}, folder / path.name)
        except (ValueError, TypeError, KeyError, NotImplementedError) as error:
            details = " ".join([str(error), *getattr(error, "__notes__", [])])
            cure = "Rename or remove what this names"
            if isinstance(data, MuData) and not data.obs_names.is_unique:
                cure = "Cell names repeat, which mudata 0.3 cannot save. Make them unique"
            raise ValueError(f"{path} could not be saved. {cure}: {details}") from error
        # zarr compresses, so the room that it needs is not known.
        needed = 0 if _is_zarr(path) else sum(map(hdf5_bytes, skeleton.deferred.values()))
        if needed > shutil.disk_usage(folder).free:
            raise OSError(errno.ENOSPC, f"No space for {needed / 1e6:,.1f} MB of matrices")


def write_results(data: AnnData | MuData, path: StrPath, *, counts: bool = True, overwrite: bool = False) -> None:
    """Save data with their results and fitted models, under a temporary name that is renamed once it is complete.

    Parameters
    ----------
    data
        An AnnData or a MuData, which is left as it is. A matrix that is on disk is copied in blocks.
    path
        A name that ends in `.h5ad`, `.h5mu` or `.zarr`.
    counts
        Whether to save `X`, the layers and `raw`. Without them the file is small, and still serves `tl.map_query` as
        a reference. It keeps all of `obs`, `var`, `obsm`, `varm`, `obsp`, `varp` and `uns`.
    overwrite
        Whether an existing file may be replaced. A file that `data` still reads from never is.

    Examples
    --------
    >>> import anndata, cellclone as cc
    >>> path = "results.h5ad"
    >>> cc.io.write_results(cc.datasets.simulate_batches(n_cells=200, n_genes=200), path, counts=False)
    >>> saved = anndata.read_h5ad(path)
    >>> saved.shape, saved.X
    ((200, 200), None)
    """
    _check_name(data, path)
    write = _write_zarr if _is_zarr(path) else _write_hdf5
    with replacing(path, overwrite) as draft:
        skeleton = _Skeleton(data, counts)
        write(skeleton.data, skeleton.deferred, draft)
