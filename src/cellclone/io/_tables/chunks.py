"""Turn the text of a table's fields into names, numbers and positions, with errors that give the line."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..._genome.coordinates import chromosomes
from ..._genome.grids import POSITION_BITS
from .spellings import MISSING

if TYPE_CHECKING:
    from .table import Table

_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"


@dataclass(frozen=True)
class Chunk:
    """Rows of a table as text, with the line of each. Columns are addressed by their place in the table."""

    table: "Table"
    fields: pa.Table
    lines: NDArray[np.uint32]
    ends_line: bool

    def error(self, row: int | np.integer, column: int, problem: str) -> ValueError:
        """Build the error for one field."""
        value, name = self.fields[str(column)][int(row)].as_py(), self.table.names[column] or column + 1
        shown = "a missing value" if value is None else repr(value[:60])
        return self.table.error(self.lines[row], f"{shown} in column {name!r} {problem}")

    def select(self, columns: Sequence[int]) -> "Chunk":
        """Keep some columns, so that the text of the others can be freed."""
        return replace(self, fields=self.fields.select([str(column) for column in columns]))

    def labels(self, column: int) -> tuple[NDArray[np.int32], list[str]]:
        """Return a code for each row and the texts that the codes stand for; a missing text is empty."""
        encoded = self.fields[str(column)].combine_chunks().dictionary_encode(null_encoding="encode")
        texts = pc.utf8_trim(encoded.dictionary.fill_null(""), ' \t\u00a0"')
        return encoded.indices.to_numpy(), [unicodedata.normalize("NFC", text) for text in texts.to_pylist()]

    def chromosomes(self, column: int) -> pd.Categorical:
        """Return a column of chromosomes by their standard names, none of which may be missing."""
        codes, texts = self.labels(column)
        numbers = pd.to_numeric(np.array(texts, dtype=object), errors="coerce")
        spellings = [
            int(number) if number % 1 == 0 else text for number, text in zip(numbers.tolist(), texts, strict=True)
        ]
        names = chromosomes(np.array(spellings, dtype=object))
        for code, name in enumerate(names):
            if not re.fullmatch(r"(?!inf$)\w[\w.|:*+-]*", name, re.ASCII):
                raise self.error(np.argmax(codes == code), column, "is not the name of a chromosome. Correct it.")
        return names[codes]

    def text(self, column: int) -> NDArray[np.object_]:
        """Return a column as strings; a missing one is empty."""
        codes, texts = self.labels(column)
        return np.array(texts, dtype=object)[codes]

    def numbers(self, columns: Sequence[int]) -> NDArray[np.float64]:
        """Return finite numbers, one row for each of `columns`, with NaN where they are missing."""
        texts = pa.chunked_array([part for column in columns for part in self.fields[str(column)].chunks], pa.string())
        try:
            values = texts.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            texts = _trimmed(texts)
            # Commas are decimal marks unless each of them could separate thousands.
            if pc.any(pc.match_substring_regex(texts, r"^[+-]?0,|,(\d{1,2}|\d{4,})([eE]|$)")).as_py():
                texts = pc.replace_substring(texts, ",", ".")
            values = self._parsed(texts, columns, "is not a plain number. Write it as in 1234.5, or as NA if missing.")
        self._refuse(np.isinf(values), columns, "is not finite. Write NA for a missing value.")
        return values.reshape(len(columns), -1)

    def positions(self, column: int) -> NDArray[np.int64]:
        """Return a column of genome positions, none of which may be missing."""
        texts, problem = self.fields[str(column)], "is not a position. Write a whole number of bases, as in 1500000."
        try:
            values = texts.cast(pa.int64()).to_numpy()
        except pa.ArrowInvalid:
            texts = _trimmed(texts)
            # "500.000" is half a million in some countries and five hundred in others, unless "1.500.000" is near.
            points = "." if pc.any(pc.match_substring_regex(texts, r"^\d{1,3}(\.\d{3}){2,}$")).as_py() else ""
            grouped = pc.match_substring_regex(texts, rf"^\d{{1,3}}([,'\pZ{points}]\d{{3}})+$")
            texts = pc.if_else(grouped, pc.replace_substring_regex(texts, r"\D", ""), texts)
            self._refuse(pc.match_substring_regex(texts, r"^\d{1,3}\.\d{3}$").fill_null(False), [column], problem)
            values = self._parsed(texts, [column], problem)
        if values.dtype.kind == "f":
            self._refuse(values != np.floor(values), [column], problem)
        self._refuse((values < 0) | (values >= 2 ** (POSITION_BITS - 1)), [column], problem)
        return values.astype(np.int64, copy=False)

    def _parsed(self, texts: pa.ChunkedArray, columns: Sequence[int], problem: str) -> NDArray[np.float64]:
        self._refuse(pc.invert(pc.match_substring_regex(texts, f"^{_NUMBER}$")).fill_null(False), columns, problem)
        return texts.cast(pa.float64()).to_numpy()

    def _refuse(self, faulty: Any, columns: Sequence[int], problem: str) -> None:
        faulty = np.asarray(faulty).reshape(len(columns), -1)
        if faulty.any():
            row = int(faulty.any(axis=0).argmax())
            raise self.error(row, columns[faulty[:, row].argmax()], problem)

    def frame(self, columns: Sequence[int] | None = None) -> pd.DataFrame:
        """Return the named columns, each as numbers, Booleans or categories, whichever holds all its values."""
        chosen = map(int, self.fields.column_names) if columns is None else columns
        # A slash in a column's name could not be saved in an HDF5 file.
        names = {column: self.table.names[column].replace("/", "_") for column in chosen if self.table.names[column]}
        return pd.DataFrame({name: self._typed(column) for column, name in names.items()}, range(len(self.lines)))

    def _typed(self, column: int) -> Any:
        try:
            values = self.numbers([column])[0]
        except ValueError:
            texts = pd.Series(self.text(column), dtype=object).where(lambda texts: texts != "")
            flags = texts.str.lower().map({"true": True, "false": False})
            if flags.count() < texts.count():
                return pd.Categorical(texts)
            return flags.astype("boolean" if flags.hasnans else bool).array
        return values.astype(np.int64) if np.all((values == np.floor(values)) & (np.abs(values) < 2**53)) else values


def joined(parts: Sequence[Chunk]) -> Chunk:
    """Put successive chunks of one table together."""
    fields = pa.concat_tables(part.fields for part in parts)
    return Chunk(parts[0].table, fields, np.concatenate([part.lines for part in parts]), parts[-1].ends_line)


def _trimmed(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    texts = pc.utf8_trim(texts, ' \t\u00a0"')
    return pc.if_else(pc.is_in(texts, pa.array(MISSING)), None, texts)
