"""Exact nearest neighbours of a bounded number of cells."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.neighbors import kneighbors_graph

from .config import THRESHOLDS


def neighbour_graph(points: NDArray[np.float32]) -> sparse.csr_array:
    """Link each point to itself and its nearest points, with weights that sum to 1: `graph @ points` averages them."""
    count = min(len(points), 1 + int(np.clip(len(points) // THRESHOLDS.neighbours, 1, THRESHOLDS.neighbours)))
    return sparse.csr_array(kneighbors_graph(points, count, include_self=True) / count, dtype=np.float32)


def mutual_pairs(first: NDArray[np.float32], second: NDArray[np.float32]) -> tuple[NDArray[np.intp], ...]:
    """Pair the cells of two sets that are each among the other's nearest (Haghverdi et al. 2018)."""
    distances = first @ (-2 * second.T)
    distances += np.square(first).sum(axis=1)[:, None]
    distances += np.square(second).sum(axis=1)

    def reach(rows: NDArray[np.float32]) -> NDArray[np.float32]:
        place = min(rows.shape[1], max(2, round(THRESHOLDS.paired_fraction * rows.shape[1]))) - 1
        return np.partition(rows, place)[:, place]

    mutual = (distances <= reach(distances)[:, None]) & (distances <= reach(distances.T.copy()))
    return np.divmod(np.flatnonzero(mutual), len(second))
