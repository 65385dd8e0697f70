"""Write results to AnnData and MuData."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from numpy.typing import NDArray

from .._settings import logger
from .modalities import holder, modality
from .ownership import LEDGER_KEY, SCALES_KEY, check_free, extended_ledger, foreign_fields


def seed_from(rng: int | np.random.Generator | None) -> int:
    """Draw the one seed from which all of a call's randomness follows."""
    if isinstance(rng, int) and rng < 0:
        raise ValueError(f"`rng` must be a seed of 0 or more, or a generator, not {rng}.")
    return int(np.random.default_rng(rng).integers(2**31 - 1))


def string_labels(codes: NDArray[np.integer], n_labels: int | None = None) -> pd.Categorical:
    """Turn codes into the categories "0", "1", ...; -1 becomes a missing label."""
    count = int(codes.max()) + 1 if n_labels is None else n_labels
    return pd.Categorical.from_codes(codes, [str(code) for code in range(count)])


def check_writable(adata: AnnData, copy: bool = False) -> None:
    """Refuse data that could not take results, or be copied to take them."""
    if adata.isbacked and adata.is_view:
        raise ValueError("Results cannot be stored on a view of a backed file. Call `.to_memory()` on it first.")
    if adata.isbacked and copy:
        raise ValueError("A backed file cannot be copied. Leave `copy` out; the results stay in memory.")


def store(data: AnnData | MuData, mod: str | None, **slots: Mapping[str, Any]) -> None:
    """Write all of a call's results at once, as in `store(data, "dna", obs={"key": labels}, uns={"key": info})`.

    Values align by position. On a MuData, `obs` columns also go to `data.obs["mod:key"]`, and with `mod=None` the
    results go to the MuData itself. Nothing is written if a field is the user's; a call that takes long asks
    `check_free` before it starts.
    """
    adata = holder(data, mod)
    check_writable(adata)
    check_free(adata, None, **slots)
    ledger = extended_ledger(adata, slots)
    write_slots(data, mod, {**slots, "uns": {**slots.get("uns", {}), LEDGER_KEY: ledger}})
    places = ", ".join(f"{slot}[{key!r}]" for slot, values in slots.items() for key in values)
    logger.info("Stored %s%s.", places, "" if adata is data else f" in modality {mod!r}")


def write_slots(data: AnnData | MuData, mod: str | None, slots: Mapping[str, Mapping[str, Any]]) -> None:
    """Write fields as `store` does, whoever they belong to."""
    adata = holder(data, mod)
    in_modality = adata is not data
    if in_modality and data.is_view:
        # Writing to `obs` makes a view actual, which replaces its modalities with copies.
        for key in slots.get("obs", ()):
            data.obs[f"{mod}:{key}"] = np.nan
        adata = modality(data, mod)
    for slot, values in slots.items():
        for key, value in values.items():
            getattr(adata, slot)[key] = value.array if isinstance(value, pd.Series) else value
    for key in slots.get("obs", ()):
        if f"{key}_colors" in adata.uns and f"{key}_colors" not in slots.get("uns", ()):
            del adata.uns[f"{key}_colors"]  # They belong to the labels that were replaced.
        if in_modality:
            data.obs[f"{mod}:{key}"] = _global_column(data, adata, str(mod), key)
            data.uns.pop(f"{mod}:{key}_colors", None)


def store_coordinates(data: AnnData | MuData, mod: str, var: Mapping[str, Any], uns: Mapping[str, Any]) -> None:
    """Store coordinates, which every later call finds by their fixed names. The user's own move to `original_...`."""
    adata = modality(data, mod)
    check_writable(adata)
    fixed = {"var": ("chromosome", "start", "end"), "uns": ("genome",)}
    slots: dict[str, dict[str, Any]] = {"var": dict(var), "uns": dict(uns)}
    for slot, name in foreign_fields(adata, **fixed):
        former = getattr(adata, slot)[name]
        if not np.array_equal(*(pd.Series(values).astype(str) for values in (former, slots[slot][name]))):
            slots[slot][f"original_{name}"] = former
    check_free(adata, None, **{slot: set(slots[slot]) - set(fixed[slot]) for slot in slots})
    slots["uns"][LEDGER_KEY] = extended_ledger(adata, slots)
    write_slots(data, mod, slots)


def _global_column(mdata: MuData, adata: AnnData, mod: str, key: str) -> Any:
    """Align a modality's column with the cells of the whole MuData."""
    column = adata.obs[key]
    values = column.array if column.dtype != bool else pd.array(column, dtype="boolean")
    if adata.obs_names.is_unique:
        positions = adata.obs_names.get_indexer(mdata.obs_names)
    else:
        mdata.update()
        positions = np.asarray(mdata.obsmap[mod]).ravel().astype(np.intp) - 1
    aligned = values.take(positions, allow_fill=True)
    return aligned.to_numpy() if isinstance(aligned, pd.arrays.NumpyExtensionArray) else aligned


def recorded_scale(adata: AnnData, layer: str | None) -> str | None:
    """Return the scale that a reader or a `pp` function recorded for `X` or a layer."""
    scales = adata.uns.get(SCALES_KEY, {})
    return scales.get("X") if layer is None else scales.get("layers", {}).get(layer)


def scale_record(adata: AnnData, layer: str | None, scale: str) -> dict[str, Any]:
    """Return the `uns` entry that adds this matrix's scale to the record."""
    scales = dict(adata.uns.get(SCALES_KEY, {}))
    if layer is None:
        return {SCALES_KEY: scales | {"X": scale}}
    return {SCALES_KEY: scales | {"layers": dict(scales.get("layers", {})) | {layer: scale}}}
