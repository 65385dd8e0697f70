"""Read the HMM states of inferCNV, with the cells and genes that the files beside them hold."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from natsort import natsorted
from numpy.typing import NDArray

from .._data.binned import binned_anndata, check_memory
from ._formats import GENE, expect_format, open_calls
from ._gene_positions import read_gene_positions
from ._long import calls, read_rows
from ._metadata import check_names
from ._tables import Chunk, StrPath, Table, open_table
from ._wide import Wide, read_wide

# The six states stand for 0, 0.5, 1, 1.5, 2 and 3 times the reference. There is no state 0.
_COPIES = np.array([np.nan, 0, 1, 2, 3, 4, 6], np.float32)
_STATES = range(1, len(_COPIES))
_NEUTRAL_STATE = 3
_NEUTRAL_COPIES = 2
_GROUP = "cell_group_name"
# Every file of one HMM run has its model, its clustering and its mode in its name.
_RUN = re.compile(r"HMMi\d.*?hmm_mode-[a-z]+")


def has_infercnv_name(table: Table) -> bool:
    """Tell whether a file is named as inferCNV names its matrices, which have the cells in columns."""
    return re.search(r"infercnv.*\.(observations|references)\.txt|^expr\.infercnv", table.file_name) is not None


def _commonest_state(values: NDArray[np.float32]) -> int | None:
    """Return the commonest value if all are states, and otherwise `None`."""
    counts = [np.count_nonzero(values == state) for state in _STATES]
    return _STATES[int(np.argmax(counts))] if sum(counts) == values.size else None


def refuse_unnamed_states(table: Table, values: NDArray[np.float32]) -> None:
    """Refuse a matrix of inferCNV's that was renamed, and could hold either states or copy numbers."""
    if "infercnv" in table.file_name.lower() and _commonest_state(values) == _NEUTRAL_STATE:
        raise ValueError(
            f"{table.source} seems to hold inferCNV's states 1 to 6, of which 3 is neutral. Read it with "
            "`cc.io.read_infercnv`, or pass `scale='copy_number'` if these are copy numbers."
        )


def _refuse_three_states(table: Table, looks_like_three: bool) -> None:
    if "HMMi3" in table.file_name or (looks_like_three and "HMMi6" not in table.file_name):
        raise ValueError(
            f"{table.source} seems to be from inferCNV's three-state HMM, whose loss, neutral and gain are not copy "
            "numbers. Run inferCNV with HMM_type='i6', and keep 'HMMi6' in the name of the file."
        )


def copies_of_state_matrix(table: Table, states: NDArray[np.float32]) -> NDArray[np.float32]:
    """Turn a matrix of the six states into copy numbers."""
    commonest = _commonest_state(states)
    if commonest is None:
        raise ValueError(
            f"{table.source} holds {states[~np.isin(states, _STATES)][0]:g}, which is not one of inferCNV's states, 1 "
            "to 6. Read a matrix of other values with `cc.io.read_table` and its `scale=`."
        )
    # Among three states, 2 is neutral.
    _refuse_three_states(table, commonest == 2 and states.max() <= 3)
    return _COPIES[states.astype(np.uint8)]


def _beside(path: Path, suffix: str) -> Path | None:
    """Find the file of the same run that ends in `suffix`. The Bayesian step's files have another prefix."""
    found = sorted([*path.parent.glob(f"*{suffix}"), *path.parent.glob(f"*{suffix}.gz")])
    same_prefix = [other for other in found if path.name.startswith(other.name.rpartition(suffix)[0] + ".")]
    run = _RUN.search(path.name)
    same_run = [other for other in found if run is not None and run[0] in other.name]
    if same_prefix:
        return max(same_prefix, key=lambda other: len(other.name))
    return same_run[0] if len(same_run) == 1 else None


def _genes_used(path: Path) -> pd.DataFrame | None:
    """Return the place of every gene that the run looked at, if its list is beside `path`."""
    if (listing := _beside(path, ".genes_used.dat")) is None:
        return None
    genes = read_gene_positions(listing).drop_duplicates("symbol")
    return genes.set_axis(list(genes["symbol"]))[["chromosome", "start", "end"]]


def _cell_groups(path: Path) -> pd.DataFrame | None:
    """Return the group of every cell of the run, if their list is beside `path`."""
    if (listing := _beside(path, ".cell_groupings")) is None:
        return None
    table = open_table(listing, [_GROUP])
    rows = table.read()
    cells = rows.text(table.require("cell"))
    check_names(table, cells, rows.lines)
    groups = pd.DataFrame({_GROUP: pd.Categorical(rows.text(table.require(_GROUP)))}, index=list(cells))
    return groups.loc[natsorted(sorted(cells))]


def _check_listed(path: Path, names: pd.Index, listed: pd.Index, suffix: str) -> None:
    if len(absent := names.difference(listed)):
        raise ValueError(
            f"{path} has {absent[0]!r}, which the {suffix} beside it lacks. Keep each run in its own folder."
        )


