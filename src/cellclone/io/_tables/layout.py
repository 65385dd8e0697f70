"""Find the separator and the header of a table from its first lines."""

import io
import os
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from ..._genome.gene_names import column_key
from .spellings import counts_upwards, looks_numeric
from .table import LONGEST_LINE, Table, is_filler, opened

StrPath = str | os.PathLike[str]

_HEAD_LINES, _HEAD_CHARACTERS, _HEAD_FIELDS = 200, 2**20, 100


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = re.sub(" +", " ", line.strip(" "))
    if '"' not in line:
        return list(map(str.strip, line.split(separator)))
    fields = re.findall(rf'{separator}("(?:[^"]|"")*"|[^{separator}]*)', separator + line)
    return [field.strip().strip('"').replace('""', '"').strip() for field in fields]


def _head(path: Path) -> dict[int, str]:
    """Return the first lines that are not empty, by their number."""
    lines: dict[int, str] = {}
    with opened(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8-sig")
        for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), ""), start=1):
            if len(line) == LONGEST_LINE:
                raise ValueError(f"{path}, line {number}: a line may hold at most {LONGEST_LINE:,} characters.")
            if line.strip(' \t,;"`\n'):
                lines[number] = line.rstrip("\n")
            if len(lines) == _HEAD_LINES or (len(lines) > 5 and sum(map(len, lines.values())) > _HEAD_CHARACTERS):
                break
    if not lines:
        raise ValueError(f"{path} is empty. Export it again.")
    return lines


def _separator(lines: list[str]) -> str:
    """Choose the separator that cuts the most lines into the same number of fields."""
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in lines]

    def agreement(separator: str) -> int:
        return max(Counter(line.count(separator) for line in unquoted if separator in line).values())

    return max((mark for mark in "\t;," if mark in "".join(unquoted[-2:])), key=agreement, default=" ")


def _names_columns(row: list[str], below: list[str]) -> bool:
    """Tell whether a row of numbers is a header: it counts upwards, or has no field above the row names."""
    numbers = [field for field in row[:_HEAD_FIELDS] if field]
    if not row[0] and below[0]:
        return len(set(numbers)) == len(numbers)
    return counts_upwards(numbers) or (len(row) == len(below) - 1 and not looks_numeric(below[0]))


def _header_line(rows: dict[int, list[str]], known: set[str]) -> tuple[int | None, int]:
    """Return the line of the header, if there is one, and the first line of data below any titles."""
    heads = {line: row[:_HEAD_FIELDS] for line, row in rows.items()}
    filled = {line: sum(map(bool, row)) for line, row in heads.items()}
    numeric = {line: sum(map(looks_numeric, row)) for line, row in heads.items()}
    named = {line: sum(column_key(field) in known for field in row) for line, row in heads.items()}
    usual_filled, usual_numeric = (sorted(count.values())[len(rows) // 2] for count in (filled, numeric))
    # A header may have a blank, or nothing, above the row names.
    corner = {line: not row[0] or len(row) == len(rows[max(rows)]) - 1 for line, row in rows.items()}
    full = [line for line in rows if 2 * (filled[line] + corner[line]) > usual_filled]
    data = next((line for line in full if 2 * numeric[line] > usual_numeric and not named[line]), None)
    above = [line for line in full if data is None or line < data]
    if data is not None and _names_columns(rows[data], rows[max(rows)]):
        above.append(data)
    if data is None:
        header = max(above, key=named.__getitem__)
    elif above:
        header = max(above, key=lambda line: (named[line], len(set(heads[line])), line))
    else:
        return None, next(line for line in rows if line == data or looks_numeric(rows[line][0]))
    return header, header + 1


def open_table(path: StrPath, known: Collection[str] = (), *, header: bool | None = None) -> Table:
    """Find the layout of a table that is separated by tabs, commas, semicolons or spaces, and may be gzipped.

    `known` are column names that help to tell the header from titles above it. `header` says that the first full
    row is, or is not, a header. A header that is one field short, as R writes it, gets an empty first name.
    """
    path = Path(path).expanduser()
    lines = _head(path)
    separator = _separator(list(lines.values()))
    rows = {number: _split(line, separator) for number, line in lines.items()}
    header_line, first_line = _header_line(rows, {column_key(name) for name in known})
    if header is not None and header != (header_line is not None):
        header_line, first_line = (first_line, first_line + 1) if header else (None, first_line - 1)
    body = [row for number, row in rows.items() if number >= first_line and not is_filler(lines[number])]
    if not body:
        raise ValueError(f"{path} has no rows of data below line {first_line - 1}. Export it again.")
    names = [] if header_line is None else rows[header_line]
    widths = Counter(map(len, [names, *body] if len(names) in map(len, body) else body))
    width = widths.most_common(1)[0][0]
    sample = [row for row in body if len(row) == width]
    while len(names) > width and not names[-1]:
        names.pop()
    if names and len(names) == width - 1:
        padded = names[-1] and not any(row[-1] for row in sample)
        names = [*names, ""] if padded else ["", *names]
    table = Table(path, separator, names or [""] * width, first_line, sample)
    if len(table.names) != width:
        raise table.error(
            first_line - 1,
            f"the header has {len(names)} fields but the rows below have {width}. The file may be truncated.",
        )
    return table
