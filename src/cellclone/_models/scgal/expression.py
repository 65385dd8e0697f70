"""Summarise RNA cells for the discriminator of the default recipe, and tie that summary to gene dosage."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..._arrays.normalise import log_normalise
from ..._settings import logger
from ..cells import Cells
from .characters import Characters
from .features import EncoderInput

_MOST_GENES = 3000
_FREE_GENES = 128
_N_REGIONS = 100
_GENES_PER_REGION = 5


def summarise_expression(
    expression: Cells[sparse.csr_array],
    rows: NDArray[np.integer],
    gene_bins: NDArray[np.intp],
    characters: Characters,
    inputs: EncoderInput,
) -> tuple[NDArray[np.float32], NDArray[np.float32] | None]:
    """Return standardised features of the RNA cells in `rows`, and the change in each per unit of each DNA feature.

    The features are means over regions of the genome, where dosage stands out from the noise of single genes. Genes
    without coordinates give no regions, so the features are then the most variable genes, and there is no map.
    """
    counts = expression.read(rows)
    totals = counts.sum(axis=1)
    genes = np.sort(np.argsort(-counts.sum(axis=0), kind="stable")[:_MOST_GENES])
    values = log_normalise(counts[:, genes], max(float(np.median(totals)), 1), totals=totals).toarray()
    varied = np.ptp(values, axis=0) > 0
    genes, values = genes[varied], values[:, varied]
    spread = values.std(axis=0)
    # The slope of log(1 + x) in log x, which is how far a gene's value moves when its dosage does.
    slope = -np.expm1(-values).mean(axis=0) / spread
    values = (values - values.mean(axis=0)) / spread

    windows = np.append(characters.windows.of_bin, -1)[gene_bins[genes]]
    placed = np.argsort(windows, kind="stable")[np.count_nonzero(windows < 0) :]
    n_regions = min(_N_REGIONS, len(placed) // _GENES_PER_REGION)
    if n_regions < 2:
        logger.info("The genes cannot be placed on the bins, so the RNA is not tied to gene dosage.")
        return values[:, np.argsort(-spread)[:_FREE_GENES]], None
    region = np.arange(len(placed)) * n_regions // len(placed)
    sums = np.add.reduceat(values[:, placed], np.searchsorted(region, np.arange(n_regions)), axis=1)
    region_spread = np.maximum(sums.std(axis=0), 1e-6)

    per_segment = np.zeros((len(characters.starts), n_regions))
    np.add.at(per_segment, (np.searchsorted(characters.starts, windows[placed], "right") - 1, region), slope[placed])
    levels = np.flatnonzero(inputs.columns < len(characters.segment))
    chosen = inputs.columns[levels]
    # A character that turns from no to yes moves its feature by twice its scale, and adds one copy.
    log_gain = np.log((characters.level[chosen] + 0.5) / (characters.level[chosen] - 0.5))
    dosage = np.zeros((len(inputs.columns), n_regions), np.float32)
    dosage[levels] = (
        per_segment[characters.segment[chosen]] * (log_gain / 2 / np.asarray(inputs.scale)[levels])[:, None]
    )
    return sums / region_spread, dosage / region_spread
