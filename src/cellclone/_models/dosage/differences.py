"""Test genes for differences between clones, and for differences that dosage does not explain.

Expression is regressed on each cell's probabilities of the clones. Unlike hard labels, calibrated probabilities give
each clone's mean without bias, however doubtful the cells.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, stats

from ..._arrays.blocks import CACHED_ENTRIES, row_slices
from ..cells import Cells
from .arrays import Floats
from .model import DnaClones, fit, predict
from .ratios import capped_ratios, damped_weights, molecule_count
from .responses import LEVELS
from .scores import LEAST_COPIES, batch_indicators, depth_range, known_covariates, orthonormal
from .thresholds import THRESHOLDS

KINDS = ["none", "dosage", "other", "unplaced"]
_N_FOLDS = 5
_LEAST_DETECTED = 10
_LEAST_DETECTED_SHARE = 0.01
# A contrast between clones needs the information of this many sure cells.
_FEWEST_CELLS = 3.0
_RISE_LEVEL = 0.05


class Fold(NamedTuple):
    """Which `genes` to test, on the cells' `memberships` of the clones (0 to leave one out) and `latent` factors."""

    genes: NDArray[np.bool_]
    memberships: Floats
    latent: Floats


def held_out_folds(
    cells: Cells[sparse.csr_array], batches: NDArray[np.integer], dna: DnaClones, usable: NDArray[np.bool_], seed: int
) -> list[Fold]:
    """Deal the windows of genes to folds, and assign the `usable` cells for each fold from the other genes."""
    # Genes are compared between the clones' profiles, so the scatter of single DNA cells plays no part.
    model = fit(cells, batches, replace(dna, cells=dna.cells[:0], labels=dna.labels[:0]), seed)
    fold_of = np.arange(cells.shape[1]) % _N_FOLDS
    if (classifier := model.clones or model.screen) is not None:
        scorer = classifier.scorer
        first_genes = scorer.genes[scorer.windows.starts[scorer.even.starts]]
        fold_of[dna.genes] = np.searchsorted(first_genes, np.arange(len(dna.genes)), "right") % _N_FOLDS
    folds = [fold_of == fold for fold in range(_N_FOLDS)]
    assignments = predict(model, cells, batches, [genes[dna.genes] for genes in folds])
    return [
        Fold(genes, found.proba * usable[:, None], found.latent)
        for genes, found in zip(folds, assignments, strict=True)
    ]


def _relative_doses(dna: DnaClones, n_genes: int) -> Floats:
    """Scale each clone so that its typical gene has the dose it has in the others. Genes without a place get NaN."""
    logs = np.log(np.maximum(dna.copies[0, :-1], LEAST_COPIES))
    doses = np.full((len(logs), n_genes), np.nan)
    doses[:, dna.genes] = np.exp(logs - np.median(logs - logs[0], axis=1, keepdims=True))
    return doses


def _cell_sizes(counts: sparse.csr_array, doses: Floats) -> Floats:
    """Size the cells by the genes that have one dose in all clones, if those are a fifth of the genes.

    A clone's gains would otherwise raise its total, and make every other gene look lower.
    """
    steady = np.ptp(np.log(doses), axis=0) < 0.05
    return counts @ (damped_weights(counts.sum(axis=0)) * (steady | (steady.mean() < 0.2))).astype(np.float32)


def _within_clones(latent: Floats, memberships: Floats) -> Floats:
    """Keep the factors that vary almost wholly within clones; the others are differences to be found."""
    centred = latent - latent.mean(axis=0)
    between = np.square(orthonormal(memberships).T @ centred).sum(axis=0)
    return centred[:, between < (1 - THRESHOLDS.within_clone_share) * np.square(centred).sum(axis=0)]


class _Design(NamedTuple):
    """Orthonormal bases of the `known` covariates and of the `contrasts`, which are the memberships times `axes.T`.

    `lengths` are the contrasts' norms before they were scaled.
    """

    weights: Floats
    known: Floats
    contrasts: Floats
    lengths: Floats
    axes: Floats

    @classmethod
    def of(cls, sizes: Floats, memberships: Floats, covariates: Floats) -> "_Design":
        weights = np.sqrt(np.minimum(sizes / np.median(sizes), 1))
        known, members = covariates * weights[:, None], memberships * weights[:, None]
        known = orthonormal(known / np.maximum(np.linalg.norm(known, axis=0), 1e-9))
        contrasts, lengths, axes = np.linalg.svd(members - known @ (known.T @ members), full_matrices=False)
        kept = lengths**2 >= _FEWEST_CELLS / 2
        return cls(weights, known, contrasts[:, kept].astype(np.float32), lengths[kept], axes[kept])

    @property
    def n_free(self) -> int:
        return len(self.weights) - self.known.shape[1] - len(self.lengths)

    def statistics(self, scores: Floats, left: Floats, pooled: Floats) -> Floats:
        """Return the squared length of each gene's `scores` over its noise, given what the full model `left`.

        The noise is the larger of two estimates. The `pooled` one is too small when a few cells of a small clone carry
        the difference, and the one from the cells that carry it is too small when those have no counts.
        """
        fitted, size = scores.astype(np.float32) @ self.contrasts.T, np.square(scores).sum(axis=1)
        products = left + fitted
        products *= fitted
        local = np.einsum("gi,gi->g", products, products) / np.maximum(size, 1e-12)
        return size / np.maximum(np.maximum(pooled, local), 1e-12)


def _compare(counts: sparse.csr_array, sizes: Floats, design: _Design, doses: Floats) -> tuple[pd.DataFrame, Floats]:
    """Test each gene, whose `doses` are genes by clones at a mean of 1, and return its scores on the contrasts too."""
    ratios = capped_ratios(counts, sizes, counts.sum(axis=0) / sizes.sum(), molecule_count(counts)).tocsc().T
    full = doses @ design.axes.T * design.lengths
    size = np.square(full).sum(axis=1)
    scores, response = np.empty(full.shape), np.full(len(full), np.nan)
    any_way, rise, beyond, explained = np.empty((4, len(full)))
    for genes in row_slices(len(full), len(sizes), CACHED_ENTRIES):
        left = ratios[genes].toarray()
        left *= 1 / left.mean(axis=1, keepdims=True)
        left *= design.weights
        left -= (left @ design.known) @ design.known.T
        scores[genes] = own = left @ design.contrasts
        left -= own @ design.contrasts.T
        pooled = np.einsum("gi,gi->g", left, left) / design.n_free
        np.divide(np.sum(full[genes] * own, axis=1), size[genes], out=response[genes], where=size[genes] > 1e-3)
        slopes = np.maximum(np.nan_to_num(response[genes]), 0)[:, None]
        unexplained = own - np.minimum(slopes, LEVELS[-1]) * full[genes]
        any_way[genes], rise[genes], beyond[genes] = (
            design.statistics(part, left, pooled) for part in (own, slopes * full[genes], unexplained)
        )
        explained[genes] = 1 - np.square(unexplained).sum(axis=1) / np.maximum(np.square(own).sum(axis=1), 1e-12)
    n_tested = len(design.lengths)
    p_any, p_beyond = stats.f.sf(np.array([any_way, beyond]) / n_tested, n_tested, design.n_free)
    p_rise = stats.f.sf(rise, 1, design.n_free)
    # Where doses differ, half of the error rate goes to the far more powerful test of a rise with dose.
    p_value = np.where(np.isnan(response), p_any, np.minimum(2 * p_any, p_rise))
    columns = {"p_value": p_value, "p_beyond_dosage": p_beyond, "response": response, "explained": explained}
    return pd.DataFrame(columns | {"p_rise": p_rise}), scores


def _test_fold(
    cells: Cells[sparse.csr_array], batches: NDArray[np.integer], fold: Fold, doses: Floats
) -> tuple[pd.DataFrame, Floats, Floats] | None:
    """Return the tests of the detected genes, by position, with the clones' levels and doses relative to their mean."""
    genes, usable = np.flatnonzero(fold.genes), fold.memberships.sum(axis=1) > 0
    counts = sparse.vstack([block[:, genes][usable[rows]] for rows, block in cells.blocks()], format="csr")
    # Sizes from the other genes would share their noise with the assignment, and pass it on to every gene.
    sizes = _cell_sizes(counts, doses[:, genes]) if len(genes) else np.zeros(counts.shape[0])
    rows, counts, sizes = np.flatnonzero(usable)[sizes > 0], counts[sizes > 0], sizes[sizes > 0]
    detected = np.bincount(counts.indices, minlength=len(genes))
    tested = detected >= max(_LEAST_DETECTED, _LEAST_DETECTED_SHARE * len(rows))
    if not tested.any():
        return None
    memberships, indicators = fold.memberships[rows], batch_indicators(batches[rows], int(batches.max()) + 1)
    known = known_covariates(sizes, depth_range(sizes), indicators)
    design = _Design.of(sizes, memberships, np.hstack([known, _within_clones(fold.latent[rows], memberships)]))
    fractions, own_doses = memberships.mean(axis=0), np.nan_to_num(doses[:, genes[tested]].T, nan=1)
    own_doses /= (own_doses @ fractions)[:, None]
    if not len(design.lengths) or design.n_free < 2:
        return pd.DataFrame({"p_value": np.nan}, genes[tested]), np.full(own_doses.shape, np.nan), own_doses
    table, scores = _compare(counts[:, tested], sizes, design, own_doses)
    # Contrasts with few cells behind them are drawn towards no difference.
    effects = scores * design.lengths / (design.lengths**2 + 1) @ design.axes
    levels = 1 + effects - (effects @ fractions)[:, None]
    levels[:, memberships.sum(axis=0) < _FEWEST_CELLS] = np.nan
    return table.set_axis(genes[tested]), levels, own_doses


def _kinds(table: pd.DataFrame, unplaced: NDArray[np.bool_], fdr: float) -> pd.Categorical:
    differs = table["q_value"].to_numpy() < fdr
    beyond = differs & ~unplaced
    beyond[beyond] = stats.false_discovery_control(table["p_beyond_dosage"][beyond]) < fdr
    beyond &= table["explained"].to_numpy() < THRESHOLDS.mostly_explained
    rises = table["p_rise"].to_numpy() < 2 * _RISE_LEVEL
    return pd.Categorical(
        np.select([~differs, unplaced, rises & ~beyond], ["none", "unplaced", "dosage"], "other"), KINDS
    )


def compare_clones(
    cells: Cells[sparse.csr_array],
    batches: NDArray[np.integer],
    dna: DnaClones,
    folds: Sequence[Fold],
    names: list[str],
    fdr: float,
) -> pd.DataFrame:
    """Return the table of `tl.clone_expression` by the genes' positions, without their coordinates."""
    all_doses = _relative_doses(dna, cells.shape[1])
    parts = [part for fold in folds if (part := _test_fold(cells, batches, fold, all_doses)) is not None]
    if not parts:
        raise ValueError(f"No gene has counts in {_LEAST_DETECTED} cells of the clones. More RNA cells are needed.")
    table = pd.concat([part[0] for part in parts])
    levels, doses = (np.vstack([part[place] for part in parts]) for place in (1, 2))
    if table["p_value"].isna().all():
        raise ValueError(
            "No two clones can be compared: expression cannot tell them apart, they have too few RNA cells, or each "
            "batch holds one clone. Check what `cc.tl.assign_clones` assigned, or use coarser clones or batches."
        )
    table = table.fillna({"p_value": 1.0, "p_beyond_dosage": 1.0})
    # Corrected together, the many true differences of dosage would let in false ones among the other genes.
    strata = table.groupby(table["response"].notna())["p_value"]
    table.insert(1, "q_value", strata.transform(stats.false_discovery_control))
    unplaced = ~table.index.isin(dna.genes)
    table.insert(0, "kind", _kinds(table, unplaced, fdr))

    # Where dosage explains a gene, it gives the clones' levels with less noise than their own means do.
    by_dose = (table["kind"] == "dosage").to_numpy()[:, None] & ~np.isnan(levels)
    levels = np.maximum(np.where(by_dose, 1 + table["response"].to_numpy()[:, None] * (doses - 1), levels), 0.01)
    genes, compared = np.arange(len(levels)), ~np.isnan(levels).all(axis=1)
    high, low = np.nan_to_num(levels, nan=-np.inf).argmax(axis=1), np.nan_to_num(levels, nan=np.inf).argmin(axis=1)
    table = table.drop(columns="p_rise").assign(
        highest=pd.Categorical.from_codes(np.where(compared, high, -1), names),
        lowest=pd.Categorical.from_codes(np.where(compared, low, -1), names),
        log2_fold_change=np.log2(levels[genes, high] / levels[genes, low]),
        log2_dose_change=np.where(compared, np.log2(doses[genes, high] / doses[genes, low]), np.nan),
    )
    table.loc[unplaced, ["p_beyond_dosage", "explained", "log2_dose_change"]] = np.nan
    return table.sort_index().sort_values("p_value", kind="stable")
