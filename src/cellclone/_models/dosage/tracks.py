"""Expression along the genome, against what copy numbers predict."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..._arrays.labels import indicator
from ..._arrays.normalise import scale_rows
from ..cells import Cells
from .arrays import Floats
from .scores import LEAST_COPIES
from .segments import window_starts

_LEAST_COUNTS = 20
_FITTING_STEPS = 5


class Tracks(NamedTuple):
    """Log2 ratios to the mean of all cells, as clones by windows. `first` is each window's start within `genes`."""

    genes: NDArray[np.intp]
    first: NDArray[np.intp]
    seen: Floats
    expected: Floats


def _mean_abundances(
    cells: Cells[sparse.csr_array], codes: NDArray[np.integer], n_clones: int
) -> tuple[Floats, Floats]:
    """Return each gene's mean fraction of a cell's counts in each clone, and its total count."""
    abundances, totals = np.zeros((n_clones, cells.shape[1])), np.zeros(cells.shape[1])
    for rows, counts in cells.blocks():
        labelled = codes[rows] >= 0
        counts = counts[labelled]
        if counts.shape[0]:
            relative = scale_rows(counts, 1 / np.maximum(counts.sum(axis=1), 1))
            abundances += (indicator(codes[rows][labelled], n_clones) @ relative).toarray()
            totals += counts.sum(axis=0)
    return abundances / np.bincount(codes[codes >= 0], minlength=n_clones)[:, None], totals


def _predicted_abundances(copies: Floats, overall: Floats, sizes: NDArray[np.integer]) -> Floats:
    """Return abundances that follow the copies and average to `overall`. They sum to 1, so they ignore a doubling."""
    predicted = copies
    for _ in range(_FITTING_STEPS):
        predicted = predicted * overall / np.average(predicted, axis=0, weights=sizes)
        predicted /= predicted.sum(axis=1, keepdims=True)
    return predicted


def _log_ratios(levels: Floats, sizes: NDArray[np.integer], weights: Floats, first: NDArray[np.intp]) -> Floats:
    """Compare each clone's levels with the mean of all cells, gene by gene, and average the ratios in windows."""
    overall = np.average(levels, axis=0, weights=sizes)
    ratios = np.divide(levels, overall, out=np.ones(levels.shape), where=overall > 0)
    means = np.add.reduceat(ratios * weights, first, axis=1) / np.add.reduceat(weights, first)
    return np.log2(np.maximum(means, 1 / 8))


def dosage_tracks(
    cells: Cells[sparse.csr_array],
    codes: NDArray[np.integer],
    genes: NDArray[np.intp],
    chromosomes: NDArray[np.integer],
    copies: Floats,
    window: int,
) -> Tracks:
    """Average the clones' expression, and what their `copies` of the `genes` predict, in windows along the genome.

    `codes` holds each cell's clone or -1. The `genes` are in genome order, and lie on these `chromosomes`.
    """
    abundances, totals = _mean_abundances(cells, codes, len(copies))
    usable = totals[genes] >= _LEAST_COUNTS
    if not usable.any():
        raise ValueError(f"No gene has a copy number and {_LEAST_COUNTS} counts in the assigned cells.")
    genes, sizes = genes[usable], np.bincount(codes[codes >= 0])
    abundances = abundances[:, genes] / np.maximum(abundances[:, genes].sum(axis=1, keepdims=True), 1e-12)
    overall = np.average(abundances, axis=0, weights=sizes)
    predicted = _predicted_abundances(np.maximum(copies[:, usable], LEAST_COPIES), overall, sizes)
    # Weak genes count for less, but no strong gene rules its window.
    weights = np.minimum(totals[genes], np.quantile(totals[genes], 0.75))
    first = window_starts(chromosomes[usable], window)
    return Tracks(genes, first, *(_log_ratios(levels, sizes, weights, first) for levels in (abundances, predicted)))
