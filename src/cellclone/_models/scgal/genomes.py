"""Read cells into whole states at the sites of the genome, and tell which are fit to learn clones from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._arrays.blocks import row_slices
from ..._arrays.sampling import probe_rows
from ..._settings import progress
from ..cells import Cells
from .features import Sites
from .thresholds import CloneThresholds
from .windows import MISSING, Windows

Copies = Cells[NDArray[np.float32]]

# Sites and clones are learnt from this many cells.
MOST_CELLS = 6000

INLIER = -1
REASONS = ("empty", "noisy", "distant", "ploidy")
EMPTY, NOISY, DISTANT, PLOIDY = range(len(REASONS))


@dataclass(frozen=True)
class DnaInput:
    """Cells by `bins`, of which `gaps` cannot be mapped to.

    The first of the `tracks` holds the total copies. Any second holds the copies of the minor allele, and any third
    is 1 where the second haplotype has more copies, and 0 where the first has.
    """

    tracks: Sequence[Copies]
    bins: pd.DataFrame
    gaps: NDArray[np.bool_]


def evenly_spaced(rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """Thin rows to `MOST_CELLS`, in a way that no seed affects."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST_CELLS)).round().astype(int)]


@dataclass(frozen=True)
class SiteStates:
    """Cells by sites, whether each is `empty`, and the fraction of it that lies in `short_runs`."""

    values: NDArray[np.int8]
    empty: NDArray[np.bool_]
    short_runs: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: NDArray[np.integer]) -> "SiteStates":
        return SiteStates(self.values[rows], self.empty[rows], self.short_runs[rows])

    def usable(self, thresholds: CloneThresholds) -> NDArray[np.intp]:
        """Return the cells that are neither empty nor, whatever their clone, replicating."""
        rows = np.flatnonzero(~self.empty)
        short_runs = self.short_runs[rows]
        return rows[short_runs <= thresholds.outlier_limit(np.median(short_runs))] if len(rows) else rows


def _empty_cells(states: NDArray[np.int8]) -> NDArray[np.bool_]:
    """Mark the cells that have no copies in most of their calls, or that have under half of the usual calls."""
    blocks = [states[rows] for rows in row_slices(*states.shape)]
    called = np.concatenate([np.count_nonzero(block != MISSING, axis=1) for block in blocks])
    present = np.concatenate([np.count_nonzero(block > 0, axis=1) for block in blocks])
    failed = 2 * present <= called
    return failed if failed.all() else failed | (2 * called < np.median(called[~failed]))


def read_genomes(tracks: Sequence[Copies], windows: Windows, sites: Sites | None = None) -> tuple[SiteStates, Sites]:
    """Read cells at the given `sites`, or else at sites that are chosen for them."""
    windows = windows.smoothed_for(tracks[0].read(probe_rows(tracks[0].shape[0])))
    states = [
        np.vstack([windows.states(block) for _, block in progress(track.blocks(), "Reading copy numbers")])
        for track in tracks
    ]
    totals = states[0]
    short_runs = np.concatenate([windows.short_run_fraction(totals[rows]) for rows in row_slices(*totals.shape)])
    if sites is None:
        sites = Sites.of(totals[evenly_spaced(np.arange(len(totals)))], windows, len(tracks))
    return SiteStates(sites.read(states), _empty_cells(totals), short_runs), sites
