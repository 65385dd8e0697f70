"""Read the long tables of HMMcopy, signals, CHISEL, SEACON and MEDICC2."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._data.binned import binned_anndata
from .._data.options import as_list
from .._data.scales import probed_rows, scale_of_values
from .._settings import logger
from ._formats import CELL, CHISEL_PAIR, MEDICC2_TOTAL, SAMPLE, SEACON_PAIR, STATE, TRACK, expect_format, open_calls
from ._long import calls, read_rows
from ._metadata import with_metrics
from ._tables import MISSING, Chunk, Dialect, StrPath, Table, column_key

_SIGNALS_ALLELES = [("cn_a", "cn_b"), ("A", "B"), ("state_AS_phased",), ("Maj", "Min"), ("state_AS",)]
# These hold the bins of several cells, or the segments of hundreds.
_JUDGED_ROWS = 30_000
_CALL_COLUMNS = {column_key(name) for name in (*STATE, "copy", "integer_median")}


def _alleles(chunk: Chunk, columns: Sequence[int], *, strict: bool = True) -> dict[str, NDArray]:
    """Read alleles from two columns of numbers, or from one of pairs such as "2|1" or "2,1"."""
    if len(columns) == 2:
        return {"cn_a": calls(chunk, columns[0]), "cn_b": calls(chunk, columns[1])}
    codes, texts = chunk.labels(columns[0])
    pairs = np.full((len(texts), 2), np.nan)
    for code, text in enumerate(texts):
        if pair := re.fullmatch(r"(\d+) *[|,] *(\d+)", text):
            pairs[code] = pair.groups()
        elif text not in MISSING and strict:
            raise chunk.error(np.argmax(codes == code), columns[0], "is not a pair of alleles such as '2|1' or '2,1'.")
    return {"cn_a": pairs[codes, 0], "cn_b": pairs[codes, 1]}


def _with_total(alleles: dict[str, NDArray]) -> dict[str, NDArray]:
    return {"X": alleles["cn_a"] + alleles["cn_b"]} | alleles


def _first_present(table: Table, choices: Sequence[Sequence[str]]) -> list[int]:
    """Return the columns of the first choice that the table has in full."""
    for names in choices:
        columns = [column for name in names if (column := table.find(name)) is not None]
        if len(columns) == len(names):
            return columns
    return []


def _states_count_from_one(table: Table, state: int) -> bool:
    """Tell the states of Bioconductor's HMMcopy, in which 3 is neutral, from the copy numbers of DLP+.

    DLP+ subtracts one from them, and scales `copy` and `median` to copies. Bioconductor leaves those as log2 ratios.
    """
    if table.find("integer_copy_number") is not None:
        return True
    level = table.find("copy", "median")
    if level is None or table.find("multiplier") is not None:
        return False
    top = next(table.chunks([state, level]))
    top = top.take(np.arange(min(len(top.lines), _JUDGED_ROWS)))
    states = top.numbers([state])[0]
    # This column is only evidence, so a field such as "Inf" in it is no fault.
    levels = pd.to_numeric([text.replace(",", ".") for text in top.text(level)], errors="coerce")
    called = np.isfinite(states + levels)
    if not called.any() or (states == 0).any():
        return False
    return bool(np.median(levels[called]) < 0.75 and np.median(states[called] - levels[called]) > 2.5)


def _scale_of_column(key: str, values: NDArray) -> str:
    """Return the scale of a long table's values, from the name of their column where they do not contradict it."""
    if key == "reads":
        return "reads"
    shown = scale_of_values(values[probed_rows(len(values))].astype(np.float32))
    # Unfiltered libraries have cells of any ploidy, so high or mixed levels do not speak against the name.
    is_call = key in _CALL_COLUMNS and shown in ("reads", "unknown")
    return "copy_number" if is_call or (key == "copy" and shown == "mixed") else shown


def _read_pairs(table: Table, pair: int, zero_based: bool | None, genome: str | None) -> AnnData:
    """Read a table that has both alleles in one column."""
    cell = table.require(*CELL)
    rows = read_rows(table, cell, [pair], lambda chunk: _with_total(_alleles(chunk, [pair])), zero_based=zero_based)
    return binned_anndata(*rows.on_grid(), "copy_number", genome)


def read_hmmcopy(
    path: StrPath | pd.DataFrame,
    *,
    metrics: StrPath | None = None,
    column: str | None = None,
    layers: Sequence[str] = (),
    bin_size: int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    skiprows: int = 0,
    genome: str | None = None,
) -> AnnData:
    r"""Read a DLP+, HMMcopy or signals table that has a row for each cell and bin, or each cell and segment.

    Parameters
    ----------
    path
        A table with the columns `cell_id`, `chr`, `start`, `end` and `state`, such as `reads.csv.gz`, or a data frame.
    metrics
        A table of per-cell metrics with a `cell_id` column, to be joined to `obs`.
    column
        The column to put into `X`. The default is `integer_copy_number` if there is one, and otherwise `state`.
        States that count from 1, as those of Bioconductor's HMMcopy do, become copy numbers.
    layers
        Further numeric columns to keep as layers, such as `["copy", "reads"]`.
    bin_size
        Read onto bins of this many bases, as `pp.rebin` does. By default bins stay as they are, and segments are cut
        wherever any cell has a breakpoint.
    sep, decimal, skiprows
        The separator, the decimal mark, and the number of lines to pass over. By default the first lines show them.
    genome
        The name of the genome build.

    Returns
    -------
    Cells, sorted by name, by bins in genome order. Sets `var["chromosome"]`, `var["start"]`, `var["end"]`,
    `uns["genome"]` and, where the table has them, `var["gc"]`, `var["map"]`, `layers["cn_a"]` and `layers["cn_b"]`.

    Examples
    --------
    >>> from pathlib import Path
    >>> import cellclone as cc
    >>> path = Path("reads.csv")
    >>> _ = path.write_text("cell_id,chr,start,end,state\na,1,1,500,2\na,1,501,1000,3\nb,1,1,1000,4\n")
    >>> cc.io.read_hmmcopy(path).to_df()
       1:1-500  1:501-1000
    a        2           3
    b        4           4
    """
    table = expect_format(open_calls(path, dialect=Dialect(sep, decimal, skiprows)), "hmmcopy", "medicc2")
    cell = table.require(*CELL, *SAMPLE, *TRACK)
    total = table.require(*STATE if column is None else [column], cure="Name the absolute copy numbers with `column=`.")
    key = table.keys[total]
    kept = {name: table.require(name) for name in as_list(layers)}
    alleles = _first_present(table, _SIGNALS_ALLELES)
    from_one = key == "state" and _states_count_from_one(table, total)

    def values_of(chunk: Chunk) -> dict[str, NDArray]:
        values = {name: chunk.numbers([place])[0] for name, place in kept.items()}
        # Other columns may hold log ratios.
        values["X"] = calls(chunk, total) if key in map(column_key, (*STATE, "reads")) else chunk.numbers([total])[0]
        if from_one:
            chunk.refuse(values["X"] < 1, [total], "is not a state of a table whose other states count from 1.")
            values["X"] = values["X"] - 1
        # A total without a pair, as in "7", means that the alleles are not known.
        return values | (_alleles(chunk, alleles, strict=False) if alleles else {})

    rows = read_rows(table, cell, [total, *kept.values(), *alleles], values_of, per_bin=("gc", "map"))
    matrices, obs, var = rows.on_grid(bin_size)
    if metrics is not None:
        obs = with_metrics(obs, metrics)
    return binned_anndata(matrices, obs, var, _scale_of_column(key, matrices["X"]), genome)


def read_chisel(path: StrPath, *, genome: str | None = None) -> AnnData:
    r"""Read CHISEL's `calls.tsv`.

    Each cell's own calls are read, from `HAP_CN` or `CN_STATE`. `CORRECTED_HAP_CN` is never used: it is the consensus
    of CHISEL's clones, and clustering it would only find those again.

    Parameters
    ----------
    path
        The table of calls.
    genome
        The name of the genome build.

    Returns
    -------
    Cells, sorted by name, by bins in genome order, with total copy numbers in `X`. Sets `layers["cn_a"]`,
    `layers["cn_b"]`, `var["chromosome"]`, `var["start"]`, `var["end"]` and `uns["genome"]`.

    Examples
    --------
    >>> from pathlib import Path
    >>> import cellclone as cc
    >>> path = Path("calls.tsv")
    >>> _ = path.write_text("#CHR\tSTART\tEND\tCELL\tCN_STATE\nchr6\t0\t5000000\tAAAC\t2|1\n")
    >>> cc.io.read_chisel(path).to_df()
          6:1-5000000
    AAAC            3
    """
    table = expect_format(open_calls(path), "chisel")
    return _read_pairs(table, table.require(*CHISEL_PAIR), True, genome)


