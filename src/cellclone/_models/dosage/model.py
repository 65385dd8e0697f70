"""Tell normal cells from tumour cells, and then the tumour's clones apart.

The two questions get a model each, because normal cells are of other types: they would distort the baseline and the
noise against which the much smaller differences between clones are judged.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..._arrays.sampling import sample_by_group
from ..cells import Cells
from .arrays import Floats
from .stage import DosageModel, fit_dosage

_SAMPLE_CELLS = 5000
_MOST_BATCHES = 500
_MOST_GENES = 8000
_FEWEST_CELLS = 10
# Ambient RNA keeps a deleted gene from reading as zero.
_LEAST_COPIES = 0.1
_FLAT_SHARE = 0.02
_LEAST_EVIDENCE, _LEAST_EVIDENCE_PER_CELL = 15.0, 0.02


@dataclass(frozen=True)
class Stage:
    """A model with the genes and the sampled cells that it was fitted to."""

    model: DosageModel
    genes: NDArray[np.intp]
    cells: NDArray[np.intp]

    def follows(self, n_genes: int) -> Floats:
        """Return each gene's probability of following dosage; genes that the model left out have the prior's."""
        result = np.full(n_genes, self.model.fit.responses.share)
        result[self.genes] = self.model.fit.responses.follows
        return result

    def predict(
        self, counts: sparse.csr_array, batches: NDArray[np.integer], cells: NDArray[np.integer]
    ) -> tuple[Floats, Floats, Floats]:
        """Apply the model to the cells with these numbers, keeping its own result for those that it was fitted to."""
        posterior, leaning, features = self.model.predict(counts[:, self.genes], batches)
        _, here, there = np.intersect1d(cells, self.cells, assume_unique=True, return_indices=True)
        posterior[here] = self.model.posterior[there]
        return posterior, leaning, features


def _fit_stage(
    counts: sparse.csr_array,
    batches: NDArray[np.integer],
    cells: NDArray[np.intp],
    n_batches: int,
    copies: Floats,
    ploidies: Floats,
    expected: NDArray[np.bool_],
    screening: bool,
    rng: np.random.Generator,
) -> Stage | None:
    """Fit the classes with these `copies`, or return `None` if the cells show no sign of their dosage."""
    detected = np.bincount(counts.indices, minlength=counts.shape[1])
    genes = np.argsort(-detected, kind="stable")[:_MOST_GENES]
    genes = np.sort(genes[detected[genes] >= max(3, 0.01 * len(cells))])
    counts = counts[:, genes]
    filled = np.flatnonzero(np.diff(counts.indptr))
    doses = np.maximum(copies[..., genes], _LEAST_COPIES).astype(np.float32)
    relative = doses / ploidies[:, None].astype(np.float32)
    if len(filled) < _FEWEST_CELLS or len(genes) < 2 or np.ptp(np.log(doses[0] / doses[0, 0]), axis=1).max() < 1e-3:
        return None
    # A larger genome may make a larger transcriptome, or else the genes that ignore dosage keep their output.
    designs = np.vstack([relative, doses] if ploidies.max() > 1.15 * ploidies.min() else [relative])
    # Clones that RNA cannot separate are held at equal shares, however many cells there are.
    pseudocounts = np.where(expected, 2 + 0.002 * len(filled), 0.2)
    model = fit_dosage(counts[filled], batches[filled], n_batches, designs, pseudocounts, screening, rng)
    if not model.fit.evidence > _LEAST_EVIDENCE + _LEAST_EVIDENCE_PER_CELL * len(filled):
        return None
    return Stage(model, genes, cells[filled])


class Assignment(NamedTuple):
    """What the models say of cells; `leaning` is how far their data lean to each clone beyond `proba`."""

    proba: Floats
    p_normal: Floats
    leaning: Floats
    features: Floats
    empty: NDArray[np.bool_]


@dataclass(frozen=True)
class Assigner:
    """The two models; either is `None` if it found no dosage.

    `flat` marks the clones with a normal genome. Without one, the screen has a further class for normal cells.
    """

    flat: NDArray[np.bool_]
    screen: Stage | None
    clones: Stage | None

    @classmethod
    def fit(
        cls,
        counts: sparse.csr_array,
        batches: NDArray[np.integer],
        cells: NDArray[np.intp],
        n_batches: int,
        copies: Floats,
        ploidies: Floats,
        rng: np.random.Generator,
    ) -> "Assigner":
        """Fit the sample `cells`.

        `copies` is estimates by classes by genes, with the consensus as the first estimate; the data choose among them.
        The classes, as in `ploidies`, are the clones and then the normal genome.
        """
        relative = np.maximum(copies[0], _LEAST_COPIES) / ploidies[:, None]
        flat = (np.abs(np.log(relative[:-1] / relative[-1])) > 0.1).mean(axis=1) < _FLAT_SHARE
        flat &= ploidies[:-1] < 1.5 * ploidies[-1]
        classes = np.arange(len(flat) + (not flat.any()))
        screen = _fit_stage(
            counts, batches, cells, n_batches, copies[:, classes], ploidies[classes], classes < len(flat), True, rng
        )
        rows = np.flatnonzero(cls(flat, screen, None).predict(counts, batches, cells).p_normal <= 0.5)
        tumour, clones = np.flatnonzero(~flat), None
        if len(tumour) > 1:
            clones = _fit_stage(
                counts[rows],
                batches[rows],
                cells[rows],
                n_batches,
                copies[:, tumour],
                ploidies[tumour],
                ~flat[tumour],
                False,
                rng,
            )
        return cls(flat, screen, clones)

    def predict(self, counts: sparse.csr_array, batches: NDArray[np.integer], cells: NDArray[np.integer]) -> Assignment:
        """Assign the cells with these numbers."""
        flat, shape = self.flat, (len(cells), len(self.flat))
        proba, normal = np.full(shape, 1 / len(flat)), np.full(len(cells), flat.mean())
        leaning: Floats = np.zeros(shape)
        features: Floats = np.empty((len(cells), 0))
        if self.screen is not None:
            posterior, leaning, features = self.screen.predict(counts, batches, cells)
            normal = posterior[:, np.flatnonzero(flat) if flat.any() else [-1]].sum(axis=1)
            proba[:, flat], leaning = posterior[:, : len(flat)][:, flat], leaning[:, : len(flat)]
        in_tumour = np.maximum(1 - proba[:, flat].sum(axis=1, keepdims=True), 0)
        if self.clones is None:
            proba[:, ~flat] = in_tumour / max((~flat).sum(), 1)
        else:
            posterior, leaning[:, ~flat], features = self.clones.predict(counts, batches, cells)
            proba[:, ~flat] = in_tumour * posterior
        return Assignment(proba, np.minimum(normal, 1), leaning, features, np.diff(counts.indptr) == 0)


def fit(
    cells: Cells[sparse.csr_array],
    batches: NDArray[np.integer],
    genes: NDArray[np.intp],
    copies: Floats,
    ploidies: Floats,
    rng: np.random.Generator,
) -> Assigner:
    """Fit the model to a sample of the cells, from the `copies` of the `genes`, which are in genome order."""
    n_batches = int(batches.max()) + 1
    if n_batches > _MOST_BATCHES:
        raise ValueError(f"There are {n_batches} batches, and the limit is {_MOST_BATCHES}. Pool some of them.")
    sample = sample_by_group(batches, _SAMPLE_CELLS, rng)
    return Assigner.fit(cells.read(sample)[:, genes], batches[sample], sample, n_batches, copies, ploidies, rng)


def predict(
    model: Assigner, cells: Cells[sparse.csr_array], batches: NDArray[np.integer], genes: NDArray[np.intp]
) -> Assignment:
    """Apply the model to every cell."""
    parts = [
        model.predict(block[:, genes], batches[rows], np.arange(rows.start, rows.stop))
        for rows, block in cells.blocks()
    ]
    return Assignment(*map(np.concatenate, zip(*parts, strict=True)))
