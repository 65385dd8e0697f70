"""Tell malignant cells from normal ones by their aneuploidy."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from ..._arrays.labels import indicator
from .arrays import Floats
from .references import Pseudobulks, References
from .scores import CountSample, ScoredSample, Scorer, Scores
from .segments import Segmenter
from .thresholds import THRESHOLDS

_MOST_GROUPS = 30
_GROUP_DENSITY = 0.4
_LEAST_WINDOW_VARIANCE = 1e-3
# A short arm has 2% of the genes.
_ARM_WINDOWS = 8
_LARGEST_LAG = 5
_NEGLIGIBLE = 0.01
_PRIOR_STEPS = 20


def _directions(scorer: Scorer, deviations: Floats) -> Floats:
    """Place cells by the direction of their latent factors, which does not depend on their depth."""
    places = deviations @ (scorer.axes / np.sqrt(np.linalg.norm(scorer.axes, axis=0)))
    return places / np.maximum(np.linalg.norm(places, axis=1, keepdims=True), 1e-12)


def _nearest(places: Floats, centres: Floats) -> NDArray[np.intp]:
    return np.argmax(places @ centres.T - np.square(centres).sum(axis=1) / 2, axis=1)


def expression_groups(scored: ScoredSample, seed: int) -> tuple[Floats, NDArray[np.intp]]:
    """Over-cluster the cells by k-means, and return the centres and each cell's group."""
    from sklearn.cluster import KMeans

    places = _directions(scored.scorer, scored.deviations.values)
    count = min(_MOST_GROUPS, int(np.sqrt(_GROUP_DENSITY * len(places))), len(np.unique(places, axis=0)))
    if not places.size or count < 2:
        return np.zeros((1, places.shape[1]), np.float32), np.zeros(len(places), np.intp)
    centres = KMeans(count, n_init=1, random_state=seed).fit(places).cluster_centers_
    used, groups = np.unique(_nearest(places, centres), return_inverse=True)
    return centres[used], groups


def _aneuploidy(logs: Floats, precisions: Floats, chromosomes: NDArray[np.integer]) -> Floats:
    """Return how far each row of log ratios is from flat, as a multiple of the threshold for malignancy.

    A few long events show best as segments. Many short ones, each too faint alone, show in the covariance of nearby
    windows, to which the noise of single genes adds nothing.
    """
    segmenter = Segmenter(chromosomes, precisions, _ARM_WINDOWS)
    segments = segmenter.fit(logs, _LEAST_WINDOW_VARIANCE, THRESHOLDS.reference_inflation, THRESHOLDS.least_log_change)
    centred = logs - logs.mean(axis=1, keepdims=True)
    products = [
        (centred[:, lag:] * centred[:, :-lag])[:, chromosomes[lag:] == chromosomes[:-lag]]
        for lag in range(1, _LARGEST_LAG + 1)
    ]
    # With few genes the covariance is itself noisy, so only what exceeds its standard error counts.
    pairs = np.hstack([*products, np.zeros((len(logs), 1))])
    covariances = pairs.mean(axis=1) - pairs.std(axis=1) / np.sqrt(pairs.shape[1])
    by_covariance = np.sqrt(np.maximum(covariances, 0)) / THRESHOLDS.covariance_aneuploidy
    return np.maximum(segments.std(axis=1) / THRESHOLDS.segment_aneuploidy, by_covariance)


@dataclass(frozen=True)
class Malignancy:
    """Groups of similar cells, and the aneuploid profiles among them.

    Attributes
    ----------
    centres, offsets
        Each group's place, and what turns its cells' ratios to the sample's mean into ratios to a normal cell.
    profiles, reliabilities
        The piecewise-constant profiles of aneuploid groups, and the probability that each is a tumour's.
    fractions
        The fraction of each group's cells that have each profile and not a flat one.
    """

    scorer: Scorer
    centres: Floats
    offsets: Floats
    profiles: Floats
    reliabilities: Floats
    fractions: Floats

    @classmethod
    def fit(cls, scored: ScoredSample, references: References, seed: int) -> "Malignancy":
        """Find the aneuploid groups of a sample."""
        scorer, scores = scored.scorer, scored.scores()
        centres, groups = expression_groups(scored, seed)
        bulks = Pseudobulks.of(scored.sample.counts[:, scorer.genes], groups)
        logs, precisions = references.log_ratios(bulks, scorer.genes, scorer.windows)
        reliabilities = expit((_aneuploidy(logs, precisions, scorer.chromosomes) - 1) / THRESHOLDS.aneuploidy_doubt)
        segments = Segmenter(scorer.chromosomes, precisions).fit(
            logs, _LEAST_WINDOW_VARIANCE, 1.0, THRESHOLDS.least_log_change
        )
        aneuploid = segments.any(axis=1) & (reliabilities > _NEGLIGIBLE)

        members = indicator(groups)
        means = members @ (scores.weights[:, None] * scores.values) / (members @ scores.weights**2 + 1e-9)[:, None]
        offsets = np.expm1(logs - np.median(logs, axis=1, keepdims=True)) - means / scorer.scales
        profiles = np.expm1(segments[aneuploid])
        fractions = np.full((len(centres), len(profiles)), 0.5)
        model = cls(scorer, centres, offsets, profiles, reliabilities[aneuploid], fractions)
        evidence = model._evidence(scores, groups)
        for _ in range(_PRIOR_STEPS):
            carriers = members @ expit(evidence + logit(fractions)[groups])
            fractions = (carriers + 0.1) / (np.bincount(groups)[:, None] + 0.2)
        return replace(model, fractions=fractions)

    def _evidence(self, scores: Scores, groups: NDArray[np.intp]) -> Floats:
        """Return each cell's log likelihood ratio of each profile against a flat one."""
        means, weights = self.scorer.means(self.profiles), scores.weights[:, None]
        products = scores.values @ means.T + weights * (self.scorer.means(self.offsets) @ means.T)[groups]
        return weights * (products - weights * np.square(means).sum(axis=1) / 2)

    def predict(self, sample: CountSample) -> tuple[Floats, Floats]:
        """Return any cells' probabilities of being malignant, and their ratios to a normal cell in each window."""
        deviations = self.scorer.deviations(sample)
        scores = self.scorer.score(sample, deviations)
        groups, filled = _nearest(_directions(self.scorer, deviations.values), self.centres), scores.weights > 0
        carries = expit(self._evidence(scores, groups) + logit(self.fractions)[groups])
        own = scores.values / np.where(filled, scores.weights, 1)[:, None] / self.scorer.scales
        ratios = np.maximum(1 + filled[:, None] * (own + self.offsets[groups]), 0)
        return filled * np.max(carries * self.reliabilities, axis=1, initial=0), ratios
