"""How far each gene follows its copy number."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .arrays import Floats
from .mixture import Mixture
from .ratios import Deviations
from .scores import CELL_FOLDS, ScoredSample

LEVELS = np.array([0, 0.25, 0.5, 0.75, 1, 1.25], np.float32)
_PRIOR_STEPS = 150
_PRIOR_GENES = 0.5
_LEAST_RESPONSE = 0.02
_LEAST_NOISE = 0.2


class Responses(NamedTuple):
    """The `relative` responses and the `noise` for `Scorer`, and each gene's probability of half strength or more."""

    relative: Floats
    noise: Floats
    follows: Floats
    share: float


def _likelihoods(fits: Floats, sizes: Floats) -> Floats:
    # The floor keeps subnormal numbers, which are slow, out of the products.
    return softmax(fits[..., None] * LEVELS - sizes[..., None] * LEVELS**2 / 2, axis=-1) + np.float32(1e-17)


def _level_prior(likelihoods: Floats) -> Floats:
    """Return the likeliest distribution of the genes over the levels (Kiefer and Wolfowitz 1956)."""
    prior = np.full(len(LEVELS), 1 / len(LEVELS), np.float32)
    for _ in range(_PRIOR_STEPS):
        counts = prior * (likelihoods.T @ (1 / (likelihoods @ prior))) + _PRIOR_GENES
        prior = counts / counts.sum()
    return prior


def _clone_variance(sums: Floats, moments: Floats, doses: Floats) -> float:
    """Estimate, by the method of moments, how much a gene varies between classes beyond its dose and sampling."""
    expected = moments @ doses
    slopes = np.sum(doses * sums, axis=0) / (np.sum(doses * expected, axis=0) + 1e-9)
    left = sums - slopes.clip(0, LEVELS[-1]) * expected
    inverse = np.linalg.inv(moments + np.eye(len(moments), dtype=np.float32))
    excess = np.sum(left * (inverse @ left), axis=0).mean() - np.trace(inverse @ moments)
    return float(max(excess, 0) / max(np.trace(moments), 1e-9))


def fit_responses(mixture: Mixture, deviations: Deviations) -> Responses:
    """Regress each gene on the dose that each cell's other genes lead one to expect.

    Clones also differ in a gene for other reasons. That is a random effect of the clone, which many cells do not
    average out, so the regression is by generalised least squares.
    """
    scorer, posterior, scales = mixture.scorer, mixture.posterior, mixture.scorer.baseline.scales
    weights, nuisance = deviations.weights[:, None], mixture.data.factors[:, ~mixture.data.linked]
    memberships = weights * posterior
    memberships -= nuisance @ (nuisance.T @ memberships)
    folds = [slice(fold, None, CELL_FOLDS) for fold in range(CELL_FOLDS)]
    sums = np.stack([(weights * memberships)[rows].T @ deviations.values[rows] for rows in folds])
    moments = np.stack([memberships[rows].T @ memberships[rows] for rows in folds])
    # Scaling a cell to its depth moved all of its genes, whether they follow dosage or not.
    moved = scorer.windows.spread(mixture.profiles) @ (scorer.responses.mean(axis=0) * scales**2) / (scales @ scales)
    sums += (moments @ moved)[..., None] * scales
    doses = (mixture.profiles / mixture.response).astype(np.float32)
    all_moments, in_genes = moments.sum(axis=0), scorer.windows.spread(doses) * scales
    # Like the noise, these effects are shared by neighbouring genes, and so count for more.
    variance = mixture.data.inflation * _clone_variance(sums.sum(axis=0), all_moments, in_genes)
    damped = np.linalg.solve(np.eye(len(doses), dtype=np.float32) + variance * all_moments, doses)

    def squared_doses(matrices: Floats) -> Floats:
        return scorer.windows.spread(np.sum(damped * (matrices @ doses), axis=1)) * scales**2

    # Onsager's correction: the gene itself swayed the cells, by its present response times their posterior covariance.
    weighted = weights**2 * posterior
    covariances = np.stack([np.diag(weighted[rows].sum(axis=0)) - weighted[rows].T @ posterior[rows] for rows in folds])
    onsager = mixture.response * scorer.responses * squared_doses(covariances)
    fits = (np.sum(scorer.windows.spread(damped) * sums, axis=1) * scales - onsager) / scorer.noise
    sizes = squared_doses(moments) / scorer.noise

    all_fits, all_sizes = fits.sum(axis=0), sizes.sum(axis=0)
    likelihoods = _likelihoods(all_fits, all_sizes)
    prior = _level_prior(likelihoods[all_sizes > 1])
    others = _likelihoods(all_fits - fits, all_sizes - sizes)
    relative = np.maximum(others @ (prior * LEVELS) / (others @ prior), _LEAST_RESPONSE) / (prior @ LEVELS)
    levels = likelihoods * prior / (likelihoods @ prior)[:, None]
    explained = np.square(levels @ LEVELS) * all_sizes * scorer.noise / len(weights)
    strong = LEVELS >= 0.5
    return Responses(relative, np.maximum(1 - explained, _LEAST_NOISE), levels @ strong, float(prior @ strong))


def with_responses(mixture: Mixture, cells: ScoredSample) -> Mixture:
    """Weight each gene by its response to dosage, and score the cells again."""
    fitted = fit_responses(mixture, cells.deviations)
    scorer = replace(mixture.scorer, responses=fitted.relative, noise=fitted.noise)
    return replace(mixture, scorer=scorer).calibrated(cells.scores(scorer))
