"""How far each gene follows its copy number."""

from typing import NamedTuple

import numpy as np

from .arrays import Floats
from .mixture import Mixture
from .ratios import Deviations
from .scores import CELL_FOLDS

LEVELS = np.array([0, 0.25, 0.5, 0.75, 1, 1.25], np.float32)
_PRIOR_STEPS = 150
_PRIOR_GENES = 0.5
_LEAST_RESPONSE = 0.02


class Responses(NamedTuple):
    """The `relative` responses for `Scorer`, each gene's probability of half strength or more, and its prior."""

    relative: Floats
    follows: Floats
    share: float


def _likelihoods(fits: Floats, sizes: Floats) -> Floats:
    logs = fits[..., None] * LEVELS - sizes[..., None] * LEVELS**2 / 2
    return np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), -40))


def _level_prior(likelihoods: Floats) -> Floats:
    """Return the likeliest distribution of the genes over the levels (Kiefer and Wolfowitz 1956)."""
    prior = np.full(len(LEVELS), 1 / len(LEVELS), np.float32)
    for _ in range(_PRIOR_STEPS):
        counts = prior * (likelihoods.T @ (1 / (likelihoods @ prior))) + _PRIOR_GENES
        prior = counts / counts.sum()
    return prior


def fit_responses(mixture: Mixture, deviations: Deviations) -> Responses:
    """Regress each gene on the dose that each cell's other genes lead one to expect."""
    scorer, data, posterior = mixture.scorer, mixture.data, mixture.posterior
    weights, gene_scales = deviations.weights[:, None], scorer.baseline.scales
    nuisance = data.factors[:, ~data.linked]
    memberships = weights * posterior
    memberships -= nuisance @ (nuisance.T @ memberships)
    doses = mixture.means / scorer.scales / np.float32(mixture.response)
    gene_doses = scorer.windows.spread(doses) * gene_scales

    def squared(moments: Floats) -> Floats:
        return scorer.windows.spread(np.sum(doses * (moments @ doses), axis=0)) * gene_scales**2

    fits, sizes = np.empty((2, CELL_FOLDS, len(gene_scales)), np.float32)
    for fold in range(CELL_FOLDS):
        rows = slice(fold, None, CELL_FOLDS)
        sums = (weights * memberships)[rows].T @ deviations.values[rows]
        # The gene itself swayed doubtful cells, by its present response times their doubt.
        weighted = weights[rows] ** 2 * posterior[rows]
        doubt = np.diag(weighted.sum(axis=0)) - weighted.T @ posterior[rows]
        swayed = mixture.response * scorer.responses[fold] * squared(doubt) / data.inflation
        fits[fold] = np.sum(gene_doses * sums, axis=0) - swayed
        sizes[fold] = squared(memberships[rows].T @ memberships[rows])

    all_fits, all_sizes = fits.sum(axis=0), sizes.sum(axis=0)
    likelihoods = _likelihoods(all_fits, all_sizes)
    prior = _level_prior(likelihoods[all_sizes > 1])
    others = _likelihoods(all_fits - fits, all_sizes - sizes)
    relative = np.maximum(others @ (prior * LEVELS) / (others @ prior), _LEAST_RESPONSE) / (prior @ LEVELS)
    strong = prior * (LEVELS >= 0.5)
    return Responses(relative, likelihoods @ strong / (likelihoods @ prior), float(strong.sum()))
