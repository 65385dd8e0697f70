"""Read absolute copy numbers, and refuse the other things that a matrix of cells by bins may hold."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike, NDArray

from .._arrays.blocks import row_slices
from .._arrays.sampling import probe_rows
from .._genome.coordinates import coordinates
from .modalities import select_features, select_matrix
from .results import SCALES_KEY, recorded_scale, scale_record
from .rows import dense, row_major
from .scales import Scale, appearance, look_alike, probed_rows

_APPEARANCE_KEY = "X_as_read"
_PROBED_BINS = 3000
# The largest amplifications have some hundreds of copies.
_MOST_COPIES = 10_000
_LOG_RATIOS = "The values are log ratios, not copy numbers. Convert them with `cc.pp.call_states` or `ploidy * {}`"
_REFUSALS = {
    "reads": "The values look like read counts, not copy numbers. Run `cc.pp.call_states` on them",
    "ratio": (
        "The values look like ratios centred on 1, not absolute copy numbers. Run `cc.pp.call_states`, multiply each "
        "cell's ratios by its ploidy, round those of a haploid genome"
    ),
    "log2_ratio": _LOG_RATIOS.format("2**x"),
    "ln_ratio": _LOG_RATIOS.format("exp(x)"),
    "log_copies": "The values look like logarithms, such as log2(copies + 1), not copy numbers. Undo the logarithm",
    "mixed": (
        "The cells are on mixed scales: some hold copy numbers, and others ratios centred on 1 or read counts. "
        "Convert or remove those cells, round them if they are haploid"
    ),
}


def to_log2(copies: NDArray[np.floating]) -> NDArray[np.floating]:
    """Take log2, going on linearly below one copy so that a homozygous deletion is -1 and can be told from one copy."""
    return np.where(copies < 1, copies - 1, np.log2(np.maximum(copies, 1)))


def _from_log2(values: NDArray[np.floating]) -> NDArray[np.floating]:
    copies = np.where(values < 0, values + 1, np.exp2(values))
    whole = np.rint(copies)
    return np.where(np.abs(copies - whole) < 1e-5 * whole, whole, copies)


@dataclass(frozen=True)
class CopyNumbers:
    """Checked copy numbers of cells by bins, served as dense float32 rows in which NaN marks a missing value.

    `var` describes the bins that are served, in the order in which they are stored.
    """

    source: Any
    var: pd.DataFrame
    columns: NDArray[np.intp] | None = None
    logged: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of cells and bins."""
        return self.source.shape[0], len(self.var)

    @property
    def places(self) -> pd.DataFrame | None:
        """The `chromosome`, `start` and `end` of each bin, or `None` without coordinates."""
        return coordinates(self.var)

    def read(self, rows: slice | NDArray[np.integer] = slice(None)) -> NDArray[np.float32]:
        """Return a slice of rows, or rows in rising order. It may share memory with the input, so never edit it."""
        block = dense(self.source[rows])
        block = np.asarray(block if self.columns is None else block.take(self.columns, axis=1), np.float32)
        return _from_log2(block) if self.logged else block

    def blocks(self) -> Iterator[tuple[slice, NDArray[np.float32]]]:
        """Yield every block of rows with its place."""
        return ((rows, self.read(rows)) for rows in row_slices(self.shape[0], self.source.shape[1], 2**22))

    def probe(self) -> NDArray[np.float32]:
        """Return the few rows, and the evenly spaced bins, by which the scale is judged."""
        return self.read(probed_rows(self.shape[0]))[:, probe_rows(self.shape[1], _PROBED_BINS)]


def open_matrix(
    adata: AnnData,
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: str | ArrayLike | None = None,
    option: str = "layer",
) -> CopyNumbers:
    """Serve the chosen matrix whatever its scale, without a copy and without checking its values."""
    matrix, var = select_matrix(adata, layer, use_raw, option)
    if matrix.dtype.kind not in "buif":
        raise TypeError(f"The copy-number matrix holds {matrix.dtype} values. Convert it to numbers.")
    mask = select_features(var, mask_var)
    return CopyNumbers(
        row_major(matrix),
        var if mask is None else var[mask],
        None if mask is None else np.flatnonzero(mask),
        logged=not use_raw and recorded_scale(adata, layer) == "log2",
    )


