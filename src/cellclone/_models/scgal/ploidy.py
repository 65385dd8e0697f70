"""Compare cells with profiles that a miscalled ploidy may have multiplied."""

import numpy as np
from numpy.typing import NDArray

from .windows import HIGHEST_STATE, MISSING

# A caller that misjudges the ploidy multiplies every state by a ratio of small whole numbers.
_WHOLE = np.arange(4) + 1
_RATIOS = np.unique(_WHOLE[:, None] / _WHOLE)
FACTORS = _RATIOS[np.maximum(_RATIOS, 1 / _RATIOS) >= 1.5 - 1e-6].astype(np.float32)


def scaled(profiles: NDArray[np.int8], factors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return what a caller would see of each profile at its factor, before rounding."""
    return np.where(profiles == MISSING, np.float32(MISSING), np.minimum(profiles * factors[:, None], HIGHEST_STATE))


def residuals(states: NDArray[np.int8], expected: NDArray[np.number]) -> NDArray[np.int8]:
    """Return 1 or -1 where a state lies above or below any rounding of the expected one, else 0."""
    gaps = states - expected
    signs = (gaps > 0.5).view(np.int8) - (gaps < -0.5).view(np.int8)
    return signs * ((states != MISSING) & (expected != MISSING))


def fraction_where(
    holds: NDArray[np.bool_], states: NDArray[np.int8], lengths: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Return the fraction of each cell's known genome in which something holds."""
    known = states != MISSING
    return (holds & known) @ lengths / np.maximum(known @ lengths, np.float32(1e-9))


def squared_distances(
    states: NDArray[np.int8], profiles: NDArray[np.number], lengths: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Return cells by profiles. A cell's missing segments count for nothing, and a profile's as no copies."""
    values, expected = np.maximum(states, 0).astype(np.float32), np.maximum(profiles, 0).astype(np.float32)
    known = (states != MISSING).astype(np.float32)
    return known @ (lengths * expected**2).T - 2 * values @ (lengths * expected).T + (values**2 @ lengths)[:, None]


def nearest_multiples(
    states: NDArray[np.int8], profiles: NDArray[np.int8], lengths: NDArray[np.float32]
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Return the profile and the factor, other than 1, whose product is nearest to each cell by least squares."""
    profile, factor = np.divmod(np.arange(len(profiles) * len(FACTORS)), len(FACTORS))
    nearest = squared_distances(states, scaled(profiles[profile], FACTORS[factor]), lengths).argmin(axis=1)
    return profile[nearest], FACTORS[factor[nearest]]
