"""Tell the clones of one tumour from those of another.

Unrelated tumours often gain or lose the same arms, but only relatives break at the same places within an arm
(Bollet et al. 2008).
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from .cytobands import repeat_shares
from .profiles import breakpoints

# With fewer breakpoints than this, sharing none says little.
_LEAST_BREAKPOINTS = 10
_LEAST_SHARED = 0.2
# Breakpoints are placed no more exactly than this, however small the bins.
_MOST_PLACES = 2000
_CENTROMERE_MARGIN = 1_000_000


def related_groups(
    states: NDArray[np.intp], segments: pd.DataFrame, n_bins: int, build: str | None
) -> NDArray[np.intp]:
    """Give clones the same number if a chain of relatives joins them.

    Two clones are relatives if, beyond chance, the one with fewer breakpoints shares a fifth of them. A clone with too
    few to judge by joins the clone that it is most like.
    """
    junctions = segments.assign(
        start=np.minimum(segments["end"].shift(fill_value=0), segments["start"]) - _CENTROMERE_MARGIN,
        end=segments["start"] + _CENTROMERE_MARGIN,
    )
    steps = np.sign(breakpoints(states, segments["chromosome"].cat.codes.to_numpy()))
    steps = steps[:, repeat_shares(junctions, build) == 0]
    broken = np.hstack([steps > 0, steps < 0]).astype(float)
    counts = broken.sum(axis=1)
    judged = np.flatnonzero(counts >= _LEAST_BREAKPOINTS)
    if len(judged) < 2:
        return np.zeros(len(states), np.intp)
    broken, counts = broken[judged], counts[judged]
    shared = broken @ broken.T / np.minimum.outer(counts, counts)
    chance = np.maximum.outer(counts, counts) / (2 * min(n_bins, _MOST_PLACES))
    groups = connected_components(shared - chance >= _LEAST_SHARED * (1 - chance), directed=False)[1]
    likest = [np.abs(states[judged] - profile).sum(axis=1).argmin() for profile in states]
    return groups[likest]
