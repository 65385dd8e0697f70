"""Fit the default preset to a sample of cells."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from ..._arrays.sampling import probe_rows
from ..runtime import one_torch_thread
from .classifier import cut_components
from .config import THRESHOLDS, Config
from .consensus import fit_components
from .correction import Correction
from .counts import Counts, Panel
from .denoising import Denoiser
from .fitted import LANDMARKS, Projection, Trained, TypeModel
from .joint import Joint, corrected_assay, join_assays
from .merging import Embedded
from .neighbours import neighbour_graph
from .networks import Decoder, Encoder, Layers, finite


def untrained_encoder(points: NDArray[np.float32]) -> Encoder:
    """Return the projection towards a sphere, whose radius is the median length of the points."""
    return Encoder(np.eye(points.shape[1], dtype=np.float32), float(np.median(np.linalg.norm(points, axis=1))) + 1e-6)


class Autoencoded(NamedTuple):
    """The embedded `cells`, with the fitted steps that led there."""

    cells: Embedded
    projection: Projection
    correction: Correction
    encoder: Encoder
    decoder: Decoder
    landmarks: NDArray[np.float32]
    history: pd.DataFrame
    joint: Joint | None


def embed_sample(
    counts: Counts,
    genes: NDArray[np.bool_] | None,
    config: Config,
    seed: int,
    device: torch.device,
    panel: Panel | None = None,
) -> Autoencoded:
    """Take the sampled cells to principal components, remove the batch effects, and train the autoencoder."""
    panel, joint = panel or Panel.of(["rna"], [pd.RangeIndex(counts.values.shape[1])]), None
    if len(panel.assays) == 1:
        reduced, correction = corrected_assay(counts, genes, panel, config)
        landmarks = reduced.points[probe_rows(len(counts), LANDMARKS)]
    else:
        reduced, joint = join_assays(counts, genes, panel, config)
        correction, landmarks = Correction(), joint.landmarks
    projection, corrected, decoded, overdispersed, islands = reduced

    encoder = untrained_encoder(corrected)
    points = encoder(corrected, device)
    graph = neighbour_graph(points)
    denoiser = Denoiser(points, graph, decoded, overdispersed, projection.features.depth, config, seed, device)
    with one_torch_thread():
        history = denoiser.run()
    encoder = replace(encoder, residual=Layers.of(denoiser.encoder))
    decoder = Decoder(Layers.of(denoiser.decoder).first_outputs(int(projection.modelled.sum())), of_counts=True)

    factor = THRESHOLDS.peak_separation if panel.assays == ("atac",) else 1.0
    cells = Embedded(points, graph, finite(encoder(corrected, device)), decoded, islands, factor)
    encoder = replace(encoder, donors=None if joint is None else joint.donors)
    return Autoencoded(cells, projection, correction, encoder, decoder, landmarks, history, joint)


def fit_default(
    counts: Counts,
    genes: NDArray[np.bool_] | None,
    config: Config,
    n_clusters: int | None,
    seed: int,
    device: torch.device,
    panel: Panel | None = None,
) -> Trained:
    """Embed the cells, and merge the components of mixtures into types."""
    steps = embed_sample(counts, genes, config, seed, device, panel)
    components = fit_components(steps.cells, config, seed, n_clusters)
    classifier = cut_components(components, steps.cells.embedding, n_clusters)
    model = TypeModel(steps.projection, steps.encoder, steps.decoder, classifier, steps.landmarks, config.correction)
    return Trained(model, steps.correction, steps.history, steps.joint)
