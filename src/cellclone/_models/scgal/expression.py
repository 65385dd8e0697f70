"""Summarise RNA cells for the default's discriminator, and tie that summary to gene dosage."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..._arrays.labels import indicator
from ..._arrays.normalise import log_normalise
from ..._settings import logger
from ..cells import Cells
from .encoder_input import EncoderInput
from .features import BinaryFeatures, Sites


@dataclass(frozen=True)
class RnaInput:
    """The `counts` of other cells of the tumour, and the copy-number bin of each gene, or -1."""

    counts: Cells[sparse.csr_array]
    gene_bins: NDArray[np.intp]

    def placed_genes(self, sites: Sites) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the genes that lie in a segment, in genome order, and their segments."""
        windows = np.append(sites.windows.of_bin, -1)[self.gene_bins]
        genes = np.flatnonzero(windows >= 0)
        genes = genes[np.argsort(windows[genes], kind="stable")]
        return genes, sites.segment_of_bin[self.gene_bins[genes]]


def _standardised(values: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    spread = np.maximum(values.std(axis=0), np.float32(1e-6))
    return (values - values.mean(axis=0)) / spread, spread


def summarise_expression(
    rna: RnaInput, rows: NDArray[np.integer], features: BinaryFeatures, inputs: EncoderInput
) -> tuple[NDArray[np.float32], NDArray[np.float32] | None]:
    """Return standardised summaries of the RNA cells in `rows`, and the change in each per unit of the encoder's input.

    The summaries are sums over regions of the genome, where dosage stands out from the noise of single genes; there
    are as many regions as each has genes. Genes without coordinates give no regions, so the summaries are then the
    most variable genes, and there is no map.
    """
    counts = rna.counts.read(rows)
    logged = log_normalise(counts, max(float(np.median(counts.sum(axis=1))), 1))
    variance = logged.power(2).mean(axis=0, dtype=np.float64) - logged.mean(axis=0, dtype=np.float64) ** 2
    varied = np.flatnonzero(variance > 1e-5)
    placed, segments = rna.placed_genes(features.sites)
    placed, segments = placed[np.isin(placed, varied)], segments[np.isin(placed, varied)]
    n_regions = math.isqrt(len(placed))
    if n_regions < 2:
        logger.info("The genes cannot be placed on the bins, so the RNA is not tied to gene dosage.")
        genes = varied[np.argsort(-variance[varied], kind="stable")[: math.isqrt(len(varied))]]
        return _standardised(logged[:, genes].toarray())[0], None
    logged = logged[:, placed]
    regions = indicator(np.arange(len(placed)) * n_regions // len(placed))
    summaries, spread = _standardised((logged @ regions.T).toarray())

    # The slope of log(1 + x) in log x, which is how far a gene's value moves when its dosage does.
    slope = -(-logged).expm1().mean(axis=0)
    by_segment = ((indicator(segments, len(features.sites.starts)) * slope) @ regions.T).toarray()
    totals = features.site[inputs.columns] < len(by_segment)
    chosen = inputs.columns[totals]
    # A feature that turns from no to yes moves the input by twice its scale, and adds one copy.
    log_gain = np.log((features.level[chosen] + 0.5) / (features.level[chosen] - 0.5))
    dosage = np.zeros((len(inputs.columns), n_regions), np.float32)
    dosage[totals] = by_segment[features.site[chosen]] * (log_gain / 2 / np.asarray(inputs.scale)[totals])[:, None]
    return summaries, dosage / spread
