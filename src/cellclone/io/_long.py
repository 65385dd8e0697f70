"""The parser of long tables, which have a row for each cell and bin or segment."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from natsort import natsorted
from numpy.typing import NDArray

from .._data.binned import bin_names, check_memory
from .._data.options import check_count
from .._genome.coordinates import chromosomes
from .._genome.grids import POSITION_BITS, common_pieces, even_bins, first_overlap, from_axis, resample, to_axis
from .._settings import progress
from ._formats import refuse_totals
from ._tables import CHROMOSOME, END, START, Chunk, Table

Matrices = dict[str, NDArray[np.float32]]


class _Register:
    """Numbers keys in the order in which they first occur, across chunks."""

    def __init__(self, dtype: type) -> None:
        self.keys = pd.Index([], dtype=dtype)

    def number(self, keys: NDArray) -> NDArray[np.intp]:
        numbers = self.keys.get_indexer(keys)
        if (new := numbers < 0).any():
            codes, distinct = pd.factorize(keys[new])
            numbers[new] = len(self.keys) + codes
            self.keys = pd.Index(np.concatenate([self.keys, distinct]), dtype=self.keys.dtype)
        return numbers

    def number_names(self, chunk: Chunk, column: int) -> NDArray[np.intp]:
        codes, texts = chunk.labels(column)
        if "" in texts:
            raise chunk.error(np.argmax(codes == texts.index("")), column, "is not allowed. The file may be truncated.")
        return self.number(np.array(texts, dtype=object))[codes]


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
            raise ValueError(f"{self.table.path} holds no cells, only tree nodes or artificial samples.")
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
        grid = common_pieces((start, end)) if bin_size is None else even_bins((start, end), bin_size)
        matrices, obs, place = self._allocate(len(grid[0]), np.nan)
        by_cell = np.split(np.argsort(self.cell, kind="stable"), np.cumsum(np.bincount(self.cell))[:-1])
        for cell, rows in enumerate(progress(by_cell, "Binning")):
            segments = start[self.interval[rows]], end[self.interval[rows]]
            if (pair := first_overlap(segments)) is not None:
                raise self._clash(rows[list(pair)])
            for name, matrix in matrices.items():
                matrix[place[cell]] = resample(segments, self.values[name][rows], grid, "median")
        return matrices, obs, from_axis(grid, names)

    def as_matrices(self, absent: float = np.nan) -> tuple[Matrices, pd.DataFrame, pd.DataFrame]:
        """Return matrices with a column for each interval, `obs` and `var`. Entries without a row are `absent`."""
        matrices, obs, place = self._allocate(len(self.intervals), absent)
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
            warnings.warn(f"{self.table.path} {absence}, so these are missing values (NaN).", stacklevel=4)
        for name, matrix in matrices.items():
            matrix.reshape(-1)[entries] = self.values[name]
        return matrices, obs, self.intervals

    def _allocate(self, n_bins: int, fill: float) -> tuple[Matrices, pd.DataFrame, NDArray[np.intp]]:
        """Return blank matrices, their `obs`, and each cell's row: by name, so the order of the file has no effect."""
        check_memory(len(self.cells), n_bins, len(self.values), "Read it onto coarser bins with `bin_size=`.")
        obs = pd.DataFrame(index=natsorted(sorted(self.cells)))
        matrices = {name: np.full((len(obs), n_bins), fill, np.float32) for name in self.values}
        return matrices, obs, obs.index.get_indexer(self.cells)

    def _refuse_misspelt_cells(self) -> None:
        """Refuse names that differ only in case or a full stop, if together they have the rows of one cell."""
        spelling = self.cells.str.normalize("NFKC").str.casefold().str.rstrip(".")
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
        return self.table.error(
            self.line[rows[1]],
            f"cell {self.cells[self.cell[rows[0]]]!r} has {fault}; the other is on line {self.line[rows[0]]}. "
            "Keep one call for each place, and give the cells of different samples different names.",
        )


def _stops_short(group: NDArray[np.int32], other: NDArray[np.int32], ends: NDArray, sizes: NDArray) -> bool:
    """Tell whether rows come in groups that are all alike, except that the last lacks its final rows.

    `ends` and `sizes` give the place and the amount that each value of `other` stands for.
    """
    if group[-1] == 0 or (group[1:] < group[:-1]).any():
        return False
    last = np.append(np.flatnonzero(np.diff(group)), len(group) - 1)
    totals = np.diff(np.cumsum(sizes[other])[last], prepend=0)
    return bool(ends[other[last[-1]]] != ends[other[last[-2]]] and totals[-1] < totals[:-1].min() == totals.max())


