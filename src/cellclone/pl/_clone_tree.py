"""The tree of clones, with the events on each branch."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from mudata import MuData

from .. import tl
from .._data.clones import locate_clones
from ..io._chosen_genes import Genes
from ._branch_events import draw_events, event_captions, event_marks
from ._canvas import Canvas, inches
from ._colors import INK, RULE, label_colors
from ._legends import add_key
from ._lookup import clone_caption
from ._text import FONT_SIZE, LINE, text_width
from ._trees import children, draw_branches

# The widths of the panels, in inches.
_TREE_WIDTH = 1.3
_EVENTS_WIDTH = 3.8
_NAMES_WIDTH = 3
_LEAST_WIDTH_WITH_NAMES = 5
_LONGEST_ANCESTOR_NAME = 9
_FAINT = "#707070"


def _rows(below: dict[str, list[str]], name: str) -> list[str]:
    """List a subtree with each node between its children, so that every branch has a row to itself."""
    parts = [_rows(below, child) for child in below[name]]
    parts.insert(len(parts) // 2, [name])
    return [node for part in parts for node in part]


def _captions(nodes: pd.DataFrame, below: dict[str, list[str]]) -> dict[str, str]:
    """Name the rows. An ancestor of many clones goes by their number."""
    captions = {}
    for name, node in nodes.iloc[1:].iterrows():
        if node["kind"] == "clone":
            captions[name] = f"{clone_caption(name, node['normal'])} ({node['n_cells']:,})"
            continue
        n_clones = (nodes.loc[_rows(below, name), "kind"] == "clone").sum()
        short = name if len(name) <= _LONGEST_ANCESTOR_NAME else f"{n_clones} clones"
        captions[name] = f"{short} [{node['support']:.2f}]"
    return captions


def _write_in_row(ax: Axes, text: str, row: int, shrink: float, x: float, ha: str, color: str) -> None:
    ax.text(x, row, text, transform=ax.get_yaxis_transform(), ha=ha, va="center", size=shrink * FONT_SIZE, color=color)


def _draw_tree(
    ax: Axes, tree: AnnData, y: dict[str, int], colors: dict[str, str], caption_width: float
) -> dict[str, Artist]:
    """Draw the branches, with a dotted line on to each caption, and return the marks for the key."""
    nodes, events, root = tree.obs, tree.uns["events"], tree.obs_names[0]
    x: dict[str, float] = {root: 0}
    for name, node in nodes.iloc[1:].iterrows():
        x[name] = x[node["parent"]] + node["n_events"]
    depth, first_nodes = max(*x.values(), 1), children(nodes)[root]
    # The trunk often has more events than all other branches together, and would leave them no room.
    trunk = min((x[name] for name in first_nodes if x[name]), default=0)
    shortened = depth > trunk > depth / 2
    start = trunk if shortened else 0
    if shortened:
        x = {name: events_to if events_to else trunk - (depth - trunk) / 2 for name, events_to in x.items()}
    span, y = depth - x[root], {root: y[first_nodes[0]]} | y

    draw_branches(ax, nodes, x, y)
    for name, kind in nodes["kind"].iloc[1:].items():
        ax.hlines(y[name], x[name], depth + 0.08 * span, color=RULE, linewidth=0.6, linestyle=":")
        if kind == "clone":
            ax.scatter(x[name], y[name], 26, colors[name], zorder=3, clip_on=False)
    marks: dict[str, Artist] = {}
    marks["Normal genome"] = ax.scatter(x[root], y[root], 16, "white", edgecolor=INK, zorder=4, clip_on=False)
    for name in first_nodes if shortened else ():
        if x[name] > x[root]:
            ax.text(0.7 * x[root] + 0.3 * trunk, y[name], "//", ha="center", va="center")
    for name, branch in events.groupby("node", observed=True):
        if len(before := np.flatnonzero(branch["kind"] == "doubling")):
            first = max(x[nodes.at[name, "parent"]], (x[root] + start) / 2)
            along = np.interp(before + 0.5, [0, len(branch)], [first, x[name]])
            marks["Genome doubling"] = ax.scatter(along, [y[name]] * len(along), 16, INK, marker="D")

    tree_width = max(inches(ax)[0] - caption_width, 0.3)
    ticks = np.array(MaxNLocator(max(2, int(3 * tree_width)), integer=True).tick_values(start, depth))
    right = depth + span * (0.08 + 1.12 * caption_width / tree_width)
    ax.set(xticks=ticks[(ticks >= start) & (ticks <= depth)], xlim=(x[root] - 0.04 * span, right), yticks=[])
    ax.set_xlabel("Events")
    ax.spines["bottom"].set_bounds(start, depth)
    ax.spines["left"].set_visible(False)
    return marks


def clone_tree(
    data: AnnData | MuData,
    clone_key: str = "scgal",
    *,
    genes: Genes = None,
    patient_key: str | None = None,
    sex: str = "auto",
    min_length: int | None = None,
    dna_mod: str = "dna",
    layer: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> dict[str, Axes] | None:
    """Draw the tree from the normal genome to the clones, and beside each branch its events and their genes.

    A branch is as long as its number of events, except that a long trunk is cut short at "//". A diamond marks a
    doubling of the genome. A clone has its number of cells in round brackets, and an ancestor its bootstrap support in
    square ones. The events with cancer genes are named first, and as many as have room.

    Parameters
    ----------
    data
        The copy numbers, or a result of :func:`~cellclone.tl.infer_clones`.
    clone_key
        Any column of labels in `obs`.
    genes, patient_key, sex, min_length
        As for :func:`cellclone.tl.clone_tree`, which builds the tree and returns its events as a table.
    dna_mod
        The copy-number modality of a MuData.
    layer
        The layer with the copy numbers. By default it is the one that the clones were found in, or else `X`.
    ax, show
        A subplot to draw in, and whether to show the figure. By default a new figure is made, and only that is shown.

    Returns
    -------
    The axes `"tree"`, `"events"` and, unless `ax` is too narrow for them, `"names"`, unless the figure is shown.

    Examples
    --------
    >>> import cellclone as cc
    >>> mdata = cc.datasets.simulate_clones(n_cells=100, n_rna_cells=0)
    >>> axes = cc.pl.clone_tree(mdata, "clone", show=False)
    """
    _, mod, clone_key = locate_clones(data, clone_key, dna_mod)
    tree = tl.clone_tree(
        data, clone_key, genes=genes, patient_key=patient_key, sex=sex, min_length=min_length, dna_mod=mod, layer=layer
    )
    below, root = children(tree.obs), tree.obs_names[0]
    rows = [name for name in _rows(below, root) if name != root or len(below[root]) > 1]
    y, captions = {name: row for row, name in enumerate(rows)}, _captions(tree.obs, below)

    height = LINE * (1.15 * len(rows) + 1)
    # In the user's axes, the text shrinks to the height of a row.
    shrink = 1 if ax is None else min(1, inches(ax)[1] / (LINE * (len(rows) + 1)))
    caption_width = shrink * text_width(captions.values()) + 0.05
    if ax is None or inches(ax)[0] >= _LEAST_WIDTH_WITH_NAMES:
        widths = [_TREE_WIDTH + caption_width, _EVENTS_WIDTH, _NAMES_WIDTH]
    else:
        widths = [inches(ax)[0] / 5 + caption_width, max(0.8 * inches(ax)[0] - caption_width, 1)]
    canvas = Canvas(ax, widths, [max(height, 0.8)], pad=0.02)
    panels = dict(zip(("tree", "events", "names"), canvas.panels, strict=False))

    marks = _draw_tree(panels["tree"], tree, y, label_colors(data, mod, clone_key), caption_width)
    for name, caption in captions.items():
        color = "black" if tree.obs.at[name, "kind"] == "clone" else _FAINT
        _write_in_row(panels["tree"], caption, y[name], shrink, x=1, ha="right", color=color)
    draw_events(panels["events"], tree, y)
    if "names" in panels:
        for name, caption in event_captions(tree, inches(panels["names"])[0] / shrink).items():
            _write_in_row(panels["names"], caption, y[name], shrink, x=0, ha="left", color="black")
        panels["names"].set_axis_off()
    for panel in canvas.panels:
        panel.set_ylim(len(rows) - 0.3, -0.7)
    add_key(panels["tree"], marks | event_marks(tree), sum(inches(panel)[0] for panel in canvas.panels))
    return canvas.finish(panels, show)
