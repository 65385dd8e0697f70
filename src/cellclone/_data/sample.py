"""Draw a bounded sample of cells that keeps every group."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .._arrays.sampling import sample_by_group
from .._models.ranks import shared_map
from .expression import Expression


@dataclass(frozen=True)
class Sample:
    """The `rows`, `counts` and `groups` of sampled cells, all of which have counts."""

    rows: NDArray[np.intp]
    counts: sparse.csr_array
    groups: NDArray[np.intp]

    def check_groups(self, batches: pd.Categorical) -> None:
        """Refuse batches of which no cell has counts."""
        if empty := list(batches.categories[np.bincount(self.groups, minlength=len(batches.categories)) == 0]):
            raise ValueError(f"The cells of the batches {empty[:20]} have only zeros. Remove them.")


def read_sample(expression: Expression, groups: pd.Categorical, size: int, seed: int) -> Sample:
    """Read up to about `size` cells in one pass. Cells without a group are passed over."""
    labelled = np.flatnonzero(groups.codes >= 0)
    size = min(size, expression.affordable_rows())
    rows = labelled[sample_by_group(groups.codes[labelled], size, np.random.default_rng(seed))]
    blocks = shared_map(lambda block: expression.pick(block, rows), expression.slices(), "Sampling cells")
    counts = sparse.vstack(blocks, format="csr")
    filled = np.diff(counts.indptr) > 0
    if not filled.any():
        raise ValueError("The expression matrix holds only zeros. Point `layer=` at the counts.")
    return Sample(rows[filled], counts if filled.all() else counts[filled], groups.codes[rows[filled]].astype(np.intp))
