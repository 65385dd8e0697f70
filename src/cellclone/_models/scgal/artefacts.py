"""Recognise noise, S phase, ploidy miscalls and normal genomes in the states of windows."""

import numpy as np
from numpy.typing import NDArray

from .windows import HIGHEST_STATE, MISSING, Windows, running_median

# Replication domains and miscalls are shorter than this share of the genome, about 10 Mb in a human.
_SHORT_RUN = 0.0035
# Even shattered chromosomes leave less of a genome than this in short runs.
_ROUGHEST_GENOME = 0.12
_SHARED_BY = 0.55
_NORMAL_TOLERANCE = 0.005


def _without_short_runs(values: NDArray[np.int8], run: float = _SHORT_RUN) -> NDArray[np.int8]:
    reach = round(run * values.shape[1])
    return running_median(values, 2 * reach + 1) if reach else values


def share_where(holds: NDArray[np.bool_], known: NDArray[np.bool_], windows: Windows) -> NDArray[np.float32]:
    """Return the share of each row's known genome in which something holds."""
    share = windows.share.astype(np.float32)
    covered = np.float32(1) if known.all() else known.astype(np.float32) @ share
    return (holds & known).astype(np.float32) @ share / np.maximum(covered, np.float32(1e-9))


def roughness(states: NDArray[np.int8], windows: Windows) -> NDArray[np.float32]:
    """Return the share of each cell's genome that lies in short runs."""
    smooth = _without_short_runs(states)
    return share_where(states != smooth, (states != MISSING) & (smooth != MISSING), windows)


def roughness_limit(values: NDArray[np.float32]) -> float:
    """Return the roughness above which a cell is noisy or replicating, whatever its clone."""
    return max(_ROUGHEST_GENOME, 2 * float(np.median(values[np.isfinite(values)])))


def ploidy(states: NDArray[np.int8], windows: Windows) -> NDArray[np.float32]:
    """Return each row's mean state."""
    share = windows.share.astype(np.float32)
    return np.maximum((np.maximum(states, 0) @ share) / np.maximum((states != MISSING) @ share, 1e-9), 1e-3)


def residuals(states: NDArray[np.int8], expected: NDArray[np.int8], scale: NDArray[np.float32]) -> NDArray[np.int8]:
    """Return 1 or -1 where a state lies above or below any rounding of `scale` times the expected one, else 0."""
    if (scale == 1).all():
        signs = np.sign(states - expected)
    else:
        gaps = states - np.minimum(scale[:, None] * expected, HIGHEST_STATE)
        signs = (gaps > 0.51).view(np.int8) - (gaps < -0.51).view(np.int8)
    return signs * ((states != MISSING) & (expected != MISSING))


def shared_events(signs: NDArray[np.int8], windows: Windows) -> float:
    """Return the share of the genome, in runs longer than miscalls, in which most of these residuals agree."""
    mean = signs.mean(axis=0, keepdims=True)
    shared = (np.sign(mean) * (np.abs(mean) > _SHARED_BY + 0.5 / np.sqrt(len(signs)))).astype(np.int8)
    return float((_without_short_runs(shared, _SHORT_RUN / 3)[0] != 0) @ windows.share)


def is_scattered(signs: NDArray[np.int8], windows: Windows) -> bool:
    """Tell whether two profiles differ in short runs all over the genome, as S phase makes them."""
    starts = np.flatnonzero(np.append(True, np.diff(signs) != 0))
    lengths = np.add.reduceat(windows.share, starts)[signs[starts] != 0]
    # A shattered chromosome has short runs too, but in one place.
    twentieths = np.unique((20 * np.cumsum(windows.share)[signs != 0]).astype(int))
    return len(twentieths) > 5 and bool(lengths[lengths < 3 * _SHORT_RUN].sum() >= 0.6 * lengths.sum())


def aneuploidy(states: NDArray[np.int8], windows: Windows, countable: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Return the share of the `countable` genome, in runs longer than miscalls, at which each row lacks two copies."""
    smooth = _without_short_runs(np.where(countable, states, np.int8(2)), _SHORT_RUN / 3)
    return share_where(smooth != 2, (smooth != MISSING) & countable, windows)


def is_normal(profiles: NDArray[np.int8], windows: Windows, countable: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Tell which consensus profiles are diploid throughout the `countable` windows."""
    return (aneuploidy(profiles, windows, countable) < _NORMAL_TOLERANCE) & countable.any()
