"""Open a large file without loading any matrix."""

import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import zarr
from anndata import AnnData
from mudata import MuData

from .._data.modalities import ALIGNED_SLOTS, named_layers, select_matrix
from .._data.multimodal import quiet_mudata
from ._originals import with_layer_as_x, with_other_features

_MUDATA_SLOTS = ("obs", "var", *ALIGNED_SLOTS, "uns", "obsmap", "varmap")


def _is_group(node: Any) -> bool:
    return isinstance(node, h5py.Group | zarr.Group)


def _open_entry(node: Any) -> Any:
    """Leave a matrix of numbers on disk, and load anything else, such as a data frame."""
    if _is_group(node):
        is_sparse = node.attrs.get("encoding-type") in ("csr_matrix", "csc_matrix") or "h5sparse_format" in node.attrs
        return ad.io.sparse_dataset(node) if is_sparse else ad.io.read_elem(node)
    is_matrix = node.ndim >= 2 and node.dtype.kind in "buif"
    return node if is_matrix else ad.io.read_elem(node)


def _open_slots(group: Any) -> dict[str, Any]:
    """Return what an AnnData's group, or that of its `raw`, holds."""
    slots = {name: _open_entry(group[name]) for name in ("X", "obs", "var", "uns") if name in group}
    for name in ("layers", *ALIGNED_SLOTS):
        if name in group:
            entries = group[name]
            slots[name] = {key: _open_entry(entries[key]) for key in entries}
    if "raw" in group and _is_group(group["raw"]) and "X" in group["raw"]:
        slots["raw"] = _open_slots(group["raw"])
    return slots


def _open_mudata(root: Any) -> MuData:
    stored = root["mod"]
    ordered = [name for name in stored.attrs.get("mod-order", []) if name in stored]
    mods = {str(name): AnnData(**_open_slots(stored[name])) for name in dict.fromkeys([*ordered, *stored])}
    slots = {name: ad.io.read_elem(root[name]) for name in _MUDATA_SLOTS if name in root}
    return MuData(mods, axis=int(root.attrs.get("axis", 0)), **slots)


def _open(path: Path) -> AnnData | MuData:
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        # A list of contents made before the store last changed would hide what was added since.
        place = path.resolve()
        root = zarr.open_group(place, mode="r", use_consolidated=False) if path.is_dir() else h5py.File(place, "r")
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} is not a complete .h5ad file, .h5mu file or zarr store ({error}).") from error
    if "obs" not in root:
        raise ValueError(f"{path} does not hold an AnnData or a MuData. Save one with `write_h5ad` or `write_zarr`.")
    with quiet_mudata():
        warnings.filterwarnings("ignore", category=ad.OldFormatWarning)
        if "mod" in root:
            return _open_mudata(root)
        if _is_group(root["obs"]):
            return AnnData(**_open_slots(root))
        # Files from before anndata 0.7 have another layout, which only anndata's own readers know.
        return ad.read_zarr(path) if path.is_dir() else ad.read_h5ad(path)


def read_backed(path: str | PathLike[str], *, layer: str | None = None, use_raw: bool = False) -> AnnData | MuData:
    """Open an `.h5ad` file, an `.h5mu` file or a zarr store with its matrices left on disk, for `tl` calls to stream.

    The result has every slot of the file. Only `uns`, the tables and a MuData's own annotations are loaded, and the
    file is never changed. :func:`write_results` saves it all, with the results, to another file.

    Parameters
    ----------
    path
        The file or store.
    layer, use_raw
        Serve this layer of an AnnData, or `.raw` (where CELLxGENE files keep counts), as `X`. With `layer`, the file's
        own `X` becomes `layers["original_X"]`. With `use_raw`, it and the layers become `obsm["original_X"]` and so
        on, and their `var` goes to `uns["cellclone_originals"]`. To keep the file's layout, give these options to the
        `tl` call instead.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import cellclone as cc
    >>> path = pathlib.Path(tempfile.mkdtemp()) / "atlas.h5ad"
    >>> cc.datasets.simulate_batches(n_cells=100, n_genes=50).write(path)
    >>> cc.io.read_backed(path).shape
    (100, 50)
    """
    data = _open(Path(path).expanduser())
    if layer is None and not use_raw:
        return data
    if isinstance(data, MuData):
        raise ValueError(f"{path} holds a MuData. Give `layer` or `use_raw` to the `tl` call, with its modality.")
    if layer is not None and not use_raw:
        if layer not in data.layers:
            choices = list(named_layers(data))
            other_cure = "" if data.raw is None else ", or pass `use_raw=True`"
            raise KeyError(f"{path} has no layer {layer!r}. Set `layer` to one of {choices}{other_cure}.")
        return with_layer_as_x(data, layer)
    matrix, var = select_matrix(data, layer, use_raw)
    return with_other_features(data, AnnData(matrix, var=var.copy(), varm=dict(data.raw.varm)))
