"""Tell which assays the data hold, and read each as counts."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.abc import CSCDataset, CSRDataset
from mudata import MuData
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from .._arrays.blocks import row_slices
from .._arrays.normalise import detections
from .._arrays.sampling import probe_rows
from .._genome.gene_names import as_texts, find_column
from .._settings import logger
from .expression import LARGEST_LOG, Expression, gene_columns
from .fits import Fit
from .modalities import modality, select_features, select_matrix
from .options import as_list
from .rows import dense, row_major

ASSAYS = ("rna", "protein", "atac")
# What people call these assays, as the name of a modality or in `var["feature_types"]`.
_NAMES = {
    "protein": r"^(?:prot|proteins?|adts?|cite|cite.?seq|antibod.*)$",
    "atac": r"^(?:(?:s[cn])?atac.*|peaks?|tiles?)$",
}
_PEAK_NAME = r"^[\w.]+[:_-]\d{2,}[-_]\d{2,}$"
# Hashtags come as antibodies, but mark samples.
_HASHTAG = r"hashtag|^(?:hto|cmo)(?![a-z])"
_MOST_FEATURES = {"protein": 5000, "atac": 10_000_000}
# A CLR value has lost the count that it is relative to, so this one is assumed.
_TYPICAL_COUNT = 10.0
# Blocks of peaks are sized for cells that have this many open.
_OPEN_PEAKS = 20_000


def assay_columns(var: pd.DataFrame, assay: str) -> NDArray[np.bool_]:
    """Mark the features that `var` gives to this assay, or all of them if it gives it none."""
    if assay == "rna":
        return gene_columns(var)
    own = _typed(var, assay)
    own = own | ~own.any()
    if assay == "protein":
        return own & ~as_texts(var.index).str.contains(_HASHTAG, case=False).to_numpy(bool)
    return own


def _typed(var: pd.DataFrame, assay: str) -> NDArray[np.bool_]:
    kinds = find_column(var, ["feature_types", "feature_type", "modality"])
    return np.full(len(var), kinds is not None and as_texts(kinds).str.contains(_NAMES[assay], case=False), bool)


def assays_in(var: pd.DataFrame, mod: str | None = None) -> list[str]:
    """Name the assays among these features, RNA first: by their types, the modality's name, or names like peaks'."""
    if typed := [assay for assay in _NAMES if (_typed(var, assay) & assay_columns(var, assay)).sum() > 2]:
        has_genes = (gene_columns(var) & ~_typed(var, "protein") & ~_typed(var, "atac")).any()
        return ["rna", *typed] if has_genes else typed
    named = [assay for assay, pattern in _NAMES.items() if re.search(pattern, mod or "", re.IGNORECASE)]
    like_peaks = np.mean(as_texts(var.index[probe_rows(len(var), 1000)]).str.contains(_PEAK_NAME)) > 0.5
    return named or ["atac" if like_peaks else "rna"]


class _Peaks(Expression):
    """Serves whether each peak is open, which is the same for reads, fragments and normalised values."""

    def _scales_by_batch(self) -> list:
        return []  # The scale does not change which peaks are open, so no cells are read to judge it.

    def read(self, rows: slice | NDArray[np.integer]) -> sparse.csr_array:
        return detections(self._stored(rows))


class _Proteins(Expression):
    """Serves antibody counts. CLR or other log values, even negative ones, become the counts that would give them."""

    def __init__(self, adata: AnnData, layer: str | None, use_raw: bool) -> None:
        matrix, self.var = select_matrix(adata, layer, use_raw)
        self.matrix, self.shape = row_major(matrix), matrix.shape
        probe = self._values(probe_rows(self.shape[0], 256))
        self._signed = probe.min() < 0
        self._logs = self._signed or (probe.max() <= LARGEST_LOG and np.any(probe != np.rint(probe)))
        # dsb gives standard deviations of the background, which reach several times further than logs of counts.
        self._unit = max(1, probe.max() / 10) if self._signed else 1

    def _values(self, rows: slice | NDArray[np.integer]) -> NDArray[np.float32]:
        values = dense(self.matrix[rows], np.float32)
        if np.isinf(values).any():
            raise ValueError("The protein matrix has infinite values. Point `layer=` at counts or CLR values.")
        return np.nan_to_num(values)

    def read(self, rows: slice | NDArray[np.integer]) -> sparse.csr_array:
        values = self._values(rows)
        if self._logs:
            logs = (values / np.float32(self._unit)).clip(max=LARGEST_LOG)
            values = _TYPICAL_COUNT * (np.exp(logs) * (values != 0) if self._signed else np.expm1(logs))
        return sparse.csr_array(values.clip(0))


def open_assay(
    adata: AnnData, assay: str, layer: str | None, use_raw: bool, batches: pd.Categorical | None = None
) -> Expression:
    """Serve the matrix of an AnnData as this assay's counts, with the columns of any other assays still in it."""
    if assay == "protein":
        return _Proteins(adata, layer, use_raw)
    return (_Peaks if assay == "atac" else Expression)(adata, layer, use_raw, batches=batches)


