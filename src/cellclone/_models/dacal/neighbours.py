"""Exact nearest neighbours of a bounded number of cells."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

from ..serialise import stored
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


def nearest_rows(complete: NDArray[np.float32], points: NDArray[np.float32], count: int) -> NDArray[np.intp]:
    """Return the `complete` rows nearest to each point in the columns that it has, if it has some but not all."""
    nearest, known = np.zeros((len(points), min(count, len(complete))), np.intp), np.isfinite(points)
    partial = known.any(axis=1) & ~known.all(axis=1)
    for columns in np.unique(known[partial], axis=0):
        rows = (known == columns).all(axis=1)
        search = NearestNeighbors(n_neighbors=nearest.shape[1], algorithm="brute").fit(complete[:, columns])
        nearest[rows] = search.kneighbors(points[rows][:, columns], return_distance=False)
    return nearest


@dataclass(frozen=True)
class Donors:
    """The joint `points` of cells that have every assay, and the `weights` of their dimensions."""

    points: NDArray[np.float32] = stored("points")
    weights: NDArray[np.float32] = stored("weights")

    def completions(self, points: NDArray[np.float32]) -> NDArray[np.float32]:
        """Fill the points' NaN, and any last columns that they lack, from each of their nearest donors in turn."""
        points = np.pad(points, [(0, 0), (0, len(self.weights) - points.shape[1])], constant_values=np.nan)
        nearest = nearest_rows(self.points * self.weights, points * self.weights, THRESHOLDS.neighbours)
        return np.where(np.isfinite(points), points, self.points[nearest.T])
