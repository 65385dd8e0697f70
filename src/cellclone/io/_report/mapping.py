"""The section on cells that were mapped onto a reference."""

import pandas as pd

from ... import pl
from ..._data.modalities import obs_labels
from ...pl._colors import label_colors
from . import parts
from .results import Result
from .section import Section
from .words import counted, part_of, percent

_NOVEL = "(novel)"
_LEFT_OUT = "Novel cells are unlike any that the reference holds. The others are too poor to place."
_HEATMAP = "Each row is a cell, under the reference's clone that it was given. Blue marks a loss and red a gain."


def _finding(result: Result, sizes: pd.Series, n_novel: int, noun: str) -> str:
    n_cells, n_matched = result.adata.n_obs, int(sizes.sum())
    start = f"Of {parts.cells_and_samples(result)},"
    others = f"; {part_of(n_novel, n_cells, 'cell')} matched nothing in it" if n_novel else ""
    others += parts.outlier_clause(result)
    if not n_matched:
        return f"{start} none matched a {noun} of the reference{parts.outlier_clause(result)}."
    first = f"{start} {part_of(n_matched, n_cells)} matched {counted(len(sizes), noun)} of the reference{others}."
    return f"{first} The commonest {noun}, “{sizes.idxmax()}”, has {percent(sizes.max() / n_matched)} of the matches."


def describe(result: Result) -> Section:
    """Describe a result of `tl.map_query`, by the labels that were transferred if there are any."""
    obs, key = result.adata.obs, result.key
    is_dna = f"{key}_subclone" in obs
    noun = "clone" if is_dna else "type"
    section = Section(result, "Cells mapped onto a reference", noun)
    transferred = result.adata.uns[f"{key}_mapping"].get("labels_column")
    column = transferred if transferred in obs else key
    certainty = f"{column}_probability" if column != key else f"{key}_confidence"
    parts.add_cells(section, column, certainty)
    section.steps.add("dna" if is_dna else "rna")

    # A cell that fits no clone may have both flags, and is counted once.
    novel = result.fit.flags("novel")
    obs[f"{key}_outlier"] = result.fit.outliers & ~novel
    reasons = pd.Series(parts.outlier_reasons(result, "poor quality"), dtype=object).mask(novel, "novel")
    labels = obs_labels(result.adata, column)
    matched = pd.Series(labels).where(reasons.isna()).cat.remove_unused_categories()
    sizes = matched.value_counts(sort=False).rename(index=str)
    section.finding = _finding(result, sizes, int(novel.sum()), noun)

    colors = label_colors(result.data, result.mod, column)
    if len(sizes):
        columns = {"Cells": sizes.map("{:,}".format), "Share of matches": (sizes / sizes.sum()).map(percent)}
        medians = obs.reindex(columns=[certainty])[certainty].groupby(matched.array, observed=True).median()
        columns["Confidence"] = medians.dropna().rename(index=str).map("{:.2f}".format)
        table = pd.DataFrame(columns, list(sizes.index)).rename_axis(noun.capitalize())
        section.add_table(f"The {noun}s", "Confidence is the median over the cells, from 0 to 1.", table, colors)

    # A novel cell's label is only the nearest one, so the figures name it for what it is.
    shown = matched.cat.add_categories(_NOVEL).mask(novel, _NOVEL).cat.remove_unused_categories().array
    obs[column] = shown
    result.adata.uns[f"{column}_colors"] = [colors.get(name, "black") for name in shown.categories]
    if is_dna:
        options = {"annotate": parts.drawn_samples(result), "tree": False, "dna_mod": result.mod}
        section.add_figure("Copy numbers of the cells", _HEATMAP, pl.clone_heatmap, column, **options)
    else:
        parts.add_map(section, column)
    parts.add_sample_mix(section, column, shown)
    parts.add_set_aside(section, "Unmatched cells", _LEFT_OUT, pd.Categorical(reasons))
    return section
