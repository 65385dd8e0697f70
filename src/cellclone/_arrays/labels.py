"""Number cluster labels, and sum over them."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


def number_by_size(labels: NDArray[np.integer]) -> NDArray[np.intp]:
    """Renumber labels from 0 by falling size, with no gaps; ties go to the label that appears first."""
    _, first, codes, sizes = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
    return np.argsort(np.lexsort((first, -sizes)))[codes]


def indicator(labels: NDArray[np.integer], n_labels: int | None = None) -> sparse.csr_array:
    """Return the labels-by-rows matrix whose product with a matrix sums that matrix's rows by label."""
    shape = (int(labels.max()) + 1 if n_labels is None else n_labels, len(labels))
    # Wider indices would make SciPy widen those of the other matrix too.
    places = (labels.astype(np.int32), np.arange(len(labels), dtype=np.int32))
    return sparse.csr_array((np.ones(len(labels), np.float32), places), shape=shape)


def sum_by_label(values: sparse.csr_array, labels: NDArray[np.integer]) -> NDArray[np.floating]:
    """Sum sparse rows by label into a dense array, in one pass."""
    rows = np.repeat(labels.astype(values.indices.dtype), np.diff(values.indptr))
    return sparse.coo_array((values.data, (rows, values.indices)), (int(labels.max()) + 1, values.shape[1])).toarray()


def mean_by_label(values: NDArray[np.floating], labels: NDArray[np.integer]) -> NDArray[np.floating]:
    """Average dense rows by label. A label without rows gets zeros."""
    return indicator(labels) @ values / np.maximum(np.bincount(labels), 1)[:, None].astype(values.dtype)


def members(labels: NDArray[np.integer]) -> list[NDArray[np.intp]]:
    """Return the rows of each label from 0 to the largest, in rising order."""
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])


def contingency(
    first: NDArray[np.integer], second: NDArray[np.integer], weights: NDArray[np.floating] | None = None
) -> NDArray:
    """Count the rows of each pair of labels, or sum their `weights`."""
    shape = int(first.max()) + 1, int(second.max()) + 1
    return np.bincount(first.astype(np.intp) * shape[1] + second, weights, shape[0] * shape[1]).reshape(shape)
