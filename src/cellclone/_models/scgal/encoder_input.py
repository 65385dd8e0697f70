"""What the encoder sees of the copy numbers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._arrays.blocks import row_slices
from ..serialise import stored
from .features import BinaryFeatures
from .genomes import Copies
from .groups import GroupCounts
from .paper_features import N_FEATURES, paper_log2


@dataclass(frozen=True)
class EncoderInput:
    """The `columns` that the encoder reads, each with its `mean`, and the `scale` of its deviation from that mean.

    The default's columns are binary features. The paper's are bins, which it neither centres nor scales.
    """

    columns: NDArray[np.intp] = stored("columns")
    mean: NDArray[np.floating] = stored("mean")
    scale: NDArray[np.floating] | None = stored("scale", default=None)

    @classmethod
    def of_features(cls, groups: GroupCounts, weight: NDArray[np.float32]) -> "EncoderInput":
        """Choose the features that vary most among the cells of `groups`, and scale them to a mean variance of 1."""
        mean = 2 * groups.joined(np.zeros(len(groups), int)).rates[0] - 1
        variance = weight * (1 - mean**2)
        columns = np.sort(np.argsort(-variance, kind="stable")[:N_FEATURES])
        return cls(columns, mean[columns], np.sqrt(weight[columns] / max(variance[columns].mean(), 1e-6)))

    def from_sites(self, values: NDArray[np.int8], features: BinaryFeatures) -> Iterator[NDArray[np.float32]]:
        """Yield the default's input in blocks; an unknown feature takes its mean."""
        for rows in row_slices(len(values), 2 * len(self.columns)):
            binary = features.read(values[rows], self.columns)
            yield (binary - self.mean.astype(np.float32)) * np.asarray(self.scale, np.float32) * (binary != 0)

    def from_copies(self, copies: Copies) -> Iterator[NDArray[np.float32]]:
        """Yield the paper's input in blocks; a missing value takes its bin's mean."""
        for _, block in copies.blocks():
            values = paper_log2(block.take(self.columns, axis=1))
            yield np.where(np.isnan(values), self.mean.astype(np.float32), values)
