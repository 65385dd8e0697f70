"""Serve the copy numbers of new cells on the bins of a fitted reference."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .._arrays.blocks import row_slices
from .._arrays.sampling import probe_rows
from .._genome.genes import gene_bins
from .._models.scgal.windows import Windows, mean_by
from .._settings import logger
from .copy_numbers import CopyNumbers

_MOST_MISSING = 0.5
_NOTABLY_MISSING = 0.1


def bin_alignment(ours: pd.DataFrame, theirs: pd.DataFrame) -> sparse.csr_array:
    """Return which of the query's bins, `ours`, stand for each bin of the reference. Both are indexed by name."""
    rows = np.arange(len(theirs))
    if any(list(bins["chromosome"].cat.categories) == ["genome"] for bins in (ours, theirs)):
        names = ours.index.astype(str)
        if not names.is_unique:
            raise ValueError("Without coordinates bins are matched by name, but the query's names repeat.")
        columns = names.get_indexer(theirs.index)
    elif np.array_equal(ours.to_numpy(object), theirs.to_numpy(object)):
        columns = rows
    else:
        # A bin takes the finer bins that lie in it, and the coarser bin in which it lies.
        hosts = gene_bins(ours, theirs)
        middles = (ours["start"] + ours["end"]).to_numpy() // 2
        inside = (theirs["start"].to_numpy()[hosts] <= middles) & (middles <= theirs["end"].to_numpy()[hosts])
        rows = np.concatenate([np.where(inside, hosts, -1), rows])
        columns = np.concatenate([np.arange(len(ours)), gene_bins(theirs, ours)])
    matched = (rows >= 0) & (columns >= 0)
    pairs = np.ones(matched.sum(), np.float32), (rows[matched], columns[matched])
    return sparse.csr_array(pairs, shape=(len(theirs), len(ours))).sign()


@dataclass(frozen=True)
class AlignedCopies:
    """The means of a query's `copies` over each row of a `bin_alignment`; NaN where the query has no bin."""

    copies: CopyNumbers
    alignment: sparse.csr_array

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of cells and of the reference's bins."""
        return self.copies.shape[0], self.alignment.shape[0]

    def read(self, rows: slice | NDArray[np.integer]) -> NDArray[np.float32]:
        """Return a slice of rows, or rows in rising order."""
        return mean_by(self.alignment, self.copies.read(rows)).T

    def blocks(self) -> Iterator[tuple[slice, NDArray[np.float32]]]:
        """Yield every block of rows with its place."""
        return ((rows, self.read(rows)) for rows in row_slices(self.shape[0], max(self.alignment.shape), 2**22))


def missing_share(query: AlignedCopies, windows: Windows, names: pd.Index) -> float:
    """Return the share of the reference's genome that the query lacks, and refuse a query that lacks most of it."""
    placed = np.flatnonzero(windows.of_bin >= 0)
    bin_share = (windows.share / np.bincount(windows.of_bin[placed]))[windows.of_bin[placed]]
    missing = float(bin_share @ np.isnan(query.read(probe_rows(query.shape[0]))[:, placed]).all(axis=0))
    if missing > _MOST_MISSING:
        raise ValueError(
            f"The query is missing {missing:.0%} of the reference's genome. Its bins start with "
            f"{list(query.copies.var.index[:3])} and the reference's with {list(names[:3])}. Give both coordinates "
            "in `var`, or the same names."
        )
    logger.info("The query is missing %.1f%% of the reference's genome.", 100 * missing)
    if missing > _NOTABLY_MISSING:
        warnings.warn(f"The query is missing {missing:.0%} of the reference's genome.", stacklevel=4)
    return missing
