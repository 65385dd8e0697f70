"""A table of known layout, and how a text file is cut into chunks of its rows."""

import io
import re
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ..._data.options import check_choice, check_count
from ..._genome.gene_names import column_key
from .chunks import Chunk, joined

LONGEST_LINE = 2**27
_CHUNK_BYTES = 2**23
_BYTES_PER_COLUMN = 2**11
_COMPRESSIONS = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_NOT_TEXT = {
    (".xlsx", ".xls", ".ods"): "a spreadsheet. Save the sheet as CSV in UTF-8",
    (".zip", ".xz", ".7z", ".tar", ".tgz"): "an archive. Unpack it, and read the table plain or gzipped",
    (".rds", ".rda", ".rdata"): "R data. Export it with `write.csv`",
    (".h5", ".h5ad", ".h5mu", ".parquet"): "binary data. Open it with the library that wrote it",
}


def is_filler(line: str) -> bool:
    """Tell whether a line is a comment or a BED file's track line, or has nothing but separators."""
    return line.startswith(("#", "track ")) or not line.strip(' \t,;"')


@contextmanager
def _opened(path: Path) -> Iterator[io.BufferedReader]:
    """Open a plain or compressed file, and name it in any error that arises while it is read."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    suffix = path.suffix.lower()
    for suffixes, kind in _NOT_TEXT.items():
        if suffix in suffixes:
            raise ValueError(f"{path} is not a table of text: a {suffix} file is {kind}.")
    with io.BufferedReader(pa.input_stream(path, compression=_COMPRESSIONS.get(suffix))) as file:
        try:
            yield file
        except OSError as error:
            raise ValueError(
                f"{path} is truncated, damaged or not compressed as its name says ({error}). Copy or export it again."
            ) from None
        except (UnicodeDecodeError, pa.ArrowInvalid) as error:
            raise ValueError(
                f"{path} is not a table of UTF-8 text ({error}). Save it as CSV or TSV in UTF-8; "
                "the name of a gzip file must end in .gz."
            ) from None


def text_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line of a file with its number, from 1."""
    with _opened(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8-sig")
        for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), ""), start=1):
            if len(line) == LONGEST_LINE:
                raise ValueError(f"{path}, line {number}: a line may hold at most {LONGEST_LINE:,} characters.")
            yield number, line.rstrip("\n")


@dataclass(frozen=True)
class Dialect:
    """The options of a reader that say how a file is written. What is `None` is found from its first lines."""

    sep: str | None = None
    decimal: str | None = None
    skiprows: int = 0

    def __post_init__(self) -> None:
        if self.sep is not None and not (isinstance(self.sep, str) and re.fullmatch(r"[\t !#-~]", self.sep)):
            raise ValueError(f"`sep` must be one character, such as ',' or a tab, not {self.sep!r}.")
        check_choice("decimal", self.decimal, [None, ".", ","])
        check_count("skiprows", self.skiprows, 0)


@dataclass(frozen=True)
class Table(ABC):
    """The columns of a text file or a data frame.

    Attributes
    ----------
    source
        The file, or words for the data frame.
    names
        The column names, which are all empty if there is no header.
    first_line
        The number of the line on which the data start, from 1.
    sample
        The fields of the first few rows.
    dialect
        The reader's options, or `None` if it has none that an error could advise.
    """

    row_word: ClassVar[str] = "line"
    source: Path | str
    names: list[str]
    first_line: int
    sample: list[list[str]]
    dialect: Dialect | None

    @property
    def file_name(self) -> str:
        """The name of the file, without its folder."""
        return self.source.name if isinstance(self.source, Path) else ""

    @property
    def decimal(self) -> str | None:
        """The decimal mark, if the user gave one."""
        return None if self.dialect is None else self.dialect.decimal

    @cached_property
    def has_header(self) -> bool:
        """Whether any column has a name."""
        return any(self.names)

    @cached_property
    def keys(self) -> list[str]:
        """The `column_key` of each name."""
        return [column_key(name) for name in self.names]

    def top(self, column: int) -> list[str]:
        """Return the first few fields of a column."""
        return [row[column] for row in self.sample]

    def find(self, *spellings: str) -> int | None:
        """Return the place of the column that has the first of these names to occur, or `None`."""
        keys = self.keys
        for key in map(column_key, spellings):
            if keys.count(key) > 1:
                raise ValueError(f"{self.source} has several columns named {self.names[keys.index(key)]!r}. Keep one.")
            if key in keys:
                return keys.index(key)
        return None

    def require(self, *spellings: str, cure: str = "") -> int:
        """Return the place of a column as `find` does, or say that it is absent."""
        if (column := self.find(*spellings)) is None:
            present = f"Its columns are {self.names[:15]}" if self.has_header else "It has no header"
            names = " or ".join(map(repr, spellings[:3]))
            raise ValueError(f"{self.source} has no column named {names}. {present}. {cure}".rstrip())
        return column

    def advice(self, *options: str) -> str:
        """Return a sentence that advises options of the dialect, if the reader has them."""
        return "" if self.dialect is None else f" Or pass {' or '.join(f'`{name}=`' for name in options)}."

    def error(self, line: int, problem: str) -> ValueError:
        """Build the error for a fault on one line."""
        return ValueError(f"{self.source}, {self.row_word} {line}: {problem}")

    @abstractmethod
    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        """Yield these columns of the rows that are not empty, a few megabytes at a time."""

    def read(self, columns: Sequence[int] | None = None) -> Chunk:
        """Read a small table whole."""
        return joined(list(self.chunks(range(len(self.names)) if columns is None else columns)))


