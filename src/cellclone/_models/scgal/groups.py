"""Groups of cells, as counts of their binary features."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from ..._arrays.labels import members
from ..serialise import stored

Index = NDArray[np.integer] | NDArray[np.bool_] | list[int] | slice


def compact(labels: NDArray[np.intp]) -> NDArray[np.intp]:
    """Renumber labels without gaps."""
    return np.unique(labels, return_inverse=True)[1]


@dataclass(frozen=True)
class GroupCounts:
    """For each group, its `sizes`, and for each feature the cells that say `yes` among those where it is `known`."""

    sizes: NDArray[np.float32] = stored("sizes")
    yes: NDArray[np.float32] = stored("yes")
    known: NDArray[np.float32] = stored("known")

    @classmethod
    def count(cls, binary: NDArray[np.int8], labels: NDArray[np.integer]) -> "GroupCounts":
        """Count the features of cells by label."""
        groups = [binary[rows] for rows in members(labels)]
        # The narrowest type that holds the sums is the fastest.
        total = np.min_scalar_type(-len(binary) - 1)
        balances = np.array([group.sum(axis=0, dtype=total) for group in groups], np.float32)
        known = np.array([np.abs(group).sum(axis=0, dtype=total) for group in groups], np.float32)
        return cls(np.bincount(labels).astype(np.float32), (balances + known) / 2, known)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: Index) -> "GroupCounts":
        return GroupCounts(self.sizes[index], self.yes[index], self.known[index])

    def __sub__(self, other: "GroupCounts") -> "GroupCounts":
        return GroupCounts(self.sizes - other.sizes, self.yes - other.yes, self.known - other.known)

    def beside(self, other: "GroupCounts") -> "GroupCounts":
        """Return these groups followed by the `other` ones."""
        sizes = np.concatenate([self.sizes, other.sizes])
        return GroupCounts(sizes, np.vstack([self.yes, other.yes]), np.vstack([self.known, other.known]))

    def restricted(self, features: Index) -> "GroupCounts":
        """Keep some of the features."""
        return GroupCounts(self.sizes, self.yes[:, features], self.known[:, features])

    def joined(self, parents: NDArray[np.integer]) -> "GroupCounts":
        """Add up the groups that share a parent."""
        summing = np.eye(parents.max() + 1, dtype=np.float32)[:, parents]
        return GroupCounts(summing @ self.sizes, summing @ self.yes, summing @ self.known)

    @property
    def rates(self) -> NDArray[np.float32]:
        """The fraction of each group that has each feature; one half where nothing is known."""
        return (self.yes + 1e-6) / (self.known + 2e-6)

    @property
    def minority(self) -> NDArray[np.float32]:
        """The cells of each group that disagree with its majority on each feature."""
        return np.minimum(self.yes, self.known - self.yes)

    def cost(self) -> NDArray[np.floating]:
        """Return the negative log likelihood of each group's counts of each feature, at their own rates."""
        rates = np.clip(self.rates, 1e-6, 1 - 1e-6)
        return -(self.yes * np.log(rates) + (self.known - self.yes) * np.log1p(-rates))

    def label_cost(self) -> float:
        """Return the negative log likelihood of the cells' falling into groups of these sizes."""
        return -float(xlogy(self.sizes, self.sizes / self.sizes.sum()).sum())

    def distances(self, weight: NDArray[np.float32]) -> NDArray[np.float64]:
        """Return the weighted squared distances between the groups' rates, with an infinite diagonal."""
        rates = self.rates
        points = (rates - rates.mean(axis=0)) * np.sqrt(weight)
        products = (points @ points.T).astype(np.float64)
        distances = np.maximum(np.diag(products)[:, None] + np.diag(products) - 2 * products, 0)
        np.fill_diagonal(distances, np.inf)
        return distances
