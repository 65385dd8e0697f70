"""Find the marker genes of types, and of subtypes within their type."""

import warnings
from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from .._arrays.normalise import log_normalise
from .._arrays.variable_genes import choose_depth
from .._data.expression import Expression
from .._data.modalities import modality, obs_labels
from .._data.options import check_count, check_key
from .._data.results import seed_from, store
from .._data.sample import read_sample

_MOST_CELLS = 20_000
_STATISTICS = {"scores": "score", "logfoldchanges": "log2_fold_change", "pvals": "p_value", "pvals_adj": "p_adjusted"}
_COLUMNS = ["level", "type", "group", "gene", *_STATISTICS.values()]


def _ranked(
    values: sparse.csr_array, labels: pd.Categorical, genes: pd.Index, n_genes: int, method: str
) -> Iterator[pd.DataFrame]:
    """Test each group of at least two cells against the other cells."""
    import scanpy as sc

    labels = labels.remove_unused_categories()
    groups = [group for group, size in labels.value_counts().items() if size >= 2]
    if len(labels.categories) < 2 or not groups:
        return
    cells = AnnData(sparse.csr_matrix(values))
    cells.obs["group"], cells.uns["log1p"] = labels, {"base": None}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.PerformanceWarning)
        sc.tl.rank_genes_groups(cells, "group", groups=groups, n_genes=min(n_genes, len(genes)), method=method)
    result = cells.uns["rank_genes_groups"]
    for group in groups:
        table = pd.DataFrame({name: result[field][group] for field, name in _STATISTICS.items()})
        yield table.assign(group=group, gene=genes[result["names"][group].astype(int)])


def markers(
    data: AnnData | MuData,
    *,
    key: str = "dacal",
    n_genes: int = 50,
    method: Literal["t-test", "t-test_overestim_var", "wilcoxon"] = "t-test",
    mod: str = "rna",
    layer: str | None = None,
    use_raw: bool = False,
    key_added: str | None = None,
    rng: int | np.random.Generator | None = 0,
) -> pd.DataFrame:
    """Rank the genes of each type against all other cells, and of each subtype against the rest of its type.

    The test is scanpy's, always on log-normalised values, whatever the scale of the input. Clusters come from the
    same expression, so use the p-values to rank genes and not as proof that a cluster is real.

    Parameters
    ----------
    data, mod, layer, use_raw
        The cells, their modality if `data` is a MuData, and the matrix to read instead of `X`.
    key
        The column of types. Subtypes are read from `f"{key}_subtype"` if it is there.
    n_genes, method
        The number of genes to report for each group, and the test.
    key_added
        Where to store the table in `uns`; by default `f"{key}_markers"`.
    rng
        The seed for sampling 20,000 cells of a larger set, in a way that keeps the rare groups.

    Returns
    -------
    The stored table, best genes first, with the columns `level` ("type" or "subtype"), `type`, `group`, `gene`,
    `score`, `log2_fold_change`, `p_value` and `p_adjusted`. Single cells and only subtypes have no rows.

    Examples
    --------
    >>> import cellclone as cc
    >>> adata = cc.datasets.simulate_batches(n_cells=300, n_types=3, n_genes=200)
    >>> cc.tl.markers(adata, key="cell_type", n_genes=2)["group"].tolist()
    ['type_0', 'type_0', 'type_1', 'type_1', 'type_2', 'type_2']
    """
    check_count("n_genes", n_genes)
    check_key(key_added := key_added or f"{key}_markers")
    adata = modality(data, mod)
    types = obs_labels(adata, key, "cc.tl.dacal")
    if len(types.categories) == 0:
        raise ValueError(f"No cell has a label in obs[{key!r}]. Name another column with `key`.")
    subtypes = obs_labels(adata, f"{key}_subtype") if f"{key}_subtype" in adata.obs else None
    expression = Expression(adata, layer, use_raw)
    finest = types if subtypes is None or subtypes.isna().any() else subtypes
    sample = read_sample(expression, pd.Series(finest).where(types.codes >= 0).array, _MOST_CELLS, seed_from(rng))
    values, genes = log_normalise(sample.counts, choose_depth(sample.counts, "default")), expression.var.index

    types = types[sample.rows]
    tables = [
        table.assign(level="type", type=table["group"]) for table in _ranked(values, types, genes, n_genes, method)
    ]
    if subtypes is not None:
        subtypes = subtypes[sample.rows]
        for name in types.categories:
            within = np.flatnonzero((types == name) & (subtypes.codes >= 0))
            ranked = _ranked(values[within], subtypes[within], genes, n_genes, method)
            tables += [table.assign(level="subtype", type=name) for table in ranked]
    if not tables:
        raise ValueError(f"obs[{key!r}] has no two groups to compare. Name another column with `key`.")
    result = pd.concat(tables, ignore_index=True)[_COLUMNS]
    store(data, mod, uns={key_added: result.copy()})
    return result
