"""Read expression of any accepted scale as counts, so that nothing is normalised twice."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from .._arrays.blocks import BLOCK_ENTRIES, CACHED_ENTRIES, row_slices, take_rows
from .._arrays.labels import members
from .._arrays.sampling import probe_rows
from .._genome.gene_names import as_texts, find_column
from .modalities import select_matrix
from .results import recorded_scale
from .rows import row_major

_PROBED_CELLS, _FEWEST_PROBED_PER_BATCH = 256, 8
# log2 of a million is just under 20, so no log-normalised value is larger.
LARGEST_LOG = 20.0
# The values of `var["feature_types"]` that Cell Ranger and Seurat's converters give to features that are not genes.
_OTHER_ASSAYS = r"capture|antibody|peak|custom|^(?:adt|hto|atac|protein)$"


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


def _by_cell(reduce: np.ufunc, values: NDArray, block: sparse.csr_array) -> NDArray[np.float32]:
    """Reduce `values`, one for each entry of the block, over each cell. An empty cell gets 0."""
    result, filled = np.zeros(block.shape[0], np.float32), np.diff(block.indptr) > 0
    result[filled] = reduce.reduceat(values, block.indptr[:-1][filled], dtype=np.float32)
    return result


def _fractional_cells(block: sparse.csr_array) -> NDArray[np.bool_]:
    """Mark the cells that have a value that is not a whole number."""
    pieces = (block.data[entries] for entries in row_slices(block.nnz, 1, CACHED_ENTRIES))
    if all(np.array_equal(piece, np.rint(piece)) for piece in pieces):
        return np.zeros(block.shape[0], bool)
    return _by_cell(np.maximum, block.data != np.rint(block.data), block) > 0


def _detect_scale(probe: sparse.csr_array) -> Scale:
    if probe.nnz == 0 or _whole_share(probe.data) > 0.5:
        return Scale()
    largest = probe.data.max()
    bases = [None] if largest > LARGEST_LOG else [math.e, 2.0, 10.0, None]
    for base in bases:
        if _explains(scale := Scale(base, normalised=True), probe):
            return scale
    if largest > LARGEST_LOG:
        return Scale()
    return Scale(math.e if largest < np.log(1e6) else 2.0, normalised=True)


def gene_columns(var: pd.DataFrame) -> NDArray[np.bool_]:
    """Mark the features that `var` does not give to another assay, or all of them if it gives it every one."""
    kinds = find_column(var, ["feature_types", "feature_type", "modality"])
    if kinds is None:
        return np.ones(len(var), bool)
    other = as_texts(kinds).str.contains(_OTHER_ASSAYS, case=False).to_numpy(bool)
    return ~other | other.all()


class Expression:
    """The chosen expression matrix of an AnnData, served as blocks of counts.

    A cell of whole numbers holds counts. The scale of the other cells is judged for each of the `batches`, since
    studies are often joined as they were published. `option` is the caller's name for `layer`.
    """

    var: pd.DataFrame

    def __init__(
        self,
        adata: AnnData,
        layer: str | None = None,
        use_raw: bool = False,
        option: str = "layer",
        batches: pd.Categorical | None = None,
    ) -> None:
        matrix, self.var = select_matrix(adata, layer, use_raw, option)
        self.option = option
        self.matrix = row_major(matrix)
        self.shape: tuple[int, int] = matrix.shape
        base = None if layer is None else {"log1p": math.e, "log2p1": 2.0}.get(recorded_scale(adata, layer) or "")
        self._recorded = None if base is None else Scale(base, normalised=True)
        self._batches = np.zeros(self.shape[0], np.int8) if batches is None else batches.codes
        self._scales = self._scales_by_batch()

    def _stored(self, rows: slice | NDArray[np.integer]) -> sparse.csr_array:
        """Return rows as they are stored. Those that lie close in a file are read in one piece, which is faster."""
        in_memory = isinstance(self.matrix, np.ndarray) or sparse.issparse(self.matrix)
        if not in_memory and isinstance(rows, np.ndarray) and len(rows):
            first, stop = int(rows[0]), int(rows[-1]) + 1
            if (stop - first) * self.shape[1] <= BLOCK_ENTRIES:
                return _checked(self.matrix[first:stop][rows - first], self.option)
        return _checked(take_rows(self.matrix, rows), self.option)

    def _scales_by_batch(self) -> list[Scale | None]:
        """Judge each batch by a few evenly spaced cells. It gets `None` if all of these hold whole numbers."""
        cells_of = members(self._batches)
        size = max(_FEWEST_PROBED_PER_BATCH, _PROBED_CELLS // len(cells_of))
        rows = np.sort(np.concatenate([own[probe_rows(len(own), size)] for own in cells_of]))
        probe = self._stored(rows)
        fractional = _fractional_cells(probe)
        judged = (fractional & (self._batches[rows] == batch) for batch in range(len(cells_of)))
        return [_detect_scale(probe[cells]) if cells.any() else None for cells in judged]

    def read(self, rows: slice | NDArray[np.integer]) -> sparse.csr_array:
        """Return the counts of a slice of rows, or of rows in rising order, as float32 CSR. Never edit it."""
        block = self._stored(rows)
        if self._recorded is not None:
            return self._recorded.counts(block)
        batches = self._batches[rows]
        # Scaling alone can leave a cell with whole numbers, as when its total divides the target.
        only_scaled = np.array([scale == Scale(normalised=True) for scale in self._scales])
        transformed = np.flatnonzero(_fractional_cells(block) | only_scaled[batches])
        if not len(transformed):
            return block
        largest = _by_cell(np.maximum, block.data, block)
        cells_on: dict[Scale, list[int]] = defaultdict(list)
        for cell in transformed.tolist():
            scale = self._scales[batches[cell]]
            # A cell that its batch's scale cannot explain is judged by itself.
            if scale is None or (scale.log_base is not None and largest[cell] > LARGEST_LOG):
                scale = _detect_scale(block[[cell]])
            cells_on[scale].append(cell)
        if len(transformed) == block.shape[0] and len(cells_on) == 1:
            return next(iter(cells_on)).counts(block)
        block = block.copy()
        for scale, cells in cells_on.items():
            entries = np.repeat(np.isin(np.arange(block.shape[0]), cells), np.diff(block.indptr))
            block.data[entries] = scale.counts(block[cells]).data
        return block

    def slices(self) -> list[slice]:
        """Cut the rows into blocks of bounded size."""
        return row_slices(*self.shape)

    def blocks(self) -> Iterator[tuple[slice, sparse.csr_array]]:
        """Yield every block of counts with its place."""
        return ((rows, self.read(rows)) for rows in self.slices())
