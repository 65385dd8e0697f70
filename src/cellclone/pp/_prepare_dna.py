"""Transform copy numbers and mark the informative bins."""

from typing import Literal

import numpy as np
from anndata import AnnData
from mudata import MuData

from .._data.copy_numbers import read_copy_numbers, to_log2
from .._data.modalities import modality
from .._data.options import check_choice
from .._data.results import scale_record, store
from .._genome.profiles import bins_of
from .._models.scgal.paper_features import ColumnSummary, paper_bins, paper_log2


def prepare_dna(
    data: AnnData | MuData,
    *,
    mod: str = "dna",
    layer: str | None = None,
    flavor: Literal["default", "scgal"] = "default",
    copy: bool = False,
) -> AnnData | MuData | None:
    """Take log2 of copy numbers, and mark the bins that can tell cells apart.

    :func:`cellclone.tl.scgal` does not need this step. It uses the results when given `layer="log2"` or
    `mask_var="informative"`, and does not transform the layer again.

    Parameters
    ----------
    data, mod
        Copy numbers of cells by bins, or a MuData that holds them in modality `mod`.
    layer
        The layer of copy numbers; `None` reads `X`.
    flavor
        "default" gives a homozygous deletion the value -1, below the 0 of one copy, and marks every bin that varies.
        "scgal" is the paper's recipe: 0 for a deletion too, and the 1,024 bins of highest variance over mean, after
        merging identical neighbours.
    copy
        Whether to return a copy and leave `data` as it is.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets `layers["log2"]`, in which missing values stay NaN, and
    `var["informative"]`, and records the layer's scale in `uns["cellclone_scales"]`.

    Examples
    --------
    >>> import anndata as ad, numpy as np, cellclone as cc
    >>> dna = ad.AnnData(np.array([[2, 2, 4], [0, 2, 1]]))
    >>> cc.pp.prepare_dna(dna)
    >>> dna.layers["log2"].tolist(), dna.var["informative"].tolist()
    ([[1.0, 1.0, 2.0], [-1.0, 1.0, 0.0]], [True, False, True])
    """
    check_choice("flavor", flavor, ["default", "scgal"])
    dna = modality(data, mod)
    copies = read_copy_numbers(dna, layer)
    logged = np.empty(copies.shape, np.float32)
    for rows, block in copies.blocks():
        logged[rows] = paper_log2(block) if flavor == "scgal" else to_log2(block)
    if flavor == "scgal":
        informative = np.isin(np.arange(copies.shape[1]), paper_bins(copies, bins_of(copies.var))[0])
    else:
        informative = ColumnSummary.of((block for _, block in copies.blocks()), copies.shape[1]).varies
    record = scale_record(dna, "log2", "log2")
    data = data.copy() if copy else data
    store(data, mod, layers={"log2": logged}, var={"informative": informative}, uns=record)
    return data if copy else None
