"""Read the BED file of AneuFinder, which has a track for each cell."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from .._data.binned import binned_anndata
from ._formats import ANEUFINDER_TRACK
from ._long import CodedNames, read_rows
from ._tables import Chunk, Dialect, StrPath, open_table, text_lines

_COLUMNS = ["chrom", "start", "end", "state"]
_STATE = _COLUMNS.index("state")
# Early versions name the states. "zero-inflation" marks bins without reads, to which AneuFinder gives 0 copies.
_NAMED_STATES = {
    "zero-inflation": 0,
    "nullsomy": 0,
    "monosomy": 1,
    "disomy": 2,
    "trisomy": 3,
    "tetrasomy": 4,
    "multisomy": 5,
}


def _tracks(path: Path) -> tuple[dict[int, str], str]:
    """Return the cell of each track by the line on which it starts, and the separator of the rows."""
    cells: dict[int, str] = {}
    separator = " "
    for number, line in text_lines(path):
        if line.startswith("track "):
            if (track := ANEUFINDER_TRACK.match(line)) is None:
                raise ValueError(f"{path}, line {number}: this track is not a cell's CNV states. Read *_CNV.bed.gz.")
            cells[number] = track[1]
        elif "\t" in line:
            separator = "\t"
    if not cells:
        raise ValueError(f"{path} has no track named 'CNV state for ...'. Read the *_CNV.bed.gz of `exportCNVs`.")
    return cells, separator


def _copies(chunk: Chunk) -> dict[str, NDArray]:
    codes, states = chunk.labels(_STATE)
    copies = np.empty(len(states))
    for code, state in enumerate(states):
        if somy := re.fullmatch(r"(\d+)-somy", state):
            copies[code] = int(somy[1])
        elif state in _NAMED_STATES:
            copies[code] = _NAMED_STATES[state]
        else:
            chunk.refuse(codes == code, [_STATE], "is not one of AneuFinder's states, such as '2-somy'.")
    return {"X": copies[codes]}


def read_aneufinder(path: StrPath, *, bin_size: int | None = None, genome: str | None = None) -> AnnData:
    r"""Read the `*_CNV.bed.gz` that AneuFinder writes to its `BROWSERFILES` folder.

    Parameters
    ----------
    path
        The BED file, with a track for each cell and states such as "3-somy".
    bin_size
        Read onto bins of this many bases, as `pp.rebin` does. By default segments are cut wherever any cell has a
        breakpoint.
    genome
        The name of the genome build.

    Returns
    -------
    Cells, sorted by name, by bins in genome order. Sets `var["chromosome"]`, `var["start"]`, `var["end"]` and
    `uns["genome"]`.

    Examples
    --------
    >>> from pathlib import Path
    >>> import cellclone as cc
    >>> path = Path("sample_CNV.bed")
    >>> _ = path.write_text('track name="CNV state for a"\nchr1\t0\t5000\t3-somy\n')
    >>> cc.io.read_aneufinder(path).to_df()
       1:1-5000
    a         3
    """
    path = Path(path).expanduser()
    tracks, separator = _tracks(path)
    starts, names = np.array(list(tracks)), list(tracks.values())
    table = open_table(path, header=False, dialect=Dialect(separator, skiprows=starts[0]))
    if len(table.names) < len(_COLUMNS):
        raise table.error(starts[0] + 1, "a row needs a chromosome, a start, an end and a state.")
    header = _COLUMNS + [""] * (len(table.names) - len(_COLUMNS))
    table = replace(table, names=header, first_line=int(starts[0]) + 1, dialect=None)

    def cells_of(chunk: Chunk) -> CodedNames:
        track = np.searchsorted(starts, chunk.lines) - 1
        return track - track[0], names[track[0] : track[-1] + 1]

    rows = read_rows(table, cells_of, [_STATE], _copies, zero_based=True)
    if len(empty := np.setdiff1d(np.arange(len(starts)), np.searchsorted(starts, rows.line) - 1)):
        raise table.error(starts[empty[0]], f"the track of {names[empty[0]]!r} has no rows. The file may be truncated.")
    return binned_anndata(*rows.on_grid(bin_size), "copy_number", genome)
