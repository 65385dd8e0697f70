"""Read tables with one row for each cell: a caller's metrics, or a user's metadata."""

import warnings
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._formats import CELL
from ._tables import Chunk, StrPath, Table, annotation_frame, column_key, is_identifier_name, name_keys, open_table


def check_names(
    table: Table, names: Sequence[str] | NDArray, lines: NDArray[np.integer], owner: str = "cell", what: str = "name"
) -> None:
    """Refuse the names of cells, or another field that tells the rows of its `owner` apart, if they lack or repeat."""
    index = pd.Index(names)
    if (index == "").any():
        raise table.error(lines[np.argmax(index == "")], f"a {owner} has no {what}. Give it one, or remove it.")
    if index.has_duplicates:
        second = int(index.duplicated().argmax())
        where = f"{table.row_word} {lines[np.argmax(index == index[second])]}"
        raise table.error(lines[second], f"the {owner} {index[second]!r} is a duplicate of one on {where}. Keep one.")


def _by_cell(rows: Chunk, cell: int, labels: Collection[str] = ()) -> pd.DataFrame:
    names = rows.text(cell)
    check_names(rows.table, names, rows.lines)
    others = [column for column in range(len(rows.table.names)) if column != cell]
    return annotation_frame(rows, others, labels).set_axis(list(names))


def read_metrics(path: StrPath, cell_column: str) -> pd.DataFrame:
    """Read a table with one row for each cell, indexed by the named column."""
    table = open_table(path, CELL)
    return _by_cell(table.read(), table.require(cell_column))


def _cell_column(rows: Chunk, cells: pd.Index) -> int:
    """Choose the column that names the most of `cells`, among those headed as cells and the first."""
    table = rows.table
    headed = [column for column, key in enumerate(table.keys) if key in map(column_key, CELL)]
    if not table.has_header:
        table.require(*CELL)
    n_found = {column: cells.isin(rows.text(column)).sum() for column in (*headed, 0)}
    best = max(n_found, key=n_found.__getitem__)
    if not n_found[best]:
        raise ValueError(
            f"No cell of the calls or counts is in {table.source}. The data have {list(cells[:3])} and the table has "
            f"{list(rows.text(best)[:3])}. Give the table of the same cells, with their names in a column 'cell'."
        )
    # This refuses a second column of the same name.
    table.find(table.names[best] or "cell")
    return best


def _same_values(ours: pd.Series, theirs: pd.Series) -> bool:
    """Tell whether two columns agree, as values or as text."""
    ours, theirs = ours.astype(object), theirs.astype(object)
    given = ours.notna().to_numpy()
    if not np.array_equal(given, theirs.notna()):
        return False
    return all(one == other or str(one) == str(other) for one, other in zip(ours[given], theirs[given], strict=True))


def new_columns(obs: pd.DataFrame, table: pd.DataFrame, path: StrPath) -> pd.DataFrame:
    """Return the columns of an aligned `table` that `obs` lacks. Those that it has must agree."""
    shared = [name for name in table if name in obs]
    for name in shared:
        if not _same_values(obs[name], table[name]):
            raise ValueError(f"The data already have a column {name!r}, with other values than {path}. Rename one.")
    return table.drop(columns=shared)


def warn_of_respelt_labels(metrics: pd.DataFrame, path: StrPath) -> None:
    """Warn of labels that differ only in their letter case or spacing."""
    for name, column in metrics.select_dtypes("category").items():
        labels = column.cat.categories.astype(str)
        if (alike := name_keys(labels).duplicated(keep=False)).any():
            found = list(labels[alike][:6])
            warnings.warn(f"In column {name!r} of {path}, {found} differ in typing only, and stay apart.", stacklevel=4)


def with_metrics(obs: pd.DataFrame, path: StrPath, labels: Collection[str] = ()) -> pd.DataFrame:
    """Return the columns that the table at `path` adds to `obs`, aligned with it.

    The columns that `labels` names stay text, whatever they look like. One that `obs` has with other values is refused.
    """
    rows = open_table(path, CELL).read()
    metrics = _by_cell(rows, _cell_column(rows, obs.index), labels)
    warn_of_respelt_labels(metrics, path)
    absent = obs.index.difference(metrics.index)
    if len(absent):
        warnings.warn(f"{path} has no metrics for {len(absent)} cells, such as {absent[0]!r}.", stacklevel=3)
        metrics = metrics.astype(dict.fromkeys(metrics.select_dtypes(bool), "boolean"))
        metrics = metrics.astype(dict.fromkeys(filter(is_identifier_name, metrics.select_dtypes(int)), "Int64"))
    return new_columns(obs, metrics.reindex(obs.index), path)
