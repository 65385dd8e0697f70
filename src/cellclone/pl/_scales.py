"""The ways in which a heatmap can colour copy numbers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from numpy.typing import NDArray

from .._data.alleles import ALLELE_LAYERS
from .._data.clones import Clones
from .._data.options import check_choice
from .._genome.karyotype import bin_lengths, ploidy
from ._colors import COPY_NUMBER_COLORS
from ._legends import Gradient

Floats = NDArray[np.floating]

_ALLELE_COLORS = ["#1b7837", "#a6dba0", "#e8e8e8", "#c2a5cf", "#762a83", "#000000"]
# The colours of ratios end at this log2, either way.
_WIDEST_RATIO = 1.5
_RATIO_STEPS = 61


class ColorScale(NamedTuple):
    """`codes` turns rows of total copies, and of the second haplotype's, into positions in `colors`, or NaN."""

    title: str
    colors: list[str]
    legend: dict[str, str] | Gradient
    codes: Callable[[Floats, Floats | None], Floats]


def _whole_copies(title: str, legend: dict[str, str]) -> ColorScale:
    return ColorScale(title, list(legend.values()), legend, lambda total, _: np.rint(total).clip(max=len(legend) - 1))


def _one_haplotype(layer: str) -> ColorScale:
    """Grey stands for what is normal, which for one haplotype is one copy."""
    colors = [color for copies, color in COPY_NUMBER_COLORS.items() if copies != "1"]
    names = [*map(str, range(len(colors) - 1)), f"{len(colors) - 1}+"]
    return _whole_copies(f"Copies in {layer}", dict(zip(names, colors, strict=True)))


def _ratios(clones: Clones) -> ColorScale:
    lengths = bin_lengths(clones.bins)

    def codes(total: Floats, _: Floats | None) -> Floats:
        level = 2 if clones.relative else np.maximum(ploidy(total, lengths)[:, None], 0.5)
        log_ratio = np.log2(np.clip(total / level, 2**-_WIDEST_RATIO, 2**_WIDEST_RATIO))
        return np.rint((log_ratio / _WIDEST_RATIO + 1) / 2 * (_RATIO_STEPS - 1))

    colors = [to_hex(color) for color in colormaps["RdBu_r"](np.linspace(0, 1, _RATIO_STEPS))]
    neutral = 2 if clones.relative else 1
    ticks = {float(log_ratio): f"{neutral * 2.0**log_ratio:g}" for log_ratio in (-1, 0, 1)}
    title = "Relative\ncopy number" if clones.relative else "Copies\nover ploidy"
    return ColorScale(title, colors, Gradient(colors, -_WIDEST_RATIO, _WIDEST_RATIO, ticks), codes)


def _allelic_codes(total: Floats, cn_b: Floats | None) -> Floats:
    assert cn_b is not None
    cn_a = total - cn_b
    codes = {np.nan: np.isnan(cn_a), 5: total == 0, 0: cn_b == 0, 4: cn_a == 0, 1: cn_a > cn_b, 3: cn_a < cn_b}
    return np.select(list(codes.values()), list(codes), 2)


def _allelic_states(clones: Clones) -> ColorScale:
    if clones.alleles is None:
        raise ValueError("`scale='alleles'` needs layers['cn_a'] and layers['cn_b'], beside the total copy numbers.")
    names = ["Only A (LOH)", "More A", "Balanced", "More B", "Only B (LOH)", "Neither"]
    if not clones.alleles.phased:
        names = ["LOH", "Imbalanced", "Balanced", "", "", "Deleted"]
    legend = {name: color for name, color in zip(names, _ALLELE_COLORS, strict=True) if name}
    return ColorScale("Alleles", _ALLELE_COLORS, legend, _allelic_codes)


def color_scale(name: str, clones: Clones, layer: str | None) -> ColorScale:
    """Return the named scale. Copy numbers from RNA are always shown as ratios."""
    check_choice("scale", name, ["copies", "ploidy", "alleles"])
    if name == "alleles":
        return _allelic_states(clones)
    if name == "ploidy" or clones.relative:
        return _ratios(clones)
    return _one_haplotype(layer) if layer in ALLELE_LAYERS else _whole_copies("Copy number", COPY_NUMBER_COLORS)


def cell_codes(scale: ColorScale, clones: Clones, rows: NDArray[np.intp]) -> Floats:
    """Return the `codes` of cells, which are NaN in gaps."""
    if scale.codes is _allelic_codes and clones.alleles is not None:
        cn_a, cn_b = np.rint(clones.alleles.read(rows))
        total = cn_a + cn_b
    else:
        total, cn_b = clones.copies.read(rows), None
    return scale.codes(np.where(clones.gaps, np.nan, total) if clones.gaps.any() else total, cn_b)
