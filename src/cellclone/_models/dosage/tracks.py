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
from .segments import Runs, window_starts

_LEAST_COUNTS = 20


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


def _log_ratios(levels: Floats, sizes: NDArray[np.integer], weights: Floats, windows: Runs) -> Floats:
    """Compare each clone's levels with the mean of all cells, gene by gene, and average the ratios in windows."""
    overall = np.average(levels, axis=0, weights=sizes)
    ratios = np.divide(levels, overall, out=np.ones(levels.shape), where=overall > 0)
    return np.log2(np.maximum(windows.means(ratios, weights), 1 / 8))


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
    copies = np.maximum(copies[:, usable], LEAST_COPIES)
    predicted = overall * copies / np.average(copies / (copies @ overall)[:, None], axis=0, weights=sizes)
    # Abundances sum to 1, so they ignore a genome doubling.
    predicted /= predicted.sum(axis=1, keepdims=True)
    # Weak genes count for less, but no strong gene rules its window.
    weights = np.minimum(totals[genes], np.quantile(totals[genes], 0.75))
    windows = Runs.at(window_starts(chromosomes[usable], window), len(genes))
    return Tracks(
        genes, windows.starts, *(_log_ratios(levels, sizes, weights, windows) for levels in (abundances, predicted))
    )
