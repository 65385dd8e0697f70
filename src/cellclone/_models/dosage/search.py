"""Find clones that no DNA describes, by splitting classes along piecewise-constant differences."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from .arrays import Floats
from .calibration import null_directions
from .mixture import Mixture
from .scores import Scorer
from .segments import Runs, window_noise, window_starts
from .thresholds import THRESHOLDS

_MOST_NEW_CLONES = 30
_MOST_ROUNDS = 8
_N_PROPOSALS = 4
_LONG_RUN = 8
_SHORT_RUN = 4
_SPLIT_STEPS = 6
_PROFILE_STEPS = 4
_CELL_STEPS = 3


class _Split(NamedTuple):
    """The `difference` of one side's profile from the other's, and each cell's probability of being on that side.

    `removed` tells which latent factors pass for that difference by chance only.
    """

    difference: Floats
    side: Floats
    removed: NDArray[np.bool_]


class _Residuals(NamedTuple):
    """What the classes leave of cells with these `weights`, with their latent `factors` and `loadings`."""

    values: Floats
    weights: Floats
    factors: Floats
    loadings: Floats

    @classmethod
    def of(cls, mixture: Mixture) -> "_Residuals":
        data, n_known = mixture.data, mixture.data.n_known_factors
        values = data.scores.values - data.scores.weights[:, None] * mixture.means[mixture.posterior.argmax(axis=1)]
        loadings = data.factors.T @ values
        values -= data.factors[:, :n_known] @ loadings[:n_known]
        return cls(values, data.scores.weights, data.factors[:, n_known:], loadings[n_known:])

    def centred(self, cells: NDArray[np.intp]) -> "_Residuals":
        """Keep some cells, and take out their mean."""
        weights = self.weights[cells]
        values, factors = (
            part[cells] - np.outer(weights, weights @ part[cells] / (weights @ weights))
            for part in (self.values, self.factors)
        )
        return _Residuals(values, weights, factors, self.loadings)

    def along(self, directions: Floats, removed: NDArray[np.bool_]) -> Floats:
        """Return the cells' places on each row of `directions`, without the factors `removed` for it."""
        return self.values @ directions.T - self.factors @ (removed * (directions @ self.loadings.T)).T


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


def _cuts(places: Floats, weights: Floats) -> Floats:
    """Cut the cells in two along each column of centred `places`, where the sides' means differ most (Otsu 1979)."""
    order, precisions = np.argsort(places / weights[:, None], axis=0), weights**2
    below = np.cumsum(precisions[order], axis=0)[:-1]
    sums = np.cumsum(weights[order] * np.take_along_axis(places, order, axis=0), axis=0)[:-1]
    cuts = np.argmax(sums**2 / (below * np.maximum(precisions.sum() - below, 1e-6)), axis=0)
    sides = np.empty(places.shape, np.float32)
    np.put_along_axis(sides, order, np.arange(len(places))[:, None] > cuts, axis=0)
    return sides


def _run_scores(scorer: Scorer, cells: _Residuals, n_windows: int) -> tuple[Floats, Floats]:
    """Return the cells' scores in runs of about this many windows, with their latent factors and without."""
    runs = Runs.at(scorer.even.starts[window_starts(scorer.chromosomes, n_windows)], len(scorer.scales))
    lengths = np.sqrt(runs.sums(scorer.scales**2))
    raw = runs.sums(cells.values * scorer.scales) / lengths
    return raw, raw - cells.factors @ (runs.sums(cells.loadings * scorer.scales) / lengths)


def _proposals(scorer: Scorer, cells: _Residuals) -> Floats:
    """Return ways to part the cells, as columns of their sides.

    Many events together show on the principal axes of long runs of windows, and a single event in one short run.
    """
    views = _run_scores(scorer, cells, _LONG_RUN)
    axes = np.hstack([view @ linalg.eigh(view.T @ view)[1][:, -_N_PROPOSALS:] for view in views])
    views = _run_scores(scorer, cells, _SHORT_RUN)
    widest = np.hstack([view[:, np.argsort(-view.var(axis=0))[: 2 * _N_PROPOSALS]] for view in views])
    sides, gains, _ = _two_groups(widest, cells.weights, _cuts(widest, cells.weights))
    return np.hstack([_cuts(axes, cells.weights), sides[:, np.argsort(-gains)[:_N_PROPOSALS]]])


