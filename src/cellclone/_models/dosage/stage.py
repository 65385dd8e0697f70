"""Fit the dosage model to a sample of cells, and apply it to any others."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax

from .arrays import Floats
from .mixture import CellTerms, Prior, confusion, search
from .noise import decoy_heat, scatter_discount
from .programmes import Programmes, find_programmes, orthonormal
from .ratios import Baseline, cell_precisions, dosage_effects, gene_precisions
from .responses import Responses, centred

_GENE_STEPS, _CELL_STEPS = 15, 3
# The scatter within classes enters only at the end: while cells are still misplaced, it would keep them so.
_SCATTER_STEPS = 2
_LEAST_OVERLAP = 0.2


@dataclass(frozen=True)
class Covariates:
    """What is known of a cell before its genes are read: its depth and its batch."""

    log_size_range: Floats
    n_batches: int

    @classmethod
    def fit(cls, sizes: Floats, n_batches: int) -> "Covariates":
        """Bound the depths, so that no extreme cell sets a gene's trend."""
        return cls(np.quantile(np.log(sizes), [0.01, 0.99]), n_batches)

    def of(self, sizes: Floats, batches: NDArray[np.integer]) -> Floats:
        """Return the intercept, two terms of depth and the batch indicators."""
        depth = np.log(np.clip(sizes, *np.exp(self.log_size_range))) - self.log_size_range.mean()
        return np.column_stack([np.ones(len(sizes)), depth, depth**2, self.indicators(batches)]).astype(np.float32)

    def indicators(self, batches: NDArray[np.integer]) -> NDArray[np.bool_]:
        """Return a column for each batch, or none for a single batch."""
        return batches[:, None] == np.arange(self.n_batches if self.n_batches > 1 else 0)


@dataclass(frozen=True)
class Markers:
    """The features on which a cell's prior may depend."""

    chosen: NDArray[np.bool_]
    scale: Floats

    @classmethod
    def fit(cls, features: Floats, chosen: NDArray[np.bool_]) -> "Markers":
        """Scale the chosen features to unit variance."""
        return cls(chosen, 1 / features[:, chosen].std(axis=0))

    def of(self, features: Floats, indicators: NDArray[np.bool_]) -> Floats:
        """Return the markers of cells, followed by their batches."""
        return np.hstack([features[:, self.chosen] * self.scale, indicators])


@dataclass(frozen=True)
class Round:
    """The programmes and the mixture under one estimate of the noise."""

    scale: Floats
    programmes: Programmes
    markers: Markers
    loadings: Floats
    responses: Responses
    prior: Prior
    heat: float
    discount: Floats
    posterior: Floats
    evidence: float
    confusion: Floats


@dataclass(frozen=True)
class DosageModel:
    """A fitted model."""

    baseline: Baseline
    covariates: Covariates
    fit: Round

    @property
    def posterior(self) -> Floats:
        """The class probabilities of the cells that it was fitted to, each judged by the others' parameters."""
        return self.fit.posterior @ self.fit.confusion

    def predict(self, counts: sparse.csr_array, batches: NDArray[np.integer]) -> tuple[Floats, Floats, Floats]:
        """Return cells' class probabilities, how far their data lean to each class beyond those, and their features."""
        fit, effects = self.fit, self.fit.responses.effects
        deviations, sizes = self.baseline.deviations(counts)
        features = fit.programmes.features(deviations, self.covariates.of(sizes, batches))
        deviations -= features @ fit.loadings
        scores, gram = deviations @ (effects * fit.scale).T, effects @ effects.T
        deviations -= effects[(scores - np.diag(gram) / 2).argmax(axis=1)] / fit.scale
        precisions = cell_precisions(deviations, fit.scale**2)[:, None] * (sizes > 0)[:, None]
        markers = fit.markers.of(features, self.covariates.indicators(batches))
        likelihoods = precisions * (scores @ fit.discount.T - np.diag(fit.discount @ gram) / 2)
        posterior = softmax(likelihoods + fit.prior.log_chances(markers), axis=1)
        return posterior @ fit.confusion, np.sqrt(precisions) * (scores - posterior @ gram), features


def _cells(
    root: Floats, features: Floats, programmes: Programmes, markers: Markers, indicators: NDArray[np.bool_]
) -> CellTerms:
    shrinkage = 1 - 1 / (1 + programmes.variances.astype(np.float32))
    return CellTerms(root, features * root[:, None], shrinkage, markers.chosen, markers.of(features, indicators))


def _best_start(
    candidates: list[CellTerms], standard: Floats, effects: Floats, pseudocounts: Floats
) -> tuple[int, Floats, Floats]:
    """Search with each candidate's markers, and return the number of the best, its posterior and its confusion."""
    products, gram = standard @ effects.T, effects @ effects.T
    searches = [search(cells, products, gram, pseudocounts) for cells in candidates]
    evidence = [
        best.evidence - best.prior.complexity(cells.markers, best.posterior)
        for cells, (best, *_) in zip(candidates, searches, strict=True)
    ]
    winner = int(np.argmax(evidence))
    return winner, searches[winner][0].posterior, confusion(searches[winner])


