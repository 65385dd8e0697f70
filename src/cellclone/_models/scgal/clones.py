"""The fitted mixture of clones, and the placing of cells in it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ..._arrays.blocks import row_slices
from ..._arrays.labels import members
from ..._arrays.sampling import probe_rows
from ..._genome.karyotype import is_normal
from ..._genome.profiles import consensus_states
from ..serialise import stored
from .features import BinaryFeatures
from .genomes import DISTANT, EMPTY, INLIER, NOISY, PLOIDY, SiteStates
from .groups import GroupCounts, Index, compact
from .likelihood import LEAST_ERROR, Likelihood
from .ploidy import fraction_where, nearest_multiples, residuals, scaled
from .thresholds import CloneThresholds
from .windows import MISSING

_BY_SUBCLONE = ("groups", "profiles", "dissent", "error_rates", "short_runs")


class ClonePlacement(NamedTuple):
    """How each cell fits the mixture.

    Attributes
    ----------
    subclone, probability
        The likeliest subclone of the likeliest clone, and the probability of that clone.
    factor
        The factor by which the cell's ploidy was miscalled.
    error_rate
        The fraction of the genome in which the cell differs from its nearest subclone, at that factor.
    """

    subclone: NDArray[np.intp]
    probability: NDArray[np.float32]
    factor: NDArray[np.float32]
    error_rate: NDArray[np.float32]


def consensus(values: NDArray[np.int8]) -> NDArray[np.int8]:
    """Return the consensus of cells by sites."""
    profile = consensus_states(np.where(values == MISSING, np.float32(np.nan), values), np.zeros(len(values), int), 1)
    return np.nan_to_num(profile[0], nan=MISSING).astype(np.int8)


@dataclass(frozen=True)
class CloneMixture:
    """Subclones, each with the counts of its features and the `clone_of` it.

    Attributes
    ----------
    profiles, dissent
        The consensus at each site, and the fraction of the subclone's cells that have another value.
    error_rates, short_runs
        The medians over the subclone's cells of the error rate, and of the fraction that lies in short runs.
    """

    features: BinaryFeatures = stored("features")
    groups: GroupCounts = stored("counts")
    clone_of: NDArray[np.intp] = stored("clone_of_subclone")
    profiles: NDArray[np.int8] = stored("profiles")
    thresholds: CloneThresholds = stored("thresholds")
    dissent: NDArray[np.float32] = stored("dissent")
    error_rates: NDArray[np.float32] = stored("error_rates")
    short_runs: NDArray[np.float32] = stored("short_runs")

    @classmethod
    def of(
        cls, genomes: SiteStates, labels: NDArray[np.intp], features: BinaryFeatures, thresholds: CloneThresholds
    ) -> "CloneMixture":
        """Summarise labelled cells, with each subclone as a clone of its own."""
        groups, totals = GroupCounts.count(features.read(genomes.values), labels), features.sites.totals
        profiles, dissent, error_rates, short_runs = [], [], [], []
        for rows in members(labels):
            cells = genomes.values[rows[probe_rows(len(rows))]]
            profiles.append(consensus(cells))
            known = cells != MISSING
            wrong = known & (cells != profiles[-1])
            dissent.append(wrong.sum(axis=0) / np.maximum(known.sum(axis=0), 1))
            errors = fraction_where(wrong[:, totals], cells[:, totals], features.sites.segment_length)
            # A few cells agree too well with a consensus that they made themselves.
            error_rates.append(np.median(errors) * (1 + 1 / len(cells)))
            short_runs.append(np.median(genomes.short_runs[rows]))
        summaries = (np.array(values, np.float32) for values in (dissent, error_rates, short_runs))
        return cls(features, groups, np.arange(len(groups)), np.stack(profiles), thresholds, *summaries)

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, index: Index) -> "CloneMixture":
        parts = {name: getattr(self, name)[index] for name in _BY_SUBCLONE}
        return replace(self, clone_of=compact(self.clone_of[index]), **parts)

    @cached_property
    def normal(self) -> NDArray[np.bool_]:
        """Whether each subclone has a normal genome."""
        sites = self.features.sites
        minor = self.profiles[:, sites.minor] if sites.n_tracks > 1 else None
        return is_normal(self.profiles[:, sites.totals], sites.autosomal_length, minor)

    @property
    def usual_error(self) -> float:
        """The error rate of a typical cell."""
        return float(np.average(self.error_rates, weights=self.groups.sizes))

    @cached_property
    def _of_clones(self) -> Likelihood:
        return Likelihood.of(self.groups.joined(self.clone_of), self.features, self.thresholds)

    @cached_property
    def _of_subclones(self) -> Likelihood:
        return Likelihood.of(self.groups, self.features, self.thresholds)

    def _place_at(self, values: NDArray[np.int8], factor: float) -> ClonePlacement:
        features, totals = self.features, self.features.sites.totals
        coarse = self._of_clones.misfits(features.read(values, self._of_clones.telling, factor))
        fine = self._of_subclones.misfits(features.read(values, self._of_subclones.telling, factor))
        factors = np.full(len(values), factor, np.float32)
        nearest = self.profiles[self._of_subclones.log_posterior(fine).argmax(axis=1), totals]
        wrong = residuals(values[:, totals], nearest if factor == 1 else scaled(nearest, factors)) != 0
        error_rate = fraction_where(wrong, values[:, totals], features.sites.segment_length)
        # The misfits of a noisy cell count less, or chance would lead it to a rare clone.
        noise = np.maximum(error_rate / (2 * self.usual_error + LEAST_ERROR), 1)
        probabilities = softmax(self._of_clones.log_posterior(coarse / noise), axis=1)
        within = self.clone_of == probabilities.argmax(axis=1)[:, None]
        subclone = np.where(within, self._of_subclones.log_posterior(fine / noise), -np.inf).argmax(axis=1)
        return ClonePlacement(subclone, probabilities.max(axis=1).astype(np.float32), factors, error_rate)

    def _place_block(self, values: NDArray[np.int8]) -> ClonePlacement:
        sites = self.features.sites
        placement = self._place_at(values, 1)
        states, profiles = values[:, sites.totals], self.profiles[:, sites.totals]
        profile, factors = nearest_multiples(states, profiles, sites.segment_length)
        expected = scaled(profiles[profile], factors)
        # Halfway between two states either is right, which says nothing for the factor.
        decisive = np.where(expected - np.floor(expected) == 0.5, np.int8(MISSING), states)
        errors = fraction_where(residuals(states, expected) != 0, decisive, sites.segment_length)
        # An ancestor can pass for a rounding of its descendants, which a normal genome cannot.
        cost = np.where(
            (factors % 1 > 0) & ~self.normal[placement.subclone], self.thresholds.rounding_cost, LEAST_ERROR
        )
        miscalled = errors + cost < placement.error_rate
        for factor in np.unique(factors[miscalled]):
            rows = np.flatnonzero(miscalled & (factors == factor))
            for column, rescaled in zip(placement, self._place_at(values[rows], factor), strict=True):
                np.asarray(column)[rows] = rescaled
        return placement

    def place(self, values: NDArray[np.int8]) -> ClonePlacement:
        """Place cells by sites, each at the ploidy that fits it best."""
        blocks = row_slices(len(values), max(len(self.features.site), 2 * values.shape[1]))
        parts = [self._place_block(values[rows]) for rows in blocks]
        return ClonePlacement(*map(np.concatenate, zip(*parts, strict=True)))

    def outlier_reasons(self, genomes: SiteStates, placement: ClonePlacement) -> NDArray[np.intp]:
        """Return why each cell is an outlier, as a place in `REASONS`, or `INLIER`."""
        limit, subclone = self.thresholds.outlier_limit, placement.subclone
        distant = placement.error_rate > limit(self.error_rates[subclone])
        noisy = genomes.short_runs > limit(self.short_runs[subclone], strict=True)
        # Milder noise flags no cell by itself, but it explains why one is far.
        noisy |= distant & (genomes.short_runs > 2 * self.short_runs.max())
        return np.select(
            [genomes.empty, noisy, distant, placement.factor != 1], [EMPTY, NOISY, DISTANT, PLOIDY], INLIER
        )
