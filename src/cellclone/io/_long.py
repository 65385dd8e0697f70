"""The parser of long tables, which have a row for each cell and bin or segment."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._data.binned import bin_names
from .._genome.coordinates import chromosomes
from .._genome.grids import POSITION_BITS, are_zero_based, to_axis
from .._settings import progress
from ._formats import refuse_totals
from ._long_rows import LongRows
from ._tables import CHROMOSOME, END, START, Chunk, Table

# A code for each row of a chunk, and the names that the codes stand for.
CodedNames = tuple[NDArray[np.integer], list[str]]


def _stops_short(group: NDArray[np.int32], other: NDArray[np.int32], ends: NDArray, sizes: NDArray) -> bool:
    """Tell whether rows come in groups that are all alike, except that the last lacks its final rows.

    `ends` and `sizes` give the place and the amount that each value of `other` stands for.
    """
    if group[-1] == 0 or (group[1:] < group[:-1]).any():
        return False
    last = np.append(np.flatnonzero(np.diff(group)), len(group) - 1)
    totals = np.diff(np.cumsum(sizes[other])[last], prepend=0)
    others_are_alike = totals[:-1].min() == totals[:-1].max()
    ends_elsewhere = ends[other[last[-1]]] != ends[other[last[-2]]]
    return bool(others_are_alike and ends_elsewhere and totals[-1] < totals[0])


def _check_complete(rows: LongRows, ends_line: bool) -> None:
    """Refuse a table that was cut off, as far as its rows show it."""
    cells = np.arange(len(rows.cells))
    if len(rows.cell) == len(cells) * len(rows.intervals):
        return
    start, end = to_axis(rows.intervals, rows.intervals["chromosome"].cat.categories)
    lengths = end - start + 1
    (place,) = bin_names(rows.intervals.iloc[rows.interval[-1:]])
    stop = f"the file looks truncated: it stops at cell {rows.cells[rows.cell[-1]]!r}, {place}"
    within_a_cell = _stops_short(rows.cell, rows.interval, end, lengths)
    within_a_bin = _stops_short(rows.interval, rows.cell, cells, np.ones_like(cells))
    if within_a_cell or within_a_bin:
        cure = "Copy or export it again, or add the remaining rows with NA as their values."
        raise rows.table.error(rows.line[-1], f"{stop}, although it is complete until there. {cure}")
    covered = np.bincount(rows.cell, lengths[rows.interval])
    if not ends_line and covered[rows.cell[-1]] < covered.max():
        cure = "Copy or export it again, or if it is whole, end it with a line break."
        raise rows.table.error(rows.line[-1], f"{stop}, in mid-line and with rows of that cell missing. {cure}")


def _interval_codes(chromosome: NDArray, start: NDArray, end: NDArray) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return a code for each row's interval, given out in rising order, and the first row of each interval."""
    origin = pd.factorize(chromosome.astype(np.int64) << POSITION_BITS | start)[0]
    codes = pd.factorize(origin << POSITION_BITS | end)[0]
    return codes, _first_rows(codes)


def _first_rows(codes: NDArray[np.integer]) -> NDArray[np.intp]:
    """Return the row at which each code first occurs, for codes that are given out in rising order."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def _recoded(parts: list[NDArray], sizes: list[int], codes: NDArray[np.intp]) -> NDArray[np.int32]:
    """Turn each chunk's own codes into the table's. `codes` has those of each chunk's `sizes` distinct keys in turn."""
    lookups = np.split(codes.astype(np.int32), np.cumsum(sizes)[:-1])
    return np.concatenate([lookup[parts.pop(0)] for lookup in lookups])


