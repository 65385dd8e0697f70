"""DACAL from end to end: `fit` a sample of the cells, `predict` every cell, and `recut` the hierarchy."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from ..._arrays.sampling import probe_rows
from ..ranks import on_first_rank, shared_map
from ..runtime import seeded
from ..sample import affordable_rows
from ..threads import one_blas_thread
from .classifier import cut_components
from .config import PRESETS, THRESHOLDS, Config
from .counts import Counts, Design, Selection
from .default import fit_default
from .fitted import Trained, TypeModel
from .paper import fit_paper
from .profiles import Profiles, at_bounded_depth
from .screening import Screened, screened_sample


@dataclass(frozen=True)
class Prediction:
    """Each cell's embedding, subtype, confidence in its type, and whether it is too shallow to place."""

    embedding: NDArray[np.float32]
    subtypes: NDArray[np.intp]
    confidence: NDArray[np.float32]
    outliers: NDArray[np.bool_]


def fit_sample(
    counts: Counts,
    genes: NDArray[np.bool_] | None,
    panel: pd.DataFrame,
    config: Config,
    n_clusters: int | None,
    seed: int,
    device: torch.device,
) -> Trained:
    """Fit a preset to cells in memory. `genes` are the ones to model, instead of the variable ones."""
    if len(counts) < 2:
        raise ValueError("All cells have the same expression profile, so there is nothing to cluster. Check `layer`.")
    if np.count_nonzero(counts.values.sum(axis=0)[slice(None) if genes is None else genes]) < 2:
        raise ValueError(
            "Fewer than 2 genes have counts in all batches, so there is nothing to cluster. Check `layer`."
        )
    with seeded(seed, device):
        if config.preset == "paper":
            return fit_paper(counts, genes, config, n_clusters, seed, device)
        return fit_default(counts, genes, panel, config, n_clusters, seed, device)


@one_blas_thread()
def fit(
    cells: Selection,
    panel: pd.DataFrame,
    design: Design,
    genes: NDArray[np.bool_] | None,
    config: Config,
    n_clusters: int | None,
    seed: int,
    device: torch.device,
) -> tuple[TypeModel, Prediction, pd.DataFrame]:
    """Return the model, its prediction for every cell, and the history of its losses."""

    def draw_and_fit(size: int) -> tuple[Screened, Trained]:
        sample = screened_sample(cells, design, size, seed, panel)
        chosen = None if genes is None else genes[sample.measured]
        kept = panel[sample.measured]
        return sample, on_first_rank(lambda: fit_sample(sample.counts, chosen, kept, config, n_clusters, seed, device))

    sample, trained = draw_and_fit(config.max_cells)
    # Among many types, the sample grows until it can fill two mixture components for each.
    wanted = 2 * THRESHOLDS.resampled_per_component * trained.model.classifier.components.n_types
    wanted = min(wanted, PRESETS["paper"].max_cells, cells.shape[0], affordable_rows(cells))
    if wanted > config.max_cells:
        sample, trained = draw_and_fit(wanted)

    measured = Selection(cells, columns=np.flatnonzero(sample.measured))
    prediction = predict(trained, measured, design, sample.least_totals, device)
    model, prediction = _numbered_by_size(trained.model, prediction)
    counts, rows, first = sample.counts, sample.rows, panel["number"].to_numpy() == 0
    if not first.all():
        counts = Counts.of(counts.values[:, first[sample.measured]], counts.design)
        counts, rows = counts[counts.totals > 0], rows[counts.totals > 0]
    model = replace(
        model,
        genes=panel.index[sample.measured & first],
        profiles=Profiles.of(at_bounded_depth(counts), prediction.subtypes[rows]),
        profile_types=model.classifier.type_of_subtype,
    )
    return model, prediction, trained.history


def predict(
    trained: Trained,
    cells: Selection,
    design: Design,
    least_totals: NDArray[np.floating],
    device: torch.device,
) -> Prediction:
    """Embed and label cells in blocks. A cell with fewer counts than its batch's `least_totals` is an outlier."""
    # The embedding of many cells is too large to hold both in blocks and whole, so the blocks are views of it.
    embedding = np.empty((cells.shape[0], len(trained.model.classifier.components.whitening)), np.float32)

    def predict_block(rows: slice) -> tuple[NDArray, ...]:
        counts = Counts.of(cells.read(rows), design[rows])
        embedding[rows], subtypes, confidence = trained.model.classify(trained.points(counts, device), device)
        return embedding[rows], counts.totals < least_totals[counts.design.batches], subtypes, confidence

    embedded, *results = zip(*shared_map(predict_block, cells.slices(), "Labelling cells"), strict=True)
    for rows, block in zip(cells.slices(), embedded, strict=True):
        embedding[rows] = block  # Those of other ranks are not in it yet.
    outliers, subtypes, confidence = map(np.concatenate, results)
    return Prediction(embedding, subtypes, confidence * ~outliers, outliers)


def _numbered_by_size(model: TypeModel, prediction: Prediction) -> tuple[TypeModel, Prediction]:
    """Renumber the labels by their sizes, to which outliers do not add."""
    inliers = ~prediction.outliers
    classifier, numbered = model.classifier.numbered_by_size(prediction.subtypes[inliers])
    subtypes = np.empty_like(prediction.subtypes)
    subtypes[inliers], subtypes[~inliers] = numbered, classifier(prediction.embedding[~inliers])[0]
    return replace(model, classifier=classifier), replace(prediction, subtypes=subtypes)


def recut(
    model: TypeModel, embedding: NDArray[np.float32], outliers: NDArray[np.bool_], n_clusters: int
) -> tuple[TypeModel, Prediction]:
    """Cut the stored hierarchy at another count, and label the embedded cells again."""
    inliers = np.flatnonzero(~outliers)
    probe = embedding[inliers[probe_rows(len(inliers), PRESETS["default"].max_cells)]]
    model = replace(model, classifier=cut_components(model.classifier.components, probe, n_clusters))
    subtypes, confidence = model.classifier(embedding)
    return _numbered_by_size(model, Prediction(embedding, subtypes, confidence * ~outliers, outliers))
