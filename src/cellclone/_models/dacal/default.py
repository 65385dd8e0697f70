"""Fit the default preset to a sample of cells."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from ..runtime import one_torch_thread
from .assays import Reduced, reduce_assay
from .classifier import cut_components
from .config import THRESHOLDS, Config
from .consensus import fit_components
from .counts import Counts
from .denoising import Denoiser
from .fitted import Trained, TypeModel
from .joint import join_assays
from .merging import Embedded
from .neighbours import neighbour_graph
from .networks import Decoder, Encoder, Layers, finite


def untrained_encoder(points: NDArray[np.float32]) -> Encoder:
    """Return the projection towards a sphere, whose radius is the median length of the points."""
    return Encoder(np.eye(points.shape[1], dtype=np.float32), float(np.median(np.linalg.norm(points, axis=1))) + 1e-6)


class Autoencoded(NamedTuple):
    """The embedded `cells`, with the fitted steps that led there."""

    cells: Embedded
    reduced: Reduced
    encoder: Encoder
    decoder: Decoder
    history: pd.DataFrame


def embed_sample(
    counts: Counts,
    genes: NDArray[np.bool_] | None,
    panel: pd.DataFrame,
    config: Config,
    seed: int,
    device: torch.device,
) -> Autoencoded:
    """Take the sampled cells to principal components, remove the batch effects, and train the autoencoder."""
    reduced = (join_assays if panel["number"].any() else reduce_assay)(counts, genes, panel, config)
    encoder = untrained_encoder(reduced.points)
    points = encoder(reduced.points, device)
    graph = neighbour_graph(points)
    denoiser = Denoiser(points, graph, reduced.decoded, reduced.projection.features.depth, config, seed, device)
    with one_torch_thread():
        history = denoiser.run()
    encoder = replace(encoder, residual=Layers.of(denoiser.encoder))
    decoder = Decoder(Layers.of(denoiser.decoder), of_counts=True)

    factor = THRESHOLDS.peak_separation if panel["assay"].eq("atac").all() else 1.0
    cells = Embedded(points, graph, finite(encoder(reduced.points, device)), reduced.decoded, reduced.islands, factor)
    return Autoencoded(cells, reduced, replace(encoder, donors=reduced.donors), decoder, history)


def fit_default(
    counts: Counts,
    genes: NDArray[np.bool_] | None,
    panel: pd.DataFrame,
    config: Config,
    n_clusters: int | None,
    seed: int,
    device: torch.device,
) -> Trained:
    """Embed the cells, and merge the components of mixtures into types."""
    cells, reduced, encoder, decoder, history = embed_sample(counts, genes, panel, config, seed, device)
    classifier = cut_components(fit_components(cells, config, seed, n_clusters), cells.embedding, n_clusters)
    model = TypeModel(reduced.projection, encoder, decoder, classifier, reduced.landmarks, config.correction)
    return Trained(model, reduced.to_points, history)
