"""Cluster resampled cells several times, and join the results into one hierarchy (Strehl and Ghosh 2002)."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from ..._arrays.labels import contingency, mean_by_label
from ..hierarchy import count_above
from ..runtime import parallel_map
from .classifier import Components
from .config import MOST_COMPONENTS, THRESHOLDS, Config
from .merging import Embedded, Groups, fitted_rule, merge_groups
from .mixture import Gaussians, fit_mixture, likeliest
from .profiles import Profiles, at_bounded_depth, batch_factors

Labels = NDArray[np.intp]


def over_cluster(embedding: NDArray[np.float32], size: int, alpha: float, seed: int) -> Labels:
    """Fit a mixture of up to `size` components to at most half of the cells, and return every cell's component."""
    n_drawn = min(math.ceil(len(embedding) / 2), size * THRESHOLDS.resampled_per_component)
    drawn = embedding[np.random.default_rng(seed).permutation(len(embedding))[:n_drawn]]
    gaussians = fit_mixture(drawn, size, alpha, seed)
    return np.unique(likeliest(embedding, gaussians), return_inverse=True)[1]


class Merger:
    """Merges any partition of the sampled cells by the fitted rule."""

    def __init__(self, cells: Embedded, labels: Labels) -> None:
        self.cells, self.counts = cells, at_bounded_depth(cells.counts)
        self.factors = batch_factors(self.counts, labels)

    def groups(self, labels: Labels) -> Groups:
        """Sum the cells by label."""
        return Groups(self.cells, labels, Profiles.of(self.counts, labels, self.factors))

    def __call__(self, labels: Labels) -> tuple[NDArray[np.float64], float]:
        """Return what `merge_groups` does."""
        return merge_groups(self.groups(labels), fitted_rule())


def _heights(linkage: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the height at which each two leaves merge."""
    return squareform(hierarchy.cophenet(linkage)) if len(linkage) else np.zeros((1, 1))


def consensus_linkage(partitions: list[Labels], linkages: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
    """Link the components of all partitions by the mean height at which their cells merge."""
    distances = 0.0
    for labels, linkage in zip(partitions, linkages, strict=True):
        overlaps = np.vstack([contingency(other, labels) for other in partitions])
        fractions = overlaps / overlaps.sum(axis=1, keepdims=True)
        distances += fractions @ _heights(linkage) @ fractions.T / len(partitions)
    return hierarchy.linkage(squareform(distances, checks=False), "average")


def pooled_components(embedding: NDArray[np.float32], partitions: list[Labels]) -> tuple[NDArray, Gaussians]:
    """Describe the groups of all partitions as Gaussians that share the shape of their covariance, but not its size."""
    residuals = [embedding - mean_by_label(embedding, labels)[labels] for labels in partitions]
    variances, axes = np.linalg.eigh(sum(part.T @ part for part in residuals) / (len(partitions) * len(embedding)))
    whitening = (axes / np.sqrt(variances.clip(0) + variances.mean() / 2 + 1e-6)).astype(np.float32)
    sizes = np.concatenate([np.bincount(labels) for labels in partitions])
    means = np.vstack([mean_by_label(embedding, labels) for labels in partitions]) @ whitening
    squares = [
        np.bincount(labels, np.square(part @ whitening).mean(axis=1))
        for labels, part in zip(partitions, residuals, strict=True)
    ]
    precisions = np.repeat(((sizes + 1) / (np.concatenate(squares) + 2))[:, None], embedding.shape[1], axis=1)
    return whitening, Gaussians(np.log(sizes / sizes.sum()).astype(np.float32), means, precisions.astype(np.float32))


def mixture_size(n_cells: int, wanted: int) -> int:
    """Return `wanted`, or as many components as so few cells can fill."""
    return min(wanted, MOST_COMPONENTS, max(2, n_cells // THRESHOLDS.telling_cells))


def _counts(linkage: NDArray[np.float64], separation: float, config: Config) -> tuple[int, int]:
    """Return the numbers of types and subtypes.

    The rule judges groups against the variety of all the cells, so it would divide even a single population.
    """
    has_states = separation > THRESHOLDS.state_separation
    has_types = has_states if config.related else separation > THRESHOLDS.type_separation
    n_types = count_above(linkage, 1 - THRESHOLDS.same_type) if has_types else 1
    n_subtypes = count_above(linkage, 1 - THRESHOLDS.same_subtype) if has_states else 1
    # Deep data resolve ever finer states. Only the clearest, about three to a type, are worth a name.
    return n_types, min(n_subtypes, 3 * n_types + 1)


def fit_components(cells: Embedded, config: Config, seed: int, n_clusters: int | None) -> Components:
    """Fit and merge a mixture on each resample, with enough components for the types, and take their consensus."""
    n_cells = len(cells.embedding)
    first, *later = np.random.SeedSequence(seed).generate_state(THRESHOLDS.resamples).tolist()
    size = config.truncation or mixture_size(n_cells, max(THRESHOLDS.components, 2 * (n_clusters or 0)))
    while True:
        partitions = [over_cluster(cells.embedding, size, config.alpha, first)]
        merger = Merger(cells, partitions[0])
        merges = [merger(partitions[0])]
        # With more types than half of the components, rare ones may share a component.
        crowded = _counts(*merges[0], config)[0] > size / 2
        if config.truncation or not crowded or mixture_size(n_cells, 2 * size) == size:
            break
        size = mixture_size(n_cells, 2 * size)
    partitions += parallel_map(partial(over_cluster, cells.embedding, size, config.alpha), later)
    merges += [merge_groups(groups, fitted_rule()) for groups in parallel_map(merger.groups, partitions[1:])]

    linkages, separations = zip(*merges, strict=True)
    linkage = consensus_linkage(partitions, linkages)
    return Components(
        *pooled_components(cells.embedding, partitions),
        linkage,
        *_counts(linkage, float(np.median(separations)), config),
        temperature=THRESHOLDS.classifier_temperature,
        heights_are_probabilities=True,
    )
