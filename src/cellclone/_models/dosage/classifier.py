"""Score any cell against the classes of a fitted mixture."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from .arrays import Floats
from .mixture import Mixture
from .ratios import Deviations
from .scores import CountSample, Scorer

_LEAST_RATIO = 0.15


class ClassScores(NamedTuple):
    """Cells by classes, and the cells' `latent` factors.

    Only `posterior` allows for doubt in the DNA. `residuals` is how far the scores exceed their expectation.
    """

    log_likelihoods: Floats
    log_priors: Floats
    posterior: Floats
    residuals: Floats
    latent: Floats


def _discriminant(mixture: Mixture) -> tuple[Floats, Floats]:
    """Fit a linear discriminant of the classes to the linked factors, such as the types of normal cells.

    It is fitted once, to what dosage alone says of the cells. Within the mixture it would confirm its own labels.
    """
    data = mixture.data
    overlaps = data.overlaps(mixture.posterior)[data.linked]
    means = overlaps / (data.scores.weights**2 @ mixture.posterior + 1)
    within = (np.eye(len(means), dtype=np.float32) - means @ overlaps.T) / mixture.sizes.sum()
    slopes = np.linalg.solve(within, means)
    return data.transform[:, data.linked] @ slopes, np.sum(means * slopes, axis=0) / 2


@dataclass(frozen=True)
class DosageClassifier:
    """All that prediction needs of a mixture.

    Attributes
    ----------
    changes
        The classes' expected ratios to the mean of the fitted cells, less 1, by windows.
    precisions
        What each window tells about its ratio, after calibration; 0 for a window that is held out.
    nuisance
        What each covariate adds to the scores.
    log_priors
        The classes' log fractions in each batch.
    slopes, offsets
        The linear discriminant of the linked factors: covariates by classes, and classes.
    scatter
        The principal axes of the DNA cells about their clones, as rows whose lengths are their spread over the noise.
    chances
        The probability that a cell with each class's profile belongs to each class.
    """

    scorer: Scorer
    changes: Floats
    precisions: Floats
    nuisance: Floats
    log_priors: Floats
    slopes: Floats
    offsets: Floats
    scatter: Floats
    chances: Floats

    @classmethod
    def of(cls, mixture: Mixture) -> "DosageClassifier":
        """Take what is needed, with no doubt about the classes."""
        scorer, data = mixture.scorer, mixture.data
        centre = mixture.sizes @ mixture.means / mixture.sizes.sum()
        nuisance = data.transform @ mixture.loadings
        nuisance[0] += centre
        changes = (mixture.means - centre) / scorer.scales
        log_priors = mixture.log_priors(mixture.posterior)
        precisions = scorer.scales**2 / data.inflation
        sure = changes[:0], np.eye(len(changes))
        return cls(scorer, changes, precisions, nuisance, log_priors, *_discriminant(mixture), *sure)

    def without(self, held_out: NDArray[np.bool_] | None) -> "DosageClassifier":
        """Return the classifier that reads no window with any of the `held_out` columns of the counts."""
        if held_out is None:
            return self
        windows = self.scorer.windows
        kept = windows.sums(held_out[self.scorer.genes].astype(np.float32)) == 0
        read = windows.spread(kept.astype(np.float32))
        axes = self.scorer.axes * (read / max(read.mean(), 1e-6))[:, None]
        return replace(self, scorer=replace(self.scorer, axes=axes), precisions=self.precisions * kept)

    def classify(self, sample: CountSample, deviations: Deviations) -> ClassScores:
        """Return the quasi-Poisson likelihoods (Wedderburn 1974): counts vary more where the dose is higher."""
        scores = self.scorer.score(sample, deviations)
        weights = scores.weights[:, None]
        seen = (scores.values - scores.covariates @ self.nuisance) / self.scorer.scales
        ratios = np.maximum(1 + self.changes, _LEAST_RATIO)
        fits = seen @ (np.log(ratios) * self.precisions).T - weights * ((ratios - 1 - np.log(ratios)) @ self.precisions)
        log_priors = scores.batches @ self.log_priors
        log_priors += weights * (scores.covariates @ self.slopes - weights * self.offsets)
        cells, places = seen * np.sqrt(self.precisions), self.changes * np.sqrt(self.precisions)
        joint = weights * fits + self._excused(cells, places, weights) + log_priors
        posterior = softmax(joint, axis=1) @ self.chances
        residuals = (cells - weights * (posterior @ places)) @ places.T
        latent = scores.covariates[:, scores.covariates.shape[1] - self.scorer.axes.shape[1] :]
        return ClassScores(weights * fits, log_priors, posterior, residuals, latent / np.maximum(weights, 1e-12))

    def _excused(self, cells: Floats, places: Floats, weights: Floats) -> Floats:
        """Return what each log likelihood gains if the scatter adds to the noise, by Woodbury's identity."""
        own, expected = cells @ self.scatter.T, places @ self.scatter.T
        shares = weights**2 / (1 + weights**2 * np.square(self.scatter).sum(axis=1))
        return weights * (weights * (shares @ expected.T**2) / 2 - (shares * own) @ expected.T)
