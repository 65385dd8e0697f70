"""The arms and bands of human chromosomes, from the UCSC tables that bioframe ships."""

from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .builds import KNOWN_BUILDS, build_name, fitting_builds

_REPEATS = ("acen", "gvar", "stalk")
# Callers drop the bins at the ends of an arm, and shift breakpoints by a few.
_WHOLE = 0.9


def genome_build(bins: pd.DataFrame, name: object) -> str | None:
    """Return the build of the bins: the only one that their coordinates fit, or else the one that is named."""
    fitting, named = fitting_builds(bins), build_name(name)
    if len(fitting) == 1:
        return fitting[0]
    return named if named in KNOWN_BUILDS else None


@cache
def _bands(build: str | None) -> dict[str, pd.DataFrame]:
    """Return each chromosome's bands, with half-open coordinates; there are none for other species."""
    import bioframe

    table = None if build is None else bioframe.assembly_info(build).cytobands
    return {} if table is None else {name.removeprefix("chr"): bands for name, bands in table.groupby("chrom")}


def _overlaps(bands: pd.DataFrame, start: NDArray[np.integer], end: NDArray[np.integer]) -> NDArray[np.integer]:
    """Return the bases that each interval, counted from 1, shares with each band."""
    last = np.minimum.outer(end, bands["end"].to_numpy())
    first = np.maximum.outer(start - 1, bands["start"].to_numpy())
    return np.maximum(last - first, 0)


def repeat_shares(places: pd.DataFrame, build: str | None) -> NDArray[np.float64]:
    """Return the share of each interval that lies in a centromere, heterochromatin or a short arm's stalk."""
    shares = np.zeros(len(places))
    start, end = places["start"].to_numpy(), places["end"].to_numpy()
    for name, rows in places.groupby("chromosome", observed=True).indices.items():
        if (bands := _bands(build).get(name)) is not None:
            shared = _overlaps(bands, start[rows], end[rows]) @ bands["stain"].isin(_REPEATS).to_numpy()
            shares[rows] = shared / (end[rows] - start[rows] + 1)
    return shares


def region_name(chromosome: str, start: int, end: int, build: str | None) -> str:
    """Name an interval as "chr8", "8q", "8q24.21" or "8q22.1-q24.3", or without bands as "8:95.5-146.4 Mb"."""
    bands = _bands(build).get(chromosome)
    if bands is None or start > bands["end"].max():
        scale, unit = (1e6, " Mb") if end >= 1e6 else (1, "")
        return f"{chromosome}:{round((start - 1) / scale, 1):g}-{round(end / scale, 1):g}{unit}"
    shared = _overlaps(bands, np.array([start]), np.array([end]))[0]
    mappable = ~bands["stain"].isin(_REPEATS).to_numpy()
    sizes = (bands["end"] - bands["start"]).to_numpy()
    names = bands["band"].to_numpy(str)
    for name, arm in ((f"chr{chromosome}", ""), (f"{chromosome}p", "p"), (f"{chromosome}q", "q")):
        inside = mappable & np.char.startswith(names, arm)
        # The interval must be most of the arm, and the arm most of the interval.
        if shared[inside].sum() > _WHOLE * max(sizes[inside].sum(), shared[mappable].sum()):
            return name
    first, last = names[np.flatnonzero(shared)[[0, -1]]]
    return f"{chromosome}{first}" if first == last else f"{chromosome}{first}-{last}"
