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
from .correction import Correction
from .counts import Counts, Panel
from .default import untrained_encoder
from .fitted import Projection
from .joint import corrected_assay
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


def fit_groups(counts: Counts, panel: Panel, seed: int, device: torch.device) -> tuple[QueryGroups, NDArray[np.intp]]:
    """Find subtypes as a fit does, but with means of neighbours for the trained network. Return the cells' too."""
    reduced, correction = corrected_assay(counts, None, panel, Config())
    encoder = untrained_encoder(reduced.points)
    points = encoder(reduced.points, device)
    graph = neighbour_graph(points)
    cells = Embedded(points, graph, graph @ points, reduced.decoded, reduced.islands)

    size = mixture_size(len(counts), THRESHOLDS.components)
    labels = over_cluster(cells.embedding, size, Config.alpha, seed)
    linkage, separation = Merger(cells, labels)(labels)
    has_states = separation > THRESHOLDS.state_separation
    groups = cut(linkage, count_above(linkage, 1 - THRESHOLDS.same_subtype) if has_states else 1)
    centres = mean_by_label(points, labels)
    return QueryGroups(reduced.projection, correction, encoder, centres, groups), groups[labels]
