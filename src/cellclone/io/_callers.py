"""Read the long tables of HMMcopy, signals, CHISEL, MEDICC2 and inferCNV."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._data.binned import binned_anndata
from .._settings import logger
from ._formats import ALLELE_PAIR, CELL, GENE, MEDICC2_TOTAL, SAMPLE, STATE, TRACK, open_as, open_calls
from ._long import calls, read_rows
from ._tables import Chunk, StrPath, Table, column_key
from ._wide import check_names

_SIGNALS_ALLELES = [("cn_a", "cn_b"), ("A", "B"), ("state_AS_phased",), ("Maj", "Min"), ("state_AS",)]
_SCALES = dict.fromkeys(map(column_key, (*STATE, "copy", "integer_median")), "copy_number") | {"reads": "reads"}
# inferCNV's six states stand for 0, 0.5, 1, 1.5, 2 and 3 times the reference.
_INFERCNV_COPIES = {1: 0, 2: 1, 3: 2, 4: 3, 5: 4, 6: 6}


def _alleles(chunk: Chunk, columns: Sequence[int], *, strict: bool = True) -> dict[str, NDArray]:
    """Read alleles from two columns of numbers, or from one of pairs such as "2|1"."""
    if len(columns) == 2:
        return {"cn_a": calls(chunk, columns[0]), "cn_b": calls(chunk, columns[1])}
    codes, texts = chunk.labels(columns[0])
    pairs = np.full((len(texts), 2), np.nan)
    for code, text in enumerate(texts):
        if pair := re.fullmatch(r"(\d+) *\| *(\d+)", text):
            pairs[code] = pair.groups()
        elif text and strict:
            raise chunk.error(np.argmax(codes == code), columns[0], "is not a pair of alleles such as '2|1'.")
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


def read_metrics(path: StrPath, *cell_column: str) -> pd.DataFrame:
    """Read a table with one row for each cell, indexed by the first of the named columns that it has."""
    table = open_calls(path)
    cell, rows = table.require(*cell_column), table.read()
    names = rows.text(cell)
    check_names(table, names, rows.lines)
    return rows.frame([column for column in range(len(table.names)) if column != cell]).set_axis(list(names))


def with_metrics(obs: pd.DataFrame, path: StrPath) -> pd.DataFrame:
    """Return the table of per-cell metrics at `path`, aligned with `obs`."""
    metrics = read_metrics(path, *CELL)
    absent = obs.index.difference(metrics.index)
    if len(absent) == len(obs):
        raise ValueError(
            f"No cell of the calls is in {path}. The calls have {list(obs.index[:3])} and the metrics have "
            f"{list(metrics.index[:3])}. Give the metrics of the same library."
        )
    if len(absent):
        warnings.warn(f"{path} has no metrics for {len(absent)} cells, such as {absent[0]!r}.", stacklevel=3)
        metrics = metrics.astype(dict.fromkeys(metrics.select_dtypes(bool), "boolean"))
    return metrics.reindex(obs.index)


def read_hmmcopy(
    path: StrPath,
    *,
    metrics: StrPath | None = None,
    column: str | None = None,
    layers: Sequence[str] = (),
    bin_size: int | None = None,
    genome: str | None = None,
) -> AnnData:
    r"""Read a DLP+, HMMcopy or signals table that has a row for each cell and bin, or each cell and segment.

    Parameters
    ----------
    path
        A table with the columns `cell_id`, `chr`, `start`, `end` and `state`, such as `reads.csv.gz`.
    metrics
        A table of per-cell metrics with a `cell_id` column, to be joined to `obs`.
    column
        The column to put into `X`. The default is `integer_copy_number` if there is one, and otherwise `state`.
    layers
        Further numeric columns to keep as layers, such as `["copy", "reads"]`.
    bin_size
        Read onto bins of this many bases, as `pp.rebin` does. By default bins stay as they are, and segments are cut
        wherever any cell has a breakpoint.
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
    table = open_as(path, "hmmcopy", "medicc2")
    cell = table.require(*CELL, *SAMPLE, *TRACK)
    total = table.require(*STATE if column is None else [column], cure="Name the absolute copy numbers with `column=`.")
    kept = {name: table.require(name) for name in ([layers] if isinstance(layers, str) else layers)}
    alleles = _first_present(table, _SIGNALS_ALLELES)

    def values_of(chunk: Chunk) -> dict[str, NDArray]:
        values = {name: chunk.numbers([at])[0] for name, at in kept.items()} | {"X": calls(chunk, total)}
        # A total without a pair, as in "7", means that the alleles are not known.
        return values | (_alleles(chunk, alleles, strict=False) if alleles else {})

    rows = read_rows(table, cell, [total, *kept.values(), *alleles], values_of, per_bin=("gc", "map"))
    matrices, obs, var = rows.on_grid(bin_size)
    if metrics is not None:
        obs = with_metrics(obs, metrics)
    return binned_anndata(matrices, obs, var, _SCALES.get(column_key(table.names[total])), genome)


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
    table = open_as(path, "chisel")
    pair = [table.require(*ALLELE_PAIR)]
    rows = read_rows(table, table.require(*CELL), pair, lambda part: _with_total(_alleles(part, pair)), zero_based=True)
    return binned_anndata(*rows.on_grid(), "copy_number", genome)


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
    table = open_as(path, "medicc2", "hmmcopy")
    if alleles is None:
        columns = _first_present(table, [("cn_a", "cn_b")]) or [table.require(*MEDICC2_TOTAL)]
    else:
        columns = [table.require(name) for name in ([alleles] if isinstance(alleles, str) else alleles)]
    if len(columns) not in (1, 2):
        raise ValueError(f"`alleles` must name one or two columns, not {alleles!r}.")

    def values_of(chunk: Chunk) -> dict[str, NDArray]:
        return _with_total(_alleles(chunk, columns)) if len(columns) == 2 else {"X": calls(chunk, columns[0])}

    rows = read_rows(table, table.require(*SAMPLE, *CELL), columns, values_of, zero_based=True)
    real = np.array([name != normal_name and not re.fullmatch(r"internal_?\d*", name) for name in rows.cells])
    logger.info("Left out %d ancestors and artificial samples.", np.sum(~real))
    return binned_anndata(*rows.only(real).on_grid(), "copy_number", genome)


