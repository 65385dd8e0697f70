"""What is particular to an assay: its features, and the counts that its decoder explains."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, svds
from scipy.special import xlogy
from sklearn.preprocessing import normalize

from ..._arrays.pca import principal_components
from ..._arrays.sampling import probe_rows
from ..._arrays.variable_genes import choose_depth, choose_genes
from .config import THRESHOLDS
from .correction import fit_covariates
from .counts import Counts, Panel
from .factors import fit_factors
from .features import Features, centred_values, normalised
from .fitted import Projection
from .neighbours import neighbour_graph
from .rare_axes import with_rare_axes

_MOST_PEAK_AXES = 40
_POOLS, _FOLDS, _POOLED_PEAKS = 200, 5, 20_000


class Reduced(NamedTuple):
    """Cells as the `points` of a `projection`, and the counts to decode, of which some columns are `overdispersed`."""

    projection: Projection
    points: NDArray[np.float32]
    decoded: Counts
    overdispersed: NDArray[np.bool_]
    # Once the points are corrected, this tells the cells whose batches were laid on each other.
    islands: Any = None


def _genes(counts: Counts, genes: NDArray[np.bool_] | None, n_axes: int | None) -> Reduced:
    """Find the principal components of the variable genes."""
    genes = choose_genes(counts.values, counts.design.batches, "default") if genes is None else genes
    modelled = counts.only(genes)
    depth = choose_depth(counts.values, "default")
    values, mean = centred_values(modelled, "rna", depth)
    # A covariate gets no axis, and what it leaves of a gene counts as noise.
    adjusted = fit_covariates(values, counts.design)(values, counts.design)
    scale, axes, weights = fit_factors(adjusted, n_axes)
    axes = axes * weights if n_axes else with_rare_axes(adjusted, scale, axes, weights, counts.design.batches)
    projection = Projection(genes, Features(depth, mean, scale, axes))
    return Reduced(projection, values @ (axes / scale[:, None]), modelled, np.zeros(genes.sum(), bool))


def _proteins(counts: Counts, chosen: NDArray[np.bool_], controls: NDArray[np.bool_], n_axes: int | None) -> Reduced:
    """Find the principal components of what the isotype controls do not explain, as in dsb (Mule et al. 2022)."""
    modelled, controls = counts.only(chosen), controls[chosen]
    values, mean = centred_values(modelled, "protein", 1)
    cleaning = np.eye(len(mean), dtype=np.float32)
    if 0 < controls.sum() < len(controls) - 1:
        background = values[:, controls].mean(axis=1, keepdims=True)
        cleaning -= np.outer(controls / controls.sum(), np.linalg.lstsq(background, values)[0])
        cleaning = cleaning[:, ~controls]
    axes = cleaning @ principal_components(values @ cleaning, n_axes or min(cleaning.shape[1] - 1, 20), seed=0).axes
    # One bright antibody can hold most of a cell's total, so its depth is taken from the geometric mean.
    sizes = len(mean) * np.exp(modelled.values.log1p().mean(axis=1))
    features = Features(float(np.median(sizes)), mean, np.ones_like(mean), axes, assay="protein")
    decoded = Counts(modelled.values, sizes, counts.design)
    return Reduced(Projection(chosen, features), values @ axes, decoded, np.ones(len(mean), bool))


def _peak_axes(values: sparse.csr_array, weights: NDArray, rates: NDArray, count: int | None) -> NDArray[np.float32]:
    """Return the singular vectors of the weighted peaks that stand above the noise, at right angles to depth.

    A deeper cell has more of every peak, but relatively fewer of the common ones, which are open already. A cell of
    poor quality has more of all peaks alike. These three directions take the place of a discarded first component.
    """
    technical = np.column_stack([rates, xlogy(1 - rates, 1 - rates), np.ones_like(rates)]) * weights[:, None]
    technical = np.linalg.qr(technical)[0].astype(np.float32)

    def cleaned(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        return vectors - technical @ (technical.T @ vectors)

    def forward(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        return values @ (cleaned(vectors).T * weights).T

    def backward(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        return cleaned(((values.T @ vectors).T * weights).T)

    operator = LinearOperator(values.shape, forward, backward, forward, np.float32, backward)
    # A randomised SVD would not do: the weaker types stand only a little above a flat spectrum.
    _, singular, axes = svds(operator, min(count or _MOST_PEAK_AXES, min(values.shape) - 1), tol=0.1, random_state=0)
    order = np.argsort(-singular)
    count = count or max(2, np.sum(singular**2 > (1 + THRESHOLDS.spike) * singular.min() ** 2))
    return np.ascontiguousarray(axes[order[:count]].T)


def _follow_depth(points: NDArray[np.float32], totals: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Mark the components that are mostly depth times the earlier ones, since each type saturates in its own way."""
    points, depths = points - points.mean(axis=0), np.log(totals.clip(1))[:, None]
    follows = np.zeros(points.shape[1], bool)
    for axis in range(1, points.shape[1]):
        earlier = np.column_stack([np.ones(len(points)), points[:, :axis][:, ~follows[:axis]]])
        products = earlier * (depths - earlier @ np.linalg.lstsq(earlier, depths)[0])
        explained = products @ np.linalg.lstsq(products, points[:, axis])[0]
        follows[axis] = explained.var() > points[:, axis].var() / 2
    return follows


