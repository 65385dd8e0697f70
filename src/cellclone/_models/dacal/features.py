"""From counts to the encoder's input: standardised values, or their scores on some axes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._arrays.blocks import CACHED_ENTRIES, row_slices
from ..._arrays.normalise import log_normalise, scale_rows
from ..runtime import parallel_map
from ..serialise import stored
from .counts import Counts


def normalised(counts: Counts, assay: str, depth: float) -> Any:
    """Return values that do not depend on a cell's depth. Those of peaks stay sparse.

    Genes are log-normalised. Every cell's open peaks get the same Euclidean length, so that shallow cells bring no more
    noise than others. A cell's log counts of antibodies are standardised, since its staining moves them all and its
    background narrows their range.
    """
    if assay == "rna":
        return log_normalise(counts.values, depth, totals=counts.totals).toarray()
    if assay == "atac":
        return scale_rows(counts.values, np.sqrt(depth / np.maximum(counts.totals, 1)))
    logs = np.log1p(counts.values.toarray())
    logs -= logs.mean(axis=1, keepdims=True)
    return logs / (logs.std(axis=1, keepdims=True) + 1e-6)


@dataclass(frozen=True)
class Features:
    """Normalises cells as their `assay` needs, standardises each feature, and projects on any `axes`."""

    depth: float = stored("depth")
    mean: NDArray[np.float32] = stored("mean")
    scale: NDArray[np.float32] = stored("scale")
    axes: NDArray[np.float32] | None = stored("axes", default=None)
    clip: float = stored("clip", default=np.inf)
    assay: str = stored("assay", default="rna")

    def __call__(self, counts: Counts) -> NDArray[np.float32]:
        """Transform the counts of the modelled genes, in blocks that stay in a CPU's cache."""
        width = counts.values.nnz // max(1, len(counts)) if self.assay == "atac" else len(self.mean)
        blocks = row_slices(len(counts), width, CACHED_ENTRIES)

        def values(rows: slice) -> Any:
            return normalised(counts[rows], self.assay, self.depth)

        def clipped(rows: slice) -> NDArray[np.float32]:
            scores = ((values(rows) - self.mean) / self.scale).clip(-self.clip, self.clip)
            return scores if self.axes is None else scores @ self.axes

        if self.axes is None or np.isfinite(self.clip):
            return np.vstack(parallel_map(clipped, blocks))
        # Centring would make peaks dense, and costs less after the projection anyway.
        axes = self.axes / self.scale[:, None]
        return np.vstack(parallel_map(lambda rows: values(rows) @ axes, blocks)) - self.mean @ axes

    def without_missing(self, present: NDArray[np.bool_]) -> "Features":
        """Return features that read only the `present` genes, and estimate the rest by ridge regression."""
        if present.all():
            return self
        if self.axes is None:
            axes = np.eye(len(present), dtype=np.float32)[present]
        else:
            basis, in_basis = np.linalg.qr(self.axes)
            known, ridge = basis[present], 0.01 * np.eye(len(in_basis), dtype=np.float32)
            axes = known @ np.linalg.solve(known.T @ known + ridge, in_basis)
        return replace(self, mean=self.mean[present], scale=self.scale[present], axes=axes)


def centred_values(counts: Counts, assay: str, depth: float) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the normalised values less each feature's mean, and those means."""
    values = normalised(counts, assay, depth)
    mean = values.mean(axis=0, dtype=float).astype(np.float32)
    values -= mean
    if np.allclose(mean + values.max(axis=0), mean):
        raise ValueError("All cells have the same expression profile, so there is nothing to cluster. Check `layer`.")
    return values, mean
