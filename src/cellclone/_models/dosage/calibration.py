"""Take out of the scores what passes for dosage by chance, and calibrate the noise that is left.

Both rest on one device: the clones' differences are shifted along the genome, onto genes that they do not concern.
Whatever the cells show along those null profiles is not dosage.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special

from .arrays import Floats
from .scores import N_COMMON_COVARIATES, Scorer, Scores, orthonormal
from .thresholds import THRESHOLDS

_N_NULL_PROFILES = 96
_LEAST_INFLATION = 0.5


def null_directions(scorer: Scorer, profiles: Floats) -> tuple[Floats, Floats]:
    """Return a basis of the profiles' differences, and unit directions outside it that hold them shifted."""
    differences = profiles - profiles.mean(axis=0)
    basis = orthonormal(scorer.means(differences).T)
    by_gene = scorer.windows.spread(differences.astype(np.float32))
    shifts = np.linspace(0, by_gene.shape[1], _N_NULL_PROFILES + 2)[1:-1].astype(np.intp)
    rolled = np.array([np.roll(by_gene[number % len(by_gene)], shift) for number, shift in enumerate(shifts)])
    shifted = scorer.means(scorer.windows.means(rolled, scorer.gene_precisions)).T
    shifted -= basis @ (basis.T @ shifted)
    lengths = np.linalg.norm(shifted, axis=0)
    return basis, shifted[:, lengths > 1e-3] / lengths[lengths > 1e-3]


def null_variances(rows: Floats, null: Floats) -> Floats:
    """Return the variance of each row along the null directions, or 1 if there are none."""
    return np.square(rows @ null).mean(axis=1) if null.size else np.ones(len(rows), np.float32)


def _orthonormaliser(covariates: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """Return the matrix that makes the covariates orthonormal in their order, and which of them are not redundant."""
    gram = covariates.T.astype(np.float64) @ covariates
    ridge = np.diag(1e-9 * np.diag(gram) + 1e-12)
    kept = np.flatnonzero(np.diag(linalg.cholesky(gram + ridge)) ** 2 > 1e-5 * np.diag(gram) + 1e-9)
    transform = np.zeros((len(gram), len(kept)), np.float32)
    transform[kept] = linalg.inv(linalg.cholesky(gram[np.ix_(kept, kept)]))
    return transform, kept


@dataclass(frozen=True)
class CalibratedScores:
    """Scores without the effects of their covariates, as if the cells all had one profile.

    Attributes
    ----------
    transform, factors, loadings
        The covariates times `transform` are the orthonormal `factors`, whose products with the scores are `loadings`.
    shrinkage
        The fraction of each factor's loadings that is taken out.
    linked
        Which latent factors follow the profiles beyond chance. They stay in the scores.
    inflation
        The variance of the noise along null profiles; independent genes would give 1, less what the factors explain.
    n_known_factors
        How many of the factors are known covariates; the rest are latent.
    """

    scores: Scores
    transform: Floats
    factors: Floats
    loadings: Floats
    shrinkage: Floats
    linked: NDArray[np.bool_]
    values: Floats
    inflation: float
    n_known_factors: int

    @classmethod
    def of(cls, scorer: Scorer, scores: Scores, profiles: Floats) -> "CalibratedScores":
        """Calibrate scores for telling these profiles apart."""
        transform, kept = _orthonormaliser(scores.covariates)
        factors = scores.covariates @ transform
        loadings = factors.T @ scores.values
        basis, null = null_directions(scorer, profiles)
        n_free = max(np.count_nonzero(scores.weights) - len(kept), 1)
        variances = null_variances(loadings, null)
        total = null_variances(scores.values, null).sum()
        noise = max((total - variances.sum()) / n_free, _LEAST_INFLATION)
        variances = np.maximum(variances, noise)

        # No factor reaches this squared loading by chance, in null variances.
        limit = special.chdtri(max(basis.shape[1], 1), THRESHOLDS.false_link_rate / len(kept))
        is_latent = kept >= scores.covariates.shape[1] - scorer.axes.shape[1]
        n_known = int(np.count_nonzero(~is_latent))
        linked = is_latent & (np.square(loadings @ basis).sum(axis=1) > limit * variances)
        shrinkage = np.where(linked, 0, 1 - noise / variances).astype(np.float32)
        # Nothing is known of a gene's baseline.
        shrinkage[0] = 1
        values = scores.values - factors @ (shrinkage[:, None] * loadings)
        return cls(scores, transform, factors, loadings, shrinkage, linked, values, float(noise), n_known)

    @property
    def n_baselines(self) -> float:
        """The effective number of batches that have a baseline of their own."""
        return 1 + float(self.shrinkage[N_COMMON_COVARIATES : self.n_known_factors].sum())

    def overlaps(self, posterior: Floats) -> Floats:
        """Return the factors' products with the classes."""
        return self.factors.T @ (self.scores.weights[:, None] * posterior)
