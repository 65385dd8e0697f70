"""Plots with one track along the genome for each clone."""

from anndata import AnnData
from matplotlib.axes import Axes

from .._data.labels import read_labels
from ._colors import plotted_labels

_MOST_TRACKS = 100


def track_names(adata: AnnData, key: str, made_by: str) -> list[str]:
    """Return the clones that have cells, in the order in which they are plotted."""
    present = read_labels(adata, None, key, made_by).categories
    if len(present) > _MOST_TRACKS:
        raise ValueError(
            f"obs[{key!r}] has {len(present)} clones, and this plot has room for {_MOST_TRACKS}. Plot a subset of "
            "the cells."
        )
    return [name for name in plotted_labels(adata, key).categories if name in present]


def name_track(ax: Axes, name: str, n_cells: int) -> None:
    """Write a clone's name and size to the right of its track."""
    caption = f"{name}\n1 cell" if n_cells == 1 else f"{name}\n{n_cells:,} cells"
    ax.annotate(caption, (1, 0.5), (4, 0), xycoords="axes fraction", textcoords="offset points", va="center")
