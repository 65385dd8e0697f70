"""Per-cell quality measures of copy-number profiles."""

import numpy as np
from anndata import AnnData
from mudata import MuData

from .._data.copy_numbers import read_copy_numbers
from .._data.modalities import modality
from .._data.results import store
from .._genome.karyotype import bin_lengths, ploidy
from .._genome.profiles import bins_of, breakpoints, placed_order


def qc_dna(
    data: AnnData | MuData, *, dna_mod: str = "dna", layer: str | None = None, copy: bool = False
) -> AnnData | MuData | None:
    """Measure each cell's ploidy, breakpoints and missing calls. No cell is removed.

    Parameters
    ----------
    data
        Copy numbers, as an AnnData or a modality of a MuData. Without coordinates, the bins count as equally long and
        as one chromosome.
    dna_mod
        The modality with the copy numbers.
    layer
        The layer to read in place of `X`.
    copy
        Whether to work on a copy and return it.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets:

    `obs["ploidy"]`
        The mean copy number, with each bin weighted by its length.
    `obs["n_breakpoints"]`
        How often the rounded copy number changes within a chromosome, skipping missing bins.
    `obs["missing_share"]`
        The share of bins without a value.

    Examples
    --------
    >>> import anndata, numpy as np, cellclone as cc
    >>> cell = anndata.AnnData(np.array([[2, 2, np.nan, 2, 4]]))
    >>> cc.pp.qc_dna(cell)
    >>> cell.obs
       ploidy  n_breakpoints  missing_share
    0     2.5              1            0.2
    """
    copies = read_copy_numbers(modality(data, dna_mod, "dna_mod"), layer)
    bins = bins_of(copies.var)
    order, lengths = placed_order(bins), bin_lengths(bins)
    chromosome = bins["chromosome"].cat.codes.to_numpy()[order]
    n_cells = copies.shape[0]
    obs = {"ploidy": np.empty(n_cells), "n_breakpoints": np.empty(n_cells, np.intp), "missing_share": np.empty(n_cells)}
    for rows, block in copies.blocks():
        obs["ploidy"][rows] = ploidy(block, lengths)
        changes = breakpoints(np.rint(block.take(order, axis=1)), chromosome)
        obs["n_breakpoints"][rows] = np.count_nonzero(changes, axis=1)
        obs["missing_share"][rows] = np.isnan(block).mean(axis=1)
    data = data.copy() if copy else data
    store(data, dna_mod, obs=obs)
    return data if copy else None
