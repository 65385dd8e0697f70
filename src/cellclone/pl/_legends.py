"""Legends, and names written on the data."""

import math
from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.legend import Legend
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Affine2D, ScaledTranslation, Transform
from numpy.typing import NDArray

from ._canvas import inches
from ._text import FONT_SIZE, LINE, style_text, text_width

_GAP = 0.12
_KEY_MARK = 0.32
_COLOR_BAR = (0.1, 0.6)


class Gradient(NamedTuple):
    """The legend of a continuous scale, whose `colors` go evenly from `low` to `high`."""

    colors: list[str]
    low: float
    high: float
    ticks: dict[float, str]


def _swatches(ax: Axes, title: str, colors: Mapping[str, str], corner: Transform) -> Artist:
    legend = Legend(
        ax,
        [Patch(facecolor=color, linewidth=0) for color in colors.values()],
        list(colors),
        title=title,
        ncols=math.ceil(len(colors) / max(1, int(inches(ax)[1] / LINE) - 2)),
        loc="upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=corner,
        alignment="left",
        frameon=False,
        fontsize=FONT_SIZE,
        borderpad=0,
        borderaxespad=0,
        labelspacing=0.25,
        columnspacing=1,
        handlelength=0.9,
        handleheight=0.9,
        handletextpad=0.4,
    )
    ax.add_artist(legend).set_clip_on(False)
    return legend


def _color_bar(ax: Axes, title: str, gradient: Gradient, corner: Transform) -> Artist:
    width, height = _COLOR_BAR
    bar = ax.inset_axes((0, -height - LINE * (title.count("\n") + 1.5), width, height), transform=corner)
    pixels = to_rgba_array(gradient.colors)[:, None]
    bar.imshow(pixels, origin="lower", extent=(0, 1, gradient.low, gradient.high), aspect="auto")
    bar.set_xticks([])
    bar.set_yticks(list(gradient.ticks), list(gradient.ticks.values()))
    bar.tick_params(left=False, labelleft=False, right=True, labelright=True, labelsize=FONT_SIZE, length=2, pad=2)
    bar.spines[:].set_visible(False)
    bar.grid(False)
    bar.text(0, 0, title, transform=corner, va="top")
    return bar


def add_legends(ax: Axes, legends: Mapping[str, Mapping[str, str] | Gradient]) -> None:
    """Stack legends, by title, to the right of `ax`, in as many columns as it takes. Swatches are `{name: colour}`."""
    left, top, right = _GAP, 0.0, 0.0
    for title, content in legends.items():
        # This counts inches from the legend's upper left corner, wherever the layout moves the axes.
        shift = Affine2D()
        corner = shift + ax.figure.dpi_scale_trans + ScaledTranslation(1, 1, ax.transAxes)  # type: ignore[arg-type]
        if isinstance(content, Gradient):
            legend = _color_bar(ax, title, content, corner)
        else:
            legend = _swatches(ax, title, content, corner)
        style_text(legend)
        wide, tall = np.divide((legend.get_tightbbox() or ax.bbox).size, ax.figure.dpi)
        if top and top + tall > inches(ax)[1]:
            left, top = right + _GAP, 0.0
        shift.translate(left, -top)
        top, right = top + tall + _GAP, max(right, left + wide)


def add_key(ax: Axes, marks: Mapping[str, Artist], width: float | None = None) -> None:
    """Say what the marks mean, in a row above `ax`, or in rows that span the `width` in inches of several panels."""
    widths = [text_width([name]) + _KEY_MARK for name in marks]
    for n_rows in range(1, len(marks) + 1):
        columns = np.array_split(widths, math.ceil(len(marks) / n_rows))
        if width is None or sum(map(max, columns)) <= width:
            break
    key = ax.legend(
        marks.values(),
        marks,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=len(columns),
        columnspacing=1.2,
        labelspacing=0.2,
        frameon=False,
        fontsize=FONT_SIZE,
        borderaxespad=0,
        handlelength=1.2,
        handletextpad=0.4,
    )
    if width is not None:
        # The layout would push the other panels out of the key's way, so a blank title holds the room instead.
        key.set_in_layout(False)
        ax.set_title("\n".join([" "] * n_rows), pad=9)


def name_on_data(ax: Axes, points: NDArray[np.floating], labels: pd.Categorical) -> None:
    """Write each label on its points, or as near as there is room, with a line back to them."""
    low, high = np.transpose([ax.get_xlim(), ax.get_ylim()])
    size = np.array(inches(ax))
    moves = 1.05 * LINE * np.array(sorted(product(range(-8, 9), repeat=2), key=lambda move: math.hypot(*move)))
    taken = np.empty((0, 2, 2))
    for name, middle in pd.DataFrame(points).groupby(labels, observed=True).median().iterrows():
        place, half = (middle.to_numpy() - low) / (high - low) * size, np.array([text_width([name]) + 0.03, LINE]) / 2
        starts, ends = place + moves - half, place + moves + half
        clashes = ((starts[:, None] < taken[:, 1]) & (ends[:, None] > taken[:, 0])).all(axis=2).sum(axis=1)
        best = np.argmin(2 * clashes + ((starts < 0) | (ends > size)).any(axis=1))
        taken = np.vstack([taken, [[starts[best], ends[best]]]])
        ax.annotate(
            name,
            tuple(middle),
            72 * moves[best],
            textcoords="offset points",
            ha="center",
            va="center",
            path_effects=[withStroke(linewidth=2, foreground="white")],
            arrowprops={"arrowstyle": "-", "linewidth": 0.4, "shrinkA": 0, "shrinkB": 0} if best else None,
        )