class Assay:
    """An assay's features and any others that `mask` marks. `rows` has each cell's row in the `source`, or -1."""

    def __init__(self, name: str, kind: str, source: Expression, rows: NDArray | None, mask: NDArray | None) -> None:
        self.name, self.kind, self.source, self.rows = name, kind, source, rows
        self.columns = np.flatnonzero(assay_columns(source.var, kind) | (False if mask is None else mask))
        self.var, self.mask = source.var.iloc[self.columns], None if mask is None else mask[self.columns]
        self.shape = (source.shape[0] if rows is None else len(rows), len(self.columns))
        if self.shape[1] > (limit := _MOST_FEATURES.get(kind, np.inf)):
            raise ValueError(f"{name!r} has {self.shape[1]:,} features. The limit is {limit:,}, so check `assay`.")
        is_sparse = sparse.issparse(source.matrix) or isinstance(source.matrix, CSRDataset | CSCDataset)
        self.width = min(source.shape[1], _OPEN_PEAKS) if kind == "atac" and is_sparse else source.shape[1]

    def read(self, rows: slice | NDArray[np.integer]) -> sparse.csr_array:
        """Return the counts of a slice of rows, or of rows in rising order."""
        if self.rows is None:
            block = self.source.read(rows)
        else:
            wanted, places = np.unique(np.append(self.rows[rows], -1), return_inverse=True)
            blocks = [sparse.csr_array((1, self.source.shape[1]), dtype=np.float32)]
            blocks += [self.source.read(wanted[1:])] if len(wanted) > 1 else []
            block = sparse.vstack(blocks, format="csr")[places[:-1]]
        return block if self.shape[1] == block.shape[1] else block[:, self.columns]

    def blocks(self) -> Iterator[tuple[slice, sparse.csr_array]]:
        """Yield every block of counts with its place."""
        return ((rows, self.read(rows)) for rows in row_slices(self.shape[0], self.width))


def _rows_in(mdata: MuData, mod: str) -> NDArray[np.intp] | None:
    """Return the row of each of the MuData's cells in a modality, or -1. `None` says that they are the same."""
    names = mdata.mod[mod].obs_names
    if names.equals(mdata.obs_names):
        return None
    if not names.is_unique or not names.isin(mdata.obs_names).all():
        raise ValueError(
            f"The cells of {mod!r} cannot be matched with those of the MuData. Give each cell a name of its own, the "
            "same in every modality, and call `mdata.update()`."
        )
    return names.get_indexer(mdata.obs_names)


def _where_found(option: Any, found: list[bool]) -> list[Any]:
    """Give an option to the modalities that have what it names. If none has, all get it, so that it is refused."""
    return [option if has or not any(found) else None for has in found]


