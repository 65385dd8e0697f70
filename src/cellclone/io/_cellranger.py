"""Read the output of Cell Ranger DNA."""

import glob
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._data.binned import binned_anndata
from ._formats import expect_format, format_of, open_calls
from ._long import calls, read_rows
from ._metadata import read_metrics
from ._tables import StrPath, Table, column_key
from ._wide import read_wide

_CALLS = ("node_cnv_calls.bed", "node_unmerged_cnv_calls.bed")
_METRICS = ("per_cell_summary_metrics.csv",)
_BED_COLUMNS = ["chrom", "start", "end", "id", "copy_number", "event_confidence"]


def _find(folder: Path, names: tuple[str, ...], prefix: str = "*") -> Path | None:
    """Find one of Cell Ranger's files, which may be gzipped and have the sample's name in front."""
    for name in names:
        found = [path for suffix in ("", ".gz") for path in sorted(folder.glob(f"{prefix}{name}{suffix}"))]
        if len({path.name.removesuffix(".gz") for path in found}) > 1:
            raise ValueError(f"{folder} holds several samples: {[path.name for path in found]}. Name one file.")
        if found:
            return found[0]
    return None


def find_calls(folder: Path) -> Path | None:
    """Return the BED file of calls in a run's folder or its `outs`, if there is one."""
    return _find(folder, _CALLS) or _find(folder / "outs", _CALLS)


def _cells_among(nodes: NDArray[np.int64], metrics: pd.DataFrame | None, path: Path) -> NDArray[np.bool_]:
    """Tell cells, whose ids are 0 to N - 1, from the N - 1 groups of cells that follow them."""
    if metrics is None:
        if len(nodes) % 2 == 0 or nodes.max() != len(nodes) - 1:
            raise ValueError(
                f"The ids in {path} do not run from 0 to 2N - 2, so cells cannot be told from tree nodes. It may be "
                "truncated or filtered. Give the run's per_cell_summary_metrics.csv as `metrics=`."
            )
        warnings.warn(
            f"Without `metrics=`, ids 0 to {len(nodes) // 2} are taken as cells, and no others.", stacklevel=3
        )
        return nodes <= len(nodes) // 2
    listed = np.isin(nodes, metrics["cell_id"])
    fit_the_tree = metrics["cell_id"].max() == len(metrics) - 1 and nodes.max() <= 2 * len(metrics) - 2
    if not (listed.all() or fit_the_tree):
        raise ValueError(
            f"The metrics list {len(metrics)} cells, which does not fit the ids up to {nodes.max()} in {path}. "
            "Give the unfiltered per_cell_summary_metrics.csv of the same run."
        )
    return listed


def _read_loupe(table: Table, genome: str | None) -> AnnData:
    wide = read_wide(table)
    single = (wide.obs.rename(columns=column_key)["numcells"] == 1).to_numpy()
    if not single.any():
        raise ValueError(f"Every row of {table.source} is a group of cells. Read node_cnv_calls.bed for single cells.")
    if not single.all():
        warnings.warn(f"Left out {np.sum(~single)} groups of cells. node_cnv_calls.bed has every cell.", stacklevel=3)
    return binned_anndata({"X": wide.values[single]}, wide.obs[single], wide.var, "copy_number", genome)


def read_cellranger_dna(
    path: StrPath, *, metrics: StrPath | None = None, bin_size: int | None = None, genome: str | None = None
) -> AnnData:
    r"""Read the cells of a Cell Ranger DNA run, without the nodes of its tree.

    Parameters
    ----------
    path
        The run's folder, its `node_cnv_calls.bed` or `node_unmerged_cnv_calls.bed`, or a CSV export from Loupe.
    metrics
        The `per_cell_summary_metrics.csv`, which gives the cells their barcodes. The default is the one beside the
        BED file. Without any, cells are named by their ids.
    bin_size
        Read the BED file onto bins of this many bases, as `pp.rebin` does. By default segments are cut wherever any
        cell has a breakpoint, which approaches the caller's 20 kb bins in a large run.
    genome
        The name of the genome build.

    Returns
    -------
    Cells by bins in genome order, with the metrics in `obs`. Sets `var["chromosome"]`, `var["start"]`, `var["end"]`
    and `uns["genome"]`.

    Examples
    --------
    >>> from pathlib import Path
    >>> import cellclone as cc
    >>> path = Path("node_cnv_calls.bed")
    >>> _ = path.write_text("#chrom start end id copy_number\n1 0 20000 0 2\n1 0 20000 1 4\n1 0 20000 2 3\n")
    >>> cc.io.read_cellranger_dna(path).to_df()
       1:1-20000
    0          2
    1          4
    """
    path = Path(path).expanduser()
    bed = find_calls(path) if path.is_dir() else path
    if bed is None:
        raise FileNotFoundError(f"There is no {_CALLS[0]} in {path}. Name the `outs` folder of a Cell Ranger DNA run.")
    table = expect_format(open_calls(bed), "cellranger_dna", "loupe")
    if format_of(table) == "loupe":
        if metrics is not None or bin_size is not None:
            raise ValueError("`metrics` and `bin_size` apply to BED files, not to a Loupe export. Leave them out.")
        return _read_loupe(table, genome)
    if not table.has_header and len(table.names) in (5, 6):
        table = replace(table, names=_BED_COLUMNS[: len(table.names)])
    metrics = metrics or _find(bed.parent, _METRICS, glob.escape(bed.name.rpartition("node_")[0]))
    cells = None if metrics is None else read_metrics(metrics, "barcode")
    if cells is not None:
        cells = cells.rename(columns=lambda name: "cell_id" if column_key(name) == "cellid" else name)
        if "cell_id" not in cells or cells["cell_id"].dtype.kind != "i" or not cells["cell_id"].is_unique:
            raise ValueError(f"{metrics} needs a column 'cell_id' with a different whole number for each cell.")
    copies = table.require("copy_number")
    rows = read_rows(table, table.require("id"), [copies], lambda chunk: {"X": calls(chunk, copies)}, zero_based=True)
    nodes = pd.to_numeric(rows.cells, errors="coerce").to_numpy(float)
    if (faulty := nodes != np.floor(np.abs(nodes))).any():
        raise table.error(rows.line[faulty[rows.cell].argmax()], "the id is not the number of a cell or a node.")
    matrices, obs, var = rows.only(_cells_among(nodes.astype(np.int64), cells, bed)).on_grid(bin_size)
    if cells is not None:
        obs = cells.iloc[pd.Index(cells["cell_id"]).get_indexer(pd.to_numeric(obs.index))]
    return binned_anndata(matrices, obs, var, "copy_number", genome)
