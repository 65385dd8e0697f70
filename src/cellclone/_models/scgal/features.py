"""What the encoder sees of the copy numbers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..serialise import stored
from .paper_features import N_FEATURES, paper_log2


@dataclass(frozen=True)
class EncoderInput:
    """The `columns` that the encoder reads, each with its `mean`, and the `scale` of its deviation from that mean.

    The default recipe's columns are characters. The paper's are bins, which it neither centres nor scales.
    """

    columns: NDArray[np.intp] = stored("columns")
    mean: NDArray[np.floating] = stored("mean")
    scale: NDArray[np.floating] | None = stored("scale", default=None)

    @classmethod
    def of_characters(cls, signs: NDArray[np.int8], weight: NDArray[np.float32]) -> "EncoderInput":
        """Choose the characters that vary most, and scale them to an average variance of 1."""
        known = np.maximum(np.count_nonzero(signs, axis=0), 1)
        mean = signs.sum(axis=0) / known
        variance = weight * (1 - mean**2)
        columns = np.sort(np.argsort(-variance, kind="stable")[:N_FEATURES])
        return cls(columns, mean[columns], np.sqrt(weight[columns] / max(variance[columns].mean(), 1e-6)))

    def from_characters(self, signs: NDArray[np.int8]) -> NDArray[np.float32]:
        """Compute the default features; an unknown character takes its mean."""
        chosen = signs.take(self.columns, axis=1)
        return (chosen - self.mean.astype(np.float32)) * np.asarray(self.scale, np.float32) * (chosen != 0)

    def from_copies(self, copies: NDArray[np.float32]) -> NDArray[np.float32]:
        """Compute the paper's features; a missing value takes its bin's mean."""
        values = paper_log2(copies.take(self.columns, axis=1))
        return np.where(np.isnan(values), self.mean.astype(np.float32), values)
