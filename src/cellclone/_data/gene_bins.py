"""Tie the genes of RNA cells to the bins of DNA cells."""

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._genome.builds import check_same_genome
from .._genome.coordinates import coordinates
from .._genome.genes import gene_bins


def bins_of_genes(
    dna: AnnData, bins_var: pd.DataFrame, genes_var: pd.DataFrame, genes_build: object
) -> NDArray[np.intp]:
    """Return the position of each gene's bin, or -1, after checking that both are on one genome."""
    bins, genes = coordinates(bins_var), coordinates(genes_var)
    if bins is None:
        raise ValueError(
            "The copy-number bins have no coordinates. Set var['chromosome'], var['start'] and var['end'] on the DNA, "
            "or load it with a reader in `cc.io`."
        )
    if genes is None:
        raise ValueError("The genes have no coordinates. Run `cc.pp.annotate_genes` with a GTF file or a table first.")
    check_same_genome(bins, dna.uns.get("genome"), genes, genes_build)
    found = gene_bins(genes, bins)
    if (found < 0).all():
        raise ValueError("No gene lies in or near a copy-number bin. Check that both have coordinates in bases.")
    return found


def gene_bin_names(bins_var: pd.DataFrame, found: NDArray[np.intp]) -> pd.Categorical:
    """Turn the positions from `bins_of_genes` into the names of bins, for storing."""
    return pd.Categorical(np.where(found >= 0, bins_var.index.to_numpy(object)[found], np.nan))
