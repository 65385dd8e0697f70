"""Maps of cells, coloured by labels, values and genes."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData
from matplotlib.axes import Axes
from mudata import MuData
from numpy.typing import NDArray

from .._data.options import check_choice, check_count, check_number
from .._data.results import seed_from
from ._canvas import Canvas, inches
from ._colors import MISSING, plotted_labels
from ._embedded_cells import EmbeddedCells, Palette
from ._layouts import METHODS, layout
from ._legends import add_legends, name_on_data
from ._lookup import UNLABELLED, clone_captions, model_key
from ._text import LINE, text_width

# Of a panel, in inches.
_SIDE = 2.2
_LONGEST_SIDE = 5


def _side_for_names(columns: Iterable[Any]) -> float:
    """Return the side of a panel, in inches, of which the labels of any one column cover about a tenth."""
    labelled = (values for values in columns if isinstance(values, pd.Categorical))
    area = LINE * max((sum(text_width([name]) for name in values.categories) for values in labelled), default=0)
    return float(np.clip(np.sqrt(10 * area), _SIDE, _LONGEST_SIDE))


def embedding(
    data: AnnData | MuData,
    *,
    color: str | Sequence[str] | None = None,
    key: str | None = None,
    method: Literal["umap", "tsne"] = "umap",
    before: bool = False,
    legend: Literal["beside", "on data"] = "beside",
    size: float | None = None,
    palette: Palette = None,
    ncols: int = 3,
    max_cells: int | None = 20_000,
    mod: str | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    gene_symbols: str | None = None,
    rng: int | np.random.Generator | None = 0,
    ax: Axes | None = None,
    show: bool | None = None,
) -> list[Axes] | None:
    """Draw a UMAP or t-SNE of a fitted embedding, with a panel for each colouring.

    The layout is stored in `obsm[f"X_{key}_{method}"]`, with NaN for cells that were not drawn, so that scanpy can
    draw it too. Repeating the call with other colours reuses it.

    Parameters
    ----------
    data
        The cells.
    color
        Columns of `obs` or names of genes, whose expression is shown log-normalised. By default these are the
        model's labels and batches.
    key
        Names the embedding `obsm[f"X_{key}"]`. By default it is "scgal" or "dacal", whichever has been run.
        "scgal_joint" shows the DNA and RNA cells of a MuData together. It allows the colour "modality", and a gene
        leaves the DNA cells grey. An embedding that has two dimensions already, as with `key="umap"` after
        :func:`scanpy.tl.umap`, is drawn as it is.
    method
        How to lay the cells out.
    before
        Also show the cells without the model, laid out from the principal components of the input. There is then a
        row for each colouring.
    legend
        Whether labels are named beside the panel or on top of their cells.
    size
        The area of a cell's dot, in square points. By default it falls with the number of cells.
    palette
        The labels' colours in this figure: the name of a colour map, a list, or a dictionary by label.
    ncols
        The number of panels in a row, unless `before=True`.
    max_cells
        The size of the random sample that is drawn from larger data. `None` draws all cells.
    mod
        The modality of a MuData. By default it is the first that has the embedding.
    layer
        Show the genes' values in this layer as they are, as for "dacal_corrected". A gene that was not decoded is shown
        as it was measured, and its title says so.
    use_raw
        Read genes, and the input for `before`, from `.raw` instead of the matrix that the model was fitted to.
    gene_symbols
        A column of `var` whose names may be given in `color`.
    rng
        The seed or generator of the sample and the layout.
    ax, show
        A subplot to draw in, and whether to show the figure. By default a new figure is made, and only that is shown.

    Returns
    -------
    The panels, row by row, unless the figure is shown.

    Examples
    --------
    >>> import cellclone as cc
    >>> adata = cc.datasets.simulate_batches(n_cells=200, n_types=3, n_genes=300)
    >>> cc.tl.dacal(adata, batch_key="batch", max_epochs=20)
    >>> panels = cc.pl.embedding(adata, color=["cell_type", "batch"], method="tsne", before=True, show=False)
    """
    check_choice("method", method, METHODS)
    check_choice("legend", legend, ["beside", "on data"])
    check_count("ncols", ncols)
    check_count("max_cells", max_cells)
    check_number("size", size)
    key = model_key(data, key, mod)
    embedded = EmbeddedCells.find(data, key, mod)
    adata, names = embedded.adata, embedded.colorings(color)

    seed = seed_from(rng)
    latent = np.asarray(adata.obsm[f"X_{key}"])
    placed = np.flatnonzero(np.isfinite(latent).all(axis=1))
    if not len(placed):
        raise ValueError(f"No cell has finite values in obsm['X_{key}'], so there is nothing to draw.")
    # Cells are drawn in a random order, or else the last batch would hide the others.
    drawn = np.random.default_rng(seed).permutation(placed)[:max_cells]
    cells = np.sort(drawn)
    order = np.searchsorted(cells, drawn)
    columns, colors, titles = {}, {}, {name: name for name in names}
    for name in names:
        if name in adata.obs:
            values = embedded.column(name, cells)
        elif embedded.is_left_out(name, layer, gene_symbols):
            values = embedded.expression(name, cells, None, use_raw, gene_symbols)
            titles[name] = f"{name}, as measured"
        else:
            values = embedded.expression(name, cells, layer, use_raw, gene_symbols)
        columns[name] = values[order]
        if isinstance(values, pd.Categorical):
            colors[name] = embedded.colors(name, list(values.categories), palette)
    layouts = {"before": layout(embedded.input_components(cells, use_raw, seed), method, seed)[order]} if before else {}
    layouts["after"] = layout(latent[cells], method, seed)[order]
    if is_laid_out := latent.shape[1] > 2:
        embedded.store_layout(method, drawn, layouts["after"])

    views = [(name, stage) for name in columns for stage in layouts]
    side = _side_for_names(columns.values()) if legend == "on data" else _SIDE
    canvas = Canvas.wrapped(ax, len(views), 2 if before else ncols, side, side)
    axis = METHODS[method] if is_laid_out else key
    sample = f"\n{len(cells):,} of {len(placed):,} cells" if len(cells) < len(placed) else ""
    for panel, (name, stage) in zip(canvas.panels, views, strict=False):
        _scatter(panel, layouts[stage], columns[name], colors.get(name), size)
        title = f"{titles[name]} ({stage})" if before else titles[name]
        panel.set(title=title, xlabel=f"{axis} 1{sample}", ylabel=f"{axis} 2")
        if name in colors:
            captions = clone_captions(adata, name, plotted_labels(adata, name))
            labels = pd.Categorical(columns[name]).rename_categories(captions)
            if legend == "on data":
                name_on_data(panel, layouts[stage], labels)
            elif stage == "after":
                swatches = {captions[label]: shade for label, shade in colors[name].items()}
                add_legends(panel, {"": swatches | ({UNLABELLED: MISSING} if labels.isna().any() else {})})
        elif stage == "after":
            panel.figure.colorbar(panel.collections[0], cax=panel.inset_axes((1.04, 0.5, 0.04, 0.5)))
    return canvas.finish(canvas.panels[: len(views)], show)


def _scatter(
    ax: Axes, points: NDArray[np.floating], values: Any, colors: dict[str, str] | None, size: float | None
) -> None:
    cells = AnnData(obs=pd.DataFrame({"value": values}, np.arange(len(points)).astype(str)), obsm={"X_map": points})
    cells.uns["value_colors"] = list((colors or {}).values())
    size = size or np.clip(3300 * np.prod(inches(ax)) / len(points), 1, 24)
    sc.pl.embedding(
        cells, "map", color="value", size=size, na_color=MISSING, legend_loc=None, colorbar_loc=None, ax=ax, show=False
    )
    ax.collections[0].set_rasterized(len(points) > 20_000)