def open_assays(
    data: AnnData | MuData,
    mod: str | Sequence[str] | None,
    assay: str | Sequence[str],
    layer: str | None,
    use_raw: bool,
    batches: pd.Categorical | None = None,
    mask_var: str | ArrayLike | None = None,
) -> list[Assay]:
    """Open the assays that `mod` and `assay` name, RNA first. The other options apply where they exist."""
    if (is_joint := not isinstance(mod, str | None)) and not isinstance(data, MuData):
        raise TypeError("A list in `mod` needs a MuData. To join the assays of one matrix, give the list to `assay`.")
    if is_joint and not isinstance(mask_var, str | None) and len(as_list(mod)) > 1:
        raise TypeError("An array in `mask_var` fits one modality only. Put it in that `var`, and name the column.")
    mods: list = as_list(mod) if is_joint else [mod if isinstance(data, MuData) else None] * len(as_list(assay))
    kinds = as_list(assay) * (len(mods) if as_list(assay) == ["auto"] else 1)
    if not kinds or set(kinds) - {"auto", *ASSAYS} or len(kinds) != len(mods):
        raise ValueError(f"`assay` must be 'auto', one of {ASSAYS}, or a list with one for each `mod`, not {assay!r}.")
    if len(set(mods if is_joint else kinds)) < len(mods):
        raise ValueError(f"`mod={mod!r}` and `assay={assay!r}` name something twice. Name each assay once.")
    parts, opened = [modality(data, name) for name in mods], []
    layers = _where_found(layer, [layer in part.layers for part in parts])
    raws = _where_found(use_raw, [part.raw is not None for part in parts])
    tables = [select_matrix(*matrix)[1] for matrix in zip(parts, layers, raws, strict=True)]
    masks = _where_found(mask_var, [isinstance(mask_var, str) and mask_var in var for var in tables])
    for name, kind, part, own_layer, raw, var, own in zip(mods, kinds, parts, layers, raws, tables, masks, strict=True):
        kind, mask = assays_in(var, name)[0] if kind == "auto" else kind, select_features(var, own)
        if len(mods) > 1 and not is_joint and kind not in assays_in(var):
            raise ValueError(f"var['feature_types'] marks no {kind} features. Leave it out of `assay`.")
        mask = mask & assay_columns(var, kind) if len(mods) > 1 and mask is not None else mask
        rows = _rows_in(data, name) if is_joint else None
        groups = batches if rows is None or batches is None else batches[data.obs_names.get_indexer(part.obs_names)]
        opened.append(
            Assay(name if is_joint else kind, kind, open_assay(part, kind, own_layer, raw, groups), rows, mask)
        )
        logger.info("Reading %s as the assay %r.", "the data" if name is None else f"the modality {name!r}", kind)
    return sorted(opened, key=lambda part: ASSAYS.index(part.kind))


def fitted_assays(data: AnnData | MuData, fit: Fit, mod: str | None, layer: str | None, use_raw: bool) -> list[Assay]:
    """Open what a fit read, or only the modality `mod`, or another matrix of the same assays."""
    kinds = [str(kind) for kind in fit.params.get("assay", ["auto"])]
    if not isinstance(fit.adata, MuData):
        return open_assays(data, mod, kinds, *fit.matrix(layer, use_raw))
    fitted = dict(zip(fit.params["mod"], kinds, strict=True))
    mods = [name for name in fitted if name in data.mod] if mod is None else [mod]
    if layer is None and not use_raw:
        parts, layer = [modality(data, name) for name in mods], fit.params.get("layer")
        layer = layer if any(layer in part.layers for part in parts) else None
        use_raw = bool(fit.params.get("use_raw")) and any(part.raw is not None for part in parts)
    kinds = [fitted.get(name, "auto") for name in mods]
    return open_assays(data, mods, kinds, None if layer == "X" else layer, use_raw)
