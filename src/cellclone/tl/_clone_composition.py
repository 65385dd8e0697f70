"""Estimate clone fractions by sample, site or time point."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from numpy.typing import NDArray
from scipy import stats

from .._data.clones import assigned_probabilities
from .._data.fits import fit_behind
from .._data.labels import check_current, read_labels
from .._data.modalities import modality, obs_labels
from .._data.options import check_number

_COLUMNS = ["clone", "n_cells", "n_total", "fraction", "lower", "upper"]
_EM_STEPS = 200


def clone_composition(
    data: AnnData | MuData,
    groupby: str | Sequence[str] | None = None,
    clone_key: str = "scgal",
    *,
    mod: str = "dna",
    confidence: float = 0.95,
) -> pd.DataFrame:
    """Give each clone's fraction of the cells of each group, with an exact binomial (Clopper-Pearson) interval.

    Outliers and cells without a label are left out. For RNA cells from `assign_clones` that would favour the clones
    that are easy to recognise, so their fractions are estimated from every cell's probabilities, and the intervals
    widen with the doubt. The intervals cover the sampling of cells, not the variation between replicates.

    Parameters
    ----------
    data
        Cells with clone labels, or a MuData with them.
    groupby
        One or more columns of `obs`, such as the sample, site or time point. `None` pools all cells. Labelled
        cells with a missing value form a group of their own.
    clone_key
        The column of `obs` with the clones.
    mod
        The modality of a MuData: "dna", or "rna" after `assign_clones`.
    confidence
        The level of the intervals.

    Returns
    -------
    A row for each group and clone, absent clones included: the `groupby` columns, `clone`, `n_cells` with that label,
    `n_total` labelled cells in the group, `fraction`, `lower` and `upper`.

    Examples
    --------
    >>> import cellclone as cc
    >>> mdata = cc.datasets.simulate_clones(n_cells=100, n_clones=2, proportions=[3, 1], n_rna_cells=0)
    >>> cc.tl.clone_composition(mdata, clone_key="clone").round(2)
      clone  n_cells  n_total  fraction  lower  upper
    0     A       75      100      0.75   0.65   0.83
    1     B       25      100      0.25   0.17   0.35
    """
    check_number("confidence", confidence)
    if confidence >= 1:
        raise ValueError(f"`confidence` must lie between 0 and 1, as in 0.95, not {confidence!r}.")
    adata = modality(data, mod)
    keys = [groupby] if isinstance(groupby, str) else list(groupby or ())
    if clash := [key for key in keys if key in _COLUMNS]:
        raise ValueError(f"The result has its own column {clash[0]!r}. Rename obs[{clash[0]!r}] to group by it.")
    groups = pd.DataFrame({key: obs_labels(adata, key) for key in keys}, range(adata.n_obs))
    probabilities = assigned_probabilities(adata, clone_key)
    if probabilities is None:
        labels = read_labels(data, mod, clone_key, "cc.tl.scgal")
    else:
        check_current(data, fit_behind(adata, clone_key))
        labels = obs_labels(adata, clone_key).set_categories(probabilities.columns)
        entry = adata.uns[clone_key]
        likelihoods = probabilities.to_numpy(np.float64) / entry["proportions"]
        # Normal cells count only if the DNA has a clone of them.
        counted = (adata.obs[f"{clone_key}_p_normal"].to_numpy() < 0.5) | bool(entry["has_normal_clone"])

    codes = (
        groups.groupby(keys, observed=True, dropna=False).ngroup().to_numpy()
        if keys
        else np.zeros(adata.n_obs, np.intp)
    )
    names, tables = labels.categories, []
    for _, cells in sorted(pd.Series(codes).groupby(codes).indices.items()):
        counts = np.bincount(labels.codes[cells].astype(np.intp) + 1, minlength=len(names) + 1)[1:]
        if not counts.any() and groups.iloc[cells[0]].isna().any():
            continue
        if probabilities is None:
            fraction, size = counts / max(counts.sum(), 1), np.full(len(names), counts.sum())
        else:
            fraction, size = _from_likelihoods(likelihoods[cells[counted[cells]]])
        lower, upper = _interval(fraction * size, size, confidence)
        values = [
            pd.Categorical(names, names),
            counts,
            counts.sum(),
            np.where(size > 0, fraction, np.nan),
            lower,
            upper,
        ]
        group = adata.obs[keys].iloc[np.full(len(names), cells[0])].reset_index(drop=True)
        tables.append(group.assign(**dict(zip(_COLUMNS, values, strict=True))))
    return pd.concat(tables, ignore_index=True)


def _from_likelihoods(likelihoods: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the likeliest fractions, and the number of sure cells that would pin each down as well."""
    n_cells, n_clones = likelihoods.shape
    fraction = np.full(n_clones, 1 / n_clones)
    if n_cells == 0 or n_clones == 1:
        return fraction, np.full(n_clones, float(n_cells))
    for _ in range(_EM_STEPS):
        shares = likelihoods * fraction
        shares /= shares.sum(axis=1, keepdims=True)
        fraction = shares.mean(axis=0)
    # The information is taken with half a cell added to each clone, since it has no value at a fraction of 0.
    inner = (n_cells * fraction + 0.5) / (n_cells + 0.5 * n_clones)
    scores = likelihoods / (likelihoods @ inner)[:, None]
    information = scores.T @ scores + np.diag(0.5 / inner**2)
    free = np.vstack([np.eye(n_clones - 1), -np.ones(n_clones - 1)])
    variance = np.diag(free @ np.linalg.inv(free.T @ information @ free) @ free.T)
    return fraction, np.clip(inner * (1 - inner) / variance - 0.5 * n_clones, 0, n_cells)


def _interval(
    count: NDArray[np.float64], size: NDArray[np.number], confidence: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    tail = (1 - confidence) / 2
    lower, upper = stats.beta.ppf(tail, count, size - count + 1), stats.beta.isf(tail, count + 1, size - count)
    return np.nan_to_num(lower, nan=0.0), np.nan_to_num(upper, nan=1.0)
