"""Choose the depth to normalise to and the variable genes, by cellclone's recipe or by Seurat's."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .labels import indicator
from .normalise import detections, log_normalise

SEURAT_DEPTH = 1e4
VARIABLE_GENES = 2000
_MIN_DETECTED = 3
_TREND_GENES = 301


def choose_depth(counts: sparse.csr_array, flavor: str) -> float:
    """Return the total to which each cell is scaled."""
    median = float(np.median(counts.sum(axis=1)))
    # Scaling shallow cells up would stretch the step from no count to one, which is mostly noise.
    return {"default": min(median, SEURAT_DEPTH), "dacal": SEURAT_DEPTH, "scgal": median}[flavor]


def _moments(values: sparse.csr_array, batches: NDArray[np.integer]) -> tuple[NDArray, NDArray]:
    """Return each gene's mean, and its variance around the batches' own means, which any batch size survives."""
    sizes = np.maximum(np.bincount(batches), 1)
    sums = (indicator(batches) @ values).astype(np.float64)
    squares = sparse.csr_array((np.square(values.data), values.indices, values.indptr), values.shape).sum(axis=0)
    return sums.sum(axis=0) / len(batches), (squares - (1 / sizes) @ sums.power(2)) / len(batches)


def _excess_variance(counts: sparse.csr_array, batches: NDArray[np.integer], depth: float) -> NDArray[np.float64]:
    """Score genes by the variance of log values beyond that of genes with a like mean."""
    mean, variance = _moments(log_normalise(counts, depth), batches)
    order = np.flatnonzero(mean > 0)[np.argsort(mean[mean > 0], kind="stable")]
    dispersion = pd.Series(variance[order] / mean[order]).rolling(_TREND_GENES, center=True, min_periods=1).median()
    variance[order] -= dispersion.to_numpy() * mean[order]
    return variance


def _standardised_variance(counts: sparse.csr_array, batches: NDArray[np.integer]) -> NDArray[np.float64]:
    """Score genes as Seurat's `vst` does: the variance of clipped counts over that expected at their mean."""
    from statsmodels.nonparametric.smoothers_lowess import lowess

    mean, variance = _moments(counts, batches)
    varying, expected = variance > 0, np.ones(len(mean))
    if varying.sum() > _TREND_GENES:
        log_mean = np.log10(mean[varying])
        trend = lowess(np.log10(variance[varying]), log_mean, 0.3, 0, 0.01 * np.ptp(log_mean), return_sorted=False)
        expected[varying] = 10**trend
    else:
        expected[varying] = mean[varying]
    ceiling = (mean + np.sqrt(expected * len(batches))).astype(np.float32)
    clipped = sparse.csr_array(
        (np.minimum(counts.data, ceiling[counts.indices]), counts.indices, counts.indptr), counts.shape
    )
    return _moments(clipped, batches)[1] / expected


def choose_genes(counts: sparse.csr_array, batches: NDArray[np.integer], flavor: str) -> NDArray[np.bool_]:
    """Mark the genes that vary most within batches: 2,000 by default, and 4,000 as in the DACAL paper."""
    if flavor == "dacal":
        n_genes, scores = 4000, _standardised_variance(counts, batches)
    else:
        n_genes, scores = VARIABLE_GENES, _excess_variance(counts, batches, choose_depth(counts, flavor))
    detected = detections(counts).sum(axis=0)
    usable = detected >= min(_MIN_DETECTED, max(1, detected.max()))
    chosen = np.zeros(counts.shape[1], dtype=bool)
    chosen[np.argsort(np.where(usable, -scores, np.inf), kind="stable")[:n_genes]] = True
    return chosen & usable
