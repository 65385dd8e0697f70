"""Compare groups of cells with normal cell types, to see their copy numbers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.ndimage import uniform_filter1d

from ..._arrays.labels import sum_by_label
from .arrays import Floats
from .ratios import molecule_count
from .segments import Runs

_PSEUDOCOUNT = 0.5
_LEAST_SHARE = 5e-6
# The variance of a gene's log expression between a cell type and the best blend of others.
_TYPE_VARIANCE = 0.3
_RIDGE = 10.0
_CLIPPED_DEVIATIONS = 1.5
_GAP_RANGE = (1e4, 2e6)
_NEIGHBOURHOODS = (9, 61)


class Pseudobulks(NamedTuple):
    """Groups by genes: the `logs` of their shares of the counts, and in how many cells each is `detected`."""

    logs: Floats
    detected: Floats

    @classmethod
    def of(cls, counts: sparse.csr_array, groups: NDArray[np.integer]) -> "Pseudobulks":
        """Sum the cells of each group."""
        sums = sum_by_label(counts, groups) / molecule_count(counts) + _PSEUDOCOUNT
        logs = np.log(sums / sums.sum(axis=1, keepdims=True) + _LEAST_SHARE)
        return cls(logs, sum_by_label(counts.sign(), groups))


@dataclass(frozen=True)
class References:
    """The log expression of normal `types` (by genes; NaN for an unknown gene), and the genes' `starts` and `ends`."""

    types: Floats
    starts: NDArray[np.integer]
    ends: NDArray[np.integer]

    def _design(self, genes: NDArray[np.intp]) -> Floats:
        """Return the types, with the genes' length and the density of their neighbours, which protocols favour."""
        lengths = np.log1p(np.abs(self.ends - self.starts)[genes])
        gaps = np.log(np.abs(np.diff(self.starts[genes], append=0)).clip(*_GAP_RANGE))
        densities = [uniform_filter1d(gaps, size) for size in _NEIGHBOURHOODS]
        design = np.column_stack([self.types[:, genes].T, lengths, (lengths - lengths.mean()) ** 2, *densities])
        return np.column_stack([np.ones(len(genes)), np.nan_to_num(design - np.nanmean(design, axis=0))])

    def log_ratios(self, groups: Pseudobulks, genes: NDArray[np.intp], windows: Runs) -> tuple[Floats, Floats]:
        """Regress each group on the normal types, and return its windows' mean residuals, and their precisions."""
        design, known = self._design(genes), ~np.isnan(self.types[:, genes]).any(axis=0)
        penalty = np.diag(np.append(0, np.full(design.shape[1] - 1, _RIDGE)))
        all_weights = (known + 1e-6) / (_TYPE_VARIANCE + 1 / (groups.detected + _PSEUDOCOUNT))
        ratios = []
        for logs, weights in zip(groups.logs, all_weights, strict=True):
            weighted = design.T * weights
            residuals = logs - design @ np.linalg.solve(weighted @ design + penalty, weighted @ logs)
            # The group's own markers would outweigh their windows.
            limit = _CLIPPED_DEVIATIONS * np.sqrt(np.average(residuals**2, weights=weights))
            ratios.append(windows.means(residuals.clip(-limit, limit) * known, weights))
        precisions = windows.sums(all_weights).mean(axis=0)
        return np.array(ratios), np.maximum(precisions / precisions.mean(), 1e-2)
