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

from .._arrays.normalise import log_normalise
from .._data.expression import Expression
from .._data.fits import fit_behind
from .._data.labels import check_current
from .._data.modalities import select_matrix
from .._data.options import check_count
from .._data.results import seed_from
from .._data.rows import dense
from ._canvas import Canvas, inches
from ._colors import MISSING, is_quantity, label_colors, plotted_labels
from ._layouts import METHODS, copy_number_components, expression_components, layout
from ._legends import add_legends, name_on_data
from ._lookup import MAKERS, UNLABELLED, find_modality, model_key
from ._text import LINE, text_width

_SIDE, _LONGEST_SIDE = 2.2, 5


def _joint_cells(mdata: MuData, key: str) -> AnnData:
    """Gather the cells of all modalities, with the columns of the same name joined."""
    tables = [adata.obs.assign(modality=mod) for mod, adata in mdata.mod.items()]
    obs = pd.concat(tables)
    obs = obs[~obs.index.duplicated()].reindex(mdata.obs_names)
    cells = AnnData(obs=mdata.obs.drop(columns=obs.columns, errors="ignore").join(obs))
    cells.obsm[f"X_{key}"] = mdata.obsm[f"X_{key}"]
    return cells


def _gene(
    adata: AnnData, gene: NDArray[np.intp], cells: NDArray[np.intp], layer: str | None, use_raw: bool, as_is: bool
) -> NDArray[np.floating]:
    """Return the cells' expression of one gene, log-normalised or `as_is`."""
    if as_is:
        return dense(select_matrix(adata, layer, use_raw)[0][:, gene], float)[cells, 0]
    counts = Expression(adata, layer, use_raw).read(cells)
    return dense(log_normalise(counts[:, gene], 1e4, totals=counts.sum(axis=1)))[:, 0]


