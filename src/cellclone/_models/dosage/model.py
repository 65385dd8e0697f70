"""Assign RNA cells to the clones of DNA cells.

One mixture tells normal cells from tumour cells, and a second tells the tumour's clones apart. Normal cells are of
other types, so they would distort the baseline and the noise against which the clones' smaller differences are judged.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import log_softmax, logsumexp, softmax

from ..._arrays.sampling import sample_by_group
from ..cells import Cells
from ..threads import one_blas_thread
from .arrays import Floats
from .classifier import DosageClassifier, Verdict
from .fractions import baseline_cells
from .known import LEAST_COPIES, fit_doses, fit_genes_and_novel_clones, shows_dosage
from .mixture import Mixture
from .responses import fit_responses
from .scores import CountSample, ScoredSample, batch_indicators

_SAMPLE_CELLS = 5000
_MOST_BATCHES = 500
_NORMAL_PSEUDOCOUNT = 0.2
# It is finite so that merged clones can take its mean.
_UNLIMITED = 1e12


@dataclass(frozen=True)
class DnaClones:
    """What the DNA says of the genes. The classes are the clones, and then the normal genome.

    Attributes
    ----------
    genes, chromosomes
        The genes' columns in genome order, and the numbers of their chromosomes.
    copies
        The consensus and the mean of the DNA cells, by classes, by genes.
    ploidies
        The mean copy number of each class.
    normal
        Which clones have a normal genome.
    """

    genes: NDArray[np.intp]
    chromosomes: NDArray[np.integer]
    copies: Floats
    ploidies: Floats
    normal: NDArray[np.bool_]

    def relative(self, classes: NDArray[np.intp]) -> Floats:
        """Return the copies of some classes relative to their ploidy, which is all that expression shows."""
        return (np.maximum(self.copies[:, classes], LEAST_COPIES) / self.ploidies[classes, None]).astype(np.float32)


class Summary(NamedTuple):
    """What a fit reports.

    `follows` is each gene's probability of following dosage, and `share` its prior. `baseline_cells` is the number of
    sure cells that would pin each clone's fraction down as well as the genes' unknown baselines allow.
    """

    evidence: float
    inflation: float
    follows: Floats
    share: float
    baseline_cells: Floats
    agreement: float


@dataclass(frozen=True)
class DosageModel:
    """The two classifiers; either is `None` if it found no dosage.

    The classes of `screen` are the clones and, unless one of them is normal, the normal genome. Those of `clones` are
    the tumour's clones, and then any that the DNA lacks.
    """

    dna: DnaClones
    n_batches: int
    screen: DosageClassifier | None
    clones: DosageClassifier | None
    summary: Summary

    @property
    def is_blind(self) -> bool:
        """Whether there are clones that it cannot tell apart at all."""
        if np.count_nonzero(~self.dna.normal) > 1:
            return self.clones is None
        return self.screen is None and len(self.dna.normal) > 1


class Assignment(NamedTuple):
    """What the model says of cells.

    `likelihoods` and `proba` are cells by clones, given that a cell is from one, and `leanings` is how far its data
    lean to each clone beyond `proba`. `empty` marks the cells without counts.
    """

    likelihoods: Floats
    proba: Floats
    p_normal: Floats
    p_novel: Floats
    leanings: Floats
    programmes: Floats
    empty: NDArray[np.bool_]


@one_blas_thread()
def fit(cells: Cells[sparse.csr_array], batches: NDArray[np.integer], dna: DnaClones, seed: int) -> DosageModel:
    """Fit the model to a sample of the cells."""
    n_batches, n_clones = int(batches.max()) + 1, len(dna.normal)
    if n_batches > _MOST_BATCHES:
        raise ValueError(f"There are {n_batches} batches, and the limit is {_MOST_BATCHES}. Pool some of them.")
    rows = sample_by_group(batches, _SAMPLE_CELLS, np.random.default_rng(seed))
    sample = CountSample(cells.read(rows)[:, dna.genes], batch_indicators(batches[rows], n_batches), rows)
    nothing = Summary(0.0, 1.0, np.zeros(len(dna.genes)), 0.0, np.full(n_clones, _UNLIMITED), np.nan)
    model = DosageModel(dna, n_batches, None, None, nothing)

    # 1. Scores for windows of genes, cut where the DNA has breakpoints.
    everyone = np.arange(n_clones + (not dna.normal.any()))
    profiles = np.concatenate(dna.relative(everyone))
    scored = ScoredSample.fit(sample, dna.chromosomes, seed, profiles)
    if scored is None:
        return model
    # Clones that RNA cannot separate are held at equal fractions, however many cells there are.
    pseudocounts = np.append(np.full(n_clones, 2 + 0.002 * len(rows)), _NORMAL_PSEUDOCOUNT)

    # 2. Normal cells against tumour cells.
    screen = fit_doses(scored, dna.relative(everyone), pseudocounts[everyone])
    tumour_cells: ScoredSample | None = scored
    if shows_dosage(screen):
        model = replace(model, screen=DosageClassifier.of(screen))
        in_tumour = screen.posterior[:, np.append(dna.normal, True)[everyone]].sum(axis=1) <= 0.5
        if not in_tumour.all():
            tumour_cells = ScoredSample.fit(sample.of(in_tumour), dna.chromosomes, seed, profiles)

    # 3. The tumour's clones, the genes' responses, and the clones that the DNA lacks.
    tumour = np.flatnonzero(~dna.normal)
    if tumour_cells is not None and len(tumour):
        mixture = fit_doses(tumour_cells, dna.relative(tumour), pseudocounts[tumour])
        if len(tumour) == 1 or shows_dosage(mixture):
            mixture = fit_genes_and_novel_clones(mixture, tumour_cells)
            model = replace(model, clones=DosageClassifier.of(mixture))
            if len(tumour) > 1:
                return replace(model, summary=_summary(mixture, tumour_cells, tumour, dna))
    return model if model.screen is None else replace(model, summary=_summary(screen, scored, everyone, dna))


def predict(model: DosageModel, cells: Cells[sparse.csr_array], batches: NDArray[np.integer]) -> Assignment:
    """Assign every cell."""
    return predict_without(model, cells, batches, [np.zeros(len(model.dna.genes), bool)])[0]


def predict_without(
    model: DosageModel, cells: Cells[sparse.csr_array], batches: NDArray[np.integer], folds: Sequence[NDArray[np.bool_]]
) -> list[Assignment]:
    """Assign every cell once for each fold of the DNA's genes, without reading that fold."""
    parts: list[list[Assignment]] = [[] for _ in folds]
    for rows, block in cells.blocks():
        indicators = batch_indicators(batches[rows], model.n_batches)
        sample = CountSample(block[:, model.dna.genes], indicators, np.arange(rows.start, rows.stop))
        screened, judged = (_verdicts(classifier, sample, folds) for classifier in (model.screen, model.clones))
        for part, screen, clones in zip(parts, screened, judged, strict=True):
            part.append(_combined(model.dna.normal, np.diff(sample.counts.indptr) == 0, screen, clones))
    return [Assignment(*map(np.concatenate, zip(*part, strict=True))) for part in parts]


