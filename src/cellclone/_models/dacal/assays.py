"""What is particular to an assay: its features, and the counts that its decoder explains."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.special import xlogy

from ..._arrays.blocks import CACHED_ENTRIES, row_slices
from ..._arrays.pca import principal_components
from ..._arrays.variable_genes import VARIABLE_GENES, choose_depth, choose_genes
from ..runtime import parallel_map
from .config import THRESHOLDS
from .correction import fit_covariates
from .counts import Counts, Panel
from .factors import fit_factors
from .features import Features, centred_values, normalised
from .fitted import Projection
from .rare_axes import with_rare_axes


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
    """Find the principal components of the antibodies. Isotype controls only help to show each cell's background."""
    modelled, controls = counts.only(chosen), controls[chosen]
    values, mean = centred_values(modelled, "protein", 1)
    values *= ~controls | controls.all()
    axes = principal_components(values, n_axes or min(len(mean) - 1, THRESHOLDS.most_axes // 2), seed=0).axes
    # One bright antibody can hold most of a cell's total, so its depth is taken from the geometric mean.
    sizes = len(mean) * np.exp(modelled.values.log1p().mean(axis=1))
    features = Features(float(np.median(sizes)), mean, np.ones_like(mean), axes, assay="protein")
    decoded = Counts(modelled.values, sizes, counts.design)
    return Reduced(Projection(chosen, features), values @ axes, decoded, np.ones(len(mean), bool))


def _peak_axes(blocks: list[sparse.csr_array], weights: NDArray, rates: NDArray, count: int | None) -> NDArray:
    """Return the singular vectors of the weighted peaks that stand above the noise, at right angles to depth.

    A deeper cell has more of every peak, but relatively fewer of the common ones, which are open already. A cell of
    poor quality has more of all peaks alike. These three directions take the place of a discarded first component.
    """
    technical = np.column_stack([rates, xlogy(1 - rates, 1 - rates), np.ones_like(rates)]) * weights[:, None]
    technical = np.linalg.qr(technical)[0].astype(np.float32)

    def cleaned(vector: NDArray[np.float32]) -> NDArray[np.float32]:
        return vector - technical @ (technical.T @ vector)

    def gram_times(vector: NDArray[np.float32]) -> NDArray[np.float32]:
        weighted = cleaned(vector) * weights
        return cleaned(sum(parallel_map(lambda block: block.T @ (block @ weighted), blocks)) * weights)

    size = min(count or THRESHOLDS.most_peak_axes, len(rates) - 1, sum(block.shape[0] for block in blocks) - 1)
    operator = LinearOperator((len(rates),) * 2, gram_times, dtype=np.float32)
    # A randomised SVD would not do: the weaker types stand only a little above a flat spectrum.
    start = cleaned(np.random.default_rng(0).standard_normal(len(rates), np.float32))
    variances, axes = eigsh(operator, size, v0=start, tol=0.01)
    count = count or max(THRESHOLDS.fewest_axes, np.sum(variances > (1 + THRESHOLDS.spike) * variances.min()))
    # Peaks' components are usually standardised. Going halfway keeps those that hold only noise from prevailing.
    scaled = axes / np.sqrt(np.sqrt(variances.clip(1e-6) / variances.max()))
    return np.ascontiguousarray(scaled[:, np.argsort(-variances)[:count]], np.float32)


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


def _peaks(counts: Counts, chosen: NDArray[np.bool_], n_axes: int | None) -> Reduced:
    """Find the latent semantic index (Cusanovich et al. 2015) of peaks that are open or not."""
    modelled, depth = counts.only(chosen), float(np.median(counts.totals))
    rates = (modelled.values.sum(axis=0) / len(counts)).clip(1 / len(counts), 1)
    if rates.min() == 1:
        raise ValueError("Every peak is open in every cell, so there is nothing to cluster. Check `layer` and `assay`.")
    blocks = [normalised(modelled[rows], "atac", depth) for rows in row_slices(len(counts), int(depth), CACHED_ENTRIES)]
    weights = np.log1p(1 / rates)
    mean = sum((block.sum(axis=0) for block in blocks), np.zeros_like(rates)) / len(counts)
    axes = _peak_axes(blocks, weights, rates, n_axes)
    features = Features(depth, mean, 1 / weights, axes, assay="atac")
    points = features(modelled)
    kept = ~_follow_depth(points, counts.totals)
    features, points = replace(features, axes=axes[:, kept]), points[:, kept]
    # The peaks that follow the components most serve as variable genes do, for the decoder and as markers.
    leanings = np.square(modelled.values.T @ (points / (points.std(axis=0) + 1e-6))).sum(axis=1) / rates
    decoded = modelled.only(np.argsort(np.argsort(-leanings)) < VARIABLE_GENES)
    return Reduced(Projection(chosen, features), points, decoded, np.zeros(decoded.values.shape[1], bool))


def reduce_assay(counts: Counts, genes: NDArray[np.bool_] | None, panel: Panel, n_axes: int | None) -> Reduced:
    """Take the counts of one assay to a few dimensions. `genes` are the features to model."""
    (assay,) = panel.assays
    if assay == "rna":
        return _genes(counts, genes, n_axes)
    chosen = np.ones(len(panel.controls), bool) if genes is None else genes
    return _peaks(counts, chosen, n_axes) if assay == "atac" else _proteins(counts, chosen, panel.controls, n_axes)
