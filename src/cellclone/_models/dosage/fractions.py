"""Estimate the clones' fractions from the likelihoods of cells, however doubtful each is."""

import numpy as np

from .arrays import Floats
from .mixture import Mixture
from .scores import orthonormal

_EM_STEPS = 200
_PRIOR_CELLS = 0.5


def _inner(fractions: Floats, n_cells: int) -> Floats:
    """Add half a cell to each clone, since the information has no value at a fraction of 0."""
    return (n_cells * fractions + _PRIOR_CELLS) / (n_cells + _PRIOR_CELLS * len(fractions))


def _variances(likelihoods: Floats, fractions: Floats, nuisance: Floats) -> Floats:
    """Return the fractions' variances from the cells' scores, with those of any other parameters as `nuisance`."""
    n_free = len(fractions) - 1
    free = np.vstack([np.eye(n_free), -np.ones(n_free)])
    scores = np.hstack([likelihoods / (likelihoods @ fractions)[:, None] @ free, nuisance])
    information = scores.T @ scores + 1e-9 * np.eye(scores.shape[1])
    information[:n_free, :n_free] += free.T * (_PRIOR_CELLS / fractions**2) @ free
    return np.diag(free @ np.linalg.inv(information)[:n_free, :n_free] @ free.T)


def fractions_from(likelihoods: Floats, baseline_limits: Floats) -> tuple[Floats, Floats]:
    """Return the likeliest fractions, and the number of sure cells that would pin each down as well.

    `baseline_limits` are those of `baseline_cells`.
    """
    n_cells, n_clones = likelihoods.shape
    fractions = np.full(n_clones, 1 / n_clones)
    if n_cells == 0 or n_clones == 1:
        return fractions, np.full(n_clones, float(n_cells))
    for _ in range(_EM_STEPS):
        fractions = fractions * ((1 / (likelihoods @ fractions)) @ likelihoods) / n_cells
    inner = _inner(fractions, n_cells)
    variances = _variances(likelihoods, inner, np.empty((n_cells, 0)))
    n_effective = 1 / (variances / (inner * (1 - inner)) + 1 / baseline_limits)
    return fractions, np.clip(n_effective - _PRIOR_CELLS * n_clones, 1e-3, n_cells)


def baseline_cells(mixture: Mixture) -> Floats:
    """Return the number of sure cells whose sampling error equals what fitting the model adds to each fraction.

    Where clones overlap, a shift of the genes' baselines or of their mean response looks like other fractions.
    """
    data, weights = mixture.data, mixture.data.scores.weights[:, None].astype(np.float64)
    basis = orthonormal((mixture.means - mixture.means.mean(axis=0)).T)
    places, means = mixture.cleaned() @ basis, mixture.means @ basis
    products, squares = weights * (places @ means.T), weights**2 * np.square(means).sum(axis=1)
    logs = (products - squares / 2) / data.inflation
    likelihoods = np.exp(logs - logs.max(axis=1, keepdims=True))
    fractions = _inner(mixture.sizes / mixture.sizes.sum(), len(places))
    posterior = likelihoods * fractions / (likelihoods @ fractions)[:, None]
    for_baseline = weights * (places - weights * (posterior @ means))
    for_response = np.sum(posterior * (products - squares), axis=1, keepdims=True)
    nuisance = np.hstack([for_baseline, for_response])
    added = _variances(likelihoods, fractions, nuisance) - _variances(likelihoods, fractions, nuisance[:, :0])
    return fractions * (1 - fractions) / np.maximum(added * data.n_baselines, 1e-12)
