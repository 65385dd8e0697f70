"""Counted cells, and what is known of how they were measured."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ..._arrays.blocks import row_slices, take_rows
from ..cells import Cells


@dataclass(frozen=True)
class Design:
    """Each cell's level of each batch column (`factors`), their combination (`batches`), and its `covariates`."""

    batches: NDArray[np.integer]
    factors: NDArray[np.integer]
    covariates: NDArray[np.float32]

    @classmethod
    def of_batches(cls, batches: NDArray[np.integer]) -> "Design":
        """Return the design of one batch column."""
        return cls(batches, batches[:, None], np.empty((len(batches), 0), np.float32))

    def __getitem__(self, rows: slice | NDArray) -> "Design":
        return Design(self.batches[rows], self.factors[rows], self.covariates[rows])

    def renumbered(self) -> "Design":
        """Return the design with the batches and levels that occur numbered without gaps."""
        batches, *factors = (np.unique(codes, return_inverse=True)[1] for codes in (self.batches, *self.factors.T))
        return Design(batches, np.stack(factors, axis=1), self.covariates)


@dataclass(frozen=True)
class Counts:
    """Counts of some or all genes, with each cell's total over all genes."""

    values: sparse.csr_array
    totals: NDArray[np.float32]
    design: Design

    @classmethod
    def of(cls, values: sparse.csr_array, design: Design) -> "Counts":
        """Wrap the counts of all genes."""
        return cls(values, values.sum(axis=1), design)

    def only(self, genes: NDArray[np.bool_]) -> "Counts":
        """Keep some genes, and the totals over all."""
        return self if genes.all() else Counts(self.values[:, genes], self.totals, self.design)

    def __len__(self) -> int:
        return len(self.totals)

    def __getitem__(self, rows: slice | NDArray) -> "Counts":
        return Counts(take_rows(self.values, rows), self.totals[rows], self.design[rows])


def panel_of(assays: Sequence[str], names: Sequence[pd.Index]) -> pd.DataFrame:
    """Describe the columns of assays that lie side by side: each one's name, its `assay`, and that one's `number`."""
    numbered = enumerate(zip(assays, names, strict=True))
    return pd.concat(pd.DataFrame({"assay": assay, "number": n}, own.astype(str)) for n, (assay, own) in numbered)


class Selection:
    """Some `rows` of matrices that lie side by side, in rising order, and some of their `columns`. `None` takes all."""

    def __init__(
        self,
        *parts: Cells[sparse.csr_array],
        rows: NDArray[np.intp] | None = None,
        columns: NDArray[np.intp] | None = None,
    ) -> None:
        self.parts, self.rows, n_columns = parts, rows, sum(part.shape[1] for part in parts)
        self.width: int = sum(getattr(part, "width", part.shape[1]) for part in parts)
        self.columns = None if columns is None or np.array_equal(columns, np.arange(n_columns)) else columns
        self.shape = (parts[0].shape[0] if rows is None else len(rows), n_columns if columns is None else len(columns))

    def read(self, rows: slice | NDArray[np.integer]) -> sparse.csr_array:
        """Return the counts of a slice of rows, or of rows in rising order."""
        blocks = [part.read(rows if self.rows is None else self.rows[rows]) for part in self.parts]
        block = blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csr")
        return block if self.columns is None else block[:, self.columns]

    def slices(self) -> list[slice]:
        """Cut the rows into blocks that are of bounded size before any column is left out."""
        return row_slices(self.shape[0], self.width)

    def blocks(self) -> Iterator[tuple[slice, sparse.csr_array]]:
        """Yield every block of counts with its place."""
        return ((rows, self.read(rows)) for rows in self.slices())
