"""Cut work on a matrix into blocks of rows."""

BLOCK_ENTRIES = 2**24
# A block of this size stays in a CPU's cache between the steps that work on it.
CACHED_ENTRIES = 2**19


def row_slices(n_rows: int, row_entries: int, block_entries: int = BLOCK_ENTRIES) -> list[slice]:
    """Cut rows of `row_entries` values each into blocks of bounded size."""
    size = max(1, block_entries // max(1, row_entries))
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
