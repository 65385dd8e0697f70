"""Line the genes of RNA cells up with the table of normal expression, and read which cells are known to be normal."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike, NDArray

from .._genome.coordinates import coordinates
from .._genome.gene_names import gene_names, match_genes
from .._genome.karyotype import autosomes
from .._genome.profiles import placed_order
from .._models.dosage.references import References
from .modalities import obs_labels

TABLE_FILE = "normal_expression.csv.gz"
_FEWEST_SHARED_GENES = 1000
_SAME_CHROMOSOME_SHARE = 0.9
# The histone and HLA genes of hg19 and hg38, which rise and fall together like a segment.
_HLA_REGION = ("6", 25_700_000, 33_500_000)


@cache
def normal_table() -> pd.DataFrame:
    """Return the `gene_id`, `symbol` and `chromosome` of human genes, and their log expression in normal cell types."""
    with files(__package__).joinpath(TABLE_FILE).open("rb") as file:
        return pd.read_csv(file, compression="gzip", comment="#", dtype={"chromosome": str})


def _table_rows(var: pd.DataFrame, places: pd.DataFrame) -> NDArray[np.intp] | None:
    """Return each gene's row of the table or -1, or `None` if these are not enough human genes."""
    table = normal_table()
    rows = match_genes(gene_names(var), gene_names(table.set_index("gene_id")[["symbol"]]))
    found = (rows >= 0) & places["chromosome"].notna().to_numpy()
    # Other mammals have the same symbols, on other chromosomes.
    same = table["chromosome"].to_numpy(object)[rows[found]] == places["chromosome"].to_numpy(object)[found]
    return rows if len(same) >= _FEWEST_SHARED_GENES and same.mean() >= _SAME_CHROMOSOME_SHARE else None


def read_references(
    var: pd.DataFrame, mask: NDArray[np.bool_] | None, has_normal_cells: bool
) -> tuple[NDArray[np.intp], pd.DataFrame, References]:
    """Return the usable genes in genome order, the coordinates of all genes, and the normal types in the former."""
    places = coordinates(var)
    if places is None or not autosomes(places).any():
        raise ValueError(
            "The genes have no coordinates. Run `cc.pp.annotate_genes` first, with `cc.datasets.genes` or a GTF file."
        )
    usable, rows = autosomes(places) & (True if mask is None else mask), _table_rows(var, places)
    if rows is None and not has_normal_cells:
        raise ValueError(
            f"cellclone knows the normal expression of human cells only, and the data do not have "
            f"{_FEWEST_SHARED_GENES:,} human genes by symbol or Ensembl id. Mark some cells that are not malignant, "
            "such as immune or stromal cells, with `normal=`."
        )
    if rows is not None:
        chromosome, start, end = _HLA_REGION
        usable &= ~((places["chromosome"] == chromosome) & places["start"].between(start, end)).to_numpy()
    order = placed_order(places)
    genes = order[usable[order]]
    types = np.empty((0, len(genes)))
    if rows is not None:
        types = np.where(rows[genes] >= 0, normal_table().iloc[:, 3:].to_numpy(np.float64)[rows[genes]].T, np.nan)
    return genes, places, References(types, places["start"].to_numpy()[genes], places["end"].to_numpy()[genes])


def normal_cells(adata: AnnData, normal: str | ArrayLike | tuple[str, Any] | None) -> NDArray[np.bool_]:
    """Resolve `normal`: a Boolean for each cell, the name of such a column, or a column with some of its labels."""
    if normal is None:
        return np.zeros(adata.n_obs, bool)
    if isinstance(normal, tuple | list) and len(normal) == 2 and isinstance(normal[0], str):
        return _cells_with(adata, normal[0], normal[1])
    if isinstance(normal, str):
        obs_labels(adata, normal)  # This names the columns that exist.
    flags = pd.Series(adata.obs[normal] if isinstance(normal, str) else normal)
    if isinstance(normal, pd.Series) and adata.obs_names.is_unique and normal.index.isin(adata.obs_names).any():
        flags = flags if flags.index.equals(adata.obs_names) else flags.reindex(adata.obs_names, fill_value=False)
    if len(flags) != adata.n_obs or pd.api.types.infer_dtype(flags.astype(object), skipna=True) != "boolean":
        raise ValueError(
            f"`normal` must hold one Boolean for each of the {adata.n_obs} cells, or name such a column of `obs`. To "
            "choose cells by their labels, pass a pair such as `normal=('cell_type', ['T cell', 'B cell'])`."
        )
    if not (marked := flags.astype(object).isin([True]).to_numpy(bool)).any():
        raise ValueError("`normal` marks no cell. Mark some, or leave it out.")
    return marked


def _cells_with(adata: AnnData, column: str, wanted: Any) -> NDArray[np.bool_]:
    labels = obs_labels(adata, column)
    names: Sequence[str] = [str(name) for name in np.ravel(np.array(wanted, dtype=object))]
    if absent := [name for name in names if name not in labels.categories] or not names:
        raise ValueError(
            f"`normal` must name labels of obs[{column!r}], which has {list(labels.categories[:50])}, not {absent}."
        )
    return labels.isin(names)
