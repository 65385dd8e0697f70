"""Carry the labels of a reference over to cells in its embedding."""

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from ..._arrays.blocks import CACHED_ENTRIES, row_slices
from ..._arrays.sampling import sample_by_group
from ..threads import one_blas_thread
from .fitted import LANDMARKS

# It scales the weights of the cells, since versions of scikit-learn name the penalty differently.
_INVERSE_PENALTY = 0.5


@one_blas_thread()
def transfer_labels(
    known: NDArray[np.float32], codes: NDArray[np.integer], embedding: NDArray[np.float32], seed: int
) -> tuple[NDArray[np.integer], NDArray[np.float32]]:
    """Return a label for each cell of `embedding`, and its probability.

    A linear classifier on the `known` cells does better than a vote of neighbours.
    """
    labels, probability = np.full(len(embedding), codes[0]), np.ones(len(embedding), np.float32)
    if len(np.unique(codes)) == 1:
        return labels, probability
    rows = sample_by_group(codes, LANDMARKS, np.random.default_rng(seed))
    known, codes, spread = known[rows], codes[rows], known[rows].std() + 1e-12
    # Halfway to equal classes: the query's composition may be unlike the reference's.
    weights = np.bincount(codes)[codes] ** -0.5
    regression = LogisticRegression(tol=1e-3)
    regression.fit(known / spread, codes, _INVERSE_PENALTY * weights / weights.mean())
    for block in row_slices(len(embedding), len(regression.classes_), CACHED_ENTRIES):
        table = regression.predict_proba(embedding[block] / spread)
        labels[block], probability[block] = regression.classes_[table.argmax(axis=1)], table.max(axis=1)
    return labels, probability
