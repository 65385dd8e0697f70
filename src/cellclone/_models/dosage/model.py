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
from .classifier import ClassScores, DosageClassifier
from .doubt import doubting_classifier
from .fractions import baseline_cells
from .mixture import Mixture, best_start
from .novel import with_novel_clones
from .responses import fit_responses, with_responses
from .scores import LEAST_COPIES, CountSample, ScoredSample, batch_indicators
from .sisters import with_sister_clones
from .thresholds import THRESHOLDS

_SAMPLE_CELLS = 5000
_MOST_BATCHES = 500
_NORMAL_PSEUDOCOUNT = 0.2
_RESPONSE_ROUNDS = 3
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
    normal, sizes
        Which clones have a normal genome, and the number of DNA cells in each.
    cells, labels
        The relative copies of some of the tumour's DNA cells, and their clones.
    """

    genes: NDArray[np.intp]
    chromosomes: NDArray[np.integer]
    copies: Floats
    ploidies: Floats
    normal: NDArray[np.bool_]
    sizes: NDArray[np.integer]
    cells: Floats
    labels: NDArray[np.integer]

    def relative(self, classes: NDArray[np.intp]) -> Floats:
        """Return the copies of some classes relative to their ploidy, which is all that expression shows."""
        return (np.maximum(self.copies[:, classes], LEAST_COPIES) / self.ploidies[classes, None]).astype(np.float32)


class DosageSummary(NamedTuple):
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
    summary: DosageSummary

    @property
    def is_blind(self) -> bool:
        """Whether there are clones that it cannot tell apart at all."""
        if np.count_nonzero(~self.dna.normal) > 1:
            return self.clones is None
        return self.screen is None and len(self.dna.normal) > 1


class Assignment(NamedTuple):
    """What the model says of cells.

    `likelihoods` and `proba` are cells by clones, given that a cell is from one. The `residuals` and `latent` factors
    are those of `ClassScores`, and `empty` marks the cells without counts.
    """

    likelihoods: Floats
    proba: Floats
    p_normal: Floats
    p_novel: Floats
    residuals: Floats
    latent: Floats
    empty: NDArray[np.bool_]


@one_blas_thread()
def fit(cells: Cells[sparse.csr_array], batches: NDArray[np.integer], dna: DnaClones, seed: int) -> DosageModel:
    """Fit the model to a sample of the cells."""
    n_batches, n_clones = int(batches.max()) + 1, len(dna.normal)
    if n_batches > _MOST_BATCHES:
        raise ValueError(f"There are {n_batches} batches, and the limit is {_MOST_BATCHES}. Pool some of them.")
    nothing = DosageSummary(0.0, 1.0, np.zeros(len(dna.genes)), 0.0, np.full(n_clones, _UNLIMITED), np.nan)
    model = DosageModel(dna, n_batches, None, None, nothing)

    # 1. Score windows of genes, which are cut where the DNA has breakpoints.
    rows = sample_by_group(batches, _SAMPLE_CELLS, np.random.default_rng(seed))
    sample = CountSample(cells.read(rows)[:, dna.genes], batch_indicators(batches[rows], n_batches), rows)
    everyone = np.arange(n_clones + (not dna.normal.any()))
    consensus = dna.relative(everyone)[0]
    scored = ScoredSample.fit(sample, dna.chromosomes, seed, consensus)
    if scored is None:
        return model
    # Clones that RNA cannot separate are held at equal fractions, however many cells there are.
    pseudocounts = np.append(np.full(n_clones, 2 + 0.002 * len(rows)), _NORMAL_PSEUDOCOUNT)

    # 2. Tell normal cells from tumour cells, and score those alone.
    screen, _ = _fit_copies(scored, dna.relative(everyone), pseudocounts[everyone])
    tumour_cells: ScoredSample | None = scored
    if _shows_dosage(screen):
        model = replace(model, screen=DosageClassifier.of(screen), summary=_summary(screen, scored, everyone, dna))
        in_tumour = screen.posterior @ np.append(dna.normal, True)[everyone] <= 0.5
        if not in_tumour.all():
            sample = CountSample(sample.counts[in_tumour], sample.batches[in_tumour], rows[in_tumour])
            tumour_cells = ScoredSample.fit(sample, dna.chromosomes, seed, consensus)
    tumour = np.flatnonzero(~dna.normal)
    if tumour_cells is None or not len(tumour):
        return model

    # 3. Fit the tumour's clones, with every gene following dosage alike.
    mixture, estimates = _fit_copies(tumour_cells, dna.relative(tumour), pseudocounts[tumour])
    if len(tumour) > 1 and not _shows_dosage(mixture):
        return model

    # 4. Add the clones that the DNA lacks now, since their genes would later seem not to follow dosage.
    labels = np.searchsorted(tumour, dna.labels)
    mixture = with_novel_clones(mixture, estimates)
    mixture = with_sister_clones(mixture, tumour_cells, len(tumour), dna.cells, labels)

    # 5. Fit the genes' responses and the cells in turn, and search again with the sharper scores.
    if len(mixture.doses) > 1:
        for _ in range(_RESPONSE_ROUNDS):
            mixture = with_responses(mixture, tumour_cells).refined(learn_response=True)
        mixture = with_novel_clones(mixture, estimates)

    # 6. Allow for the scatter of the DNA cells, and for small clones that may be errors of the calls.
    clones = doubting_classifier(mixture, dna.cells, labels, dna.sizes[tumour])
    summary = _summary(mixture, tumour_cells, tumour, dna) if len(tumour) > 1 else model.summary
    return replace(model, clones=clones, summary=summary)


def predict(
    model: DosageModel,
    cells: Cells[sparse.csr_array],
    batches: NDArray[np.integer],
    held_out: Sequence[NDArray[np.bool_] | None] = (None,),
) -> list[Assignment]:
    """Assign every cell once for each set of the DNA's genes that is `held_out`; by default once, from all genes."""
    normal = model.dna.normal
    parts: list[list[Assignment]] = [[] for _ in held_out]
    for rows, block in cells.blocks():
        indicators = batch_indicators(batches[rows], model.n_batches)
        sample = CountSample(block[:, model.dna.genes], indicators, np.arange(rows.start, rows.stop))
        # 1. Both mixtures score the cells. One that found no dosage favours no class.
        screened = _class_scores(model.screen, len(normal), sample, held_out)
        judged = _class_scores(model.clones, int(np.sum(~normal)), sample, held_out)
        # 2. The first tells whether a cell is from the tumour, and the second from which of its clones.
        for part, screen, clones in zip(parts, screened, judged, strict=True):
            part.append(_combined(normal, screen, clones, np.diff(sample.counts.indptr) == 0))
    return [Assignment(*map(np.concatenate, zip(*part, strict=True))) for part in parts]


