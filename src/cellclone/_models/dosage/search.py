"""Find clones that no DNA describes, by splitting classes along piecewise-constant differences."""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from .arrays import Floats
from .mixture import Mixture
from .scores import Scorer
from .segments import Runs, window_starts
from .thresholds import THRESHOLDS

_MOST_NEW_CLONES = 30
_MOST_ROUNDS = 8
_N_PROPOSALS = 6
_LONG_RUN = 8
_SHORT_RUN = 4
_SPLIT_STEPS = 6
_PROFILE_STEPS = 4
_CELL_STEPS = 3


def _residuals(mixture: Mixture) -> Floats:
    """Return what the classes and the known covariates leave of the scores. A latent factor may be a clone."""
    scores, known = mixture.data.scores, mixture.data.factors[:, : mixture.data.n_known_factors]
    values = scores.values - scores.weights[:, None] * mixture.means[mixture.posterior.argmax(axis=1)]
    return values - known @ (known.T @ values)


def _two_groups(places: Floats, weights: Floats, sides: Floats) -> tuple[Floats, Floats, Floats]:
    """Fit two normal groups of one variance to each column of centred `places`, starting from these `sides`.

    Return the cells' sides, the log likelihood ratios against one group, and the groups' distances.
    """
    posterior = np.stack([1 - sides, sides]).astype(np.float64)
    column = weights[:, None]
    for _ in range(_CELL_STEPS):
        posterior += 1e-9
        precisions = (posterior * column**2).sum(axis=1, keepdims=True)
        centres = (posterior * column * places).sum(axis=1, keepdims=True) / precisions
        squares = np.square(places - column * centres)
        variances = (posterior * squares).sum(axis=(0, 1)) / len(places) + 1e-9
        joint = np.log(posterior.mean(axis=1, keepdims=True)) - (squares / variances + np.log(variances)) / 2
        marginal = np.logaddexp(*joint)
        posterior = np.exp(joint - marginal)
    one_group = -(1 + np.log(np.square(places).mean(axis=0) + 1e-9)) / 2
    separations = np.abs(centres[1, 0] - centres[0, 0]) / np.sqrt(variances)
    return posterior[1].astype(np.float32), (marginal - one_group).sum(axis=0), separations


def _run_scores(scorer: Scorer, values: Floats, n_windows: int) -> Floats:
    """Return the cells' scores in runs of about this many windows."""
    runs = Runs.at(scorer.even.starts[window_starts(scorer.chromosomes, n_windows)], len(scorer.scales))
    return runs.sums(values * scorer.scales) / np.sqrt(runs.sums(scorer.scales**2))


def _proposals(scorer: Scorer, values: Floats, weights: Floats) -> Floats:
    """Return ways to part the cells, as columns of their sides.

    Many events together show on the principal axes of long runs of windows, and a single event in one short run.
    """
    long, short = _run_scores(scorer, values, _LONG_RUN), _run_scores(scorer, values, _SHORT_RUN)
    axes = long @ linalg.eigh(long.T @ long)[1][:, -_N_PROPOSALS:]
    places = np.hstack([axes, short[:, np.argsort(-short.var(axis=0))[:_N_PROPOSALS]]]) / weights[:, None]
    # The middle of the range parts two groups however unequal they are.
    return (places > np.quantile(places, [0.005, 0.995], axis=0).mean(axis=0)).astype(np.float32)


def _splits(mixture: Mixture, values: Floats, weights: Floats, fewest: float) -> list[tuple[Floats, Floats]]:
    """Fit two profiles to one class from several starts, and return those that part it into two groups, best first.

    Each is the smaller side's difference from the other, and each cell's probability of being on that side. A cell
    state or a noisy region spreads the cells along a segment too, but leaves no gap between them.
    """
    scorer, inflation = mixture.scorer, max(mixture.data.inflation, 1)
    values = values - np.outer(weights, weights @ values / (weights @ weights))
    sides = _proposals(scorer, values, weights)
    for _ in range(_SPLIT_STEPS):
        fractions = np.clip(weights**2 @ sides / (weights @ weights), 1e-3, 1 - 1e-3)
        variances = 1 / (fractions * (1 - fractions) * (weights @ weights))
        ratios = variances[:, None] * (sides.T * weights @ values) / scorer.scales
        differences = scorer.segments(ratios, variances, inflation, THRESHOLDS.least_change)
        if not (found := differences.any(axis=1)).any():
            return []
        differences = differences[found]
        sides, gains, separations = _two_groups(values @ scorer.means(differences).T, weights, sides[:, found])
    larger = sides.mean(axis=0) > 0.5
    differences[larger], sides[:, larger] = -differences[larger], 1 - sides[:, larger]
    holds = (
        (gains >= THRESHOLDS.least_gain) & (separations >= THRESHOLDS.least_separation) & (sides.sum(axis=0) >= fewest)
    )
    return [(differences[k], sides[:, k]) for k in np.argsort(-gains) if holds[k]]


