"""Print names as they are, measure them, and keep them from overlapping."""

from collections.abc import Iterable
from functools import cache

import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import isotonic_regression

FONT_SIZE = 8
LINE = 1.35 * FONT_SIZE / 72
"""The height of a line of text, in inches."""

# matplotlib's own font has Latin, Greek and Cyrillic letters, but no Chinese, Japanese or Korean ones.
_FALLBACKS = ("DejaVu Sans", "Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic")


@cache
def _installed_fallbacks() -> list[str]:
    installed = set(fontManager.get_font_names())
    return [name for name in _FALLBACKS if name in installed]


def _families() -> list[str]:
    return [*rcParams["font.family"], *_installed_fallbacks()]


def style_text(artist: Artist) -> None:
    """Give the text in `artist` one size, unless it is smaller, and keep it from being read as mathematics or TeX."""
    families = _families()
    for text in artist.findobj(Text):
        text.set_fontfamily(families)
        text.set_fontsize(min(FONT_SIZE, text.get_fontproperties().get_size_in_points()))
        text.set_usetex(False)
        if "$" in text.get_text():
            text.set_parse_math(False)


def text_width(texts: Iterable[str]) -> float:
    """Return the width of the widest line, in inches."""
    font = FontProperties(family=_families(), size=FONT_SIZE)
    lines = (line for text in texts for line in text.splitlines())
    widths = (text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] for line in lines)
    return max(widths, default=0) / 72


def spread(wanted: ArrayLike, gap: float, span: float) -> NDArray[np.float64]:
    """Move rising positions as little as possible, so that they are `gap` apart and lie between 0 and `span`."""
    wanted = np.asarray(wanted, float)
    gap = min(gap, span / len(wanted))
    steps = gap * np.arange(len(wanted))
    return np.clip(isotonic_regression(wanted - steps).x, gap / 2, span - steps[-1] - gap / 2) + steps
