"""Lay new cells over a fitted reference."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from ..._arrays.labels import sum_by_label
from ..._settings import progress
from ..threads import one_blas_thread
from .alignment import Points
from .config import THRESHOLDS
from .counts import Counts, Design, Selection, panel_of
from .fitted import LANDMARKS, Projection, TypeModel
from .model import Prediction
from .novelty import novel_groups
from .placement import fit_placement, paired_offsets
from .profiles import at_bounded_depth
from .query_groups import fit_groups, likeliest_profile
from .screening import screened_sample

NoveltyRule = Callable[[Counts], NDArray[np.bool_]]


@dataclass(frozen=True)
class Query:
    """New `cells` on the `shared` ones of a model's genes, a `sample` of them, and each batch's `least_totals`."""

    cells: Selection
    design: Design
    shared: NDArray[np.bool_]
    sample: Counts
    least_totals: NDArray[np.float64]


def _padding(counts: Counts, rates: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Mark the genes that are zero because they were not measured. `rates` are those of the reference's subtypes.

    A few cells, or one type, lack many genes by nature. Padding shows in those that most types would have shown.
    """
    absent = counts.values.sum(axis=0) == 0
    rates = rates / (rates[:, ~absent].sum(axis=1, keepdims=True) + 1e-12) * counts.totals.mean()
    # The number of cells that should show each gene. Counts are taken as geometric, since they come in bursts.
    expected = len(counts) * rates / (1 + rates)
    typical = np.median(expected, axis=0)
    by_chance, weights = 1 / (1 + typical), np.square(typical)
    fraction = weights @ (absent - by_chance) / (weights @ (1 - by_chance) + 1e-12)
    if fraction <= THRESHOLDS.padded_fraction:
        return absent & (expected.min(axis=0) > 2 * THRESHOLDS.telling_cells)
    return absent & (fraction > (1 - fraction) * np.exp(-expected.mean(axis=0)))


def screen_query(model: TypeModel, cells: Selection, shared: NDArray[np.bool_], design: Design, seed: int) -> Query:
    """Sample `cells`, which hold the model's `shared` genes, and leave out the genes that they were padded with."""
    assert model.profiles is not None
    # Peaks and proteins are too few or too sparse in a cell for their zeros to show padding.
    is_rna = model.projection.features.assay == "rna"
    screened = screened_sample(
        cells, design, LANDMARKS, seed, panel_of(["rna"], [model.genes[shared]]) if is_rna else None
    )
    columns, sample = np.flatnonzero(screened.measured), screened.counts
    # Reordered genes would be sorted later in a scaled copy, which shares these indices but not these values.
    sample.values.sort_indices()
    genes = np.flatnonzero(shared)[columns]
    rates = (model.profiles.counts / model.profiles.exposures)[:, genes]
    measured = ~_padding(at_bounded_depth(sample), rates) if is_rna else np.ones(len(genes), bool)
    shared = np.isin(np.arange(len(shared)), genes[measured])
    cells = Selection(cells, columns=columns[measured])
    return Query(cells, design, shared, sample.only(measured), screened.least_totals)


def _projection_of_shared(model: TypeModel, shared: NDArray[np.bool_]) -> Projection:
    """Return the projection that reads only the `shared` ones of the model's genes."""
    assert model.profiles is not None
    projection = model.projection
    features = projection.features.without_missing(shared[projection.modelled])
    # Totals cover the shared genes only, so the depth shrinks by the fraction of counts that the others hold.
    totals = model.profiles.counts.sum(axis=0)
    features = replace(features, depth=features.depth * float(totals[shared].sum() / totals.sum()))
    return replace(projection, modelled=projection.modelled[shared], features=features)


def _judge_novelty(
    model: TypeModel, query: Query, seed: int, device: torch.device
) -> tuple[NDArray[np.bool_], NoveltyRule]:
    """Return which sampled cells are novel, and the rule for any cell. Too few to cluster are grouped by type."""
    assert model.profiles is not None
    assert model.profile_types is not None
    sample, known, types = at_bounded_depth(query.sample), model.profiles.only(query.shared), model.profile_types
    genes = model.projection.modelled[query.shared]
    if len(sample) < 2 * THRESHOLDS.telling_cells:
        labels = np.unique(types[likeliest_profile(sample, known.counts / known.exposures)], return_inverse=True)[1]
    else:
        panel = panel_of([model.projection.features.assay], [model.genes[query.shared]])
        labels, variable = fit_groups(query.sample, panel, seed, device)
        genes = genes | variable
    novel = novel_groups(sample.only(genes), labels, known.only(genes), types)
    rates = sum_by_label(sample.values, labels) / np.bincount(labels)[:, None]
    return novel[labels], lambda counts: novel[likeliest_profile(counts, rates)]


def _placer(
    model: TypeModel,
    points: Points,
    batches: NDArray[np.integer],
    novel: NDArray[np.bool_],
    seed: int,
    device: torch.device,
) -> Callable[[Points, NDArray[np.integer]], Points]:
    """Return what removes the batch effects of the query, from a sample of its `points` that has every batch."""
    placement = fit_placement(model, points[~novel], batches[~novel], int(batches.max()) + 1, seed, device)
    if model.encoder.residual is not None:
        return partial(placement, device=device)
    # Without a denoising network, a stored model must stay close to the labels that mutual neighbours gave with it.
    offsets = paired_offsets(model, points, batches, placement(points, batches, device), device)
    return lambda points, batches: points - offsets(points, batches + 1)


@one_blas_thread()
def map_cells(model: TypeModel, query: Query, seed: int, device: torch.device) -> tuple[Prediction, NDArray[np.bool_]]:
    """Return the prediction for new cells, and which of them are novel. These and the outliers get no confidence."""
    projection = _projection_of_shared(model, query.shared)

    def project(counts: Counts) -> NDArray[np.float32]:
        # The paper's encoder knows only the reference's batches, so the query enters as the first of them.
        return projection(replace(counts, design=Design.of_batches(np.zeros(len(counts), np.intp))), device)

    novel, is_novel = _judge_novelty(model, query, seed, device)
    points, batches = project(query.sample), query.sample.design.batches
    place = _placer(model, points, batches, novel, seed, device)
    # Judging a cell takes as long as placing it, so that is done only in the subtypes where novel cells were seen.
    suspect = model.classify(place(points, batches), device)[1][novel]

    blocks = []
    for rows in progress(query.cells.slices(), "Mapping cells"):
        counts = Counts.of(query.cells.read(rows), query.design[rows])
        points = place(project(counts), counts.design.batches)
        outliers = counts.totals < query.least_totals[counts.design.batches]
        embedding, subtypes, confidence = model.classify(points, device)
        if (novel := np.isin(subtypes, suspect) & ~outliers).any():
            novel[np.flatnonzero(novel)] = is_novel(counts[novel])
        blocks.append((embedding, subtypes, confidence, outliers, novel))
    embedding, subtypes, confidence, outliers, novel = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    return Prediction(embedding, subtypes, confidence * ~(outliers | novel), outliers), novel
