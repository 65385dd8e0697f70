"""Name DACAL's results as the slots of an AnnData."""

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from natsort import natsorted
from numpy.typing import NDArray

from .._models.dacal.config import Config
from .._models.dacal.counts import Design, Selection, panel_of
from .._models.dacal.fitted import TypeModel
from .._models.dacal.model import Prediction, fit, recut
from .._models.runtime import resolve_device
from .assays import Assay
from .batches import combined_batches, read_batches
from .fits import Fit, fit_behind, fit_entry
from .modalities import obs_column, obs_labels
from .rows import dense

Slots = dict[str, dict[str, Any]]

_FEWEST_CELLS = 10


def stored_embedding(fit: Fit, model: TypeModel) -> NDArray[np.float32]:
    """Return the embedding that belongs to a model. It is NaN for the cells that `restrict_to` left out."""
    embedding = fit.adata.obsm.get(f"X_{fit.key}")
    if embedding is None or embedding.shape[1:] != (len(model.encoder.linear),):
        raise KeyError(f"obsm['X_{fit.key}'] is missing or is not from uns[{fit.key!r}]. Run `cc.tl.dacal` again.")
    return dense(embedding, np.float32)


def obs_columns(key: str, prediction: Prediction, types: pd.Categorical, subtypes: pd.Index) -> dict[str, Any]:
    """Return the columns of a prediction. `types` and `subtypes` hold the names for each of the model's subtypes."""
    return {
        key: types[prediction.subtypes],
        f"{key}_subtype": pd.Categorical(subtypes, subtypes.unique())[prediction.subtypes],
        f"{key}_confidence": prediction.confidence,
        f"{key}_outlier": prediction.outliers,
    }


def _names(model: TypeModel, params: Mapping[str, Any]) -> tuple[pd.Categorical, pd.Index]:
    """Name each subtype's type by its number, and the subtype by its place within that type."""
    parents, restricted = model.classifier.type_of_subtype, params.get("restrict_labels")
    prefix = "" if restricted is None else f"{'-'.join(restricted)},"
    types = pd.Categorical.from_codes(parents, [f"{prefix}{number}" for number in range(parents.max() + 1)])
    places = pd.Series(parents).groupby(parents).cumcount()
    return types, pd.Index([f"{name}.{place}" for name, place in zip(types, places, strict=True)])


def _among_all(values: Any, rows: NDArray[np.intp], others: Any) -> Any:
    """Return `others`, which has a value for every cell, with `values` at `rows`."""
    if not isinstance(values, pd.Categorical):
        others = np.array(others)
        others[rows] = values
        return others
    labels = np.array(others, dtype=object)
    labels[rows] = np.asarray(values)
    return pd.Categorical(labels, natsorted({*values.categories, *others.categories})).remove_unused_categories()


def _saveable(names: pd.Index) -> pd.Index:
    """Return batch names that `.h5ad` and zarr files can hold as columns: no path, and nothing that they reserve."""
    plain = [re.sub(r"[/\\\0]", "-", name) for name in names]
    plain = [f"batch '{name}'" if re.match(r"$|\.|__|_index$|zarr\.json$", name) else name for name in plain]
    return pd.Index(plain if len(set(plain)) == len(plain) else [f"{name} ({code})" for code, name in enumerate(plain)])


def _composition(types: pd.Categorical, batches: pd.Categorical, outliers: NDArray[np.bool_]) -> pd.DataFrame:
    table = np.zeros((len(types.categories), len(batches.categories)), np.int64)
    np.add.at(table, (types.codes[~outliers], batches.codes[~outliers]), 1)
    return pd.DataFrame(table, types.categories, _saveable(batches.categories))


def _reports(model: TypeModel, obs: Mapping[str, Any], key: str, names: pd.Index, batches: pd.Categorical) -> dict:
    composition = _composition(obs[key], batches, obs[f"{key}_outlier"])
    return {"hierarchy": model.classifier.hierarchy(), "composition": composition, "fine_names": names}


def fit_slots(
    adata: AnnData,
    key: str,
    assays: Sequence[Assay],
    design: Design,
    batches: pd.Categorical,
    rows: NDArray[np.intp] | None,
    config: Config,
    params: Mapping[str, Any],
    device: str,
) -> Slots:
    """Fit the cells, or only their `rows`, and return what `tl.dacal` stores."""
    if rows is not None:
        design, batches = design[rows].renumbered(), batches[rows].remove_unused_categories()
    if len(batches) < _FEWEST_CELLS:
        raise ValueError(f"There are only {len(batches)} cells, and clustering needs at least {_FEWEST_CELLS}.")
    masks = [pd.Series(True if assay.mask is None else assay.mask, assay.var.index) for assay in assays]
    mask = None if all(assay.mask is None for assay in assays) else pd.concat(masks)
    model, prediction, history = fit(
        Selection(*assays, rows=rows),
        panel_of([assay.kind for assay in assays], [assay.var.index for assay in assays]),
        design,
        None if mask is None else mask.to_numpy(),
        config,
        params["n_clusters"],
        params["seed"],
        resolve_device(device),
    )
    if n_outliers := int(prediction.outliers.sum()):
        flagged = f"They are flagged in obs['{key}_outlier'], and their labels mean little."
        warnings.warn(f"{n_outliers} cells have too few counts to place. {flagged}", stacklevel=3)

    types, subtypes = _names(model, params)
    obs, embedding = obs_columns(key, prediction, types, subtypes), prediction.embedding
    entry = fit_entry(
        "dacal", params, model, mask=mask, history=history, **_reports(model, obs, key, subtypes, batches)
    )
    if rows is not None:
        labels = obs_labels(adata, params["restrict_key"])
        others = (
            labels,
            labels,
            np.full(adata.n_obs, np.nan, np.float32),
            fit_behind(adata, params["restrict_key"]).outliers,
        )
        obs = {name: _among_all(obs[name], rows, rest) for name, rest in zip(obs, others, strict=True)}
        embedding = _among_all(embedding, rows, np.full((adata.n_obs, embedding.shape[1]), np.nan, np.float32))
    return {"obs": obs, "obsm": {f"X_{key}": embedding}, "uns": {key: entry}}


def recut_slots(fit: Fit, n_clusters: int) -> Slots:
    """Return what `tl.recut` stores."""
    adata, key, model = fit.adata, fit.key, fit.model(TypeModel)
    embedding = stored_embedding(fit, model)
    rows = np.flatnonzero(np.isfinite(embedding[:, 0]))
    if fit.outliers[rows].all():
        raise ValueError(f"The data hold no cell that uns[{key!r}] could place. Run `cc.tl.dacal` again.")
    model, prediction = recut(model, embedding[rows], fit.outliers[rows], n_clusters)

    types, subtypes = _names(model, fit.params)
    obs = obs_columns(key, prediction, types, subtypes)
    columns = [obs_labels(adata, column) for column in fit.batch_keys if obs_column(adata, column) is not None]
    batches = combined_batches(columns) if columns else read_batches(adata, None)
    reports = _reports(model, obs, key, subtypes, batches[rows].remove_unused_categories())
    entry = fit.updated(model, params={**fit.params, "n_clusters": n_clusters}, **reports)
    if len(rows) < adata.n_obs:
        obs = {name: _among_all(values, rows, adata.obs[name].array) for name, values in obs.items()}
    return {"obs": obs, "uns": {key: entry}}
