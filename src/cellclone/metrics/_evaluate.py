"""Every score in one table."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from numpy.typing import ArrayLike

from .._data.fits import fit_behind
from .._data.modalities import modality, obs_labels
from .._data.options import as_list
from .._data.results import seed_from
from ._agreement import ari, deviation_ratio, f1, nmi
from ._embedding import batch_mixing, calinski_harabasz, silhouette


def evaluate(
    data: AnnData | MuData,
    keys: str | Sequence[str],
    *,
    truth_key: str | None = None,
    batch_key: str | None = None,
    use_rep: str | Mapping[str, str] | None = None,
    mod: str | None = "dna",
    rng: int | np.random.Generator | None = 0,
) -> pd.DataFrame:
    """Score one or more clusterings, in a table that :func:`cellclone.pl.metrics` draws.

    Parameters
    ----------
    data, mod
        The data, and the modality to read if it is a MuData.
    keys
        The columns of `obs` that hold the clusterings.
    truth_key
        The column of known labels, if there is one.
    batch_key
        The column of batches, if their mixing is to be scored.
    use_rep
        The embedding in `obsm`, for all keys or by key. By default "dacal" and "dacal_subtype" use `obsm["X_dacal"]`,
        and so on, where that exists.
    rng
        The seed or generator for the samples that large inputs are scored on.

    Returns
    -------
    A row for each key, and a column for each score that the inputs allow: "n_clusters"; "ari", "nmi", "f1" and
    "deviation_ratio" with known labels; "silhouette" (scaled) and "calinski_harabasz" with an embedding; and
    "batch_mixing" with an embedding and batches, within the known labels or else within the clusters.

    Examples
    --------
    >>> import cellclone as cc
    >>> adata = cc.datasets.simulate_batches(n_cells=200, n_types=4, n_genes=50)
    >>> cc.metrics.evaluate(adata, "cell_type", truth_key="cell_type")
               n_clusters  ari  nmi   f1  deviation_ratio
    cell_type           4  1.0  1.0  1.0              0.0
    """
    adata = modality(data, mod)
    truth = None if truth_key is None else obs_labels(adata, truth_key)
    batches = None if batch_key is None else obs_labels(adata, batch_key)
    clusterings = {key: obs_labels(adata, key) for key in as_list(keys)}
    embeddings = {key: _embedding(adata, key, use_rep) for key in clusterings}
    if batches is not None and all(embedding is None for embedding in embeddings.values()):
        raise ValueError(f"Batch mixing needs an embedding. Set `use_rep` to one of {list(adata.obsm)}.")
    seed, rows = seed_from(rng), {}
    for key, labels in clusterings.items():
        row: dict[str, float] = {"n_clusters": len(labels.categories)}
        if truth is not None:
            row |= {score.__name__: score(truth, labels) for score in (ari, nmi, f1, deviation_ratio)}
        if (embedding := embeddings[key]) is not None:
            row["silhouette"] = silhouette(embedding, labels, rng=seed)
            row["calinski_harabasz"] = calinski_harabasz(embedding, labels)
            if batches is not None:
                row["batch_mixing"] = batch_mixing(embedding, batches, labels if truth is None else truth, rng=seed)
        rows[key] = row
    return pd.DataFrame.from_dict(rows, orient="index")


def _embedding(adata: AnnData, key: str, use_rep: str | Mapping[str, str] | None) -> ArrayLike | None:
    name = use_rep.get(key) if isinstance(use_rep, Mapping) else use_rep
    if name is None:
        method = fit_behind(adata, key).key
        return adata.obsm.get(f"X_{key}", adata.obsm.get(f"X_{method}"))
    if name not in adata.obsm:
        raise KeyError(f"There is no embedding {name!r} in `obsm`. Set `use_rep` to one of {list(adata.obsm)}.")
    return adata.obsm[name]