def _recurs(mixture: Mixture, residuals: Floats, difference: Floats, groups: list[NDArray[np.intp]]) -> bool:
    """Tell whether the other groups spread along a split of the first. An event would have happened in one."""
    direction = mixture.scorer.means(difference[None])[0]
    places = residuals @ direction / np.linalg.norm(direction)
    own, *others = (places[cells].var() / mixture.data.inflation - 1 for cells in groups)
    return bool(others) and bool(np.median(others) > max(THRESHOLDS.recurring_share * own, 1))


def _split_classes(mixture: Mixture, fewest: float) -> Mixture | None:
    """Give each class that can be split a new one for its smaller side."""
    residuals, weights, split = _residuals(mixture), mixture.data.scores.weights, mixture
    labels = np.where(weights > 0, mixture.posterior.argmax(axis=1), -1)
    members = {k: cells for k in range(len(mixture.doses)) if len(cells := np.flatnonzero(labels == k)) >= 2 * fewest}
    for parent, cells in members.items():
        # A class that RNA cannot tell from this one shares its cells, and so is no other lineage.
        apart = _distances(mixture, parent) > THRESHOLDS.least_distance
        peers = [rows for label, rows in members.items() if apart[label] and len(rows) > len(cells) / 4]
        for difference, side in _splits(mixture, residuals[cells], weights[cells], fewest):
            if not _recurs(mixture, residuals, difference, [cells, *peers]):
                split = split.with_class(parent, difference, np.bincount(cells, side, len(labels)).astype(float))
                break
    return None if split is mixture else split.calibrated()


def _distances(mixture: Mixture, label: int) -> Floats:
    """Return how many standard deviations of a typical cell each class lies from this one."""
    return np.linalg.norm(mixture.means - mixture.means[label], axis=1) / mixture.data.inflation**0.5


def _needless_class(mixture: Mixture, n_known: int, fewest: float) -> int | None:
    """Return a found class that is too small, or too near a known or a larger one."""
    sizes = mixture.sizes
    ranks = np.where(np.arange(len(sizes)) < n_known, np.inf, sizes)
    order = np.argsort(ranks, kind="stable")
    for place, label in enumerate(order[: min(len(sizes) - n_known, len(sizes) - 1)]):
        if sizes[label] < fewest or _distances(mixture, label)[order[place + 1 :]].min() < THRESHOLDS.least_distance:
            return int(label)
    return None


def _settled(mixture: Mixture, n_known: int, fewest: float) -> Mixture:
    """Fit the profiles and the cells in turn, dropping the classes that turn out to be needless."""
    for _ in range(_PROFILE_STEPS):
        mixture = mixture.with_changes().refined(_CELL_STEPS)
    while (label := _needless_class(mixture, n_known, fewest)) is not None:
        mixture = mixture.without(label)
        mixture = mixture.refined(_CELL_STEPS).with_changes().refined(_CELL_STEPS)
    return mixture


def find_clones(mixture: Mixture, n_known: int) -> Mixture:
    """Add classes until no split holds. The first `n_known` classes, which the DNA gave, are never dropped."""
    fewest = max(THRESHOLDS.fewest_clone_cells, THRESHOLDS.least_clone_share * len(mixture.posterior))
    mixture = _settled(mixture, n_known, fewest)
    for _ in range(_MOST_ROUNDS):
        count = len(mixture.doses)
        if count >= n_known + _MOST_NEW_CLONES or (split := _split_classes(mixture, fewest)) is None:
            break
        mixture = _settled(split, n_known, fewest)
        if len(mixture.doses) <= count:
            break
    return mixture
