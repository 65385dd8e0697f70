"""An axis along the genome, on which every chromosome is as long as it is in base pairs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import Formatter
from numpy.typing import NDArray

from .._genome.coordinates import chromosomes as standard_names
from ._canvas import inches
from ._colors import INK
from ._text import text_width


class _Staggered(Formatter):
    """Put each name on the first of three rows that has room for it, at the size at which the axis is drawn."""

    def __init__(self, ax: Axes, names: dict[float, str]) -> None:
        self._ax, self._names = ax, names
        self._widths = {middle: text_width([name]) for middle, name in names.items()}

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self._names.get(x, f"{x:,.0f}")

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        scale = inches(self._ax)[0] / np.ptp(self._ax.get_xlim())
        ends, labels = [-np.inf] * 3, []
        for middle in values:
            half = self._widths.get(middle, 0) / 2 + 0.02
            row = next((row for row, end in enumerate(ends) if middle * scale - half >= end), None)
            labels.append("" if row is None else "\n" * row + self(middle))
            if row is not None:
                ends[row] = middle * scale + half
        return labels


class GenomeAxis:
    """The chromosomes of `bins`, or the chosen ones, laid end to end."""

    def __init__(self, bins: pd.DataFrame, chromosomes: str | int | Sequence[str | int] | None = None) -> None:
        lengths = bins.groupby("chromosome", observed=True)["end"].max()
        lengths.index = lengths.index.astype(object)
        if chromosomes is not None:
            chosen = list(standard_names(np.atleast_1d(np.array(chromosomes, object))).categories)
            if not chosen or not set(chosen) <= set(lengths.index):
                raise ValueError(f"`chromosomes` must be among {list(lengths.index)}, but it names {chosen}.")
            lengths = lengths.loc[chosen]
        self._lengths = lengths.astype(float)
        self._offsets = self._lengths.cumsum() - self._lengths
        self.length = float(lengths.sum())

    def spans(self, table: pd.DataFrame) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return where each row of a table starts and ends on the axis; NaN if its chromosome is not shown."""
        offsets = self._offsets.reindex(table["chromosome"].astype(object)).to_numpy()
        return offsets + table["start"].to_numpy(float) - 1, offsets + table["end"].to_numpy(float)

    def places(self, positions: NDArray[np.floating]) -> pd.DataFrame:
        """Return the `chromosome`, `start` and `end` of the base at each position of the axis."""
        offsets = self._offsets.iloc[np.searchsorted(self._offsets, positions, side="right") - 1]
        bases = (positions - offsets.to_numpy()).astype(np.int64) + 1
        return pd.DataFrame({"chromosome": offsets.index, "start": bases, "end": bases})

    def draw(self, ax: Axes, *, names: bool = True, color: str = INK) -> None:
        """Mark the borders of the chromosomes, and name them below `ax`."""
        ax.set_xlim(0, self.length)
        ax.vlines(self._offsets.iloc[1:], 0, 1, transform=ax.get_xaxis_transform(), color=color, linewidth=0.4)
        ax.tick_params(axis="x", length=0)
        if not names:
            ax.set_xticks([])
        elif list(self._lengths.index) == ["genome"]:
            ax.set_xlabel("Bin")
        elif len(self._lengths) == 1:
            ax.xaxis.set_major_formatter(lambda position, _: f"{position / 1e6:g}")
            ax.tick_params(axis="x", length=2.5)
            ax.set_xlabel(f"Chromosome {self._lengths.index[0]} (Mb)")
        else:
            middles = self._offsets + self._lengths / 2
            ax.set_xticks(middles, middles.index)
            ax.xaxis.set_major_formatter(_Staggered(ax, dict(zip(middles, middles.index, strict=True))))
            ax.set_xlabel("Chromosome")
