"""The mixture of clones, fitted by expectation-maximisation.

In units of noise, a cell of weight w and class k shows `w * means[k]`, plus its programmes, plus noise.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from .arrays import Floats
from .priors import Prior
from .programmes import Cleaned, markers
from .scores import Scorer, Scores, orthonormal

# One copy in five, in a window where half of the genes follow dosage.
LEAST_CHANGE = 0.1
USUAL_RESPONSE = 0.6
_RESPONSE_RANGE = (0.1, 1.25)
_START_STEPS = 15


@dataclass(frozen=True)
class Mixture:
    """A state of the fit.

    Attributes
    ----------
    doses, response, changes
        A class's profile is its relative `doses` in the DNA (0 without DNA) times the genes' mean `response`, plus the
        piecewise-constant `changes` that the RNA shows. Both are classes by windows.
    evidence
        The log likelihood ratio against cells that all have one profile.
    agreement
        The share of cells that other starts put in the same class, weighting those by their evidence.
    """

    scorer: Scorer
    data: Cleaned
    doses: Floats
    response: float
    changes: Floats
    prior: Prior
    posterior: Floats
    evidence: float = 0.0
    agreement: float = 1.0

    @classmethod
    def start(
        cls,
        scorer: Scorer,
        scores: Scores,
        doses: Floats,
        response: float,
        changes: Floats,
        posterior: Floats,
        pseudocounts: Floats,
    ) -> "Mixture":
        """Clean the scores for these classes, and start from a guess at the cells' `posterior`."""
        data = Cleaned.of(scorer, scores, response * doses + changes)
        n_markers = data.linked.sum() + scores.batches.shape[1]
        prior = Prior.at(posterior.sum(axis=0) + pseudocounts, n_markers, pseudocounts)
        return cls(scorer, data, doses, response, changes, prior, posterior.astype(np.float32))

    def restarted(self, scorer: Scorer, scores: Scores) -> "Mixture":
        """Start again from the present classes, with other scores."""
        classes = self.doses, self.response, self.changes
        again = Mixture.start(scorer, scores, *classes, self.posterior, self.prior.pseudocounts)
        return replace(again, agreement=self.agreement)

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

    def refined(self, n_steps: int, learn_response: bool = False) -> "Mixture":
        """Fit the cells' classes, the prior and the loadings, and perhaps the mean response, to fixed profiles."""
        data, weights = self.data, self.data.scores.weights[:, None]
        features = markers(data.scores, data.marker_transform)
        products, gram = data.values @ self.means.T, self.means @ self.means.T
        posterior, prior, gain = self.posterior, self.prior, 1.0
        for _ in range(n_steps):
            overlaps = data.overlaps(posterior)
            # Cleaning took out dosage along with the factors, as far as the classes overlap with them.
            restored = data.shrinkage[:, None] * overlaps @ gram
            lost = gain**2 * np.vdot(overlaps, restored)
            fits = gain * products + data.factors @ (gain**2 * restored)
            log_prior = prior.log_probabilities(features)
            joint = log_prior + weights * (fits - weights * (gain**2 * np.diag(gram) / 2)) / data.inflation
            posterior, marginal = _normalised(joint)
            evidence = marginal - lost / (2 * data.inflation) - prior.cost
            prior = prior.improved(features, np.exp(log_prior), posterior)
            if learn_response:
                gain = self._likeliest_response(products, gram, posterior) / self.response
        scaled = replace(self, response=gain * self.response, changes=gain * self.changes)
        return replace(scaled, prior=prior, posterior=posterior, evidence=float(evidence))

    def _likeliest_response(self, products: Floats, gram: Floats, posterior: Floats) -> float:
        weights, overlaps = self.data.scores.weights, self.data.overlaps(posterior)
        size = weights**2 @ posterior @ np.diag(gram) - np.vdot(
            overlaps, self.data.shrinkage[:, None] * overlaps @ gram
        )
        fit = weights @ np.einsum("ik,ik->i", products, posterior)
        return float(np.clip(self.response * fit / max(size, 1e-9), *_RESPONSE_RANGE))

    def with_changes(self) -> "Mixture":
        """Fit each class's changes to the mean of its cells."""
        data, weights = self.data, self.data.scores.weights
        overlaps = data.overlaps(self.posterior)
        sums = (weights[:, None] * self.posterior).T @ data.values
        sums += overlaps.T @ (data.shrinkage[:, None] * overlaps) @ self.means
        precisions = weights**2 @ self.posterior
        departures = sums - precisions[:, None] * self.scorer.means(self.response * self.doses)
        # One cell that shows no change keeps a class without cells at rest.
        ratios = departures / (precisions[:, None] + 1) / self.scorer.scales
        changes = self.scorer.segments(ratios, 1 / (precisions + 1), data.inflation, LEAST_CHANGE)
        # What most classes share belongs to the baseline.
        shared = np.quantile(changes, 0.5, axis=0, weights=np.sqrt(precisions) + 1e-6, method="inverted_cdf")
        return replace(self, changes=changes - shared)

    @property
    def places(self) -> tuple[Floats, Floats]:
        """The cleaned cells and the classes' means, on a basis of the differences between the classes."""
        basis = orthonormal((self.means - self.means.mean(axis=0)).T)
        return self.data.scores.values @ basis - self.data.factors @ (self.loadings @ basis), self.means @ basis

    def with_doubt(self) -> "Mixture":
        """Raise the noise to the cells' typical scatter about their class, where that is larger.

        A consensus is not the truth: calls err, and cells have gains and losses of their own.
        """
        places, means = self.places
        weighted = self.data.scores.weights[:, None] * self.posterior
        shared = places.T @ weighted @ means
        scatter = places.T @ places - shared - shared.T + means.T * (self.data.scores.weights @ weighted) @ means
        typical = np.median(np.linalg.eigvalsh(scatter)) / self.sizes.sum() if scatter.size else 0
        return replace(self, data=replace(self.data, inflation=max(self.data.inflation, float(typical))))

    def of_classes(self, kept: NDArray[np.bool_]) -> "Mixture":
        """Drop the other classes, whose cells the next step shares out."""
        prior = self.prior
        prior = Prior(prior.log_fractions[kept], prior.slopes[:, kept], prior.pseudocounts[kept])
        posterior = self.posterior[:, kept] + np.float32(1e-9)
        nearest = np.linalg.norm(self.means[~kept, None] - self.means[kept], axis=2).argmin(axis=1)
        posterior += self.posterior[:, ~kept] @ np.eye(kept.sum(), dtype=np.float32)[nearest]
        return replace(self, doses=self.doses[kept], changes=self.changes[kept], prior=prior, posterior=posterior)


