"""The one rule for what a call may replace: only what cellclone wrote."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

LEDGER_KEY = "cellclone_fields"
SCALES_KEY = "cellclone_scales"

# `anndata.concat` drops the ledger with the rest of `uns`, and format 1 has none. Results are then known by a pair of
# columns that nothing else would write: (their slot, their names, the other fields of the same call).
_CLUSTERING = ("{}", "X_{}", "{}_outlier", "{}_normal", "{}_novel", "{}_mapping", "{}_markers", "{}_name")
_SIGNATURES = (
    ("obs", ("{}_subtype", "{}_confidence"), _CLUSTERING),
    ("obs", ("{}_subclone", "{}_confidence"), (*_CLUSTERING, "{}_outlier_reason")),
    ("obs", ("{}_clade", "{}_p_normal"), ("{}", "{}_novel", "{}_proba", "{}_likelihood", "{}_dosage", "dna_bin")),
    ("obs", ("{}_malignant", "{}_p_malignant"), ("{}", "X_{}", "{}_confidence")),
    ("obs", ("{}n_breakpoints", "{}missing_share"), ("ploidy",)),
    ("var", ("{}placement", "{}chromosome"), ("start", "end", "dna_bin", "annotate_genes")),
)
# A layer whose scale is on record was written with one of these columns of `var`, or with its namesake.
_COLUMN_OF_LAYER = {"lognorm": "highly_variable", "log2": "informative"}


def _recognised(data: AnnData | MuData) -> set[str]:
    """Return the names of the fields that earlier results are known by, without the ledger."""
    names = {LEDGER_KEY, SCALES_KEY}
    for slot, (first, second), companions in _SIGNATURES:
        columns = [str(column) for column in getattr(data, slot).columns]
        suffix = first.format("")
        for key in (column.removesuffix(suffix) for column in columns if column.endswith(suffix)):
            if second.format(key) in columns:
                names |= {field.format(key) for field in (first, second, *companions)}
    if LEDGER_KEY not in data.uns:
        for layer in data.uns.get(SCALES_KEY, {}).get("layers", {}):
            names |= {layer, _COLUMN_OF_LAYER.get(layer, layer)}
        for key, entry in data.uns.items():
            if isinstance(entry, Mapping) and "labels_column" in entry:
                names.add(entry["labels_column"])
            if isinstance(entry, pd.DataFrame) and {"level", "group", "gene"} <= set(entry.columns):
                names.add(key)
    if isinstance(data, MuData):
        names |= {f"X_{key}_joint" for adata in data.mod.values() for key in _recognised(adata)}
    return names


def foreign_fields(data: AnnData | MuData, **slots: Iterable[str]) -> list[tuple[str, str]]:
    """Return the slot and name of those fields that exist and that cellclone did not write."""
    ledger, recognised = data.uns.get(LEDGER_KEY, {}), _recognised(data)
    return [
        (slot, name)
        for slot, names in slots.items()
        for name in names
        if name in getattr(data, slot) and name not in recognised and name not in list(ledger.get(slot, ()))
    ]


def check_free(data: AnnData | MuData, option: str | None = "key_added", **slots: Iterable[str]) -> None:
    """Refuse to write fields, as in `obs=["key"]`, that hold something of the user's. `option` would rename them."""
    for slot, name in foreign_fields(data, **slots):
        cure = f"Pass another `{option}`, or rename" if option else "Rename"
        raise ValueError(
            f"The data already have {slot}[{name!r}], which cellclone did not write and will not replace. "
            f"{cure} or remove it."
        )


def extended_ledger(data: AnnData | MuData, slots: Mapping[str, Iterable[str]]) -> dict[str, Any]:
    """Return the ledger of the fields that cellclone wrote, with these added."""
    ledger, recognised = dict(data.uns.get(LEDGER_KEY, {})), _recognised(data) - {LEDGER_KEY, SCALES_KEY}
    for slot in ("obs", "var", "obsm", "layers", "uns"):
        present = set() if slot == "layers" and isinstance(data, MuData) else set(getattr(data, slot).keys())
        if names := (present & {*ledger.pop(slot, ()), *recognised}) | set(slots.get(slot, ())):
            ledger[slot] = np.array(sorted(names), dtype=object)
    return ledger
