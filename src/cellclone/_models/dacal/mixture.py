"""The Dirichlet-process mixture (Blei and Jordan 2006), and Gaussian components as a prior and as a classifier."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import digamma

from ..serialise import stored
from .config import THRESHOLDS


def softmax(logits: NDArray[np.float32], axis: int = 1) -> NDArray[np.float32]:
    """Return the softmax, with a floor that keeps out the subnormal numbers on which a CPU crawls."""
    weights = logits - logits.max(axis=axis, keepdims=True)
    np.exp(np.maximum(weights, np.float32(np.log(1e-12)), out=weights), out=weights)
    weights /= weights.sum(axis=axis, keepdims=True)
    return weights


def log_joint(points: Any, constant: Any, linear: Any, quadratic: Any) -> Any:
    """Return log p(point, component) from `Gaussians.coefficients`, as arrays or as tensors."""
    table = points @ linear
    table += points**2 @ quadratic
    table += constant
    return table


@dataclass(frozen=True)
class Gaussians:
    """Components with diagonal covariances."""

    log_weights: NDArray[np.float32] = stored("log_weights")
    means: NDArray[np.float32] = stored("means")
    precisions: NDArray[np.float32] = stored("precisions")

    def __getitem__(self, components: NDArray) -> "Gaussians":
        return Gaussians(self.log_weights[components], self.means[components], self.precisions[components])

    def log_peaks(self) -> NDArray[np.float32]:
        """Return log p(point, component) at each component's mean."""
        return self.log_weights + np.log(self.precisions / (2 * np.pi)).sum(axis=1) / 2

    def coefficients(self) -> tuple[NDArray[np.floating], ...]:
        """Return what `log_joint` takes."""
        constant = self.log_peaks() - (self.precisions * self.means**2).sum(axis=1) / 2
        return constant, (self.precisions * self.means).T, -self.precisions.T / 2


def _cost(squares: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the sixth power of the distances, or all seeds would go to common types and none to a rare one."""
    return np.abs(squares) * np.square(squares)


def _seeded_components(points: NDArray[np.float32], size: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Give each point the nearest of `size` seeds, by greedy k-means++ (Arthur and Vassilvitskii 2007).

    scikit-learn's seeding takes no other cost, and would take longer than the rest of the mixture's fit.
    """
    squares, columns = np.square(points).sum(axis=1), np.ascontiguousarray(-2 * points.T)
    components, least = np.zeros(len(points), np.intp), np.square(points - rng.choice(points)).sum(axis=1)
    for component in range(1, size):
        odds = _cost(least).cumsum(dtype=float)
        trials = np.searchsorted(odds, rng.uniform(0, odds[-1], 2 + int(np.log(size))))
        distances = np.minimum(points[trials] @ columns + squares + squares[trials, None], least)
        best = distances[_cost(distances).sum(axis=1).argmin()]
        components[best < least], least = component, best
    return components


def fit_mixture(points: NDArray[np.float32], size: int, alpha: float, seed: int) -> Gaussians:
    """Fit up to `size` round components of one variance under a stick-breaking prior, by variational steps.

    With a variance of its own, as in scikit-learn's mixtures, one wide component takes the shallow cells of all types.
    """
    points = np.ascontiguousarray(points)
    size, total = min(size, len(points)), np.square(points).sum(dtype=float)
    components = _seeded_components(points, size, np.random.default_rng(seed))
    responsibilities = (components == np.arange(size)[:, None]).astype(np.float32)
    for _ in range(THRESHOLDS.iterations):
        sizes = responsibilities.sum(axis=1)
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > 0.5)]
        means, sizes = (responsibilities @ points)[order] / sizes[order, None], sizes[order].astype(float)
        variance = max(total - sizes @ np.square(means).sum(axis=1), 0) / points.size + 1e-6
        # The expected log weights, given how many cells each stick and all the later ones hold.
        kept, passed = 1 + sizes, alpha + sizes[::-1].cumsum()[::-1] - sizes
        log_rest = digamma(passed[:-1]) - digamma(kept + passed)[:-1]
        log_weights = digamma(kept) - digamma(kept + passed) + np.r_[0, log_rest.cumsum()]
        gaussians = Gaussians(log_weights.astype(np.float32), means, np.full_like(means, 1 / variance))
        constant, linear, _ = gaussians.coefficients()
        responsibilities = softmax(linear.T @ points.T + constant[:, None], axis=0)
    return gaussians


def likeliest(points: NDArray[np.float32], gaussians: Gaussians) -> NDArray[np.intp]:
    """Return each point's likeliest component."""
    return log_joint(points, *gaussians.coefficients()).argmax(axis=1)
