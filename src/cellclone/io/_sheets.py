"""Read a sheet of samples: a row for each, with its name, perhaps its file, and anything else that describes it."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ._metadata import check_names, warn_of_respelt_labels
from ._tables import Chunk, annotation_frame, open_table

_NAME = ("sample", "sample_id", "sample_name", "name")
_PATH = ("path", "file", "input", "folder", "filename", "file_path")


@dataclass(frozen=True)
class Sheet:
    """The `table` has every column but the `paths`. Its column `key` names the samples, if it has such a one."""

    source: Path
    table: pd.DataFrame
    key: str | None
    paths: list[Path]


def _paths(rows: Chunk, column: int, folder: Path) -> list[Path]:
    check_names(rows.table, rows.text(column), rows.lines, "sample", "path")
    paths = [folder / Path(text).expanduser() for text in rows.text(column)]
    for line, path in zip(rows.lines, paths, strict=True):
        if not path.exists():
            raise rows.table.error(line, f"there is no file or folder {path}. Paths start from the sheet's folder.")
    return paths


def read_sheet(path: Path, labels: list[str]) -> Sheet:
    """Read the sheet. The columns that `labels` names stay text, whatever they look like."""
    table = open_table(path, (*_NAME, *_PATH, *labels))
    if not table.has_header:
        table.require(*_NAME)
    rows, name_column, path_column = table.read(), table.find(*_NAME), table.find(*_PATH)
    if name_column is None and path_column is None:
        # The rows then go by a column of the data, such as the donor.
        name_column = next(column for column, name in enumerate(table.names) if name)
    key = None
    if name_column is not None:
        check_names(table, rows.text(name_column), rows.lines, "sample")
        key = table.names[name_column].replace("/", "_")
        labels = [*labels, key]
    described = annotation_frame(rows, [column for column in range(len(table.names)) if column != path_column], labels)
    warn_of_respelt_labels(described, path)
    return Sheet(path, described, key, [] if path_column is None else _paths(rows, path_column, path.parent))
