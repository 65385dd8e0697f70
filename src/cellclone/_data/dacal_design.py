"""Read the batch columns and the covariates whose effects a model removes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._models.dacal.counts import Design
from .batches import combined_batches, read_batches
from .modalities import obs_column, obs_labels
from .options import as_list


def _covariate(adata: AnnData, column: str) -> NDArray[np.float64]:
    """Return a column of numbers in standard deviations from its mean."""
    if (numbers := obs_column(adata, column)) is None:
        raise KeyError(
            f"There is no column {column!r} in `obs`. Set `covariates` to some of {list(adata.obs.columns)}."
        )
    if not pd.api.types.is_numeric_dtype(numbers):
        raise TypeError(f"The covariate {column!r} does not hold numbers. Name a column of categories in `batch_key`.")
    values = numbers.to_numpy(np.float64, na_value=np.nan)
    if n_missing := int(np.sum(~np.isfinite(values))):
        raise ValueError(
            f"The covariate {column!r} is missing for {n_missing} cells. Fill it in, or remove those cells."
        )
    return (values - values.mean()) / (values.std() or 1)


def read_design(
    adata: AnnData, batch_key: str | Sequence[str] | None, covariates: str | Sequence[str] | None = None
) -> tuple[Design, pd.Categorical]:
    """Return the design, in which each batch column is an effect of its own, and the columns' combinations."""
    factors = [read_batches(adata, column) for column in as_list(batch_key)] or [read_batches(adata, None)]
    batches = combined_batches(factors)
    numbers = np.array([_covariate(adata, column) for column in as_list(covariates)], np.float32)
    levels = np.stack([factor.codes for factor in factors], axis=1)
    return Design(batches.codes, levels, numbers.reshape(-1, adata.n_obs).T), batches


def restricted_rows(adata: AnnData, restrict_to: tuple[str, Sequence[str]]) -> tuple[NDArray[np.intp], str, list[str]]:
    """Return the rows that `restrict_to` names, its column and its labels."""
    if isinstance(restrict_to, str) or len(restrict_to) != 2:
        raise ValueError(f"`restrict_to` must be a column and its labels, as in ('dacal', ['0']), not {restrict_to!r}.")
    column, wanted = restrict_to
    labels, names = obs_labels(adata, column), [str(name) for name in np.atleast_1d(np.array(wanted, dtype=object))]
    if not names or (unknown := [name for name in names if name not in labels.categories]):
        problem = f"has no label {unknown[0]!r}" if names else "needs a label"
        raise KeyError(f"obs[{column!r}] {problem} for `restrict_to`. Its labels are {list(labels.categories[:50])}.")
    return np.flatnonzero(labels.isin(names)), column, names