def _splits(scorer: Scorer, cells: _Residuals, fewest: float) -> list[_Split]:
    """Fit two profiles to one class from several starts, and return those that part it into two groups, best first.

    A cell state or a noisy region spreads the cells along a segment too, but leaves no gap between them.
    """
    sides, weights, inflation = _proposals(scorer, cells), cells.weights, 1.0
    removed = np.zeros((sides.shape[1], len(cells.loadings)), bool)
    chance = np.maximum(window_noise(cells.loadings / scorer.scales, scorer.scales**2), 1)
    for step in range(_SPLIT_STEPS):
        fractions = np.clip(weights**2 @ sides / (weights @ weights), 1e-3, 1 - 1e-3)
        variances = 1 / (fractions * (1 - fractions) * (weights @ weights))
        members = (weights[:, None] * sides).T
        sums = members @ cells.values - (removed * (members @ cells.factors)) @ cells.loadings
        differences = scorer.segments(
            variances[:, None] * sums / scorer.scales, variances, inflation, THRESHOLDS.least_change
        )
        if not (found := differences.any(axis=1)).any():
            return []
        differences, sides = differences[found], sides[:, found]
        if step == 0:
            null = null_directions(scorer, np.vstack([differences, -differences]))[1]
            left = cells.values @ null - cells.factors @ (cells.loadings @ null)
            inflation = max(float(np.square(left).sum()) / max(left.size, 1), 1.0)
        directions = scorer.means(differences)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        removed = np.square(directions @ cells.loadings.T) < THRESHOLDS.chance_deviations**2 * inflation * chance
        sides, gains, separations = _two_groups(cells.along(directions, removed), weights, sides)
    larger = sides.mean(axis=0) > 0.5
    differences[larger], sides[:, larger] = -differences[larger], 1 - sides[:, larger]
    holds = (
        (gains >= THRESHOLDS.least_gain) & (separations >= THRESHOLDS.least_separation) & (sides.sum(axis=0) >= fewest)
    )
    return [_Split(differences[k], sides[:, k], removed[k]) for k in np.argsort(-gains) if holds[k]]


def _recurs(mixture: Mixture, residuals: _Residuals, split: _Split, groups: list[NDArray[np.intp]]) -> bool:
    """Tell whether the other groups spread along a split of the first. An event would have happened in one."""
    direction = mixture.scorer.means(split.difference[None])
    places = residuals.along(direction / np.linalg.norm(direction), split.removed)
    own, *others = (places[cells].var() / mixture.data.inflation - 1 for cells in groups)
    return bool(others) and bool(np.median(others) > max(THRESHOLDS.recurring_share * own, 1))


def _split_classes(mixture: Mixture, fewest: float) -> Mixture | None:
    """Give each class that can be split a new one for its smaller side."""
    residuals = _Residuals.of(mixture)
    labels = np.where(residuals.weights > 0, mixture.posterior.argmax(axis=1), -1)
    parents, changes, columns = list(range(len(mixture.doses))), list(mixture.changes), list(mixture.posterior.T.copy())
    members = {label: cells for label in parents if len(cells := np.flatnonzero(labels == label)) >= 2 * fewest}
    for parent, cells in members.items():
        peers = [rows for label, rows in members.items() if label != parent and len(rows) > len(cells) / 4]
        splits = _splits(mixture.scorer, residuals.centred(cells), fewest)
        split = next((split for split in splits if not _recurs(mixture, residuals, split, [cells, *peers])), None)
        if split is None:
            continue
        moved = np.zeros(len(labels), np.float32)
        moved[cells] = columns[parent][cells] * split.side
        columns[parent] -= moved
        parents.append(parent)
        changes.append(changes[parent] + split.difference)
        columns.append(moved)
    if len(parents) == len(mixture.doses):
        return None
    classes = replace(mixture, doses=mixture.doses[parents], changes=np.array(changes))
    return replace(classes, pseudocounts=mixture.pseudocounts[parents], posterior=np.column_stack(columns)).calibrated()


def _needless_class(mixture: Mixture, n_known: int, fewest: float) -> int | None:
    """Return a found class that is too small, or too near a known or a larger one."""
    sizes, means = mixture.sizes, mixture.means
    ranks = np.where(np.arange(len(sizes)) < n_known, np.inf, sizes)
    order = np.argsort(ranks, kind="stable")
    for place, label in enumerate(order[: min(len(sizes) - n_known, len(sizes) - 1)]):
        nearest = np.square(means[order[place + 1 :]] - means[label]).sum(axis=1).min()
        if sizes[label] < fewest or nearest < THRESHOLDS.least_distance**2 * mixture.data.inflation:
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
