"""Name the results of scGAL as the slots of an AnnData."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._genome.builds import build_name
from .._genome.profiles import bins_of
from .._models.scgal.calls import Calls
from .copy_numbers import read_copy_numbers
from .fits import Fit, fit_entry
from .modalities import obs_labels
from .scgal_query import AlignedCopies, bin_alignment, missing_share

Slots = dict[str, dict[str, Any]]


def obs_columns(key: str, calls: Calls, clone_names: pd.Categorical, subclone_names: pd.Index) -> dict[str, Any]:
    """Name the calls as columns of `obs`, given each subclone's clone and its own name."""
    return {
        key: clone_names[calls.subclone],
        f"{key}_subclone": pd.Categorical(subclone_names, subclone_names.unique())[calls.subclone],
        f"{key}_confidence": calls.confidence,
        f"{key}_outlier": calls.outlier,
        f"{key}_normal": calls.normal,
    }


def _check_builds(query: AnnData, entry: Mapping[str, Any]) -> None:
    builds = [str(build) for build in (query.uns.get("genome"), entry.get("genome")) if build_name(build)]
    if len(set(map(build_name, builds))) > 1:
        raise ValueError(
            f"The query is on genome {builds[0]!r} and the reference on {builds[1]!r}. Lift the query's bins over, "
            "and set its uns['genome']."
        )


def _commonest_labels(fit: Fit, labels_key: str, clone_of: NDArray[np.intp]) -> pd.Categorical:
    """Return the commonest label of each subclone, or that of its clone if none of its cells has one."""
    labels, subclones = obs_labels(fit.adata, labels_key), obs_labels(fit.adata, f"{fit.key}_subclone", "cc.tl.scgal")
    table = pd.crosstab(subclones, labels, dropna=False).reindex(columns=labels.categories, fill_value=0)
    votes = table.set_axis(table.index.astype(object)).reindex(fit.fine_names(len(clone_of)), fill_value=0).to_numpy()
    if not votes.any():
        raise ValueError(f"No cell of the reference has both a label in obs[{labels_key!r}] and a fitted subclone.")
    votes = np.where(votes.any(axis=1, keepdims=True), votes, (clone_of[:, None] == clone_of) @ votes)
    return pd.Categorical.from_codes(np.where(votes.any(axis=1), votes.argmax(axis=1), -1), labels.categories)


def mapping_slots(
    query: AnnData, fit: Fit, *, labels_key: str | None, layer: str | None, use_raw: bool, device: str, seed: int
) -> Slots:
    """Return what `tl.map_query` stores on the query, using only the reference's `uns[key]` and `obs`."""
    from .._models.runtime import resolve_device
    from .._models.scgal.model import ScgalModel, predict

    key, where = fit.key, resolve_device(device)
    copies = read_copy_numbers(query, layer, use_raw)
    _check_builds(query, fit.entry)
    model = fit.model(ScgalModel)
    bins, subclones = bins_of(model.bins.set_index("name")), model.clones.subclones
    labels = None if labels_key is None else _commonest_labels(fit, labels_key, subclones.clone_of)
    aligned = AlignedCopies(copies, bin_alignment(bins_of(copies.var), bins))
    missing = missing_share(aligned, subclones.characters.windows, bins.index)

    latent, calls, novel = predict(model, aligned, bins, where, seed)
    obs = obs_columns(key, calls, fit.coarse_names(subclones.clone_of), fit.fine_names(len(subclones)))
    obs[f"{key}_novel"] = novel
    if labels is not None:
        obs[str(labels_key)] = labels[calls.subclone]
    entry = fit_entry("map_query", {"layer": layer, "use_raw": use_raw, "seed": seed}, missing_share=missing)
    return {"obs": obs, "obsm": {f"X_{key}": latent}, "uns": {f"{key}_mapping": entry}}
