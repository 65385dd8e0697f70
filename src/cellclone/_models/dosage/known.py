"""Fit the clones of the DNA to RNA cells, and find the RNA's clones that are none of them."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats
from .mixture import Mixture, fit_known
from .responses import fit_responses
from .scores import ScoredSample, Scorer
from .search import LEAST_SEPARATION, fewest_cells, find_clones

# Ambient RNA keeps a deleted gene from reading as zero.
LEAST_COPIES = 0.1
_LARGEST_RATIO = 4.0
_LEAST_EVIDENCE = 15.0
_LEAST_EVIDENCE_PER_CELL = 0.02
_RESPONSE_ROUNDS = 3
_STEPS = 10
_FARTHEST_NAMESAKE = 1.5


def window_doses(scorer: Scorer, relative: Floats, sizes: Floats) -> Floats:
    """Return each class's dose in each window, as a ratio less 1 to the mean of classes of these `sizes`."""
    relative = relative[:, scorer.genes]
    ratios = np.minimum(relative / np.average(relative, axis=0, weights=sizes + 1), _LARGEST_RATIO)
    return scorer.windows.means(ratios - 1, scorer.gene_precisions).astype(np.float32)


def fit_doses(cells: ScoredSample, estimates: Floats, pseudocounts: Floats) -> Mixture:
    """Fit the classes with every gene following dosage alike, and keep the estimate of their copies that fits best."""
    scorer, scores = cells.scorer, cells.scores()
    first = fit_known(scorer, scores, window_doses(scorer, estimates[0], 0 * pseudocounts), pseudocounts)
    fits = [
        replace(first, doses=window_doses(scorer, relative, first.sizes))
        .restarted(scorer, scores)
        .refined(_STEPS, True)
        for relative in estimates
    ]
    return max(fits, key=lambda fit: fit.evidence)


def shows_dosage(mixture: Mixture) -> bool:
    """Tell whether the evidence is beyond what slight faults of the model add up to."""
    return mixture.evidence > _LEAST_EVIDENCE + _LEAST_EVIDENCE_PER_CELL * len(mixture.posterior)


def with_responses(mixture: Mixture, cells: ScoredSample) -> Mixture:
    """Weight each gene by its response to dosage, and fit the cells again."""
    scorer = replace(mixture.scorer, responses=fit_responses(mixture, cells.deviations).relative)
    return mixture.restarted(scorer, cells.scores(scorer))


def _namesakes(found: Mixture, clones: Floats) -> NDArray[np.intp]:
    """Return the class that each DNA clone, with these means, lends its name to, or -1.

    That is the nearest of the classes to which it is nearest, unless it is well beyond the clone's neighbours.
    """
    occupied = np.flatnonzero(found.sizes >= fewest_cells(len(found.posterior)))
    distances = np.linalg.norm(found.means[occupied, None] - clones, axis=2)
    between = np.linalg.norm(clones[:, None] - clones, axis=2) + np.diag(np.full(len(clones), np.inf))
    usual = max(np.median(between.min(axis=1)), LEAST_SEPARATION * np.sqrt(found.data.inflation))
    limits = _FARTHEST_NAMESAKE * np.maximum(between.min(axis=1), usual)
    distances[(distances > distances.min(axis=1, keepdims=True) + 1e-4) | (distances > limits)] = np.inf
    namesakes = np.full(len(clones), -1)
    for place, clone in zip(*np.unravel_index(np.argsort(distances, axis=None), distances.shape), strict=True):
        if np.isfinite(distances[place, clone]) and namesakes[clone] < 0 and occupied[place] not in namesakes:
            namesakes[clone] = occupied[place]
    return namesakes


def _widened(
    found: Mixture, clones: Floats, namesakes: NDArray[np.intp], others: NDArray[np.intp], radii: Floats
) -> Floats:
    """Widen each DNA clone's radius to take in those of the `others` that are parts of it.

    A consensus lies between the parts of its clone, so it fits them together better than it fits its namesake alone.
    """
    radii = radii.copy()
    for mean in found.means[others]:
        clone = np.linalg.norm(mean - clones, axis=1).argmin()
        alone, further = found.means[namesakes[clone]] - clones[clone], mean - clones[clone]
        if namesakes[clone] >= 0 and np.linalg.norm(alone + further) / 2 < np.linalg.norm(alone):
            radii[clone] = max(radii[clone], np.linalg.norm(further))
    return radii


def _with_novel_clones(mixture: Mixture, radii: Floats) -> tuple[Mixture, Floats]:
    """Let the RNA correct the clones' profiles, and add a class after them for each clone that the DNA lacks.

    A class within a DNA clone's radius is a part of that clone. The `radii` are returned as far as they are now known.
    """
    n_known = len(radii)
    found = find_clones(mixture, n_known)
    clones = mixture.scorer.means(mixture.response * mixture.doses[:n_known])
    namesakes = _namesakes(found, clones)
    occupied = found.sizes >= fewest_cells(len(found.posterior))
    others = np.setdiff1d(np.flatnonzero(occupied), namesakes)
    radii = _widened(found, clones, namesakes, others, radii)
    distances = np.linalg.norm(found.means[others, None] - clones, axis=2)
    hosts = distances.argmin(axis=1)
    hosts[distances.min(axis=1) > radii[hosts] + 1e-4] = -1
    novel = others[hosts < 0]
    classes = np.append(namesakes, novel)
    doses = np.vstack([mixture.doses[:n_known], found.doses[novel]])
    changes = (found.profiles[classes] - mixture.response * doses) * (classes >= 0)[:, None]
    posterior = found.posterior[:, classes] * (classes >= 0)
    for part, host in zip(others[hosts >= 0], hosts[hosts >= 0], strict=True):
        posterior[:, host] += found.posterior[:, part]
        changes[host] = 0
    few = np.flatnonzero((namesakes < 0) & ~occupied[:n_known])
    posterior[:, few] = found.posterior[:, few]
    pseudocounts = np.append(mixture.prior.pseudocounts[:n_known], np.ones(len(novel)))
    classes_now = doses, mixture.response, changes
    final = Mixture.start(mixture.scorer, mixture.data.scores, *classes_now, posterior, pseudocounts)
    return replace(final, agreement=mixture.agreement).refined(_STEPS), radii


def fit_genes_and_novel_clones(mixture: Mixture, cells: ScoredSample) -> Mixture:
    """Fit the genes' responses and the cells' classes in turn, with a search for further clones before and after.

    Without the first search, the genes in which a missing clone departs would seem not to follow dosage.
    """
    searched, radii = _with_novel_clones(mixture, np.zeros(len(mixture.doses)))
    if len(searched.doses) > len(mixture.doses):
        mixture = searched
    if len(mixture.doses) > 1:
        for _ in range(_RESPONSE_ROUNDS):
            mixture = with_responses(mixture, cells).refined(_STEPS, learn_response=True)
        mixture, _ = _with_novel_clones(mixture, radii)
    return mixture.with_doubt().refined(_STEPS)
