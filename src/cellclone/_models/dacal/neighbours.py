"""Nearest neighbours among a bounded number of cells."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..._arrays.blocks import CACHED_ENTRIES, row_slices
from ..runtime import parallel_map
from ..serialise import stored
from .config import THRESHOLDS, Config
from .mixture import fit_mixture

Points = NDArray[np.float32]


def _remoteness(queries: Points, points: Points) -> Points:
    """Return half of the squared distances, less a constant for each query."""
    table = queries @ -points.T
    table += np.square(points).sum(axis=1) / 2
    return table


def nearest(queries: Points, points: Points, count: int) -> NDArray[np.intp]:
    """Return the rows of the `count` points nearest to each query.

    scikit-learn's search works in double precision, and its checks take longer than a search among a few hundred cells.
    """
    found = np.empty((min(count, len(points)), len(queries)), np.intp)
    for rows in row_slices(len(queries), len(points), CACHED_ENTRIES):
        table = _remoteness(queries[rows], points)
        # For a few neighbours, one pass each is several times faster than a partition.
        for least in found[:, rows]:
            table[np.arange(len(table)), table.argmin(axis=1, out=least)] = np.inf
    return found.T


def neighbour_graph(points: Points) -> sparse.csr_array:
    """Link each point to itself and its nearest points, with weights that sum to 1: `graph @ points` averages them.

    Among many points, each is compared with those of its own region and with those just beyond its border.
    """
    n_points, size = len(points), THRESHOLDS.local_cells
    count = min(n_points, 1 + int(np.clip(n_points // THRESHOLDS.neighbours, 1, THRESHOLDS.neighbours)))
    n_regions = n_points // size
    centres = fit_mixture(points, n_regions, Config.alpha, seed=0).means if n_regions > 2 else points[:1]
    margins = _remoteness(points, centres)
    margins -= margins.min(axis=1, keepdims=True)
    regions, neighbours = margins.argmin(axis=1), np.empty((n_points, count), np.int32)

    def search(region: int) -> None:
        rows = np.flatnonzero(regions == region)
        around = np.argsort(margins[:, region])[: len(rows) + 2 * size]
        neighbours[rows] = around[nearest(points[rows], points[around], count)]

    parallel_map(search, np.unique(regions).tolist())
    weights = np.full(neighbours.size, 1 / count, np.float32)
    return sparse.csr_array((weights, neighbours.ravel(), count * np.arange(n_points + 1)), (n_points, n_points))


def mutual_pairs(first: NDArray[np.float32], second: NDArray[np.float32]) -> tuple[NDArray[np.intp], ...]:
    """Pair the cells of two sets that are each among the other's nearest (Haghverdi et al. 2018)."""
    distances = _remoteness(first, second)
    distances += np.square(first).sum(axis=1, keepdims=True) / 2

    def reach(rows: NDArray[np.float32]) -> NDArray[np.float32]:
        place = min(rows.shape[1], max(2, round(THRESHOLDS.paired_fraction * rows.shape[1]))) - 1
        return np.partition(rows, place)[:, place]

    mutual = (distances <= reach(distances)[:, None]) & (distances <= reach(distances.T.copy()))
    return np.divmod(np.flatnonzero(mutual), len(second))


@dataclass(frozen=True)
class Donors:
    """The joint `points` of cells that have every assay, and the `weights` of their dimensions."""

    points: NDArray[np.float32] = stored("points")
    weights: NDArray[np.float32] = stored("weights")

    def nearest(self, points: NDArray[np.float32], count: int) -> NDArray[np.intp]:
        """Return the donors nearest to each point in the columns that it has, if it has some but not all."""
        found, known = np.zeros((len(points), min(count, len(self.points))), np.intp), np.isfinite(points)
        for has in np.unique(known[known.any(axis=1) & ~known.all(axis=1)], axis=0):
            rows = (known == has).all(axis=1)
            found[rows] = nearest((points[rows] * self.weights)[:, has], (self.points * self.weights)[:, has], count)
        return found

    def completions(self, points: NDArray[np.float32]) -> NDArray[np.float32]:
        """Fill the points' NaN, and any last columns that they lack, from each of their nearest donors in turn."""
        points = np.pad(points, [(0, 0), (0, len(self.weights) - points.shape[1])], constant_values=np.nan)
        return np.where(np.isfinite(points), points, self.points[self.nearest(points, THRESHOLDS.neighbours).T])