@dataclass(frozen=True)
class TextTable(Table):
    """A table in a text file. `first_text` is its first line that is not empty."""

    source: Path
    separator: str
    first_text: str

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        """Yield these columns of the rows that are not empty, a few megabytes at a time."""
        source = self._chunks(list(dict.fromkeys(columns)))
        # The next chunk is unzipped and split while the caller works on this one.
        with closing(source), ThreadPoolExecutor(1) as pool:
            ahead = pool.submit(next, source, None)
            while (chunk := ahead.result()) is not None:
                ahead = pool.submit(next, source, None)
                yield chunk

    def _chunks(self, columns: list[int]) -> Generator[Chunk, None, None]:
        # The parser pays for every column of every chunk, so a wide table needs longer ones.
        size = min(max(_CHUNK_BYTES, _BYTES_PER_COLUMN * len(self.names)), LONGEST_LINE)
        line = 1
        any_rows = False
        with _opened(self.source) as file:
            while text := file.read(size) + file.readline():
                # The lines above the data are dropped here, since their quotation marks need not be paired.
                if line < self.first_line:
                    above = text.splitlines(keepends=True)[: self.first_line - line]
                    text = text[sum(map(len, above)) :]
                    line += len(above)
                if not text:
                    continue
                chunk, n_lines = self._parse(text, columns, line)
                line += n_lines
                if len(chunk.lines):
                    any_rows = True
                    yield chunk
        if not any_rows:
            raise ValueError(f"{self.source} has no values in the columns that are needed.")

    def _parse(self, text: bytes, columns: list[int], line: int) -> tuple[Chunk, int]:
        """Split `text`, which starts on `line`, and count its lines."""
        misfits: list[Any] = []

        def set_aside(row: Any) -> str:
            misfits.append(row)
            return "skip" if is_filler(row.text) else "error"

        if self.separator == " ":
            text = _single_spaced(text)
        labels = [str(column) for column in columns]
        all_labels = [str(column) for column in range(len(self.names))]
        try:
            fields = csv.read_csv(
                pa.BufferReader(text),
                csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=all_labels),
                csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False, invalid_row_handler=set_aside),
                csv.ConvertOptions(
                    include_columns=labels,
                    column_types=dict.fromkeys(labels, pa.string()),
                    # R quotes its names and labels, so there a bare NA is not one of them.
                    null_values=["", "NA"] if self.first_text.startswith('"') else [""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )
        except pa.ArrowInvalid:
            if not misfits or is_filler(misfits[-1].text):
                raise
            row = misfits[-1]
            cause = "The file may be truncated" if row.actual_columns < row.expected_columns else "Quote text fields"
            problem = f"expected {row.expected_columns} fields but found {row.actual_columns}, in {row.text[:60]!r}."
            raise self.error(line + row.number - 1, f"{problem} {cause}, or else correct this line.") from None
        n_lines = fields.num_rows + len(misfits)
        if b'"' in text and len(physical := text.splitlines()) > n_lines:
            # The parser has taken the following rows for part of a field.
            unclosed = next((place for place, row in enumerate(physical) if row.count(b'"') % 2), 0)
            raise self.error(line + unclosed, "a quotation mark is not closed. Keep each row on one line.")
        lines = np.delete(np.arange(line, line + n_lines, dtype=np.uint32), [row.number - 1 for row in misfits])
        return Chunk(self, fields, lines, text.endswith((b"\n", b"\r"))).without_empty_rows(), n_lines


def _single_spaced(text: bytes) -> bytes:
    """Remove the spaces that align columns, and those at the ends of lines."""
    padded = text.strip(b" ") != text or any(pair in text for pair in (b"  ", b" \n", b"\n ", b" \r", b"\r "))
    return re.sub(rb"(?<![^\r\n ]) | +(?![^\r\n])", b"", text) if padded else text
