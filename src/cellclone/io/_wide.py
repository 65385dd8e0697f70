"""The parser of wide tables, which have cells along one side and bins or genes along the other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique
from numpy.typing import NDArray

from .._data.binned import bin_names
from .._genome.coordinates import chromosomes, genome_order
from .._genome.grids import are_zero_based, first_overlap, to_axis
from .._settings import progress
from ._copykat import is_copykat
from ._formats import GENE, POSITION, refuse_totals
from ._metadata import check_names
from ._names import loci
from ._roles import GC, Roles, Side, assign_roles, refuse_unclear_columns
from ._tables import CHROMOSOME, END, START, Chunk, Table, annotation_frame, column_key, joined


@dataclass(frozen=True)
class Wide:
    """A wide table as cells by features."""

    values: NDArray[np.float32]
    obs: pd.DataFrame
    var: pd.DataFrame


def _with_bed_header(table: Table) -> Table:
    """Name the first three columns of a table without a header, if they hold coordinates."""
    if table.has_header or len(table.names) < 4:
        return table
    start, end = (pd.to_numeric(table.top(column), errors="coerce") for column in (1, 2))
    if not ((end > start).all() and end.max() >= 1000):
        return table
    return replace(table, names=["chromosome", "start", "end", *map(str, range(len(table.names) - 3))])


def _with_joined_header(table: Table) -> Table:
    """Join the three rows of chromosome, start and end that pandas writes above columns with three levels."""
    corner = [table.keys[0], *map(column_key, table.top(0)[:2])]
    levels = zip(corner, (CHROMOSOME, START, END), strict=False)
    if len(table.sample) < 3 or not all(key in map(column_key, spellings) for key, spellings in levels):
        return table
    starts, ends, below = table.sample[:3]
    names = [f"{name}:{start}-{end}" for name, start, end in zip(table.names, starts, ends, strict=True)]
    # A fourth row holds the name of the index, if it has one.
    n_rows = 2 if any(below[1:]) else 3
    return replace(table, names=["", *names[1:]], first_line=table.first_line + n_rows, sample=table.sample[n_rows:])


def _bins_up_to(places: pd.DataFrame) -> pd.DataFrame:
    """Give bins that have only an end, as `start`, the stretch back to the bin before."""
    # CopyKAT's first bin of some chromosomes ends at 0. It keeps its column, as the first base.
    end = places["start"].iloc[genome_order(places.assign(end=0))].clip(lower=1)
    previous = end.groupby(places["chromosome"], observed=True).shift(fill_value=0)
    return places.assign(start=np.minimum(previous + 1, end), end=end)


def _bins_from(places: pd.DataFrame) -> pd.DataFrame:
    """Give bins that have only a start the stretch up to the next, and a chromosome's last the median length."""
    start = places["start"].iloc[genome_order(places.assign(end=0))]
    widths = -start.groupby(places["chromosome"], observed=True).diff(-1)
    widths = widths.fillna(widths.median()).fillna(1).clip(lower=1).astype(np.int64)
    return places.assign(start=start, end=start + widths - 1)


def _placed(
    table: Table, places: pd.DataFrame, lines: NDArray, zero_based: bool | None, *, are_ends: bool = False
) -> pd.DataFrame:
    """Bring coordinates as they were written to the one convention. `are_ends` says what a single position is."""
    if (unplaced := places["start"].isna()).any():
        raise table.error(lines[unplaced.argmax()], "a bin has no coordinates such as chr1:1-500000, as the others do.")
    places = places.assign(chromosome=chromosomes(places["chromosome"].to_numpy()), start=places["start"].astype(int))
    if places["end"].notna().any():
        places["end"] = places["end"].fillna(-1).astype(int)
        places["start"] += int(are_zero_based(places) if zero_based is None else zero_based)
    elif are_ends:
        places = _bins_up_to(places)
    else:
        places["start"] += int(places["start"].min() == 0 if zero_based is None else zero_based)
        places = _bins_from(places)
    if (empty := (places["end"] < places["start"]) | (places["start"] < 1)).any():
        (name,) = bin_names(places[empty].iloc[:1])
        raise table.error(lines[empty.argmax()], f"the bin {name} ends before it starts, or starts before base 1.")
    return places


