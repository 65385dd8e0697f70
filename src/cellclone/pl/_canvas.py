"""The panels of a plot, on a figure of their own or in the place of the user's axes."""

import math
from collections.abc import Sequence
from typing import Self, TypeVar

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import GridSpecBase, SubplotSpec

from ._text import FONT_SIZE, style_text

Result = TypeVar("Result")

_LEAST_DPI = 150
_BORDER = 0.05


def _cells(grid: GridSpecBase) -> list[SubplotSpec]:
    return [grid[index] for index in range(grid.nrows * grid.ncols)]


class Canvas:
    """A grid of panels whose sizes are given in inches.

    A new figure grows round the panels to hold their labels and legends, whatever their length. The user's `ax` is
    divided in the same proportions instead, and itself becomes the last panel.
    """

    def __init__(self, ax: Axes | None, widths: Sequence[float], heights: Sequence[float], pad: float = 0.05) -> None:
        self._owned, self._pad = ax is None, pad
        self._size = np.array([sum(widths), sum(heights)])
        shape = len(heights), len(widths)
        if ax is None:
            figure = plt.figure(
                figsize=tuple(self._size), dpi=max(_LEAST_DPI, plt.rcParams["figure.dpi"]), layout="none"
            )
            figure.subplots_adjust(0, 0, 1, 1, 0, 0)
            grid = figure.add_gridspec(*shape, width_ratios=widths, height_ratios=heights)
            self.panels = [figure.add_subplot(cell) for cell in _cells(grid)]
        elif shape == (1, 1):
            self.panels = [ax]
        elif (place := ax.get_subplotspec()) is None:
            raise ValueError("This plot has several panels, so `ax` must be a subplot, as `plt.subplots` makes them.")
        else:
            parts = place.subgridspec(*shape, width_ratios=widths, height_ratios=heights, wspace=pad, hspace=pad)
            *cells, last = _cells(parts)
            ax.set_subplotspec(last)
            self.panels = [*(ax.figure.add_subplot(cell) for cell in cells), ax]
        self._shape = shape
        for panel in self.panels:
            panel.grid(False)
            panel.spines[["top", "right"]].set_visible(False)
            panel.spines[:].set_linewidth(0.6)
            panel.tick_params(labelsize=FONT_SIZE, length=2.5, width=0.6, pad=2)

    @classmethod
    def wrapped(cls, ax: Axes | None, count: int, ncols: int, width: float, height: float) -> Self:
        """Lay `count` equal panels out in rows of `ncols`, and blank those that are left over."""
        canvas = cls(ax, [width] * min(ncols, count), [height] * math.ceil(count / ncols), pad=0.08)
        for panel in canvas.panels[count:]:
            panel.set_axis_off()
        return canvas

    def finish(self, result: Result, show: bool | None) -> Result | None:
        """Lay the figure out, and then show it or return `result`."""
        for panel in self.panels:
            style_text(panel)
        if self._owned:
            self._grow(self.panels[0].get_figure(root=True))
        if show or (show is None and self._owned):
            plt.show()
            return None
        return result

    def _grow(self, figure: Figure | None) -> None:
        assert figure is not None
        reach = np.abs([np.subtract((ax.get_tightbbox() or ax.bbox).extents, ax.bbox.extents) for ax in self.panels])
        left, bottom, right, top = reach.reshape(*self._shape, 4).transpose(2, 0, 1) / figure.dpi + self._pad
        margins = left.max(axis=0).sum() + right.max(axis=0).sum(), bottom.max(axis=1).sum() + top.max(axis=1).sum()
        size = self._size + margins + 2 * _BORDER
        figure.set_size_inches(size)
        inside = (*(_BORDER / size), *(1 - 2 * _BORDER / size))
        figure.set_layout_engine("constrained", w_pad=self._pad, h_pad=self._pad, wspace=0, hspace=0, rect=inside)


def inches(ax: Axes) -> tuple[float, float]:
    """Return the width and height of a panel."""
    return ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi
