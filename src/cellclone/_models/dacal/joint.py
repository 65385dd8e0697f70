"""Join several assays of the same cells, each by the information that it holds."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from ..._arrays.normalise import scale_rows
from ..._arrays.sampling import probe_rows
from ..._settings import logger
from .assays import Reduced, reduce_assay
from .config import THRESHOLDS, Config
from .correction import Correction, fit_correction
from .counts import Counts, Panel
from .fitted import LANDMARKS, Projection
from .neighbours import Donors, nearest_rows
from .screening import least_totals


def corrected_assay(
    counts: Counts, genes: NDArray[np.bool_] | None, panel: Panel, config: Config
) -> tuple[Reduced, Correction]:
    """Reduce one assay, and remove its batch effects."""
    reduced = reduce_assay(counts, genes, panel, config.latent_dim)
    correction = fit_correction(
        reduced.points, counts if panel.assays == ("rna",) else reduced.decoded, config.correction
    )
    return reduced._replace(
        points=correction(reduced.points, counts.design), islands=correction.islands(counts.design)
    ), correction


def information(points: NDArray[np.float32]) -> float:
    """Return the bits that principal components could carry as Gaussian channels, if the weaker half are noise."""
    variances = points.var(axis=0) + 1e-12
    return float(np.log2(variances / np.median(variances)).clip(0).sum() / 2) + 1e-6


@dataclass(frozen=True)
class FittedAssay:
    """The steps from an assay's `columns` to its points. It was seen in these `levels` of each batch column."""

    columns: NDArray[np.bool_]
    least_totals: NDArray[np.float64]
    levels: list[NDArray[np.integer]]
    projection: Projection
    correction: Correction
    n_axes: int

    def __call__(self, counts: Counts, device: torch.device) -> NDArray[np.float32]:
        """Return the corrected points, which are NaN for a cell that has too little of this assay."""
        own = Counts.of(counts.values[:, self.columns], counts.design)
        has = own.totals >= self.least_totals[own.design.batches]
        points = np.full((len(own), self.n_axes), np.nan, np.float32)
        if has.any():
            own = own[has]
            factors = np.stack(list(map(np.searchsorted, self.levels, own.design.factors.T)), axis=1)
            points[has] = self.correction(self.projection(own, device), replace(own.design, factors=factors))
        return points


@dataclass(frozen=True)
class Joint:
    """Takes the counts of all `assays` to their points, side by side.

    The `donors` stand in for those that a cell lacks. The `landmarks` are cells as the first assay alone places them.
    """

    assays: list[FittedAssay]
    donors: Donors
    landmarks: NDArray[np.float32]

    def __call__(self, counts: Counts, device: torch.device) -> NDArray[np.float32]:
        """Return the cells' points, with NaN for the assays that they lack."""
        return np.hstack([assay(counts, device) for assay in self.assays])


def _fit_assay(
    counts: Counts, genes: NDArray[np.bool_] | None, panel: Panel, number: int, config: Config
) -> tuple[FittedAssay, Reduced, NDArray[np.bool_]]:
    """Fit one of the assays to the cells that have it, and mark those too."""
    columns, batches = panel.of_column == number, counts.design.batches
    own = Counts.of(counts.values[:, columns], counts.design)
    filled, least = own.totals > 0, np.full(batches.max() + 1, np.inf)
    if filled.sum() < THRESHOLDS.telling_cells or columns.sum() <= 2:
        raise ValueError(f"Too few cells or features have {panel.assays[number]} counts. Leave that assay out.")
    seen, codes = np.unique(batches[filled], return_inverse=True)
    least[seen] = least_totals(own.totals[filled], codes)
    has = own.totals >= least[batches]
    own = own[has]
    levels = [np.unique(column) for column in own.design.factors.T]
    chosen = None if genes is None or genes[columns].all() else genes[columns]
    reduced, correction = corrected_assay(
        replace(own, design=own.design.renumbered()), chosen, panel.only(number), config
    )
    return FittedAssay(columns, least, levels, reduced.projection, correction, reduced.points.shape[1]), reduced, has


def join_assays(counts: Counts, genes: NDArray[np.bool_] | None, panel: Panel, config: Config) -> tuple[Reduced, Joint]:
    """Reduce and correct each assay by itself, and give it a share of the variance in proportion to its bits.

    A sampled cell that lacks an assay takes that of the most similar complete cell. Unlike a mean, that leaves such
    cells spread as the others are, so that no component forms around them.
    """
    fitted = [_fit_assay(counts, genes, panel, number, config) for number in range(len(panel.assays))]
    assays, parts, present = zip(*fitted, strict=True)
    complete = np.flatnonzero(np.all(present, axis=0))
    if len(complete) < THRESHOLDS.telling_cells:
        raise ValueError(
            f"Only {len(complete)} sampled cells have all of the assays, and {THRESHOLDS.telling_cells} "
            "are needed to join them. Give the same cell the same name in each modality, or fit each assay by itself."
        )
    bits = np.array([information(part.points) for part in parts])
    logger.info("Shares of the assays: %s.", ", ".join(map("{} {:.0%}".format, panel.assays, bits / bits.sum())))
    weights = np.sqrt(bits / [part.points.var(axis=0).sum() + 1e-12 for part in parts])
    weights = np.repeat(weights, [part.points.shape[1] for part in parts]).astype(np.float32)

    places = [np.where(has, has.cumsum() - 1, -1) for has in present]
    points = weights * np.hstack([part.points[rows] for part, rows in zip(parts, places, strict=True)])
    known = np.repeat(np.transpose(present), [part.points.shape[1] for part in parts], axis=1)
    donor = complete[nearest_rows(points[complete], np.where(known, points, np.nan), 1)[:, 0]]
    places = [np.where(rows < 0, rows[donor], rows) for rows in places]
    decoded = [part.decoded[rows] for part, rows in zip(parts, places, strict=True)]
    islands = [part.islands[rows] for part, rows in zip(parts, places, strict=True)]

    # Every assay keeps its mean depth, and varies between cells as the first does.
    totals = decoded[0].totals
    values = [scale_rows(part.values, totals / totals.mean() * part.totals.mean() / part.totals) for part in decoded]
    reduced = Reduced(
        parts[0].projection,
        np.where(known, points, points[donor]),
        Counts(sparse.hstack(values, format="csr"), totals, counts.design),
        np.concatenate([part.overdispersed for part in parts]),
        np.unique(islands, axis=1, return_inverse=True)[1].ravel(),
    )
    donors = Donors(points[complete[probe_rows(len(complete), LANDMARKS)]] / weights, weights)
    return reduced, Joint(list(assays), donors, parts[0].points[probe_rows(len(parts[0].points), LANDMARKS)])
