"""Let RNA cells confirm groups of DNA cells that are too small to stand by themselves.

The RNA can only keep groups apart. Where it supports nothing, the clones are those of the DNA alone.
"""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._arrays.labels import members
from ..._arrays.sampling import probe_rows
from ..dosage.support import Candidates, RnaEvidence
from . import search
from .clones import CloneMixture, consensus
from .evidence import SplitTest
from .expression import RnaInput
from .features import Sites
from .windows import MISSING

_TRIES = 3


@dataclass(frozen=True)
class ScoredRna:
    """RNA cells that are scored for their dosage, and the segment of each gene that they are scored on."""

    evidence: RnaEvidence
    segments: NDArray[np.intp]

    @classmethod
    def of(cls, rna: RnaInput, sites: Sites) -> "ScoredRna | None":
        """Return `None` if too few genes lie on the bins, or the cells are too few."""
        genes, segments = rna.placed_genes(sites)
        chromosomes = sites.windows.chromosome[sites.starts[segments]]
        # A fixed seed, so that the clones do not depend on the caller's.
        evidence = RnaEvidence.of(rna.counts, genes, chromosomes, seed=0) if len(genes) else None
        return None if evidence is None else cls(evidence, segments)

    def among(self, profiles: NDArray[np.int8]) -> Candidates:
        """Place the RNA cells among profiles of sites."""
        copies = profiles[:, self.segments]
        return self.evidence.among(np.where(copies == MISSING, np.float32(np.nan), copies))


def _candidate_splits(binary: NDArray[np.int8], test: SplitTest) -> list[NDArray[np.bool_]]:
    """Return the likeliest splits of a group, unless it is large enough for its DNA to decide."""
    if len(probe_rows(len(binary))) < len(binary):
        return []
    return list(islice((side for side, pair in search.splits(binary, test) if test.rna_may_confirm(pair)), _TRIES))


def split_by_rna(
    values: NDArray[np.int8], labels: NDArray[np.intp], test: SplitTest, scored: ScoredRna
) -> NDArray[np.intp]:
    """Split small groups wherever the RNA cells fall into two groups that differ as the two sides do."""
    binary, labels = test.features.read(values), labels.copy()
    test = replace(test, thresholds=replace(test.thresholds, min_cells=test.thresholds.min_confirmed_cells))
    waiting = {group: _candidate_splits(binary[labels == group], test) for group in range(labels.max() + 1)}
    while waiting := {group: sides for group, sides in waiting.items() if sides}:
        # One placing of the RNA cells tries a split of every group.
        trial, offshoots = labels.copy(), {}
        for group, sides in waiting.items():
            offshoots[group] = trial.max() + 1
            trial[np.flatnonzero(labels == group)[sides.pop(0)]] = offshoots[group]
        placed = scored.among(np.stack([consensus(values[rows[probe_rows(len(rows))]]) for rows in members(trial)]))
        for group, offshoot in offshoots.items():
            if placed.support(group, offshoot) > test.thresholds.rna_support:
                labels[trial == offshoot] = labels.max() + 1
                waiting |= {side: _candidate_splits(binary[labels == side], test) for side in (group, labels.max())}
    return labels


def support_table(mixture: CloneMixture, scored: ScoredRna) -> pd.DataFrame:
    """Compare each clone with its nearest `relative` in the RNA, by the profile of its largest subclone."""
    by_size = np.argsort(-mixture.groups.sizes, kind="stable")
    largest = by_size[np.unique(mixture.clone_of[by_size], return_index=True)[1]]
    placed = scored.among(mixture.profiles[largest])
    relatives = mixture.groups.joined(mixture.clone_of).distances(mixture.features.weight).argmin(axis=1)
    z = [np.nan if clone == relative else placed.support(clone, relative) for clone, relative in enumerate(relatives)]
    fractions = placed.sizes / placed.mixture.sizes.sum()
    return pd.DataFrame({"clone": np.arange(len(z)), "relative": relatives, "rna_fraction": fractions, "z": z})
