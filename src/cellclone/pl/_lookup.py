"""Find the modality that holds what a plot shows."""

from collections.abc import Callable

import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._data.clones import normal_clones
from .._data.fits import Fit, read_fit, stored_fits
from .._data.modalities import modality

UNLABELLED = "(no label)"
MAKERS = {
    "scgal": "cc.tl.scgal",
    "scgal_subclone": "cc.tl.scgal",
    "scgal_clade": "cc.tl.assign_clones",
    "scgal_joint": "cc.tl.assign_clones",
    "rna_clone": "cc.tl.infer_clones",
    "dacal": "cc.tl.dacal",
    "dacal_subtype": "cc.tl.dacal",
}
"""The call that writes each default key, for the error when it is missing."""


def clone_caption(name: str, normal: bool) -> str:
    """Say of a clone of normal cells that it is one."""
    return f"{name}, normal" if normal and name.lower() != "normal" else name


def clone_captions(adata: AnnData, key: str, labels: pd.Categorical) -> dict[str, str]:
    """Return the caption of each of the `labels`, which are those of `obs[key]`."""
    normal = normal_clones(adata, key, labels)
    return {name: clone_caption(name, flag) for name, flag in zip(labels.categories, normal, strict=True)}


def find_modality(
    data: AnnData | MuData, mod: str | None, holds: Callable[[AnnData], bool]
) -> tuple[AnnData, str | None]:
    """Return the named modality, or else the first that `holds` the input, with its name.

    A MuData with a joint fit of its own comes before its modalities.

    If none does, the first is returned, so that the caller's own check says what is missing.
    """
    if mod is None and isinstance(data, MuData):
        if stored_fits(data) and holds(data):
            return data, None
        mod = max(data.mod, key=lambda name: holds(data.mod[name]))
    return modality(data, mod), mod


def model_key(data: AnnData | MuData, key: str | None, mod: str | None) -> str:
    """Return `key`, or else the default key of the one method that has been run."""
    if key is not None:
        return key
    holders = [data, *data.mod.values()] if isinstance(data, MuData) and mod is None else [modality(data, mod)]
    found = [name for name in ("scgal", "dacal") if any(f"X_{name}" in a.obsm or name in a.uns for a in holders)]
    if not found and any("X_rna_clone" in adata.obsm for adata in holders):
        return "rna_clone"
    if not found:
        raise KeyError("There is no result to plot. Run `cc.tl.scgal` or `cc.tl.dacal` first, or set `key`.")
    if len(found) > 1:
        raise ValueError(f"Both methods have been run. Set `key` to one of {found}.")
    return found[0]


def find_fit(data: AnnData | MuData, key: str | None, mod: str | None) -> tuple[Fit, str | None]:
    """Return a fit of either method, and the name of its modality."""
    key = model_key(data, key, mod)
    adata, mod = find_modality(data, mod, lambda adata: f"X_{key}" in adata.obsm and key in adata.uns)
    return read_fit(adata, key, ("scgal", "dacal")), mod
