"""Variational inference for a mixture whose class means are copy numbers times each gene's dosage response.

In units of noise, cell i of class c shows `root[i] * effects[c]`, plus its programmes, plus noise. The programmes'
loadings are integrated out, which shrinks the data along each of their features.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, rel_entr, softmax

from .arrays import Floats
from .responses import LEVELS

_MARKER_VARIANCE = 1.0
_MOST_STARTS = 24


@dataclass(frozen=True)
class Prior:
    """The chance of each class before a cell's dosage is seen, given the features that mark clones or batches."""

    log_shares: Floats
    slopes: Floats
    pseudocounts: Floats

    @classmethod
    def even(cls, n_markers: int, pseudocounts: Floats) -> "Prior":
        """Give every class the same chance."""
        n_classes = len(pseudocounts)
        return cls(np.full(n_classes, -np.log(n_classes)), np.zeros((n_markers, n_classes)), pseudocounts)

    def log_chances(self, markers: Floats) -> Floats:
        """Return the log prior of cells."""
        return log_softmax(self.log_shares + markers @ self.slopes, axis=1)

    def held_out(self, markers: Floats, posterior: Floats) -> Floats:
        """Return the log prior that each fitted cell would have had if the slopes were fitted without it."""
        logs = self.log_chances(markers)
        chances, squares = np.exp(logs), np.square(markers)
        spread = chances * (1 - chances)
        leverage = squares @ (1 / (squares.T @ spread + 1 / _MARKER_VARIANCE))
        return logs - leverage * (posterior - chances) / np.maximum(1 - leverage * spread, 0.5)

    def improved(self, markers: Floats, posterior: Floats) -> "Prior":
        """Take one step towards the prior that fits the posterior best."""
        chances = np.exp(self.log_chances(markers))
        extra = self.pseudocounts.sum() * np.exp(self.log_shares)
        shares = self.log_shares + np.log((posterior.sum(axis=0) + self.pseudocounts) / (chances.sum(axis=0) + extra))
        gradient = markers.T @ (posterior - chances) - self.slopes / _MARKER_VARIANCE
        curvature = 2 * (np.abs(markers) * np.abs(markers).sum(axis=1, keepdims=True)).T @ (chances * (1 - chances))
        step = np.clip(gradient / (curvature + 1 / _MARKER_VARIANCE), -0.5, 0.5)
        return replace(self, log_shares=log_softmax(shares), slopes=self.slopes + step)

    def cost(self, markers: Floats, posterior: Floats) -> float:
        """Return the divergence of the posterior from the prior, with the price of the prior's own parameters."""
        even = self.pseudocounts / self.pseudocounts.sum()
        own = self.pseudocounts @ (np.log(even) - self.log_shares) + np.square(self.slopes).sum() / _MARKER_VARIANCE / 2
        return float(rel_entr(posterior, np.exp(self.log_chances(markers)) + 1e-300).sum() + own)

    def complexity(self, markers: Floats, posterior: Floats) -> float:
        """Return the further price of having fitted the slopes (Occam's factor), for comparing sets of markers."""
        chances = np.exp(self.log_chances(markers))
        information = np.square(markers).T @ np.maximum(chances * (1 - chances) - posterior * (1 - posterior), 0)
        return float(np.log1p(_MARKER_VARIANCE * information).sum() / 2)


@dataclass(frozen=True)
class CellTerms:
    """The cells' side of the model: the roots of their precisions, their features, and how far each is removed.

    `marking` tells which features may mark classes, and `markers` holds those and the batches.
    """

    root: Floats
    basis: Floats
    shrinkage: Floats
    marking: NDArray[np.bool_]
    markers: Floats

    def removed(self, values: Floats) -> Floats:
        """Take the programmes out of columns of values."""
        return values - self.basis @ (self.shrinkage[:, None] * (self.basis.T @ values))

    @cached_property
    def own_weight(self) -> Floats:
        """The precision that each cell keeps once the programmes are out."""
        return self.root**2 * (1 - np.square(self.basis) @ self.shrinkage)

    @property
    def n_free(self) -> float:
        """The degrees of freedom that the programmes leave."""
        return float((self.own_weight / self.root**2).sum())

    def others(self, posterior: Floats) -> Floats:
        """Return the class mixture that the other cells' programmes predict for each cell, times its weight."""
        return self.own_weight[:, None] * posterior - self.root[:, None] * self.removed(self.root[:, None] * posterior)

    def moments(self, posterior: Floats) -> Floats:
        """Return the expected product of the class indicators, once the programmes are out."""
        return np.diag(self.own_weight @ posterior) - posterior.T @ self.others(posterior)

    def log_likelihoods(self, scores: Floats, gram: Floats, posterior: Floats) -> Floats:
        """Return each cell's log likelihood of each class, with the programmes' loadings fitted to the other cells.

        `scores` are the weighted products of the cleaned data with the effects, and `gram` those among the effects.
        """
        return scores + self.others(posterior) @ gram - self.own_weight[:, None] * np.diag(gram) / 2


