"""The Dirichlet-process mixture (Blei and Jordan 2006), and Gaussian components as a prior and as a classifier."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import digamma
from sklearn.cluster import kmeans_plusplus

from ..serialise import stored

_VARIATIONAL_STEPS = 10


def softmax(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the softmax of each row, with a floor that keeps out the subnormal numbers on which a CPU crawls."""
    weights = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), np.float32(np.log(1e-12))))
    return weights / weights.sum(axis=1, keepdims=True)


def log_joint(points: Any, constant: Any, linear: Any, quadratic: Any) -> Any:
    """Return log p(point, component) from `Gaussians.coefficients`, as arrays or as tensors."""
    return constant + points @ linear + points**2 @ quadratic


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


def fit_mixture(points: NDArray[np.float32], size: int, alpha: float, seed: int) -> Gaussians:
    """Fit up to `size` round components of one variance under a stick-breaking prior, by variational steps.

    With a variance of its own, as in scikit-learn's mixtures, one wide component takes the shallow cells of all types.
    """
    points = np.ascontiguousarray(points)
    means = kmeans_plusplus(points.astype(float), min(size, len(points)), random_state=seed)[0].astype(np.float32)
    nearest = (points @ means.T - np.square(means).sum(axis=1) / 2).argmax(axis=1)
    responsibilities, total = np.eye(len(means), dtype=np.float32)[nearest], np.square(points).sum(dtype=float)
    for _ in range(_VARIATIONAL_STEPS):
        sizes = responsibilities.sum(axis=0)
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > 0.5)]
        means, sizes = (responsibilities.T @ points)[order] / sizes[order, None], sizes[order].astype(float)
        variance = max(total - sizes @ np.square(means).sum(axis=1), 0) / points.size + 1e-6
        # The expected log weights, given how many cells each stick and all the later ones hold.
        kept, passed = 1 + sizes, alpha + sizes[::-1].cumsum()[::-1] - sizes
        log_rest = digamma(passed[:-1]) - digamma(kept + passed)[:-1]
        log_weights = digamma(kept) - digamma(kept + passed) + np.r_[0, log_rest.cumsum()]
        gaussians = Gaussians(log_weights.astype(np.float32), means, np.full_like(means, 1 / variance))
        constant, linear, _ = gaussians.coefficients()
        responsibilities = softmax(constant + points @ linear)
    return gaussians


def likeliest(points: NDArray[np.float32], gaussians: Gaussians) -> NDArray[np.intp]:
    """Return each point's likeliest component."""
    return log_joint(points, *gaussians.coefficients()).argmax(axis=1)
