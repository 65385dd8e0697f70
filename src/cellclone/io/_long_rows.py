"""The rows of a long table, and the matrices that they fill."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from natsort import natsorted
from numpy.typing import NDArray

from .._arrays.labels import members
from .._data.binned import bin_names, check_memory, compact
from .._data.options import check_count
from .._genome.grids import common_pieces, even_bins, first_overlap, from_axis, resample, to_axis
from .._settings import progress
from ._tables import Table, name_keys

Matrices = dict[str, NDArray]


@dataclass(frozen=True)
class LongRows:
    """The rows of a long table, each with its line, its values, and its number in `cells` and in `intervals`."""

    table: Table
    cells: pd.Index
    intervals: pd.DataFrame
    line: NDArray[np.uint32]
    cell: NDArray[np.int32]
    interval: NDArray[np.int32]
    values: Matrices

    def only(self, kept: NDArray[np.bool_]) -> "LongRows":
        """Keep the rows of the cells for which `kept` is true."""
        if not kept.any():
            raise ValueError(f"{self.table.source} holds no cells, only tree nodes or artificial samples.")
        rows = kept[self.cell]
        interval, used = pd.factorize(self.interval[rows])
        return replace(
            self,
            cells=self.cells[kept],
            intervals=self.intervals.iloc[used],
            line=self.line[rows],
            cell=(np.cumsum(kept, dtype=np.int32) - 1)[self.cell[rows]],
            interval=interval.astype(np.int32),
            values={name: values[rows] for name, values in self.values.items()},
        )

    def on_grid(self, bin_size: int | None = None) -> tuple[Matrices, pd.DataFrame, pd.DataFrame]:
        """Return matrices, `obs` and `var`. Segments that differ between cells are cut at all of their ends."""
        check_count("bin_size", bin_size)
        names = self.intervals["chromosome"].cat.categories
        start, end = to_axis(self.intervals, names)
        if bin_size is None and first_overlap((start, end)) is None:
            return self.as_matrices()
        pieces = common_pieces((start, end))
        first = np.searchsorted(pieces[0], start)[self.interval]
        last = np.searchsorted(pieces[1], end)[self.interval]
        # With the cells laid end to end, one search finds an overlap within any of them.
        offset = self.cell.astype(np.int64) * len(pieces[0])
        if (pair := first_overlap((offset + first, offset + last))) is not None:
            raise self._clash(np.array(pair))
        if bin_size is None:
            return *self._on_pieces(first, last, len(pieces[0])), from_axis(pieces, names)
        grid = even_bins(pieces, bin_size)
        obs, place = self._sorted_cells(len(grid[0]))
        matrices = {name: np.empty((len(obs), len(grid[0])), np.float32) for name in self.values}
        for cell, rows in enumerate(progress(members(self.cell), "Binning")):
            segments = start[self.interval[rows]], end[self.interval[rows]]
            for name, matrix in matrices.items():
                matrix[place[cell]] = resample(segments, self.values[name][rows], grid, "median")
        return matrices, obs, from_axis(grid, names)

    def _on_pieces(self, first: NDArray, last: NDArray, n_pieces: int) -> tuple[Matrices, pd.DataFrame]:
        """Write each row's values over its pieces of the genome, from `first` to `last`."""
        obs, place = self._sorted_cells(n_pieces)
        is_complete = np.sum(last - first + 1) == len(obs) * n_pieces
        shape = len(obs), n_pieces
        matrices = {}
        for name, values in self.values.items():
            # The matrix can be far larger than the file, so it is written once, in its final type.
            values = compact(values[:, None])[:, 0] if is_complete else values
            matrix = np.empty(shape, values.dtype) if is_complete else np.full(shape, np.nan, values.dtype)
            for cell, rows in enumerate(members(self.cell)):
                profile = matrix[place[cell]]
                for start, stop, value in zip(
                    first[rows].tolist(), (last[rows] + 1).tolist(), values[rows], strict=True
                ):
                    profile[start:stop] = value
            matrices[name] = matrix
        return matrices, obs

    def as_matrices(self, absent: float = np.nan) -> tuple[Matrices, pd.DataFrame, pd.DataFrame]:
        """Return matrices with a column for each interval, `obs` and `var`. Entries without a row are `absent`."""
        obs, place = self._sorted_cells(len(self.intervals))
        matrices = {name: np.full((len(obs), len(self.intervals)), absent, np.float32) for name in self.values}
        entries = place[self.cell]
        entries *= len(self.intervals)
        entries += self.interval
        seen = np.zeros(matrices["X"].size, bool)
        seen[entries] = True
        if np.count_nonzero(seen) < len(entries):
            ordered = np.sort(entries)
            raise self._clash(np.flatnonzero(entries == ordered[np.argmax(ordered[1:] == ordered[:-1])])[:2])
        if len(entries) < len(seen) and np.isnan(absent):
            self._refuse_misspelt_cells()
            absence = f"has no row for {len(seen) - len(entries):,} of its {len(seen):,} cells by bins"
            warnings.warn(f"{self.table.source} {absence}, so these are missing values (NaN).", stacklevel=4)
        for name, matrix in matrices.items():
            matrix.reshape(-1)[entries] = self.values[name]
        return matrices, obs, self.intervals

    def _sorted_cells(self, n_bins: int) -> tuple[pd.DataFrame, NDArray[np.intp]]:
        """Return `obs` and each cell's row in it, if the matrices would fit. The order of the file has no effect."""
        check_memory(len(self.cells), n_bins, len(self.values), "Read it onto coarser bins with `bin_size=`.")
        obs = pd.DataFrame(index=natsorted(sorted(self.cells)))
        return obs, obs.index.get_indexer(self.cells)

    def _refuse_misspelt_cells(self) -> None:
        """Refuse names that differ only in their typing, if together they have the rows of one cell."""
        spelling = name_keys(self.cells)
        sizes = pd.Series(np.bincount(self.cell), spelling)
        split = spelling.duplicated(keep=False) & (sizes.groupby(level=0).transform("sum") <= len(self.intervals))
        if split.any():
            cells = np.flatnonzero(spelling == spelling[split.argmax()])
            rarer = cells[sizes.iloc[cells].argmin()]
            problem = f"the names {list(self.cells[cells])} seem to be one cell. Spell it in one way."
            raise self.table.error(self.line[np.argmax(self.cell == rarer)], problem)

    def _clash(self, rows: NDArray[np.intp]) -> ValueError:
        rows = np.sort(rows)
        earlier, later = bin_names(self.intervals.iloc[self.interval[rows]])
        fault = f"a duplicate row for {later}" if earlier == later else f"a segment {later} that overlaps {earlier}"
        where = f"{self.table.row_word} {self.line[rows[0]]}"
        return self.table.error(
            self.line[rows[1]],
            f"cell {self.cells[self.cell[rows[0]]]!r} has {fault}; the other is on {where}. "
            "Keep one call for each place, and give the cells of different samples different names.",
        )
