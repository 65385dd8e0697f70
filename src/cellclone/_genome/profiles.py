"""Consensus copy-number profiles, their segments, and where they differ."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._arrays.blocks import row_slices
from .coordinates import coordinates, genome_order

_BLOCK_ENTRIES = 2**23


def bins_of(var: pd.DataFrame) -> pd.DataFrame:
    """Return the `coordinates` of bins. Without any, bins are numbered from 1 along one chromosome, "genome"."""
    if (places := coordinates(var)) is not None:
        return places
    numbers = np.arange(1, len(var) + 1)
    return pd.DataFrame(
        {"chromosome": pd.Categorical(["genome"] * len(var)), "start": numbers, "end": numbers}, var.index
    )


def consensus_states(states: NDArray[Any], codes: NDArray[np.integer], n_labels: int) -> NDArray[np.float32]:
    """Return each label's median state in each bin, as whole numbers; cells with code -1 are left out.

    Of two middle values the lower is taken, so that cells with 2 and 4 copies never give a state that neither has.
    A bin is NaN where none of the label's cells has a value.
    """
    consensus = np.full((n_labels, states.shape[1]), np.nan, np.float32)
    for label in range(n_labels):
        cells = np.flatnonzero(codes == label)
        if not len(cells):
            continue
        for bins in row_slices(states.shape[1], len(cells), _BLOCK_ENTRIES):
            block = np.ascontiguousarray(states[cells, bins].T, dtype=np.float32)
            block.sort(axis=1)  # NaN sorts last.
            middle = np.maximum((~np.isnan(block)).sum(axis=1) - 1, 0) // 2
            consensus[label, bins] = np.rint(block[np.arange(len(block)), middle])
    return consensus


def placed_order(bins: pd.DataFrame) -> NDArray[np.intp]:
    """Return the positions of the bins that have a place, in genome order."""
    return genome_order(bins)[: bins["chromosome"].count()]


def breakpoints(profiles: NDArray[Any], chromosome: NDArray[np.integer]) -> NDArray[Any]:
    """Return the change of state into each bin of profiles in genome order, from the last bin that has a value.

    It is 0 at the start of a chromosome and in bins without a value.
    """
    known = profiles >= 0
    changes = np.zeros(profiles.shape, np.result_type(profiles.dtype, np.int8))
    if known.all():
        changes[:, 1:] = np.subtract(profiles[:, 1:], profiles[:, :-1], dtype=changes.dtype)
        changes[:, 1:] *= chromosome[1:] == chromosome[:-1]
        return changes
    row, column = np.nonzero(known)
    follows = (row[1:] == row[:-1]) & (np.diff(chromosome[column]) == 0)
    changes[row[1:], column[1:]] = np.diff(profiles[known]) * follows
    return changes


def differs(profiles: NDArray[Any]) -> NDArray[np.bool_]:
    """Tell in which columns the profiles that have a value disagree."""
    return np.fmax.reduce(profiles) > np.fmin.reduce(profiles)


def segment_numbers(profiles: NDArray[Any], bins: pd.DataFrame) -> NDArray[np.intp]:
    """Give a number to each run of bins, in genome order, along which no profile and no chromosome changes."""
    left, right = profiles[:, :-1], profiles[:, 1:]
    changes = ((left != right) & ~(np.isnan(left) & np.isnan(right))).any(axis=0)
    return np.append(0, np.cumsum(changes | (np.diff(bins["chromosome"].cat.codes) != 0)))


def shared_segments(profiles: NDArray[Any], bins: pd.DataFrame) -> tuple[pd.DataFrame, NDArray[Any]]:
    """Cut the genome wherever a chromosome ends or any profile changes.

    `profiles` is labels by bins, and `bins` comes from `bins_of`, in any order. A segment runs across gaps between
    bins, and bins without a place are left out. Returns the segments (`chromosome`, `start`, `end`, `n_bins`) in
    genome order, and the states as labels by segments.
    """
    order = placed_order(bins)
    placed, values = bins.iloc[order], profiles[:, order]
    first = np.flatnonzero(np.diff(segment_numbers(values, placed), prepend=-1))
    table = pd.DataFrame(
        {
            "chromosome": placed["chromosome"].array[first],
            "start": placed["start"].to_numpy()[first],
            "end": np.maximum.reduceat(placed["end"].to_numpy(), first),
            "n_bins": np.diff(first, append=len(order)),
        }
    )
    return table, values[:, first]


def segments(profile: NDArray[Any], bins: pd.DataFrame) -> pd.DataFrame:
    """Return one profile's runs of equal state: `chromosome`, `start`, `end`, `n_bins` and `state`, without NaN."""
    table, states = shared_segments(profile[None], bins)
    return table.assign(state=states[0]).dropna(subset="state").reset_index(drop=True)
