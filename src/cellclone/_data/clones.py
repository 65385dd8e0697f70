"""The clones of an AnnData as its labels and cells stand now, so that nothing stored goes stale."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._genome.profiles import bins_of, consensus_states
from .copy_numbers import CopyNumbers, read_copy_numbers
from .fits import fit_behind
from .labels import read_labels
from .modalities import obs_labels, select_matrix


@dataclass(frozen=True)
class Clones:
    """Consensus profiles of labelled cells.

    Attributes
    ----------
    labels
        Each cell's clone; missing for outliers and unlabelled cells.
    states
        Whole copy numbers, clones by bins, in the order of `names` and `bins`; NaN where a clone has no value.
    bins
        The `chromosome`, `start` and `end` of the bins, in the order of `var`.
    copies
        The cells' copy numbers in those bins.
    """

    labels: pd.Categorical
    states: NDArray[np.float32]
    bins: pd.DataFrame
    copies: CopyNumbers

    @property
    def names(self) -> list[str]:
        """The clones' names."""
        return list(self.labels.categories)

    @property
    def sizes(self) -> NDArray[np.intp]:
        """The number of cells in each clone."""
        return np.bincount(self.labels.codes[self.labels.codes >= 0], minlength=len(self.states))


def fitted_copy_numbers(adata: AnnData, key: str, layer: str | None = None, option: str = "layer") -> CopyNumbers:
    """Return the matrix and the bins that the clones in `obs[key]` were fitted on, unless a `layer` is given."""
    fit = fit_behind(adata, key)
    layer, use_raw = fit.matrix(layer, option=option)
    var = select_matrix(adata, layer, use_raw, option)[1]
    return read_copy_numbers(adata, layer, use_raw, fit.features(var))


def current_clones(adata: AnnData, key: str, layer: str | None = None, option: str = "layer") -> Clones:
    """Compute the consensus of each label in `obs[key]`, leaving out outliers and cells without a label."""
    labels = read_labels(adata, None, key, "cc.tl.scgal")
    copies = fitted_copy_numbers(adata, key, layer, option)
    # Reading would turn a compact integer matrix into four times as many bytes.
    as_stored = isinstance(copies.source, np.ndarray) and not copies.logged and copies.columns is None
    states = consensus_states(copies.source if as_stored else copies.read(), labels.codes, len(labels.categories))
    return Clones(labels, states, bins_of(copies.var), copies)


def assignment_entry(adata: AnnData, key: str) -> Mapping[str, Any] | None:
    """Return `uns[key]` if `tl.assign_clones` wrote it."""
    entry = adata.uns.get(key)
    return entry if isinstance(entry, Mapping) and entry.get("method") == "assign_clones" else None


def assigned_probabilities(adata: AnnData, key: str) -> pd.DataFrame | None:
    """Return the probabilities from which `tl.assign_clones` made `obs[key]`, unless the labels have another source."""
    table = adata.obsm.get(f"{key}_proba")
    if assignment_entry(adata, key) is None or not isinstance(table, pd.DataFrame):
        return None
    if key not in adata.obs:
        return table
    labels = obs_labels(adata, key)
    columns = np.append(table.columns.get_indexer(labels.categories), -1)[labels.codes]
    return table if ((labels.codes < 0) | (columns == table.to_numpy().argmax(axis=1))).all() else None
