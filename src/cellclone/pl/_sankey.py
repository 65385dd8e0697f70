"""Flows of cells between two labelings."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from mudata import MuData
from numpy.typing import NDArray

from ._canvas import Canvas, inches
from ._colors import MISSING, label_colors, plotted_labels
from ._lookup import MAKERS, UNLABELLED, find_modality
from ._marks import ribbon
from ._text import LINE, spread


def _node_tops(sizes: NDArray[np.floating], height: float) -> NDArray[np.float64]:
    """Place nodes of the given heights so that each has room for a line of text."""
    slots = np.maximum(sizes + 0.03, LINE)
    slots = sizes + (slots - sizes) * (height - sizes.sum()) / (slots - sizes).sum()
    return np.cumsum(slots) - (slots + sizes) / 2


def sankey(
    data: AnnData | MuData,
    left: str,
    right: str,
    *,
    mod: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Draw how the cells of each label in one column are shared among the labels of another.

    Parameters
    ----------
    data
        The cells.
    left, right
        The two columns of `obs`, such as known cell types and clusters. The right side is ordered so that few
        ribbons cross. Cells without a label form a grey node.
    mod
        The modality of a MuData. By default it is the first that has both columns.
    ax, show
        A subplot to draw in, and whether to show the figure. By default a new figure is made, and only that is shown.

    Returns
    -------
    The axes, unless the figure is shown.

    Examples
    --------
    >>> import cellclone as cc
    >>> adata = cc.datasets.simulate_batches(n_cells=200, n_types=3, n_genes=100)
    >>> ax = cc.pl.sankey(adata, "cell_type", "batch", show=False)
    """
    adata, mod = find_modality(data, mod, lambda adata: left in adata.obs and right in adata.obs)
    sides = [plotted_labels(adata, key, MAKERS.get(key)) for key in (left, right)]
    flows = pd.crosstab(*(side.add_categories(UNLABELLED).fillna(UNLABELLED) for side in sides))
    flows = flows.iloc[:, np.lexsort((np.arange(len(flows)) @ flows / flows.sum(), flows.to_numpy().argmax(axis=0)))]
    first = label_colors(data, mod, left)
    namesakes = {name: color for name, color in first.items() if name in flows.columns}
    colors = [side | {UNLABELLED: MISSING} for side in (first, label_colors(data, mod, right, like=namesakes))]

    canvas = Canvas(ax, [2.6], [max(2.8, 1.6 + LINE * max(flows.shape))])
    ax = canvas.panels[0]
    height = inches(ax)[1]
    widths = flows.to_numpy() / adata.n_obs * max(height - LINE * max(flows.shape), 0.25 * height)
    sizes = widths.sum(axis=1), widths.sum(axis=0)
    tops = [_node_tops(size, height) for size in sizes]
    starts = tops[0][:, None] + widths.cumsum(axis=1) - widths
    ends = tops[1] + widths.cumsum(axis=0) - widths
    for flow in zip(*np.nonzero(widths), strict=True):
        edges = np.array([0, widths[flow]])
        ribbon(ax, starts[flow] + edges, ends[flow] + edges, colors[0][flows.index[flow[0]]])
    for side, (key, names) in enumerate([(left, flows.index), (right, flows.columns)]):
        outward, alignment = (1, "left") if side else (-1, "right")
        shades = [colors[side][name] for name in names]
        ax.bar(side + 0.02 * outward, sizes[side], 0.04, tops[side], color=shades, edgecolor=shades, linewidth=0.5)
        for name, middle in zip(names, spread(tops[side] + sizes[side] / 2, LINE, height), strict=True):
            ax.text(side + 0.06 * outward, middle, name, ha=alignment, va="center")
        ax.text(side, -0.06, key, ha=alignment, va="bottom", fontweight="bold")
    ax.set(xlim=(-0.04, 1.04), ylim=(height, 0))
    ax.set_axis_off()
    return canvas.finish(ax, show)
