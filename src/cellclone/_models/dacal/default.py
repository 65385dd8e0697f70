"""Fit the default preset to a sample of cells."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from ..._arrays.sampling import probe_rows
from ..._arrays.variable_genes import choose_depth, choose_genes
from .classifier import cut_components
from .config import THRESHOLDS, Config
from .consensus import fit_components
from .correction import Correction, fit_correction
from .counts import Counts
from .denoising import Denoiser
from .features import Features, fit_scaling, principal_axes
from .fitted import LANDMARKS, Projection, Trained, TypeModel
from .merging import Embedded
from .neighbours import neighbour_graph
from .networks import Decoder, Encoder, Layers, finite
from .rare_axes import with_rare_axes


def project(counts: Counts, genes: NDArray[np.bool_] | None, n_axes: int | None) -> tuple[Projection, NDArray]:
    """Find the principal components of the variable genes, and return the cells' scores on them too."""
    genes = choose_genes(counts.values, counts.design.batches, "default") if genes is None else genes
    modelled = counts.only(genes)
    # Full scaling would inflate the noise of rare genes.
    scaling = fit_scaling(modelled, choose_depth(counts.values, "default"), power=0.5)
    values = scaling(modelled)
    axes = principal_axes(values, n_axes)
    if n_axes is None:
        axes = with_rare_axes(values, axes, counts.design.batches)
    return Projection(genes, Features(scaling.depth, scaling.mean, scaling.scale, axes)), values @ axes


def _spherical(points: NDArray[np.float32], linear: NDArray[np.float32]) -> Encoder:
    return Encoder(linear, THRESHOLDS.core_radius * float(np.median(np.linalg.norm(points @ linear, axis=1))) + 1e-6)


def untrained_encoder(points: NDArray[np.float32], device: torch.device) -> Encoder:
    """Go halfway to making neighbourhoods round, so that no type is cut along its length."""
    points = points[probe_rows(len(points), LANDMARKS // 2)]
    placed = _spherical(points, np.eye(points.shape[1], dtype=np.float32))(points, device)
    residuals = placed - neighbour_graph(placed) @ placed
    variances, axes = np.linalg.eigh(residuals.T @ residuals)
    return _spherical(points, axes * (variances / (variances.mean() + 1e-12) + 0.1) ** -0.25 @ axes.T)


class Autoencoded(NamedTuple):
    """The embedded `cells`, with the fitted steps that led there."""

    cells: Embedded
    projection: Projection
    correction: Correction
    encoder: Encoder
    decoder: Decoder
    landmarks: NDArray[np.float32]
    history: pd.DataFrame


def embed_sample(
    counts: Counts, genes: NDArray[np.bool_] | None, config: Config, seed: int, device: torch.device
) -> Autoencoded:
    """Take the sampled cells to principal components, remove the batch effects, and train the autoencoder."""
    projection, scores = project(counts, genes, config.latent_dim)
    correction = fit_correction(scores, counts, config.correction)
    corrected = correction(scores, counts.design)

    encoder = untrained_encoder(corrected, device)
    points, modelled = encoder(corrected, device), counts.only(projection.modelled)
    graph = neighbour_graph(points)
    denoiser = Denoiser(points, graph, modelled, projection.features.depth, config, seed, device)
    history = denoiser.run()
    encoder = replace(encoder, residual=Layers.of(denoiser.encoder))
    decoder = Decoder(Layers.of(denoiser.decoder), of_counts=True)

    cells = Embedded(points, graph, finite(encoder(corrected, device)), modelled, correction.islands(counts.design))
    landmarks = corrected[probe_rows(len(corrected), LANDMARKS)]
    return Autoencoded(cells, projection, correction, encoder, decoder, landmarks, history)


def fit_default(
    counts: Counts,
    genes: NDArray[np.bool_] | None,
    config: Config,
    n_clusters: int | None,
    seed: int,
    device: torch.device,
) -> Trained:
    """Embed the cells, and merge the components of mixtures into types."""
    steps = embed_sample(counts, genes, config, seed, device)
    components = fit_components(steps.cells, config, np.random.default_rng(seed), n_clusters)
    classifier = cut_components(components, steps.cells.embedding, n_clusters)
    model = TypeModel(steps.projection, steps.encoder, steps.decoder, classifier, steps.landmarks, config.correction)
    return Trained(model, steps.correction, steps.history)
