"""Name clusters from a dictionary of markers."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._data.assays import fitted_assays
from .._data.fits import fit_behind
from .._data.labels import labels_holder, read_labels
from .._data.modalities import holder, shown_names
from .._data.options import check_key
from .._data.ownership import check_free
from .._data.results import store
from .._genome.gene_names import as_texts, gene_names, match_genes
from .._models.markers import GroupSums, best_names, typical_depth


def name_types(
    data: AnnData | MuData,
    markers: Mapping[str, str | Sequence[str]],
    *,
    key: str = "dacal",
    gene_symbols: str | None = None,
    mod: str = "rna",
    layer: str | None = None,
    use_raw: bool = False,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | MuData | None:
    """Give each cluster the name whose markers it expresses, and leave the clusters that fit no name unnamed.

    A name fits a cluster in which most of its markers are on. A marker is on where it is detected in 5% of the cells
    and has a fifth of its highest level in any cluster. One that is on in all clusters cannot be told from ambient RNA,
    and names none. Several clusters may get one name.

    Parameters
    ----------
    data, mod
        The cells, and their modality if `data` is a MuData. After a joint fit, it is the one with the markers.
    markers
        The marker genes of each name, by symbol or by Ensembl id. Genes that the data lack are passed over.
    key
        The column of clusters, such as "dacal" or "dacal_subtype".
    gene_symbols
        The column of `var` with the symbols. The usual ones, such as "feature_name", are found without it.
    layer, use_raw
        The matrix to read, instead of that of the fit.
    key_added, copy
        The name of the result, by default `f"{key}_name"`, and whether to work on a copy.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets `obs["dacal_name"]`, which is missing for outliers and where no
    name fits.

    Examples
    --------
    >>> import cellclone as cc
    >>> adata = cc.datasets.simulate_batches(n_cells=300, n_types=3, n_genes=500)
    >>> best = cc.tl.markers(adata, key="cell_type", n_genes=3).groupby("group")["gene"].agg(list)
    >>> cc.tl.name_types(adata, {"first": best["type_0"]}, key="cell_type")
    >>> adata.obs.dropna(subset="cell_type_name")["cell_type"].unique().tolist()
    ['type_0']
    """
    if not isinstance(markers, Mapping) or not markers:
        raise TypeError(
            "`markers` must be a dictionary of names and their genes, as in {'B cell': ['MS4A1', 'CD79A']}."
        )
    check_key(key_added := key_added or f"{key}_name")
    place = labels_holder(data, key, mod)
    adata = holder(data, place)
    clusters = read_labels(data, place, key, "cc.tl.dacal")
    check_free(adata, obs=[key_added])
    expression = fitted_assays(data, fit_behind(adata, key), mod, layer, use_raw)[0]
    available = [as_texts(shown_names(expression.var, gene_symbols)), *gene_names(expression.var)]

    wanted = pd.Series({str(name): genes if isinstance(genes, str) else list(genes) for name, genes in markers.items()})
    wanted = wanted.explode().dropna()
    listed = wanted.unique()
    columns = wanted.map(dict(zip(listed, match_genes([as_texts(pd.Index(listed))], available), strict=True)))
    if (columns < 0).all():
        raise KeyError(
            f"None of the markers, such as {list(listed[:3])}, is among the genes, which have names such as "
            f"{list(expression.var.index[:3])}. Set `gene_symbols` to the column of `var` with the symbols."
        )
    if absent := list(wanted[columns < 0].unique()):
        warnings.warn(f"These markers are not in the data, and are passed over: {absent[:20]}.", stacklevel=2)
    found = {name: np.unique(genes) for name, genes in columns[columns >= 0].groupby(level=0, sort=False)}

    names = best_names(GroupSums.of(expression, clusters.codes, typical_depth(expression)), found)
    named = pd.Categorical(names, list(found)).take(clusters.codes, allow_fill=True).remove_unused_categories()
    data = data.copy() if copy else data
    store(data, place, obs={key_added: named})
    return data if copy else None