def _chunk_intervals(
    chunk: Chunk, places: Sequence[int], gene: int | None, described: dict[str, int], zero_based: bool | None
) -> tuple[NDArray[np.integer], pd.DataFrame]:
    """Return a code for each row's interval or gene, and the table of those."""
    chromosome = chunk.chromosomes(places[0])
    start, end = chunk.positions(places[1]), chunk.positions(places[2])
    is_empty = end <= start if zero_based else end < start
    chunk.refuse(is_empty, [places[2]], "leaves the interval empty. The file may be truncated.")
    codes: NDArray[np.integer]
    if gene is None:
        codes, rows = _interval_codes(chromosome.codes, start, end)
        names = None
    else:
        codes, names = chunk.names(gene)
        rows = _first_rows(codes)
    found = pd.DataFrame({"chromosome": chromosome[rows], "start": start[rows], "end": end[rows]}, index=names)
    for name, column in described.items():
        found[name] = chunk.select([column]).take(rows).numbers([column])[0]
    return codes, found


def read_rows(
    table: Table,
    cell: int | Callable[[Chunk], CodedNames],
    columns: Sequence[int],
    values_of: Callable[[Chunk], dict[str, NDArray]],
    *,
    zero_based: bool | None = None,
    gene: int | None = None,
    per_bin: Sequence[str] = (),
) -> LongRows:
    """Stream a long table into arrays of a few bytes a row.

    Parameters
    ----------
    cell
        The column of cell names, or the function that finds the cells of a chunk.
    columns, values_of
        The columns with values, and the function that reads "X" and any layers from those.
    zero_based
        Whether starts count from 0. By default the coordinates show it.
    gene
        The column that names the intervals of a table that lists only some genes for each cell.
    per_bin
        The names of numeric columns that describe a bin, which are kept if the table has them.
    """
    places = [table.require(*spellings) for spellings in (CHROMOSOME, START, END)]
    described = {name: column for name in per_bin if (column := table.find(name)) is not None}
    wanted = [column for column in (cell, *places, *columns, *described.values(), gene) if isinstance(column, int)]
    lines, cell_codes, cell_names, interval_codes, intervals = [], [], [], [], []
    values: dict[str, list[NDArray]] = defaultdict(list)
    # Each chunk numbers its own cells and intervals. Joining the numbers once keeps the time in step with the rows.
    for chunk in progress(table.chunks(wanted), "Reading"):
        codes, found = _chunk_intervals(chunk, places, gene, described, zero_based)
        interval_codes.append(codes.astype(np.int32))
        intervals.append(found)
        codes, names = chunk.names(cell) if isinstance(cell, int) else cell(chunk)
        cell_codes.append(codes.astype(np.int32))
        cell_names.append(np.array(names, dtype=object))
        lines.append(chunk.lines)
        for name, array in values_of(chunk).items():
            values[name].append(array.astype(np.float32))

    var = pd.concat(intervals, ignore_index=gene is None)
    var["chromosome"] = chromosomes(var["chromosome"].array)
    if gene is None:
        codes, first = _interval_codes(var["chromosome"].array.codes, var["start"].to_numpy(), var["end"].to_numpy())
    else:
        codes = pd.factorize(var.index)[0]
        first = _first_rows(codes)
    interval = _recoded(interval_codes, [len(found) for found in intervals], codes)
    var = var.iloc[first].copy()
    if are_zero_based(var) if zero_based is None else zero_based:
        var["start"] += 1
    codes, cells = pd.factorize(np.concatenate(cell_names))
    cell_of_row = _recoded(cell_codes, [len(names) for names in cell_names], codes)
    joined = {name: np.concatenate(values.pop(name)) for name in list(values)}
    rows = LongRows(table, pd.Index(cells, dtype=object), var, np.concatenate(lines), cell_of_row, interval, joined)
    refuse_totals(table, rows.cells[rows.cell[-1]], rows.line[-1])
    if gene is None:
        _check_complete(rows, chunk.ends_line)
    return rows


def calls(chunk: Chunk, column: int) -> NDArray[np.float64]:
    """Read a column of copy numbers or counts."""
    values = chunk.numbers([column])[0]
    chunk.refuse(values < 0, [column], "is a negative value. Write NA for a missing call.")
    return values
