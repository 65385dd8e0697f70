"""Compare new cells with a fitted mixture: the names of their haplotypes, and the clones that it lacks."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..._arrays.sampling import probe_rows, sample_rows
from .artefacts import own_events
from .clones import CloneMixture, ClonePlacement
from .discovery import find_clones
from .genomes import MOST_CELLS, SiteStates
from .windows import MISSING


def in_reference_phase(genomes: SiteStates, mixture: CloneMixture) -> SiteStates:
    """Forget which haplotype has more copies, unless the cells mostly agree with the reference on that."""
    sites = mixture.features.sites
    if sites.n_tracks <= 2:
        return genomes
    ours, theirs = genomes.values[:, sites.phase], mixture.profiles[:, sites.phase]
    direction = np.sign(mixture.groups.sizes @ np.where(theirs == MISSING, 0, 2 * theirs - 1))
    balance = (ours == 1).sum(axis=0) - (ours == 0).sum(axis=0)
    if balance @ direction > 0.5 * (ours != MISSING).sum(axis=0) @ np.abs(direction):
        return genomes
    values = genomes.values.copy()
    values[:, sites.phase] = MISSING
    return replace(genomes, values=values)


def in_novel_clone(
    genomes: SiteStates, placement: ClonePlacement, mixture: CloneMixture, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """Find the query's own clones, and mark those whose cells share events that their reference subclones lack.

    One cell cannot tell a new clone's events from its private ones, but its relatives in the query can.
    """
    thresholds, novel = mixture.thresholds, np.zeros(len(genomes), bool)
    usable = genomes.usable(thresholds)
    if len(usable) < thresholds.min_cells:
        return novel
    own = find_clones(genomes[sample_rows(usable, MOST_CELLS, rng)], mixture.features.sites, thresholds)[0]
    fine = own.place(genomes.values).subclone

    def share_new_events(members: NDArray[np.bool_]) -> bool:
        rows = usable[members[usable]]
        error_rate = float(np.median(own.error_rates[fine[rows]]))
        needed = thresholds.least_divergence(len(rows), len(usable), error_rate)
        rows = rows[probe_rows(len(rows))]
        return own_events(genomes.values[rows], mixture, placement.subclone[rows], placement.factor[rows]) >= needed

    # A new clone of the query may have taken in a small relative that the reference knows.
    for subclone in np.unique(fine[usable]):
        in_clone = own.clone_of[fine] == own.clone_of[subclone]
        novel[fine == subclone] = share_new_events(in_clone) and share_new_events(fine == subclone)
    return novel
