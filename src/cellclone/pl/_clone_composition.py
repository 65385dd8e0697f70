"""Clone fractions by sample, site or time point."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from mudata import MuData

from .._data.clones import locate_clones
from .._data.options import as_list, check_choice
from ._colors import INK
from ._fractions import Facet, TimeAxis, plotted_fractions, value_name
from ._marks import columns_width, name_columns, stacked_shares

_MOST_WIDE_COLUMNS = 10


def _group_names(facet: Facet) -> list[str]:
    gap = "\n" if len(facet.groups) <= _MOST_WIDE_COLUMNS else " "
    return [
        f"{', '.join(map(value_name, values)) or 'All cells'}{gap}({n_total:,})"
        for *values, n_total in facet.groups.itertuples(index=False)
    ]


def _draw_intervals(ax: Axes, facet: Facet, colors: dict[str, str], n_slots: int) -> None:
    step, n_groups = 0.8 / len(colors), len(facet.groups)
    for place, (name, color) in enumerate(colors.items()):
        x = np.arange(n_groups) - 0.4 + step * (place + 0.5)
        ax.bar(x, facet.fraction[name], step, color=color, linewidth=0)
        ax.vlines(x, facet.lower[name], facet.upper[name], color=INK, linewidth=0.6)
    name_columns(ax, _group_names(facet), n_slots)


def _draw_lines(ax: Axes, facet: Facet, colors: dict[str, str], time: TimeAxis) -> None:
    rows, times = time.place(facet)
    for name, color in colors.items():
        lower, upper = facet.lower[name].iloc[rows], facet.upper[name].iloc[rows]
        ax.fill_between(times, lower, upper, color=color, alpha=0.2, linewidth=0)
        ax.plot(times, facet.fraction[name].iloc[rows], color=color, linewidth=1, marker="o", markersize=2.5)
    time.draw(ax, lead=0.03)


def clone_composition(
    data: AnnData | MuData,
    groupby: str | Sequence[str] | None = None,
    clone_key: str = "scgal",
    *,
    kind: Literal["stacked", "intervals", "lines"] = "stacked",
    facet_key: str | None = None,
    include_normal: bool = False,
    mod: str = "dna",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | list[Axes] | None:
    """Draw the clones' fractions in each group of cells, as :func:`cellclone.tl.clone_composition` estimates them.

    Parameters
    ----------
    data
        Cells with clone labels.
    groupby
        One or more columns of `obs`, such as the sample, site or time point. `None` pools all cells.
    clone_key
        Any column of labels in `obs`.
    kind
        "stacked" draws one bar for each group. "intervals" draws the clones side by side, with 95% intervals.
        "lines" draws them along time, which is the one `groupby` column; numbers are drawn to scale.
    facet_key
        A column of `obs`, such as the patient or the treatment, each of whose values gets a panel.
    include_normal
        Whether to draw normal cells too. By default the fractions are those of the tumour.
    mod
        The modality of a MuData: "dna", or "rna" after :func:`~cellclone.tl.assign_clones`.
    ax, show
        A subplot to draw in, and whether to show the figure. By default a new figure is made, and only that is shown.

    Returns
    -------
    The axes, or with `facet_key` a list of them, unless the figure is shown.

    Examples
    --------
    >>> import cellclone as cc
    >>> mdata = cc.datasets.simulate_clones(n_cells=100, n_rna_cells=0, s_phase_share=0.2)
    >>> ax = cc.pl.clone_composition(mdata, "kind", "clone", kind="intervals", show=False)
    """
    check_choice("kind", kind, ["stacked", "intervals", "lines"])
    keys = as_list(groupby)
    if kind == "lines" and len(keys) != 1:
        raise ValueError(
            "`kind='lines'` needs one `groupby` column, with the time points. Give another as `facet_key`."
        )
    adata, mod, clone_key = locate_clones(data, clone_key, mod, "mod")
    fractions = plotted_fractions(data, mod, clone_key, keys, facet_key, include_normal)
    facets, colors = fractions.facets, fractions.colors
    time = TimeAxis(adata, keys[0]) if kind == "lines" else None
    n_groups = max(len(facet.groups) for facet in facets)
    width = columns_width(n_groups)
    if kind == "intervals":
        width = max(width, min(7, 0.09 * n_groups * len(colors)))
    top = 1 if kind == "stacked" else 1.05 * max(facet.upper.max(axis=None) for facet in facets)

    canvas = fractions.canvas(ax, width, 2.2, clone_key)
    for panel, facet in zip(canvas.panels, facets, strict=False):
        panel.set(xlabel=f"{', '.join(keys)} (cells)" if keys else "", ylim=(0, top))
        panel.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        if time is not None:
            _draw_lines(panel, facet, colors, time)
        elif kind == "intervals":
            _draw_intervals(panel, facet, colors, n_groups)
        else:
            stacked_shares(panel, facet.fraction.set_axis(_group_names(facet)), colors, n_groups)
    return canvas.finish(canvas.panels[0] if facet_key is None else canvas.panels[: len(facets)], show)
