"""The clones' fractions in groups of cells."""

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from numpy.typing import NDArray
from scipy import stats

from .clones import normal_clones
from .dosage_results import assigned_fractions
from .labels import read_labels
from .modalities import modality, obs_labels

_COLUMNS = ["clone", "n_cells", "n_total", "fraction", "lower", "upper", "normal"]


def _groups(adata: AnnData, keys: list[str]) -> list[NDArray[np.intp]]:
    """Return the rows of each combination of values that occurs, a missing value included."""
    if clash := [key for key in keys if key in _COLUMNS]:
        raise ValueError(f"The result has its own column {clash[0]!r}. Rename obs[{clash[0]!r}] to group by it.")
    if not keys:
        return [np.arange(adata.n_obs)]
    table = pd.DataFrame({key: obs_labels(adata, key) for key in keys})
    codes = table.groupby(keys, observed=True, dropna=False).ngroup()
    return [rows for _, rows in sorted(codes.groupby(codes).indices.items())]


def _interval(
    count: NDArray[np.floating], size: NDArray[np.floating], confidence: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the exact binomial interval of Clopper and Pearson (1934)."""
    tail = (1 - confidence) / 2
    lower, upper = stats.beta.ppf(tail, count, size - count + 1), stats.beta.isf(tail, count + 1, size - count)
    return np.nan_to_num(lower, nan=0.0), np.nan_to_num(upper, nan=1.0)


def fraction_table(
    data: AnnData | MuData, mod: str, key: str, keys: list[str], confidence: float, include_normal: bool
) -> pd.DataFrame:
    """Return the table of `tl.clone_composition` for the labels in `obs[key]`, grouped by the columns `keys`."""
    adata = modality(data, mod)
    groups = _groups(adata, keys)
    assigned = assigned_fractions(data, mod, key, groups)
    labels = read_labels(data, mod, key, "cc.tl.scgal") if assigned is None else assigned.labels
    normal = normal_clones(adata, key, labels)
    counted = ~normal | include_normal
    counts = np.array([labels[rows].value_counts().to_numpy() for rows in groups])
    totals = (counts * counted).sum(axis=1, keepdims=True)
    if assigned is None:
        amounts, sizes = counts * counted, np.broadcast_to(totals, counts.shape)
    else:
        amounts = assigned.fractions * counted
        sizes = assigned.n_effective * amounts.sum(axis=1, keepdims=True)
    fractions = amounts / np.where(sizes > 0, amounts.sum(axis=1, keepdims=True), np.nan)
    estimates = np.where(counted, [fractions, *_interval(fractions * sizes, sizes, confidence)], np.nan)

    n_groups, n_clones = counts.shape
    table = adata.obs[keys].iloc[np.repeat([rows[0] for rows in groups], n_clones)].reset_index(drop=True)
    # Cells with neither a label nor a value to group by are no group.
    kept = table.notna().all(axis=1).to_numpy() | np.repeat(counts.any(axis=1), n_clones)
    clone = pd.Categorical.from_codes(np.tile(np.arange(n_clones), n_groups), labels.categories)
    columns = [clone, counts.ravel(), totals.repeat(n_clones), *estimates.reshape(3, -1), np.tile(normal, n_groups)]
    return table.assign(**dict(zip(_COLUMNS, columns, strict=True)))[kept].reset_index(drop=True)
