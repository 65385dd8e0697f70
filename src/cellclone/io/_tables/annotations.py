"""Give the columns that describe cells or bins their types, without changing any identifier."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from .chunks import Chunk
from .spellings import MISSING, decimal_mark
from .table import Dialect

_IDENTIFIER_NAME = re.compile(
    r"(^|[\W_])(id|name|label|barcode|donor|patient|subject|sample|batch|library|plate|well|clone|cluster)$", re.I
)


def _with_decimal_mark(rows: Chunk) -> Chunk:
    """Judge the mark by all columns, since one alone may not show whether its "1.200" is over a thousand."""
    table = rows.table
    if table.decimal is not None:
        return rows
    fields = pa.chunked_array([[field for row in table.sample for field in row]], pa.string())
    return replace(rows, table=replace(table, dialect=Dialect(decimal=decimal_mark(fields))))


def annotation_frame(rows: Chunk, columns: Sequence[int], labels: Collection[str] = ()) -> pd.DataFrame:
    """Return the named columns as numbers, Booleans or categories. Those that `labels` names are categories."""
    rows = _with_decimal_mark(rows)
    typed: dict[str, Any] = {}
    for column in columns:
        # A slash in a column's name could not be saved in an HDF5 file.
        name = rows.table.names[column].replace("/", "_")
        if name in typed:
            raise ValueError(f"{rows.table.source} has several columns named {name!r}. Keep one.")
        if name:
            typed[name] = _categories(rows.text(column)) if name in labels else _typed(rows, column)
    return pd.DataFrame(typed, range(len(rows.lines)))


def is_identifier_name(name: str) -> bool:
    """Tell whether a column's name says that it holds identifiers, as "donor" and "sample_id" do."""
    return _IDENTIFIER_NAME.search(name) is not None


def _categories(texts: NDArray[np.object_]) -> pd.Categorical:
    return pd.Categorical(np.where(texts == "", np.nan, texts))


def _are_identifiers(name: str, texts: pd.Series, values: NDArray[np.float64]) -> bool:
    """Tell whether reading `texts` as the numbers `values` would merge or respell identifiers."""
    if texts.str.fullmatch(r"0|-?[1-9]\d{0,14}").all():
        return False
    is_padded_or_long = texts.str.fullmatch(r"0\d+(\.\d+)?|\d{16,}").any()
    # "1.1" and "1.10" are two donors, whereas "2" and "2.0" are one measurement.
    would_merge = texts.str.replace(r"[.,]0+$", "", regex=True).nunique() > len(np.unique(values))
    return bool(is_padded_or_long or would_merge or is_identifier_name(name))


def _typed(rows: Chunk, column: int) -> Any:
    texts = rows.text(column)
    is_given = ~pd.Index(texts).isin(MISSING)
    given = pd.Series(texts[is_given], dtype=object)
    if len(given) and given.str.lower().isin(["true", "false"]).all():
        flags = pd.Series(texts, dtype=object).str.lower().to_numpy() == "true"
        return flags if is_given.all() else pd.arrays.BooleanArray(flags, ~is_given)
    try:
        values = rows.numbers([column])[0]
    except ValueError:
        return _categories(texts)
    name = rows.table.names[column]
    # pandas and R never write "None" for a missing value, so it is a label, as in a column of doses.
    # So is "NA" in a column without numbers that also has blanks or other such words.
    has_labels = "None" in texts or (not is_given.any() and len(set(texts)) > 1)
    if has_labels or _are_identifiers(name, given, values[is_given]):
        return _categories(texts)
    # Where semicolons part the fields, a point is as likely to mark thousands.
    if rows.table.decimal is None and getattr(rows.table, "separator", None) == ";":
        has_two_readings = pd.Series(texts, dtype=object).str.fullmatch(r"[1-9]\d{0,2}\.\d{3}")
        rows.refuse(has_two_readings, [column], "has two readings. Write it without a mark between thousands.")
    is_whole = (values == np.floor(values)) & (np.abs(values) < 2**53)
    if is_whole.all():
        return values.astype(np.int64)
    # As a float, donor 1 would be named "1.0".
    return pd.array(values, dtype="Int64") if is_identifier_name(name) and is_whole[is_given].all() else values