def _verdicts(
    classifier: DosageClassifier | None, sample: CountSample, folds: Sequence[NDArray[np.bool_]]
) -> list[Verdict | None]:
    if classifier is None:
        return [None] * len(folds)
    deviations = classifier.scorer.deviations(sample)
    return [classifier.without(fold).judge(sample, deviations) for fold in folds]


def _combined(
    normal: NDArray[np.bool_], empty: NDArray[np.bool_], screen: Verdict | None, clones: Verdict | None
) -> Assignment:
    """Share the screen's verdict on the tumour among its clones, as the second mixture sees them."""
    shape, tumour, n_tumour = (len(empty), len(normal)), np.flatnonzero(~normal), np.count_nonzero(~normal)
    likelihoods, priors, leanings = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    p_normal, p_novel = np.full(len(empty), normal.mean()), np.zeros(len(empty))
    programmes: Floats = np.empty((len(empty), 0))
    if screen is not None:
        p_normal = screen.posterior[:, np.flatnonzero(normal) if normal.any() else [-1]].sum(axis=1)
        likelihoods[:], priors[:] = screen.log_likelihoods[:, : len(normal)], screen.log_priors[:, : len(normal)]
        leanings[:], programmes = screen.leanings[:, : len(normal)], screen.programmes
    if n_tumour:
        own_likelihoods, own_priors = np.zeros((2, len(empty), n_tumour))
        if clones is not None:
            own_likelihoods, own_priors = clones.log_likelihoods[:, :n_tumour], clones.log_priors[:, :n_tumour]
            leanings[:, tumour], programmes = clones.leanings[:, :n_tumour], clones.programmes
            p_novel = (1 - p_normal) * clones.posterior[:, n_tumour:].sum(axis=1)
        own_priors = log_softmax(own_priors, axis=1)
        tumour_prior = logsumexp(priors[:, tumour], axis=1, keepdims=True)
        tumour_likelihood = logsumexp((likelihoods + priors)[:, tumour], axis=1, keepdims=True) - tumour_prior
        own_marginal = logsumexp(own_likelihoods + own_priors, axis=1, keepdims=True)
        likelihoods[:, tumour] = tumour_likelihood + own_likelihoods - own_marginal
        priors[:, tumour] = tumour_prior + own_priors
    relative = np.exp(likelihoods - likelihoods.max(axis=1, keepdims=True))
    proba = softmax(likelihoods + priors, axis=1)
    return Assignment(relative, proba, p_normal.clip(0, 1), p_novel.clip(0, 1), leanings, programmes, empty)


def _summary(mixture: Mixture, scored: ScoredSample, classes: NDArray[np.intp], dna: DnaClones) -> Summary:
    """Report on a mixture whose first classes are these."""
    responses = fit_responses(mixture, scored.deviations)
    follows = np.full(len(dna.genes), responses.share)
    follows[mixture.scorer.genes] = responses.follows
    limits = np.full(len(dna.normal) + 1, _UNLIMITED)
    limits[classes] = baseline_cells(mixture)[: len(classes)]
    return Summary(mixture.evidence, mixture.data.inflation, follows, responses.share, limits[:-1], mixture.agreement)
