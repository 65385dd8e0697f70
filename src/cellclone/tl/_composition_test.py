"""Test whether the fractions of types or clones differ between conditions."""

import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._data.design import design_matrix
from .._data.labels import locate_labels, read_labels
from .._data.modalities import holder, obs_labels
from .._data.options import check_number
from .._models.abundance import compare_fractions

_MOST_LABELS = 2000


def composition_test(
    data: AnnData | MuData,
    sample_key: str,
    condition_key: str,
    *,
    key: str = "dacal",
    reference: str | None = None,
    confidence: float = 0.95,
    mod: str | None = None,
) -> pd.DataFrame:
    """Compare each label's fraction of the cells between conditions, with samples as the replicates.

    The logit of the fraction is regressed on the condition, and small samples weigh less. Samples that occur in
    several conditions are compared with themselves. Fractions sum to 1, so when a large type shrinks all others grow.
    Outliers and cells without a label, sample or condition are left out. Only `obs` is read.

    Parameters
    ----------
    data
        Labelled cells.
    sample_key, condition_key
        The columns of `obs` with the replicates, such as donors, and with the conditions. Each condition needs at
        least two samples.
    key
        The column of types or clones. If the data have no "dacal", the default takes "scgal".
    reference
        The condition with which the others are compared; by default the first category.
    confidence
        The level of the intervals.
    mod
        The modality of a MuData; by default, the one in which the labels were found.

    Returns
    -------
    A row for each `label` and each `condition` other than the reference: the mean `fraction` and `fraction_reference`
    over samples, the `log2_odds_ratio` with its `lower` and `upper` bounds, the `pvalue`, and the `qvalue` of Benjamini
    and Hochberg over all rows.

    Examples
    --------
    >>> import anndata, numpy as np, pandas as pd, cellclone as cc
    >>> sizes = [90, 110, 100, 100, 105, 95, 20, 180, 30, 170, 25, 175]
    >>> obs = pd.DataFrame({"donor": np.repeat(np.arange(12) // 2, sizes), "type": np.repeat(["B", "T"] * 6, sizes)})
    >>> obs["arm"] = np.where(obs["donor"] < 3, "control", "treated")
    >>> table = cc.tl.composition_test(anndata.AnnData(obs=obs.rename(str)), "donor", "arm", key="type")
    >>> table[["label", "condition", "fraction_reference", "fraction"]].round(2)
      label condition  fraction_reference  fraction
    0     B   treated                0.49      0.12
    1     T   treated                0.51      0.88
    """
    check_number("confidence", confidence)
    if confidence >= 1:
        raise ValueError(f"`confidence` must lie between 0 and 1, as in 0.95, not {confidence!r}.")
    mod, key = locate_labels(data, key, mod)[0]
    adata = holder(data, mod)
    cells = pd.DataFrame({"condition": obs_labels(adata, condition_key), "sample": obs_labels(adata, sample_key)})
    cells["label"] = read_labels(data, mod, key, "cc.tl.dacal")
    cells = cells.dropna()
    if not 2 <= cells["label"].nunique() <= _MOST_LABELS:
        raise ValueError(
            f"obs[{key!r}] has {cells['label'].nunique():,} labels among the cells with a sample and a condition, and "
            f"2 to {_MOST_LABELS:,} can be compared. Set `key` to a column of types or clones."
        )
    counts = cells.groupby(list(cells), observed=True).size().unstack(fill_value=0).sort_index().sort_index(axis=1)
    units = counts.index.to_frame(index=False).astype(str)
    conditions = list(units["condition"].unique())
    if len(conditions) < 2:
        raise ValueError(
            f"obs[{condition_key!r}] has only the condition {conditions[0]!r}. Name a column with several."
        )
    if counts.sum(axis=1).median() < 2:
        raise ValueError(
            f"obs[{sample_key!r}] names single cells, which are not replicates. Name the samples or donors."
        )
    reference = conditions[0] if reference is None else str(reference)
    if reference not in conditions:
        raise KeyError(f"There is no condition {reference!r}. Set `reference` to one of {conditions[:20]}.")

    table = compare_fractions(counts, *design_matrix(units, reference), confidence)
    means = counts.div(counts.sum(axis=1), axis=0).groupby(units["condition"].to_numpy()).mean()
    table.insert(2, "fraction_reference", means.loc[reference, table["label"]].to_numpy())
    table.insert(3, "fraction", [means.at[row.condition, row.label] for row in table.itertuples()])
    return table
