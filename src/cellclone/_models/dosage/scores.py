"""Reduce each cell to a dosage score for each window, and to latent factors such as its type and cycle."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from ..._arrays.pca import principal_components
from .arrays import Floats
from .ratios import Baseline, Deviations
from .segments import Runs, Segmenter, even_windows, telling_steps

CELL_FOLDS = 20
# Ambient RNA keeps a deleted gene from reading as zero.
LEAST_COPIES = 0.1
FEWEST_CELLS = 10
# The intercept and two terms of depth.
N_COMMON_COVARIATES = 3
_FEWEST_GENES = 10
_MOST_GENES = 8000
_LEAST_DETECTED_SHARE = 0.01
_MOST_LATENT = 30
_NOISE_EDGE_MARGIN = 1.05
_LARGEST_RATIO = 4.0
# Sister clones often differ by little more than 0.5% of the genes.
_SHORTEST_SEGMENT = 2


def orthonormal(columns: Floats) -> Floats:
    """Return an orthonormal basis of the columns' span."""
    return linalg.orth(columns, rcond=1e-3).astype(np.float32) if columns.size else columns


def expressed_genes(counts: sparse.csr_array) -> NDArray[np.intp]:
    """Return the positions of the genes that are detected most often, in rising order."""
    detected = np.bincount(counts.indices, minlength=counts.shape[1])
    genes = np.argsort(-detected, kind="stable")[:_MOST_GENES]
    return np.sort(genes[detected[genes] >= max(3, _LEAST_DETECTED_SHARE * counts.shape[0])])


class CountSample(NamedTuple):
    """The `counts` of some cells, with their `batches` (one Boolean column each) and their rising `rows`."""

    counts: sparse.csr_array
    batches: NDArray[np.bool_]
    rows: NDArray[np.intp]


def batch_indicators(batches: NDArray[np.integer], n_batches: int) -> NDArray[np.bool_]:
    """Return a column for each batch."""
    return batches[:, None] == np.arange(n_batches)


def depth_range(sizes: Floats) -> Floats:
    """Bound the cells' sizes, so that no extreme cell sets a gene's trend with depth."""
    return np.quantile(sizes[sizes > 0], [0.01, 0.99])


def known_covariates(sizes: Floats, bounds: Floats, batches: NDArray[np.bool_]) -> Floats:
    """Return the intercept, two terms of depth and the batches."""
    depth = np.log(sizes.clip(*bounds)) - np.log(bounds).mean()
    return np.column_stack([np.ones(len(sizes)), depth, depth**2, batches]).astype(np.float32)


class Scores(NamedTuple):
    """Cells in units of noise. Their `values` (cells by windows) and `covariates` are multiplied by their `weights`.

    The covariates are the known ones and then the latent factors.
    """

    values: Floats
    covariates: Floats
    weights: Floats
    batches: NDArray[np.bool_]