def _pooled_peaks(counts: Counts, points: NDArray[np.float32]) -> Counts:
    """Count the open peaks among those that best mark each of some neighbourhoods.

    A peak is too sparse to serve as a marker, so a pool has enough of them for about one count in a cell. Each cell is
    counted in pools that other cells chose, or its own noise would pass for a marker.
    """
    points = normalize(points)
    points -= points.mean(axis=0)
    probe = points[probe_rows(len(points), 10 * _POOLS)]
    anchors = (neighbour_graph(probe) @ probe)[probe_rows(len(probe), _POOLS)]
    n_cells, n_peaks = counts.values.shape
    size = min(round(n_cells * n_peaks / counts.values.nnz), n_peaks, _POOLED_PEAKS)
    sums, detected = counts.values.T @ points, counts.values.sum(axis=0)
    pooled = np.empty((n_cells, len(anchors)), np.float32)
    for fold in range(_FOLDS):
        own = counts.values[fold::_FOLDS]
        leanings = (sums - own.T @ points[fold::_FOLDS]) / np.sqrt(detected - own.sum(axis=0) + 1)[:, None]
        candidates = np.argsort(-np.square(leanings).sum(axis=1))[:_POOLED_PEAKS]
        best = candidates[np.argpartition(-anchors @ leanings[candidates].T, size - 1)[:, :size]]
        pools = sparse.csc_array(
            (np.ones(best.size, np.float32), best.ravel(), size * np.arange(len(best) + 1)), (n_peaks, len(best))
        )
        pooled[fold::_FOLDS] = (own @ pools).toarray()
    return Counts(sparse.csr_array(pooled), counts.totals, counts.design)


def _peaks(counts: Counts, chosen: NDArray[np.bool_], n_axes: int | None) -> Reduced:
    """Find the latent semantic index (Cusanovich et al. 2015) of peaks that are open or not."""
    modelled, depth = counts.only(chosen), float(np.median(counts.totals))
    rates = (modelled.values.sum(axis=0) / len(counts)).clip(1 / len(counts), 1)
    if rates.min() == 1:
        raise ValueError("Every peak is open in every cell, so there is nothing to cluster. Check `layer` and `assay`.")
    values, weights = normalised(modelled, "atac", depth), np.log1p(1 / rates)
    axes = _peak_axes(values, weights, rates, n_axes)
    axes = axes[:, ~_follow_depth(values @ (axes * weights[:, None]), counts.totals)]
    features = Features(depth, values.sum(axis=0) / len(counts), 1 / weights, axes, assay="atac")
    points = features(modelled)
    decoded = _pooled_peaks(modelled, points)
    return Reduced(Projection(chosen, features), points, decoded, np.zeros(decoded.values.shape[1], bool))


def reduce_assay(counts: Counts, genes: NDArray[np.bool_] | None, panel: Panel, n_axes: int | None) -> Reduced:
    """Take the counts of one assay to a few dimensions. `genes` are the features to model."""
    (assay,) = panel.assays
    if assay == "rna":
        return _genes(counts, genes, n_axes)
    chosen = np.ones(len(panel.controls), bool) if genes is None else genes
    return _peaks(counts, chosen, n_axes) if assay == "atac" else _proteins(counts, chosen, panel.controls, n_axes)
