"""The clones' fractions as plots need them: in facets, in order, and along time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from mudata import MuData
from numpy.typing import NDArray

from .. import tl
from .._data.modalities import modality
from ._canvas import Canvas, inches
from ._colors import label_colors, plotted_labels
from ._legends import add_legends
from ._lookup import UNLABELLED, clone_caption
from ._text import text_width

_FACET_COLUMNS = 3


@dataclass(frozen=True)
class Facet:
    """The `groups` of cells in one panel, with their `n_total`, and three tables of groups by clones."""

    title: str
    groups: pd.DataFrame
    fraction: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame


@dataclass(frozen=True)
class Fractions:
    """The facets of a plot, and the colour and caption of each clone that is drawn."""

    facets: list[Facet]
    colors: dict[str, str]
    captions: dict[str, str]
    meaning: str

    def canvas(self, ax: Axes | None, width: float, height: float, legend_title: str) -> Canvas:
        """Lay out a titled panel for each facet, with the legend beside the first row."""
        canvas = Canvas.wrapped(ax, len(self.facets), _FACET_COLUMNS, width, height)
        for place, facet in enumerate(self.facets):
            canvas.panels[place].set(title=facet.title, ylabel="" if place % _FACET_COLUMNS else self.meaning)
        legend = {self.captions[name]: color for name, color in self.colors.items()}
        add_legends(canvas.panels[min(len(self.facets), _FACET_COLUMNS) - 1], {legend_title: legend})
        return canvas


def value_name(value: object) -> str:
    """Name a value of a column of `obs`."""
    return UNLABELLED if pd.isna(value) else str(value)


def plotted_fractions(
    data: AnnData | MuData, mod: str, clone_key: str, keys: list[str], facet_key: str | None, include_normal: bool
) -> Fractions:
    """Group the cells by `keys` within each value of `facet_key`. Normal cells are drawn if there are no others."""
    adata = modality(data, mod)
    labels = plotted_labels(adata, clone_key, "cc.tl.assign_clones" if mod == "rna" else "cc.tl.scgal")
    columns = list(dict.fromkeys(keys if facet_key is None else [facet_key, *keys]))
    orders = {key: plotted_labels(adata, key).categories for key in columns}
    table = tl.clone_composition(data, columns, clone_key, mod=mod, include_normal=include_normal)
    if table["normal"].all() and not include_normal:
        return plotted_fractions(data, mod, clone_key, keys, facet_key, include_normal=True)
    meaning = "Share of tumour cells" if table["normal"].any() and not include_normal else "Share of cells"
    table = table[~table["normal"] | include_normal]
    normal = dict(zip(table["clone"], table["normal"], strict=True))
    known = label_colors(data, mod, clone_key, list(normal))
    colors = {name: known[name] for name in [*labels.categories, *normal] if name in normal}

    def in_order(column: pd.Series) -> pd.Categorical:
        return pd.Categorical(
            column.map(value_name).astype(object), list(dict.fromkeys([*orders[column.name], UNLABELLED]))
        )

    table = table.sort_values(columns, key=in_order, kind="stable")
    titles = pd.Series("", table.index) if facet_key is None else table[facet_key].astype(object).map(value_name)
    facets = []
    for title, rows in table.groupby(titles, sort=False):
        values = (rows[column].to_numpy().reshape(-1, len(normal)) for column in ("fraction", "lower", "upper"))
        tables = (pd.DataFrame(part, columns=list(normal))[list(colors)] for part in values)
        facets.append(Facet(str(title), rows.iloc[:: len(normal)][[*keys, "n_total"]].reset_index(drop=True), *tables))
    return Fractions(facets, colors, {name: clone_caption(name, normal[name]) for name in colors}, meaning)


class TimeAxis:
    """Numbers lie at their true distances, and other time points evenly, in their order."""

    def __init__(self, adata: AnnData, key: str) -> None:
        names = plotted_labels(adata, key).categories
        if not len(names):
            raise ValueError(f"obs[{key!r}] is missing in every cell. Name the column with the time points.")
        numbers = pd.to_numeric(names, errors="coerce").to_numpy(float)
        is_numeric = np.isfinite(numbers).all() and len(set(numbers)) == len(numbers)
        self._key = key
        self._places = pd.Series(numbers if is_numeric else np.arange(len(names)), names, float).sort_values()
        self._names = [f"{place:.10g}" for place in self._places] if is_numeric else list(self._places.index)
        self.start, self.length = self._places.iloc[0], np.ptp(self._places.to_numpy()) or 1.0

    def place(self, facet: Facet) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Return the facet's groups that have a time and cells, in the order of time, and their places."""
        places = self._places.reindex(facet.groups[self._key].astype(object).map(value_name)).to_numpy()
        rows = np.flatnonzero(~np.isnan(places) & facet.fraction.notna().all(axis=1))
        rows = rows[np.argsort(places[rows])]
        return rows, places[rows]

    def draw(self, ax: Axes, lead: float) -> None:
        """Mark the time points, after a `lead` that is a share of their span, and name those that have room."""
        ax.set(xlim=(self.start - lead * self.length, self.start + 1.03 * self.length), xlabel=self._key)
        at = self._places.to_numpy() * inches(ax)[0] / np.ptp(ax.get_xlim())
        upright = (np.diff(at) < text_width(self._names) + 0.05).any()
        names, last = [], -np.inf
        for name, inch in zip(self._names, at, strict=True):
            has_room = inch - last > text_width(["nn"])
            names.append(name if has_room else "")
            last = inch if has_room else last
        ax.set_xticks(self._places, names, rotation=90 if upright else 0)
