"""Find the separator and the header of a text table from its first lines."""

import csv
import os
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from statistics import median_high, mode

from ..._genome.gene_names import column_key
from .spellings import MISSING, counts_upwards, is_number
from .table import LONGEST_LINE, Dialect, TextTable, is_filler, text_lines

StrPath = str | os.PathLike[str]

_MOST_HEAD_LINES = 200
_FEWEST_HEAD_LINES = 10
_HEAD_CHARACTERS = 2**20
# A row is judged by this many of its fields.
_HEAD_FIELDS = 100


def _head(path: Path, skiprows: int) -> dict[int, str]:
    """Return the first lines that are not empty, by their number."""
    lines: dict[int, str] = {}
    size = 0
    for number, line in text_lines(path):
        if number > skiprows and line.strip(' \t,;"'):
            lines[number] = line
            size += len(line)
        if len(lines) == _MOST_HEAD_LINES or (len(lines) >= _FEWEST_HEAD_LINES and size > _HEAD_CHARACTERS):
            break
    if not lines:
        below = f" below line {skiprows}" if skiprows else ""
        raise ValueError(f"{path} is empty{below}. Export it again.")
    return lines


def _split(lines: Iterable[str], separator: str) -> list[list[str]]:
    # One field of a Loupe export lists every barcode, which is past the module's own limit.
    limit = csv.field_size_limit(LONGEST_LINE)
    try:
        # Each line has its own reader, so that an unclosed quotation mark ends with its line.
        rows = [next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True)) for line in lines]
    finally:
        csv.field_size_limit(limit)
    return [[field.strip() for field in row] for row in rows]


def _separator(lines: list[str]) -> str:
    """Choose the one of tab, semicolon and comma that cuts the most lines alike, or else the space."""
    agreement = {}
    for mark in "\t;,":
        widths = [len(row) for row in _split(lines, mark)]
        # A mark that occurs in the titles alone does not count.
        if max(widths[-2:]) > 1:
            agreement[mark] = max(Counter(width for width in widths if width > 1).values())
    return max(agreement, key=agreement.__getitem__, default=" ")


def _n_filled(row: list[str]) -> int:
    return sum(field != "" for field in row[:_HEAD_FIELDS])


def _n_numbers(row: list[str]) -> int:
    return sum(is_number(field) or field in MISSING[1:] for field in row[:_HEAD_FIELDS])


def _is_header_of_numbers(row: list[str], last: list[str]) -> bool:
    """Tell whether a row of numbers counts upwards, or has nothing above the names of the rows."""
    numbers = [field for field in row[:_HEAD_FIELDS] if field]
    if not row[0] and last[0]:
        return len(set(numbers)) == len(numbers)
    return counts_upwards(numbers) or (len(row) == len(last) - 1 and not is_number(last[0]))


def _top_line(rows: dict[int, list[str]], known: set[str]) -> tuple[int, bool]:
    """Return the line on which the table starts, below any titles, and whether that line is a header.

    The header is the first line that names a known column, or else the last line of text above the numbers. A line
    that fills no more than half of the columns is a title.
    """
    last = rows[max(rows)]
    usual_filled = median_high(map(_n_filled, rows.values()))
    usual_numbers = median_high(map(_n_numbers, rows.values()))
    above: list[int] = []
    for line, row in rows.items():
        # A header may have a blank, or nothing, above the names of the rows.
        has_corner = not row[0] or len(row) == len(last) - 1
        if 2 * (_n_filled(row) + has_corner) <= usual_filled:
            continue
        is_data = 2 * _n_numbers(row) > usual_numbers
        names_known = any(column_key(field) in known for field in row[:_HEAD_FIELDS] + row[-_HEAD_FIELDS:])
        if names_known and len(row) >= len(last) and not (is_data and above):
            return line, True
        if is_data and _is_header_of_numbers(row, last):
            return line, True
        if is_data and above:
            return above[-1 if usual_numbers else 0], True
        if is_data:
            # Rows above this one may have been passed over for their many missing values.
            return next(first for first in rows if first == line or is_number(rows[first][0])), False
        above.append(line)
    return next(iter(above or rows)), True


def open_table(
    path: StrPath, known: Collection[str] = (), *, header: bool | None = None, dialect: Dialect | None = None
) -> TextTable:
    """Find the layout of a table that is separated by tabs, commas, semicolons or spaces, and may be gzipped.

    `known` are column names that help to tell the header from titles above it. `header` says that the first full
    row is, or is not, a header. A header that is one field short, as R writes it, gets an empty first name.
    """
    path = Path(path).expanduser()
    given = dialect or Dialect()
    lines = _head(path, given.skiprows)
    separator = given.sep or _separator(list(lines.values()))
    rows = dict(zip(lines, _split(lines.values(), separator), strict=True))
    top, is_header = _top_line(rows, {column_key(name) for name in known})
    is_header = is_header if header is None else header
    first_line = top + 1 if is_header else top
    body = [row for line, row in rows.items() if line >= first_line and not is_filler(lines[line])]
    if not body:
        raise ValueError(f"{path} has no rows of data below line {first_line - 1}. Export it again.")

    names = rows[top] if is_header else []
    widths = [len(row) for row in body]
    # The header votes first, and so settles a tie.
    width = mode([len(names), *widths] if len(names) in widths else widths)
    sample = [row for row in body if len(row) == width]
    while len(names) > width and not names[-1]:
        names.pop()
    if names and len(names) == width - 1:
        rows_end_in_separator = names[-1] and not any(row[-1] for row in sample)
        names = [*names, ""] if rows_end_in_separator else ["", *names]
    table = TextTable(path, names or [""] * width, first_line, sample, dialect, separator, lines[min(lines)])
    if len(table.names) != width:
        problem = f"the header has {len(names)} fields but the rows below have {width}. The file may be truncated."
        raise table.error(top, problem + table.advice("sep", "skiprows"))
    return table
