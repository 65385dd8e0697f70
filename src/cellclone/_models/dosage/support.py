"""How strongly RNA cells support candidate copy-number profiles as distinct clones."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..._arrays.sampling import sample_rows
from ..cells import Cells
from .arrays import Floats
from .calibration import null_directions, null_variances
from .mixture import Mixture, best_start
from .scores import FEWEST_CELLS, LEAST_COPIES, CountSample, ScoredSample, Scorer, Scores

_SAMPLE_CELLS = 2000
_PAIR_CELLS = 600
_LEAST_RESPONSE = 0.35
_FRACTIONS = np.array([0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97], np.float32)


@dataclass(frozen=True)
class Candidates:
    """RNA cells placed among candidate profiles, with their `cleaned` scores."""

    mixture: Mixture
    cleaned: Floats

    @property
    def sizes(self) -> Floats:
        """The number of sampled RNA cells that each candidate draws."""
        return self.mixture.sizes[:-1]

    def support(self, first: int, second: int) -> float:
        """Return a z-score for the RNA cells of two candidates being two groups, as far apart as their copies are.

        It counts only what exceeds the same statistic along every null profile, and is otherwise 0.
        """
        mixture, pair = self.mixture, [first, second]
        weights = mixture.data.scores.weights
        cells = np.flatnonzero((mixture.posterior[:, pair].sum(axis=1) > 0.5) & (weights > 0))[:_PAIR_CELLS]
        basis, null = null_directions(mixture.scorer, mixture.doses[pair])
        if len(cells) < FEWEST_CELLS or not basis.size or not null.size:
            return 0.0
        weights, centred = weights[cells], self.cleaned[cells]
        centred -= np.outer(weights, weights @ centred / (weights @ weights))
        noise = np.sqrt(max(null_variances(centred, null).mean(), 1))
        response = max(mixture.response, _LEAST_RESPONSE)
        distance = response * np.linalg.norm(np.subtract(*mixture.scorer.means(mixture.doses[pair]))) / noise
        places = (centred @ np.hstack([basis[:, :1], null[:, ::2]]) / noise)[..., None]
        reach = (weights * distance).astype(np.float32)[:, None, None]
        one_side, other_side = (
            np.log(fraction) + reach * offset * (places - reach * offset / 2)
            for fraction, offset in ((_FRACTIONS, 1 - _FRACTIONS), (1 - _FRACTIONS, -_FRACTIONS))
        )
        gains = np.logaddexp(one_side, other_side).sum(axis=0).max(axis=1)
        return float(np.sqrt(2 * max(gains[0] - gains[1:].max(initial=0), 0)))


@dataclass(frozen=True)
class RnaEvidence:
    """A sample of RNA cells, scored once for any number of questions."""

    scorer: Scorer
    scores: Scores

    @classmethod
    def of(
        cls, cells: Cells[sparse.csr_array], genes: NDArray[np.intp], chromosomes: NDArray[np.integer], seed: int
    ) -> "RnaEvidence | None":
        """Score the `genes`, which are in genome order on these `chromosomes`; `None` means too few counts."""
        rows = sample_rows(np.arange(cells.shape[0]), _SAMPLE_CELLS, np.random.default_rng(seed))
        sample = CountSample(cells.read(rows)[:, genes], np.ones((len(rows), 1), bool), rows)
        fitted = ScoredSample.fit(sample, chromosomes, seed)
        return None if fitted is None else cls(fitted.scorer, fitted.scores())

    def among(self, copies: Floats) -> Candidates:
        """Place the cells among candidates with these `copies` of the genes; NaN stands for the others' mean."""
        relative = np.maximum(copies, LEAST_COPIES)
        relative = np.ma.masked_invalid(relative / np.nanmean(relative, axis=1, keepdims=True))
        relative = np.where(relative.mask, relative.mean(axis=0).filled(1), relative.data)
        # A flat profile takes the normal cells.
        relative = np.vstack([relative, np.ones(relative.shape[1])])
        sizes = np.append(np.full(len(copies), 10.0), 0)
        doses = self.scorer.doses(relative, sizes)
        pseudocounts = np.append(np.full(len(copies), 2.0), 0.2)
        mixture = best_start(Mixture.start(self.scorer, self.scores, doses, pseudocounts), n_starts=4)
        return Candidates(mixture, mixture.cleaned())