@dataclass(frozen=True)
class Solution:
    """A posterior over classes with its prior, and its bound on the log evidence against having no dosage at all."""

    posterior: Floats
    prior: Prior
    evidence: float
    response: float
    likelihoods: Floats | float = 0.0


def _fit_shared_response(cells: CellTerms, scores: Floats, gram: Floats, start: Solution, n_steps: int) -> Solution:
    """Fit the classes as if all genes had one response; it costs nothing per gene, so it suits many starts."""
    posterior, prior, response = start.posterior, start.prior, start.response
    for _ in range(n_steps):
        likelihoods = cells.log_likelihoods(response * scores, response**2 * gram, posterior)
        posterior = softmax(likelihoods + prior.held_out(cells.markers, posterior), axis=1)
        prior = prior.improved(cells.markers, posterior)
        fit, size = (scores * posterior).sum(), (cells.moments(posterior) * gram).sum()
        response = float(np.clip(fit / max(size, 1e-9), 0.02, LEVELS[-1]))
    evidence = response * fit - response**2 * size / 2 - prior.cost(cells.markers, posterior)
    return Solution(posterior, prior, float(evidence), response, likelihoods)


def search(cells: CellTerms, products: Floats, gram: Floats, pseudocounts: Floats) -> list[Solution]:
    """Fit the mixture from many starts, and return the solutions with the best first.

    A gene's baseline is unknown, so the cloud of cells can be laid on the clones in several ways. Each start puts most
    cells in another class. `products` are those of the data with the full dosage effects.
    """
    prior = Prior.even(cells.markers.shape[1], pseudocounts)
    even = np.exp(prior.log_shares)
    favoured = np.eye(len(even))[:: -(-len(even) // _MOST_STARTS)]
    # Features that mark clones are first left in the data; once they are out, cells hardly change class.
    stages = [(replace(cells, shrinkage=cells.shrinkage * ~cells.marking), 20), (cells, 10)]
    scores = [cells.root[:, None] * stage.removed(products) for stage, _ in stages]
    solutions = []
    for shares in (even, *(0.3 * even + 0.7 * favoured)):
        solution = Solution(np.tile(shares, (len(products), 1)), replace(prior, log_shares=np.log(shares)), 0.0, 0.6)
        for (stage, n_steps), cleaned in zip(stages, scores, strict=True):
            solution = _fit_shared_response(stage, cleaned, gram, solution, n_steps)
        solutions.append(solution)
    return sorted(solutions, key=lambda solution: -solution.evidence)


def confusion(solutions: list[Solution]) -> Floats:
    """Return how the best solution's classes are shared out by all solutions, each weighted by its evidence."""
    # The priors are left out, as they differ between starts even where the data say the same.
    best = softmax(solutions[0].likelihoods, axis=1)
    identity, total = np.eye(best.shape[1]), np.zeros((best.shape[1],) * 2)
    for solution, weight in zip(solutions, softmax([solution.evidence / 2 for solution in solutions]), strict=True):
        # Only the probability that moved counts, so the doubt within one solution is not counted twice.
        change = softmax(solution.likelihoods, axis=1) - best
        lost, gained = np.maximum(-change, 0), np.maximum(change, 0)
        moved = lost.T @ (gained / (gained.sum(axis=1, keepdims=True) + 1e-12)) / (best.sum(axis=0)[:, None] + 1e-12)
        total += weight * (moved + identity * (1 - moved.sum(axis=1)))
    return total
