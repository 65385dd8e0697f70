"""The ids and symbols by which genes go."""

import re
from collections.abc import Sequence

import pandas as pd

IDS = (
    "ensembl_id",
    "gene_id",
    "gene_ids",
    "ensembl_gene_id",
    "gene_stable_id",
    "ensgene",
    "ensembl",
    "feature_id",
    "id",
)
SYMBOLS = (
    "symbol",
    "gene_symbol",
    "gene_symbols",
    "gene_name",
    "hgnc_symbol",
    "mgi_symbol",
    "external_gene_name",
    "feature_name",
    "gene",
    "name",
)


def column_key(name: str) -> str:
    """Reduce a column name to its letters and digits, so that "Cell ID" and "#cell_id" are one name."""
    return re.sub(r"[\W_]", "", name).casefold()


def as_texts(values: pd.Series | pd.Index) -> pd.Series:
    """Return names as stripped text, with "" for a missing one."""
    return pd.Series(["" if pd.isna(value) else str(value).strip() for value in values], dtype=object)


def find_column(frame: pd.DataFrame, spellings: Sequence[str]) -> pd.Series | None:
    """Return the first column that goes by one of the `spellings`."""
    columns = {column_key(str(name)): place for place, name in enumerate(frame.columns)}
    return next((frame.iloc[:, columns[key]] for key in map(column_key, spellings) if key in columns), None)


def gene_names(var: pd.DataFrame) -> list[pd.Series]:
    """Return every naming of the genes that `var` holds, the index first."""
    columns = [find_column(var, spellings) for spellings in (["original_name"], IDS, SYMBOLS)]
    return [as_texts(names) for names in (var.index, *columns) if names is not None]
