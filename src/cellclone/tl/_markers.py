"""Find the marker genes of types, and of subtypes within their type."""

from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._data.assays import fitted_assays
from .._data.fits import fit_behind
from .._data.labels import labels_holder, read_labels
from .._data.marker_results import COLUMNS, marker_table, markers_entry
from .._data.modalities import holder, obs_labels, shown_names
from .._data.options import check_choice, check_count, check_key
from .._data.ownership import check_free
from .._data.results import seed_from, store

_METHODS = ["t-test", "t-test_overestim_var", "wilcoxon"]


def markers(
    data: AnnData | MuData,
    *,
    key: str = "dacal",
    n_genes: int = 50,
    method: Literal["t-test", "t-test_overestim_var", "wilcoxon"] = "t-test",
    gene_symbols: str | None = None,
    mod: str | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    key_added: str | None = None,
    rng: int | np.random.Generator | None = 0,
) -> pd.DataFrame:
    """Rank the genes of each type against all other cells, and of each subtype against the rest of its type.

    Genes are ranked by specificity: a marker is both well expressed and many times lower elsewhere. The scale of the
    input does not matter, and outliers are left out. Clusters come from the same expression, so the p-values are no
    proof that a cluster is real.

    Parameters
    ----------
    data, mod
        The cells, and their modality if `data` is a MuData. By default it is every assay of a joint fit, each with
        `n_genes` rows for a group, or else "rna".
    key
        The column of types. Subtypes are those of the same fit, or else `obs[f"{key}_subtype"]` if it is there.
    n_genes, method
        The number of genes to report for each group, and the test behind the p-values, by scanpy's names.
    gene_symbols
        The column of `var` with the names to report in `gene`.
    layer, use_raw
        The matrix to read, instead of that of the fit.
    key_added
        The name of the result in `uns`; by default `f"{key}_markers"`.
    rng
        The seed with which the Wilcoxon test samples 20,000 cells of a larger set.

    Returns
    -------
    A table, best genes first, with the columns `level` ("type" or "subtype"), `type`, `group`, `gene`, `var_name`,
    `score`, `log2_fold_change`, `share` and `share_rest` (of cells that express the gene), `p_value` and `p_adjusted`.
    A joint fit adds `assay`, the name of the modality. Single cells and
    only subtypes have no rows. Sets `uns["dacal_markers"]`, which holds these columns and serves as
    the `key` of scanpy's `pl.rank_genes_groups` plots.

    Examples
    --------
    >>> import cellclone as cc
    >>> adata = cc.datasets.simulate_batches(n_cells=300, n_types=3, n_genes=200)
    >>> cc.tl.markers(adata, key="cell_type", n_genes=2)["group"].tolist()
    ['type_0', 'type_0', 'type_1', 'type_1', 'type_2', 'type_2']
    """
    check_count("n_genes", n_genes)
    check_key(key_added := key_added or f"{key}_markers")
    check_choice("method", method, _METHODS)
    place = labels_holder(data, key, mod)
    adata = holder(data, place)
    types, fit = read_labels(data, place, key, "cc.tl.dacal"), fit_behind(adata, key)
    check_free(adata, uns=[key_added])
    fine_key = fit.fine_key if key == fit.key else f"{key}_subtype"
    subtypes = obs_labels(adata, fine_key) if fine_key is not None and fine_key in adata.obs else None
    assays = fitted_assays(data, fit, mod or place, layer, use_raw)
    labels, generator = pd.DataFrame({"type": types, "subtype": subtypes}), np.random.default_rng(seed_from(rng))
    tables = {}
    for assay in assays:
        var, mask = assay.var, fit.features(assay.var)
        symbols = shown_names(var, gene_symbols if assay is assays[0] or gene_symbols in var else None)
        genes = np.arange(len(var)) if mask is None else np.flatnonzero(mask)
        table = marker_table(assay, labels, genes, n_genes, method, generator)
        if not table.empty:
            tables[assay.name] = table.assign(gene=symbols[table["gene"]], var_name=var.index[table["gene"]])[COLUMNS]
    if not tables:
        raise ValueError(f"obs[{key!r}] has no two groups to compare. Name another column with `key`.")
    table = pd.concat([table.assign(assay=name) for name, table in tables.items()], ignore_index=True)
    if len(fit.params.get("assay", ())) < 2:
        table = table[COLUMNS]
    layer, use_raw = (layer, use_raw) if isinstance(adata, MuData) else fit.matrix(layer, use_raw)
    params = {"groupby": key, "reference": "rest", "method": method, "use_raw": use_raw, "layer": layer}
    store(data, place, uns={key_added: markers_entry(table.copy(), params)})
    return table
