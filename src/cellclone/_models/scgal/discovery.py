"""Fit the mixture of clones: search for groups, remove those that are artefacts, and gather the rest into clones."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.stats import hypergeom

from ..._arrays.blocks import row_slices
from ..._arrays.sampling import probe_rows
from ..._genome.karyotype import altered_fraction
from . import search
from .artefacts import own_events, real_groups
from .clones import CloneMixture, ClonePlacement
from .evidence import SplitTest
from .features import BinaryFeatures, Sites
from .genomes import DISTANT, INLIER, MOST_CELLS, PLOIDY, SiteStates, evenly_spaced
from .groups import GroupCounts
from .hierarchy import Differ, hierarchy_of
from .ploidy import residuals, scaled, squared_distances
from .rna_support import ScoredRna, split_by_rna
from .thresholds import CloneThresholds


def _cells_to_fit(genomes: SiteStates, usable: NDArray[np.intp], sites: Sites, min_cells: int) -> NDArray[np.intp]:
    """Sample the usable cells evenly, and add those that are least like the rest, which may be a rare lineage."""
    if len(usable) <= MOST_CELLS:
        return usable
    states = genomes.values[usable, sites.totals]
    probe = states[probe_rows(len(states))]
    blocks = (squared_distances(states[rows], probe, sites.segment_length) for rows in row_slices(*states.shape))
    distances = np.concatenate([block.min(axis=1) for block in blocks])
    farthest = np.argsort(-distances, kind="stable")[: min(search.MOST_GROUPS * min_cells, MOST_CELLS)]
    return np.union1d(evenly_spaced(usable), usable[farthest])


def _with_relatives(genomes: SiteStates, rows: NDArray[np.intp], mixture: CloneMixture) -> NDArray[np.intp]:
    """Return those of the cells in `rows` that are close to enough of the others to be a lineage, and not noise."""
    sites, thresholds = mixture.features.sites, mixture.thresholds
    states = genomes.values[rows, sites.totals]
    limit = thresholds.outlier_limit(mixture.usual_error)
    close = squared_distances(states, states, sites.segment_length) < limit
    return rows[close.sum(axis=1) >= thresholds.min_cells]


def _lone_normals(genomes: SiteStates, reasons: NDArray[np.intp], mixture: CloneMixture) -> list[NDArray[np.intp]]:
    """Find normal cells that were too few to found a group: the normal genome is known without them."""
    sites = mixture.features.sites
    rows = np.flatnonzero(np.isin(reasons, [DISTANT, PLOIDY]) & (not mixture.normal.any()))
    altered = altered_fraction(genomes.values[rows, sites.totals], sites.autosomal_length)
    normal = rows[altered < mixture.thresholds.outlier_limit(0, strict=True) / 2]
    return [normal] if len(normal) else []


def _doubled_lineages(
    genomes: SiteStates, placement: ClonePlacement, reasons: NDArray[np.intp], mixture: CloneMixture, test: SplitTest
) -> list[NDArray[np.intp]]:
    """Find the groups with events of their own among the cells that pass for miscalls.

    They are searched by their departures from their clones, so that neither the ploidy nor those clones hide them.
    The doubling already sets them apart, so together they need carry only one cell's errors in events.
    """
    sites, thresholds = mixture.features.sites, replace(mixture.thresholds, cells_of_errors=1)
    doubled = np.flatnonzero((reasons == PLOIDY) & (placement.factor % 1 == 0))
    if len(doubled) < thresholds.min_cells:
        return []
    subclones, factors = placement.subclone, placement.factor
    expected = scaled(mixture.profiles[subclones, sites.totals], factors)
    departures = residuals(genomes.values[:, sites.totals], expected)
    # Some inliers show how often each departure happens by chance.
    inliers = np.flatnonzero(reasons == INLIER)
    rows = np.append(doubled, inliers[probe_rows(len(inliers))])
    values = np.zeros_like(genomes.values[rows])
    values[:, sites.totals] = 2 + departures[rows]
    features = BinaryFeatures.of(values, sites)
    labels = search.find_subclones(features.read(values), SplitTest(features, thresholds, test.n_cells))[: len(doubled)]

    def is_lineage(members: NDArray[np.intp]) -> bool:
        if len(members) < thresholds.min_cells:
            return False
        own = own_events(genomes.values[members], mixture, subclones[members], factors[members])
        error_rate = float(np.median(placement.error_rate[members])) - own
        if own < thresholds.least_divergence(len(members), test.n_cells, error_rate):
            return False
        # Miscalls of a lineage too faint to have been found share its events too, but so do inliers.
        shared = np.rint(departures[members].mean(axis=0)) * sites.segment_length
        n_carriers = len(members) + np.count_nonzero(2 * departures[inliers] @ shared > np.abs(shared).sum())
        by_chance = hypergeom.logsf(len(members) - 1, len(doubled) + len(inliers), len(doubled), n_carriers)
        return bool(by_chance < -2 * thresholds.chance_evidence)

    return list(filter(is_lineage, (doubled[labels == label] for label in np.unique(labels))))


def _clone_rule(mixture: CloneMixture, test: SplitTest, scored: ScoredRna | None) -> Differ:
    """Two groups are clones if their DNA says so, or if the RNA confirms how their largest subclones differ."""
    placed = cache(lambda: scored.among(mixture.profiles)) if scored is not None else None

    def are_clones(pair: GroupCounts, first: int, second: int) -> bool:
        if test.are_clones(pair):
            return True
        if placed is None or not test.rna_may_confirm(pair):
            return False
        return placed().support(first, second) > test.thresholds.rna_support

    return are_clones


def find_clones(
    genomes: SiteStates,
    sites: Sites,
    thresholds: CloneThresholds,
    fewest_subclones: int = 1,
    scored: ScoredRna | None = None,
) -> tuple[CloneMixture, NDArray[np.float64]]:
    """Return the clones of cells, and the linkage matrix of their subclones."""
    usable = genomes.usable(thresholds)
    features = BinaryFeatures.of(genomes.values[usable], sites)
    sample = genomes[_cells_to_fit(genomes, usable, sites, thresholds.min_cells)]
    binary, test = features.read(sample.values), SplitTest(features, thresholds, len(sample))

    searched = np.arange(len(sample))
    # Many artefacts hide the differences between clones, so the search is then repeated without them.
    for _ in range(2):
        labels = search.find_subclones(binary[searched], test)
        mixture = CloneMixture.of(sample[searched], labels, features, thresholds)
        mixture = mixture[real_groups(mixture, sample.values[searched], labels)]
        placement = mixture.place(sample.values)
        reasons = mixture.outlier_reasons(sample, placement)
        inliers = np.flatnonzero(reasons == INLIER)
        if len(inliers) > (1 - thresholds.major_fraction) * len(searched):
            break
        searched = np.union1d(inliers, _with_relatives(sample, np.flatnonzero(reasons == DISTANT), mixture))

    rescued = _lone_normals(sample, reasons, mixture) + _doubled_lineages(sample, placement, reasons, mixture, test)
    labels = search.merge_subclones(binary[inliers], placement.subclone[inliers], test)
    if scored is not None:
        labels = split_by_rna(sample.values[inliers], labels, test, scored)
    labels = search.divide(binary[inliers], labels, test, fewest_subclones - len(rescued))
    labels = np.concatenate(
        [labels, *(np.full(len(rows), labels.max() + 1 + number) for number, rows in enumerate(rescued))]
    )
    mixture = CloneMixture.of(sample[np.concatenate([inliers, *rescued])], labels, features, thresholds)

    test = test.among(mixture.groups.sizes[~mixture.normal])
    are_clones = _clone_rule(mixture, test, scored)
    linkage, clone_of = hierarchy_of(mixture.groups, features.weight, are_clones, mixture.normal)
    return replace(mixture, clone_of=clone_of), linkage
