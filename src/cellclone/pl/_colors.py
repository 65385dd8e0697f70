"""The colours of copy numbers, and one colour for each label across all plots."""

from collections.abc import Collection, Mapping, Sequence
from colorsys import hls_to_rgb, rgb_to_hls
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgb, to_rgba_array
from mudata import MuData
from natsort import natsorted

from .._data.fits import FINE_LEVELS
from .._data.modalities import holder, obs_labels

MISSING = "#d9d9d9"
INK = "#333333"
RULE = "#b3b3b3"
# The scheme of the DLP+ papers, which readers in the field know by sight.
COPY_NUMBER_COLORS = {
    "0": "#3182bd",
    "1": "#9ecae1",
    "2": "#cccccc",
    "3": "#fdcc8a",
    "4": "#fc8d59",
    "5": "#e34a33",
    "6": "#b30000",
    "7": "#980043",
    "8": "#dd1c77",
    "9": "#df65b0",
    "10": "#c994c7",
    "11+": "#d4b9da",
}
_MOST_LABELS = 1000
# A column of whole numbers with more values than this is a quantity.
_MOST_NUMBERED = 30
_DISTINCT = 120
# Shades of one colour, as lightnesses between 0 and 1.
_SHADE_STEP = 0.2
_WIDEST_SHADES = 0.55
_DARKEST = 0.2
_LIGHTEST = 0.85


@cache
def _distinct_colors() -> list[str]:
    """Follow matplotlib's usual colours with those that are each as far as can be from all before them."""
    colors = [to_hex(colormaps["tab10"](index)) for index in range(10) if index != 7]
    candidates = np.array(list(product(np.linspace(0.1, 0.95, 9), repeat=3)))
    # No neon, and nothing so pale that a line of it would vanish on white.
    candidates = candidates[(np.ptp(candidates, axis=1) < 0.6) & (candidates @ [0.21, 0.72, 0.07] < 0.72)]
    # The eye is keenest on green and dullest on blue.
    weights = np.array([3, 4, 2])
    while len(colors) < _DISTINCT:
        used = to_rgba_array([*colors, "white", MISSING, INK])[:, None, :3]
        colors.append(to_hex(candidates[((candidates - used) ** 2 @ weights).min(axis=0).argmax()]))
    return colors


def palette(count: int) -> list[str]:
    """Return at least `count` colours, which do not depend on `count` and differ from `MISSING` and `INK`."""
    return _distinct_colors() * (count // _DISTINCT + 1)


def is_quantity(column: pd.Series) -> bool:
    """Tell a column of measurements from one of labels, which may be a few whole numbers."""
    if column.dtype.kind not in "iuf":
        return False
    values = column.dropna().to_numpy(float)
    return column.nunique() > _MOST_NUMBERED or bool((values != np.rint(values)).any())


def plotted_labels(adata: AnnData, key: str, made_by: str | None = None) -> pd.Categorical:
    """Read `obs[key]` with its categories in their own order, or else in natural order: "2" before "10"."""
    labels = obs_labels(adata, key, made_by)
    if len(labels.categories) > _MOST_LABELS:
        raise ValueError(
            f"obs[{key!r}] has {len(labels.categories)} different values, and a plot can show {_MOST_LABELS}. Name a "
            "column of labels, or plot a subset of the cells."
        )
    if isinstance(adata.obs[key].dtype, pd.CategoricalDtype):
        return labels
    return labels.reorder_categories(natsorted(labels.categories))


def _color_order(adata: AnnData, key: str) -> list[str]:
    """Return the labels that `uns[f"{key}_colors"]` lines up with, which for scanpy include unused categories."""
    column = adata.obs[key]
    names = (
        column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else natsorted(column.dropna().unique())
    )
    return [str(name) for name in names]


def _stored(adata: AnnData, key: str) -> dict[str, str]:
    names, colors = _color_order(adata, key), adata.uns.get(f"{key}_colors", ())
    return dict(zip(names, map(to_hex, colors), strict=False)) if len(colors) >= len(names) else {}


def _complete(known: dict[str, str], names: Sequence[str], avoid: Collection[str]) -> dict[str, str]:
    """Colour the new names. Numbered labels take the colour of their number, so that it survives subsetting."""
    taken, result = {*known.values(), *avoid}, dict(known)
    for name in names:
        numbered = name not in result and name.isdecimal() and int(name) < _MOST_LABELS
        if numbered and (color := palette(int(name) + 1)[int(name)]) not in taken:
            result[name] = color
            taken.add(color)
    spare = iter(sorted(palette(len(taken) + len(names)), key=taken.__contains__))
    return result | {name: next(spare) for name in names if name not in result}


def _shades_of_parents(data: AnnData | MuData, mod: str | None, key: str) -> dict[str, str]:
    """If `obs[key]` holds subclones or subtypes, give them lighter and darker shades of their parents' colours."""
    adata = holder(data, mod)
    parent_key, _, level = key.rpartition("_")
    if level not in FINE_LEVELS.values() or parent_key not in adata.obs:
        return {}
    parents = pd.crosstab(plotted_labels(adata, key), obs_labels(adata, parent_key)).idxmax(axis=1)
    colors, shades = label_colors(data, mod, parent_key), {}
    for parent, siblings in parents.groupby(parents, observed=True):
        hue, lightness, saturation = rgb_to_hls(*to_rgb(colors[parent]))
        reach = min(_WIDEST_SHADES, _SHADE_STEP * (len(siblings) - 1))
        darkest = np.clip(lightness - reach / 2, _DARKEST, _LIGHTEST - reach) if reach else lightness
        for name, shade in zip(siblings.index, darkest + np.linspace(0, reach, len(siblings)), strict=True):
            shades[name] = to_hex(hls_to_rgb(hue, shade, saturation))
    return shades


def label_colors(
    data: AnnData | MuData,
    mod: str | None,
    key: str,
    further: Sequence[str] = (),
    avoid: Collection[str] = (),
    like: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Return the colour of each label in `obs[key]`, and keep it in `uns[f"{key}_colors"]` as scanpy does.

    Modalities that have the same column share its colours, so a clone looks the same in DNA and in RNA. `further`
    names labels that need a colour although no cell has them, and labels without a colour `avoid` some colours, or take
    those of their namesakes in `like`. Subclones and subtypes take after their parents.
    """
    own = holder(data, mod)
    others = [adata for adata in data.mod.values() if adata is not own] if own is not data else []
    holders = [own, *(adata for adata in others if key in adata.obs)]
    colors = _shades_of_parents(data, mod, key) or dict(like or {})
    for adata in reversed(holders):
        colors |= _stored(adata, key)
    for adata in holders:
        names = _color_order(adata, key)
        colors = _complete(colors, names, avoid)
        if not adata.is_view and not _stored(adata, key):
            if pd.api.types.is_string_dtype(adata.obs[key].dropna()):
                # anndata subsets the colours of categorical columns only.
                adata.obs[key] = pd.Categorical(adata.obs[key], names)
            adata.uns[f"{key}_colors"] = [colors[name] for name in names]
    return _complete(colors, further, avoid)
