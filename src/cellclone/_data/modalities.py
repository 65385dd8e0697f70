"""Find the AnnData, matrix and columns that a call refers to."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from numpy.typing import ArrayLike, NDArray

from .._genome.gene_names import as_texts

ALIGNED_SLOTS = ("obsm", "varm", "obsp", "varp")


def modality(data: AnnData | MuData, mod: str | None, option: str = "mod") -> AnnData:
    """Return `data` if it is an AnnData, else its modality `mod`, which the caller's argument `option` named."""
    if isinstance(data, MuData):
        if mod not in data.mod:
            raise KeyError(f"There is no modality {mod!r}. Set `{option}` to one of {list(data.mod)}.")
        data = data.mod[mod]
    if not isinstance(data, AnnData):
        raise TypeError(f"Expected an AnnData or a MuData, but got a {type(data).__name__}.")
    for name in ("obs", "var"):
        # `anndata.experimental.read_lazy` leaves these on disk too, where they cannot take results.
        if not isinstance(table := getattr(data, name), pd.DataFrame):
            setattr(data, name, table.to_memory())
    return data


def holder(data: AnnData | MuData, mod: str | None) -> AnnData:
    """Return where results go: the modality `mod`, or with `None` the MuData itself, which has the same slots."""
    return data if mod is None and isinstance(data, MuData) else modality(data, mod)


def modalities(data: AnnData | MuData, name: str = "") -> Mapping[str, AnnData]:
    """Return the modalities of a MuData, or an AnnData under the given `name`."""
    return data.mod if isinstance(data, MuData) else {name: modality(data, None)}


def named_layers(adata: AnnData) -> dict[str, Any]:
    """Return the layers without `X`, which anndata 0.13 lists among them under the key `None`."""
    return {name: layer for name, layer in adata.layers.items() if name is not None}


def slots_of(adata: AnnData) -> dict[str, Any]:
    """Return the arguments of an AnnData that shares the matrices of `adata`, but can be written to on its own."""

    def table(frame: Any) -> pd.DataFrame:
        return frame.copy() if isinstance(frame, pd.DataFrame) else frame.to_memory()

    slots = {slot: dict(getattr(adata, slot)) for slot in (*ALIGNED_SLOTS, "uns")}
    if adata.raw is not None:
        slots["raw"] = {"X": adata.raw.X, "var": table(adata.raw.var), "varm": dict(adata.raw.varm)}
    return slots | {"X": adata.X, "obs": table(adata.obs), "var": table(adata.var), "layers": named_layers(adata)}


def select_matrix(
    adata: AnnData, layer: str | None = None, use_raw: bool = False, option: str = "layer"
) -> tuple[Any, pd.DataFrame]:
    """Return `X`, a layer or the raw matrix, without copying it, and the `var` of its columns.

    `option` is the caller's name for `layer`.
    """
    if use_raw:
        if layer is not None:
            raise ValueError(f"Give either `{option}` or `use_raw=True`, not both.")
        if adata.raw is None:
            raise ValueError("`use_raw=True` was given, but the data have no `.raw`. Leave `use_raw` out.")
        return adata.raw.X, adata.raw.var
    layers = list(named_layers(adata))
    if layer is not None and layer not in layers:
        raise KeyError(f"There is no layer {layer!r}. Set `{option}` to one of {layers}, or leave it out to use `X`.")
    matrix = adata.X if layer is None else adata.layers[layer]
    if matrix is None:
        raise ValueError(f"The data have no `X`. Load the full file, or set `{option}` to one of {layers}.")
    if 0 in matrix.shape:
        raise ValueError(f"The matrix is empty ({matrix.shape[0]} cells by {matrix.shape[1]} features).")
    return matrix, adata.var


def select_features(var: pd.DataFrame, mask_var: str | ArrayLike | None) -> NDArray[np.bool_] | None:
    """Resolve `mask_var`, a Boolean array or the name of such a column of `var`."""
    if mask_var is None:
        return None
    if isinstance(mask_var, str) and mask_var not in var:
        raise KeyError(f"There is no column {mask_var!r} in `var`. Set `mask_var` to a Boolean column or array.")
    mask = np.asarray(var[mask_var] if isinstance(mask_var, str) else mask_var)
    if mask.dtype != bool or mask.shape != (len(var),):
        raise ValueError(f"`mask_var` must hold one Boolean for each of the {len(var)} features.")
    if not mask.any():
        raise ValueError("`mask_var` selects no features.")
    return mask


def shown_names(var: pd.DataFrame, gene_symbols: str | None) -> pd.Index:
    """Return the names in the column `gene_symbols`, and the index where there is none."""
    if gene_symbols is None:
        return var.index
    if gene_symbols not in var:
        raise KeyError(f"There is no column {gene_symbols!r} in `var`. Set `gene_symbols` to one of {list(var)}.")
    symbols = as_texts(var[gene_symbols])
    return pd.Index(np.where(symbols != "", symbols, var.index))


def renamed_labels(labels: Any, names: Mapping[str, str]) -> pd.Categorical:
    """Turn the categories into text, and give some new `names`. Those that become equal take the place of the first."""
    labels = pd.Categorical(labels)
    codes, merged = pd.factorize(np.array([names.get(str(old), str(old)) for old in labels.categories], dtype=object))
    return pd.Categorical.from_codes(np.append(codes, -1)[labels.codes], list(merged))


def obs_column(data: AnnData | MuData, key: str) -> pd.Series | None:
    """Return `obs[key]`, if there is one. A MuData that lacks the column takes it from its modalities."""
    if key in data.obs or not isinstance(data, MuData):
        return data.obs.get(key)
    if not (columns := [part.obs[key].dropna() for part in data.mod.values() if key in part.obs]):
        return None
    stated = pd.concat(columns)
    first = stated[~stated.index.duplicated()]
    if (first[stated.index] != stated).any():
        raise ValueError(f"The modalities disagree on obs[{key!r}]. Put the right one in the MuData's own `obs`.")
    return first.reindex(data.obs_names)


def obs_labels(adata: AnnData, key: str, made_by: str | None = None) -> pd.Categorical:
    """Read `obs[key]` as string categories that all occur; missing labels stay missing, with code -1.

    `made_by` is the call that writes the column, for the error when it is absent.
    """
    if (column := obs_column(adata, key)) is None:
        cure = f"Run `{made_by}` first, or name" if made_by else "Name"
        raise KeyError(f"There is no column {key!r} in `obs`. {cure} one of {list(adata.obs.columns)}.")
    return renamed_labels(pd.Categorical(column).remove_unused_categories(), {})
