"""Present a data frame as a table, so that it is read by the same rules as a file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from .chunks import Chunk
from .table import Table

_SAMPLE_ROWS = 20
_CHUNK_FIELDS = 2**22
# Each column of each chunk has a fixed cost, so a wide frame needs longer chunks.
_FEWEST_CHUNK_ROWS = 1024


@dataclass(frozen=True)
class FrameTable(Table):
    """The columns of a data frame, with those of its index in front."""

    row_word = "row"
    columns: list[pa.Array]

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        """Yield these columns of the rows that are not empty, as text."""
        n_rows = len(self.columns[0])
        step = max(_CHUNK_FIELDS // len(columns), _FEWEST_CHUNK_ROWS)
        for start in range(0, n_rows, step):
            fields = {str(column): self.columns[column].slice(start, step).cast(pa.string()) for column in columns}
            lines = np.arange(start, min(start + step, n_rows), dtype=np.uint32) + 1
            yield Chunk(self, pa.table(fields), lines)


def _as_arrow(values: pd.Series | pd.Index) -> pa.Array:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf":
        return pa.array(values.to_numpy(), from_pandas=True)
    texts = [str(value) for value in values]
    return pa.array(texts, pa.string(), mask=np.asarray(pd.isna(values)))


def frame_table(frame: pd.DataFrame) -> FrameTable:
    """Open a data frame. Its columns may have three levels: chromosome, start and end."""
    if frame.empty:
        raise ValueError(f"The data frame is empty ({frame.shape[0]} rows by {frame.shape[1]} columns).")
    if frame.columns.nlevels not in (1, 3):
        raise ValueError("The data frame's columns must have one level, or three: chromosome, start and end.")
    names = ["{}:{}-{}".format(*name) if frame.columns.nlevels == 3 else str(name) for name in frame.columns]
    columns = [_as_arrow(values) for _, values in frame.items()]
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    names = ["" if level.name is None else str(level.name) for level in levels] + names
    columns = [_as_arrow(level) for level in levels] + columns
    tops = [column.slice(0, _SAMPLE_ROWS).cast(pa.string()).fill_null("").to_pylist() for column in columns]
    sample = [list(row) for row in zip(*tops, strict=True)]
    return FrameTable("The data frame", names, 1, sample, None, columns)
