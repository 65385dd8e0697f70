"""Join several inputs into one, with all their features and slots."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique
from mudata import MuData
from numpy.typing import NDArray
from scipy import sparse

from .._data.multimodal import new_mudata
from .._data.rows import dense
from ..io._originals import unused_name
from ._stacked import StackedRows

_PIPELINE_NAMES = re.compile(
    r"outs|count|(sample_)?(filtered|raw)_(feature|gene)_bc_matri(x|ces)(\.h5)?|Solo\.out|Gene|filtered|matrix\.mtx.*"
)
_ENDINGS = re.compile(r"\.(h5ad|h5mu|h5|zarr|csv|tsv|txt|bed)(\.gz)?$|[._-]?matrix\.mtx(\.gz)?$")


def sample_names(paths: Sequence[Path]) -> list[str]:
    """Name each input by the last part of its path that tells them apart, or else by as many parts as it takes."""
    whole = [Path(os.path.abspath(path)).parts[1:] for path in paths]
    telling = [[_ENDINGS.sub("", part) for part in parts if not _PIPELINE_NAMES.fullmatch(part)] for parts in whole]
    single_parts = [list(level) for level in zip(*map(reversed, telling), strict=False)]
    depths = range(1, max(map(len, whole)) + 1)
    tails = [["_".join(parts[-depth:]) for parts in spelling] for spelling in (telling, whole) for depth in depths]
    return next(names for names in single_parts + tails if len(set(names)) == len(paths))


def _union(indexes: Sequence[Any]) -> list[Any]:
    """Return every name once, in the order of first appearance."""
    return [name for name in dict.fromkeys(chain.from_iterable(indexes)) if name is not None]


def _add_apart(joined: dict[str, Any], key: str, values: Mapping[str, Any]) -> None:
    """Keep each sample's value under `KEY-SAMPLE`, where the samples disagree."""
    for sample, value in values.items():
        # A file would read a slash in a key as a folder.
        joined[unused_name(f"{key}-{sample.replace('/', '-')}", joined)] = value


