"""The parser of wide tables, which have cells along one side and bins or genes along the other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique
from numpy.typing import NDArray

from .._data.binned import bin_names
from .._genome.coordinates import chromosomes, genome_order
from .._genome.grids import first_overlap, to_axis
from .._settings import progress
from ._formats import BIN, CELL, GENE, KNOWN, POSITION, SAMPLE, refuse_totals
from ._names import cell_likeness, loci, reach
from ._tables import CHROMOSOME, END, START, Chunk, Table, column_key, counts_upwards, joined, looks_numeric

Side = Literal["rows", "columns"]

_EXTENTS = ("abspos", "abs_start", "abs_end", "mid", "midpoint", "width", "length", "size", "bin_length", "bin_size")
_PROPERTIES = ("gc", "gc_content", "map", "mappability", "strand", "band", "arm")
_CELL_NOTES = ("clone", "clone_id", "cluster", "batch", "ploidy")
_ROW_NUMBERS = ("index", "Unnamed: 0", "row_names", "node_id")
_NOT_VALUES = {column_key(name) for name in (*KNOWN, *_EXTENTS, *_PROPERTIES, *_CELL_NOTES, *_ROW_NUMBERS)}


@dataclass(frozen=True)
class Wide:
    """A wide table as cells by features."""

    values: NDArray[np.float32]
    obs: pd.DataFrame
    var: pd.DataFrame


def check_names(table: Table, names: Sequence[str] | NDArray, lines: NDArray[np.integer]) -> None:
    """Refuse cell names that are missing or repeat."""
    index = pd.Index(names)
    if (index == "").any():
        raise table.error(lines[np.argmax(index == "")], "a cell has no name. Name it, or remove it.")
    if index.has_duplicates:
        second = int(index.duplicated().argmax())
        where = f"line {lines[np.argmax(index == index[second])]}"
        raise table.error(lines[second], f"the cell {index[second]!r} is a duplicate of one on {where}. Keep one.")


def _sample(table: Table, column: int) -> list[str]:
    return [row[column] for row in table.sample]


def _with_bed_header(table: Table) -> Table:
    """Name the first three columns of a table without a header, if they hold coordinates."""
    if table.has_header or len(table.names) < 4:
        return table
    start, end = (pd.to_numeric(_sample(table, column), errors="coerce") for column in (1, 2))
    if not ((end > start).all() and end.max() >= 1000):
        return table
    return replace(table, names=["chromosome", "start", "end", *map(str, range(len(table.names) - 3))])


def _describes_rows(table: Table, column: int) -> bool:
    """Tell a column of names or notes from a column of values."""
    if table.keys[column] in _NOT_VALUES:
        return True
    if not table.names[column] and table.has_header and (column == 0 or not any(_sample(table, column))):
        return True
    if column == 0 and counts_upwards(_sample(table, 0)):
        return True
    numbers = [looks_numeric(row[column]) for row in table.sample[:20] if row[column]]
    return bool(numbers) and not any(numbers) and (column == 0 or table.has_header)


def _name_column(table: Table, describing: list[int], known: Sequence[str]) -> int | None:
    """Choose the column that names the rows: by its header, or else the first that is text, or else the first."""
    if (column := table.find(*known)) is not None:
        return column
    filled = [column for column in describing if any(_sample(table, column))]
    texts = (column for column in filled if not looks_numeric(table.sample[0][column]))
    return next(texts, next(iter(filled), None))


def _cells_side(table: Table, header: list[str], labels: list[str]) -> Side:
    """Decide where the cells are in a table without coordinates."""
    if table.find(*CELL, *SAMPLE) is not None:
        return "rows"
    if table.find(*GENE, *BIN) is not None:
        return "columns"
    evidence = cell_likeness(labels) - cell_likeness(header)
    if evidence == 0 and any(header) and not counts_upwards([name.lstrip("VX") for name in header], 1):
        raise ValueError(
            f"{table.path} has no coordinates, and its names do not show where the cells are: the columns are "
            f"{header[:3]} and the rows are {labels[:3] or 'unnamed'}. Pass `cells='rows'` or `cells='columns'`."
        )
    return "rows" if evidence >= 0 else "columns"


def _ends_from_neighbours(places: pd.DataFrame, are_ends: bool) -> pd.DataFrame:
    """Give bins that have one position each the whole stretch up to the next, or back to the one before."""
    position = places["start"].iloc[genome_order(places.assign(end=0))]
    by_chromosome = position.groupby(places["chromosome"], observed=True)
    if are_ends:
        return places.assign(start=np.minimum(by_chromosome.shift(fill_value=0) + 1, position), end=position)
    position, widths = position + int(position.min() == 0), -by_chromosome.diff(-1)
    widths = widths.fillna(widths.median()).fillna(1).clip(lower=1).astype(np.int64)
    return places.assign(start=position, end=position + widths - 1)


def _are_zero_based(places: pd.DataFrame) -> bool:
    start, end = to_axis(places, places["chromosome"].cat.categories)
    return bool(places["start"].min() == 0 or np.isin(start, end[end > start]).sum() > np.isin(start, end + 1).sum())


def _placed(
    table: Table, places: pd.DataFrame, lines: NDArray, zero_based: bool | None, genes: bool, are_ends: bool = False
) -> pd.DataFrame:
    """Bring coordinates as they were written to the one convention, and refuse bins that clash."""
    if (unplaced := places["start"].isna()).any():
        raise table.error(lines[unplaced.argmax()], "a bin has no coordinates such as chr1:1-500000, as the others do.")
    places = places.assign(chromosome=chromosomes(places["chromosome"].to_numpy()), start=places["start"].astype(int))
    if places["end"].isna().all():
        places = _ends_from_neighbours(places, are_ends)
    else:
        places["end"] = places["end"].fillna(-1).astype(int)
        places["start"] += int(_are_zero_based(places) if zero_based is None else zero_based)
    if (empty := (places["end"] < places["start"]) | (places["start"] < 1)).any():
        (name,) = bin_names(places[empty].iloc[:1])
        raise table.error(lines[empty.argmax()], f"the bin {name} ends before it starts, or starts before base 1.")
    if not genes and (pair := first_overlap(to_axis(places, places["chromosome"].cat.categories))) is not None:
        one, other = bin_names(places.iloc[sorted(pair)])
        fault = "is a duplicate of" if one == other else "overlaps"
        raise table.error(lines[max(pair)], f"the bin {other} {fault} {one} on line {lines[min(pair)]}. Keep one.")
    return places


def _read_values(table: Table, columns: list[int], describing: list[int]) -> tuple[NDArray[np.float32], Chunk]:
    """Return the values, with one row for each of the table's `columns`, and the text of the other columns."""
    if not columns:
        raise ValueError(
            f"{table.path} has no column of numbers, so no copy numbers. Its columns are {table.names[:9]}."
        )
    blocks, texts = [], []
    for chunk in progress(table.chunks(), "Reading"):
        blocks.append(chunk.numbers(columns).astype(np.float32))
        texts.append(chunk.select(describing))
    return np.concatenate(blocks, axis=1), joined(texts)


