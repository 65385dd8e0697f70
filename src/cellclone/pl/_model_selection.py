"""How a model arrived at its number of clusters."""

from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator
from mudata import MuData
from numpy.typing import NDArray
from scipy.cluster.hierarchy import dendrogram

from .._data.fits import FINE_LEVELS
from .._data.modalities import obs_labels
from .._data.options import check_choice
from ._canvas import Canvas
from ._colors import INK, MISSING, RULE, label_colors, palette, plotted_labels
from ._legends import add_legends
from ._lookup import clone_captions, find_fit
from ._marks import columns_width, name_columns


def _draw_bic(ax: Axes, table: pd.DataFrame) -> None:
    valid = table["valid"].to_numpy(bool)
    chosen = table.index == table.loc[valid, "bic"].idxmin() if valid.any() else valid
    ax.plot(table["n_clusters"], table["bic"], color=INK, linewidth=0.8)
    kinds = {"lowest valid": (chosen, palette(4)[3]), "valid": (valid & ~chosen, INK), "invalid": (~valid, MISSING)}
    for rows, color in kinds.values():
        ax.scatter(table.loc[rows, "n_clusters"], table.loc[rows, "bic"], 18, color, zorder=3)
    ax.set(xlabel="Number of clusters", ylabel="BIC")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    add_legends(ax, {"": {name: color for name, (rows, color) in kinds.items() if rows.any()}})


def _draw_merges(ax: Axes, linkage: NDArray[np.floating], shades: list[str]) -> list[int]:
    """Draw a dendrogram with its leaves at 0, 1, ..., and return their order.

    A merge of leaves of one colour has that colour. A dashed line marks the cut, if one height parts the colours.
    """
    if not len(linkage):
        ax.set_ylim(0, 1)
        return [0]
    colors = list(shades)
    for left, right in linkage[:, :2].astype(int):
        colors.append(colors[left] if colors[left] == colors[right] != MISSING else INK)
    tree = dendrogram(linkage, no_plot=True, link_color_func=colors.__getitem__)
    branches = np.stack([(np.array(tree["icoord"]) - 5) / 10, tree["dcoord"]], axis=-1)
    ax.add_collection(LineCollection(list(branches), colors=tree["color_list"], linewidths=1))
    heights, across = linkage[:, 2], np.array(colors[len(shades) :]) == INK
    top = 1.1 * heights.max() or 1
    below, above = heights[~across].max(initial=0), heights[across].min(initial=top)
    if below < above and set(shades) != {MISSING}:
        ax.axhline((below + above) / 2, color=RULE, linewidth=0.8, linestyle="--")
        ax.text(1, (below + above) / 2, "cut", transform=ax.get_yaxis_transform(), ha="right", va="bottom")
    ax.set_ylim(0, top)
    return tree["leaves"]


def model_selection(
    data: AnnData | MuData,
    *,
    key: str | None = None,
    kind: Literal["hierarchy", "bic"] | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Draw the order in which a model merged its fine clusters, or its BIC against the number of clusters.

    Parameters
    ----------
    data
        Data to which :func:`~cellclone.tl.scgal` or :func:`~cellclone.tl.dacal` has been fitted.
    key
        The model's `key_added`. By default it is "scgal" or "dacal", whichever has been run.
    kind
        "hierarchy" has a leaf for each subclone or subtype of the fit, in the colour of the clone or type that its
        cells have now, and a line at the cut.
        "bic" is for scGAL, and is the default where the BIC made the choice: with `preset="paper"`.
    mod
        The modality of a MuData. By default it is the first that has the model.
    ax, show
        A subplot to draw in, and whether to show the figure. By default a new figure is made, and only that is shown.

    Returns
    -------
    The axes, unless the figure is shown.

    Examples
    --------
    >>> import cellclone as cc
    >>> mdata = cc.datasets.simulate_clones(n_cells=60, n_clones=2, n_rna_cells=0, bin_size=5_000_000)
    >>> cc.tl.scgal(mdata["dna"])
    >>> ax = cc.pl.model_selection(mdata, show=False)
    """
    check_choice("kind", kind, [None, "hierarchy", "bic"])
    fit, mod = find_fit(data, key, mod)
    adata, key, model = fit.adata, fit.key, fit.entry
    has_bic = len(model.get("bic", ())) > 0
    if kind == "bic" or (kind is None and has_bic and model["params"].get("preset") == "paper"):
        if not has_bic:
            raise ValueError(f"uns[{key!r}] has no BIC curve. Run `cc.tl.scgal` with `preset='paper'` to get one.")
        canvas = Canvas(ax, [3], [2.2])
        _draw_bic(canvas.panels[0], model["bic"])
        return canvas.finish(canvas.panels[0], show)

    linkage = np.asarray(model["hierarchy"], float)
    fine_key = f"{key}_{FINE_LEVELS[model['method']]}"
    names, colors, parents = fit.fine_names(len(linkage) + 1), {}, pd.Series(dtype=object)
    if key in adata.obs and fine_key in adata.obs:
        colors = label_colors(data, mod, key)
        parents = pd.crosstab(obs_labels(adata, fine_key), obs_labels(adata, key)).idxmax(axis=1)
    shades = [colors.get(parents.get(name), MISSING) for name in names]
    canvas = Canvas(ax, [columns_width(len(names))], [2.2])
    ax = canvas.panels[0]
    leaves = _draw_merges(ax, linkage, shades)
    if colors:
        ax.scatter(range(len(leaves)), np.zeros(len(leaves)), 40, np.take(shades, leaves), clip_on=False, zorder=3)
        captions = clone_captions(adata, key, plotted_labels(adata, key))
        add_legends(ax, {key: {caption: colors[name] for name, caption in captions.items()}})
    name_columns(ax, list(names[leaves]))
    ax.set(xlabel=fine_key, ylabel="Merge height")
    ax.tick_params(axis="x", length=0, pad=6)
    ax.spines["bottom"].set_visible(False)
    return canvas.finish(ax, show)
