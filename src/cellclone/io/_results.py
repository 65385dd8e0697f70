"""Save an AnnData or a MuData, with or without its matrices."""

import errno
import shutil
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import mudata as md
import numpy as np
import zarr
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from .._data.modalities import ALIGNED_SLOTS, modalities, slots_of
from .._data.multimodal import quiet_mudata
from .._full_disk import DeferredErrorFile, DeferredErrorStore
from ._atomic import check_apart, draft_folder, replacing
from ._on_disk import copy_matrix, hdf5_bytes, is_on_disk, source_path
from ._originals import original_matrix_keys
from ._tables import StrPath


def _holds_numbers(value: Any) -> bool:
    return is_on_disk(value) or sparse.issparse(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "buif")


def _set_aside(slots: dict[str, Any], is_chosen: Callable[[Any], bool], prefix: str = "") -> dict[str, Any]:
    """Put an empty matrix in the place of each chosen one, and return those by places such as "layers/counts"."""
    found: dict[str, Any] = {}
    for name, value in slots.items():
        if isinstance(value, dict) and name != "uns":
            found |= _set_aside(value, is_chosen, f"{prefix}{name}/")
        elif is_chosen(value):
            found[prefix + name] = value
            slots[name] = sparse.csr_matrix(value.shape[:2])
    return found


def _skeleton(
    data: AnnData | MuData, counts: bool, is_deferred: Callable[[Any], bool]
) -> tuple[AnnData | MuData, dict[str, Any]]:
    """Return the data to save, and the matrices to copy into the file afterwards. Writing may change the former."""
    parts = {}
    deferred: dict[str, Any] = {}
    with quiet_mudata():
        for name, adata in modalities(data).items():
            slots = slots_of(adata)
            if not counts:
                slots |= {"X": None, "layers": None, "raw": None}
                for key in original_matrix_keys(adata):
                    slots["obsm"].pop(key, None)
            deferred |= _set_aside(slots, is_deferred, f"mod/{name}/" if isinstance(data, MuData) else "")
            parts[name] = AnnData(**slots)
        if not isinstance(data, MuData):
            return parts[""], deferred
        own = {slot: dict(getattr(data, slot)) for slot in (*ALIGNED_SLOTS, "uns", "obsmap", "varmap")}
        # An axis read from an .h5mu file is a NumPy integer, which zarr cannot write.
        return MuData(parts, obs=data.obs.copy(), var=data.var.copy(), axis=int(data.axis), **own), deferred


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
    for adata in modalities(data).values():
        for source in filter(None, map(source_path, _set_aside(slots_of(adata), is_on_disk).values())):
            check_apart(Path(path), source, "input")
    kind, suffix = ("A MuData", ".h5mu") if isinstance(data, MuData) else ("An AnnData", ".h5ad")
    if Path(path).suffix.lower() not in (suffix, ".zarr"):
        raise ValueError(f"{kind} cannot be saved as {path}. End the name in {suffix} or .zarr.")


def check_savable(data: AnnData | MuData, path: Path, key_added: str, *, counts: bool) -> None:
    """Find out now what would stop :func:`write_results` after a fit, by saving all but the matrices as a trial."""
    _check_name(data, path)
    write = _write_zarr if _is_zarr(path) else _write_hdf5
    with draft_folder(path) as folder:
        try:
            skeleton, matrices = _skeleton(data, counts, _holds_numbers)
            first, *_ = modalities(skeleton).values()
            if key_added not in first.obs:
                first.obs[key_added] = 0
            write(skeleton, {}, folder / path.name)
        except (ValueError, TypeError, KeyError, NotImplementedError) as error:
            details = " ".join([str(error), *getattr(error, "__notes__", [])])
            cure = "Rename or remove what this names"
            if isinstance(data, MuData) and not data.obs_names.is_unique:
                cure = "Cell names repeat, which mudata 0.3 cannot save. Make them unique"
            raise ValueError(f"{path} could not be saved. {cure}: {details}") from error
        # zarr compresses, so the room that it needs is not known.
        needed = 0 if _is_zarr(path) else sum(map(hdf5_bytes, matrices.values()))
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
        write(*_skeleton(data, counts, is_on_disk), draft)
