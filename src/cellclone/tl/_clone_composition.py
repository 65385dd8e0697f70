"""Estimate clone fractions by sample, site or time point."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._data.clones import locate_clones
from .._data.fractions import fraction_table
from .._data.options import as_list, check_number


def clone_composition(
    data: AnnData | MuData,
    groupby: str | Sequence[str] | None = None,
    clone_key: str = "scgal",
    *,
    mod: str = "dna",
    confidence: float = 0.95,
    include_normal: bool = False,
) -> pd.DataFrame:
    """Give each clone's fraction of the tumour cells of each group, with an exact binomial interval.

    Outliers and cells without a label are left out. For RNA cells from `assign_clones` that would favour the clones
    that are easy to recognise, so their fractions are estimated from every cell's probabilities, and the intervals
    widen with the doubt. The intervals cover the sampling of cells, not the variation between replicates.

    Parameters
    ----------
    data
        Cells with clone labels, or a MuData with them.
    groupby
        One or more columns of `obs`, such as the sample, site or time point. `None` pools all cells. Labelled
        cells with a missing value form a group of their own.
    clone_key
        The column of `obs` with the clones.
    mod
        The modality of a MuData: "dna", or "rna" after `assign_clones`.
    confidence
        The level of the intervals.
    include_normal
        Whether normal cells count, which gives fractions of all cells instead of the tumour.

    Returns
    -------
    A row for each group and clone, absent clones included: the `groupby` columns, `clone`, `n_cells` with that label,
    `n_total` cells that count in the group, `fraction`, `lower`, `upper` and `normal`. A label is normal if it is named
    "normal", or if the fit calls most of its cells normal. It has no fraction unless `include_normal=True`.

    Examples
    --------
    >>> import cellclone as cc
    >>> mdata = cc.datasets.simulate_clones(n_cells=100, n_clones=2, proportions=[3, 1], n_rna_cells=0)
    >>> cc.tl.clone_composition(mdata, clone_key="clone").round(2)
      clone  n_cells  n_total  fraction  lower  upper  normal
    0     A       75      100      0.75   0.65   0.83   False
    1     B       25      100      0.25   0.17   0.35   False
    """
    check_number("confidence", confidence)
    if confidence >= 1:
        raise ValueError(f"`confidence` must lie between 0 and 1, as in 0.95, not {confidence!r}.")
    _, mod, clone_key = locate_clones(data, clone_key, mod, "mod")
    return fraction_table(data, mod, clone_key, as_list(groupby), confidence, include_normal)
