"""The batches that each cluster's cells come from."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator
from mudata import MuData

from .._data.batches import read_batches
from .._data.fits import fit_behind
from .._data.options import as_list
from ._canvas import Canvas
from ._colors import INK, label_colors, palette, plotted_labels
from ._legends import add_legends
from ._lookup import MAKERS, find_modality
from ._marks import columns_width, stacked_shares


def batch_composition(
    data: AnnData | MuData,
    *,
    key: str = "dacal",
    batch_key: str | Sequence[str] | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> dict[str, Axes] | None:
    """Draw each cluster's size, on a logarithmic axis, and the share of its cells that comes from each batch.

    The last bar is the whole data set, which a cluster resembles if every batch has it in the same proportion. A
    cluster from one batch is either a population that only this batch has or a batch effect that remains.

    Parameters
    ----------
    data
        The cells.
    key
        The column of `obs` with the clusters.
    batch_key
        The column or columns of `obs` with the batches. By default they are those that the model was fitted with.
    mod
        The modality of a MuData. By default it is the first that has `key`.
    ax, show
        A subplot to draw in, and whether to show the figure. By default a new figure is made, and only that is shown.

    Returns
    -------
    The axes `"sizes"` and `"shares"`, unless the figure is shown.

    Examples
    --------
    >>> import cellclone as cc
    >>> adata = cc.datasets.simulate_batches(n_cells=200, n_types=3, n_genes=100)
    >>> axes = cc.pl.batch_composition(adata, key="cell_type", batch_key="batch", show=False)
    """
    adata, mod = find_modality(data, mod, lambda adata: key in adata.obs)
    clusters = plotted_labels(adata, key, MAKERS.get(key))
    columns = as_list(batch_key) or fit_behind(adata, key).batch_keys
    if not columns:
        raise ValueError(f"No batches are recorded for {key!r}. Set `batch_key` to their column in `obs`.")
    counts = pd.crosstab(clusters, read_batches(adata, columns))
    if len(columns) == 1 and columns[0] in adata.obs:
        counts = counts[[name for name in plotted_labels(adata, columns[0]).categories if name in counts]]
        colors = label_colors(data, mod, columns[0])
    else:
        colors = dict(zip(counts.columns, palette(counts.shape[1]), strict=False))
    with_total = pd.concat([counts.rename(index=str), counts.sum().to_frame("All").T])

    canvas = Canvas(ax, [columns_width(len(with_total))], [0.75, 2.2])
    sizes, shares = canvas.panels
    stacked_shares(shares, with_total.div(with_total.sum(axis=1), axis=0), colors)
    shares.set(xlabel=key, ylabel="Share of cells")
    add_legends(shares, {", ".join(columns): {name: colors[name] for name in counts}})
    sizes.bar(range(len(counts)), counts.sum(axis=1), 0.8, color=INK, linewidth=0)
    # On a linear axis, a rare cluster would have no bar.
    top = 1.5 * counts.sum(axis=1).max()
    sizes.set(xlim=shares.get_xlim(), xticks=[], ylabel="Cells", yscale="log", ylim=(0.5, top))
    sizes.yaxis.set(major_locator=LogLocator(numticks=4), minor_locator=NullLocator(), major_formatter="{x:,.0f}")
    return canvas.finish({"sizes": sizes, "shares": shares}, show)
