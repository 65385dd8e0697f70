"""Scores of a clustering against known labels."""

from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from .._data.options import check_choice, check_count
from ._labels import label_codes

_MOST_PAIRS = 25_000_000


def _known(truth: ArrayLike, labels: ArrayLike) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return both sets of codes for the cells whose true label is known."""
    if isinstance(truth, pd.Series) and isinstance(labels, pd.Series):
        reordered = len(truth) == len(labels) and truth.index.is_unique and truth.index.isin(labels.index).all()
        labels = labels.reindex(truth.index) if reordered else labels
    types = label_codes("truth", truth)
    return types[types >= 0], label_codes("labels", labels, len(types))[types >= 0]


def ari(truth: ArrayLike, labels: ArrayLike) -> float:
    """Return the adjusted Rand index: 1 for the same partition, and about 0 for an unrelated one.

    Parameters
    ----------
    truth
        The known label of each cell. Cells without one are left out.
    labels
        The cluster of each cell. Cells without one count as one further cluster. Two series with the same cell names
        are matched by name, and anything else by position.

    Examples
    --------
    >>> import cellclone as cc
    >>> cc.metrics.ari(["T", "T", "B", "B", None], [0, 0, 1, 1, 1])
    1.0
    """
    return float(adjusted_rand_score(*_known(truth, labels)))


def nmi(truth: ArrayLike, labels: ArrayLike) -> float:
    """Return the mutual information over the mean of the two entropies, from 0 to 1.

    Parameters
    ----------
    truth, labels
        The known label and the cluster of each cell, as for :func:`ari`.

    Examples
    --------
    >>> import cellclone as cc
    >>> round(cc.metrics.nmi(["T", "T", "B", "B"], [0, 0, 1, 2]), 2)
    0.8
    """
    return float(normalized_mutual_info_score(*_known(truth, labels)))


def f1(
    truth: ArrayLike,
    labels: ArrayLike,
    *,
    matching: Literal["one_to_one", "majority"] = "one_to_one",
    min_cells: int = 1,
) -> float:
    """Name clusters after true types, and return the mean F1 score of the types, so that rare types count in full.

    A type's score is the harmonic mean of the precision and the recall of the cells given its name, or 0 if no cell is.

    Parameters
    ----------
    truth, labels
        The known label and the cluster of each cell, as for :func:`ari`. Cells without a cluster get no name.
    matching
        "one_to_one" gives each type at most one cluster, in the way that scores highest, so it punishes both splitting
        and merging. "majority" names every cluster after its commonest type, which suits subtypes.
    min_cells
        Types with fewer cells are left out of the mean.

    Examples
    --------
    >>> import cellclone as cc
    >>> truth, labels = ["T", "T", "B", "B"], [0, 0, 1, 2]
    >>> round(cc.metrics.f1(truth, labels), 2), cc.metrics.f1(truth, labels, matching="majority")
    (0.83, 1.0)
    """
    check_choice("matching", matching, ["one_to_one", "majority"])
    check_count("min_cells", min_cells)
    types, clusters = _known(truth, labels)
    table = contingency_matrix(types, clusters, sparse=True)
    if table.shape[0] * table.shape[1] > _MOST_PAIRS:
        raise ValueError(
            f"{table.shape[0]} types by {table.shape[1]} clusters are too many to match. Are they cell names?"
        )
    sizes = np.bincount(types)
    scored = sizes >= min_cells
    if not scored.any():
        raise ValueError(f"No type has {min_cells} cells. Lower `min_cells`.")
    shared = table.toarray()[:, int(clusters.min() < 0) :]
    if matching == "majority":
        named = shared.argmax(axis=0) == np.arange(len(sizes))[:, None]
        scores = 2 * (shared * named).sum(axis=1) / (sizes + named @ shared.sum(axis=0))
        return float(scores[scored].mean())
    pairs = (2 * shared / (sizes[:, None] + shared.sum(axis=0)))[scored]
    return float(pairs[linear_sum_assignment(pairs, maximize=True)].sum() / scored.sum())


def deviation_ratio(truth: ArrayLike, labels: ArrayLike) -> float:
    """Return (clusters - types) / types, as in the DACAL paper: 0 is right, and above 0 is too many clusters.

    Parameters
    ----------
    truth, labels
        The known label and the cluster of each cell. Only cells with a known label count.

    Examples
    --------
    >>> import cellclone as cc
    >>> cc.metrics.deviation_ratio(["T", "T", "B", "B"], [0, 0, 1, 2])
    0.5
    """
    n_types, n_clusters = (len(np.unique(codes[codes >= 0])) for codes in _known(truth, labels))
    return (n_clusters - n_types) / n_types
