"""Read wide tables of copy numbers, reads, ratios or log ratios."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._data.binned import binned_anndata
from .._data.options import as_list, check_choice
from .._data.scales import RATIO_SCALES, probed_rows, scale_of_values, to_ratios
from ._copykat import is_copykat, with_sex_chromosomes
from ._formats import expect_format, format_of, is_infercnv_state_matrix, open_calls
from ._infercnv import copies_of_state_matrix, has_infercnv_name, refuse_unnamed_states
from ._roles import Side
from ._tables import CHROMOSOME, END, START, Dialect, StrPath, Table
from ._wide import read_wide


def _scale_of(table: Table, values: NDArray[np.float32]) -> str:
    """Return the scale that the caller is known to write, or else the one that the values show."""
    if is_copykat(table, values):
        return "ln_ratio"
    if "repr_intensities" in table.file_name:
        return "ratio"
    if table.file_name.startswith("SegBreaks"):
        raise ValueError(f"{table.source} marks Ginkgo's breakpoints with 0 and 1. Read the SegCopy beside it.")
    refuse_unnamed_states(table, values)
    return scale_of_values(values[probed_rows(len(values))])


def _as_copy_numbers(
    values: NDArray[np.float32], cells: pd.Index, scale: str, ploidy: float | Mapping[str, float] | pd.Series
) -> NDArray[np.float32]:
    if scale not in RATIO_SCALES:
        raise ValueError(
            f"`ploidy` converts ratios, but the scale of these values is {scale}. Leave `ploidy` out, or "
            "pass `scale='ratio'` or `scale='log2_ratio'`."
        )
    given = pd.to_numeric(pd.Series(ploidy, index=cells), errors="coerce").to_numpy(float)
    if (unusable := ~((given > 0) & np.isfinite(given))).any():
        raise ValueError(f"`ploidy` must be a number above 0 for every cell, and is not for {cells[unusable][0]!r}.")
    return (to_ratios(values, scale) * given.astype(np.float32)[:, None]).astype(np.float32, copy=False)


def read_table(
    path: StrPath | pd.DataFrame,
    *,
    cells: Side | None = None,
    annotations: Sequence[str] | None = None,
    header: bool | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    skiprows: int = 0,
    zero_based: bool | None = None,
    scale: Literal["copy_number", "reads", "ratio", "log2_ratio", "ln_ratio"] | None = None,
    ploidy: float | Mapping[str, float] | pd.Series | None = None,
    genome: str | None = None,
) -> AnnData:
    r"""Read a matrix of cells by bins or of bins by cells, such as those of CopyKit, CopyKAT, inferCNV and SCICoNE.

    Coordinates may be in columns, or in names such as `1_3000001_3500000` and `chr1:1-500000`. In a table of bare
    numbers the rows are cells.

    Parameters
    ----------
    path
        A table separated by tabs, commas, semicolons or spaces, which may be gzipped, or a data frame.
    cells
        Whether the cells are the "rows" or the "columns". It is needed only if neither coordinates nor names show it.
    annotations
        The columns of numbers that describe the rows, and go to `obs` or `var`. It is needed only where a column's
        role is unclear. An empty list says that there are none besides the usual ones, such as `gc` and `width`.
    header
        Whether the first row names the columns. It is needed only if those names look like copy numbers.
    sep, decimal, skiprows
        The separator, the decimal mark, and the number of lines to pass over. By default the first lines show them.
    zero_based
        Whether starts count from 0 and ends are excluded, as in BED. By default they are taken to if a bin starts at
        0, or bins start where others end.
    scale
        What the values are: "copy_number", "reads", "ratio", "log2_ratio", or "ln_ratio" for natural logarithms. By
        default the caller's layout or the values show it. Later calls believe it until the values are converted.
    ploidy
        Convert ratios or log ratios to copy numbers, with this ploidy for all cells or one for each cell name.
        Without it, values stay as they are, except that inferCNV's states become copy numbers.
    genome
        The name of the genome build.

    Returns
    -------
    Cells, in the order of the file, by bins. With coordinates, the bins are in genome order and `var["chromosome"]`,
    `var["start"]` and `var["end"]` are set. Columns that describe the rows go to `obs` or `var`. Sets `uns["genome"]`.

    Examples
    --------
    >>> from pathlib import Path
    >>> import cellclone as cc
    >>> path = Path("ratios.csv")
    >>> _ = path.write_text(",a,b\nchr2:1-500,0.5,1\nchr1:1-500,1,1.5\n")
    >>> cc.io.read_table(path, ploidy=2).to_df()
       1:1-500  2:1-500
    a        2        1
    b        3        2
    """
    check_choice("scale", scale, [None, "copy_number", "reads", *RATIO_SCALES])
    annotations = None if annotations is None else as_list(annotations)
    table = expect_format(open_calls(path, header, Dialect(sep, decimal, skiprows)), "loupe", ignored=annotations or ())
    wide = read_wide(table, cells or ("columns" if has_infercnv_name(table) else None), zero_based, annotations)
    if format_of(table) == "loupe":
        warnings.warn("The rows are tree nodes. `read_cellranger_dna` keeps only the single cells.", stacklevel=2)
    if scale is None and is_infercnv_state_matrix(table):
        values, found = copies_of_state_matrix(table, wide.values), "copy_number"
    else:
        values, found = wide.values, scale or _scale_of(table, wide.values)
    if ploidy is not None:
        values, found = _as_copy_numbers(values, wide.obs.index, found, ploidy), "copy_number"
    return binned_anndata({"X": values}, wide.obs, with_sex_chromosomes(table, wide.var, genome), found, genome)


def read_ginkgo(path: StrPath, *, genome: str | None = None) -> AnnData:
    r"""Read Ginkgo's `SegCopy`, whose bins vary in length and include the masked gaps before them.

    Parameters
    ----------
    path
        A table with the columns `CHR`, `START` and `END`, and one for each cell.
    genome
        The name of the genome build.

    Returns
    -------
    Cells, in the order of the file, by bins in genome order. Sets `var["chromosome"]`, `var["start"]`, `var["end"]`
    and `uns["genome"]`.

    Examples
    --------
    >>> from pathlib import Path
    >>> import cellclone as cc
    >>> path = Path("SegCopy")
    >>> _ = path.write_text("CHR\tSTART\tEND\ta\tb\nchr1\t1\t1838219\t2\t3\n")
    >>> cc.io.read_ginkgo(path).to_df()
       1:1-1838219
    a            2
    b            3
    """
    table = expect_format(open_calls(path))
    for spellings in (CHROMOSOME, START, END):
        table.require(*spellings)
    # Ginkgo writes no other columns, so each of the rest is a cell.
    wide = read_wide(table, annotations=[])
    return binned_anndata({"X": wide.values}, wide.obs, wide.var, _scale_of(table, wide.values), genome)
