"""The bins and genes that the paper chooses, and their transformation."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ..._arrays.normalise import log_normalise
from ..._genome.coordinates import genome_order
from ..cells import Cells

N_FEATURES = 1024


@dataclass(frozen=True)
class ColumnSummary:
    """Each column's `mean` and `variance`, whether it `varies`, and whether it `repeats` the column before it."""

    mean: NDArray[np.float64]
    variance: NDArray[np.float64]
    varies: NDArray[np.bool_]
    repeats: NDArray[np.bool_]

    @classmethod
    def of(cls, blocks: Iterable[NDArray[np.float32]], n_columns: int) -> "ColumnSummary":
        """Summarise blocks of rows, passing over NaN."""
        count, total, squares = np.zeros(n_columns), np.zeros(n_columns), np.zeros(n_columns)
        lowest, highest = np.full((2, n_columns), np.nan)
        repeats = np.arange(n_columns) > 0
        for block in blocks:
            absent = np.isnan(block)
            filled = np.where(absent, 0, block)
            count += len(block) - absent.sum(axis=0)
            total += filled.sum(axis=0, dtype=np.float64)
            squares += np.einsum("ij,ij->j", filled, filled, dtype=np.float64)
            lowest, highest = np.fmin(lowest, np.fmin.reduce(block)), np.fmax(highest, np.fmax.reduce(block))
            repeats[1:] &= ((filled[:, 1:] == filled[:, :-1]) & (absent[:, 1:] == absent[:, :-1])).all(axis=0)
        mean = total / np.maximum(count, 1)
        return cls(mean, squares / np.maximum(count, 1) - mean**2, highest > lowest, repeats)

    def paper_mask(self) -> NDArray[np.bool_]:
        """Merge identical neighbours, drop constant columns, and keep the 1,024 of highest variance over mean."""
        candidates = np.flatnonzero(self.varies & ~self.repeats)
        variation = self.variance[candidates] / self.mean[candidates]
        mask = np.zeros(len(self.mean), bool)
        mask[candidates[np.argsort(-variation, kind="stable")[:N_FEATURES]]] = True
        return mask


def paper_log2(copies: NDArray[np.float32]) -> NDArray[np.float32]:
    """Take log2 as the paper does, which gives 0 for no copies as well as for one."""
    return np.log2(np.maximum(copies, 1), dtype=np.float32)


def paper_bins(copies: Cells[NDArray[np.float32]], bins: pd.DataFrame) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return the bins that the paper would choose, in genome order, and the mean log2 copy number of each."""
    order = genome_order(bins)
    summary = ColumnSummary.of((paper_log2(block.take(order, axis=1)) for _, block in copies.blocks()), len(order))
    mask = summary.paper_mask()
    return order[mask], summary.mean[mask]


def paper_gene_mask(counts: Cells[sparse.csr_array]) -> NDArray[np.bool_]:
    """Mark the genes that the paper would choose."""
    return ColumnSummary.of((block.toarray() for _, block in counts.blocks()), counts.shape[1]).paper_mask()


def paper_expression(counts: Cells[sparse.csr_array]) -> NDArray[np.float32]:
    """Return log2(1 + counts scaled to the median total) of the paper's genes."""
    genes = np.flatnonzero(paper_gene_mask(counts))
    totals, chosen = zip(*((block.sum(axis=1), block[:, genes]) for _, block in counts.blocks()), strict=True)
    depths = np.concatenate(totals)
    return log_normalise(sparse.vstack(chosen, format="csr"), float(np.median(depths)), 2, depths).toarray()
