"""Give mapped cells the labels of a reference, each with the probability that it is right."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .fits import Fit
from .modalities import obs_labels
from .rows import dense

Transferred = tuple[NDArray[np.integer], NDArray[np.floating]]

_MOST_LABELS = 2000


def teaching_labels(fit: Fit, labels_key: str, unlabelled: str | Sequence[str] | None) -> pd.Categorical:
    """Read the reference's labels, with the `unlabelled` values missing, and those of cells that it did not place."""
    labels = obs_labels(fit.adata, labels_key)
    ignored = [] if unlabelled is None else [str(name) for name in np.atleast_1d(np.array(unlabelled, dtype=object))]
    if ignored and not labels.categories.isin(ignored).any():
        raise KeyError(
            f"No cell of the reference has {ignored} in obs[{labels_key!r}]. Leave `unlabelled` out, or set it to some "
            f"of {list(labels.categories[:50])}."
        )
    placed = ~fit.outliers
    if fit.method == "dacal" and f"X_{fit.key}" in fit.adata.obsm:
        placed &= np.isfinite(dense(fit.adata.obsm[f"X_{fit.key}"], np.float32)[:, 0])
    codes = np.where(placed & ~labels.isin(ignored), labels.codes, -1)
    labels = pd.Categorical.from_codes(codes, labels.categories).remove_unused_categories()
    if not 0 < len(labels.categories) <= _MOST_LABELS:
        raise ValueError(
            f"obs[{labels_key!r}] of the reference has {len(labels.categories):,} distinct labels outside its outliers "
            f"and `unlabelled`, and 1 to {_MOST_LABELS:,} can be transferred. Set `labels_key` to a column of "
            "annotations."
        )
    return labels


def _votes(fit: Fit, column: str, labels: pd.Categorical, mapped: pd.Categorical) -> NDArray[np.float64]:
    """Count the reference's labels in each category of `mapped`, which holds the query's clusters of `obs[column]`."""
    clusters = obs_labels(fit.adata, column, f"cc.tl.{fit.method}")
    rows = np.append(mapped.categories.get_indexer(clusters.categories), -1)[clusters.codes]
    votes, known = np.zeros((len(mapped.categories), len(labels.categories))), (rows >= 0) & (labels.codes >= 0)
    np.add.at(votes, (rows[known], labels.codes[known]), 1)
    return votes


def _by_subclone(fit: Fit, labels: pd.Categorical, obs: Mapping[str, Any]) -> Transferred:
    """Take the commonest label of each cell's subclone, in which its clone has one further vote."""
    clones, subclones = obs[fit.key], obs[f"{fit.key}_subclone"]
    of_clone = _votes(fit, fit.key, labels, clones)
    parents = np.zeros(len(subclones.categories), np.intp)
    parents[subclones.codes] = clones.codes
    votes = _votes(fit, f"{fit.key}_subclone", labels, subclones)
    shares = votes + (of_clone / (of_clone.sum(axis=1, keepdims=True) + 1))[parents]
    shares /= votes.sum(axis=1, keepdims=True) + 1
    codes = np.where(shares.any(axis=1), shares.argmax(axis=1), -1)
    return codes[subclones.codes], shares.max(axis=1)[subclones.codes] * obs[f"{fit.key}_confidence"]


def _by_embedding(fit: Fit, labels: pd.Categorical, slots: Mapping[str, Any], seed: int) -> Transferred:
    """Classify the embedded cells. Of a type whose cells have no labels, the classifier knows nothing."""
    from .._models.dacal.transfer import transfer_labels

    field, known, types = f"X_{fit.key}", labels.codes >= 0, slots["obs"][fit.key]
    embedding = dense(fit.adata.obsm[field], np.float32)[known]
    codes, probability = transfer_labels(embedding, labels.codes[known], slots["obsm"][field], seed)
    if fit.key in fit.adata.obs:
        probability *= _votes(fit, fit.key, labels, types)[types.codes].any(axis=1)
    return codes, probability


def transferred_labels(
    fit: Fit, labels: pd.Categorical, slots: Mapping[str, Any], seed: int
) -> tuple[pd.Categorical, NDArray[np.float32]]:
    """Return the label of each cell in a mapping's `slots`, and its probability: 0 if it is novel or an outlier."""
    obs = slots["obs"]
    codes, probability = (
        _by_subclone(fit, labels, obs) if fit.method == "scgal" else _by_embedding(fit, labels, slots, seed)
    )
    placed = ~(obs[f"{fit.key}_novel"] | obs[f"{fit.key}_outlier"])
    return pd.Categorical.from_codes(codes, labels.categories), (probability * placed).astype(np.float32)
