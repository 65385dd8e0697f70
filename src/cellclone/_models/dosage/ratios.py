"""Expression as a ratio to each gene's mean, on which gene dosage acts in proportion."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._arrays.normalise import scale_rows
from .arrays import Floats

# Counts beyond a few times their expectation are bursts, which say little about dosage.
_SOFT_CAP = 3.0
_LEAST_GENE_VARIANCE = 1e-3
_LEAST_CELL_VARIANCE = 0.1


def _with_values(like: sparse.csr_array, values: Floats) -> sparse.csr_array:
    return sparse.csr_array((values.astype(np.float32, copy=False), like.indices, like.indptr), shape=like.shape)


def capped_ratios(counts: sparse.csr_array, sizes: Floats, abundances: Floats, unit: float) -> sparse.csr_array:
    """Return the ratios of counts to their expectation; `unit` is the count of about one molecule."""
    expected = np.repeat(sizes, np.diff(counts.indptr)) * abundances[counts.indices]
    cap = _SOFT_CAP * (expected + unit)
    return _with_values(counts, cap * np.log1p(counts.data / cap) / expected)


def molecule_count(counts: sparse.csr_array) -> float:
    """Return the count of about one molecule, which is 1 for UMIs and more for reads or TPM."""
    return float(np.quantile(counts.data[:: 1 + counts.nnz // 100_000], 0.1))


def damped_weights(totals: Floats) -> Floats:
    """Weight genes for a cell's size. The few largest would otherwise set it, and their noise enter every ratio."""
    return 1 / (1 + totals / (5 * max(totals.mean(), 1e-12)))


def _sizes(counts: sparse.csr_array, abundances: Floats) -> Floats:
    weights = damped_weights(abundances)
    return (counts @ weights / (abundances @ weights)).astype(np.float32)


class Deviations(NamedTuple):
    """The cells' ratios less 1, in units of each gene's noise.

    `weights` holds each cell's inverse standard deviation, which is 0 for a cell without counts.
    """

    values: Floats
    weights: Floats
    sizes: Floats


@dataclass(frozen=True)
class Baseline:
    """The genes' `abundances`, which sum to 1, their `means` of capped ratios and inverse standard deviations."""

    abundances: Floats
    unit: float
    means: Floats
    scales: Floats

    @classmethod
    def fit(cls, counts: sparse.csr_array) -> "Baseline":
        """Learn the baseline from genes that all occur."""
        abundances = (counts.sum(axis=0) / counts.sum()).astype(np.float32)
        unit, sizes = molecule_count(counts), _sizes(counts, abundances)
        ratios = capped_ratios(counts, sizes, abundances, unit)
        # A few counts in a nearly empty cell are huge ratios, which must not set the variances.
        trust = np.minimum(sizes / np.median(sizes[sizes > 0]), 1)
        trust /= trust.sum()
        means = trust @ ratios
        variances = trust @ _with_values(ratios, ratios.data**2) / means**2 - 1
        return cls(abundances, unit, means, 1 / np.sqrt(np.maximum(variances, 0) + _LEAST_GENE_VARIANCE))

    def deviations(self, counts: sparse.csr_array) -> Deviations:
        """Standardise any cells. Each cell's ratios are scaled to a weighted mean of 1."""
        sizes = _sizes(counts, self.abundances)
        precisions = self.scales**2 / (self.scales @ self.scales)
        ratios = capped_ratios(counts, sizes, self.abundances, self.unit)
        ratios.data *= (self.scales / self.means)[ratios.indices]
        levels = ratios @ (precisions / self.scales)
        values = scale_rows(ratios, 1 / np.where(sizes > 0, levels, 1)).toarray()
        values -= self.scales
        variances = np.einsum("ig,ig,g->i", values, values, precisions)
        return Deviations(values, (sizes > 0) / np.sqrt(np.maximum(variances, _LEAST_CELL_VARIANCE)), sizes)
