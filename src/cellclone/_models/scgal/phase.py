"""Use the haplotypes of new cells only if they are named as in the reference."""

from dataclasses import replace

import numpy as np

from .clones import CloneMixture
from .genomes import Genomes
from .windows import MISSING


def in_reference_phase(genomes: Genomes, mixture: CloneMixture) -> Genomes:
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