def _read_predictions(table: Table, path: Path) -> Wide:
    """Read `pred_cnv_genes.dat`, and add the neutral genes and cells that it leaves out."""
    state, gene = table.require("state"), table.require(*GENE, cure="Read the run's pred_cnv_genes.dat.")

    def values_of(chunk: Chunk) -> dict[str, NDArray]:
        states = calls(chunk, state)
        chunk.refuse(~np.isin(states, _STATES), [state], "is not one of inferCNV's states, 1 to 6. Correct it.")
        return {"X": _COPIES[states.astype(np.uint8)]}

    rows = read_rows(table, table.require(_GROUP), [state], values_of, zero_based=False, gene=gene)
    # State 3 is neutral among six states, where it is seldom listed, but is the gain among three.
    _refuse_three_states(table, rows.values["X"].max() == _NEUTRAL_COPIES)
    matrices, obs, var = rows.as_matrices(absent=_NEUTRAL_COPIES)
    copies = pd.DataFrame(matrices["X"].astype(np.uint8), obs.index, var.index)
    genes, cells = _genes_used(path), _cell_groups(path)
    if genes is None or cells is None:
        warnings.warn(
            f"{path} leaves out the genes and cells that are neutral throughout, which biases ploidy and fractions. "
            "Put the run's .genes_used.dat and .cell_groupings beside it.",
            stacklevel=3,
        )
    if genes is not None:
        _check_listed(path, var.index, genes.index, ".genes_used.dat")
        var = genes
    groups = obs.index
    if cells is not None:
        obs, groups = cells, pd.Index(cells[_GROUP].astype(object))
        _check_listed(path, copies.index, groups, ".cell_groupings")
    check_memory(len(obs), len(var), 1, "Read the file without the .cell_groupings beside it.")
    return Wide(copies.reindex(index=groups, columns=var.index, fill_value=_NEUTRAL_COPIES).to_numpy(), obs, var)


def _read_matrix(table: Table, path: Path) -> Wide:
    """Read a matrix of genes by cells, with the reference cells and the genes' places if they are beside it."""
    wide = read_wide(table, "columns", annotations=[])
    values, obs, var = wide.values, wide.obs, wide.var
    references = path.with_name(path.name.replace(".observations.", ".references."))
    if references != path and references.is_file():
        normal = read_wide(open_calls(references), "columns", annotations=[])
        if not normal.var.index.equals(var.index) or normal.obs.index.isin(obs.index).any():
            raise ValueError(
                f"{references} must have the genes of {path}, and other cells. Keep each run's files apart."
            )
        values = np.concatenate([values, normal.values])
        obs = pd.concat([obs.assign(reference=False), normal.obs.assign(reference=True)])
    if "repr_intensities" in path.name:
        _refuse_three_states(table, looks_like_three=False)
        values = values * _NEUTRAL_COPIES
    else:
        values = copies_of_state_matrix(table, values)
    if (genes := _genes_used(path)) is not None:
        _check_listed(path, var.index, genes.index, ".genes_used.dat")
        var = genes.loc[var.index]
    return Wide(values, obs, var)


def read_infercnv(path: StrPath, *, genome: str | None = None) -> AnnData:
    r"""Read the states of inferCNV's six-state HMM as copy numbers against a diploid reference.

    States 1 to 6 become 0, 1, 2, 3, 4 and 6 copies. For inferCNV's smoothed expression, use `read_table`.

    Parameters
    ----------
    path
        A `pred_cnv_genes.dat`, or a matrix of states or of `repr_intensities`, such as `*HMM_pred*.observations.txt`.
        The run's `.genes_used.dat`, `.cell_groupings` and `.references.txt` are read too, if they are beside it. They
        hold the genes' places, and the neutral genes and the cells that the named file leaves out.
    genome
        The name of the genome build.

    Returns
    -------
    Cells by genes, in genome order where their places are known. Without `.cell_groupings`, the rows of a
    `pred_cnv_genes.dat` are inferCNV's groups of cells. Sets `uns["genome"]` and, where the files have them,
    `var["chromosome"]`, `var["start"]`, `var["end"]`, `obs["cell_group_name"]` and `obs["reference"]`.

    Examples
    --------
    >>> from pathlib import Path
    >>> import cellclone as cc
    >>> path = Path("infercnv.17_HMM_predHMMi6.hmm_mode-cells.observations.txt")
    >>> _ = path.write_text('"a" "b"\n"TP73" 2 3\n"MYC" 3 5\n')
    >>> cc.io.read_infercnv(path).to_df()
       TP73  MYC
    a     1    2
    b     2    4
    """
    path = Path(path).expanduser()
    table = expect_format(open_calls(path), "infercnv")
    wide = _read_matrix(table, path) if table.find(_GROUP) is None else _read_predictions(table, path)
    return binned_anndata({"X": wide.values}, wide.obs, wide.var, "copy_number", genome)
