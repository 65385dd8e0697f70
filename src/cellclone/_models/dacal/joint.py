"""Join several assays of the same cells, each by the information that it holds."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from ..._arrays.sampling import probe_rows
from ..._settings import logger
from .assays import Reduced, reduce_assay
from .config import THRESHOLDS, Config
from .counts import Counts
from .fitted import LANDMARKS, ToPoints
from .neighbours import Donors
from .screening import least_totals


@dataclass(frozen=True)
class _Part:
    """The way from an assay's `columns` to its points. It was seen in these `levels` of each batch column."""

    columns: NDArray[np.intp]
    least_totals: NDArray[np.float64]
    levels: list[NDArray[np.integer]]
    to_points: ToPoints
    n_axes: int

    def __call__(self, counts: Counts, device: torch.device) -> NDArray[np.float32]:
        """Return the corrected points, which are NaN for a cell that has too little of this assay."""
        own = Counts.of(counts.values[:, self.columns], counts.design)
        points = np.full((len(own), self.n_axes), np.nan, np.float32)
        if (has := own.totals >= self.least_totals[own.design.batches]).any():
            factors = np.stack(list(map(np.searchsorted, self.levels, own.design.factors.T)), axis=1)
            points[has] = self.to_points(replace(own, design=replace(own.design, factors=factors))[has], device)
        return points


def _side_by_side(parts: tuple[_Part, ...], counts: Counts, device: torch.device) -> NDArray[np.float32]:
    return np.hstack([part(counts, device) for part in parts])


def _fit_part(
    counts: Counts, genes: NDArray[np.bool_] | None, panel: pd.DataFrame, columns: NDArray[np.intp], config: Config
) -> tuple[_Part, Reduced, NDArray[np.intp]]:
    """Fit one of the assays to the cells that have it. Also return each cell's row among these, or -1."""
    own, batches = Counts.of(counts.values[:, columns], counts.design), counts.design.batches
    filled, least = own.totals > 0, np.full(batches.max() + 1, np.inf)
    if filled.sum() < THRESHOLDS.telling_cells:
        raise ValueError(f"Too few cells have {panel['assay'].iloc[columns[0]]} counts. Leave that assay out.")
    seen, codes = np.unique(batches[filled], return_inverse=True)
    least[seen] = least_totals(own.totals[filled], codes)
    own = own[has := own.totals >= least[batches]]
    chosen = None if genes is None or genes[columns].all() else genes[columns]
    reduced = reduce_assay(replace(own, design=own.design.renumbered()), chosen, panel.iloc[columns], config)
    part = _Part(columns, least, list(map(np.unique, own.design.factors.T)), reduced.to_points, reduced.points.shape[1])
    return part, reduced, np.where(has, has.cumsum() - 1, -1)


def join_assays(counts: Counts, genes: NDArray[np.bool_] | None, panel: pd.DataFrame, config: Config) -> Reduced:
    """Reduce and correct each assay by itself, and give it a share of the variance in proportion to its bits.

    These are what its components could carry as Gaussian channels, if the weaker half are noise. A sampled cell that
    lacks an assay takes that of the most similar complete cell. Unlike a mean, that leaves such cells spread as the
    others are, so that no component forms around them.
    """
    fitted = (_fit_part(counts, genes, panel, own, config) for own in panel.groupby("number").indices.values())
    parts, reduced, rows = zip(*fitted, strict=True)
    if len(complete := np.flatnonzero(np.min(rows, axis=0) >= 0)) < THRESHOLDS.telling_cells:
        raise ValueError(
            f"Only {len(complete)} sampled cells have all of the assays, and {THRESHOLDS.telling_cells} "
            "are needed to join them. Give the same cell the same name in each modality, or fit each assay by itself."
        )
    variances = [own.points.var(axis=0) + 1e-12 for own in reduced]
    bits = np.array([np.log2(own / np.median(own)).clip(0).sum() / 2 + 1e-6 for own in variances])
    assays = panel.groupby("number")["assay"].first()
    logger.info("Shares of the assays: %s.", ", ".join(map("{} {:.0%}".format, assays, bits / bits.sum())))
    weights = np.repeat(np.sqrt(bits / list(map(sum, variances))), list(map(len, variances))).astype(np.float32)

    points = np.hstack(
        [np.where(at[:, None] < 0, np.nan, own.points[at]) for own, at in zip(reduced, rows, strict=True)]
    )
    donor = complete[Donors(points[complete], weights).nearest(points, 1)[:, 0]]
    first, at = reduced[0], np.where(rows[0] < 0, rows[0][donor], rows[0])
    return first._replace(
        points=np.where(np.isnan(points), points[donor], points) * weights,
        to_points=partial(_side_by_side, parts),
        decoded=replace(first.decoded[at], design=counts.design),
        islands=first.islands[at],
        donors=Donors(points[complete[probe_rows(len(complete), LANDMARKS)]], weights),
    )
