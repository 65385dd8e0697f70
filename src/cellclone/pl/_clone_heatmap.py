"""Copy numbers of cells along the genome, grouped by clone."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_hex, to_rgba_array
from mudata import MuData
from numpy.typing import NDArray

from .. import tl
from .._data.clones import fitted_copy_numbers
from .._data.fits import fit_behind
from .._data.labels import read_labels
from .._data.modalities import modality
from .._genome.profiles import bins_of
from .._genome.tree import MOST_CLONES
from ._canvas import Canvas, inches
from ._colors import COPY_NUMBER_COLORS, INK, MISSING, is_quantity, label_colors, plotted_labels
from ._genome_axis import GenomeAxis
from ._legends import add_legends
from ._lookup import MAKERS, UNLABELLED
from ._marks import ribbon
from ._raster import ROWS, cells_of_rows, order_cells, paint, pixel_weights
from ._text import LINE, spread, text_width
from ._trees import draw_cladogram

_OUTLIERS = "(outliers)"
_BAR, _BAR_PIXELS, _RIBBON = 0.15, 16, 0.22


def _annotation(
    data: AnnData | MuData, mod: str, key: str, avoid: list[str]
) -> tuple[NDArray[np.integer], list[str], dict[str, str]]:
    """Return each cell's index into a list of colours whose last is for missing values, the list, and its legend."""
    adata = modality(data, mod)
    if key in adata.obs and is_quantity(adata.obs[key]):
        values = np.ma.masked_invalid(adata.obs[key].to_numpy(float, na_value=np.nan))
        low, high = values.min(), values.max()
        scale, shades = Normalize(low, high), colormaps["viridis"]
        digits = max(0, 2 - int(np.log10(high - low or 1)))
        legend = {f"{mark:,.{digits}f}": to_hex(shades(scale(mark))) for mark in np.linspace(high, low, 4)}
        codes = np.ma.filled(scale(values) * (shades.N - 1), -1).astype(int)
        return codes, [*map(to_hex, shades(np.arange(shades.N))), MISSING], legend
    labels = plotted_labels(adata, key, MAKERS.get(key))
    colors = label_colors(data, mod, key, avoid=avoid)
    legend = {name: colors[name] for name in labels.categories}
    return labels.codes, [*legend.values(), MISSING], legend | ({UNLABELLED: MISSING} if labels.isna().any() else {})