def _fit_round(
    deviations: Floats,
    residuals: Floats,
    precisions: Floats,
    covariates: Floats,
    indicators: NDArray[np.bool_],
    designs: Floats,
    pseudocounts: Floats,
    screening: bool,
    last: Round | None,
    rng: np.random.Generator,
) -> Round:
    root, scale = np.sqrt(precisions), np.sqrt(gene_precisions(residuals, precisions))
    standard = deviations * root[:, None]
    standard *= scale
    even = np.full(len(pseudocounts), 1 / len(pseudocounts))
    full = dosage_effects(designs[0], even)
    responses = Responses.unknown(*designs.shape) if last is None else last.responses
    learnt = responses.effects / (scale if last is None else last.scale)
    programmes = find_programmes(standard, covariates * root[:, None], scale, full, learnt, rng)
    features = programmes.features(deviations, covariates)
    if last is None:
        # Normal cells are of other types, so any strong programme may mark them. Clones may have programmes of their
        # own too, but markers that they do not need cost accuracy, so there the evidence decides.
        narrower = not screening and (programmes.linked != programmes.strong).any()
        sets = [programmes.linked, programmes.strong] if narrower else [programmes.strong]
        choices = [Markers.fit(features, chosen) for chosen in sets]
        candidates = [_cells(root, features, programmes, choice, indicators) for choice in choices]
        winner, posterior, mixing = _best_start(candidates, standard, centred(full * scale, scale), pseudocounts)
        markers = choices[winner]
    else:
        # The programmes were found anew, so those that continue the last markers must be recognised.
        earlier = last.programmes.features(deviations, covariates)[:, last.markers.chosen]
        overlap = np.square(orthonormal(earlier * root[:, None]).T @ (features * root[:, None])).sum(axis=0)
        markers = Markers.fit(features, programmes.linked | programmes.strong & (overlap > _LEAST_OVERLAP))
        posterior, mixing = last.posterior, last.confusion
    cells = _cells(root, features, programmes, markers, indicators)
    # The prior starts even in each round. Between similar clones it moves too slowly to forget any other start.
    prior = Prior.even(cells.markers.shape[1], pseudocounts)

    loadings, heat = cells.basis.T @ standard, 1.0 if last is None else last.heat
    standard -= cells.basis @ (cells.shrinkage[:, None] * loadings)
    for step in range(_GENE_STEPS):
        weighted = (root[:, None] * posterior).astype(np.float32)
        proportions = (posterior.sum(axis=0) + pseudocounts) / (len(posterior) + pseudocounts.sum())
        moments = cells.moments(posterior).astype(np.float32)
        responses = responses.improved(designs, proportions, weighted.T @ standard, moments, scale, heat)
        evidence, effects = responses.evidence - prior.cost(cells.markers, posterior), responses.effects
        # A cell helped to set the responses, which would otherwise confirm whatever class it has (Onsager's term).
        echo = root[:, None] * cells.removed(weighted) @ responses.doubt / heat
        scores, gram = root[:, None] * (standard @ effects.T) - echo, effects @ effects.T
        if step == 0:
            heat = decoy_heat(cells, standard, weighted @ (effects @ programmes.decoys), programmes.decoys)
        discount: Floats = np.eye(len(gram)) / heat
        if last is not None and step >= _GENE_STEPS - _SCATTER_STEPS:
            discount = scatter_discount(cells, standard, posterior, effects, heat)
        for _ in range(_CELL_STEPS):
            likelihoods = cells.log_likelihoods(scores @ discount.T, discount @ gram, posterior)
            posterior = softmax(likelihoods + prior.held_out(cells.markers, posterior), axis=1)
            prior = prior.improved(cells.markers, posterior)
    loadings -= cells.basis.T @ (root[:, None] * posterior).astype(np.float32) @ effects
    loadings *= cells.shrinkage[:, None] / scale
    return Round(scale, programmes, markers, loadings, responses, prior, heat, discount, posterior, evidence, mixing)


def fit_dosage(
    counts: sparse.csr_array,
    batches: NDArray[np.integer],
    n_batches: int,
    designs: Floats,
    pseudocounts: Floats,
    screening: bool,
    rng: np.random.Generator,
) -> DosageModel:
    """Fit the model to cells that all have counts, with the genes in genome order.

    `designs` holds, for each way in which expression may follow copy number, the dose of each class in each gene.
    A second round estimates the noise and the programmes again, without the dosage found so far. It is left out when
    `screening` for normal cells, whose differences are large.
    """
    baseline = Baseline.fit(counts)
    deviations, sizes = baseline.deviations(counts)
    known = Covariates.fit(sizes, n_batches)
    covariates = known.of(sizes, batches)
    precisions, residuals, fit = np.minimum(sizes / np.median(sizes), 1), deviations, None
    for _ in range(1 if screening else 2):
        if fit is not None:
            residuals = deviations - fit.posterior.astype(np.float32) @ (fit.responses.effects / fit.scale)
            residuals -= fit.programmes.features(deviations, covariates) @ fit.loadings
        precisions = cell_precisions(residuals, gene_precisions(residuals, precisions))
        fit = _fit_round(
            deviations,
            residuals,
            precisions,
            covariates,
            known.indicators(batches),
            designs,
            pseudocounts,
            screening,
            fit,
            rng,
        )
    assert fit is not None
    return DosageModel(baseline, known, fit)