def _by_key(slots: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Turn each sample's entries by key into each key's entries by sample."""
    keys = _union(list(slots.values()))
    return {key: {sample: slot[key] for sample, slot in slots.items() if key in slot} for key in keys}


def _equal(first: Any, second: Any) -> bool:
    """Compare two entries of `uns`, to any depth."""
    if type(first) is not type(second):
        return False
    if isinstance(first, Mapping):
        return first.keys() == second.keys() and all(_equal(first[key], second[key]) for key in first)
    if isinstance(first, pd.DataFrame):
        return first.equals(second)
    first, second = dense(first), dense(second)
    return np.array_equal(first, second, equal_nan=first.dtype.kind == second.dtype.kind == "f")


def _join_uns(slots: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    joined: dict[str, Any] = {}
    for key, values in _by_key(slots).items():
        first, *others = values.values()
        if all(_equal(first, other) for other in others):
            joined[key] = first
        else:
            _add_apart(joined, key, values)
    return joined


def _savable(column: pd.Series) -> pd.Series:
    """Give a column that has gaps, or values of several types, a type that a file can hold."""
    if column.dtype != object:
        return column
    kind = pd.api.types.infer_dtype(column)
    if kind in ("floating", "mixed-integer-float", "empty"):
        return pd.to_numeric(column).astype(float)
    if kind in ("integer", "boolean"):
        return column.convert_dtypes() if column.hasnans else column.infer_objects()
    return column.map(str, na_action="ignore").astype("category")


def _stack_tables(tables: Sequence[pd.DataFrame], index: pd.Index) -> pd.DataFrame:
    columns = {}
    for name in _union([table.columns for table in tables]):
        present = [table[name] for table in tables if name in table]
        if len(present) == len(tables) and all(part.dtype == present[0].dtype for part in present):
            column = pd.concat(present)
        else:
            # As objects, whole numbers and Booleans stay what they are beside gaps.
            parts = [table[name] if name in table else [None] * len(table) for table in tables]
            column = pd.Series(list(chain.from_iterable(parts)), dtype=object)
        columns[name] = _savable(column).array
    return pd.DataFrame(columns, index=index)


def _join_var(tables: Mapping[str, pd.DataFrame], genes: pd.Index) -> pd.DataFrame:
    joined: dict[str, Any] = {}
    for key, columns in _by_key(tables).items():
        stated = pd.concat([column.dropna().astype(object) for column in columns.values()])
        first = stated[~stated.index.duplicated()]
        disputed = stated.index[first.reindex(stated.index).to_numpy() != stated.to_numpy()]
        # Two releases of an annotation differ in a few ids, and the others must still be found under their key.
        if disputed.empty or pd.api.types.infer_dtype(first) == "string":
            joined[key] = first.drop(disputed)
        if not disputed.empty:
            _add_apart(joined, key, columns)
    return pd.DataFrame({key: _savable(column.astype(object).reindex(genes)) for key, column in joined.items()}, genes)


def _stack(parts: Mapping[str, Any], sizes: Mapping[str, int], columns: Mapping[str, NDArray], width: int) -> Any:
    """Stack the samples' matrices, with empty rows for a sample that has none."""
    if not parts:
        return None
    is_whole = (name in parts and np.array_equal(columns[name], np.arange(width)) for name in sizes)
    if all(is_whole) and all(isinstance(part, np.ndarray) for part in parts.values()):
        return np.concatenate(list(parts.values()))  # Copy numbers have few zeros, and would grow if they were sparse.
    filled = [parts[name] if name in parts else sparse.csr_matrix((n, 0), dtype=bool) for name, n in sizes.items()]
    return StackedRows(filled, [columns.get(name, np.arange(0)) for name in sizes], width)


def _gaps(n_rows: int, like: Any) -> NDArray[Any]:
    """Return rows of missing values that suit an array."""
    shape = (n_rows, *like.shape[1:])
    if like.dtype.kind in "OUST":
        return np.full(shape, "", object)
    return np.full(shape, np.nan, np.result_type(like.dtype, np.float32))


def _spread(value: Any, rows: NDArray[np.intp], index: pd.Index) -> Any:
    """Put an entry of `obsm` or `varm` at its `rows` among all, with gaps elsewhere."""
    if isinstance(value, pd.DataFrame):
        return value.set_axis(rows).astype(object).reindex(range(len(index))).apply(_savable).set_axis(index)
    if hasattr(value, "format"):
        entries = sparse.coo_matrix(value[:])
        return sparse.csr_matrix((entries.data, (rows[entries.row], entries.col)), (len(index), value.shape[1]))
    spread = _gaps(len(index), like=value)
    spread[rows] = dense(value)
    return spread


def _join_obsm(slots: Mapping[str, Any], rows: Mapping[str, NDArray[np.intp]], cells: pd.Index) -> dict[str, Any]:
    sizes = {name: len(places) for name, places in rows.items()}
    joined: dict[str, Any] = {}
    for key, values in _by_key(slots).items():
        first = next(iter(values.values()))
        same_shape = len({value.shape[1:] for value in values.values()}) == 1
        n_tables = sum(isinstance(value, pd.DataFrame) for value in values.values())
        if n_tables == len(values):
            tables = [values.get(name, pd.DataFrame(index=range(size))) for name, size in sizes.items()]
            joined[key] = _stack_tables(tables, cells)
        elif n_tables or not same_shape:
            _add_apart(joined, key, {name: _spread(value, rows[name], cells) for name, value in values.items()})
        elif any(hasattr(value, "format") for value in values.values()):
            joined[key] = _stack(values, sizes, dict.fromkeys(values, np.arange(first.shape[1])), first.shape[1])
        else:
            blocks = [dense(values[name]) if name in values else _gaps(size, first) for name, size in sizes.items()]
            joined[key] = np.concatenate(blocks)
    return joined


def _join_cells(samples: Mapping[str, AnnData | MuData], obsm: Mapping[str, Any]) -> dict[str, Any]:
    """Join the slots that follow the cells, and `uns`. Each cell's name gets its sample's at the end."""
    cells = pd.Index([f"{cell}-{name}" for name, data in samples.items() for cell in data.obs_names])
    sizes = {name: data.n_obs for name, data in samples.items()}
    rows = dict(zip(samples, np.split(np.arange(len(cells)), np.cumsum(list(sizes.values()))), strict=False))
    graphs = _by_key({name: data.obsp for name, data in samples.items()})
    return {
        "obs": _stack_tables([data.obs for data in samples.values()], cells),
        "obsm": _join_obsm(obsm, rows, cells),
        "obsp": {key: _stack(parts, sizes, rows, len(cells)) for key, parts in graphs.items()},
        "uns": _join_uns({name: data.uns for name, data in samples.items()}),
    }


def _join_features(parts: Mapping[str, Any], sizes: Mapping[str, int]) -> tuple[dict[str, Any], dict[str, NDArray]]:
    """Join `X`, `var` and `varm` of AnnData or of their `raw`, and return each sample's columns among all."""
    tables = {name: part.var.set_axis(make_index_unique(part.var_names)) for name, part in parts.items()}
    genes = pd.Index(_union([table.index for table in tables.values()]))
    columns = {name: genes.get_indexer(table.index) for name, table in tables.items()}
    varm: dict[str, Any] = {}
    for key, values in _by_key({name: part.varm for name, part in parts.items()}).items():
        _add_apart(varm, key, {name: _spread(value, columns[name], genes) for name, value in values.items()})
    matrices = {name: part.X for name, part in parts.items() if part.X is not None}
    return {"X": _stack(matrices, sizes, columns, len(genes)), "var": _join_var(tables, genes), "varm": varm}, columns


def _join_anndata(samples: Mapping[str, AnnData]) -> AnnData:
    sizes = {name: adata.n_obs for name, adata in samples.items()}
    slots, columns = _join_features(samples, sizes)
    n_genes = len(slots["var"])
    layers = _by_key({name: adata.layers for name, adata in samples.items()})
    slots["layers"] = {key: _stack(parts, sizes, columns, n_genes) for key, parts in layers.items()}
    slots["varp"] = {}
    for key, graphs in _by_key({name: adata.varp for name, adata in samples.items()}).items():
        for name, graph in graphs.items():
            entries = sparse.coo_matrix(graph[:])
            places = (columns[name][entries.row], columns[name][entries.col])
            _add_apart(slots["varp"], key, {name: sparse.csr_matrix((entries.data, places), (n_genes, n_genes))})
    if raws := {name: adata.raw for name, adata in samples.items() if adata.raw is not None}:
        slots["raw"] = _join_features(raws, sizes)[0]
    return AnnData(**slots, **_join_cells(samples, {name: adata.obsm for name, adata in samples.items()}))


def _own(slot: Any, mdata: MuData) -> dict[str, Any]:
    """Return a MuData's own entries, without those that it derives from its modalities."""
    return {key: value for key, value in slot.items() if key.partition(":")[0] not in mdata.mod}


def _join_mudata(samples: Mapping[str, MuData]) -> MuData:
    parts = _by_key({name: mdata.mod for name, mdata in samples.items()})
    joined = new_mudata({mod: _join_anndata(adatas) for mod, adatas in parts.items()})
    slots = _join_cells(samples, {name: _own(mdata.obsm, mdata) for name, mdata in samples.items()})
    if not slots["obs"].index.is_unique:
        raise ValueError("Cell names repeat within a MuData. Call `obs_names_make_unique()` on it first.")
    order = slots["obs"].index.get_indexer(joined.obs_names)
    for key, column in _own(slots["obs"], joined).items():
        joined.obs[key] = column.array[order]
    for key, value in slots["obsm"].items():
        joined.obsm[key] = value.iloc[order] if isinstance(value, pd.DataFrame) else value[:][order]
    for key, graph in slots["obsp"].items():
        joined.obsp[key] = graph[:][order][:, order]
    joined.uns.update(slots["uns"])
    for name, mdata in samples.items():
        features = {"varm": _own(mdata.varm, mdata), "varp": dict(mdata.varp)}
        joined.uns[unused_name(f"features-{name}", joined.uns)] = features | {"var": mdata.var.apply(_savable)}
    return joined


def join_samples(samples: Mapping[str, AnnData | MuData], mod: str) -> AnnData | MuData:
    """Join samples on all their features, with zeros where one was not measured. Matrices stay where they are.

    If any sample is a MuData, the others count as its modality `mod`.
    """
    if all(isinstance(data, AnnData) for data in samples.values()):
        return _join_anndata(samples)
    wrapped = {name: data if isinstance(data, MuData) else new_mudata({mod: data}) for name, data in samples.items()}
    return _join_mudata(wrapped)
