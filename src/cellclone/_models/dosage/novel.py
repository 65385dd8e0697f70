"""Tell which groups of RNA cells are the DNA's clones, which are parts of one, and which the DNA lacks."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from .arrays import Floats
from .mixture import Mixture
from .search import find_clones
from .thresholds import THRESHOLDS


def _clones_of_groups(found: Mixture, clones: Floats, spreads: Floats) -> NDArray[np.intp]:
    """Return the DNA clone of each group, or -1 for a novel one.

    `clones` are the scores that the DNA predicts, and `spreads` how far the mean of each clone's DNA cells lies from
    their consensus. A clone takes the nearest of the groups that are nearest to it. It takes a further one if its own
    DNA cells vary in the windows that set that group apart, as much as a subclone of that size would make them.
    """
    numbers = np.arange(len(clones))
    distances = cdist(found.means, clones)
    hosts = np.append(numbers, distances[len(clones) :].argmin(axis=1))
    offsets = distances[np.arange(len(hosts)), hosts]
    neighbours = np.min(cdist(clones, clones), axis=1, where=numbers[:, None] != numbers, initial=np.inf)
    limits = THRESHOLDS.farthest_offset * np.maximum(
        neighbours, THRESHOLDS.least_separation * np.sqrt(found.data.inflation)
    )

    nearest = np.where(hosts == numbers[:, None], offsets, np.inf).argmin(axis=1)
    classes = np.full(len(hosts), -1)
    classes[nearest] = np.where(offsets[nearest] <= limits, numbers, -1)
    totals = np.bincount(hosts, found.sizes)
    for group in np.setdiff1d(np.arange(len(hosts)), nearest):
        differences = np.abs(found.means[group] - found.means[nearest])
        in_dna = np.sum(spreads * differences, axis=1) / (np.sum(differences**2, axis=1) + 1e-9)
        clone = in_dna.argmax()
        in_rna = found.sizes[group] / (totals[clone] + found.sizes[group] * (clone != hosts[group]))
        if in_dna[clone] >= max(THRESHOLDS.least_agreement * in_rna, THRESHOLDS.least_subclone):
            classes[group] = clone
    return classes


def with_novel_clones(mixture: Mixture, estimates: Floats) -> Mixture:
    """Add a class for each group of cells that is none of the present classes.

    The `estimates` are the doses of the DNA's clones, which come first, by the consensus of their cells and their mean.
    """
    n_known = len(mixture.doses)
    found, spreads = find_clones(mixture, n_known), np.zeros_like(mixture.means)
    spreads[: estimates.shape[1]] = np.abs(mixture.scorer.means(mixture.response * (estimates[1] - estimates[0])))
    classes = _clones_of_groups(found, mixture.means, spreads)
    novel = np.flatnonzero(classes < 0)
    if not len(novel):
        return mixture
    classes[novel] = n_known + np.arange(len(novel))
    kept = np.append(np.arange(n_known), novel)
    changes = np.vstack([mixture.changes, found.changes[novel]])
    posterior = found.posterior @ np.eye(len(kept), dtype=np.float32)[classes]
    pseudocounts = np.append(mixture.pseudocounts, np.ones(len(novel), np.float32))
    joined = replace(found, doses=found.doses[kept], changes=changes, pseudocounts=pseudocounts, posterior=posterior)
    return joined.calibrated().refined()