def read_infercnv(path: StrPath, *, genome: str | None = None) -> AnnData:
    r"""Read the `pred_cnv_genes.dat` of inferCNV's six-state HMM as copy numbers against a diploid reference.

    States 1 to 6 become 0, 1, 2, 3, 4 and 6 copies, and a gene that is not listed for a cell has 2. Cells and genes
    that are neutral throughout are not in the file. For inferCNV's matrices, use `read_table`.

    Parameters
    ----------
    path
        The table of predicted states.
    genome
        The name of the genome build.

    Returns
    -------
    Cells, or groups of cells if inferCNV ran on those, by genes in genome order. Sets `var["chromosome"]`,
    `var["start"]`, `var["end"]` and `uns["genome"]`.

    Examples
    --------
    >>> from pathlib import Path
    >>> import cellclone as cc
    >>> path = Path("pred_cnv_genes.dat")
    >>> _ = path.write_text("cell_group_name state gene chr start end\na 2 TP73 chr1 10 90\nb 5 MYC chr8 10 90\n")
    >>> cc.io.read_infercnv(path).to_df()
       TP73  MYC
    a     1    2
    b     2    4
    """
    table = open_as(path, "infercnv")
    state, gene = table.require("state"), table.require(*GENE, cure="Read the run's pred_cnv_genes.dat.")

    def values_of(chunk: Chunk) -> dict[str, NDArray]:
        copies = pd.Series(calls(chunk, state)).map(_INFERCNV_COPIES).to_numpy(float)
        if np.isnan(copies).any():
            raise chunk.error(np.isnan(copies).argmax(), state, "is not one of inferCNV's states, 1 to 6. Correct it.")
        return {"X": copies}

    rows = read_rows(table, table.require("cell_group_name"), [state], values_of, gene=gene)
    # State 3 is neutral among six states, where it is seldom listed, but is the gain among three.
    looks_like_three = rows.values["X"].max() == _INFERCNV_COPIES[3] and "HMMi6" not in table.path.name
    if looks_like_three or "HMMi3" in table.path.name:
        raise ValueError(
            f"{table.path} seems to be from inferCNV's three-state HMM, whose loss, neutral and gain are not copy "
            "numbers. Run inferCNV with HMM_type='i6', and keep 'HMMi6' in the name of the file."
        )
    return binned_anndata(*rows.as_matrices(absent=2), "copy_number", genome)
