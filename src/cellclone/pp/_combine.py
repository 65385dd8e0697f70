"""Put DNA and RNA cells into one MuData."""

from collections.abc import Sequence
from itertools import product

import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._data.multimodal import new_mudata
from .._settings import logger

_ORIGINAL = "original_name"


def combine(*, dna: AnnData, rna: AnnData | None = None) -> MuData:
    """Put copy numbers and expression into one MuData, with every row as a cell of its own.

    A MuData takes rows of one name for one cell, which would silently pair unrelated cells that have default names or
    a reused barcode. If any cell name occurs in both modalities, all of them therefore get the prefix "dna:" or "rna:".
    Features keep their names, even where the copy numbers are of the same genes as the expression.

    Parameters
    ----------
    dna
        Cells by bins of copy numbers.
    rna
        Cells by genes of expression.

    Returns
    -------
    A MuData with copies of the inputs, in their row order, as the modalities "dna" and "rna". Where cells got a prefix,
    each modality keeps their old names in `obs["original_name"]`.

    Examples
    --------
    >>> import cellclone as cc
    >>> tumour = cc.datasets.simulate_clones(n_cells=30, n_rna_cells=20, n_genes=50)
    >>> mdata = cc.pp.combine(dna=tumour["dna"], rna=tumour["rna"])
    >>> list(mdata.mod), mdata.n_obs
    (['dna', 'rna'], 50)
    """
    given = {"dna": dna} if rna is None else {"dna": dna, "rna": rna}
    for name, adata in given.items():
        if not isinstance(adata, AnnData):
            raise TypeError(f"`{name}` must be an AnnData, not a {type(adata).__name__}.")
    copies = {name: adata.to_memory(copy=True) for name, adata in given.items()}
    if rna is not None:
        keep_cells_apart([copies["dna"]], [copies["rna"]])
    return new_mudata(copies)


def keep_cells_apart(dna: Sequence[AnnData], rna: Sequence[AnnData]) -> None:
    """Prefix the cells' names in place, if any name occurs among both the DNA cells and the RNA cells."""
    if not any(first.obs_names.isin(second.obs_names).any() for first, second in product(dna, rna)):
        return
    for prefix, tables in {"dna": dna, "rna": rna}.items():
        for adata in tables:
            _add_prefix(adata, prefix)
    logger.info("Prefixed the cells' names, as some collided; `obs[%r]` has the old ones.", _ORIGINAL)


def _add_prefix(adata: AnnData, prefix: str) -> None:
    if _ORIGINAL in adata.obs:
        raise ValueError(
            f"The cell names of `dna` and `rna` collide, but `{prefix}.obs` already has a column {_ORIGINAL!r}, "
            "where the old names would go. Rename that column."
        )
    adata.obs[_ORIGINAL] = adata.obs_names.to_numpy()
    # The new index has no name, since one named after a column with other values cannot be saved.
    adata.obs_names = pd.Index([f"{prefix}:{name}" for name in adata.obs_names])
