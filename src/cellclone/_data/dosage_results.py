"""Name the results of the dosage model as slots, and read them back."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from numpy.typing import NDArray

from .._models.dosage.fractions import fractions_from
from .fits import check_replaceable, fit_behind
from .labels import check_current, read_labels
from .migration.assign_clones import likelihoods_of
from .modalities import modality, obs_labels
from .ownership import check_free


def assignment_entry(adata: AnnData, key: str) -> Mapping[str, Any] | None:
    """Return `uns[key]` if `tl.assign_clones` wrote it."""
    entry = adata.uns.get(key)
    return entry if isinstance(entry, Mapping) and entry.get("method") == "assign_clones" else None


def assigned_probabilities(adata: AnnData, key: str) -> pd.DataFrame | None:
    """Return the probabilities from which `tl.assign_clones` made `obs[key]`, unless the labels have another source."""
    table = adata.obsm.get(f"{key}_proba")
    if assignment_entry(adata, key) is None or not isinstance(table, pd.DataFrame):
        return None
    if key not in adata.obs:
        return table
    labels = obs_labels(adata, key)
    columns = np.append(table.columns.get_indexer(labels.categories), -1)[labels.codes]
    return table if ((labels.codes < 0) | (columns == table.to_numpy().argmax(axis=1))).all() else None


def cells_of_clones(adata: AnnData, key: str) -> NDArray[np.bool_]:
    """Tell which assigned cells are from the DNA's clones. Normal cells are only if the DNA has a clone of them."""
    in_tumour = adata.obs[f"{key}_p_normal"].to_numpy() <= 0.5
    return (in_tumour | bool(adata.uns[key]["has_normal_clone"])) & ~fit_behind(adata, key).flags("novel")


def given_memberships(rna: AnnData, key: str, names: list[str]) -> NDArray[np.floating]:
    """Return a column of 0 and 1 for each of the DNA's clones, from the labels in `obs[key]`."""
    labels = read_labels(rna, None, key, "cc.tl.assign_clones")
    if len(shared := labels.categories.intersection(names)) < 2:
        raise ValueError(
            f"The RNA's labels {list(labels.categories[:10])} have {len(shared)} of the DNA's clones {names[:10]}, and "
            "two are needed. Give the clones the same names in both."
        )
    return (labels.set_categories(names).codes[:, None] == np.arange(len(names))).astype(np.float64)


def check_assignable(mdata: MuData, mod: str, key: str, clones: list[str]) -> None:
    """Refuse an assignment that would replace something of the user's, or that could not be saved."""
    rna = modality(mdata, mod)
    if unsaveable := [name for name in clones if "/" in name or name in ("", ".", "_index")]:
        raise ValueError(f"A clone named {unsaveable[0]!r} cannot be saved as a column. Rename it, without '/'.")
    columns = [key, f"{key}_clade", f"{key}_p_normal", f"{key}_novel"]
    check_free(rna, obs=columns, var=[f"{key}_dosage"], obsm=[f"{key}_proba", f"{key}_likelihood"], uns=[key])
    check_free(mdata, obsm=[f"X_{key}_joint"])
    check_replaceable(rna, key, "assign_clones")
    assigned = assignment_entry(rna, key) is not None and f"{key}_proba" in rna.obsm
    if assigned and assigned_probabilities(rna, key) is None:
        raise ValueError(
            f"The RNA's obs[{key!r}] was edited since `assign_clones` wrote it, and will not be replaced. Pass "
            "another `key_added`, or rename or remove it."
        )


class AssignedFractions(NamedTuple):
    """The cells' `labels`, with every clone as a category, and two arrays of groups by clones.

    `n_effective` is the number of sure cells that would pin a fraction down as well, and 0 in a group without cells.
    """

    labels: pd.Categorical
    fractions: NDArray[np.floating]
    n_effective: NDArray[np.floating]


def assigned_fractions(
    data: AnnData | MuData, mod: str | None, key: str, groups: Sequence[NDArray[np.integer]]
) -> AssignedFractions | None:
    """Estimate the fractions in each of the `groups` of rows, or return `None` if the labels are to be counted."""
    adata = modality(data, mod)
    table = assigned_probabilities(adata, key)
    if table is None:
        return None
    check_current(data, fit_behind(adata, key))
    stored = adata.obsm.get(f"{key}_likelihood")
    if isinstance(stored, pd.DataFrame) and stored.columns.equals(table.columns):
        likelihoods, limits = stored.to_numpy(np.float64), np.asarray(adata.uns[key]["baseline_cells"])
    else:
        likelihoods, limits = likelihoods_of(adata, key), np.full(table.shape[1], np.inf)
    counted = cells_of_clones(adata, key)
    estimates = np.array([fractions_from(likelihoods[rows[counted[rows]]], limits) for rows in groups])
    return AssignedFractions(obs_labels(adata, key).set_categories(table.columns), estimates[:, 0], estimates[:, 1])
