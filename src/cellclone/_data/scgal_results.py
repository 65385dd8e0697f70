"""Name the results of scGAL as the slots of an AnnData."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._arrays.labels import number_by_size
from .._genome.builds import builds_agree
from .._models.hierarchy import cut
from .._models.runtime import resolve_device
from .._models.scgal.genomes import INLIER, REASONS
from .._models.scgal.model import CloneCalls, FittedClones, ScgalModel, confidence_in, predict
from .clone_trees import clone_events
from .clones import fitted_copy_numbers
from .copy_numbers import CopyNumbers, read_copy_numbers
from .fits import Fit, fit_entry
from .modalities import obs_labels
from .results import string_labels
from .scgal_input import aligned_tracks, missing_share

Slots = dict[str, dict[str, Any]]


def _obs_columns(key: str, calls: CloneCalls, clone_names: pd.Categorical, subclone_names: pd.Index) -> dict[str, Any]:
    """Name the calls as columns of `obs`, given each subclone's clone and its own name."""
    return {
        key: clone_names[calls.subclone],
        f"{key}_subclone": pd.Categorical(subclone_names, subclone_names.unique())[calls.subclone],
        f"{key}_confidence": calls.confidence,
        f"{key}_outlier": calls.reason != INLIER,
        f"{key}_outlier_reason": pd.Categorical.from_codes(calls.reason, list(REASONS)),
        f"{key}_normal": calls.normal,
    }


def fit_slots(
    dna: AnnData, copies: CopyNumbers, fitted: FittedClones, key: str, params: Mapping[str, Any], mask: pd.Series | None
) -> Slots:
    """Return what `tl.scgal` stores."""
    calls, clone_of = fitted.calls, fitted.model.clones.clone_of
    inliers = string_labels(np.where(calls.reason == INLIER, clone_of[calls.subclone], -1), clone_of.max() + 1)
    reports = {"hierarchy": fitted.linkage, "bic": fitted.bic, "history": fitted.history}
    reports |= {"genome": dna.uns.get("genome"), "events": clone_events(dna, copies, inliers)}
    if (support := fitted.rna_support) is not None:
        names = {column: string_labels(support[column].to_numpy(), len(support)) for column in ("clone", "relative")}
        reports["rna_support"] = support.assign(**names)
    return {
        "obsm": {f"X_{key}": fitted.latent},
        "obs": _obs_columns(key, calls, string_labels(clone_of), pd.RangeIndex(len(clone_of)).astype(str)),
        "uns": {key: fit_entry("scgal", params, fitted.model, mask=mask, **reports)},
    }


def mapping_slots(query: AnnData, fit: Fit, *, layer: str | None, use_raw: bool, device: str, seed: int) -> Slots:
    """Return what `tl.map_query` stores on the query, using only the reference's `uns[key]` and `obs`."""
    key, where = fit.key, resolve_device(device)
    copies = read_copy_numbers(query, layer, use_raw)
    if not builds_agree(ours := query.uns.get("genome"), theirs := fit.entry.get("genome")):
        raise ValueError(
            f"The query is on genome {ours!r} and the reference on {theirs!r}. Lift the query's bins over, and set "
            "its uns['genome']."
        )
    model = fit.model(ScgalModel)
    clone_of = model.clones.clone_of
    tracks = aligned_tracks(query, copies, layer, model.bins.table())
    missing = missing_share(tracks[0], model.clones.features.sites.windows, copies.var.index, model.bins.names)

    latent, calls, novel = predict(model, tracks, where, seed)
    obs = _obs_columns(key, calls, fit.coarse_names(clone_of), fit.fine_names(len(clone_of)))
    obs[f"{key}_novel"] = novel
    entry = fit_entry("map_query", {"layer": layer, "use_raw": use_raw, "seed": seed}, missing_share=missing)
    return {"obs": obs, "obsm": {f"X_{key}": latent}, "uns": {f"{key}_mapping": entry}}


def _cells_subclones(fit: Fit, n_subclones: int) -> NDArray[np.intp]:
    names = fit.fine_names(n_subclones)
    labels = obs_labels(fit.adata, f"{fit.key}_subclone", "cc.tl.scgal")
    if not names.is_unique or not labels.categories.isin(names).all():
        raise ValueError(
            f"The labels in obs['{fit.key}_subclone'] were merged or edited, so they no longer name the leaves of the "
            "hierarchy. Run `cc.tl.scgal` with `n_clones=` instead."
        )
    return np.append(names.get_indexer(labels.categories), -1)[labels.codes]


def recut_slots(fit: Fit, n_clusters: int) -> Slots:
    """Return what `tl.recut` stores. Each cell keeps its subclone and its flags.

    The confidence and the events are computed anew from the copy numbers. Without those, no stale ones are kept.
    """
    adata, key, model = fit.adata, fit.key, fit.model(ScgalModel)
    n_subclones = len(model.clones)
    if n_clusters > n_subclones:
        raise ValueError(
            f"`n_clusters` is {n_clusters}, but the hierarchy has only {n_subclones} subclones. Ask for fewer, or run "
            "`cc.tl.scgal` with `n_clones=`, which divides them further."
        )
    subclone = _cells_subclones(fit, n_subclones)
    clone_of = cut(np.asarray(fit.entry["hierarchy"], np.float64), n_clusters)
    # Each subclone is counted once besides, since its cells may all have been removed.
    clone_of = number_by_size(np.append(clone_of, clone_of[subclone[subclone >= 0]]))[:n_subclones]
    model = replace(model, clones=replace(model.clones, clone_of=clone_of))
    clones = np.append(clone_of, -1)[subclone]

    confidence, events = np.full(adata.n_obs, np.nan, np.float32), fit.entry["events"].iloc[:0]
    if adata.n_vars and (adata.X is not None or fit.params.get("layer") in adata.layers):
        copies = fitted_copy_numbers(adata, key)
        tracks = aligned_tracks(adata, copies, fit.params.get("layer"), model.bins.table())
        confidence = confidence_in(model, tracks, clones, resolve_device("cpu")) * ~fit.outliers
        events = clone_events(adata, copies, string_labels(np.where(fit.outliers, -1, clones), n_clusters))
    entry = fit.updated(model, events=events, params={**fit.params, "n_clones": n_clusters})
    entry.pop("rna_support", None)  # It describes the former clones.
    return {"obs": {key: string_labels(clones, n_clusters), f"{key}_confidence": confidence}, "uns": {key: entry}}
