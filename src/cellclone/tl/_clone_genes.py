"""Give each clone's copy number of each gene."""

import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._data.clone_tables import gene_table
from .._data.clones import current_clones, locate_clones, normal_clones
from ..io._chosen_genes import Genes, chosen_genes


def clone_genes(
    data: AnnData | MuData,
    genes: Genes = None,
    *,
    clone_key: str = "scgal",
    sex: str = "auto",
    dna_mod: str = "dna",
    layer: str | None = None,
) -> pd.DataFrame:
    """Give each clone's copy number of each gene, whether or not the clones differ in it. No RNA is needed.

    A gene has the state of the bin that covers most of it, or else of the nearest within 1 Mb.

    Parameters
    ----------
    data
        Cells by bins of copy numbers, or a MuData with them, or a result of :func:`infer_clones`.
    genes
        By default, about a hundred well-known cancer genes, for hg19 and hg38. Otherwise the names of some of those or
        of the RNA's genes, or a table or file of positions as :func:`~cellclone.pp.annotate_genes` takes it.
    clone_key
        The column of `obs` with the clones.
    sex
        "female" or "male", for what is neutral on X and Y. "auto" is as in :func:`clone_tree`.
    dna_mod, layer
        The modality of a MuData, and the layer with the copy numbers; `None` reads the matrix of the fit.

    Returns
    -------
    A row for each gene and clone.

    - `gene`, its `chromosome`, `start` and `end`, and the `role` of a default gene: "oncogene" or "suppressor".
    - `clone`, whether it is `normal`, and its `state`, which is NaN if no bin near the gene has a value.
    - `minor`, the copies of the rarer haplotype; NaN without `layers["cn_a"]` and `layers["cn_b"]`.
    - `call`, relative to the clone's ploidy: "deletion" (no copy), "loss", "neutral", "loh" (neutral, with one
      haplotype), "gain" or "amplification" (at least five copies, and over twice the ploidy).

    Examples
    --------
    >>> import cellclone as cc
    >>> mdata = cc.datasets.simulate_clones(n_cells=100, n_clones=2, n_rna_cells=0)
    >>> table = cc.tl.clone_genes(mdata, ["MYC", "TP53"], clone_key="clone")
    >>> table.pivot(index="gene", columns="clone", values="state").shape
    (2, 2)
    """
    dna, _, clone_key = locate_clones(data, clone_key, dna_mod)
    clones = current_clones(dna, clone_key, layer)
    return gene_table(clones, chosen_genes(genes, clones, data), normal_clones(dna, clone_key, clones.labels), sex)
