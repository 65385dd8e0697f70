"""Work out everything that changes when labels are renamed or merged."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .fits import Fit, fit_behind, stored_fits
from .labels import LabelColumn, check_current, locate_labels, source_of
from .marker_results import markers_entry, stored_markers
from .modalities import holder, obs_labels, renamed_labels
from .results import check_writable, write_slots

Names = Mapping[str, str]
Slots = dict[str, dict[str, Any]]


def _label_holders(data: AnnData | MuData, key: str, mod: str | None) -> list[LabelColumn]:
    """Return the columns to rename, followed by the columns that were derived from them."""
    holders = locate_labels(data, key, mod)
    for name, part in data.mod.items() if isinstance(data, MuData) else ():
        derived = [fit for fit in stored_fits(part) if source_of(fit) in holders and fit.key in part.obs]
        for fit in derived:
            check_current(data, fit)
        holders += [LabelColumn(name, fit.key) for fit in derived]
    return holders


def _checked_names(mapping: Mapping[Any, Any], labels: list[str], column: str) -> Names:
    names = {str(old): new for old, new in mapping.items()}
    if unknown := [old for old in names if old not in labels]:
        raise KeyError(f"obs[{column!r}] has no label {unknown[0]!r}. Its labels are {labels[:50]}.")
    if unfit := [new for new in names.values() if not isinstance(new, str | int) or not str(new).strip()]:
        raise ValueError(f"{unfit[0]!r} cannot be a label. Give each label a name of some text.")
    return {old: str(new) for old, new in names.items()}


def _column_edits(adata: AnnData, column: str, names: Names, slots: Slots) -> None:
    """Rename a column, and give each new label the colour of the first of its former labels."""
    before = pd.Categorical(adata.obs[column])
    slots["obs"][column] = renamed_labels(before, names)
    colors = list(adata.uns.get(f"{column}_colors", ()))
    if len(colors) >= len(before.categories) > 0:
        merged = renamed_labels(pd.Categorical(before.categories, before.categories), names)
        first = np.unique(merged.codes, return_index=True)[1]
        slots["uns"][f"{column}_colors"] = [colors[place] for place in first]


def _fine_names(fine_names: pd.Index, names: Names) -> Names:
    """Let fine labels such as "3.0" follow the name of their parent, numbered anew within merged parents."""
    renamed, counts = {}, Counter[str]()
    for fine in fine_names:
        parent, dot, number = fine.rpartition(".")
        if dot and number.isdecimal():
            parent = names.get(parent, parent)
            renamed[fine] = f"{parent}.{counts[parent]}"
            counts[parent] += 1
    return renamed


def _clade_names(clades: pd.Index, clones: list[str], names: Names) -> Names:
    """Rename clades such as "0+2", listing each member once and in the order of the renamed clones."""
    order = list(renamed_labels(pd.Categorical(clones, clones), names).categories)
    renamed = {}
    for clade in clades:
        members = {names.get(clone, clone) for clone in clones if f"+{clone}+" in f"+{clade}+"}
        if clade in clones:
            members = {names.get(clade, clade)}
        renamed[clade] = "+".join(name for name in order if name in members) or clade
    return renamed


def _pairs_renamed(table: pd.DataFrame, names: Names) -> pd.DataFrame:
    """Rename a table that compares each `clone` with a `relative`, and drop the pairs that are merged."""
    table = table.assign(**{column: renamed_labels(table[column], names) for column in ("clone", "relative")})
    return table[table["clone"].astype(str) != table["relative"].astype(str)].reset_index(drop=True)


def _markers_renamed(table: pd.DataFrame, names: Names, fine_names: Names) -> pd.DataFrame:
    """Rename groups, and drop those that are merged, whose statistics no longer hold."""
    groups = np.where(
        table["level"] == "type", renamed_labels(table["group"], names), renamed_labels(table["group"], fine_names)
    )
    n_former = table.groupby([table["level"], groups])["group"].transform("nunique")
    return table.assign(type=np.asarray(renamed_labels(table["type"], names)), group=groups)[n_former == 1]


def _summed(values: Any, labels: pd.Index, names: Names) -> pd.DataFrame:
    """Add up the rows of the labels that are merged."""
    groups = renamed_labels(pd.Categorical(labels, labels), names)
    table = pd.DataFrame(values).groupby(groups, observed=True).sum()
    return table.set_axis(table.index.astype(str))


def _assignment_edits(fit: Fit, names: Names, entry: dict[str, Any], slots: Slots) -> None:
    """Carry the new names into the probabilities and clades of RNA cells, and into the record of their source."""
    adata, key = fit.adata, fit.key
    table = adata.obsm.get(f"{key}_proba")
    if isinstance(table, pd.DataFrame):
        if unsaveable := [name for name in names.values() if "/" in name or name in (".", "_index")]:
            raise ValueError(f"A clone named {unsaveable[0]!r} cannot be saved as a column. Name it without '/'.")
        slots["obsm"][f"{key}_proba"] = _summed(table.T, table.columns, names).T
        priors = entry["proportions"]
        entry["proportions"] = _summed(priors, table.columns, names).to_numpy().ravel()
        # A merged clone's likelihood is the mean of its parts', each weighted by its prior.
        weights = _summed(np.diag(priors), table.columns, names).div(entry["proportions"], axis=0)
        if isinstance(likelihoods := adata.obsm.get(f"{key}_likelihood"), pd.DataFrame):
            slots["obsm"][f"{key}_likelihood"] = likelihoods @ weights.set_axis(table.columns, axis=1).T
            entry["baseline_cells"] = weights.to_numpy() @ entry["baseline_cells"]
        if (clades := f"{key}_clade") in adata.obs:
            renamed = _clade_names(obs_labels(adata, clades).categories, list(table.columns), names)
            _column_edits(adata, clades, renamed, slots)
    if (record := entry.get("derived_from")) is not None:
        source = renamed_labels(pd.Categorical.from_codes(record["codes"], record["names"]), names)
        entry["derived_from"] = {**record, "codes": source.codes, "names": source.categories.to_numpy(object)}


def _edits_of(adata: AnnData, column: str, names: Names) -> Slots:
    slots: Slots = {"obs": {}, "obsm": {}, "uns": {}}
    _column_edits(adata, column, names, slots)
    fit = fit_behind(adata, column)
    coarse, fine = (names, {}) if column == fit.key else ({}, names)
    if column not in (fit.key, fit.fine_key):
        return slots
    if fit.key in adata.uns and fit.method is not None:
        entry = slots["uns"][fit.key] = dict(fit.entry)
        if fit.fine_key is not None and "hierarchy" in entry:
            stored_names = fit.fine_names(len(entry["hierarchy"]) + 1)
            fine = fine or _fine_names(stored_names, coarse)
            entry["fine_names"] = np.array([fine.get(name, name) for name in stored_names], dtype=object)
            _column_edits(adata, fit.fine_key, fine, slots)
        if "composition" in entry:
            entry["composition"] = _summed(entry["composition"], entry["composition"].index, coarse)
        for table in entry.keys() & {"events", "rna_support"}:
            entry[table] = _pairs_renamed(entry[table], coarse)
        _assignment_edits(fit, coarse, entry, slots)
    markers = adata.uns.get(f"{fit.key}_markers")
    if (table := stored_markers(markers)) is not None:
        slots["uns"][f"{fit.key}_markers"] = markers_entry(_markers_renamed(table, coarse, fine), markers["params"])
    elif isinstance(markers, pd.DataFrame):
        slots["uns"][f"{fit.key}_markers"] = _markers_renamed(markers, coarse, fine)
    return slots


def rename_labels(data: AnnData | MuData, key: str, mod: str | None, mapping: Mapping[Any, Any]) -> None:
    """Work out all edits, and then write them. The user named the column, so it may be the user's own, and stays so."""
    holders = _label_holders(data, key, mod)
    labels = [name for mod, column in holders for name in pd.Categorical(holder(data, mod).obs[column]).categories]
    names = _checked_names(mapping, list(dict.fromkeys(map(str, labels))), holders[0].column)
    for mod, _ in holders:
        check_writable(holder(data, mod))
    edits = [(mod, _edits_of(holder(data, mod), column, names)) for mod, column in holders]
    for mod, slots in edits:
        write_slots(data, mod, slots)
