"""Choose rows to fit on, or to look at."""

import math

import numpy as np
from numpy.typing import NDArray


def sample_rows(rows: NDArray[np.intp], size: int | None, rng: np.random.Generator) -> NDArray[np.intp]:
    """Draw at most `size` of the rising `rows`, in rising order."""
    return rows if size is None or len(rows) <= size else np.sort(rng.choice(rows, size, replace=False))


def sample_by_group(groups: NDArray[np.integer], size: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Draw about `size` rows in rising order: in proportion to the groups, but at least a quarter of an even share."""
    if len(groups) <= size:
        return np.arange(len(groups))
    sizes = np.bincount(groups)
    quotas = np.ceil(np.maximum(sizes * size / len(groups), size / (4 * np.count_nonzero(sizes))))
    shuffled = rng.permutation(len(groups))
    order = shuffled[np.argsort(groups[shuffled], kind="stable")]
    place_in_group = np.arange(len(groups)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return np.sort(order[place_in_group < quotas[groups[order]]])


def probe_rows(n_rows: int, size: int = 64) -> NDArray[np.intp]:
    """Return at most `size` evenly spaced rows, to judge a matrix by."""
    return np.arange(0, n_rows, max(1, math.ceil(n_rows / size)))
