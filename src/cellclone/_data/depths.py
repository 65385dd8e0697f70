"""Read binned reads or ratios, from which states can be called."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .copy_numbers import CopyNumbers, matrix_scale, open_matrix
from .modalities import named_layers
from .options import check_choice
from .scales import RATIO_SCALES, to_ratios

DEPTH_SCALES = ("reads", *RATIO_SCALES)
# Tables of arms or long segments are the only states that change at most bins.
_LEAST_FINE_BINS = 200


@dataclass(frozen=True)
class Depths:
    """Reads or linear ratios of cells by bins, served as dense float32 rows in which NaN marks a missing value."""

    stored: CopyNumbers
    scale: str

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of cells and bins."""
        return self.stored.shape

    def read(self, rows: slice | NDArray[np.integer]) -> NDArray[np.float32]:
        """Return a slice of rows, or rows in rising order."""
        return self._linear(self.stored.read(rows))

    def blocks(self) -> Iterator[tuple[slice, NDArray[np.float32]]]:
        """Yield every block of rows with its place."""
        return ((rows, self._linear(block)) for rows, block in self.stored.blocks())

    def _linear(self, block: NDArray[np.float32]) -> NDArray[np.float32]:
        with np.errstate(over="ignore"):
            values = np.asarray(to_ratios(block, self.scale), np.float32)
        if np.isinf(values).any() or (values < 0).any():
            raise ValueError(
                f"Read on the scale {self.scale!r}, some values are negative or infinite. Set missing values to NaN, "
                "or name the right `scale`."
            )
        return values


def depth_scale(adata: AnnData, layer: str | None) -> str:
    """Return the `matrix_scale`, but know shallow reads, which are as low as states, by their changing at most bins."""
    scale = matrix_scale(adata, layer)
    if scale in ("copy_number", "mixed"):
        probe = open_matrix(adata, layer).probe()
        is_whole = not (probe % 1 > 0).any()
        if is_whole and probe.shape[1] >= _LEAST_FINE_BINS and np.mean(np.abs(np.diff(probe)) > 0) > 0.5:
            return "reads"
    return scale


def read_depths(adata: AnnData, layer: str | None, scale: str | None) -> Depths:
    """Serve the chosen matrix without a copy, after checking that it holds reads or ratios unless `scale` says so."""
    check_choice("scale", scale, (None, *DEPTH_SCALES))
    scale = scale or depth_scale(adata, layer)
    if scale not in DEPTH_SCALES:
        problem = (
            "The values are copy numbers already, so there are no states to call: `cc.tl.scgal` takes them as they are."
            if scale == "copy_number"
            else "The values are neither reads nor ratios in all cells, or are all 0 or missing."
        )
        layers = [name for name in named_layers(adata) if name != layer]
        elsewhere = f", or point `layer=` at one of {layers}" if layers else ""
        raise ValueError(f"{problem} If they are reads or ratios, name their `scale`{elsewhere}.")
    return Depths(open_matrix(adata, layer), scale)


def gc_content(var: pd.DataFrame) -> NDArray[np.float32] | None:
    """Return `var["gc"]`, or `None` if it has no values. The 0 or -1 of an unknown content becomes NaN."""
    if "gc" not in var:
        return None
    gc = pd.to_numeric(var["gc"].astype(object), errors="coerce").to_numpy(np.float32, na_value=np.nan)
    known = np.isfinite(gc) & (gc > 0)
    return np.where(known, gc, np.float32("nan")) if known.any() else None
