"""Bars beside a heatmap, which show columns of `obs`."""

from typing import NamedTuple

import numpy as np
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_hex, to_rgba_array
from matplotlib.ticker import MaxNLocator
from mudata import MuData
from numpy.typing import NDArray

from .._data.modalities import modality
from ._colors import MISSING, is_quantity, label_colors, plotted_labels
from ._legends import Gradient
from ._lookup import MAKERS, UNLABELLED

_BAR_PIXELS = 16


class Bar(NamedTuple):
    """Each cell's position in `colors`, whose last is for missing values, and the legend that explains them."""

    codes: NDArray[np.integer]
    colors: list[str]
    legend: dict[str, str] | Gradient


def annotation_bar(data: AnnData | MuData, mod: str, key: str, avoid: list[str]) -> Bar:
    """Colour a column of numbers or of labels, the labels in other colours than those to `avoid`."""
    adata = modality(data, mod)
    if key in adata.obs and is_quantity(adata.obs[key]):
        values = np.ma.masked_invalid(adata.obs[key].to_numpy(float, na_value=np.nan))
        low, high = MaxNLocator().nonsingular(float(values.min()), float(values.max()))
        colors = [to_hex(color) for color in colormaps["viridis"](np.arange(256))]
        codes = np.ma.filled(Normalize(low, high)(values) * (len(colors) - 1), -1).astype(int)
        ticks = {tick: f"{tick:,.10g}" for tick in MaxNLocator(3).tick_values(low, high) if low <= tick <= high}
        return Bar(codes, [*colors, MISSING], Gradient(colors, low, high, ticks))
    labels = plotted_labels(adata, key, MAKERS.get(key))
    known = label_colors(data, mod, key, avoid=avoid)
    legend = {name: known[name] for name in labels.categories}
    return Bar(
        labels.codes, [*legend.values(), MISSING], legend | ({UNLABELLED: MISSING} if labels.isna().any() else {})
    )


def draw_bars(ax: Axes, bars: dict[str, Bar], rows: list[NDArray[np.intp]]) -> None:
    """Draw the bars, in which a row of several cells is divided among their colours. The first is not named."""
    picks = (np.arange(_BAR_PIXELS) + 0.5) / _BAR_PIXELS
    for place, bar in enumerate(bars.values()):
        pixels = np.array([np.sort(bar.codes[cells])[(picks * len(cells)).astype(int)] for cells in rows])
        extent = (place - 0.42, place + 0.42, len(rows), 0)
        ax.imshow(to_rgba_array(bar.colors)[pixels], extent=extent, aspect="auto", interpolation="none")
    ax.set_xlim(-0.6, len(bars) - 0.4)
    ax.set_xticks(range(1, len(bars)), list(bars)[1:], rotation=90)
    ax.set_yticks([])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
