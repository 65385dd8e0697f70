"""Choose the cells and genes that may shape a model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ..._arrays.labels import members, sum_by_label
from ..._arrays.normalise import detections
from ..._settings import logger
from ..ranks import shared_map
from ..sample import draw_sample
from .config import THRESHOLDS
from .counts import Counts, Design, Selection

_MOST_PEAKS = 200_000


@dataclass(frozen=True)
class Screened:
    """A sample of `counts` of the genes that every batch `measured`, its `rows`, and each batch's `least_totals`."""

    counts: Counts
    rows: NDArray[np.intp]
    measured: NDArray[np.bool_]
    least_totals: NDArray[np.float64]


def least_totals(totals: NDArray[np.floating], batches: NDArray[np.integer]) -> NDArray[np.float64]:
    """Return the total below which a cell of each batch is too shallow to place.

    A batch's depth is that of the cell that holds its median count, which empty droplets hardly move.
    """
    depths = [np.quantile(totals[own], 0.5, weights=totals[own], method="inverted_cdf") for own in members(batches)]
    return np.minimum(THRESHOLDS.shallow_fraction * np.array(depths, float), THRESHOLDS.shallow_counts)


def measured_genes(
    counts: sparse.csr_array, batches: NDArray[np.integer], common_rate: float = 0.5
) -> NDArray[np.bool_]:
    """Mark the genes that no batch is padded with. Another cell type lacks a few common genes, and padding many."""
    sizes = np.bincount(batches)[:, None]
    if len(sizes) == 1:
        return np.ones(counts.shape[1], bool)
    detected = sum_by_label(detections(counts), batches)
    absent = detected == 0
    rates = detected.sum(axis=0) / np.maximum((sizes * ~absent).sum(axis=0), 1)
    # In a batch of a few cells, even a common gene can be absent by chance.
    common = (rates > common_rate) & (rates * sizes > THRESHOLDS.telling_cells)
    padded = (absent & common).sum(axis=1) > THRESHOLDS.padded_fraction * common.sum(axis=1)
    return ~(absent[padded].any(axis=0) & (rates > 0))


def _usable_features(counts: sparse.csr_array, design: Design, panel: pd.DataFrame) -> NDArray[np.bool_]:
    """Mark the features that every batch with their assay measured, but only the commonest of many peaks."""
    usable = np.ones(counts.shape[1], bool)
    for number, assay in panel.groupby("number")["assay"].first().items():
        columns, common_rate = panel["number"].to_numpy() == number, 0.5
        if assay == "atac":
            cells = counts.sum(axis=0)[columns]
            usable[columns] = (cells > 1) & (np.argsort(np.argsort(-cells, kind="stable")) < _MOST_PEAKS)
            # No peak need be open in half of the cells, but the commonest are promoters, which all types share.
            columns, common_rate = columns & usable, np.quantile(cells, 0.9) / counts.shape[0]
        if design.factors.any():
            own = counts if columns.all() else counts[:, columns]
            has = np.diff(own.indptr) > 0
            for levels in design.factors.T if has.any() else ():
                usable[columns] &= measured_genes(own if has.all() else own[has], levels[has], common_rate)
            if n_padded := np.sum(~usable[columns]):
                logger.info("%d features are left out, since some batches did not measure them.", n_padded)
        if panel["number"].any() and usable[columns].sum() <= 2:
            raise ValueError(f"Too few {assay} features have counts in all batches. Leave that assay out.")
    return usable


def _distinct_in_order(counts: Counts) -> NDArray[np.intp]:
    """Order cells by their content and drop copies, so that neither their order nor their repeats shape a model."""
    fingerprints = counts.values @ np.sqrt(np.arange(counts.values.shape[1]) + np.pi)
    order = np.lexsort((counts.design.batches, fingerprints))
    is_new = (np.diff(fingerprints[order]) != 0) | (np.diff(counts.design.batches[order]) != 0)
    return order[np.r_[True, is_new]]


def screened_sample(cells: Selection, design: Design, size: int, seed: int, panel: pd.DataFrame | None) -> Screened:
    """Draw up to about `size` cells that are deep enough. With a `panel`, leave out what a batch was padded with."""
    sample = draw_sample(cells, design.batches, size, seed)
    if n_empty := int(design.batches.max()) + 1 - len(np.unique(sample.groups)):
        raise ValueError(f"The cells of {n_empty} of the batches have only zeros. Remove those batches.")
    totals = sample.counts.sum(axis=1)
    least = least_totals(totals, sample.groups)
    deep = totals >= least[sample.groups]
    sample = sample[deep]
    if deep.mean() < 0.5 and len(deep) < cells.shape[0]:
        # Empty droplets crowded out the cells, so a second sample is drawn among these alone.
        totals = np.concatenate(shared_map(lambda rows: cells.read(rows).sum(axis=1), cells.slices(), "Finding cells"))
        sample = draw_sample(cells, np.where(totals >= least[design.batches], design.batches, -1), size, seed)

    design = design[sample.rows]
    measured = np.ones(cells.shape[1], bool) if panel is None else _usable_features(sample.counts, design, panel)
    counts = Counts.of(sample.counts if measured.all() else sample.counts[:, measured], design)
    rows = sample.rows
    del sample  # It is as large as each of the two copies below.
    order = _distinct_in_order(counts)
    order = order[counts.totals[order] > 0]
    if len(np.unique(design.batches[order])) < len(least):
        raise ValueError(
            "Some batches share no measured gene with the others. Give all batches the same kind of gene names "
            "before joining them."
        )
    return Screened(counts[order], rows[order], measured, least)
