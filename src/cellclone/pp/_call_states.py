"""Call whole copy numbers from binned reads or ratios."""

from typing import Literal

import numpy as np
from anndata import AnnData
from mudata import MuData

from .._arrays.blocks import row_slices
from .._data.depths import gc_content, read_depths
from .._data.modalities import modality
from .._data.options import check_key
from .._data.ownership import check_free
from .._data.results import check_writable, store
from .._genome.karyotype import bin_lengths, ploidy
from .._genome.profiles import bins_of
from .._models.states import model
from .._models.states.damping import DampedRatiosError
from .._models.states.thresholds import CallerThresholds
from .._settings import logger


def call_states(
    data: AnnData | MuData,
    *,
    dna_mod: str = "dna",
    layer: str | None = None,
    scale: Literal["reads", "ratio", "log2_ratio", "ln_ratio"] | None = None,
    key_added: str = "state",
    copy: bool = False,
) -> AnnData | MuData | None:
    """Call whole copy numbers, and each cell's ploidy, from binned reads or ratios of single-cell DNA.

    Bad bins are masked, GC bias is removed, and ploidy is fitted to groups of similar cells and then to each cell.
    Flat cells are diploid. Ratios that are too damped to hold whole states, as those inferred from RNA, are refused.

    Parameters
    ----------
    data
        Cells by bins, as an AnnData or a modality of a MuData, in memory or on disk. `var["gc"]` is used if it exists.
        Without coordinates, the bins count as one chromosome.
    dna_mod
        The modality with the reads or ratios.
    layer
        The layer to read in place of `X`.
    scale
        What the values are. By default the reader's record or the values themselves show it.
    key_added
        The layer for the states.
    copy
        Whether to work on a copy and return it.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets:

    `layers[key_added]`
        Whole copy numbers as float32. They are NaN in masked bins, where the input is missing, and in cells with too
        few reads.
    `obs["ploidy"]`
        The mean of the states, with each bin weighted by its length.

    Examples
    --------
    >>> import anndata, numpy as np, cellclone as cc
    >>> copies = np.repeat([[2, 2, 2, 2], [2, 3, 3, 5]], 50, axis=1).repeat(10, axis=0)
    >>> reads = anndata.AnnData(np.random.default_rng(0).poisson(100 * copies))
    >>> cc.pp.call_states(reads)
    >>> reads.obs["ploidy"].iloc[[0, -1]].round(1).tolist()
    [2.0, 3.2]
    """
    check_key(key_added)
    adata = modality(data, dna_mod, "dna_mod")
    depths = read_depths(adata, layer, scale)
    if key_added == layer:
        raise ValueError(f"The states would replace their own input, layers[{layer!r}]. Pass another `key_added`.")
    check_writable(adata, copy)
    check_free(adata, layers=[key_added])
    check_free(adata, None, obs=["ploidy"])

    bins = bins_of(adata.var)
    try:
        caller = model.fit(depths, bins, gc_content(adata.var), depths.scale == "reads", CallerThresholds())
    except DampedRatiosError:
        raise ValueError(
            "These ratios are too damped to hold whole copy numbers, as those that CopyKAT and inferCNV infer from RNA "
            "are. Find clones in the RNA counts with `cc.tl.infer_clones`. For single-cell DNA, give the reads."
        ) from None
    states = model.predict(caller, depths)
    lengths, blocks = bin_lengths(bins), row_slices(len(states), adata.n_vars, 2**22)
    ploidies = np.concatenate([ploidy(states[rows], lengths) for rows in blocks])

    n_masked = adata.n_vars - len(caller.segments.columns)
    logger.info("Masked %d bins. %d cells have too few reads for a call.", n_masked, np.isnan(ploidies).sum())
    if caller.response != 1:
        logger.info("The ratios follow the copy number to the power %.2f, which was undone.", caller.response)
    data = data.copy() if copy else data
    store(data, dna_mod, layers={key_added: states}, obs={"ploidy": ploidies})
    return data if copy else None
