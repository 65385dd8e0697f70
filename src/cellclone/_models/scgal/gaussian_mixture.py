"""The paper's clustering: a Gaussian mixture of the embedding, chosen by BIC (Schwarz 1978)."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax
from scipy.stats import multivariate_normal

from ..serialise import stored

_STARTS = 50
_PATIENCE = 10
_SMALLEST_CLUSTER = 3
_MOST_CLUSTERS = 30
_CELLS_PER_CLUSTER = 10


@dataclass(frozen=True)
class LatentGaussians:
    """The components of a mixture with full covariances."""

    weights: NDArray[np.float64] = stored("weights")
    means: NDArray[np.float64] = stored("means")
    covariances: NDArray[np.float64] = stored("covariances")

    def __getitem__(self, index: NDArray[np.integer]) -> "LatentGaussians":
        return LatentGaussians(self.weights[index], self.means[index], self.covariances[index])

    def probabilities(self, latent: NDArray[np.floating]) -> NDArray[np.float64]:
        """Return cells by components."""
        components = zip(self.means, self.covariances, strict=True)
        densities = [
            multivariate_normal.logpdf(latent, mean, spread, allow_singular=True) for mean, spread in components
        ]
        return softmax(np.reshape(densities, (len(self.weights), -1)).T + np.log(self.weights), axis=1)


def cluster_counts(n_cells: int) -> range:
    """Return the numbers of clusters to try."""
    return range(1, min(_MOST_CLUSTERS, max(1, n_cells // _CELLS_PER_CLUSTER)) + 1)


def select_mixture(
    latent: NDArray[np.floating], counts: Sequence[int], seed: int, starts: int = _STARTS
) -> tuple[LatentGaussians, pd.DataFrame]:
    """Fit each count in turn, and return the mixture of least BIC with the curve.

    The search stops when more than ten counts in a row have not lowered the BIC. A mixture with a cluster of fewer
    than three cells is invalid, and is chosen only if there is no other.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture
    from threadpoolctl import threadpool_limits

    points = latent.astype(np.float64)
    fits, rows, best = [], [], 0
    for count in counts:
        mixture = GaussianMixture(count, n_init=starts, random_state=seed)
        # Each of the many fits is so small that threads only wait for each other.
        with warnings.catch_warnings(), threadpool_limits(1):
            # Identical cells leave components empty, which `valid` records.
            warnings.simplefilter("ignore", ConvergenceWarning)
            sizes = np.bincount(mixture.fit_predict(points), minlength=count)
        fits.append(LatentGaussians(mixture.weights_, mixture.means_, mixture.covariances_))
        rows.append((count, mixture.bic(points), bool(sizes.min() >= _SMALLEST_CLUSTER)))
        best = min(range(len(rows)), key=lambda row: (not rows[row][2], rows[row][1]))
        if len(rows) - 1 - best > _PATIENCE:
            break
    return fits[best], pd.DataFrame(rows, columns=["n_clusters", "bic", "valid"])
