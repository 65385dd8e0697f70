"""Read expression of any accepted scale as counts, so that nothing is normalised twice."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from .._arrays.blocks import row_slices
from .modalities import select_matrix
from .results import recorded_scale
from .rows import row_major

_PROBE_RUNS, _PROBE_ROWS = 8, 32
# log2 of a million is just under 20, so no log-normalised value is larger.
_LARGEST_LOG = 20.0
_SAMPLE_ENTRIES = 40_000_000


@dataclass(frozen=True)
class Scale:
    """How stored values relate to counts."""

    log_base: float | None = None
    normalised: bool = False

    def counts(self, block: sparse.csr_array) -> sparse.csr_array:
        """Undo the transformation. A normalised cell's smallest value stands for one count."""
        values = block.data
        if self.log_base is not None:
            values = np.expm1(values.astype(np.float64) * np.log(self.log_base))
        if self.normalised and block.nnz:
            lengths = np.diff(block.indptr)
            smallest = np.minimum.reduceat(values, block.indptr[:-1][lengths > 0])
            values = values / np.repeat(smallest, lengths[lengths > 0])
            # Rounding error would otherwise make a log-normalised copy differ from its counts.
            values = np.where(np.abs(values - np.rint(values)) < 1e-4 * values, np.rint(values), values)
        return sparse.csr_array((values.astype(np.float32, copy=False), block.indices, block.indptr), shape=block.shape)


def _checked(block: Any, option: str) -> sparse.csr_array:
    """Return a block as float32 CSR with sorted, positive entries, or say what is wrong with its values."""
    if block.dtype.kind not in "buif":
        raise TypeError(f"The expression matrix holds {block.dtype} values. Convert it to numbers.")
    result = sparse.csr_array(block if sparse.issparse(block) else np.asarray(block, np.float32), dtype=np.float32)
    lowest, highest = result.data.min(initial=1), result.data.max(initial=1)
    if not np.isfinite(lowest + highest):
        raise ValueError("The expression matrix has missing (NaN) or infinite values. Make them finite or remove them.")
    if lowest < 0:
        # Only the calls that name their expression `layer` have a `use_raw` for it.
        raw = ", or pass `use_raw=True` if they are in `.raw`" if option == "layer" else ""
        raise ValueError(
            f"The expression matrix has negative values, so it looks scaled or corrected. Point `{option}=` at counts, "
            f"TPM or log-normalised values{raw}."
        )
    if lowest == 0 or not result.has_canonical_format:
        result = result.copy()
        result.sum_duplicates()
        result.eliminate_zeros()
    return result


def _whole_share(values: NDArray[np.floating]) -> float:
    return float(np.mean(values == np.rint(values))) if len(values) else 0.0


def _explains(scale: Scale, probe: sparse.csr_array) -> bool:
    """Tell whether undoing `scale` gives cells of one total, or whole multiples of each cell's smallest value."""
    totals = Scale(scale.log_base).counts(probe).sum(axis=1)
    totals = totals[totals > 0]
    if len(totals) > 2 and np.ptp(totals) < 0.002 * totals.max():
        return True
    counts = scale.counts(probe).data
    return _whole_share(counts[(counts > 1) & (counts < 100)]) > 0.9


def _probe(matrix: Any, option: str) -> sparse.csr_array:
    """Read a few runs of rows from all over the matrix."""
    starts = np.unique(np.linspace(0, max(0, matrix.shape[0] - _PROBE_ROWS), _PROBE_RUNS).astype(int))
    return sparse.vstack([_checked(matrix[start : start + _PROBE_ROWS], option) for start in starts], format="csr")


def _detect_scale(probe: sparse.csr_array) -> Scale:
    if probe.nnz == 0 or _whole_share(probe.data) > 0.5:
        return Scale()
    largest = probe.data.max()
    bases = [None] if largest > _LARGEST_LOG else [np.e, 2.0, 10.0, None]
    for base in bases:
        if _explains(scale := Scale(base, normalised=True), probe):
            return scale
    if largest > _LARGEST_LOG:
        return Scale()
    return Scale(np.e if largest < np.log(1e6) else 2.0, normalised=True)


class Expression:
    """The chosen expression matrix of an AnnData, served as blocks of counts.

    `option` is the caller's name for `layer`.
    """

    var: pd.DataFrame

    def __init__(self, adata: AnnData, layer: str | None = None, use_raw: bool = False, option: str = "layer") -> None:
        matrix, self.var = select_matrix(adata, layer, use_raw, option)
        self.option = option
        self.matrix = row_major(matrix)
        self.shape: tuple[int, int] = matrix.shape
        base = None if layer is None else {"log1p": np.e, "log2p1": 2.0}.get(recorded_scale(adata, layer) or "")
        probe = _probe(self.matrix, option)
        self._entries_per_row = probe.nnz / probe.shape[0]
        self.scale = _detect_scale(probe) if base is None else Scale(base, normalised=True)

    def read(self, rows: slice | NDArray[np.integer]) -> sparse.csr_array:
        """Return the counts of a slice of rows, or of rows in rising order, as float32 CSR. Never edit it."""
        return self.scale.counts(_checked(self.matrix[rows], self.option))

    def slices(self) -> list[slice]:
        """Cut the rows into blocks of bounded size."""
        return row_slices(*self.shape)

    def pick(self, block: slice, rows: NDArray[np.integer]) -> sparse.csr_array:
        """Return those of the rising `rows` that lie in `block`. A file is read in one piece, which is faster."""
        within = rows[slice(*np.searchsorted(rows, [block.start, block.stop]))]
        if not len(within):
            return sparse.csr_array((0, self.shape[1]), dtype=np.float32)
        if isinstance(self.matrix, np.ndarray) or sparse.issparse(self.matrix):
            return self.read(within)
        return self.scale.counts(_checked(self.matrix[block][within - block.start], self.option))

    def affordable_rows(self) -> int:
        """Return how many rows like these a sample may hold in bounded memory."""
        return int(_SAMPLE_ENTRIES / max(1, self._entries_per_row))

    def blocks(self) -> Iterator[tuple[slice, sparse.csr_array]]:
        """Yield every block of counts with its place."""
        return ((rows, self.read(rows)) for rows in self.slices())
