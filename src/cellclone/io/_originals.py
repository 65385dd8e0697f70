"""Keep what an AnnData held when another matrix takes the place of `X`."""

from collections.abc import Container
from itertools import count

from anndata import AnnData

from .._data.ownership import SCALES_KEY
from .._data.results import recorded_scale, scale_record

_RECORD = "cellclone_originals"


def unused_name(name: str, taken: Container[str]) -> str:
    """Return `name`, or else `name` with the first number that makes it new."""
    if name not in taken:
        return name
    return next(f"{name}_{number}" for number in count(2) if f"{name}_{number}" not in taken)


def _named_layers(adata: AnnData) -> dict[str, object]:
    return {name: layer for name, layer in adata.layers.items() if name is not None}


def with_layer_as_x(adata: AnnData, layer: str) -> AnnData:
    """Return the same data with a layer as `X`, and the old `X` as the layer "original_X"."""
    layers = _named_layers(adata)
    if adata.X is not None:
        layers[unused_name("original_X", layers)] = adata.X
    slots = {slot: dict(getattr(adata, slot)) for slot in ("obsm", "varm", "obsp", "varp", "uns")}
    served = AnnData(adata.layers[layer], adata.obs, adata.var, layers=layers, raw=_raw(adata), **slots)
    if SCALES_KEY in served.uns:
        served.uns[SCALES_KEY] = {"layers": served.uns[SCALES_KEY].get("layers", {})}
    if scale := recorded_scale(adata, layer):
        served.uns.update(scale_record(served, None, scale))
    return served


def _raw(adata: AnnData) -> dict[str, object] | None:
    return None if adata.raw is None else {"X": adata.raw.X, "var": adata.raw.var, "varm": dict(adata.raw.varm)}


def with_other_features(adata: AnnData, features: AnnData) -> AnnData:
    """Return the cells of `adata` on the matrices and columns of `features`, with nothing of `adata` lost.

    Its matrices go to `obsm["original_X"]` and `obsm["original_LAYER"]`, where they follow any selection of cells.
    Its `var`, `varm` and `varp` go to `uns["cellclone_originals"]`.
    """
    matrices = [("X", adata.X), *_named_layers(adata).items()]
    obsm = dict(adata.obsm)
    keys = []
    for name, matrix in matrices:
        if matrix is not None:
            keys.append(unused_name(f"original_{name}", obsm))
            obsm[keys[-1]] = matrix
    original = {"obsm_keys": keys, "var": adata.var, "varm": dict(adata.varm), "varp": dict(adata.varp)}
    uns = dict(adata.uns)
    if SCALES_KEY in uns:
        original["scales"] = uns.pop(SCALES_KEY)
    records = dict(uns.get(_RECORD, {}))
    records[unused_name("original", records)] = original
    return AnnData(
        features.X,
        adata.obs,
        features.var,
        layers=_named_layers(features),
        varm=dict(features.varm),
        obsm=obsm,
        obsp=dict(adata.obsp),
        raw=_raw(adata),
        uns=dict(features.uns) | uns | {_RECORD: records},
    )


def original_matrix_keys(adata: AnnData) -> list[str]:
    """Return the keys of `obsm` that :func:`with_other_features` filled."""
    return [key for original in adata.uns.get(_RECORD, {}).values() for key in original["obsm_keys"]]
