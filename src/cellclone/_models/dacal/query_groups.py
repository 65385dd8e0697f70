"""Cluster a query by itself, since the genes that set a new type apart are not on the reference's axes."""

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.preprocessing import normalize

from ..hierarchy import count_above, cut
from .assays import reduce_assay
from .config import THRESHOLDS, Config
from .consensus import Merger, mixture_size, over_cluster
from .counts import Counts
from .default import untrained_encoder
from .merging import Embedded
from .neighbours import neighbour_graph


def fit_groups(
    counts: Counts, panel: pd.DataFrame, seed: int, device: torch.device
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Find subtypes as a fit does, but from one mixture and with no training. Return the cells', and the genes used."""
    reduced = reduce_assay(counts, None, panel, Config())
    points = untrained_encoder(reduced.points)(reduced.points, device)
    graph = neighbour_graph(points)
    cells = Embedded(points, graph, graph @ points, reduced.decoded, reduced.islands)

    labels = over_cluster(cells.embedding, mixture_size(len(counts), THRESHOLDS.components), Config.alpha, seed)
    linkage, separation = Merger(cells, labels)(labels)
    has_states = separation > THRESHOLDS.state_separation
    groups = cut(linkage, count_above(linkage, 1 - THRESHOLDS.same_subtype) if has_states else 1)
    return groups[labels], reduced.projection.modelled


def likeliest_profile(cells: Counts, rates: NDArray[np.floating]) -> NDArray[np.intp]:
    """Return the row of `rates`, in counts per cell, under which each cell's counts are likeliest."""
    # At one depth for all, or the floor would blur the shallower groups most.
    rates = normalize(rates, "l1") * rates.sum(axis=1).mean()
    return np.argmax(cells.values @ np.log(normalize(rates + THRESHOLDS.off_counts, "l1"), dtype=np.float32).T, axis=1)
