"""The tree of clones, with the events on each branch."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from mudata import MuData

from .. import tl
from .._data.modalities import modality
from ._canvas import Canvas, inches
from ._colors import COPY_NUMBER_COLORS, INK, MISSING, RULE, label_colors
from ._genome_axis import GenomeAxis
from ._legends import add_key
from ._text import LINE, text_width
from ._trees import children, draw_branches

_KINDS = {"gain": (COPY_NUMBER_COLORS["5"], -0.4), "loss": (COPY_NUMBER_COLORS["0"], 0.0)}
_TREE_WIDTH = 1.5


def _rows(below: dict[str, list[str]], name: str) -> list[str]:
    """List a subtree with each node between its children, so that every branch has a row to itself."""
    parts = [_rows(below, child) for child in below[name]]
    parts.insert(len(parts) // 2, [name])
    return [node for part in parts for node in part]


def _draw_events(ax: Axes, events: pd.DataFrame, genome: GenomeAxis, y: dict[str, int]) -> None:
    ax.hlines(list(y.values()), 0, genome.length, color=RULE, linewidth=0.5)
    genome.draw(ax, color=MISSING)
    for kind, (color, offset) in _KINDS.items():
        for name, chosen in events[events["kind"] == kind].groupby("node", observed=True):
            starts, ends = genome.spans(chosen)
            ax.broken_barh(
                np.c_[starts, ends - starts], (y[name] + offset, 0.4), color=color, alpha=0.75, linewidth=0.3, zorder=3
            )
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)


def clone_tree(
    data: AnnData | MuData,
    clone_key: str = "scgal",
    *,
    sex: str = "auto",
    min_length: int | None = None,
    dna_mod: str = "dna",
    layer: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> dict[str, Axes] | None:
    """Draw the tree from the normal genome to the clones, and beside each branch its gains and losses.

    A branch is as long as its number of events, except that a long trunk is cut short at "//". A diamond marks a
    doubling of the genome.

    Parameters
    ----------
    data
        The copy numbers.
    clone_key
        Any column of labels in `obs`.
    sex, min_length
        As for :func:`cellclone.tl.clone_tree`, which builds the tree and returns its events as a table.
    dna_mod
        The copy-number modality of a MuData.
    layer
        The layer with the copy numbers. By default it is the one that the clones were found in, or else `X`.
    ax
        The subplot to divide into panels, instead of a new figure.
    show
        Whether to show the figure. By default it is shown unless `ax` is given.

    Returns
    -------
    The axes `"tree"` and `"events"`, unless the figure is shown.

    Examples
    --------
    >>> import cellclone as cc
    >>> mdata = cc.datasets.simulate_clones(n_cells=100, n_rna_cells=0)
    >>> axes = cc.pl.clone_tree(mdata, "clone", show=False)
    """
    adata = modality(data, dna_mod, "dna_mod")
    tree = tl.clone_tree(adata, clone_key, sex=sex, min_length=min_length, layer=layer)
    nodes, colors = tree.obs, label_colors(data, dna_mod, clone_key)
    root, below = nodes.index[0], children(nodes)
    rows = _rows(below, root)
    if len(below[root]) == 1:
        rows.remove(root)
    y = {name: row for row, name in enumerate(rows)}
    x: dict[str, float] = {root: 0}
    for name, node in nodes.iloc[1:].iterrows():
        x[name] = x[node["parent"]] + node["n_events"]
    depth = max(*x.values(), 1)
    # The trunk often has more events than all other branches together, and would leave them no room.
    trunk = x[below[root][0]] if len(below[root]) == 1 else 0
    if shortened := depth > trunk > depth / 2:
        x[root] = trunk - (depth - trunk) / 3
    start, span = trunk * shortened, depth - x[root]
    captions = {name: f"{name} ({node['n_cells']:,})" for name, node in nodes[nodes["kind"] == "clone"].iterrows()}
    caption_width = text_width(captions.values()) + 0.1

    canvas = Canvas(ax, [_TREE_WIDTH + caption_width, 5], [LINE * (1.15 * len(rows) + 3)], pad=0.03)
    left, right = canvas.panels
    margin = span * caption_width / max(inches(left)[0] - caption_width, 0.3)
    places = {root: y[below[root][0]]} | y
    draw_branches(left, nodes, x, places)
    for name, caption in captions.items():
        left.annotate(caption, (x[name], y[name]), (5, 0), textcoords="offset points", va="center")
        left.scatter(x[name], y[name], 30, colors[name], zorder=3, clip_on=False)
    for name in nodes.index[nodes["kind"] == "ancestor"]:
        left.hlines(y[name], x[name], depth + margin, color=RULE, linewidth=0.8, linestyle=":")
    marks = {"Normal genome": left.scatter(x[root], places[root], 22, "white", edgecolor=INK, zorder=4, clip_on=False)}
    if shortened:
        left.text((2 * x[root] + trunk) / 3, places[root], "//", ha="center", va="center")
    events = tree.uns["events"]
    for name in events.loc[events["kind"] == "doubling", "node"]:
        before = events.loc[events["node"] == name, "kind"].eq("doubling").to_numpy().nonzero()[0]
        along = np.interp(before + 0.5, [0, nodes.at[name, "n_events"]], [x[nodes.at[name, "parent"]], x[name]])
        marks["Genome doubling"] = left.scatter(along, [y[name]] * len(along), 16, INK, marker="D")
    ticks = np.array(MaxNLocator(4, integer=True).tick_values(start, depth))
    left.set(xticks=ticks[(ticks >= start) & (ticks <= depth)], xlim=(x[root] - 0.04 * span, depth + margin), yticks=[])
    left.set_xlabel("Events")
    left.spines["bottom"].set_bounds(start, depth)
    left.spines["left"].set_visible(False)
    _draw_events(right, events, GenomeAxis(tree.var), y)
    add_key(right, {kind.capitalize(): Patch(color=color, alpha=0.75) for kind, (color, _) in _KINDS.items()} | marks)
    for panel in canvas.panels:
        panel.set_ylim(len(rows) - 0.3, -0.7)
    return canvas.finish({"tree": left, "events": right}, show)
