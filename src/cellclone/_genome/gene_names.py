"""The ids and symbols by which genes go, and the one way to match them."""

import re
from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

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


def unversioned(names: pd.Series) -> pd.Series:
    """Drop the version of Ensembl ids, as in "ENSG00000141510.18"."""
    return names.str.replace(r"^(ENS[A-Z]*G\d+)\..*", r"\1", regex=True)


def match_genes(wanted: Sequence[pd.Series], available: Sequence[pd.Series]) -> NDArray[np.intp]:
    """Return each wanted gene's position among those available, or -1. Both go by several namings, from `gene_names`.

    Exact names are tried first, then ids without their version, and then any letter case. Repeats of a name match in
    their order.
    """

    def numbered(names: pd.Series) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([names, names.groupby(names).cumcount()])

    found = np.full(len(wanted[0]), -1)
    for spell in (as_texts, unversioned, lambda names: unversioned(names.str.upper())):
        for ours, theirs in product(wanted, available):
            if (unmatched := found < 0).any():
                positions = numbered(spell(theirs)).get_indexer(numbered(spell(ours)))
                found = np.where(unmatched & (ours != "") & ~np.isin(positions, found), positions, found)
    return found
