"""Allow for what is doubtful in the DNA's clones: their cells scatter, and a small one may be an error of the calls."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.stats import betabinom

from ..._arrays.labels import mean_by_label
from .arrays import Floats
from .classifier import DosageClassifier
from .mixture import Mixture
from .thresholds import THRESHOLDS

# The scatter of all clones counts as this many cells of each.
_POOLED_CELLS = 2
# One copy in two. The calls of amplified segments swing much further, and would make up most of the scatter.
_LARGEST_DEPARTURE = 0.5


def _hidden_cells(seen: int, n_pair: int, prior: Floats, doubt: float) -> float:
    """Return how many RNA cells of a clone are expected to look like its relative, if `seen` of the pair's do not.

    The `prior` of the two clones' fractions says how many it should have. With the probability `doubt`, any number of
    those lack its profile.
    """
    totals, other = np.arange(seen, n_pair + 1), THRESHOLDS.other_fractions
    chances = (1 - other) * betabinom.pmf(totals, n_pair, *prior) + other / (n_pair + 1)
    chances *= doubt / (totals + 1) + (1 - doubt) * (totals == seen)
    return float(chances @ (totals - seen) / chances.sum())


def _label_chances(
    mixture: Mixture, squares: Floats, labels: NDArray[np.integer], sizes: NDArray[np.integer]
) -> Floats:
    """Return the probability that a cell with each class's profile belongs to each, given the clones' DNA `sizes`.

    Clustering gathers cells whose errors agree, so a clone is in doubt unless it lies further from a larger one than
    the whole error of their means, which follows from the `squares` of DNA cells' distances from them. If it then has
    too few RNA cells, the rest are among those of that relative.
    """
    n_clones = len(sizes)
    scatters = np.bincount(labels, squares, n_clones) + _POOLED_CELLS * squares.mean()
    errors = scatters / (np.bincount(labels, minlength=n_clones) + _POOLED_CELLS) / sizes + 1e-9
    profiles = mixture.scorer.means(mixture.response * mixture.doses[:n_clones])
    distances = cdist(profiles, profiles, "sqeuclidean")
    prior = 0.5 + sizes * min(THRESHOLDS.telling_dna_cells / sizes.sum(), 1)
    seen, order = mixture.sizes.round().astype(int), np.argsort(-sizes, kind="stable")
    odds = np.eye(len(seen))
    for place, clone in enumerate(order[1:], 1):
        relative = order[distances[clone, order[:place]].argmin()]
        pair = [clone, relative]
        doubt = np.exp(-distances[clone, relative] / errors[pair].sum() / 2)
        hidden = _hidden_cells(seen[clone], seen[pair].sum(), prior[pair], doubt)
        odds[relative, clone] = hidden / max(seen[relative] - hidden, 0.5)
    return odds / odds.sum(axis=1, keepdims=True)


def doubting_classifier(
    mixture: Mixture, cells: Floats, labels: NDArray[np.integer], sizes: NDArray[np.integer]
) -> DosageClassifier:
    """Return the mixture's classifier, with the doubt that some DNA `cells` of clones of these `sizes` raise."""
    if not len(cells):
        return DosageClassifier.of(mixture)
    doses = mixture.scorer.doses(cells, np.ones(len(cells)))
    departures = doses - mean_by_label(doses, labels)[labels]
    # Each cell helped to set its clone's mean.
    scale = mixture.response * (len(cells) / max(len(cells) - len(set(labels)), 1)) ** 0.5
    chances = _label_chances(mixture, np.square(mixture.scorer.means(scale * departures)).sum(axis=1), labels, sizes)
    usual = mixture.scorer.means(scale * departures.clip(-_LARGEST_DEPARTURE, _LARGEST_DEPARTURE))
    _, lengths, axes = np.linalg.svd(usual, full_matrices=False)
    scatter = lengths[:, None] * axes / (len(cells) * mixture.data.inflation) ** 0.5
    return replace(DosageClassifier.of(mixture), scatter=scatter, chances=chances)
