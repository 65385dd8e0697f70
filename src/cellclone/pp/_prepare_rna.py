"""Normalise expression and choose variable genes."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from .._arrays.normalise import log_normalise
from .._arrays.variable_genes import choose_depth, choose_genes
from .._data.batches import read_batches
from .._data.expression import Expression
from .._data.modalities import modality
from .._data.options import check_choice
from .._data.results import scale_record, seed_from, store
from .._models.dacal.config import PRESETS
from .._models.sample import draw_sample
from .._models.scgal.paper_features import paper_gene_mask


def prepare_rna(
    data: AnnData | MuData,
    *,
    batch_key: str | Sequence[str] | None = None,
    flavor: Literal["default", "scgal", "dacal"] = "default",
    mod: str = "rna",
    layer: str | None = None,
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> AnnData | MuData | None:
    """Store log-normalised expression and the variable genes, as the `tl` functions compute them.

    No `tl` function needs this call. It serves plots, and other tools that want normalised values.

    Parameters
    ----------
    data, mod, layer
        The cells, their modality if `data` is a MuData, and the layer to read instead of `X`. Counts, TPM and
        log-normalised values all work, and nothing is normalised twice.
    batch_key
        The column or columns of `obs` within whose groups genes must vary. Batches may be of any size.
    flavor
        `"default"` scales cells to their median total, at most 10,000, and takes the 2,000 genes whose logs vary
        most beyond the trend. `"dacal"` scales to 10,000 and takes 4,000 genes as Seurat's `vst` does. `"scgal"`
        scales to the median total, takes log2, and keeps the 1,024 genes of highest variance over mean in all cells.
    rng, copy
        The seed for sampling the cells of a large set, and whether to work on a copy.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets `layers["lognorm"]` and `var["highly_variable"]`.

    Examples
    --------
    >>> import cellclone as cc
    >>> adata = cc.datasets.simulate_batches(n_cells=300, n_genes=3000)
    >>> cc.pp.prepare_rna(adata, batch_key="batch")
    >>> int(adata.var["highly_variable"].sum())
    2000
    """
    check_choice("flavor", flavor, ["default", "scgal", "dacal"])
    adata = modality(data, mod)
    batches = read_batches(adata, batch_key)
    expression = Expression(adata, layer, batches=batches)
    size = PRESETS["paper" if flavor == "dacal" else "default"].max_cells
    sample = draw_sample(expression, batches.codes, size, seed_from(rng))
    genes = paper_gene_mask(expression) if flavor == "scgal" else choose_genes(sample.counts, sample.groups, flavor)
    depth = choose_depth(sample.counts, flavor)
    base, scale = (2, "log2p1") if flavor == "scgal" else (math.e, "log1p")
    values = sparse.vstack([log_normalise(block, depth, base) for _, block in expression.blocks()], format="csr")

    data = data.copy() if copy else data
    layers = {"lognorm": sparse.csr_matrix(values)}
    store(data, mod, layers=layers, var={"highly_variable": genes}, uns=scale_record(adata, "lognorm", scale))
    return data if copy else None
