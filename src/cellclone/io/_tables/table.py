"""Cut a table of known layout into chunks of rows."""

import io
import re
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ..._genome.gene_names import column_key
from .chunks import Chunk, joined
from .spellings import MISSING

LONGEST_LINE = 2**27
_CHUNK_BYTES, _BYTES_PER_COLUMN = 2**23, 2**11


def is_filler(line: str) -> bool:
    """Tell whether a line is a comment, or has nothing but separators."""
    return line.startswith(("#", "```")) or not line.strip(' \t,;"')


@contextmanager
def opened(path: Path) -> Iterator[io.BufferedReader]:
    """Open a plain or gzipped file, and name it in any error that arises while it is read."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    with io.BufferedReader(pa.input_stream(path)) as file:
        try:
            yield file
        except OSError as error:
            raise ValueError(f"{path} is truncated or damaged ({error}). Copy or export it again.") from None
        except (UnicodeDecodeError, pa.ArrowInvalid) as error:
            raise ValueError(
                f"{path} is not a table of UTF-8 text ({error}). Save it as CSV or TSV in UTF-8; "
                "the name of a gzip file must end in .gz."
            ) from None


@dataclass(frozen=True)
class Table:
    """The layout of a text table, as `open_table` found it.

    Attributes
    ----------
    names
        The column names, which are all empty if there is no header.
    first_line
        The number of the line on which the data start, from 1.
    sample
        The fields of the first few rows.
    """

    path: Path
    separator: str
    names: list[str]
    first_line: int
    sample: list[list[str]]

    @cached_property
    def has_header(self) -> bool:
        """Whether any column has a name."""
        return any(self.names)

    @cached_property
    def keys(self) -> list[str]:
        """The `column_key` of each name."""
        return [column_key(name) for name in self.names]

    def find(self, *spellings: str) -> int | None:
        """Return the place of the column that has the first of these names to occur, or `None`."""
        keys = self.keys
        for key in map(column_key, spellings):
            if keys.count(key) > 1:
                raise ValueError(f"{self.path} has several columns named {self.names[keys.index(key)]!r}. Keep one.")
            if key in keys:
                return keys.index(key)
        return None

    def require(self, *spellings: str, cure: str = "") -> int:
        """Return the place of a column as `find` does, or say that it is absent."""
        if (column := self.find(*spellings)) is None:
            present = f"Its columns are {self.names[:15]}" if self.has_header else "It has no header"
            names = " or ".join(map(repr, spellings[:3]))
            raise ValueError(f"{self.path} has no column named {names}. {present}. {cure}".rstrip())
        return column

    def error(self, line: int, problem: str) -> ValueError:
        """Build the error for a fault on one line."""
        return ValueError(f"{self.path}, line {line}: {problem}")

    def chunks(self, columns: Sequence[int] | None = None) -> Iterator[Chunk]:
        """Yield the rows that are not empty, a few megabytes at a time."""
        source = self._chunks(list(dict.fromkeys(range(len(self.names)) if columns is None else columns)))
        # The next chunk is unzipped and split while the caller works on this one.
        with closing(source), ThreadPoolExecutor(1) as pool:
            ahead = pool.submit(next, source, None)
            while (chunk := ahead.result()) is not None:
                ahead = pool.submit(next, source, None)
                yield chunk

    def _chunks(self, columns: list[int]) -> Generator[Chunk, None, None]:
        # The parser pays for every column of every chunk, so a wide table needs longer ones.
        size = min(max(_CHUNK_BYTES, _BYTES_PER_COLUMN * len(self.names)), LONGEST_LINE)
        line, skip, any_rows = self.first_line, self.first_line - 1, False
        with opened(self.path) as file:
            while text := file.read(size) + file.readline():
                chunk, n_lines = self._parse(text, columns, line, skip)
                line, skip = line + n_lines, 0
                if len(chunk.lines):
                    any_rows = True
                    yield chunk
        if not any_rows:
            raise ValueError(f"{self.path} has no values in the columns that are needed.")

    def read(self, columns: Sequence[int] | None = None) -> Chunk:
        """Read a small table whole."""
        return joined(list(self.chunks(columns)))

    def _parse(self, text: bytes, columns: list[int], line: int, skip: int) -> tuple[Chunk, int]:
        misfits: list[Any] = []

        def set_aside(row: Any) -> str:
            misfits.append(row)
            return "skip" if is_filler(row.text) else "error"

        if self.separator == " " and re.search(rb"  |[\r\n] | [\r\n]|^ | $", text):
            text = re.sub(rb"(?<![^\r\n ]) | +(?![^\r\n])", b"", text)
        labels = [str(column) for column in columns]
        try:
            fields = csv.read_csv(
                pa.BufferReader(text),
                csv.ReadOptions(
                    use_threads=False,
                    block_size=len(text) + 1,
                    skip_rows=skip,
                    column_names=[str(column) for column in range(len(self.names))],
                ),
                csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False, invalid_row_handler=set_aside),
                csv.ConvertOptions(
                    include_columns=labels,
                    column_types=dict.fromkeys(labels, pa.string()),
                    null_values=MISSING,
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            if not misfits or is_filler(misfits[-1].text):
                raise
            row = misfits[-1]
            cause = "The file may be truncated" if row.actual_columns < row.expected_columns else "Quote text fields"
            raise self.error(
                line + row.number - skip - 1,
                f"expected {row.expected_columns} fields but found {row.actual_columns}, in {row.text[:60]!r}. "
                f"{cause}, or else correct this line.",
            ) from None
        n_lines = fields.num_rows + len(misfits)
        if b'"' in text and len(physical := text.splitlines()[skip:]) > n_lines:
            # The parser has taken the following rows for part of a field.
            unclosed = next((place for place, row in enumerate(physical) if row.count(b'"') % 2), 0)
            raise self.error(line + unclosed, "a quotation mark is not closed. Keep each row on one line.")
        lines = np.delete(np.arange(line, line + n_lines, dtype=np.uint32), [row.number - skip - 1 for row in misfits])
        if all(column.null_count for column in fields.itercolumns()):
            filled = np.logical_or.reduce([column.is_valid().to_numpy() for column in fields.itercolumns()])
            fields, lines = fields.filter(filled), lines[filled]
        return Chunk(self, fields, lines, text.endswith((b"\n", b"\r"))), n_lines