def _normalised(joint: Floats) -> tuple[Floats, float]:
    """Return the posterior for these log joint probabilities, and the log marginal likelihood."""
    top = joint.max(axis=1, keepdims=True)
    # The floor keeps subnormal numbers, which are slow, out of the products.
    posterior = np.exp(np.maximum(joint - top, -40))
    totals = posterior.sum(axis=1, keepdims=True)
    return posterior / totals, float(np.sum(top + np.log(totals), dtype=np.float64))


def fit_known(scorer: Scorer, scores: Scores, doses: Floats, pseudocounts: Floats, n_starts: int = 16) -> Mixture:
    """Fit classes with known doses from many starts, and return the best.

    A gene's baseline is unknown, so the cloud of cells can be laid on the clones in several ways. Each start puts most
    cells in another class.
    """
    n_cells, n_classes = len(scores.values), len(doses)
    even = np.full(n_classes, 1 / n_classes, np.float32)
    uniform = np.tile(even, (n_cells, 1))
    first = Mixture.start(scorer, scores, doses, USUAL_RESPONSE, np.zeros_like(doses), uniform, pseudocounts)
    favoured = np.unique(np.linspace(0, n_classes - 1, n_starts).round().astype(np.intp))
    fits = []
    for fractions in (even, *(0.3 * even + 0.7 * np.eye(n_classes, dtype=np.float32)[favoured])):
        prior = Prior.at(fractions, len(first.prior.slopes), pseudocounts)
        start = replace(first, prior=prior, posterior=np.tile(fractions, (n_cells, 1)))
        fits.append(start.refined(_START_STEPS, learn_response=True))
    best = max(fits, key=lambda fit: fit.evidence)
    same = [np.mean(fit.posterior.argmax(axis=1) == best.posterior.argmax(axis=1)) for fit in fits]
    agreement = float(softmax([fit.evidence for fit in fits]) @ same)
    return replace(best, agreement=agreement).refined(_START_STEPS, learn_response=True)