def read_seacon(path: StrPath, *, genome: str | None = None) -> AnnData:
    r"""Read SEACON's `calls.tsv`, which has both alleles in one field, as in "2,1".

    Parameters
    ----------
    path
        A table with the columns `cell`, `chrom`, `start` and `end`, and `CN` or `hapCN`.
    genome
        The name of the genome build.

    Returns
    -------
    Cells, sorted by name, by bins in genome order, with total copy numbers in `X`. Sets `layers["cn_a"]`,
    `layers["cn_b"]`, `var["chromosome"]`, `var["start"]`, `var["end"]` and `uns["genome"]`.

    Examples
    --------
    >>> from pathlib import Path
    >>> import cellclone as cc
    >>> path = Path("calls.tsv")
    >>> _ = path.write_text("cell\tchrom\tstart\tend\tCN\na\tchr1\t1000001\t2000000\t2,1\n")
    >>> cc.io.read_seacon(path).to_df()
       1:1000001-2000000
    a                  3
    """
    # A field that is not a pair makes the table look like another, and is best named by its line.
    table = expect_format(open_calls(path), "seacon", "chisel", "hmmcopy")
    return _read_pairs(table, table.require(*SEACON_PAIR), None, genome)


def read_medicc2(
    path: StrPath,
    *,
    alleles: Sequence[str] | None = None,
    normal_name: str | None = "diploid",
    genome: str | None = None,
) -> AnnData:
    r"""Read the input of MEDICC2, or its `final_cn_profiles.tsv` without the inferred ancestors and the normal.

    Parameters
    ----------
    path
        A table with the columns `sample_id`, `chrom`, `start` and `end`, and copy numbers.
    alleles
        The two columns of alleles, or the one column of total copy numbers. The default is `cn_a` and `cn_b`, or else
        `total_cn`.
    normal_name
        The artificial normal sample to leave out, or `None` if the normal is a real one.
    genome
        The name of the genome build.

    Returns
    -------
    Samples, sorted by name, by segments in genome order, with total copy numbers in `X`. Sets `var["chromosome"]`,
    `var["start"]`, `var["end"]`, `uns["genome"]` and, for two alleles, `layers["cn_a"]` and `layers["cn_b"]`.

    Examples
    --------
    >>> from pathlib import Path
    >>> import cellclone as cc
    >>> path = Path("profiles.tsv")
    >>> _ = path.write_text("sample_id chrom start end cn_a cn_b\ns chr1 0 900 2 1\ninternal_1 chr1 0 900 1 1\n")
    >>> cc.io.read_medicc2(path).to_df()
       1:1-900
    s        3
    """
    table = expect_format(open_calls(path), "medicc2", "hmmcopy")
    if alleles is None:
        columns = _first_present(table, [("cn_a", "cn_b")]) or [table.require(*MEDICC2_TOTAL)]
    else:
        columns = [table.require(name) for name in as_list(alleles)]
    if len(columns) not in (1, 2):
        raise ValueError(f"`alleles` must name one or two columns, not {alleles!r}.")

    def values_of(chunk: Chunk) -> dict[str, NDArray]:
        return _with_total(_alleles(chunk, columns)) if len(columns) == 2 else {"X": calls(chunk, columns[0])}

    rows = read_rows(table, table.require(*SAMPLE, *CELL), columns, values_of, zero_based=True)
    real = np.array([name != normal_name and not re.fullmatch(r"internal_?\d*", name) for name in rows.cells])
    logger.info("Left out %d ancestors and artificial samples.", np.sum(~real))
    return binned_anndata(*rows.only(real).on_grid(), "copy_number", genome)
