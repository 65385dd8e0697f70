"""Score any cell against the classes of a fitted mixture."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from .arrays import Floats
from .mixture import USUAL_RESPONSE, Mixture
from .priors import Prior
from .programmes import markers
from .ratios import Deviations
from .scores import CountSample, Scorer

_LEAST_RATIO = 0.15


class Verdict(NamedTuple):
    """Cells by classes, and the cells' programmes. `leanings` is how far the data lean beyond the `posterior`."""

    log_likelihoods: Floats
    log_priors: Floats
    posterior: Floats
    leanings: Floats
    programmes: Floats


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
    """

    scorer: Scorer
    changes: Floats
    precisions: Floats
    nuisance: Floats
    marker_transform: Floats
    prior: Prior

    @classmethod
    def of(cls, mixture: Mixture) -> "DosageClassifier":
        """Take what is needed."""
        scorer, data = mixture.scorer, mixture.data
        centre = mixture.sizes @ mixture.means / mixture.sizes.sum()
        nuisance = data.transform @ mixture.loadings
        nuisance[0] += centre
        changes = (mixture.means - centre) / scorer.scales
        return cls(scorer, changes, scorer.scales**2 / data.inflation, nuisance, data.marker_transform, mixture.prior)

    def without(self, held_out: NDArray[np.bool_]) -> "DosageClassifier":
        """Return the classifier that reads no window with any of the `held_out` columns of the counts."""
        if not held_out.any():
            return self
        windows = self.scorer.windows
        kept = windows.sums(held_out[self.scorer.genes].astype(np.float32)) == 0
        read = windows.spread(kept.astype(np.float32))
        axes = self.scorer.axes * (read / max(read.mean(), 1e-6))[:, None]
        return replace(self, scorer=replace(self.scorer, axes=axes), precisions=self.precisions * kept)

    def judge(self, sample: CountSample, deviations: Deviations) -> Verdict:
        """Return the quasi-Poisson likelihoods (Wedderburn 1974): counts vary more where the dose is higher."""
        scores = self.scorer.score(sample, deviations)
        weights = scores.weights[:, None]
        seen = (scores.values - scores.covariates @ self.nuisance) / self.scorer.scales
        # A window's change comes from the part of its genes that follow dosage, whose own ratios are these.
        ratios = np.maximum(1 + self.changes / USUAL_RESPONSE, _LEAST_RATIO)
        slopes, offsets = USUAL_RESPONSE * np.log(ratios), USUAL_RESPONSE**2 * (ratios - 1 - np.log(ratios))
        fits = seen @ (slopes * self.precisions).T - weights * (offsets @ self.precisions)
        log_priors = self.prior.log_probabilities(markers(scores, self.marker_transform))
        posterior = softmax(weights * fits + log_priors, axis=1)
        effects = self.changes * self.precisions
        leanings = seen @ effects.T - weights * (posterior @ (self.changes @ effects.T))
        programmes = scores.covariates[:, scores.covariates.shape[1] - self.scorer.axes.shape[1] :]
        return Verdict(weights * fits, log_priors, posterior, leanings, programmes / np.maximum(weights, 1e-12))
