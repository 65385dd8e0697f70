"""Build the AnnData of cells by bins that the readers and `pp.rebin` return."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import psutil
from anndata import AnnData
from numpy.typing import NDArray

from .._arrays.blocks import row_slices
from .._genome.coordinates import genome_order
from .copy_numbers import reader_record


def check_memory(n_cells: int, n_features: int, n_matrices: int, cure: str) -> None:
    """Refuse matrices that the machine could not hold as float32 beside their compact copies."""
    needed, memory = 5 * n_cells * n_features * n_matrices, psutil.virtual_memory().total
    if needed > memory:
        raise ValueError(
            f"{n_cells:,} cells by {n_features:,} features would need {needed / 2**30:,.0f} GiB of memory, and this "
            f"machine has {memory / 2**30:,.0f} GiB. {cure}"
        )


def compact(matrix: NDArray) -> NDArray:
    """Return whole numbers from 0 up in the smallest unsigned type that holds them, and anything else as it is."""
    if matrix.dtype.kind != "f":
        return matrix
    for rows in row_slices(len(matrix), matrix.shape[1], 2**20):
        block = matrix[rows]
        if not np.all((block == np.floor(block)) & (block >= 0)):
            return matrix
    largest = matrix.max(initial=0)
    return matrix.astype(np.min_scalar_type(int(largest))) if largest < 2**24 else matrix


def bin_names(places: pd.DataFrame) -> list[str]:
    """Name bins as in "1:1-500000"."""
    return [f"{name}:{start}-{end}" for name, start, end in places[["chromosome", "start", "end"]].to_numpy(object)]


def binned_anndata(
    matrices: Mapping[str, NDArray], obs: pd.DataFrame, var: pd.DataFrame, scale: str | None, genome: str | None
) -> AnnData:
    """Assemble `matrices["X"]` and the other matrices, as layers, in genome order and in compact types.

    Bins with a default index are named by their coordinates.
    """
    if genome is not None and not (isinstance(genome, str) and genome):
        raise ValueError(f"`genome` must be the name of a build, such as 'hg38', not {genome!r}.")
    matrices = {name: compact(matrix) for name, matrix in matrices.items()}
    if "chromosome" in var:
        var = var.assign(chromosome=var["chromosome"].cat.remove_unused_categories())
        if pd.api.types.is_integer_dtype(var.index):
            var.index = bin_names(var)
        order = genome_order(var)
        if (np.diff(order) < 0).any():
            var, matrices = var.iloc[order], {name: matrix.take(order, axis=1) for name, matrix in matrices.items()}
    matrices = {name: np.ascontiguousarray(matrix) for name, matrix in matrices.items()}
    adata = AnnData(matrices.pop("X"), obs=obs, var=var, layers=matrices)
    if genome is not None:
        adata.uns["genome"] = genome
    if scale not in (None, "unknown"):
        adata.uns.update(reader_record(adata, str(scale)))
    return adata
