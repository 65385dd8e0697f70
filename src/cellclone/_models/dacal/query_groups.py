"""Cluster a query by itself, since the genes that set a new type apart are not on the reference's axes."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import pairwise_distances_argmin

from ..._arrays.labels import mean_by_label
from ..hierarchy import count_above, cut
from .config import THRESHOLDS, Config
from .consensus import Merger, mixture_size, over_cluster
from .correction import Correction, fit_correction
from .counts import Counts
from .default import project, untrained_encoder
from .fitted import Projection
from .merging import Embedded
from .neighbours import neighbour_graph
from .networks import Encoder


@dataclass(frozen=True)
class QueryGroups:
    """The steps to the query's own embedding, the `centres` of its components there, and their `groups`."""

    projection: Projection
    correction: Correction
    encoder: Encoder
    centres: NDArray[np.float32]
    groups: NDArray[np.intp]

    def __call__(self, counts: Counts, device: torch.device) -> NDArray[np.intp]:
        """Return the group of each cell's nearest component."""
        points = self.encoder(self.correction(self.projection(counts, device), counts.design), device)
        return self.groups[pairwise_distances_argmin(points, self.centres)]


def fit_groups(counts: Counts, seed: int, device: torch.device) -> tuple[QueryGroups, NDArray[np.intp]]:
    """Find subtypes as a fit does, but with means of neighbours for the trained network. Return the cells' too."""
    projection, scores = project(counts, None, None)
    correction = fit_correction(scores, counts, Config.correction)
    corrected = correction(scores, counts.design)
    encoder = untrained_encoder(corrected, device)
    points = encoder(corrected, device)
    graph = neighbour_graph(points)
    cells = Embedded(points, graph, graph @ points, counts.only(projection.modelled))

    size = mixture_size(len(counts), THRESHOLDS.components)
    labels = over_cluster(cells.embedding, size, Config.alpha, np.random.default_rng(seed))
    linkage, separation = Merger(cells, labels)(labels)
    has_states = separation > THRESHOLDS.state_separation
    groups = cut(linkage, count_above(linkage, 1 - THRESHOLDS.same_subtype) if has_states else 1)
    return QueryGroups(projection, correction, encoder, mean_by_label(points, labels), groups), groups[labels]
