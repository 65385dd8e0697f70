"""The mixture of clones, fitted by expectation-maximisation.

In units of noise, a cell of weight w and class k shows `w * means[k]`, plus its covariates' effects, plus noise.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, softmax

from .arrays import Floats
from .calibration import CalibratedScores
from .scores import Scorer, Scores
from .thresholds import THRESHOLDS

_RESPONSE_RANGE = (0.1, 1.25)
_STEPS = 10
_START_STEPS = 15
# The fractions in all cells count as this many cells of each batch.
_POOLED_CELLS = 5.0


@dataclass(frozen=True)
class Mixture:
    """A state of the fit.

    Attributes
    ----------
    doses, response, changes
        A class's profile is its relative `doses` in the DNA (0 without DNA) times the genes' mean `response`, plus the
        piecewise-constant `changes` that the RNA shows. Both are classes by windows.
    pseudocounts
        The Dirichlet prior of the classes' fractions.
    evidence
        The log likelihood ratio against cells that all have one profile.
    agreement
        The share of cells that other starts put in the same class, weighting those by their evidence.
    """

    scorer: Scorer
    data: CalibratedScores
    doses: Floats
    response: float
    changes: Floats
    pseudocounts: Floats
    posterior: Floats
    evidence: float = 0.0
    agreement: float = 1.0

    @classmethod
    def start(cls, scorer: Scorer, scores: Scores, doses: Floats, pseudocounts: Floats) -> "Mixture":
        """Start with the usual response, and with every cell as likely in one class as in another."""
        data = CalibratedScores.of(scorer, scores, THRESHOLDS.usual_response * doses)
        even = np.full((len(scores.values), len(doses)), 1 / len(doses), np.float32)
        return cls(
            scorer, data, doses, THRESHOLDS.usual_response, np.zeros_like(doses), pseudocounts.astype(np.float32), even
        )

    def calibrated(self, scores: Scores | None = None) -> "Mixture":
        """Calibrate again after the classes have changed, or for other `scores`."""
        return replace(self, data=CalibratedScores.of(self.scorer, scores or self.data.scores, self.profiles))

    @property
    def profiles(self) -> Floats:
        """The classes' expected ratios less 1, up to the baseline."""
        return self.response * self.doses + self.changes

    @cached_property
    def means(self) -> Floats:
        """The classes' expected scores."""
        return self.scorer.means(self.profiles)

    @property
    def sizes(self) -> Floats:
        """The expected number of cells in each class."""
        return (self.data.scores.weights > 0) @ self.posterior

    @property
    def loadings(self) -> Floats:
        """What each factor adds to the scores, once the classes have explained their part."""
        return self.data.shrinkage[:, None] * (self.data.loadings - self.data.overlaps(self.posterior) @ self.means)

    def log_priors(self, posterior: Floats) -> Floats:
        """Return the classes' log fractions in each batch."""
        batches = self.data.scores.batches.astype(np.float32)
        counts = batches.T @ posterior + np.outer(batches.mean(axis=0), self.pseudocounts)
        counts += _POOLED_CELLS * counts.sum(axis=0) / counts.sum()
        return np.log(counts / counts.sum(axis=1, keepdims=True))

    def refined(self, n_steps: int = _STEPS, learn_response: bool = False) -> "Mixture":
        """Fit the cells' classes, the fractions and the loadings, and perhaps the mean response, to fixed profiles."""
        data, weights = self.data, self.data.scores.weights[:, None]
        products, gram = data.values @ self.means.T, self.means @ self.means.T
        posterior, gain = self.posterior, 1.0
        for _ in range(n_steps):
            overlaps = data.overlaps(posterior)
            # Calibration took out dosage along with the factors, as far as the classes overlap with them.
            restored = gain**2 * data.shrinkage[:, None] * overlaps @ gram
            fits = gain * products + data.factors @ restored - weights * (gain**2 * np.diag(gram) / 2)
            joint = data.scores.batches @ self.log_priors(posterior) + weights * fits / data.inflation
            # The floor keeps subnormal numbers, which are slow, out of the products.
            posterior = softmax(joint, axis=1) + np.float32(1e-12)
            if learn_response:
                gain = self._likeliest_response(products, gram, posterior) / self.response
        lost = np.vdot(overlaps, restored) / (2 * data.inflation)
        evidence = float(logsumexp(joint, axis=1).sum(dtype=np.float64) - lost)
        response, changes = gain * self.response, gain * self.changes
        return replace(self, response=response, changes=changes, posterior=posterior, evidence=evidence)

    def _likeliest_response(self, products: Floats, gram: Floats, posterior: Floats) -> float:
        weights, overlaps = self.data.scores.weights, self.data.overlaps(posterior)
        lost = np.vdot(overlaps, self.data.shrinkage[:, None] * overlaps @ gram)
        size = weights**2 @ posterior @ np.diag(gram) - lost
        fit = weights @ np.einsum("ik,ik->i", products, posterior)
        return float(np.clip(self.response * fit / max(size, 1e-9), *_RESPONSE_RANGE))

    def cleaned(self) -> Floats:
        """Return the cells' scores without the effects of their covariates."""
        return self.data.scores.values - self.data.factors @ self.loadings

    def departures(self) -> tuple[Floats, Floats]:
        """Return the sum of each class's ratios beyond those of its doses, and the precision of its cells."""
        weighted = self.posterior.T * self.data.scores.weights
        precisions = weighted @ self.data.scores.weights
        sums = weighted @ self.cleaned() - precisions[:, None] * self.scorer.means(self.response * self.doses)
        return sums / self.scorer.scales, precisions

    def with_changes(self, least: float = THRESHOLDS.least_change) -> "Mixture":
        """Fit each class's changes, of at `least` this size, to the mean of its cells."""
        departures, precisions = self.departures()
        # One cell that shows no change keeps a class without cells at rest.
        ratios = departures / (precisions[:, None] + 1)
        changes = self.scorer.segments(ratios, 1 / (precisions + 1), self.data.inflation, least)
        # What most classes share belongs to the baseline.
        shared = np.quantile(changes, 0.5, axis=0, weights=np.sqrt(precisions) + 1e-6, method="inverted_cdf")
        return replace(self, changes=changes - shared)

    def with_class(self, parent: int, change: Floats, shares: Floats | float) -> "Mixture":
        """Add a class that differs from its `parent` by this `change`, and takes these `shares` of its cells."""
        rows = np.append(np.arange(len(self.doses)), parent)
        changes, posterior = self.changes[rows], self.posterior[:, rows]
        changes[-1] += change
        posterior[:, -1] *= shares
        posterior[:, parent] -= posterior[:, -1]
        classes = replace(self, doses=self.doses[rows], changes=changes)
        return replace(classes, pseudocounts=np.append(self.pseudocounts, np.float32(1)), posterior=posterior)

    def without(self, dropped: int) -> "Mixture":
        """Drop a class, and give its cells to the nearest."""
        kept = np.arange(len(self.doses)) != dropped
        nearest = np.linalg.norm(self.means[kept] - self.means[dropped], axis=1).argmin()
        posterior = self.posterior[:, kept]
        posterior[:, nearest] += self.posterior[:, dropped]
        classes = replace(self, doses=self.doses[kept], changes=self.changes[kept])
        return replace(classes, pseudocounts=self.pseudocounts[kept], posterior=posterior)


def best_start(mixture: Mixture, n_starts: int = 16) -> Mixture:
    """Fit classes with known doses from their present posterior and from other starts, and return the best.

    A gene's baseline is unknown, so the cloud of cells can be laid on the clones in several ways. Each further start
    puts most cells in another class.
    """
    n_classes = len(mixture.doses)
    favoured = np.unique(np.linspace(0, n_classes - 1, n_starts).round().astype(np.intp))
    fractions = 0.3 / n_classes + 0.7 * np.eye(n_classes, dtype=np.float32)[favoured]
    starts = [mixture.posterior, *(np.broadcast_to(row, mixture.posterior.shape) for row in fractions)]
    fits = [replace(mixture, posterior=start).refined(_START_STEPS, learn_response=True) for start in starts]
    best = max(fits, key=lambda fit: fit.evidence)
    same = [np.mean(fit.posterior.argmax(axis=1) == best.posterior.argmax(axis=1)) for fit in fits]
    agreement = float(softmax([fit.evidence for fit in fits]) @ same)
    return replace(best, agreement=agreement).refined(_START_STEPS, learn_response=True)
