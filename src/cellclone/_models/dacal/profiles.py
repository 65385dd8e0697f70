"""Batch-free expression profiles of groups of cells, and the marker genes between them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._arrays.labels import contingency, sum_by_label
from ..._arrays.normalise import scale_rows
from ..serialise import stored
from .config import THRESHOLDS
from .counts import Counts

# Read counts beyond this depth repeat molecules, and would outweigh the UMI counts of other batches.
_DEEPEST = 5000.0


def at_bounded_depth(counts: Counts) -> Counts:
    """Scale down the deepest cells."""
    factors = np.minimum(1, min(_DEEPEST, 2 * float(np.median(counts.totals))) / counts.totals).astype(np.float32)
    return Counts(scale_rows(counts.values, factors), counts.totals * factors, counts.design)


def _depths(counts: Counts, labels: NDArray[np.integer]) -> NDArray[np.float32]:
    """Return the total counts of each group in each batch."""
    return contingency(labels, counts.design.batches, counts.totals).astype(np.float32)


def batch_factors(counts: Counts, labels: NDArray[np.integer]) -> NDArray[np.float32]:
    """Fit each batch's factor on each gene, given that every group has one profile in all batches."""
    by_group, by_batch = (sum_by_label(counts.values, groups) for groups in (labels, counts.design.batches))
    depths, factors = _depths(counts, labels), np.ones_like(by_batch)
    for _ in range(2):
        expected = depths.T @ (by_group / np.maximum(depths @ factors, 1e-6))
        factors = (by_batch + 2) / (expected + 2)
    return factors


def log2_levels(rates: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the log2 of counts per cell, with a floor below which a gene is simply off."""
    return np.log2(rates + THRESHOLDS.off_counts)


@dataclass(frozen=True)
class Profiles:
    """For each group, its counts of each gene, the depth at which that gene was sampled, and its cell count."""

    counts: NDArray[np.float32] = stored("counts")
    exposures: NDArray[np.float32] = stored("exposures")
    sizes: NDArray[np.float32] = stored("sizes")

    @classmethod
    def of(cls, counts: Counts, labels: NDArray[np.integer], factors: NDArray[np.float32] | None = None) -> "Profiles":
        """Sum cells of bounded depth by label, in units of the mean cell's depth. `factors` are `batch_factors`."""
        factors = batch_factors(counts, labels) if factors is None else factors
        exposures = _depths(counts, labels) @ factors / counts.totals.mean()
        return cls(sum_by_label(counts.values, labels), exposures, np.bincount(labels).astype(np.float32))

    def only(self, genes: NDArray[np.bool_]) -> "Profiles":
        """Keep some genes."""
        return Profiles(self.counts[:, genes], self.exposures[:, genes], self.sizes)

    def __getitem__(self, groups: int | NDArray[np.integer]) -> "Profiles":
        return Profiles(self.counts[groups], self.exposures[groups], np.asarray(self.sizes[groups]))

    def log2_levels(self) -> NDArray[np.floating]:
        """Return the level of each gene in each group."""
        return log2_levels(self.counts / self.exposures)

    def log2_variances(self) -> NDArray[np.floating]:
        """Return the sampling variance of `log2_levels`, from counting and from the spread between cells."""
        return (1 / (self.counts + 1) + 1 / self.sizes[..., None]) / np.float32(np.log(2) ** 2)


def chord(cosines: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the distance between unit vectors that have these cosines."""
    return np.sqrt(2 - 2 * cosines.clip(max=1))


def marker_strength(changes: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the mean of the largest log2 fold changes."""
    count = min(THRESHOLDS.markers, changes.shape[-1])
    return np.partition(changes, -count)[..., -count:].mean(axis=-1).clip(0)


def two_way_markers(changes: NDArray[np.floating], errors: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the geometric mean strength of the markers gained and of those lost, each two standard errors short.

    A state such as an interferon response mostly adds markers, or mostly lacks them. Another type does both.
    """
    return np.sqrt(marker_strength(changes - 2 * errors) * marker_strength(-changes - 2 * errors))


def differ_in_type(counts: Counts, first: NDArray[np.intp], second: NDArray[np.intp]) -> bool:
    """Tell whether two sets of cells differ as types do, rather than as batches.

    A protocol moves every gene somewhat. Between types, most genes hold still while some strong ones switch off.
    """
    if not (len(first) and len(second)):
        return False
    sides = [at_bounded_depth(counts[np.unique(rows)]).values.sum(axis=0) for rows in (first, second)]
    sums = np.stack([side * min(map(np.sum, sides)) / side.sum() for side in sides]) + 1
    changes, errors = np.subtract(*np.log2(sums)), np.sqrt((1 / sums).sum(axis=0)) / np.log(2)
    strong = np.argsort(-sums.max(axis=0))[: THRESHOLDS.strong_genes]
    markers = marker_strength(np.abs(changes[strong]) - errors[strong])
    # The Qn estimator of spread (Rousseeuw and Croux 1993) is not misled by a block of genes that move together.
    shared = changes[np.argsort(-sums.prod(axis=0))[: THRESHOLDS.strong_genes // 2]]
    spread = np.quantile(np.abs(shared[:, None] - shared), 0.25)
    return bool(markers > THRESHOLDS.unrelated_markers * (1 + spread))
