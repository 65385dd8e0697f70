"""Read a column of labels as it is now, and refuse labels that were derived from clones that no longer exist."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from numpy.typing import NDArray

from .fits import Fit, fit_behind
from .modalities import holder, obs_labels


class LabelColumn(NamedTuple):
    """A column of `obs`, in the modality `mod` or else in the object itself."""

    mod: str | None
    column: str


def locate_labels(data: AnnData | MuData, key: str, mod: str | None) -> list[LabelColumn]:
    """Find the column `key`, passing over those that were assigned from it. An absent "dacal" gives way to "scgal"."""
    parts: dict[str | None, AnnData] = {mod: holder(data, mod)}
    if isinstance(data, MuData) and mod is None:
        parts = {**data.mod, None: data}
    for column in [key, "scgal"] if key == "dacal" else [key]:
        if mod is None and isinstance(data, MuData) and column in data.obs and fit_behind(data, column).method:
            return [LabelColumn(None, column)]  # A modality's own fit of that name has other labels.
        found = [name for name, part in parts.items() if column in part.obs]
        sources = [name for name in found if source_of(fit_behind(parts[name], column)) is None]
        if found:
            return [LabelColumn(name, column) for name in sources or found]
    raise KeyError(
        f"There is no column {key!r} in `obs`. Run `cc.tl.dacal` or `cc.tl.scgal` first, or set `key` to one of "
        f"{list(holder(data, mod).obs)}."
    )


def read_labels(data: AnnData | MuData, mod: str | None, column: str, made_by: str | None = None) -> pd.Categorical:
    """Read `obs[column]` with its fit's outliers missing. `made_by` is the call that writes the column."""
    adata = holder(data, mod)
    labels, fit = obs_labels(adata, column, made_by), fit_behind(adata, column)
    check_current(data, fit)
    labels = pd.Categorical.from_codes(np.where(fit.outliers, -1, labels.codes), labels.categories)
    labels = labels.remove_unused_categories()
    if not len(labels.categories):
        raise ValueError(f"No cell has a label in obs[{column!r}]: every one is missing or flagged as an outlier.")
    return labels


def _cell_ids(adata: AnnData) -> NDArray[np.uint64]:
    return pd.util.hash_array(adata.obs_names.to_numpy(object), categorize=False)


def derivation(mdata: MuData, mod: str, column: str) -> dict[str, Any]:
    """Describe the labels that a result is derived from, to be stored as its `derived_from`."""
    labels = obs_labels(mdata.mod[mod], column)
    cells = _cell_ids(mdata.mod[mod])
    return {"mod": mod, "column": column, "cells": cells, "codes": labels.codes, "names": labels.categories}


def source_of(fit: Fit) -> tuple[str, str] | None:
    """Return the modality and the column of the labels that a fit was derived from."""
    if "derived_from" in fit.entry:
        return fit.entry["derived_from"]["mod"], fit.entry["derived_from"]["column"]
    return ("dna", fit.params["clone_key"]) if "clone_key" in fit.params else None


def _source_changed(source: AnnData, column: str, fit: Fit) -> bool:
    """Tell whether a clone was renamed, merged or split. Cells may have been removed, or a few moved by hand."""
    labels = obs_labels(source, column)
    record = fit.entry.get("derived_from")
    if record is not None:
        then = pd.Series(pd.Categorical.from_codes(record["codes"], record["names"]), record["cells"], dtype=object)
        then = then[~then.index.duplicated(keep=False)].reindex(_cell_ids(source))
        table = pd.crosstab(then.to_numpy(), np.asarray(labels, dtype=object))
        if table.size:
            return bool((table.idxmax(axis=1) != table.index).any() or not table.columns.isin(record["names"]).all())
    return not obs_labels(fit.adata, fit.key).categories.isin(labels.categories).all()


def check_current(data: AnnData | MuData, fit: Fit) -> None:
    """Refuse a fit that was derived from labels of another modality, if these have changed since."""
    mod, column = source_of(fit) or (None, "")
    if not isinstance(data, MuData) or mod not in data.mod or column not in data.mod[mod].obs:
        return
    if fit.key not in fit.adata.obs:
        return
    # Names that the fit did not give are the user's own, and say nothing about the former clones.
    given = fit.entry.get("derived_from", {}).get("names")
    if given is not None and not obs_labels(fit.adata, fit.key).categories.isin(given).all():
        return
    if _source_changed(data.mod[mod], column, fit):
        raise ValueError(
            f"The labels in obs[{fit.key!r}] name clones of the modality {mod!r} that have since been fitted again, "
            f"cut or renamed. Run `cc.tl.{fit.method}` again. To rename clones in both modalities, use `cc.tl.relabel`."
        )


def labels_holder(data: AnnData | MuData, key: str, mod: str | None) -> str | None:
    """Name the modality whose `obs[key]` describes the cells of `mod`, or `None` for a joint fit or an AnnData."""
    if not isinstance(data, MuData):
        return None
    if mod is not None and key in holder(data, mod).obs:
        return mod
    if key in data.obs and fit_behind(data, key).method:
        return None
    return mod or ("rna" if "rna" in data.mod else locate_labels(data, key, None)[0].mod)
