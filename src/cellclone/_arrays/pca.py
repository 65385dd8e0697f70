"""Principal components."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class PrincipalComponents(NamedTuple):
    """The rows' `scores` on the `axes` (columns by components), and the `variances` along them, largest first."""

    scores: NDArray[np.floating]
    variances: NDArray[np.floating]
    axes: NDArray[np.floating]


def principal_components(centred: NDArray[np.floating], count: int, seed: int) -> PrincipalComponents:
    """Find up to `count` components of centred values by randomised SVD (Halko, Martinsson and Tropp 2011)."""
    from sklearn.utils.extmath import randomized_svd

    left, singular, right = randomized_svd(centred, min(count, *centred.shape), n_iter=4, random_state=seed)
    return PrincipalComponents(left * singular, singular**2 / len(centred), right.T)
