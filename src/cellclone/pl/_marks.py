"""Shapes that several plots draw."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from ._canvas import inches
from ._text import LINE, text_width


def ease(x: NDArray[np.floating]) -> NDArray[np.floating]:
    """Go from 0 to 1 as `x` does, but level at both ends."""
    return x * x * (3 - 2 * x)


def ribbon(ax: Axes, start: NDArray[np.number], end: NDArray[np.number], color: str) -> None:
    """Join the interval `start` at x = 0 to the interval `end` at x = 1."""
    x = np.linspace(0, 1, 24)
    ax.fill_between(x, *(start[:, None] + (end - start)[:, None] * ease(x)), color=color, alpha=0.55, linewidth=0.2)


def name_columns(ax: Axes, names: Sequence[str], n_slots: int | None = None) -> None:
    """Name columns below `ax`, upright if they would touch. They stand in the middle of `n_slots` even places."""
    middle, n_slots = (len(names) - 1) / 2, n_slots or len(names)
    ax.set_xlim(middle - n_slots / 2 - 0.1, middle + n_slots / 2 + 0.1)
    upright = text_width(names) + 0.05 > inches(ax)[0] / n_slots
    ax.set_xticks(range(len(names)), names, rotation=90 if upright else 0)


def columns_width(count: int) -> float:
    """Return the width in inches of a panel with `count` named columns."""
    return max(min(0.6 + 0.4 * count, 4.5), 1.1 * LINE * count)


def stacked_shares(ax: Axes, shares: pd.DataFrame, colors: Mapping[str, str], n_slots: int | None = None) -> None:
    """Draw each row of `shares` as one bar, with its columns stacked from the top, in the order of a legend."""
    bottoms = 1 - shares.cumsum(axis=1)
    for name in shares:
        rows = np.flatnonzero(shares[name] > 0)
        ax.bar(rows, shares[name].iloc[rows], 0.8, bottoms[name].iloc[rows], color=colors[name], linewidth=0)
    name_columns(ax, [str(name) for name in shares.index], n_slots)
    ax.set_ylim(0, 1)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
