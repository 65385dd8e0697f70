"""Reduce cells by bins to an image of bounded size."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba_array
from numpy.typing import NDArray
from scipy import sparse

from .._arrays.blocks import row_slices
from .._arrays.pca import principal_components
from .._data.copy_numbers import CopyNumbers
from .._genome.genes import gene_bins
from ._colors import COPY_NUMBER_COLORS
from ._genome_axis import GenomeAxis

# About 300 pixels to the inch at the default size.
ROWS = 1000
COLUMNS = 1700
_POINTS_PER_PIXEL = 8
_SKETCH_BINS = 200


def pixel_weights(genome: GenomeAxis, bins: pd.DataFrame) -> sparse.csr_array:
    """Return the share of each column of pixels that each bin covers.

    Short gaps, which filtered bins and genes leave all over the genome, go to the nearer bin. Long ones stay empty.
    """
    n_points = COLUMNS * _POINTS_PER_PIXEL
    found = gene_bins(genome.places((np.arange(n_points) + 0.5) * genome.length / n_points), bins)
    covered = np.flatnonzero(found >= 0)
    pixels = covered // _POINTS_PER_PIXEL
    shares = (1 / np.bincount(pixels)[pixels]).astype(np.float32)
    return sparse.csr_array((shares, (pixels, found[covered])), shape=(COLUMNS, len(bins)))


def centred(values: NDArray[np.floating]) -> NDArray[np.floating]:
    """Subtract each column's mean, and put 0 where a value is missing."""
    known = np.ma.masked_invalid(values)
    return (known - known.mean(axis=0)).filled(0)


def order_cells(copies: CopyNumbers, groups: NDArray[np.integer]) -> NDArray[np.intp]:
    """Sort cells by group, and within a group along its first principal component, so that like cells lie together."""
    step = math.ceil(copies.shape[1] / _SKETCH_BINS)
    sketch = np.concatenate([np.minimum(block[:, ::step], len(COPY_NUMBER_COLORS)) for _, block in copies.blocks()])
    scores = np.zeros(len(groups))
    for group in np.unique(groups):
        component = principal_components(centred(sketch[groups == group]), 1, seed=0)
        scores[groups == group] = component.scores[:, 0] * np.sign(component.axes.sum())
    return np.lexsort((scores, groups))


def cells_of_rows(cells: NDArray[np.intp], n_rows: int) -> list[NDArray[np.intp]]:
    """Share cells among rows of pixels, repeating them when there are more rows than cells."""
    edges = np.arange(n_rows + 1) * len(cells) // n_rows
    return [cells[start : max(end, start + 1)] for start, end in pairwise(edges)]


def paint(
    read_codes: Callable[[NDArray[np.intp]], NDArray[np.floating]],
    colors: list[str],
    rows: list[NDArray[np.intp]],
    weights: sparse.csr_array,
) -> NDArray[np.uint8]:
    """Give each pixel the mean colour of its cells and bins; a mean copy number would be a state that no cell has.

    `read_codes` gives cells by bins of positions in `colors`, with NaN for white.
    """
    # Counting ink from white makes gaps and missing values blank.
    ink = (1 - to_rgba_array([*colors, "white"])).astype(np.float32)
    n_bins = weights.shape[1]
    image = np.empty((len(rows), COLUMNS, 3), np.uint8)
    for row, cells in enumerate(rows):
        if row and np.array_equal(cells, rows[row - 1]):
            image[row] = image[row - 1]
            continue
        total = np.zeros((n_bins, 4), np.float32)
        for part in row_slices(len(cells), n_bins, 2**18):
            codes = np.fmin(read_codes(np.sort(cells[part])), len(colors))
            total += ink.take(codes.astype(np.intp), axis=0).sum(axis=0)
        image[row] = np.rint(255 * (1 - weights @ total[:, :3] / len(cells)).clip(0, 1))
    return image
