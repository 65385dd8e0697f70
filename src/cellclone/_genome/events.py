"""The events between two profiles: the fewest gains, losses and changes of alleles that turn one into the other.

An event adds or removes copies along an interval. It leaves a step at each of its ends, so the fewest events of one
copy between two profiles are half the sum of the differences between their steps.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .cytobands import region_name
from .genes import gene_bins

KINDS = ["gain", "loss", "doubling", "loh", "allelic_shift"]
# A gene of no known role is named in every event that covers it.
_SILENT_ROLES = {"gain": ["suppressor"], "loss": ["oncogene"], "loh": ["oncogene"], "allelic_shift": ["oncogene"]}


class Event(NamedTuple):
    """The `change` in copies from the `first` to the `last` segment. A doubling has no place."""

    kind: str
    first: int = -1
    last: int = -1
    change: int = 0


def event_ends(states: NDArray[Any], chromosome: NDArray[np.integer]) -> NDArray[Any]:
    """Return the steps along profiles of segments, each chromosome rising from 0 and falling back to it."""
    padded = np.insert(states, [0, *(np.flatnonzero(np.diff(chromosome)) + 1), len(chromosome)], 0, axis=-1)
    return np.diff(padded, axis=-1)


def _runs(inside: NDArray[np.bool_], chromosome: NDArray[np.integer]) -> list[tuple[int, int]]:
    """Return the first and last segment of each run."""
    carries_on = inside[:-1] & inside[1:] & (np.diff(chromosome) == 0)
    firsts = np.flatnonzero(inside & ~np.append(False, carries_on))
    lasts = np.flatnonzero(inside & ~np.append(carries_on, False))
    return list(zip(firsts.tolist(), lasts.tolist(), strict=True))


def events_between(before: NDArray[np.intp], after: NDArray[np.intp], chromosome: NDArray[np.integer]) -> list[Event]:
    """List the events, in genome order, between two arrays of haplotypes by segments.

    The change of the total is broken into the fewest nested intervals. Where one haplotype took the place of the
    other, that is a copy-neutral event besides: "loh" if only one is left, and otherwise "allelic_shift".
    """
    changes = after - before
    total = changes.sum(axis=0)
    copies: dict[tuple[str, int, int], int] = {}
    for kind, sign in (("gain", 1), ("loss", -1)):
        for level in range(1, int((sign * total).max()) + 1):
            for first, last in _runs(sign * total >= level, chromosome):
                copies[kind, first, last] = copies.get((kind, first, last), 0) + sign
    events = [Event(*place, change) for place, change in copies.items()]
    exchanged = (changes.min(axis=0) < 0) & (changes.max(axis=0) > 0)
    homozygous = after.min(axis=0) == 0
    events += [Event("loh", *run) for run in _runs(exchanged & homozygous, chromosome)]
    events += [Event("allelic_shift", *run) for run in _runs(exchanged & ~homozygous, chromosome)]
    return sorted(events, key=lambda event: (event.first, event.last))


def event_table(events: list[Event], segments: pd.DataFrame, build: str | None, genes: pd.DataFrame) -> pd.DataFrame:
    """Give each event its `kind`, place and `change`, the name of its `region`, and the `genes` that it may act on."""
    chromosome, start, end = (segments[column].tolist() for column in ("chromosome", "start", "end"))
    segment_of_gene = gene_bins(genes, segments)
    may_act = {kind: ~genes["role"].isin(roles).to_numpy() for kind, roles in _SILENT_ROLES.items()}
    rows: list[tuple[object, ...]] = []
    for kind, first, last, change in events:
        if kind == "doubling":
            rows.append((kind, None, None, None, None, "genome", ""))
            continue
        place = chromosome[first], start[first], end[last]
        covered = (segment_of_gene >= first) & (segment_of_gene <= last)
        rows.append((kind, *place, change, region_name(*place, build), ", ".join(genes.index[covered & may_act[kind]])))
    types = {"kind": pd.CategoricalDtype(KINDS), "chromosome": segments["chromosome"].dtype}
    types |= dict.fromkeys(["start", "end", "change"], "Int64") | dict.fromkeys(["region", "genes"], str)
    return pd.DataFrame(rows, columns=list(types), dtype=object).astype(types)
