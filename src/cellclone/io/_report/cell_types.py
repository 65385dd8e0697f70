"""The section on cell types."""

import pandas as pd

from ... import tl
from ..._data.labels import read_labels
from ..._data.modalities import obs_labels
from ...pl._colors import label_colors
from . import parts
from .results import Result
from .section import Section
from .words import counted, listed, percent

_LISTED_MARKERS = 6
_LEADING_MARKERS = 3
_OUTLIERS = "These cells have too few counts to place, as empty droplets do. They count in no type."
_TYPES = (
    "A type is a group of cells with similar measurements. Its markers are the features that best set it apart, and "
    "tell what it is. Confidence is the median over its cells, from 0 to 1."
)


def _markers(section: Section) -> pd.Series:
    """Return the list of each type's best markers, and offer the whole table."""
    result = section.result
    with section.optional("the marker genes"):
        # The default name might be taken by something of the user's.
        for holder in (result.adata, result.whole):
            holder.uns.pop(f"{result.key}_markers", None)
        table = tl.markers(
            result.whole, key=result.key, mod=result.mod or None, gene_symbols=result.choices.gene_symbols
        )
        section.add_csv("markers.csv", "The marker genes of each type and subtype", table)
        section.steps.add("markers")
        return table[table["level"] == "type"].groupby("group", observed=True)["gene"].agg(list)
    return pd.Series(dtype=object)


def _finding(result: Result, sizes: pd.Series, names: pd.Series, markers: pd.Series) -> str:
    first = f"The {parts.cells_and_samples(result)} form {counted(len(sizes), 'cell type')}"
    first += f"{parts.outlier_clause(result)}."
    if len(sizes) == 1:
        return first
    largest = sizes.idxmax()
    name = f"type {largest}" + ("" if pd.isna(names.get(largest)) else f" ({names[largest]})")
    second = f"The largest, {name}, holds {percent(sizes[largest] / sizes.sum())} of the cells"
    if largest in markers:
        second += f" and is marked by {listed(markers[largest][:_LEADING_MARKERS])}"
    return f"{first} {second}."


def describe(result: Result) -> Section:
    """Describe a result of `tl.dacal`."""
    section, obs, key = Section(result, "Cell types", "type"), result.adata.obs, result.key
    types = read_labels(result.data, result.mod, key)
    parts.add_cells(section, *result.fit.batch_keys)
    sizes = types.value_counts().rename(index=str)
    markers = _markers(section) if len(sizes) > 1 else pd.Series(dtype=object)
    by_type = obs.reindex(columns=[f"{key}_name", f"{key}_confidence"]).groupby(types, observed=True)
    names = by_type[f"{key}_name"].first().rename(index=str)
    section.finding = _finding(result, sizes, names, markers)

    columns = {
        "Name": names.astype(object),
        "Cells": sizes.map("{:,}".format),
        "Share": (sizes / sizes.sum()).map(percent),
        "Confidence": by_type[f"{key}_confidence"].median().dropna().rename(index=str).map("{:.2f}".format),
        "Markers": markers.map(lambda genes: ", ".join(genes[:_LISTED_MARKERS])),
    }
    if (fine_key := result.fit.fine_key) is not None:
        n_subtypes = pd.Series(obs_labels(result.adata, fine_key)).groupby(types, observed=True).nunique()
        columns["Subtypes"] = n_subtypes.rename(index=str)
    table = pd.DataFrame(columns, list(sizes.index)).rename_axis("Type")
    section.add_table("The types", _TYPES, table, label_colors(result.data, result.mod, key))
    parts.add_map(section, key)
    parts.add_sample_mix(section, key, types)
    parts.add_set_aside(section, "Outliers", _OUTLIERS, parts.outlier_reasons(result, "too few counts"))
    return section
