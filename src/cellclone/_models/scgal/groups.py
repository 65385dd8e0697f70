"""Groups of cells as counts of their characters, and the likelihood that assigns cells to them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ..serialise import stored
from .characters import Characters

FEWEST_CELLS = 5
# Characters err together more than their weights allow for, so log likelihoods overstate the evidence this many times.
TEMPERATURE = 3
_CHANCE_DISSENT, _REAL_DISSENT = 0.15, 0.45
_LEAST_ERROR = 0.005
# One change of a cell's own can explain any misfit within a region, so none costs more log likelihood than this.
_PRIVATE_EVENT = 20


@dataclass(frozen=True)
class Groups:
    """For each group, its `sizes`, and for each character the cells that say `yes` among those where it is `known`."""

    sizes: NDArray[np.float32] = stored("sizes")
    yes: NDArray[np.float32] = stored("yes")
    known: NDArray[np.float32] = stored("known")

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: NDArray[np.integer] | NDArray[np.bool_] | list[int]) -> "Groups":
        return Groups(self.sizes[index], self.yes[index], self.known[index])

    def __sub__(self, other: "Groups") -> "Groups":
        return Groups(self.sizes - other.sizes, self.yes - other.yes, self.known - other.known)

    def joined(self, parents: NDArray[np.integer]) -> "Groups":
        """Add up the groups that share a parent."""
        members = one_hot(parents).T
        return Groups(members @ self.sizes, members @ self.yes, members @ self.known)

    @property
    def rates(self) -> NDArray[np.float32]:
        """The share of each group that has each character; one half where nothing is known."""
        return (self.yes + 1e-6) / (self.known + 2e-6)

    def error_rates(self) -> NDArray[np.float32]:
        """Return the share of all cells that disagree with their group's majority, for each character."""
        return np.minimum(self.yes, self.known - self.yes).sum(axis=0) / np.maximum(self.known.sum(axis=0), 1)

    def chances(self, error_rates: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the chance that a further cell of each group has each character.

        Groups share their error rates, or a loose group would draw in the noisy cells of every clone. A group's own
        rate takes over only where so many of its cells dissent that they must carry a real event.
        """
        dissenters = np.minimum(self.yes, self.known - self.yes)
        excess = np.maximum(dissenters - (FEWEST_CELLS - 1), 0) / np.maximum(self.known, 1) - error_rates
        own = np.clip((excess - _CHANCE_DISSENT) / (_REAL_DISSENT - _CHANCE_DISSENT), 0, 1)
        error = np.where(self.known > 0, error_rates + own * excess + _LEAST_ERROR, np.float32(0.5))
        return np.where(2 * self.yes > self.known, 1 - error, error)

    def cost(self) -> NDArray[np.float32]:
        """Return the negative log likelihood of each group's counts of each character, at their own rates."""
        rates = np.clip(self.rates, 1e-6, 1 - 1e-6)
        return -(self.yes * np.log(rates) + (self.known - self.yes) * np.log1p(-rates))

    def distances(self, weight: NDArray[np.float32]) -> NDArray[np.float64]:
        """Return the weighted squared distances between the groups' rates, with an infinite diagonal."""
        points = (self.rates - self.rates.mean(axis=0)) * np.sqrt(weight)
        products = (points @ points.T).astype(np.float64)
        distances = np.maximum(np.diag(products)[:, None] + np.diag(products) - 2 * products, 0)
        np.fill_diagonal(distances, np.inf)
        return distances


def joining(n_groups: int, kept: int, dropped: int) -> NDArray[np.intp]:
    """Return the parents that put group `dropped` into the earlier group `kept`, and close the gap."""
    groups = np.arange(n_groups)
    return np.where(groups == dropped, kept, groups - (groups > dropped))


def one_hot(labels: NDArray[np.integer]) -> NDArray[np.float32]:
    """Return cells by groups; a label of -1 is in no group."""
    return (labels[:, None] == np.arange(labels.max() + 1)).astype(np.float32)


class Cells:
    """The characters of cells, as `Characters.read` gives them, with each character's weight and region."""

    def __init__(self, signs: NDArray[np.number], weight: NDArray[np.float32], region: NDArray[np.intp]) -> None:
        self.signs, self.weight, self.region = signs.astype(np.float32, copy=False), weight, region
        self.known = None if signs.all() else np.abs(self.signs)

    @classmethod
    def of(cls, states: NDArray[np.int8], characters: Characters) -> "Cells":
        """Read the characters of cells from their states."""
        return cls(characters.read(states), characters.weight, characters.region)

    def __len__(self) -> int:
        return len(self.signs)

    def __getitem__(self, rows: NDArray[np.integer] | NDArray[np.bool_]) -> "Cells":
        return Cells(self.signs[rows], self.weight, self.region)

    def restricted(self, characters: NDArray[np.intp]) -> "Cells":
        """Keep some of the characters."""
        return Cells(self.signs.take(characters, axis=1), self.weight[characters], self.region[characters])

    def count(self, members: NDArray[np.float32]) -> Groups:
        """Count the characters of each column of `members`, which is cells by groups."""
        sizes, balance = members.sum(axis=0), members.T @ self.signs
        known = np.broadcast_to(sizes[:, None], balance.shape) if self.known is None else members.T @ self.known
        return Groups(sizes, np.asarray((balance + known) / 2, np.float32), known)

    def _by_region(self, if_yes: NDArray[np.float32], if_no: NDArray[np.float32]) -> NDArray[np.float32]:
        """Add up each row of scores over each region's characters, giving regions by rows by cells."""
        slope, middle = (if_yes - if_no) * (self.weight / 2), (if_yes + if_no) * (self.weight / 2)
        totals = np.zeros((self.region.max() + 1, len(slope), len(self)), np.float32)
        for start, stop in pairwise([*np.flatnonzero(np.diff(self.region, prepend=-1)), len(self.region)]):
            run, total = slice(start, stop), totals[self.region[start]]
            total += slope[:, run] @ self.signs[:, run].T
            total += (
                middle[:, run].sum(axis=1)[:, None] if self.known is None else middle[:, run] @ self.known[:, run].T
            )
        return totals

    def noise(self, groups: Groups) -> NDArray[np.float32]:
        """Return the root of each cell's errors in its nearest group over the usual errors, and at least 1."""
        known = self.weight.sum() if self.known is None else self.known @ self.weight
        agreement = self.signs @ (np.sign(2 * groups.yes - groups.known) * self.weight).T
        usual = (groups.error_rates() + _LEAST_ERROR) @ self.weight
        return np.sqrt(np.maximum((known - agreement.max(axis=1)) / 2 / usual, 1))

    def log_posterior(self, groups: Groups, noise: NDArray[np.float32] | float = 1) -> NDArray[np.float32]:
        """Score each cell in each group, with the groups' sizes as the prior and less trust in a noisier cell."""
        chances = groups.chances(groups.error_rates())
        scores = self._by_region(np.log(chances), np.log1p(-chances))
        scores -= scores.max(axis=1, keepdims=True)
        evidence = np.maximum(scores, -_PRIVATE_EVENT, out=scores).sum(axis=0) / (TEMPERATURE * noise)
        return evidence.T + np.log(groups.sizes)

    def prefer(self, these: Groups, those: Groups, error_rates: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Tell whether each cell is likelier in each of `these` groups than in its counterpart among `those`."""
        here, there = these.chances(error_rates), those.chances(error_rates)
        ratios = self._by_region(np.log(here / there), np.log((1 - here) / (1 - there)))
        odds = (these.sizes + 1e-6) / (those.sizes + 1e-6)
        return np.clip(ratios, -_PRIVATE_EVENT, _PRIVATE_EVENT, out=ratios).sum(axis=0).T + np.log(odds) > 0
