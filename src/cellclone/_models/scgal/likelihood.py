"""The likelihood of a cell's binary features in each group."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from .features import N_PIECES, BinaryFeatures
from .groups import GroupCounts
from .thresholds import CloneThresholds

# No feature is taken to be right in more cells than this allows: one wrong call in a genome.
LEAST_ERROR = 1 / N_PIECES


def feature_probabilities(groups: GroupCounts, error_rates: NDArray[np.float32] | None = None) -> NDArray[np.float32]:
    """Return the probability that a further cell of each group has each feature.

    Groups share each feature's error rate, or a loose group would draw in the noisy cells of every clone. A group's
    own dissent takes over as it nears one half, where it must be a real event in some of the group's cells.
    """
    minority = groups.minority
    if error_rates is None:
        error_rates = minority.sum(axis=0) / np.maximum(groups.known.sum(axis=0), 1)
    excess = np.maximum((minority - 2) / np.maximum(groups.known, 1) - error_rates, 0)
    errors = np.where(
        groups.known > 0, error_rates + np.square(np.square(2 * excess)) / 2 + LEAST_ERROR, np.float32(0.5)
    )
    return np.where(2 * groups.yes > groups.known, 1 - errors, errors)


def regional_scores(
    binary: NDArray[np.int8], if_yes: NDArray[np.float32], if_no: NDArray[np.float32], region: NDArray[np.intp]
) -> NDArray[np.float32]:
    """Add up each row of scores over each region's known features, giving regions by rows by cells."""
    slope, middle = (if_yes - if_no) / 2, (if_yes + if_no) / 2
    complete = np.count_nonzero(binary) == binary.size
    runs = list(pairwise([*np.flatnonzero(np.diff(region, prepend=-1)), len(region)]))
    totals = np.empty((len(runs), len(slope), len(binary)), np.float32)
    for total, (start, stop) in zip(totals, runs, strict=True):
        block = binary[:, start:stop].astype(np.float32).T
        np.matmul(slope[:, start:stop], block, out=total)
        total += middle[:, start:stop].sum(axis=1)[:, None] if complete else middle[:, start:stop] @ np.abs(block)
    return totals


@dataclass(frozen=True)
class Likelihood:
    """Scores cells in some groups, by the `telling` features: those on which the groups differ."""

    telling: NDArray[np.intp]
    region: NDArray[np.intp]
    if_yes: NDArray[np.float32]
    if_no: NDArray[np.float32]
    log_prior: NDArray[np.float32]
    thresholds: CloneThresholds

    @classmethod
    def of(cls, groups: GroupCounts, features: BinaryFeatures, thresholds: CloneThresholds) -> "Likelihood":
        """Take the groups' sizes as the prior."""
        probabilities = feature_probabilities(groups)
        if_yes, if_no = np.log(probabilities), np.log1p(-probabilities)
        telling = np.flatnonzero(np.ptp(if_yes - if_no, axis=0) > 0.5)
        weight = features.weight[telling]
        scores = if_yes[:, telling] * weight, if_no[:, telling] * weight
        return cls(telling, features.region[telling], *scores, np.log(groups.sizes), thresholds)

    def misfits(self, binary: NDArray[np.int8]) -> NDArray[np.float32]:
        """Return by how much each group falls short of the best in each region, from cells by the telling features."""
        scores = regional_scores(binary, self.if_yes, self.if_no, self.region)
        return np.subtract(scores.max(axis=1, keepdims=True), scores, out=scores)

    def log_posterior(self, misfits: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return cells by groups, up to a constant.

        Averaged over the unknown temperature of its region, a misfit costs only its logarithm, as under Student's t.
        So a short event counts nearly as much as a long one, which one error could explain as well.
        """
        shape, temperature = self.thresholds.temperature_shape, self.thresholds.temperature
        return self.log_prior - shape * np.log1p(misfits / (shape * temperature)).sum(axis=0).T