def _refuse_overlaps(table: Table, places: pd.DataFrame, lines: NDArray) -> None:
    if (pair := first_overlap(to_axis(places, places["chromosome"].cat.categories))) is not None:
        one, other = bin_names(places.iloc[sorted(pair)])
        fault = "is a duplicate of" if one == other else "overlaps"
        where = f"{table.row_word} {lines[min(pair)]}"
        raise table.error(lines[max(pair)], f"the bin {other} {fault} {one} on {where}. Keep one.")


def _unique_names(names: Sequence[str] | NDArray) -> pd.Index:
    return make_index_unique(pd.Index(list(names)))


def _var_from_names(
    table: Table, roles: Roles, names: list[str], lines: NDArray, zero_based: bool | None
) -> pd.DataFrame:
    if not roles.names_are_loci:
        return pd.DataFrame(index=_unique_names(names))
    var = _placed(table, loci(names), lines, zero_based)
    _refuse_overlaps(table, var, lines)
    return var


def _var_from_columns(rows: Chunk, zero_based: bool | None, are_ends: bool) -> tuple[pd.DataFrame, list[int | None]]:
    """Return the coordinates of the rows, and the columns that were used for them."""
    table = rows.table
    chromosome, start = table.require(*CHROMOSOME), table.require(*START, *POSITION)
    end, gene = table.find(*END), table.find(*GENE)
    places = pd.DataFrame({"chromosome": rows.chromosomes(chromosome), "start": rows.positions(start)})
    places["end"] = np.nan if end is None else rows.positions(end)
    var = _placed(table, places, rows.lines, zero_based, are_ends=are_ends)
    if gene is None:
        _refuse_overlaps(table, var, rows.lines)
    else:
        var.index = _unique_names(rows.text(gene))
    return var, [chromosome, start, end, gene]


def _read_values(table: Table, roles: Roles, cure: str) -> tuple[NDArray[np.float32], Chunk]:
    """Return the values, with one row for each of their columns, and the text of the other columns."""
    blocks, texts = [], []
    for chunk in progress(table.chunks(range(len(table.names))), "Reading"):
        blocks.append(chunk.numbers(roles.values, cure).astype(np.float32))
        texts.append(chunk.select(roles.annotations))
    return np.concatenate(blocks, axis=1), joined(texts)


def read_wide(
    table: Table, cells: Side | None = None, zero_based: bool | None = None, annotations: Sequence[str] | None = None
) -> Wide:
    """Read a wide table in either orientation, with coordinates in columns, in names or nowhere.

    With `annotations`, every other column of numbers is taken for values, however unlike the rest it is.
    """
    table = _with_joined_header(_with_bed_header(table))
    roles = assign_roles(table, cells, annotations or ())
    cure = "" if table.dialect is None else " A column that describes the rows belongs in `annotations=`."
    values, rows = _read_values(table, roles, cure)
    header = [table.names[column] if table.has_header else str(place) for place, column in enumerate(roles.values)]
    header_lines = np.full(len(header), table.first_line - 1)
    labels = list(map(str, range(len(rows.lines))) if roles.label is None else rows.text(roles.label))
    for column in (roles.label, table.find(*CHROMOSOME)):
        if column is not None:
            refuse_totals(table, rows.text(column)[-1], rows.lines[-1])
    refuse_totals(table, header[-1], header_lines[-1], "column")
    if roles.cells == "rows":
        check_names(table, labels, rows.lines)
    else:
        check_names(table, header, header_lines)
    if annotations is None:
        refuse_unclear_columns(table, roles, values)

    if roles.cells == "rows":
        obs = annotation_frame(rows, [column for column in roles.annotations if column != roles.label])
        return Wide(values.T, obs.set_axis(labels), _var_from_names(table, roles, header, header_lines, zero_based))
    if table.find(*CHROMOSOME) is None:
        var, used = _var_from_names(table, roles, labels, rows.lines, zero_based), [roles.label]
    else:
        var, used = _var_from_columns(rows, zero_based, is_copykat(table, values))
    notes = annotation_frame(rows, [column for column in roles.annotations if column not in used])
    if (gc := table.find(*GC)) is not None:
        notes["gc"] = notes[table.names[gc]]
    notes = notes.drop(columns=var.columns, errors="ignore").set_axis(var.index)
    return Wide(values, pd.DataFrame(index=header), pd.concat([var, notes], axis=1))
