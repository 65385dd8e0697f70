"""Score any cell against the classes of a fitted mixture."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import softmax

from .arrays import Floats
from .mixture import Mixture
from .ratios import Deviations
from .scores import CountSample, Scorer
from .thresholds import THRESHOLDS

_LEAST_RATIO = 0.15


class ClassScores(NamedTuple):
    """Cells by classes, and the cells' `latent` factors.

    Only `log_joint` allows for the scatter of DNA cells. `residuals` is how far the scores exceed their expectation.
    """

    log_likelihoods: Floats
    log_priors: Floats
    log_joint: Floats
    residuals: Floats
    latent: Floats

    @property
    def posterior(self) -> Floats:
        """Each cell's probability of each class."""
        return softmax(self.log_joint, axis=1)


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
        Rows by windows, whose cross products are the covariance of the cells' own ratios within a class.
    """

    scorer: Scorer
    changes: Floats
    precisions: Floats
    nuisance: Floats
    log_priors: Floats
    slopes: Floats
    offsets: Floats
    scatter: Floats

    @classmethod
    def of(cls, mixture: Mixture, scatter: Floats | None = None) -> "DosageClassifier":
        """Take what is needed."""
        scorer, data = mixture.scorer, mixture.data
        centre = mixture.sizes @ mixture.means / mixture.sizes.sum()
        nuisance = data.transform @ mixture.loadings
        nuisance[0] += centre
        changes = (mixture.means - centre) / scorer.scales
        log_priors = mixture.log_priors(mixture.posterior)[0]
        scatter = changes[:0] if scatter is None else scatter
        precisions = scorer.scales**2 / data.inflation
        return cls(scorer, changes, precisions, nuisance, log_priors, *_discriminant(mixture), scatter)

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
        # A window's change comes from the part of its genes that follow dosage, whose own ratios are these.
        ratios = np.maximum(1 + self.changes / THRESHOLDS.usual_response, _LEAST_RATIO)
        slopes, offsets = (
            THRESHOLDS.usual_response * np.log(ratios),
            THRESHOLDS.usual_response**2 * (ratios - 1 - np.log(ratios)),
        )
        fits = seen @ (slopes * self.precisions).T - weights * (offsets @ self.precisions)
        log_priors = scores.batches @ self.log_priors
        log_priors += weights * (scores.covariates @ self.slopes - weights * self.offsets)
        effects = self.changes * self.precisions
        # Along the line between two classes the scatter adds to the noise, which shrinks their log likelihood ratio.
        places, own = self.changes * np.sqrt(self.precisions), effects @ self.scatter.T
        distances = cdist(places, places, "sqeuclidean") + 1e-9
        discounts = distances / (distances + cdist(own, own, "sqeuclidean"))
        best = (weights * fits + log_priors).argmax(axis=1)
        joint = weights * (fits - fits[np.arange(len(best)), best, None]) * discounts[best] + log_priors
        residuals = seen @ effects.T - weights * (softmax(joint, axis=1) @ (places @ places.T))
        latent = scores.covariates[:, scores.covariates.shape[1] - self.scorer.axes.shape[1] :]
        return ClassScores(weights * fits, log_priors, joint, residuals, latent / np.maximum(weights, 1e-12))
