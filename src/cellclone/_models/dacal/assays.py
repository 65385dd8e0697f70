"""What is particular to an assay: its features, and the counts that its decoder explains."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.special import xlogy

from ..._arrays.blocks import CACHED_ENTRIES, row_slices
from ..._arrays.pca import principal_components
from ..._arrays.sampling import probe_rows
from ..._arrays.variable_genes import VARIABLE_GENES, choose_depth, choose_genes
from ..runtime import parallel_map
from .config import THRESHOLDS, Config
from .correction import Correction, fit_correction, fit_covariates
from .counts import Counts
from .factors import fit_factors
from .features import Features, centred_values, normalised
from .fitted import LANDMARKS, Projection, ToPoints
from .neighbours import Donors
from .rare_axes import with_rare_axes

_ISOTYPE = r"isotype|control|ctrl|igg[-_. ]?[1-4]"
# A projection, the points that it gives, and the counts to decode.
_Reduction = tuple[Projection, NDArray[np.float32], Counts]


class Reduced(NamedTuple):
    """Cells as corrected `points`, and what takes others there. The fields after these two are of the first assay."""

    points: NDArray[np.float32]
    to_points: ToPoints
    projection: Projection
    decoded: Counts
    islands: NDArray[np.intp]
    landmarks: NDArray[np.float32]
    donors: Donors | None = None


def _genes(counts: Counts, genes: NDArray[np.bool_] | None, n_axes: int | None) -> _Reduction:
    """Find the principal components of the variable genes."""
    genes = choose_genes(counts.values, counts.design.batches, "default") if genes is None else genes
    modelled = counts.only(genes)
    depth = choose_depth(counts.values, "default")
    values, mean = centred_values(modelled, "rna", depth)
    # A covariate gets no axis, and what it leaves of a gene counts as noise.
    adjusted = fit_covariates(values, counts.design)(values, counts.design)
    scale, axes, weights = fit_factors(adjusted, n_axes)
    axes = axes * weights if n_axes else with_rare_axes(adjusted, scale, axes, weights, counts.design.batches)
    return Projection(genes, Features(depth, mean, scale, axes)), values @ (axes / scale[:, None]), modelled


def _proteins(counts: Counts, chosen: NDArray[np.bool_], names: pd.Index, n_axes: int | None) -> _Reduction:
    """Find the principal components of the antibodies. Isotype controls only help to show each cell's background."""
    modelled, controls = counts.only(chosen), names[chosen].str.contains(_ISOTYPE, case=False)
    values, mean = centred_values(modelled, "protein", 1)
    values *= ~controls | controls.all()
    axes = principal_components(values, n_axes or min(len(mean) - 1, THRESHOLDS.most_axes // 2), seed=0).axes
    features = Features(float(np.median(counts.totals)), mean, np.ones_like(mean), axes, assay="protein")
    return Projection(chosen, features), values @ axes, modelled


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


def _peaks(counts: Counts, chosen: NDArray[np.bool_], n_axes: int | None) -> _Reduction:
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
    return Projection(chosen, features), points, modelled.only(np.argsort(np.argsort(-leanings)) < VARIABLE_GENES)


def _corrected(projection: Projection, correction: Correction, counts: Counts, device: torch.device) -> NDArray:
    return correction(projection(counts, device), counts.design)


def reduce_assay(counts: Counts, genes: NDArray[np.bool_] | None, panel: pd.DataFrame, config: Config) -> Reduced:
    """Take the counts of one assay to a few dimensions, and remove their batch effects. `genes` are those to model."""
    assay, chosen = panel["assay"].iloc[0], np.ones(len(panel), bool) if genes is None else genes
    if assay == "rna":
        projection, points, decoded = _genes(counts, genes, config.latent_dim)
    elif assay == "atac":
        projection, points, decoded = _peaks(counts, chosen, config.latent_dim)
    else:
        projection, points, decoded = _proteins(counts, chosen, panel.index, config.latent_dim)
    correction = fit_correction(points, counts if assay == "rna" else decoded, config.correction)
    points, to_points = correction(points, counts.design), partial(_corrected, projection, correction)
    landmarks = points[probe_rows(len(points), LANDMARKS)]
    return Reduced(points, to_points, projection, decoded, correction.islands(counts.design), landmarks)
