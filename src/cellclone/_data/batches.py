"""Read the batch of each cell."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .modalities import obs_labels
from .options import as_list

MAX_BATCHES = 10_000
_TINY_BATCH = 3


def combined_batches(columns: Sequence[pd.Categorical]) -> pd.Categorical:
    """Return one batch for each combination of the columns' values that occurs."""
    codes, names = columns[0].codes.astype(np.intp), list(columns[0].categories)
    for labels in columns[1:]:
        values = list(labels.categories)
        pairs, codes = np.unique(codes * len(values) + labels.codes, return_inverse=True)
        if len(pairs) > MAX_BATCHES:
            raise ValueError(
                f"The columns of `batch_key` have {len(pairs):,} combinations, and the limit is {MAX_BATCHES:,}. "
                "Name fewer columns."
            )
        names = [f"{names[pair // len(values)]}, {values[pair % len(values)]}" for pair in pairs]
    if len(set(names)) < len(names):
        names = [f"{name} ({code})" for code, name in enumerate(names)]
    return pd.Categorical.from_codes(codes, names)


def _batch_column(adata: AnnData, column: str) -> pd.Categorical:
    labels = obs_labels(adata, column)
    if n_missing := int(labels.isna().sum()):
        raise ValueError(
            f"The batch column {column!r} is missing for {n_missing} cells. Fill it in, or remove those cells."
        )
    return labels


def read_batches(adata: AnnData, batch_key: str | Sequence[str] | None) -> pd.Categorical:
    """Return the batches of one column or of several combined, or a single batch for `None`."""
    columns = [_batch_column(adata, column) for column in as_list(batch_key)]
    batches = combined_batches(columns or [pd.Categorical.from_codes(np.zeros(adata.n_obs, np.intp), ["all"])])
    codes, names = batches.codes, batches.categories
    _check_count(len(names), adata.n_obs, batch_key)
    if len(names) > 1 and (tiny := [names[code] for code in np.flatnonzero(np.bincount(codes) < _TINY_BATCH)]):
        warnings.warn(
            f"These batches have fewer than {_TINY_BATCH} cells, so their effect cannot be told from biology: "
            f"{tiny[:20]}.",
            stacklevel=3,
        )
    return batches


def _check_count(n_batches: int, n_cells: int, batch_key: str | Sequence[str] | None) -> None:
    if n_batches > max(1, min(MAX_BATCHES, n_cells // 2)):
        raise ValueError(
            f"`batch_key={batch_key!r}` gives {n_batches:,} batches for {n_cells:,} cells. The limit is "
            f"{MAX_BATCHES:,} batches, with two cells each on average. Name the column of samples, donors or runs."
        )
