"""Draw a bounded sample of counted cells that keeps every group."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._arrays.blocks import row_slices
from .._arrays.sampling import probe_rows, sample_by_group
from .cells import Cells
from .ranks import shared_map

_MOST_ENTRIES = 40_000_000


@dataclass(frozen=True)
class Sample:
    """The `rows`, `counts` and `groups` of sampled cells, all of which have counts."""

    rows: NDArray[np.intp]
    counts: sparse.csr_array
    groups: NDArray[np.intp]

    def __getitem__(self, kept: NDArray[np.bool_]) -> "Sample":
        return self if kept.all() else Sample(self.rows[kept], self.counts[kept], self.groups[kept])


def affordable_rows(cells: Cells[sparse.csr_array]) -> int:
    """Return how many of these cells a sample may hold in bounded memory."""
    if cells.shape[0] * cells.shape[1] <= _MOST_ENTRIES:
        return cells.shape[0]
    probe = cells.read(probe_rows(cells.shape[0]))
    return int(_MOST_ENTRIES / max(1, probe.nnz / probe.shape[0]))


def draw_sample(cells: Cells[sparse.csr_array], groups: NDArray[np.integer], size: int, seed: int) -> Sample:
    """Read up to about `size` cells in one pass. Cells of group -1 are passed over."""
    grouped = np.flatnonzero(groups >= 0)
    size = min(size, affordable_rows(cells))
    rows = grouped[sample_by_group(groups[grouped], size, np.random.default_rng(seed))]
    by_block = np.split(rows, np.searchsorted(rows, [block.stop for block in row_slices(*cells.shape)]))
    blocks = shared_map(cells.read, [part for part in by_block if len(part)], "Sampling cells")
    counts = sparse.vstack(blocks, format="csr")
    filled = np.diff(counts.indptr) > 0
    if not filled.any():
        raise ValueError("The expression matrix holds only zeros. Point `layer=` at the counts.")
    return Sample(rows, counts, groups[rows].astype(np.intp))[filled]
