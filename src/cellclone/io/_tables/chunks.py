"""Turn the text of a table's fields into names, numbers and positions, with errors that give the line."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..._genome.coordinates import chromosomes
from ..._genome.grids import POSITION_BITS
from .spellings import MISSING, decimal_mark, plain_numbers

if TYPE_CHECKING:
    from .table import Table

_PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_PADDING = ' \t\u00a0"'


@dataclass(frozen=True)
class Chunk:
    """Rows of a table as text, with the line of each. Columns are addressed by their place in the table."""

    table: "Table"
    fields: pa.Table
    lines: NDArray[np.uint32]
    ends_line: bool = True

    def error(self, row: int | np.integer, column: int, problem: str) -> ValueError:
        """Build the error for one field."""
        value = self.fields[str(column)][int(row)].as_py()
        shown = repr(value[:60]) if value else "a missing value"
        name = self.table.names[column] or column + 1
        return self.table.error(self.lines[row], f"{shown} in column {name!r} {problem}")

    def refuse(self, faulty: Any, columns: Sequence[int], problem: str) -> None:
        """Raise the error for the first faulty field, if there is one. `faulty` runs down each column in turn."""
        faulty = np.asarray(faulty).reshape(len(columns), -1)
        if faulty.any():
            row = int(faulty.any(axis=0).argmax())
            raise self.error(row, columns[faulty[:, row].argmax()], problem)

    def select(self, columns: Sequence[int]) -> "Chunk":
        """Keep some columns, so that the text of the others can be freed."""
        return replace(self, fields=self.fields.select([str(column) for column in columns]))

    def take(self, rows: NDArray[np.intp]) -> "Chunk":
        """Keep some rows."""
        return replace(self, fields=self.fields.take(rows), lines=self.lines[rows])

    def without_empty_rows(self) -> "Chunk":
        """Drop the rows in which every field is empty."""
        is_empty = np.ones(len(self.lines), bool)
        for column in self.fields.itercolumns():
            is_empty &= pc.is_in(column, pa.array([None, "", " "])).to_numpy()
            if not is_empty.any():
                return self
        return self.take(np.flatnonzero(~is_empty))

    def labels(self, column: int) -> tuple[NDArray[np.int32], list[str]]:
        """Return a code for each row and the texts that the codes stand for; a missing text is empty."""
        encoded = self.fields[str(column)].combine_chunks().dictionary_encode(null_encoding="encode")
        texts = pc.utf8_trim(encoded.dictionary.fill_null(""), _PADDING)
        return encoded.indices.to_numpy(), [unicodedata.normalize("NFC", text) for text in texts.to_pylist()]

    def names(self, column: int) -> tuple[NDArray[np.int32], list[str]]:
        """Return the `labels` of a column in which none may be missing."""
        codes, texts = self.labels(column)
        if "" in texts:
            self.refuse(codes == texts.index(""), [column], "is not allowed. The file may be truncated.")
        return codes, texts

    def text(self, column: int) -> NDArray[np.object_]:
        """Return a column as strings; a missing one is empty."""
        codes, texts = self.labels(column)
        return np.array(texts, dtype=object)[codes]

    def chromosomes(self, column: int) -> pd.Categorical:
        """Return a column of chromosomes by their standard names, none of which may be missing."""
        codes, texts = self.labels(column)
        # A spreadsheet may write chromosome 1 as "1.00" or "1E+00".
        numbers = pd.to_numeric(np.array(texts, dtype=object), errors="coerce").tolist()
        spellings = [int(number) if number % 1 == 0 else text for number, text in zip(numbers, texts, strict=True)]
        names = chromosomes(np.array(spellings, dtype=object))
        for code, name in enumerate(names):
            if name in MISSING or not re.fullmatch(r"(?!inf$)\w[\w.|:*+-]*", name, re.ASCII):
                self.refuse(codes == code, [column], "is not the name of a chromosome. Correct it.")
        return names[codes]

    def numbers(self, columns: Sequence[int], cure: str = "") -> NDArray[np.float64]:
        """Return finite numbers, one row for each of `columns`, with NaN where they are missing."""
        texts = pa.chunked_array([part for column in columns for part in self.fields[str(column)].chunks], pa.string())
        values = None if self.table.decimal == "," else _as_floats(texts)
        if values is None:
            texts = _with_nulls(texts)
            values = None if self.table.decimal == "," else _as_floats(texts)
        if values is None:
            decimal = self._decimal_mark(texts, columns)
            cure = cure if decimal else cure + self.table.advice("decimal")
            problem = f"is not a plain number. Write it as in 1234.5, or as NA if missing.{cure}"
            values = self._parsed(plain_numbers(texts, decimal), columns, problem)
        self.refuse(np.isinf(values), columns, "is not finite. Write NA for a missing value.")
        return values.reshape(len(columns), -1)

    def positions(self, column: int) -> NDArray[np.int64]:
        """Return a column of genome positions, none of which may be missing."""
        texts = self.fields[str(column)]
        problem = "is not a position. Write a whole number of bases, as in 1500000."
        try:
            values = texts.cast(pa.int64()).to_numpy()
        except pa.ArrowInvalid:
            texts = _with_nulls(texts)
            texts = plain_numbers(texts, self._decimal_mark(texts, [column]) or ".")
            # "500.000" is half a million in some countries and five hundred in others.
            self.refuse(pc.match_substring_regex(texts, r"^\d{1,3}\.\d{3}$").fill_null(False), [column], problem)
            values = self._parsed(texts, [column], problem)
        if values.dtype.kind == "f":
            self.refuse(values != np.floor(values), [column], problem)
        self.refuse((values < 0) | (values >= 2 ** (POSITION_BITS - 1)), [column], problem)
        return values.astype(np.int64, copy=False)

    def _decimal_mark(self, texts: pa.ChunkedArray, columns: Sequence[int]) -> str | None:
        """Return the mark that was given, or else the one that these columns show at the top of the table, or here."""
        top = [row[column] for row in self.table.sample for column in columns]
        return self.table.decimal or decimal_mark(pa.chunked_array([top], pa.string())) or decimal_mark(texts)

    def _parsed(self, texts: pa.ChunkedArray, columns: Sequence[int], problem: str) -> NDArray[np.float64]:
        self.refuse(pc.invert(pc.match_substring_regex(texts, _PLAIN_NUMBER)).fill_null(False), columns, problem)
        return texts.cast(pa.float64()).to_numpy()


def joined(parts: Sequence[Chunk]) -> Chunk:
    """Put successive chunks of one table together."""
    fields = pa.concat_tables(part.fields for part in parts)
    return Chunk(parts[0].table, fields, np.concatenate([part.lines for part in parts]), parts[-1].ends_line)


def _as_floats(texts: pa.ChunkedArray) -> NDArray[np.float64] | None:
    with suppress(pa.ArrowInvalid):
        return texts.cast(pa.float64()).to_numpy()
    return None


def _with_nulls(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    texts = pc.utf8_trim(texts, _PADDING)
    return pc.if_else(pc.is_in(texts, pa.array(MISSING)), None, texts)
