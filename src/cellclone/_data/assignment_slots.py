"""Name what `tl.assign_clones` found as slots."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData
from numpy.typing import NDArray

from .._genome.tree import CloneTree, clades
from .._models.dosage.embedding import joint_embedding
from .._models.dosage.model import Assignment, DosageModel
from .doses import Doses
from .gene_bins import gene_bin_names


def _outside(found: Assignment, doses: Doses) -> NDArray[np.floating]:
    """Return each cell's probability of being a normal cell for which the DNA has no clone."""
    return found.p_normal * (not doses.in_genes.normal.any())


def _labels(scores: NDArray[Any], given: NDArray[np.bool_], names: list[str]) -> pd.Categorical:
    return pd.Categorical.from_codes(np.where(given, scores.argmax(axis=1), -1), names)


def label_columns(found: Assignment, doses: Doses, tree: CloneTree, key: str, least: float) -> dict[str, Any]:
    """Give each cell its clone, and the smallest clade around it, if their probability is at `least` this."""
    names = doses.clones.names
    eligible = ~found.empty & (_outside(found, doses) <= 0.5)
    novel = eligible & (found.p_novel > 0.5)
    groups = clades(tree, names, doses.in_genes.copies[0, :-1])
    members = np.array(list(groups.values()))
    # A clone that the DNA lacks may be the sister of the likeliest, but is never that clone itself.
    probabilities = found.proba @ members.T * (1 - np.outer(found.p_novel, members.sum(axis=1) == 1))
    # Without any evidence, ten of eleven clones would still hold 90%.
    enough = probabilities >= np.maximum(least, members.mean(axis=1) + 1e-6)
    enough[:, members.sum(axis=1) == 1] &= ~novel[:, None]
    sure = (enough & members.T[found.proba.argmax(axis=1)]) | members.all(axis=1)
    assigned = eligible & ~novel & (found.proba.max(axis=1) * (1 - found.p_novel) >= least)
    has_clade = eligible & ~(novel & (len(names) == 1))
    return {
        key: _labels(found.proba, assigned, names),
        f"{key}_clade": _labels(sure, has_clade, list(groups)).remove_unused_categories(),
        f"{key}_p_normal": found.p_normal,
        f"{key}_novel": novel,
    }


def gene_columns(model: DosageModel, doses: Doses, key: str) -> dict[str, Any]:
    """Return each gene's probability of following dosage, and its bin."""
    follows = np.where(doses.bins_of_genes >= 0, model.summary.share, np.nan)
    follows[doses.in_genes.genes] = model.summary.follows
    return {f"{key}_dosage": follows, "dna_bin": gene_bin_names(doses.clones.copies.var, doses.bins_of_genes)}


def assignment_reports(model: DosageModel, found: Assignment, doses: Doses) -> dict[str, Any]:
    """Return the fields of `uns[key]`."""
    proba = found.proba[~found.empty & (_outside(found, doses) <= 0.5) & (found.p_novel <= 0.5)]
    return {
        "proportions": (proba.sum(axis=0) + 1e-3) / (len(proba) + 1e-3 * proba.shape[1]),
        "baseline_cells": model.summary.baseline_cells,
        "has_normal_clone": doses.in_genes.normal.any(),
        "evidence": model.summary.evidence,
        "inflation": model.summary.inflation,
        "dosage_share": model.summary.share,
        "agreement": model.summary.agreement,
    }


def joint_places(found: Assignment, doses: Doses) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    """Return the places of the DNA cells and of the RNA cells in one space."""
    outside = _outside(found, doses)
    classes = np.column_stack([found.proba * (1 - outside[:, None]), outside])
    blocks = (block for _, block in doses.clones.copies.blocks())
    return joint_embedding(doses.profiles, blocks, doses.clones.labels.codes, classes, found.residuals)


def align_cells(mdata: MuData) -> None:
    """Bring the MuData's own cells up to date, if a modality was filtered or renamed since it was built."""
    for mod, adata in mdata.mod.items():
        rows = np.asarray(mdata.obsmap[mod]).ravel()
        if np.count_nonzero(rows) != adata.n_obs or not mdata.obs_names[rows > 0].equals(
            adata.obs_names[rows[rows > 0] - 1]
        ):
            mdata.update()
            return


def global_rows(mdata: MuData, places: Mapping[str, NDArray[np.floating]]) -> NDArray[np.float32]:
    """Order the modalities' rows as the MuData's cells. A cell in both gets their mean, and one in neither gets 0."""
    total, count = np.zeros(1), np.zeros(1)
    for mod, values in places.items():
        rows = np.asarray(mdata.obsmap[mod]).ravel()
        total, count = total + np.pad(values, ((1, 0), (0, 0)))[rows], count + (rows > 0)
    return (total / np.maximum(count, 1)[:, None]).astype(np.float32)
