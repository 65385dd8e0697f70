"""Find clones that the DNA lacks and that lie too near one of its clones to leave a gap between their cells.

Such a sister shifts the clone's mean in a segment. So does a programme of the whole clone, but only a share of the
cells with a step of their own also makes the segment's windows rise and fall together from cell to cell.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from .arrays import Floats
from .mixture import Mixture
from .responses import with_responses
from .scores import ScoredSample
from .thresholds import THRESHOLDS


def _shifts(mixture: Mixture, n_known: int) -> Floats:
    """Return the segments in which each DNA clone's cells depart from its profile, compared with all other cells."""
    departures, precisions = mixture.departures()
    departures[n_known:] -= precisions[n_known:, None] * mixture.changes[n_known:]
    own, rest = precisions[:, None] + 1, precisions.sum() - precisions[:, None] + 1
    shifts = departures / own - (departures.sum(axis=0) - departures) / rest
    variances = (1 / own + 1 / rest).ravel()
    return mixture.scorer.segments(shifts, variances, mixture.data.inflation, THRESHOLDS.least_shift)[:n_known]


def _sister(mixture: Mixture, cleaned: Floats, clone: int, shift: Floats, dna: Floats) -> tuple[float, float, Floats]:
    """Return a z-score for a share p of a clone's cells having a step d in one segment, with p and d.

    They give the clone a `shift` of pd and a variance of p(1 - p)d^2. If the scores that its `dna` cells predict vary
    there too, they are a part of the clone.
    """
    weights, posterior = mixture.data.scores.weights, mixture.posterior
    expected = (shift * mixture.scorer.scales)[shift != 0]
    direction = expected / np.linalg.norm(expected)
    terms = cleaned[:, shift != 0] * direction
    terms = np.column_stack([terms.sum(axis=1), terms])
    precisions = weights**2 @ posterior + 1e-9
    squares = posterior.T @ terms**2 - (posterior.T * weights @ terms) ** 2 / precisions[:, None]
    # Counts vary more where the dose is higher, so the segment's variance is taken relative to that of its windows.
    own, others = squares[clone], np.delete(squares, clone, axis=0).sum(axis=0)
    ratio = max(own[0] * others[1:].sum() / (own[1:].sum() * others[0] + 1e-9), 1)
    between_windows = 1 - np.sum(direction**4) + 1e-6
    size, n_cells = mixture.sizes[clone], mixture.sizes.sum()
    z = np.log(ratio) / np.sqrt(2 * between_windows * n_cells / (size * (n_cells - size) + 1e-9))
    excess = (1 - 1 / ratio) * own[0] / precisions[clone] / between_windows
    share = expected @ expected / (expected @ expected + excess)
    in_dna = len(dna) > 1 and np.var(dna[:, shift != 0] @ direction) > THRESHOLDS.explained_by_dna * excess
    too_small = np.abs(shift).max() / share < THRESHOLDS.least_change
    return 0 if in_dna or too_small else z, share, shift / share


def with_sister_clones(
    mixture: Mixture, cells: ScoredSample, n_known: int, dna_cells: Floats, labels: NDArray[np.integer]
) -> Mixture:
    """Add a class for the clearest sister of each of the first `n_known` classes, if it has one."""
    if len(mixture.doses) < 2 or not len(labels):
        return mixture
    # Without the shifts, the genes of a segment that the sister lacks would seem not to follow dosage.
    shifted = with_responses(mixture.with_changes(THRESHOLDS.least_shift).refined(), cells).refined()
    cleaned, scorer = shifted.cleaned(), shifted.scorer
    dna = scorer.means(shifted.response * scorer.doses(dna_cells, np.ones(len(labels))))
    # A DNA cell counts for the class that its RNA would be put in.
    nearest = cdist(dna + np.mean(shifted.means[labels] - dna, axis=0), shifted.means).argmin(axis=1)
    for clone, shifts in enumerate(_shifts(shifted, n_known)):
        segments = [shifts * (shifts == level) for level in np.unique(shifts[shifts != 0])]
        sisters = [_sister(shifted, cleaned, clone, shift, dna[nearest == clone]) for shift in segments]
        z, share, step = max(sisters, key=lambda sister: sister[0], default=(0, 0, shifts))
        if z > THRESHOLDS.sister_deviations:
            mixture = mixture.with_class(clone, step, share)
    return mixture.calibrated().refined() if len(mixture.doses) > len(shifted.doses) else mixture
