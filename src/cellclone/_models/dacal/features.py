"""From counts to the encoder's input: standardised values, or their principal components."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from ..._arrays.blocks import row_slices
from ..._arrays.normalise import log_normalise, scale_rows
from ..._arrays.pca import principal_components
from ..serialise import stored
from .config import THRESHOLDS
from .counts import Counts

CACHED_ENTRIES = 2**20


def centred_log_ratios(counts: sparse.csr_array) -> NDArray[np.float32]:
    """Return each antibody's log count against the cell's mean one, which takes out the cell's staining."""
    logs = np.log1p(counts.toarray())
    return logs - logs.mean(axis=1, keepdims=True)


def term_frequencies(counts: Counts, depth: float) -> sparse.csr_array:
    """Give every cell's open peaks the same Euclidean length, so that shallow cells bring no more noise than others."""
    return scale_rows(counts.values, np.sqrt(depth / np.maximum(counts.totals, 1)))


@dataclass(frozen=True)
class Features:
    """Normalises cells as their `assay` needs, standardises each feature, and projects on any `axes`."""

    depth: float = stored("depth")
    mean: NDArray[np.float32] = stored("mean")
    scale: NDArray[np.float32] = stored("scale")
    axes: NDArray[np.float32] | None = stored("axes", default=None)
    clip: float = stored("clip", default=10.0)
    assay: str = stored("assay", default="rna")

    def __call__(self, counts: Counts) -> NDArray[np.float32]:
        """Transform the counts of the modelled genes, in blocks that stay in a CPU's cache."""
        if self.assay == "atac" and self.axes is not None:
            # Centring would make the matrix dense, so it follows the projection.
            axes = self.axes / self.scale[:, None]
            return term_frequencies(counts, self.depth) @ axes - self.mean @ axes
        result = np.empty((len(counts), len(self.mean) if self.axes is None else self.axes.shape[1]), np.float32)
        for rows in row_slices(len(counts), len(self.mean), CACHED_ENTRIES):
            if self.assay == "protein":
                values = centred_log_ratios(counts.values[rows])
            else:
                values = log_normalise(counts.values[rows], self.depth, totals=counts.totals[rows]).toarray()
            values -= self.mean
            values /= self.scale
            values.clip(-self.clip, self.clip, out=values)
            result[rows] = values if self.axes is None else values @ self.axes
        return result

    def without_missing(self, present: NDArray[np.bool_]) -> "Features":
        """Return features that read only the `present` genes, and estimate the rest by ridge regression."""
        if present.all():
            return self
        if self.axes is None:
            axes = np.eye(len(present), dtype=np.float32)[present]
        else:
            known = self.axes[present]
            axes = np.linalg.solve(known.T @ known + 0.01 * np.eye(known.shape[1]), known.T).T.astype(np.float32)
        return replace(self, mean=self.mean[present], scale=self.scale[present], axes=axes)


def fit_scaling(counts: Counts, depth: float, power: float) -> Features:
    """Centre each gene, and divide it by this `power` of its standard deviation."""
    mean, variance = mean_variance_axis(log_normalise(counts.values, depth, totals=counts.totals), axis=0)
    if variance.max() < 1e-10:
        raise ValueError("All cells have the same expression profile, so there is nothing to cluster. Check `layer`.")
    return Features(depth, mean, np.where(variance > 1e-10, variance ** (power / 2), 1).astype(np.float32))


def principal_axes(values: NDArray[np.float32], count: int | None) -> NDArray[np.float32]:
    """Return the leading axes of centred values; without a `count`, those that stand above the noise."""
    n_cells, n_genes = values.shape
    _, variances, axes = principal_components(values, min(count or THRESHOLDS.most_axes, n_cells - 1), seed=0)
    if count is None:
        # The largest variance that independent noise in every gene would reach (Marchenko and Pastur 1967).
        noise = (np.linalg.norm(values) ** 2 / n_cells - variances[: THRESHOLDS.fewest_axes].sum()) / n_genes
        edge = noise * (1 + np.sqrt(n_genes / n_cells)) ** 2
        count = max(int(np.sum(variances > THRESHOLDS.spike * edge)), THRESHOLDS.fewest_axes)
    return np.ascontiguousarray(axes[:, :count])
