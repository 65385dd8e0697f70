"""Decide where the cells of a wide table are, and which of its columns hold values."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from .._data.options import check_choice
from .._data.scales import LARGEST_CENTRAL_RATIO, LARGEST_PLOIDY
from ._formats import BIN, CELL, GENE, KNOWN, SAMPLE
from ._names import BARCODE, cell_likeness, largest_position, loci
from ._tables import CHROMOSOME, MISSING, Table, column_key, counts_upwards, is_number

Side = Literal["rows", "columns"]

GC = ("gc", "gc_content")
_ROW_NUMBERS = ("id", "index", "Unnamed: 0", "row_names", "node_id")
_OF_CELLS = (*CELL, *SAMPLE, *_ROW_NUMBERS, "clone", "clone_id", "cluster", "batch", "ploidy")
_EXTENTS = ("abspos", "abs_start", "abs_end", "mid", "midpoint", "width", "length", "size", "bin_length", "bin_size")
_OF_BINS = (*KNOWN, *_EXTENTS, *GC, "map", "mappability", "strand", "band", "arm")
# GC and arm are genes too, so the names that describe bins count only where the rows are bins.
_ANNOTATION_KEYS = {
    "rows": {column_key(name) for name in _OF_CELLS},
    "columns": {column_key(name) for name in (*_OF_CELLS, *_OF_BINS)},
}
_STATISTIC = re.compile(
    r"^n(um)?_|(^|[\W_])(gc|reads?|counts?|total|depth|coverage|mean|median|frac|pct|score|quality|weight)($|[\W_])"
)
# A side of the table is judged by this many of its names.
_JUDGED_NAMES = 200


@dataclass(frozen=True)
class Roles:
    """The columns of a wide table. `label`, which names the rows, is one of the `annotations`."""

    cells: Side
    values: list[int]
    annotations: list[int]
    label: int | None
    names_are_loci: bool


def _is_text(table: Table, column: int) -> bool:
    if column > 0 and not table.has_header:
        return False
    given = [field for field in table.top(column) if field not in MISSING]
    return bool(given) and not any(map(is_number, given))


def _is_margin(table: Table, column: int) -> bool:
    """Tell whether a column numbers the rows, or is only the result of a separator at the end of each line."""
    unnamed = not table.names[column]
    if column == 0:
        return (unnamed and table.has_header) or counts_upwards(table.top(0))
    return unnamed and not any(table.top(column)) and (table.has_header or column == len(table.names) - 1)


def _label_column(table: Table, texts: list[int], others: list[int]) -> int | None:
    """Choose the column that names the rows: by its header, or else the first of text, or else a margin."""
    if (column := table.find(*CELL, *SAMPLE, *GENE, *BIN)) is not None:
        return column
    return next((column for column in (*texts, *others) if any(table.top(column))), None)


def _side_by_names(table: Table, header: list[str], labels: list[str]) -> Side:
    """Decide where the cells are in a table without coordinates."""
    if table.find(*CELL, *SAMPLE) is not None:
        return "rows"
    if table.find(*GENE, *BIN) is not None:
        return "columns"
    evidence = cell_likeness(labels) - cell_likeness(header)
    if evidence == 0 and any(header) and not counts_upwards([name.lstrip("VX") for name in header], 1):
        raise ValueError(
            f"{table.source} has no coordinates, and its names do not show where the cells are: the columns are "
            f"{header[:3]} and the rows are {labels[:3] or 'unnamed'}. Pass `cells='rows'` or `cells='columns'`."
        )
    return "rows" if evidence >= 0 else "columns"


def _cells_side(table: Table, cells: Side | None, header: list[str], labels: list[str]) -> tuple[Side, bool]:
    """Return the side of the cells, and whether the names along the other side are loci."""
    if table.find(*CHROMOSOME) is not None:
        if cells == "rows":
            raise ValueError(f"The rows of {table.source} have coordinates, so they are not cells. Leave `cells` out.")
        return "columns", False
    # Cells may be named as in "1_2_3", but bins reach further.
    in_header, in_labels = largest_position(header), largest_position(labels)
    if table.find(*CELL, *SAMPLE) is not None and loci(header, any_contig=False)["end"].notna().any():
        in_header = np.inf
    if cells is None and (in_header or in_labels):
        cells = "columns" if in_labels > in_header else "rows"
    cells = cells or _side_by_names(table, header, labels)
    return cells, bool(in_header if cells == "rows" else in_labels)


def assign_roles(table: Table, cells: Side | None, annotations: Sequence[str]) -> Roles:
    """Sort the columns by their names and first fields. `annotations` are those that the user named."""
    check_choice("cells", cells, [None, "rows", "columns"])
    columns = range(len(table.names))
    named = {table.names.index(name) if name in table.names else table.require(name) for name in annotations}
    texts = [column for column in columns if _is_text(table, column)]
    margins = [column for column in columns if _is_margin(table, column)]
    margins += [column for column in columns if table.keys[column] in map(column_key, _ROW_NUMBERS)]
    label = _label_column(table, [column for column in texts if column not in named], margins)
    aside = {*named, *texts, *margins, label}

    unknown = [
        column for column in columns if column not in aside and table.keys[column] not in _ANNOTATION_KEYS["rows"]
    ]
    if not unknown:
        raise ValueError(
            f"{table.source} has no column of numbers. Its columns are {table.names[:9]}.{table.advice('sep')}"
        )
    header = [table.names[column] for column in unknown[:_JUDGED_NAMES]]
    cells, names_are_loci = _cells_side(table, cells, header, [] if label is None else table.top(label))
    if cells == "rows" and names_are_loci:
        # Columns beside the bins describe the cells. One in their midst is a mistyped bin.
        first, last = np.flatnonzero(loci(table.names)["start"].notna())[[0, -1]]
        values = [column for column in range(first, last + 1) if column not in named]
        if label is None and first > 0 and 0 in unknown:
            label = 0
    else:
        values = [column for column in unknown if table.keys[column] not in _ANNOTATION_KEYS[cells]]
    if not values:
        raise ValueError(f"{table.source} has no column of numbers besides {table.names[:9]}, so no copy numbers.")
    return Roles(cells, values, sorted(set(columns) - set(values)), label, names_are_loci)


def _unlike_cells(names: list[str], values: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Mark the columns that differ from the other cells in the form of their name, or in that and their values."""
    forms = [re.sub(rf"\d+|{BARCODE}", "#", name) for name in names]
    is_word = np.array(["#" not in form for form in forms])
    n_of_form = Counter(forms)
    is_unique = np.array([n_of_form[form] == 1 for form in forms])
    if not is_unique.any():
        return is_unique
    probe = np.nan_to_num(values[:, :: 1 + values.shape[1] // 500])
    medians = np.median(probe, axis=1)
    lower, upper = np.quantile(medians, 0.5, method="lower"), np.quantile(medians, 0.5, method="higher")
    is_total = medians > np.maximum(LARGEST_PLOIDY, 10 * lower)
    within_unit = (probe.min(axis=1) >= 0) & (probe.max(axis=1) <= 1)
    is_fraction = within_unit & (probe != np.rint(probe)).any(axis=1)
    is_flag = within_unit & (probe.shape[1] >= 20) & (medians < probe.max(axis=1))
    is_out_of_range = is_total | ((is_fraction | is_flag) & (upper >= LARGEST_CENTRAL_RATIO))
    return (is_word & (is_word.mean() < 0.5)) | (is_unique & is_out_of_range)


def refuse_unclear_columns(table: Table, roles: Roles, values: NDArray[np.float32]) -> None:
    """Refuse columns of numbers that may describe the rows. `values` has a row for each of `roles.values`."""
    if not table.has_header or (roles.cells == "rows" and roles.names_are_loci):
        return
    names = [table.names[column] for column in roles.values]
    # Gene symbols are in capitals, or start with one.
    spelt = [name.lower() for name in names] if roles.cells == "columns" else names
    is_statistic = np.array([_STATISTIC.search(name) is not None for name in spelt])
    unclear = is_statistic & (is_statistic.mean() <= 0.5)
    if roles.cells == "columns":
        unclear |= _unlike_cells(names, values)
    if unclear.any():
        found = [name for name, is_unclear in zip(names, unclear, strict=True) if is_unclear]
        kind = "cells" if roles.cells == "columns" else "bins or genes"
        raise ValueError(
            f"{table.source}: the columns {found[:20]} are unlike the others, and may not be {kind}. "
            f"Name those that describe the rows with `annotations=`, or pass an empty list if all are {kind}."
        )
