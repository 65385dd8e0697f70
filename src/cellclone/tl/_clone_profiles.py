"""Say what each clone is."""

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from numpy.typing import NDArray

from .._data.clones import Clones, current_clones
from .._data.gene_bins import bins_of_genes
from .._data.modalities import modality
from .._genome.coordinates import coordinates
from .._genome.profiles import ploidy, shared_segments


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
        Cells by bins of copy numbers, or a MuData with them.
    clone_key
        The column of the DNA's `obs` with the clones.
    dna_mod, rna_mod
        The modalities of a MuData. Genes are listed if the RNA has coordinates.
    layer
        The layer with the copy numbers; `None` reads the matrix of the fit.

    Returns
    -------
    An AnnData of clones by bins; `data` is not changed.

    - `X` holds whole copy numbers, and NaN where none of a clone's cells has a call.
    - `obs` has `n_cells`, `fraction` and `ploidy`; `var` has the coordinates and `differs`.
    - `uns["segments"]` has a row for each clone in each segment where clones differ: `chromosome`, `start`, `end`,
      `n_bins`, `clone` and `state`.
    - `uns["genes"]` has a row for each clone and each gene in those segments: `gene`, `chromosome`, `start`, `end`,
      `clone` and `state`. It is empty without genes.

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
    dna = modality(data, dna_mod, "dna_mod")
    clones = current_clones(dna, clone_key, layer)
    obs = pd.DataFrame(
        {
            "n_cells": clones.sizes,
            "fraction": clones.sizes / clones.sizes.sum(),
            "ploidy": ploidy(clones.states, clones.bins),
        },
        index=clones.names,
    )
    rna = data.mod.get(rna_mod) if isinstance(data, MuData) else None
    uns = {
        "segments": _differing(*shared_segments(clones.states, clones.bins), clones.names),
        "genes": _differing(*_gene_states(clones, dna, rna), clones.names),
        "clone_key": clone_key,
    }
    if "genome" in dna.uns:
        uns["genome"] = dna.uns["genome"]
    return AnnData(clones.states, obs=obs, var=clones.bins.assign(differs=_differs(clones.states)), uns=uns)


def _differs(states: NDArray[np.float32]) -> NDArray[np.bool_]:
    return np.fmax.reduce(states) > np.fmin.reduce(states)


def _differing(features: pd.DataFrame, states: NDArray[np.float32], names: list[str]) -> pd.DataFrame:
    """List each clone's state in the features where clones differ."""
    rows = np.flatnonzero(_differs(states))
    table = features.iloc[np.repeat(rows, len(names))].reset_index(drop=True)
    clone = pd.Categorical.from_codes(np.tile(np.arange(len(names)), len(rows)), names)
    return table.assign(clone=clone, state=states[:, rows].T.ravel())


def _gene_states(clones: Clones, dna: AnnData, rna: AnnData | None) -> tuple[pd.DataFrame, NDArray[np.float32]]:
    genes = None if rna is None or coordinates(dna.var) is None else coordinates(rna.var)
    if rna is None or genes is None or genes["chromosome"].isna().all():
        genes, found = clones.bins.iloc[:0], np.empty(0, np.intp)
    else:
        found = bins_of_genes(dna, clones.copies.var, rna.var, rna.uns.get("genome"))
        genes = genes.set_axis(rna.var.get("original_name", rna.var_names))
    table = genes[found >= 0].reset_index(names="gene").astype({"gene": "category"})
    return table, clones.states[:, found[found >= 0]]