def reader_record(adata: AnnData, scale: str) -> dict[str, Any]:
    """Return the `uns` entry that records the scale of `X`, with how its values look now."""
    scales = scale_record(adata, None, scale)[SCALES_KEY]
    return {SCALES_KEY: scales | {_APPEARANCE_KEY: appearance(open_matrix(adata).probe())}}


def _scale(adata: AnnData, values: CopyNumbers, is_x: bool) -> Scale:
    now = appearance(values.probe())
    as_read = adata.uns.get(SCALES_KEY, {}).get(_APPEARANCE_KEY)
    recorded = recorded_scale(adata, None)
    if is_x and recorded and as_read is not None and look_alike(as_read, now):
        return cast("Scale", recorded)
    return cast("Scale", now["scale"])


def matrix_scale(adata: AnnData, layer: str | None = None) -> Scale:
    """Tell whether a matrix holds copy numbers, reads, ratios or log ratios.

    The scale that a reader recorded is believed for as long as the values look as they did when they were read. Once
    the user has converted them, or where nothing is recorded, the values decide.
    """
    return _scale(adata, open_matrix(adata, layer), layer is None)


def _largest_value(copies: CopyNumbers, option: str) -> float:
    """Return the largest value, after refusing those that no copy number or read count can have."""
    extremes = np.array([(np.fmin.reduce(block, None), np.fmax.reduce(block, None)) for _, block in copies.blocks()])
    if np.isnan(extremes).all():
        raise ValueError(f"Every copy number is missing (NaN). Point `{option}=` at the calls.")
    if np.isinf(extremes).any():
        raise ValueError("The copy numbers have infinite values. Make them finite, or NaN where there is no call.")
    if np.nanmin(extremes) < 0:
        raise ValueError(
            "The copy numbers have negative values, so they look like log ratios or codes for a missing call. Convert "
            "log ratios with `cc.pp.call_states` or `ploidy * 2**x` (`exp(x)` for CopyKAT's), set missing calls to "
            f"NaN, or point `{option}=` at absolute copy numbers."
        )
    return float(np.nanmax(extremes))


def _check_against_states(adata: AnnData, copies: CopyNumbers, option: str) -> None:
    """Refuse an `X` that is far from the calls in `layers["state"]`."""
    values = copies.probe()
    states = CopyNumbers(row_major(adata.layers["state"]), copies.var, copies.columns).probe()
    called = np.isfinite(values) & np.isfinite(states)
    if not 0.75 * states[called].sum() <= values[called].sum() <= 1.33 * states[called].sum():
        raise ValueError(
            "`X` does not match the copy numbers in layers['state'], so it seems to hold read counts, allele "
            f"counts or ratios, as in scgenome's files. Pass `{option}='state'`."
        )


def read_copy_numbers(
    adata: AnnData,
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: str | ArrayLike | None = None,
    option: str = "layer",
) -> CopyNumbers:
    """Check that the chosen matrix holds absolute copy numbers, whole or continuous, and serve it without a copy.

    The `log2` layer of `pp.prepare_dna` is turned back into copy numbers. `option` is the caller's name for `layer`.
    """
    copies = open_matrix(adata, layer, use_raw, mask_var, option)
    largest = _largest_value(copies, option)
    is_x = layer is None and not use_raw
    layers = [name for name in adata.layers if name not in (None, layer)]
    if is_x and "state" in layers:
        _check_against_states(adata, copies, option)
    scale = _scale(adata, copies, is_x)
    # The `log2` layer was made from copy numbers that had passed this check.
    if scale in _REFUSALS and not copies.logged:
        elsewhere = f"point `{option}=` at the calls (the layers are {layers})" if layers else "load the caller's calls"
        raise ValueError(f"{_REFUSALS[scale]}, or {elsewhere}.")
    if largest > _MOST_COPIES:
        raise ValueError(
            f"A value of {largest:,.0f} is too large for a copy number, and may be a code for a missing call. "
            "Set such values to NaN."
        )
    return copies
