"""Keep what an AnnData held when another matrix takes the place of `X`."""

from collections.abc import Container
from itertools import count

from anndata import AnnData

from .._data.modalities import slots_of
from .._data.ownership import SCALES_KEY
from .._data.results import recorded_scale, scale_record

_RECORD = "cellclone_originals"


def unused_name(name: str, taken: Container[str]) -> str:
    """Return `name`, or else `name` with the first number that makes it new."""
    if name not in taken:
        return name
    return next(f"{name}_{number}" for number in count(2) if f"{name}_{number}" not in taken)


def with_layer_as_x(adata: AnnData, layer: str) -> AnnData:
    """Return the same data with a layer as `X`, and the old `X` as the layer "original_X"."""
    slots = slots_of(adata)
    if adata.X is not None:
        slots["layers"][unused_name("original_X", slots["layers"])] = adata.X
    served = AnnData(**slots | {"X": adata.layers[layer]})
    if SCALES_KEY in served.uns:
        served.uns[SCALES_KEY] = {"layers": served.uns[SCALES_KEY].get("layers", {})}
    if scale := recorded_scale(adata, layer):
        served.uns.update(scale_record(served, None, scale))
    return served


def with_other_features(adata: AnnData, features: AnnData) -> AnnData:
    """Return the cells of `adata` on the matrices and columns of `features`, with nothing of `adata` lost.

    Its matrices go to `obsm["original_X"]` and `obsm["original_LAYER"]`, where they follow any selection of cells.
    Its `var`, `varm` and `varp` go to `uns["cellclone_originals"]`.
    """
    old, new = slots_of(adata), slots_of(features)
    obsm, uns = old["obsm"], old["uns"]
    original = {"obsm_keys": [], "var": old["var"], "varm": old["varm"], "varp": old["varp"]}
    for name, matrix in [("X", old["X"]), *old["layers"].items()]:
        if matrix is not None:
            key = unused_name(f"original_{name}", obsm)
            obsm[key] = matrix
            original["obsm_keys"].append(key)
    if SCALES_KEY in uns:
        original["scales"] = uns.pop(SCALES_KEY)
    records = uns.get(_RECORD, {})
    uns[_RECORD] = {**records, unused_name("original", records): original}
    of_cells = {slot: old.get(slot) for slot in ("obs", "obsm", "obsp", "raw")}
    return AnnData(**new | of_cells | {"uns": new["uns"] | uns})


def original_matrix_keys(adata: AnnData) -> list[str]:
    """Return the keys of `obsm` that :func:`with_other_features` filled."""
    return [key for original in adata.uns.get(_RECORD, {}).values() for key in original["obsm_keys"]]
