"""Estimate the clones' fractions from the likelihoods of cells, however doubtful each is."""

import numpy as np

from .arrays import Floats

_EM_STEPS = 200


def fractions_from(likelihoods: Floats) -> tuple[Floats, Floats]:
    """Return the likeliest fractions, and the number of sure cells that would pin each down as well."""
    n_cells, n_clones = likelihoods.shape
    fraction = np.full(n_clones, 1 / n_clones)
    if n_cells == 0 or n_clones == 1:
        return fraction, np.full(n_clones, float(n_cells))
    for _ in range(_EM_STEPS):
        shares = likelihoods * fraction
        shares /= shares.sum(axis=1, keepdims=True)
        fraction = shares.mean(axis=0)
    # The information is taken with half a cell added to each clone, since it has no value at a fraction of 0.
    inner = (n_cells * fraction + 0.5) / (n_cells + 0.5 * n_clones)
    scores = likelihoods / (likelihoods @ inner)[:, None]
    information = scores.T @ scores + np.diag(0.5 / inner**2)
    free = np.vstack([np.eye(n_clones - 1), -np.ones(n_clones - 1)])
    variance = np.diag(free @ np.linalg.inv(free.T @ information @ free) @ free.T)
    return fraction, np.clip(inner * (1 - inner) / variance - 0.5 * n_clones, 0, n_cells)