def _draw_bars(ax: Axes, bars: dict[str, tuple[NDArray[np.integer], list[str]]], rows: list[NDArray[np.intp]]) -> None:
    """Draw a bar for each annotation, in which a row of several cells is divided among their colours."""
    picks = (np.arange(_BAR_PIXELS) + 0.5) / _BAR_PIXELS
    for place, (codes, colors) in enumerate(bars.values()):
        pixels = np.array([np.sort(codes[cells])[(picks * len(cells)).astype(int)] for cells in rows])
        ax.imshow(
            to_rgba_array(colors)[pixels],
            extent=(place - 0.42, place + 0.42, len(rows), 0),
            aspect="auto",
            interpolation="none",
        )
    ax.set_xlim(-0.6, len(bars) - 0.4)
    ax.set_xticks(range(1, len(bars)), list(bars)[1:], rotation=90)
    ax.set_yticks([])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def clone_heatmap(
    data: AnnData | MuData,
    clone_key: str = "scgal",
    *,
    annotate: str | Sequence[str] = (),
    tree: bool = True,
    chromosomes: str | int | Sequence[str | int] | None = None,
    dna_mod: str = "dna",
    layer: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> dict[str, Axes] | None:
    """Draw the copy numbers of all cells along the genome, grouped by clone, with the clone tree beside them.

    Within a clone, cells are ordered by subclone and then by likeness. Outliers and cells without a label come last.
    Every group gets at least half a percent of the height, so that rare clones can be seen. Where a pixel covers
    several cells or bins it has their mean colour. Missing values and long gaps between bins are white.

    Parameters
    ----------
    data
        The copy numbers.
    clone_key
        Any column of labels in `obs`.
    annotate
        Further columns of `obs`, labels or numbers, to draw as bars.
    tree
        Whether to draw the tree of :func:`~cellclone.tl.clone_tree` and order the clones by it. It is left out
        above 200 clones.
    chromosomes
        The chromosomes to show, if not all.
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
    The axes `"heatmap"`, `"clones"` (the names and, if asked for, the tree) and `"bars"`, unless the figure is shown.

    Examples
    --------
    >>> import cellclone as cc
    >>> mdata = cc.datasets.simulate_clones(n_cells=100, n_rna_cells=0, s_phase_share=0.1)
    >>> axes = cc.pl.clone_heatmap(mdata, "clone", annotate="kind", show=False)
    """
    adata = modality(data, dna_mod, "dna_mod")
    labels = plotted_labels(adata, clone_key, "cc.tl.scgal")
    clones = read_labels(data, dna_mod, clone_key)
    copies = fitted_copy_numbers(adata, clone_key, layer)
    bins = bins_of(copies.var)
    genome = GenomeAxis(bins, chromosomes)
    keys = [annotate] if isinstance(annotate, str) else annotate
    colors = {_OUTLIERS: INK, UNLABELLED: MISSING} | label_colors(data, dna_mod, clone_key)
    annotations, taken = {}, list(colors.values())
    for key in (key for key in keys if key != clone_key):
        annotations[key] = _annotation(data, dna_mod, key, taken)
        taken += annotations[key][2].values()
    names = [name for name in labels.categories if name in clones.categories]
    nodes = tl.clone_tree(adata, clone_key, layer=layer).obs if tree and len(names) <= MOST_CLONES else None
    if nodes is not None:
        names = list(nodes.index[nodes["kind"] == "clone"])

    groups = clones.set_categories([*names, _OUTLIERS, UNLABELLED])
    groups[labels.isna()] = UNLABELLED
    groups = groups.fillna(_OUTLIERS).remove_unused_categories()
    sizes = groups.value_counts()
    fine = adata.obs.get(fit_behind(adata, clone_key).fine_key, pd.Series(0, adata.obs_names))
    fine_codes = np.where(clones.isna(), 0, pd.factorize(fine, sort=True)[0] + 1)
    order = order_cells(copies, groups.codes.astype(np.intp) * (fine_codes.max() + 1) + fine_codes)
    heights = np.maximum(np.rint(ROWS * sizes.to_numpy() / adata.n_obs).astype(int), ROWS // 200)
    members = np.split(order, sizes.cumsum().to_numpy()[:-1])
    rows = [row for cells, height in zip(members, heights, strict=True) for row in cells_of_rows(cells, height)]
    edges = np.append(0, heights.cumsum())

    captions = [f"{name} ({size:,})" if name in names else f"{name[:-1]}, {size:,})" for name, size in sizes.items()]
    caption_width = text_width(captions) + 0.08
    tree_width = 0 if nodes is None else 0.3 + 0.1 * np.sqrt(len(names))
    widths = [tree_width + caption_width + _RIBBON, _BAR * (len(annotations) + 1.2), 5]
    canvas = Canvas(ax, widths, [max(3.4, 1.15 * LINE * len(sizes))], pad=0.01)
    side, bars, heatmap = canvas.panels

    image = paint(copies, rows, pixel_weights(genome, bins))
    heatmap.imshow(image, extent=(0, genome.length, len(rows), 0), aspect="auto", interpolation="none")
    heatmap.hlines(edges[1:-1], 0, genome.length, color=INK, linewidth=0.4)
    heatmap.spines[:].set_visible(True)
    heatmap.set_yticks([])
    genome.draw(heatmap)
    add_legends(heatmap, {"Copy number": COPY_NUMBER_COLORS} | {key: bar[2] for key, bar in annotations.items()})
    shades = [colors[name] for name in sizes.index]
    _draw_bars(bars, {clone_key: (groups.codes, shades)} | {key: bar[:2] for key, bar in annotations.items()}, rows)

    # The side panel's unit of length is the width of a ribbon.
    line = LINE * len(rows) / inches(side)[1]
    middles = spread((edges[:-1] + edges[1:]) / 2, line, len(rows))
    left = min(1 - inches(side)[0] / _RIBBON, -(caption_width + tree_width / 3) / _RIBBON)
    for caption, shade, middle, top, bottom in zip(captions, shades, middles, edges, edges[1:], strict=False):
        ribbon(side, middle + np.array([-0.3, 0.3]) * line, np.array([top, bottom]), shade)
        side.text(-0.04 / _RIBBON, middle, caption, ha="right", va="center")
    if nodes is not None:
        ends = [-(text_width([caption]) + 0.08) / _RIBBON for caption in captions]
        draw_cladogram(side, nodes, dict(zip(names, zip(ends, middles, strict=True), strict=False)), left, min(ends))
    side.set(xlim=(left, 1), ylim=(len(rows), 0))
    side.annotate(
        f"{clone_key} (cells)", (1, 1), (0, 3), xycoords="axes fraction", textcoords="offset points", ha="right"
    )
    side.set_axis_off()
    return canvas.finish({"clones": side, "bars": bars, "heatmap": heatmap}, show)