def _check_complete(rows: LongRows, ends_line: bool) -> None:
    """Refuse a table that was cut off, as far as its rows show it."""
    cells = np.arange(len(rows.cells))
    if len(rows.cell) == len(cells) * len(rows.intervals):
        return
    start, end = to_axis(rows.intervals, rows.intervals["chromosome"].cat.categories)
    lengths, (place,) = end - start + 1, bin_names(rows.intervals.iloc[rows.interval[-1:]])
    stop = f"the file looks truncated: it stops at cell {rows.cells[rows.cell[-1]]!r}, {place}"
    by_cell, by_bin = (rows.cell, rows.interval, end, lengths), (rows.interval, rows.cell, cells, np.ones_like(cells))
    if _stops_short(*by_cell) or _stops_short(*by_bin):
        cure = "Copy or export it again, or add the remaining rows with NA as their values."
        raise rows.table.error(rows.line[-1], f"{stop}, although it is complete until there. {cure}")
    if not ends_line and (covered := np.bincount(rows.cell, lengths[rows.interval]))[rows.cell[-1]] < covered.max():
        cure = "Copy or export it again, or if it is whole, end it with a line break."
        raise rows.table.error(rows.line[-1], f"{stop}, in mid-line and with rows of that cell missing. {cure}")


def _joined(parts: dict[str, list[NDArray]]) -> dict[str, NDArray]:
    """Concatenate each list, and free it before the next."""
    return {name: np.concatenate(parts.pop(name)) for name in list(parts)}


def read_rows(
    table: Table,
    cell: int,
    columns: Sequence[int],
    values_of: Callable[[Chunk], dict[str, NDArray]],
    *,
    zero_based: bool = False,
    gene: int | None = None,
    per_bin: Sequence[str] = (),
) -> LongRows:
    """Stream a long table into arrays of a few bytes a row.

    Parameters
    ----------
    cell, columns, values_of
        The column of cell names, the columns with values, and the function that reads "X" and any layers from those.
    zero_based
        Whether starts count from 0. A start of 0 shows that they do.
    gene
        The column that names the intervals of a table that lists only some genes for each cell.
    per_bin
        The names of numeric columns that describe a bin, which are kept if the table has them.
    """
    chromosome, start, end = (table.require(*spellings) for spellings in (CHROMOSOME, START, END))
    described = {name: column for name in per_bin if (column := table.find(name)) is not None}
    wanted = [cell, chromosome, start, end, *columns, *described.values(), *([] if gene is None else [gene])]
    cells, contigs, origins = _Register(object), _Register(object), _Register(np.int64)
    intervals = _Register(np.int64 if gene is None else object)
    keys: dict[str, list[NDArray]] = defaultdict(list)
    values: dict[str, list[NDArray]] = defaultdict(list)
    found: list[pd.DataFrame] = []
    for chunk in progress(table.chunks(wanted), "Reading"):
        names = chunk.chromosomes(chromosome)
        contig = contigs.number(names.categories.to_numpy(object))[names.codes]
        first, last = chunk.positions(start), chunk.positions(end)
        if (backwards := last < first + zero_based).any():
            raise chunk.error(backwards.argmax(), end, "leaves the interval empty. The file may be truncated.")
        n_known = len(intervals.keys)
        if gene is None:
            interval = intervals.number(origins.number(contig << POSITION_BITS | first) << POSITION_BITS | last)
        else:
            interval = intervals.number_names(chunk, gene)
        if len(intervals.keys) > n_known:
            new = np.unique(interval, return_index=True)[1][n_known - len(intervals.keys) :]
            places = {"chromosome": contig[new], "start": first[new], "end": last[new]}
            found.append(pd.DataFrame(places | {name: chunk.numbers([at])[0, new] for name, at in described.items()}))
        keys["line"].append(chunk.lines)
        keys["cell"].append(cells.number_names(chunk, cell).astype(np.int32))
        keys["interval"].append(interval.astype(np.int32))
        for name, array in values_of(chunk).items():
            values[name].append(array.astype(np.float32))
    var = pd.concat(found, ignore_index=True)
    var["chromosome"] = chromosomes(contigs.keys.to_numpy())[var["chromosome"].to_numpy()]
    var["start"] += int(zero_based or var["start"].min() == 0)
    if gene is not None:
        var.index = list(intervals.keys)
    rows = LongRows(table, cells.keys, var, **_joined(keys), values=_joined(values))
    refuse_totals(table, rows.cells[rows.cell[-1]], rows.line[-1])
    if gene is None:
        _check_complete(rows, chunk.ends_line)
    return rows


def calls(chunk: Chunk, column: int) -> NDArray[np.float64]:
    """Read a column of copy numbers or counts."""
    values = chunk.numbers([column])[0]
    if (values < 0).any():
        raise chunk.error(np.argmax(values < 0), column, "is a negative value. Write NA for a missing call.")
    return values