@dataclass(frozen=True)
class Scorer:
    """What turns counts into `Scores`.

    Attributes
    ----------
    genes
        The columns of the counts that are read.
    windows, even, chromosomes
        Runs of genes: even ones, which are cut again at the breakpoints of the DNA. `even` joins those pieces again,
        and `chromosomes` holds the chromosome of each even window.
    axes
        The latent factors, as genes by factors.
    responses
        Each gene's relative response to dosage, for each fold of cells as the other folds show it.
    noise
        The fraction of each gene's variance that dosage leaves.
    rows
        The fitted cells, which are dealt to the folds in turn.
    """

    genes: NDArray[np.intp]
    windows: Runs
    even: Runs
    chromosomes: NDArray[np.integer]
    baseline: Baseline
    depth_bounds: Floats
    axes: Floats
    responses: Floats
    noise: Floats
    rows: NDArray[np.intp]

    @cached_property
    def gene_precisions(self) -> Floats:
        """What each gene tells about its relative dose, in one typical cell."""
        return np.square(self.responses * self.baseline.scales).mean(axis=0) / self.noise

    @cached_property
    def scales(self) -> Floats:
        """The score that each window shows at twice its usual dose."""
        return np.sqrt(self.windows.sums(self.gene_precisions))

    @cached_property
    def _segmenter(self) -> Segmenter:
        return Segmenter(self.chromosomes, self.even.sums(self.scales**2), _SHORTEST_SEGMENT)

    def segments(
        self, ratios: Floats, least_variances: Floats | float, inflation: float, least_change: float
    ) -> Floats:
        """Apply `Segmenter.fit` to rows of ratios in these windows."""
        even_ratios = self.even.means(ratios, self.scales**2)
        return self.even.spread(self._segmenter.fit(even_ratios, least_variances, inflation, least_change))

    def doses(self, relative: Floats, sizes: Floats) -> Floats:
        """Turn classes' `relative` copies of all genes into ratios, less 1, to the mean of classes of these `sizes`."""
        relative = relative[:, self.genes]
        ratios = np.minimum(relative / np.average(relative, axis=0, weights=sizes + 1), _LARGEST_RATIO)
        return self.windows.means(ratios - 1, self.gene_precisions).astype(np.float32)

    def means(self, profiles: Floats) -> Floats:
        """Return the scores that profiles of relative doses give. What all windows share is lost with the depth."""
        means = (profiles * self.scales).astype(np.float32)
        return means - np.outer(means @ self.scales, self.scales / (self.scales @ self.scales))

    def window_at(self, columns: NDArray[np.intp]) -> NDArray[np.intp]:
        """Return the window that holds each column of the counts, or else the one before it."""
        return np.maximum(np.searchsorted(self.genes[self.windows.starts], columns, "right") - 1, 0)

    def deviations(self, sample: CountSample) -> Deviations:
        """Standardise any cells."""
        return self.baseline.deviations(sample.counts[:, self.genes])

    def score(self, sample: CountSample, deviations: Deviations) -> Scores:
        """Score cells, each with the responses that its own fold did not shape."""
        folds = np.searchsorted(self.rows, sample.rows) % CELL_FOLDS
        gene_weights = self.responses * self.baseline.scales / self.noise
        gene_weights /= self.windows.spread(np.sqrt(self.windows.sums(gene_weights**2 * self.noise)))
        values = np.empty((len(folds), len(self.scales)), np.float32)
        for fold, weights in enumerate(gene_weights):
            own = deviations.values[folds == fold]
            own *= weights
            values[folds == fold] = self.windows.sums(own)
        known = known_covariates(deviations.sizes, self.depth_bounds, sample.batches)
        covariates = np.hstack([known, deviations.values @ self.axes])
        weights = deviations.weights
        values = self.means(values / self.scales)
        return Scores(values * weights[:, None], covariates * weights[:, None], weights, sample.batches)


class ScoredSample(NamedTuple):
    """A sample of cells with the scorer that was fitted to it, and its deviations."""

    sample: CountSample
    scorer: Scorer
    deviations: Deviations

    @classmethod
    def fit(
        cls, sample: CountSample, chromosomes: NDArray[np.integer], seed: int, copies: Floats | None = None
    ) -> "ScoredSample | None":
        """Fit to counts in genome order, or return `None` if they are too few. Windows end where `copies` change."""
        genes = expressed_genes(sample.counts)
        counts = sample.counts[:, genes]
        if np.count_nonzero(np.diff(counts.indptr)) < FEWEST_CELLS or len(genes) < _FEWEST_GENES:
            return None
        baseline, starts = Baseline.fit(counts), even_windows(chromosomes[genes]).starts
        cuts = starts if copies is None else np.union1d(starts, telling_steps(copies[:, genes], baseline.scales))
        windows, even = Runs.at(cuts, len(genes)), Runs.at(np.searchsorted(cuts, starts), len(cuts))
        deviations = baseline.deviations(counts)
        bounds = depth_range(deviations.sizes)
        known = known_covariates(deviations.sizes, bounds, sample.batches)
        axes = _latent_axes(deviations, known, baseline.scales, windows, seed)
        alike, places = np.ones((CELL_FOLDS, len(genes)), np.float32), chromosomes[genes[starts]]
        scorer = Scorer(genes, windows, even, places, baseline, bounds, axes, alike, alike[0], sample.rows)
        return cls(sample, scorer, deviations)

    def scores(self, scorer: Scorer | None = None) -> Scores:
        """Score the sample, perhaps with other responses."""
        return (scorer or self.scorer).score(self.sample, self.deviations)


def _latent_axes(deviations: Deviations, known: Floats, scales: Floats, windows: Runs, seed: int) -> Floats:
    """Find the principal axes of the differences between the genes of a window, which all have one dose."""
    n_cells, n_genes = deviations.values.shape
    count = min(_MOST_LATENT, n_cells // 8, n_genes // 16)
    if not count:
        return np.empty((n_genes, 0), np.float32)
    rest = windows.spread(windows.sums(deviations.values * scales) / -windows.sums(scales**2))
    rest *= scales
    rest += deviations.values
    rest *= deviations.weights[:, None]
    basis = orthonormal(known * deviations.weights[:, None])
    rest -= basis @ (basis.T @ rest)
    components = principal_components(rest, count, seed)
    # Noise alone reaches this variance (Marchenko and Pastur 1967).
    edge = (1 + np.sqrt(n_genes / n_cells)) ** 2 * np.vdot(rest, rest) / rest.size
    real = components.variances > _NOISE_EDGE_MARGIN * edge
    return components.axes[:, real] / np.sqrt(components.variances[real])