def _fit_copies(cells: ScoredSample, relative: Floats, pseudocounts: Floats) -> tuple[Mixture, Floats]:
    """Fit classes with the better of two estimates of their `relative` copies, and return both as doses too."""
    doses = cells.scorer.doses(relative[0], np.ones(len(pseudocounts)))
    first = best_start(Mixture.start(cells.scorer, cells.scores(), doses, pseudocounts))
    # Doses are ratios to the mean cell, which the first fit has found.
    estimates = cells.scorer.doses(np.concatenate(relative), np.tile(first.sizes, 2)).reshape(2, *doses.shape)
    fits = [replace(first, doses=doses).calibrated().refined(learn_response=True) for doses in estimates]
    return max(fits, key=lambda fitted: fitted.evidence), estimates


def _shows_dosage(mixture: Mixture) -> bool:
    """Tell whether the evidence is beyond what slight faults of the model add up to."""
    return mixture.evidence > THRESHOLDS.least_evidence + THRESHOLDS.least_evidence_per_cell * len(mixture.posterior)


def _summary(mixture: Mixture, scored: ScoredSample, classes: NDArray[np.intp], dna: DnaClones) -> DosageSummary:
    """Report on a mixture whose first classes are these."""
    responses = fit_responses(mixture, scored.deviations)
    follows = np.full(len(dna.genes), responses.share)
    follows[mixture.scorer.genes] = responses.follows
    limits = np.full(len(dna.normal) + 1, _UNLIMITED)
    limits[classes] = baseline_cells(mixture)[: len(classes)]
    inflation = mixture.data.inflation
    return DosageSummary(mixture.evidence, inflation, follows, responses.share, limits[:-1], mixture.agreement)


def _class_scores(
    classifier: DosageClassifier | None,
    n_classes: int,
    sample: CountSample,
    held_out: Sequence[NDArray[np.bool_] | None],
) -> list[ClassScores]:
    if classifier is None:
        even = np.zeros((len(sample.rows), n_classes))
        return [ClassScores(even, even, even + 1 / max(n_classes, 1), even, even[:, :0])] * len(held_out)
    deviations = classifier.scorer.deviations(sample)
    return [classifier.without(genes).classify(sample, deviations) for genes in held_out]


def _combined(
    normal: NDArray[np.bool_], screen: ClassScores, clones: ClassScores, empty: NDArray[np.bool_]
) -> Assignment:
    n_clones, n_tumour = len(normal), np.count_nonzero(~normal)

    def nested(of_screen: Floats, of_clones: Floats) -> Floats:
        """Divide the tumour's log probability among its clones."""
        logs = of_screen[:, :n_clones].astype(np.float64)
        if n_tumour:
            in_tumour = logsumexp(logs[:, ~normal], axis=1, keepdims=True)
            logs[:, ~normal] = in_tumour + log_softmax(of_clones[:, :n_tumour], axis=1)
        return logs

    logs = nested(screen.log_likelihoods + screen.log_priors, clones.log_likelihoods + clones.log_priors)
    logs -= nested(screen.log_priors, clones.log_priors)
    proba = softmax(nested(np.log(screen.posterior + 1e-300), np.log(clones.posterior + 1e-300)), axis=1)
    likelihoods = np.exp(logs - logs.max(axis=1, keepdims=True))
    p_normal = (screen.posterior @ np.append(normal, True)[: screen.posterior.shape[1]]).clip(0, 1)
    p_novel = (1 - p_normal) * (clones.posterior[:, n_tumour:].sum(axis=1).clip(0, 1) if n_tumour else 0)
    residuals = screen.residuals[:, :n_clones].copy()
    residuals[:, ~normal] = clones.residuals[:, :n_tumour]
    latent = clones.latent if clones.latent.size else screen.latent
    return Assignment(likelihoods, proba, p_normal, p_novel, residuals, latent, empty)
