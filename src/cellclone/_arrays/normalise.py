"""Normalise counts for depth."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


def detections(counts: sparse.csr_array) -> sparse.csr_array:
    """Return 1 for each stored value, without a copy of the indices."""
    return sparse.csr_array((np.ones_like(counts.data), counts.indices, counts.indptr), shape=counts.shape)


def scale_rows(counts: sparse.csr_array, factors: NDArray[np.floating]) -> sparse.csr_array:
    """Multiply each row by its factor."""
    # The result shares the indices, so sorting either matrix in place would scramble the other.
    counts = counts if counts.has_sorted_indices else counts.sorted_indices()
    values = counts.data * np.repeat(factors.astype(np.float32), np.diff(counts.indptr))
    return sparse.csr_array((values, counts.indices, counts.indptr), shape=counts.shape)


def normalise_total(
    counts: sparse.csr_array, target_sum: float, totals: NDArray[np.floating] | None = None
) -> sparse.csr_array:
    """Scale each cell that has counts to `target_sum`. Give `totals` when `counts` holds only some genes."""
    totals = counts.sum(axis=1) if totals is None else totals
    return scale_rows(counts, target_sum / np.where(totals > 0, totals, 1))


def log_normalise(
    counts: sparse.csr_array, target_sum: float, base: float = math.e, totals: NDArray[np.floating] | None = None
) -> sparse.csr_array:
    """Take log(1 + x) of `normalise_total`."""
    result = normalise_total(counts, target_sum, totals)
    # Without AVX-512, NumPy's `log1p` takes six times as long as its `log`.
    result.data += 1
    np.log(result.data, out=result.data)
    if base != math.e:
        result.data /= np.float32(np.log(base))
    return result
