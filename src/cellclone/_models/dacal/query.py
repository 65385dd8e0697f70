"""Lay new cells over a fitted reference, and transfer its labels."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from ..._arrays.sampling import sample_by_group
from ..._settings import progress
from .alignment import align
from .config import THRESHOLDS, Config
from .counts import Counts, Design, Selection
from .fitted import LANDMARKS, Projection, TypeModel
from .model import Prediction, fit_sample
from .novelty import novel_groups
from .profiles import Profiles, at_bounded_depth
from .screening import screened_sample

# A single cell is new if its squared distance from every component is this many times the usual one.
_NOVEL_DISTANCE = 8.0


def _projection_of_shared(model: TypeModel, shared: NDArray[np.bool_]) -> Projection:
    """Return the projection that reads only the `shared` ones of the model's genes."""
    assert model.profiles is not None
    projection = model.projection
    features = projection.features.without_missing(shared[projection.modelled])
    # Totals cover the shared genes only, so the depth shrinks by the fraction of counts that the others hold.
    totals = model.profiles.counts.sum(axis=0)
    features = replace(features, depth=features.depth * float(totals[shared].sum() / totals.sum()))
    return replace(projection, modelled=projection.modelled[shared], features=features)


def _novelty_rule(
    model: TypeModel, shared: NDArray[np.bool_], sample: Counts, seed: int, device: torch.device
) -> Callable[[Counts], NDArray[np.bool_]]:
    """Cluster the query by itself, since the genes that set a new type apart are not on the reference's axes."""
    if len(sample) < 2 * THRESHOLDS.cells_per_component:
        return lambda counts: np.zeros(len(counts), bool)
    assert model.profiles is not None
    assert model.profile_types is not None
    own = fit_sample(sample, None, Config(), None, seed, device)

    def embed(counts: Counts) -> NDArray[np.float32]:
        return own.model.encoder(own.correction(own.model.projection(counts, device), counts.design), device)

    classifier, subtypes = own.model.classifier.numbered_by_size(own.model.classifier(embed(sample))[0])
    known = Profiles(model.profiles.counts[:, shared], model.profiles.exposures[:, shared], model.profiles.sizes)
    groups = Profiles.of(at_bounded_depth(sample), subtypes)
    novel = novel_groups(groups, classifier.type_of_subtype, known, model.profile_types)
    return lambda counts: novel[classifier(embed(counts))[0]]


def map_cells(
    model: TypeModel, cells: Selection, shared: NDArray[np.bool_], design: Design, seed: int, device: torch.device
) -> tuple[Prediction, NDArray[np.bool_]]:
    """Return the prediction for new cells, and which of them are novel. They hold the model's `shared` genes."""
    assert model.landmarks is not None
    projection = _projection_of_shared(model, shared)

    def project(counts: Counts) -> NDArray[np.float32]:
        # The paper's encoder knows only the reference's batches, so the query enters as the first of them.
        return projection(replace(counts, design=Design.of_batches(np.zeros(len(counts), np.intp))), device)

    sample = screened_sample(cells, design, Config.max_cells, seed, find_padding=False)
    points = np.vstack([model.landmarks, project(sample.counts)])
    batches = np.r_[np.zeros(len(model.landmarks), np.intp), sample.counts.design.batches + 1]
    offsets = align(points, batches, model.correction, fixed_first=True)
    of_new_type = _novelty_rule(model, shared, sample.counts, seed, device)

    blocks = []
    for rows in progress(cells.slices(), "Mapping cells"):
        counts = Counts.of(cells.read(rows), design[rows])
        points = project(counts)
        embedding = model.encoder(points - offsets(points, counts.design.batches + 1), device)
        novel = of_new_type(counts) | (model.classifier.components.distances(embedding) > _NOVEL_DISTANCE)
        outliers = counts.totals < sample.least_totals[counts.design.batches]
        blocks.append((embedding, *model.classifier(embedding), outliers, novel))
    embedding, subtypes, confidence, outliers, novel = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    return Prediction(embedding, subtypes, confidence * ~outliers, outliers), novel


def transfer_labels(
    known: NDArray[np.float32], codes: NDArray[np.integer], embedding: NDArray[np.float32], seed: int
) -> NDArray[np.integer]:
    """Label `embedding` by a linear classifier on the `known` cells, which does better than a vote of neighbours."""
    if len(np.unique(codes)) == 1:
        return np.full(len(embedding), codes[0])
    rows = sample_by_group(codes, 2 * LANDMARKS, np.random.default_rng(seed))
    known, codes, spread = known[rows], codes[rows], known[rows].std()
    # Halfway to equal classes: the query's composition may be unlike the reference's.
    weights = np.bincount(codes)[codes] ** -0.5
    regression = LogisticRegression(C=0.1, max_iter=1000).fit(known / spread, codes, weights / weights.mean())
    return regression.predict(embedding / spread)
