"""What a fit leaves: the model that is stored, and what only the cells of the fit need."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from ..serialise import stored
from .classifier import Classifier
from .counts import Counts
from .features import Features
from .networks import Decoder, Encoder, Layers
from .profiles import Profiles

LANDMARKS = 5000
ToPoints = Callable[[Counts, torch.device], NDArray[np.float32]]


@dataclass(frozen=True)
class Projection:
    """From the counts of all genes to principal components, or with the paper's `network` to its latents."""

    modelled: NDArray[np.bool_] = stored("modelled")
    features: Features = stored("features")
    network: Layers | None = stored("network", default=None)

    def __call__(self, counts: Counts, device: torch.device) -> NDArray[np.float32]:
        """Return the cells' points."""
        points = self.features(counts.only(self.modelled))
        if self.network is None:
            return points
        one_hot = counts.design.batches[:, None] == np.arange(self.network.sizes()[0] - points.shape[1])
        return self.network(np.hstack([points, one_hot]), device)


@dataclass(frozen=True)
class TypeModel:
    """What takes a cell from counts to its embedding and labels. `docs/format/dacal.md` describes each field."""

    projection: Projection = stored("projection")
    encoder: Encoder = stored("encoder")
    decoder: Decoder = stored("decoder")
    classifier: Classifier = stored("classifier")
    landmarks: NDArray[np.float32] | None = stored("landmarks")
    correction: float = stored("correction")
    genes: pd.Index = stored("genes", default_factory=lambda: pd.Index([]))
    profiles: Profiles | None = stored("profiles", default=None)
    profile_types: NDArray[np.intp] | None = stored("profile_types", default=None)

    def classify(
        self, points: NDArray[np.float32], device: torch.device
    ) -> tuple[NDArray[np.float32], NDArray[np.intp], NDArray[np.float32]]:
        """Return the embedding, subtype and confidence of corrected points.

        For a cell that lacks an assay, the confidence falls by the share of its donors that would give it another type.
        """
        embedding, donors, types = self.encoder(points, device), self.encoder.donors, self.classifier.type_of_subtype
        subtypes, confidence = self.classifier(embedding)
        lacking = np.isnan(points).any(axis=1) | (points.shape[1] < len(self.encoder.linear))
        if donors is not None and lacking.any():
            completions = donors.completions(points[lacking])
            votes = types[self.classifier(self.encoder(np.vstack(list(completions)), device))[0]]
            confidence[lacking] *= np.mean(votes.reshape(len(completions), -1) == types[subtypes[lacking]], axis=0)
        return embedding, subtypes, confidence


@dataclass(frozen=True)
class Trained:
    """A model, what takes cells of the fitted batches to their corrected `points`, and each epoch's losses."""

    model: TypeModel
    points: ToPoints
    history: pd.DataFrame
