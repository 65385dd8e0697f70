"""Read wide tables of copy numbers, ratios or log ratios."""

import warnings
from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._data.binned import binned_anndata
from .._genome.builds import build_name
from .._genome.coordinates import chromosomes
from ._formats import format_of, open_as
from ._tables import CHROMOSOME, END, START, StrPath
from ._wide import Side, read_wide

Scale = Literal["copy_number", "ratio", "log2_ratio", "reads"]


def _evident_scale(values: NDArray[np.float32]) -> Scale | None:
    probe = values[:: max(1, len(values) // 64)]
    called = probe[~np.isnan(probe)]
    whole = np.array_equal(called, np.rint(called))
    if (values < 0).any():
        # Whole negative numbers are more likely codes for a missing call.
        return None if whole else "log2_ratio"
    if not called.any():
        return None
    level = np.median(called[called > 0])
    return "reads" if level > 12 else "ratio" if level < 1.4 and not whole else "copy_number"


def _as_copy_numbers(
    values: NDArray[np.float32], cells: pd.Index, scale: Scale | None, ploidy: float | Mapping[str, float] | pd.Series
) -> NDArray[np.float32]:
    if scale not in ("ratio", "log2_ratio"):
        raise ValueError(
            f"`ploidy` converts ratios, but the scale of these values is {scale or 'unknown'}. Leave `ploidy` out, or "
            "pass `scale='ratio'` or `scale='log2_ratio'`."
        )
    given = pd.to_numeric(pd.Series(ploidy, index=cells), errors="coerce").to_numpy(float)
    if (unusable := ~((given > 0) & np.isfinite(given))).any():
        raise ValueError(f"`ploidy` must be a number above 0 for every cell, and is not for {cells[unusable][0]!r}.")
    return (np.exp2(values) if scale == "log2_ratio" else values) * given.astype(np.float32)[:, None]


def _with_sex_chromosomes(var: pd.DataFrame, genome: str | None) -> pd.DataFrame:
    """Rename 23 and 24, the numbers that CopyKAT and CopyKit's pipeline give to the human X and Y."""
    human = (build := build_name(genome)) is None or build.startswith(("hg", "hs1"))
    if not human or var["chromosome"].isin(["X", "25"]).any():
        return var
    return var.assign(chromosome=chromosomes(var["chromosome"].astype(object).replace({"23": "X", "24": "Y"}).array))


def read_table(
    path: StrPath,
    *,
    cells: Side | None = None,
    header: bool | None = None,
    zero_based: bool | None = None,
    scale: Scale | None = None,
    ploidy: float | Mapping[str, float] | pd.Series | None = None,
    genome: str | None = None,
) -> AnnData:
    r"""Read a matrix of cells by bins or of bins by cells, such as those of CopyKit, CopyKAT, inferCNV and SCICoNE.

    Coordinates may be in columns, or in names such as `1_3000001_3500000` and `chr1:1-500000`. In a table of bare
    numbers the rows are cells.

    Parameters
    ----------
    path
        A table separated by tabs, commas, semicolons or spaces, which may be gzipped.
    cells
        Whether the cells are the "rows" or the "columns". It is needed only if neither coordinates nor names show it.
    header
        Whether the first row names the columns. It is needed only if those names look like copy numbers.
    zero_based
        Whether starts count from 0 and ends are excluded, as in BED. By default they are taken to if a bin starts at
        0, or bins start where others end.
    scale
        What the values are: "copy_number", "ratio", "log2_ratio" or "reads". By default the values show it.
    ploidy
        Convert ratios or log2 ratios to copy numbers, with this ploidy for all cells or one for each cell name.
        Without it, values stay as they are.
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
    if scale not in (None, "copy_number", "ratio", "log2_ratio", "reads"):
        raise ValueError(f"`scale` must be 'copy_number', 'ratio', 'log2_ratio' or 'reads', not {scale!r}.")
    table = open_as(path, "loupe", header=header)
    wide = read_wide(table, cells, zero_based)
    if format_of(table) == "loupe":
        warnings.warn("The rows are tree nodes. `read_cellranger_dna` keeps only the single cells.", stacklevel=2)
    values, scale = wide.values, scale or _evident_scale(wide.values)
    if ploidy is not None:
        values, scale = _as_copy_numbers(values, wide.obs.index, scale, ploidy), "copy_number"
    numbered = table.find("chrompos", "abspos") is not None and "chromosome" in wide.var
    var = _with_sex_chromosomes(wide.var, genome) if numbered else wide.var
    return binned_anndata({"X": values}, wide.obs, var, scale, genome)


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
    table = open_as(path)
    for spellings in (CHROMOSOME, START, END):
        table.require(*spellings)
    return read_table(path, genome=genome)
