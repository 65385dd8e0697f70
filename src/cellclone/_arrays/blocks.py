"""Cut work on a matrix into blocks of rows."""

from typing import Any

from scipy import sparse

BLOCK_ENTRIES = 2**24
# A block of this size stays in a CPU's cache between the steps that work on it.
CACHED_ENTRIES = 2**19


def row_slices(n_rows: int, row_entries: int, block_entries: int = BLOCK_ENTRIES) -> list[slice]:
    """Cut rows of `row_entries` values each into blocks of bounded size."""
    size = max(1, block_entries // max(1, row_entries))
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def take_rows(matrix: Any, rows: Any) -> Any:
    """Return `matrix[rows]`. SciPy would test every entry of a run of CSR rows, where one copy does."""
    if not (sparse.issparse(matrix) and matrix.format == "csr" and isinstance(rows, slice) and rows.step is None):
        return matrix[rows]
    start, stop, _ = rows.indices(matrix.shape[0])
    ends = matrix.indptr[start : max(start, stop) + 1]
    entries = slice(ends[0], ends[-1])
    arrays = matrix.data[entries].copy(), matrix.indices[entries].copy(), ends - ends[0]
    return sparse.csr_array(arrays, (len(ends) - 1, matrix.shape[1]))
