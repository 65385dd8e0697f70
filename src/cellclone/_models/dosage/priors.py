"""The probability of each clone before a cell's dosage is seen: a multinomial logistic regression on its markers."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax

from .arrays import Floats

_SLOPE_VARIANCE = 4.0
_LONGEST_STEP = 0.5


@dataclass(frozen=True)
class Prior:
    """The classes' log fractions, their `slopes` on the markers, and the `pseudocounts` that steady the fractions."""

    log_fractions: Floats
    slopes: Floats
    pseudocounts: Floats

    @classmethod
    def at(cls, fractions: Floats, n_markers: int, pseudocounts: Floats) -> "Prior":
        """Start from these fractions, whatever the markers."""
        slopes = np.zeros((n_markers, len(fractions)), np.float32)
        return cls(np.log(fractions / fractions.sum(), dtype=np.float32), slopes, pseudocounts.astype(np.float32))

    def log_probabilities(self, markers: Floats) -> Floats:
        """Return the log prior of cells."""
        return log_softmax(self.log_fractions + markers @ self.slopes, axis=1)

    def improved(self, markers: Floats, expected: Floats, posterior: Floats) -> "Prior":
        """Take one step from the cells' `expected` probabilities, which are this prior's, towards their posterior."""
        extra = self.pseudocounts.sum() * np.exp(self.log_fractions)
        growth = (posterior.sum(axis=0) + self.pseudocounts) / (expected.sum(axis=0) + extra)
        gradient = markers.T @ (posterior - expected) - self.slopes / _SLOPE_VARIANCE
        # A diagonal bound on the curvature lets all slopes move at once.
        spans = np.abs(markers) * np.abs(markers).sum(axis=1, keepdims=True)
        curvature = 2 * spans.T @ (expected * (1 - expected)) + 1 / _SLOPE_VARIANCE
        step = np.clip(gradient / curvature, -_LONGEST_STEP, _LONGEST_STEP)
        return replace(self, log_fractions=log_softmax(self.log_fractions + np.log(growth)), slopes=self.slopes + step)

    @property
    def cost(self) -> float:
        """The negative log density of the parameters, relative to its least."""
        usual = np.log(self.pseudocounts / self.pseudocounts.sum())
        return float(self.pseudocounts @ (usual - self.log_fractions) + np.sum(self.slopes**2) / (2 * _SLOPE_VARIANCE))