def _split_columns(table: Table) -> tuple[list[int], list[int]]:
    """Return the columns of values, and those that describe the rows."""
    is_bin = loci(table.names)["start"].notna().to_numpy()
    names_cells = table.find(*CELL, *SAMPLE) is not None
    if reach(table.names[:200]) or (is_bin.any() and (names_cells or is_bin.sum() == len(is_bin) - 1)):
        # Columns beside the bins describe the cells. One in their midst is a mistyped bin.
        first, last = np.flatnonzero(is_bin)[[0, -1]]
        is_value = np.isin(np.arange(len(is_bin)), range(first, last + 1))
    else:
        is_value = np.array([not _describes_rows(table, column) for column in range(len(is_bin))])
    if not table.has_header and not any(_sample(table, -1)):
        is_value[-1] = False
    return np.flatnonzero(is_value).tolist(), np.flatnonzero(~is_value).tolist()


def read_wide(table: Table, cells: Side | None = None, zero_based: bool | None = None) -> Wide:
    """Read a wide table in either orientation, with coordinates in columns, in names or nowhere."""
    if cells not in (None, "rows", "columns"):
        raise ValueError(f"`cells` must be 'rows' or 'columns', not {cells!r}.")
    table = _with_bed_header(table)
    columns, describing = _split_columns(table)
    values, rows = _read_values(table, columns, describing)
    header = [table.names[column] for column in columns]
    header_lines = np.full(len(header), table.first_line - 1)
    label = _name_column(table, describing, (*CELL, *SAMPLE, *GENE, *BIN))
    labels = [] if label is None else list(rows.text(label))
    refuse_totals(table, labels[-1] if labels else "", rows.lines[-1])
    refuse_totals(table, header[-1], header_lines[-1], "column")
    has_columns = table.find(*CHROMOSOME) is not None
    row_reach, header_reach = np.inf if has_columns else reach(labels[:200]), reach(header[:200])
    found: Side | None = None if not row_reach + header_reach else "columns" if row_reach > header_reach else "rows"
    if cells is not None and has_columns and cells != found:
        raise ValueError(f"The rows of {table.path} have coordinates, so they are not cells. Leave `cells` out.")
    cells = cells or found or _cells_side(table, header[:200], labels[:200])
    header = header if table.has_header else list(map(str, range(len(header))))
    labels = labels or list(map(str, range(len(rows.lines))))

    if cells == "rows":
        check_names(table, labels, rows.lines)
        obs = rows.frame([column for column in describing if column != label]).set_axis(labels)
        var = _placed(table, loci(header), header_lines, zero_based, False) if header_reach else _named(header)
        return Wide(values.T, obs, var)
    check_names(table, header, header_lines)
    if has_columns:
        var = _var_from_columns(rows, describing, zero_based, bool((values < 0).any()))
    else:
        var = _placed(table, loci(labels), rows.lines, zero_based, False) if row_reach else _named(labels)
    return Wide(values, pd.DataFrame(index=header), var)


def _named(names: Sequence[str] | NDArray) -> pd.DataFrame:
    return pd.DataFrame(index=make_index_unique(pd.Index(list(names))))


def _var_from_columns(rows: Chunk, describing: list[int], zero_based: bool | None, logged: bool) -> pd.DataFrame:
    table = rows.table
    chromosome, start = table.require(*CHROMOSOME), table.require(*START, *POSITION)
    end, gene = table.find(*END), table.find(*GENE)
    places = pd.DataFrame({"chromosome": rows.chromosomes(chromosome), "start": rows.positions(start)})
    places["end"] = np.nan if end is None else rows.positions(end)
    # CopyKAT writes logarithms, and takes `chrompos` as the end of a bin. CopyKit's pipeline takes it as the start.
    are_ends = logged and table.find("chrompos") is not None
    var = _placed(table, places, rows.lines, zero_based, gene is not None, are_ends)
    notes = rows.frame([column for column in describing if column not in (chromosome, start, end, gene)])
    var = var.join(notes.drop(columns=var.columns, errors="ignore"))
    return var if gene is None else var.set_axis(_named(rows.text(gene)).index)
