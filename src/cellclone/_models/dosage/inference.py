"""Find malignant cells and their clones from RNA alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..._arrays.blocks import row_slices
from ..._arrays.labels import number_by_size
from ..._arrays.sampling import sample_rows
from ..cells import Cells
from ..threads import one_blas_thread
from .arrays import Floats
from .classifier import DosageClassifier
from .malignancy import Malignancy, expression_groups
from .mixture import Mixture
from .references import Pseudobulks, References
from .relative_copies import doublet_sources
from .responses import with_responses
from .scores import FEWEST_CELLS, CountSample, ScoredSample, expressed_genes
from .search import find_clones
from .segments import Runs, even_windows

_SAMPLE_CELLS = 5000
_REFERENCE_CELLS = 2000
_FEWEST_GENES = 300
_RESPONSE_ROUNDS = 2


class Inference(NamedTuple):
    """Each cell's clone (-1 if normal, -2 without counts), its probability, and its ratios to a normal cell.

    The ratios are in `windows` of the columns `genes`.
    """

    clones: NDArray[np.intp]
    confidence: Floats
    p_malignant: Floats
    ratios: Floats
    genes: NDArray[np.intp]
    windows: Runs


@dataclass(frozen=True)
class _Reader:
    """The cells, in the `genes` that lie in genome order on these `chromosomes`."""

    cells: Cells[sparse.csr_array]
    genes: NDArray[np.intp]
    chromosomes: NDArray[np.integer]
    seed: int

    def read(self, rows: NDArray[np.intp]) -> CountSample:
        return CountSample(self.cells.read(rows)[:, self.genes], np.ones((len(rows), 1), bool), rows)

    def sample(self, rows: NDArray[np.intp], size: int) -> CountSample:
        return self.read(sample_rows(rows, size, np.random.default_rng(self.seed)))

    def scored(self, rows: NDArray[np.intp], size: int = _SAMPLE_CELLS) -> ScoredSample | None:
        return ScoredSample.fit(self.sample(rows, size), self.chromosomes, self.seed)

    def blocks(self, rows: NDArray[np.intp]) -> Iterator[CountSample]:
        return (self.read(rows[block]) for block in row_slices(len(rows), self.cells.shape[1]))


@one_blas_thread()
def infer(
    cells: Cells[sparse.csr_array],
    genes: NDArray[np.intp],
    chromosomes: NDArray[np.integer],
    references: References,
    normal: NDArray[np.bool_],
    samples: dict[str, NDArray[np.intp]],
    seed: int,
) -> Inference:
    """Call the cells of each of the `samples`, given by its rows. The `normal` cells join the references."""
    reader, n_cells = _Reader(cells, genes, chromosomes, seed), cells.shape[0]
    shown = expressed_genes(reader.sample(np.arange(n_cells), _REFERENCE_CELLS).counts)
    if len(shown) < _FEWEST_GENES:
        raise ValueError(
            f"Only {len(shown)} genes on autosomes are detected in several cells, and copy numbers need "
            f"{_FEWEST_GENES}. Give all genes, not only the variable ones."
        )
    if normal.any():
        references = _with_normal_cells(references, reader, np.flatnonzero(normal))
    windows = even_windows(chromosomes[shown])
    middles = shown[windows.starts + windows.lengths // 2]
    clones, confidence, p_malignant = np.full(n_cells, -1), np.zeros(n_cells), np.zeros(n_cells)
    ratios = np.empty((n_cells, len(middles)), np.float32)
    for name, rows in samples.items():
        # 1. Groups of similar cells are compared with normal types, and each cell with the aneuploid groups.
        malignancy = _fit_malignancy(reader, rows, references, name)
        columns = malignancy.scorer.window_at(middles)
        for block in reader.blocks(rows):
            probabilities, own_ratios = malignancy.predict(block)
            p_malignant[block.rows], ratios[block.rows] = probabilities * ~normal[block.rows], own_ratios[:, columns]
            clones[block.rows[np.diff(block.counts.indptr) == 0]] = -2
        confidence[rows] = np.maximum(p_malignant[rows], 1 - p_malignant[rows])

        # 2. The malignant cells are split into clones.
        malignant = rows[p_malignant[rows] > 0.5]
        posterior = _clone_probabilities(reader, malignant)
        means = posterior.T @ ratios[malignant] / (posterior.sum(axis=0)[:, None] + 1e-9)
        posterior = posterior @ np.eye(len(means))[doublet_sources(means, chromosomes[middles])]
        clones[malignant] = max(clones.max() + 1, 0) + posterior.argmax(axis=1)
        confidence[malignant] *= posterior.max(axis=1)
    clones[clones >= 0] = number_by_size(clones[clones >= 0])
    return Inference(clones, confidence * (clones != -2), p_malignant, ratios, genes[shown], windows)


def _with_normal_cells(references: References, reader: _Reader, rows: NDArray[np.intp]) -> References:
    """Add the groups among the normal cells in these rows to the normal types."""
    if (scored := reader.scored(rows, _REFERENCE_CELLS)) is None:
        raise ValueError(f"`normal` needs {FEWEST_CELLS} cells with counts. Mark more cells, or leave it out.")
    own = Pseudobulks.of(scored.sample.counts, expression_groups(scored, reader.seed)[1]).logs
    return replace(references, types=np.vstack([references.types, own]))


def _fit_malignancy(reader: _Reader, rows: NDArray[np.intp], references: References, name: str) -> Malignancy:
    if (scored := reader.scored(rows)) is None:
        raise ValueError(
            f"The sample {name!r} has too few counts to be judged: it needs {FEWEST_CELLS} cells that have some. "
            "Remove it, or join it to another sample of its patient."
        )
    return Malignancy.fit(scored, references, reader.seed)


def _clone_probabilities(reader: _Reader, rows: NDArray[np.intp]) -> Floats:
    """Split cells until no split holds, and again with genes weighted by their responses."""
    one_clone = np.ones((len(rows), 1), np.float32)
    if len(rows) < FEWEST_CELLS or (scored := reader.scored(rows)) is None:
        return one_clone
    flat = np.zeros((1, len(scored.scorer.scales)), np.float32)
    mixture = find_clones(Mixture.start(scored.scorer, scored.scores(), flat, np.ones(1)), 0)
    for _ in range(_RESPONSE_ROUNDS):
        if len(mixture.doses) > 1:
            mixture = find_clones(with_responses(mixture, scored), 0)
    if len(mixture.doses) == 1:
        return one_clone
    classifier = DosageClassifier.of(mixture)
    parts = (classifier.classify(part, classifier.scorer.deviations(part)) for part in reader.blocks(rows))
    return np.vstack([part.posterior for part in parts])
