"""Rank the markers of labelled cells, and store them in the form that scanpy's plots take."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from .._arrays.normalise import normalise_total
from .._arrays.sampling import sample_by_group
from .._models.markers import GroupSums, contrast, typical_depth
from .assays import Assay

COLUMNS = [
    *("level", "type", "group", "gene", "var_name"),
    *("score", "log2_fold_change", "share", "share_rest", "p_value", "p_adjusted"),
]
_SCANPY_RANKINGS = {
    "names": "var_name",
    "scores": "score",
    "logfoldchanges": "log2_fold_change",
    "pvals": "p_value",
    "pvals_adj": "p_adjusted",
}
_MOST_RANKED_CELLS = 20_000


def _comparisons(groups: pd.DataFrame) -> Iterator[tuple[dict[str, str], pd.Series, pd.Series]]:
    """Yield what is compared, with the groups inside and outside it: types, then subtypes within their type."""
    for name in groups["type"].unique():
        inside = groups["type"] == name
        yield {"level": "type", "type": name, "group": name}, inside, ~inside
    for parent, name in groups.dropna().itertuples(index=False):
        siblings = (groups["type"] == parent) & groups["subtype"].notna()
        inside = siblings & (groups["subtype"] == name)
        yield {"level": "subtype", "type": parent, "group": name}, inside, siblings & ~inside


def marker_table(
    expression: Assay,
    labels: pd.DataFrame,
    genes: NDArray[np.intp],
    n_genes: int,
    method: str,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Rank `genes` for the cells' `type` and `subtype`. The table's `gene` is a position in `expression.var`."""
    labelled = labels["type"].notna().to_numpy()
    grouped = labels[labelled].groupby(["type", "subtype"], observed=True, dropna=False)
    codes = np.full(len(labels), -1)
    codes[labelled] = grouped.ngroup()
    groups = labels[labelled].set_axis(codes[labelled]).groupby(level=0).first().astype(object)
    depth = typical_depth(expression)
    sums = GroupSums.of(expression, codes, depth)
    if method == "wilcoxon":
        rows = np.flatnonzero(labelled)[sample_by_group(codes[labelled], _MOST_RANKED_CELLS, rng)]
        sample = normalise_total(expression.read(rows), depth).tocsc()

    tables = []
    for names, inside, outside in _comparisons(groups):
        ours, theirs = sums.pooled(inside.to_numpy()), sums.pooled(outside.to_numpy())
        if ours.sizes < 2 or theirs.sizes < 1:
            continue
        table = contrast(ours, theirs, overestimate_variance=method == "t-test_overestim_var").iloc[genes]
        best = table["score"].nlargest(n_genes).index
        if method == "wilcoxon":
            values = sample[:, best].toarray()
            parts = (values[side.to_numpy()[codes[rows]]] for side in (inside, outside))
            # Only the reported genes are ranked. Counting the others as 1 errs on the safe side.
            tested = pd.Series(stats.mannwhitneyu(*parts, method="asymptotic").pvalue, best)
            table = table.assign(p_value=tested.reindex(table.index).fillna(1))
        table = table.assign(p_adjusted=stats.false_discovery_control(table["p_value"]))
        tables.append(table.loc[best].assign(gene=best, **names))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def markers_entry(table: pd.DataFrame, params: Mapping[str, Any]) -> dict[str, Any]:
    """Build the `uns` entry: the table's columns, and the types' rankings as scanpy stores them."""
    entry: dict[str, Any] = {"params": dict(params)} | {column: table[column].to_numpy() for column in table}
    types = table[table["level"] == "type"]
    if "assay" in table:
        # scanpy's plots read one matrix, so the rankings are those of the first assay.
        types = types[types["assay"].isin(types["assay"][:1])]
    groups = list(types["group"].unique())
    if not groups:
        return entry
    ranks = types.groupby("group").cumcount()
    for field, column in _SCANPY_RANKINGS.items():
        wide = types.assign(rank=ranks).pivot(index="rank", columns="group", values=column)[groups]
        entry[field] = wide.to_records(index=False, column_dtypes=object if field == "names" else float)
    # These tables have a column for each type, and no file can hold a column named with a slash.
    if not any("/" in group or group in ("", ".", "_index") for group in groups):
        shares = types.drop_duplicates(["var_name", "group"]).set_index(["var_name", "group"])
        for field, column in {"pts": "share", "pts_rest": "share_rest"}.items():
            entry[field] = shares[column].unstack()[groups].rename_axis(index=None, columns=None)
    return entry


def stored_markers(entry: object) -> pd.DataFrame | None:
    """Return the table in a result of `markers_entry`, or `None` for anything else."""
    if isinstance(entry, Mapping) and all(column in entry for column in COLUMNS):
        return pd.DataFrame({column: entry[column] for column in [*COLUMNS, "assay"] if column in entry})
    return None
