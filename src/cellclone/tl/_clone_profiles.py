"""Say what each clone is."""

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._data.clone_tables import clones_differ, differing_genes, differing_segments, with_alleles
from .._data.clones import current_clones, locate_clones, normal_clones


def clone_profiles(
    data: AnnData | MuData,
    clone_key: str = "scgal",
    *,
    dna_mod: str = "dna",
    rna_mod: str = "rna",
    layer: str | None = None,
) -> AnnData:
    """Summarise each clone's copy numbers, and list the segments and genes where clones differ.

    A clone's state in a bin is the median of its cells. Outliers and cells without a label are left out.

    Parameters
    ----------
    data
        Cells by bins of copy numbers, or a MuData with them, or a result of :func:`infer_clones`.
    clone_key
        The column of the DNA's `obs` with the clones.
    dna_mod, rna_mod
        The modalities of a MuData. Genes are listed if the RNA has coordinates.
    layer
        The layer with the copy numbers; `None` reads the matrix of the fit.

    Returns
    -------
    An AnnData of clones by bins; `data` is not changed.

    - `X` holds whole copy numbers, and NaN where none of a clone's cells has a call and in gaps that no read maps to.
      Data with `layers["cn_a"]` and `layers["cn_b"]` give those layers too, and those columns in both tables.
    - `obs` has `n_cells`, `fraction` of the tumour, `ploidy` and `normal`; `var` has the coordinates and `differs`.
    - `uns["segments"]` has a row for each clone in each segment where clones differ: `chromosome`, `start`, `end`,
      `n_bins`, `clone` and `state`.
    - `uns["genes"]` has a row for each clone and each gene in those segments: `gene`, `chromosome`, `start`, `end`,
      `clone` and `state`. It is empty without genes. :func:`clone_genes` also gives the genes that clones share.
    - `uns["relative"]` tells whether the copy numbers come from RNA. 2 is then a cell's typical level, and the ploidy
      is NaN.

    Examples
    --------
    >>> import cellclone as cc
    >>> mdata = cc.datasets.simulate_clones(n_cells=100, n_clones=2, proportions=[3, 1], n_rna_cells=10)
    >>> profiles = cc.tl.clone_profiles(mdata, "clone")
    >>> profiles.obs["fraction"].to_dict()
    {'A': 0.75, 'B': 0.25}
    >>> by_gene = profiles.uns["genes"].pivot(index="gene", columns="clone", values="state")
    >>> bool((by_gene["A"] != by_gene["B"]).all())
    True
    """
    dna, _, clone_key = locate_clones(data, clone_key, dna_mod)
    clones = current_clones(dna, clone_key, layer)
    normal = normal_clones(dna, clone_key, clones.labels)
    in_tumour = np.where(normal, np.nan, clones.sizes)
    obs = {"n_cells": clones.sizes, "fraction": in_tumour / np.nansum(in_tumour), "ploidy": clones.ploidies}
    rna = data.mod.get(rna_mod) if isinstance(data, MuData) else None
    tables = {
        "segments": differing_segments(clones),
        "genes": differing_genes(clones, dna, dna if clones.relative else rna),
    }
    return AnnData(
        clones.states,
        obs=pd.DataFrame(obs | {"normal": normal}, clones.names),
        var=clones.bins.assign(differs=clones_differ(with_alleles(clones), len(normal))),
        layers=clones.haplotypes,
        uns=tables | clones.record(clone_key),
    )