def _column(
    adata: AnnData, rna: AnnData, name: str, cells: NDArray[np.intp], layer: str | None, use_raw: bool, as_is: bool
) -> Any:
    """Return the cells' labels, their values in `obs`, or their expression in `rna`, which may lack some of them."""
    if name in adata.obs:
        if is_quantity(adata.obs[name]):
            return adata.obs[name].to_numpy(float, na_value=np.nan)[cells]
        return plotted_labels(adata, name)[cells].remove_unused_categories()
    genes = rna.raw.var_names if use_raw and rna.raw is not None else rna.var_names
    if name not in genes:
        cure = f"Run `{MAKERS[name]}` first, or name" if name in MAKERS else "Name"
        raise KeyError(f"{name!r} is not a column of `obs` or a gene. {cure} a gene or one of {list(adata.obs)}.")
    rows = cells if rna is adata else rna.obs_names.get_indexer(adata.obs_names[cells])
    present = np.unique(rows[rows >= 0])
    values = _gene(rna, np.flatnonzero(genes == name)[:1], present, layer, use_raw, as_is)
    return pd.Series(values, present).reindex(rows).to_numpy()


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
    ncols: int = 3,
    max_cells: int | None = 20_000,
    mod: str | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    rng: int | np.random.Generator | None = 0,
    ax: Axes | None = None,
    show: bool | None = None,
) -> list[Axes] | None:
    """Draw a UMAP or t-SNE of a fitted embedding, with a panel for each colouring.

    The layout is computed here, and nothing is stored in the data but the labels' colours. Repeating the call with
    other colours reuses it.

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
    ncols
        The number of panels in a row, unless `before=True`.
    max_cells
        The size of the random sample that is drawn from larger data. `None` draws all cells.
    mod
        The modality of a MuData. By default it is the first that has the embedding.
    layer
        Show the genes' values in this layer as they are, as for "dacal_corrected".
    use_raw
        Read genes, and the input for `before`, from `.raw` instead of the matrix that the model was fitted to.
    rng
        The seed or generator of the sample and the layout.
    ax
        The subplot to divide into panels, instead of a new figure.
    show
        Whether to show the figure. By default it is shown unless `ax` is given.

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
    for option, value, allowed in [("method", method, list(METHODS)), ("legend", legend, ["beside", "on data"])]:
        if value not in allowed:
            raise ValueError(f"`{option}` must be one of {allowed}, not {value!r}.")
    check_count("ncols", ncols)
    check_count("max_cells", max_cells)
    key = model_key(data, key, mod)
    adata, found = find_modality(data, mod, lambda adata: f"X_{key}" in adata.obsm)
    joint = isinstance(data, MuData) and mod is None and f"X_{key}" not in adata.obsm and f"X_{key}" in data.obsm
    rna, labels = adata, key.removesuffix("_joint")
    if joint:
        adata, (rna, _) = (
            _joint_cells(data, key),
            find_modality(data, None, lambda part: f"{labels}_proba" in part.obsm),
        )
    fit = fit_behind(rna, labels)
    check_current(data, fit)
    if f"X_{key}" not in adata.obsm:
        cure = f"Run `{MAKERS[key]}` first, or set" if key in MAKERS else "Set"
        raise KeyError(f"There is no obsm['X_{key}']. {cure} `key` to one of {list(adata.obsm)} without its 'X_'.")
    if before and joint:
        raise ValueError("DNA and RNA cells have no common space before they are joined. Leave `before` out.")
    if color is None:
        usual = [labels, *(["modality"] if joint else fit.batch_keys)]
        color = [name for name in usual if name in adata.obs]
    names = [color] if isinstance(color, str) else list(color)
    if not names:
        raise ValueError(f"Set `color` to genes or to columns of `obs`, which has {list(adata.obs)}.")
    # Labels can be drawn from results that were saved without their matrices.
    needs_matrix = before or (layer is None and any(name not in adata.obs for name in names))
    fitted = fit.matrix(use_raw=use_raw) if needs_matrix else (None, use_raw)
    source = (*fitted, False) if layer is None else (layer, False, True)

    seed = seed_from(rng)
    latent = np.asarray(adata.obsm[f"X_{key}"])
    placed = np.flatnonzero(np.isfinite(latent).all(axis=1))
    if not len(placed):
        raise ValueError(f"No cell has finite values in obsm['X_{key}'], so there is nothing to draw.")
    # Cells are drawn in a random order, or else the last batch would hide the others.
    drawn = np.random.default_rng(seed).permutation(placed)[:max_cells]
    cells = np.sort(drawn)
    order = np.searchsorted(cells, drawn)
    columns = {name: _column(adata, rna, name, cells, *source)[order] for name in names}
    spaces = {"after": latent[cells]}
    if before:
        components = copy_number_components if fit.method == "scgal" else expression_components
        spaces = {"before": components(adata, cells, *fitted, seed)} | spaces
    layouts = {stage: layout(points, method, seed)[order] for stage, points in spaces.items()}

    views = [(name, stage) for name in columns for stage in layouts]
    side = _side_for_names(columns.values()) if legend == "on data" else _SIDE
    canvas = Canvas.wrapped(ax, len(views), 2 if before else ncols, side, side)
    axis = METHODS[method] if latent.shape[1] > 2 else key
    for panel, (name, stage) in zip(canvas.panels, views, strict=False):
        values, colors = columns[name], None
        if isinstance(values, pd.Categorical):
            owner = next((mod for mod in data.mod if name in data.mod[mod].obs), None) if joint else found
            known = (
                label_colors(adata, None, name)
                if owner is None
                else label_colors(data, owner, name, list(values.categories))
            )
            colors = {label: known[label] for label in values.categories}
        _scatter(panel, layouts[stage], values, colors)
        title = f"{name} ({stage})" if before else name
        sample = f"\n{len(cells):,} of {len(placed):,} cells" * (len(cells) < len(placed))
        panel.set(title=title, xlabel=f"{axis} 1{sample}", ylabel=f"{axis} 2")
        if colors is None:
            if stage == "after":
                panel.figure.colorbar(panel.collections[0], cax=panel.inset_axes((1.04, 0.5, 0.04, 0.5)))
        elif legend == "on data":
            name_on_data(panel, layouts[stage], values)
        elif stage == "after":
            add_legends(panel, {"": colors | ({UNLABELLED: MISSING} if values.isna().any() else {})})
    return canvas.finish(canvas.panels[: len(views)], show)


def _scatter(ax: Axes, points: NDArray[np.floating], values: Any, colors: dict[str, str] | None) -> None:
    cells = AnnData(obs=pd.DataFrame({"value": values}, np.arange(len(points)).astype(str)), obsm={"X_map": points})
    cells.uns["value_colors"] = list((colors or {}).values())
    size = np.clip(3300 * np.prod(inches(ax)) / len(points), 1, 24)
    sc.pl.embedding(
        cells, "map", color="value", size=size, na_color=MISSING, legend_loc=None, colorbar_loc=None, ax=ax, show=False
    )
    ax.collections[0].set_rasterized(len(points) > 20_000)
