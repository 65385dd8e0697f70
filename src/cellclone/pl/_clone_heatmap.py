"""Copy numbers of cells along the genome, grouped by clone."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from mudata import MuData
from numpy.typing import NDArray

from .._data.alleles import ALLELE_LAYERS
from .._data.clone_trees import clone_patients, tree_of
from .._data.clones import Clones, current_clones, locate_clones
from .._data.fits import fit_behind
from .._data.labels import read_labels
from .._data.options import as_list
from .._genome.tree import MOST_CLONES
from ._annotations import Bar, annotation_bar, draw_bars
from ._canvas import Canvas, inches
from ._colors import INK, MISSING, label_colors, plotted_labels
from ._genome_axis import GenomeAxis
from ._legends import add_legends
from ._lookup import UNLABELLED, clone_captions
from ._marks import ribbon
from ._raster import ROWS, cells_of_rows, order_cells, paint, pixel_weights
from ._scales import cell_codes, color_scale
from ._text import LINE, spread, text_width
from ._trees import draw_cladogram

_OUTLIERS = "(outliers)"
# In inches.
_BAR = 0.15
_RIBBON = 0.22


def _rows_of_cells(
    adata: AnnData, key: str, clones: Clones, groups: pd.Categorical
) -> tuple[list[NDArray[np.intp]], NDArray[np.intp]]:
    """Return the cells in each row of pixels, and how many rows each of the `groups` has."""
    fine = adata.obs.get(fit_behind(adata, key).fine_key, pd.Series(0, adata.obs_names))
    fine_codes = np.where(clones.labels.isna(), 0, pd.factorize(fine, sort=True)[0] + 1)
    order = order_cells(clones.copies, groups.codes.astype(np.intp) * (fine_codes.max() + 1) + fine_codes)
    sizes = groups.value_counts().to_numpy()
    heights = np.maximum(np.rint(ROWS * sizes / adata.n_obs).astype(int), ROWS // 200)
    members = np.split(order, sizes.cumsum()[:-1])
    return [
        row for cells, height in zip(members, heights, strict=True) for row in cells_of_rows(cells, height)
    ], heights


def _draw_names(
    ax: Axes, captions: dict[str, str], colors: dict[str, str], edges: NDArray[np.intp], nodes: pd.DataFrame | None
) -> None:
    """Name the groups that lie between the `edges`, with a ribbon to each and the tree to their left.

    The unit of length is the width of a ribbon.
    """
    line = LINE * edges[-1] / inches(ax)[1]
    middles = spread((edges[:-1] + edges[1:]) / 2, line, edges[-1])
    tips = {}
    for place, (name, caption) in enumerate(captions.items()):
        ribbon(ax, middles[place] + np.array([-0.3, 0.3]) * line, edges[place : place + 2], colors[name])
        ax.text(-0.04 / _RIBBON, middles[place], caption, ha="right", va="center")
        tips[name] = -(text_width([caption]) + 0.08) / _RIBBON, middles[place]
    leftmost_tip = min(x for x, _ in tips.values())
    left = min(1 - inches(ax)[0] / _RIBBON, leftmost_tip - (0 if nodes is None else 0.6))
    if nodes is not None:
        draw_cladogram(ax, nodes, {name: tip for name, tip in tips.items() if name in nodes.index}, left, leftmost_tip)
    ax.set(xlim=(left, 1), ylim=(edges[-1], 0))
    ax.set_axis_off()


def clone_heatmap(
    data: AnnData | MuData,
    clone_key: str = "scgal",
    *,
    annotate: str | Sequence[str] = (),
    scale: Literal["copies", "ploidy", "alleles"] = "copies",
    consensus: bool = False,
    tree: bool = True,
    patient_key: str | None = None,
    chromosomes: str | int | Sequence[str | int] | None = None,
    dna_mod: str = "dna",
    layer: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> dict[str, Axes] | None:
    """Draw the copy numbers of all cells along the genome, grouped by clone, with the clone tree beside them.

    Within a clone, cells are ordered by subclone and then by likeness. Outliers and cells without a label come last.
    Every group gets at least half a percent of the height, so that rare clones can be seen. Where a pixel covers
    several cells or bins it has their mean colour. Missing values and gaps are white.

    Parameters
    ----------
    data
        The copy numbers, or a result of :func:`~cellclone.tl.infer_clones`, which is drawn as relative.
    clone_key
        Any column of labels in `obs`.
    annotate
        Further columns of `obs`, labels or numbers, to draw as bars.
    scale
        "copies" colours the copy numbers. "ploidy" divides them by each cell's ploidy, which shows the gains and losses
        of a polyploid tumour. "alleles" shows the balance of `layers["cn_a"]` and `layers["cn_b"]`.
    consensus
        Whether to draw one row for each clone, with its consensus, instead of the cells.
    tree
        Whether to draw the tree of :func:`~cellclone.tl.clone_tree` and order the clones by it. It is left out
        above 200 clones.
    patient_key
        As for :func:`cellclone.tl.clone_tree`.
    chromosomes
        The chromosomes to show, if not all.
    dna_mod
        The copy-number modality of a MuData.
    layer
        The layer with the copy numbers. By default it is the one that the clones were found in, or else `X`.
        With "cn_a" or "cn_b", one copy is grey, and the tree stays that of the whole genome.
    ax, show
        A subplot to draw in, and whether to show the figure. By default a new figure is made, and only that is shown.

    Returns
    -------
    The axes `"heatmap"`, `"clones"` (the names and, if asked for, the tree) and `"bars"`, unless the figure is shown.

    Examples
    --------
    >>> import cellclone as cc
    >>> mdata = cc.datasets.simulate_clones(n_cells=100, n_rna_cells=0, s_phase_share=0.1)
    >>> axes = cc.pl.clone_heatmap(mdata, "clone", annotate="kind", show=False)
    """
    adata, mod, clone_key = locate_clones(data, clone_key, dna_mod)
    labels = plotted_labels(adata, clone_key, "cc.tl.scgal")
    read_labels(data, mod, clone_key)  # Refuses outdated labels.
    clones = current_clones(adata, clone_key, layer)
    genome, coloring = GenomeAxis(clones.bins, chromosomes), color_scale(scale, clones, layer)
    colors = {_OUTLIERS: INK, UNLABELLED: MISSING} | label_colors(data, mod, clone_key)
    bars, taken = {}, list(colors.values())
    for key in as_list(annotate):
        if key != clone_key:
            bars[key] = annotation_bar(data, mod, key, taken)
            taken += bars[key].colors
    names, nodes = [name for name in labels.categories if name in clones.names], None
    if tree and len(names) <= MOST_CLONES:
        whole = current_clones(adata, clone_key) if layer in ALLELE_LAYERS else clones
        nodes = tree_of(whole, patients=clone_patients(adata, clone_key, whole, patient_key)).nodes
        names = list(nodes.index[nodes["kind"] == "clone"])

    weights = pixel_weights(genome, clones.bins)
    if consensus:
        groups = clones.labels.reorder_categories(names)
        rows, heights = [np.flatnonzero(groups == name) for name in names], np.ones(len(names), np.intp)
        codes = coloring.codes(clones.states, clones.cn_b)
        image = paint(
            codes.__getitem__, coloring.colors, [np.array([clones.names.index(name)]) for name in names], weights
        )
    else:
        groups = clones.labels.set_categories([*names, _OUTLIERS, UNLABELLED])
        groups[labels.isna()] = UNLABELLED
        groups = groups.fillna(_OUTLIERS).remove_unused_categories()
        rows, heights = _rows_of_cells(adata, clone_key, clones, groups)
        image = paint(partial(cell_codes, coloring, clones), coloring.colors, rows, weights)
    edges = np.append(0, heights.cumsum())

    shown = clone_captions(adata, clone_key, clones.labels)
    captions = {
        name: f"{shown[name]} ({size:,})" if name in shown else f"{name[:-1]}, {size:,})"
        for name, size in groups.value_counts().items()
    }
    tree_width = 0 if nodes is None else 0.3 + 0.1 * np.sqrt(len(names))
    widths = [tree_width + text_width(captions.values()) + 0.08 + _RIBBON, _BAR * (len(bars) + 1.2), 5]
    height = max(1.1, 1.3 * LINE * len(names)) if consensus else max(3.4, 1.15 * LINE * len(captions))
    canvas = Canvas(ax, widths, [height], pad=0.01)
    side, beside, heatmap = canvas.panels

    heatmap.imshow(image, extent=(0, genome.length, len(rows), 0), aspect="auto", interpolation="none")
    heatmap.hlines(edges[1:-1], 0, genome.length, color=INK, linewidth=0.4)
    heatmap.spines[:].set_visible(True)
    heatmap.set_yticks([])
    genome.draw(heatmap)
    add_legends(heatmap, {coloring.title: coloring.legend} | {key: bar.legend for key, bar in bars.items()})
    draw_bars(beside, {clone_key: Bar(groups.codes, [colors[name] for name in captions], {})} | bars, rows)
    _draw_names(side, captions, colors, edges, nodes)
    title = f"{clone_key} (cells)"
    side.annotate(title, (1, 1), (0, 3), xycoords="axes fraction", textcoords="offset points", ha="right")
    return canvas.finish({"clones": side, "bars": beside, "heatmap": heatmap}, show)
