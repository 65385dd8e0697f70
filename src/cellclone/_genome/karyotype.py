"""What a whole genome is like: its ploidy, its sex, whether it is normal, and which of its bins are gaps.

Profiles are rows of copy numbers, in which NaN or a negative code marks a missing value.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .cancer_genes import cancer_genes
from .cytobands import genome_build, repeat_shares
from .genes import gene_bins
from .profiles import placed_order, segment_numbers

_SEXES = ["auto", "female", "male"]
_NOT_AUTOSOMES = ["X", "Y", "Z", "W", "MT"]
# The smallest human chromosome is over 1% of the autosomes, so no trisomy passes.
_NORMAL_TOLERANCE = 0.005
_NEARLY_ALL = 0.98
# No tumour has deletions in all its cells on this many chromosomes.
_CHROMOSOMES_WITH_GAPS = 8
# Outside the repeats that cytobands show, no unmappable stretch is longer.
_LONGEST_UNBANDED_GAP = 4_000_000


def autosomes(bins: pd.DataFrame) -> NDArray[np.bool_]:
    """Tell which bins lie on a chromosome of which both sexes have two copies."""
    return (bins["chromosome"].notna() & ~bins["chromosome"].isin(_NOT_AUTOSOMES)).to_numpy()


def bin_lengths(bins: pd.DataFrame) -> NDArray[np.float64]:
    """Return each bin's length in bases, or 0 if it has no place."""
    return np.where(bins["chromosome"].notna(), bins["end"] - bins["start"] + 1, 0).astype(np.float64)


def _mean_where_known(values: NDArray[Any], known: NDArray[np.bool_], lengths: NDArray[Any]) -> NDArray[np.float64]:
    covered = known @ lengths
    return np.where(known, values, 0) @ lengths / np.where(covered > 0, covered, np.nan)


def ploidy(profiles: NDArray[Any], lengths: NDArray[Any]) -> NDArray[np.float64]:
    """Return each profile's mean copy number, weighted by the `lengths` of its bins; NaN if it has no value."""
    return _mean_where_known(profiles, profiles >= 0, lengths)


def altered_fraction(
    profiles: NDArray[Any], lengths: NDArray[Any], minor: NDArray[Any] | None = None
) -> NDArray[np.float64]:
    """Return the fraction of each profile that lacks two copies or, given the `minor` allele, one of each parent's.

    Bins off the autosomes must have no length, as in `bin_lengths(bins) * autosomes(bins)`.
    """
    altered = np.rint(profiles) != 2
    if minor is not None:
        altered |= minor == 0
    return _mean_where_known(altered, profiles >= 0, lengths)


def is_normal(profiles: NDArray[Any], lengths: NDArray[Any], minor: NDArray[Any] | None = None) -> NDArray[np.bool_]:
    """Tell which consensus profiles are a normal genome. The arguments are those of `altered_fraction`."""
    return altered_fraction(profiles, lengths, minor) < _NORMAL_TOLERANCE


def _median_copies(profiles: NDArray[Any], chosen: NDArray[np.bool_]) -> NDArray[np.float64]:
    known = (profile[chosen & (profile >= 0)] for profile in profiles)
    return np.array([np.median(values) if len(values) else np.nan for values in known])


def sample_sex(profiles: NDArray[Any], bins: pd.DataFrame, sex: str = "auto") -> str:
    """Resolve "auto": male if any clone has a Y or, without calls on Y, if all have half as much X as autosomes."""
    if sex not in _SEXES:
        raise ValueError(f"`sex` must be one of {_SEXES}, not {sex!r}.")
    if sex != "auto":
        return sex
    y_copies = _median_copies(profiles, (bins["chromosome"] == "Y").to_numpy())
    if not np.isnan(y_copies).all():
        return "male" if (y_copies >= 1).any() else "female"
    x_copies = _median_copies(profiles, (bins["chromosome"] == "X").to_numpy())
    return "male" if (x_copies <= 0.6 * _median_copies(profiles, autosomes(bins))).all() else "female"


def normal_states(bins: pd.DataFrame, sex: str) -> NDArray[np.intp]:
    """Return the copy numbers of a normal cell."""
    states = np.full(len(bins), 2)
    states[bins["chromosome"] == "X"] = 1 if sex == "male" else 2
    states[bins["chromosome"] == "Y"] = 1 if sex == "male" else 0
    return states


def gap_bins(cells: NDArray[Any], bins: pd.DataFrame, genome: object = None) -> NDArray[np.bool_]:
    """Tell which bins no read can be mapped to, from a few hundred `cells` by bins of copy numbers or reads.

    A bin that nearly every cell lacks a value in is a gap. A run of bins in which most cells have 0 is a homozygous
    deletion, unless it lies in the repeats of a centromere or short arm, or the caller has written such runs all over
    the genome. Even then it is a deletion if it holds a known cancer gene, or is too long for a gap. Zeros on Y are
    never gaps, since they tell the sex. `genome` is the name of the build, if known.
    """
    missing = ~(cells >= 0)
    empty = missing | (cells < 0.5)
    gaps = missing.mean(axis=0) >= _NEARLY_ALL
    covered = empty.mean(axis=1) < 0.5
    if not covered.any():
        return gaps
    order = placed_order(bins)
    placed = bins.iloc[order]
    empty_share = empty[covered].mean(axis=0)[order]
    zero = (empty_share > 0.5) & ~gaps[order] & (placed["chromosome"] != "Y").to_numpy()
    if zero.any():
        run = segment_numbers(zero[None], placed)[zero]
        gaps[order[zero]] = _in_gaps(placed[zero], run, empty_share[zero], genome_build(bins, genome))
    return gaps


def _in_gaps(
    bins: pd.DataFrame, run: NDArray[np.intp], empty_share: NDArray[np.floating], build: str | None
) -> NDArray[np.bool_]:
    """Tell gaps from deletions, for the `bins` in which most cells have 0."""
    lengths = bin_lengths(bins)
    length = np.bincount(run, lengths)[run]
    in_repeats = np.bincount(run, lengths * repeat_shares(bins, build))[run] > length / 3
    in_every_cell = np.isin(run, run[empty_share >= _NEARLY_ALL])
    if bins["chromosome"][in_every_cell].nunique() < _CHROMOSOMES_WITH_GAPS:
        return in_repeats
    genes = cancer_genes(build)
    found = gene_bins(genes[genes["role"] == "suppressor"], bins)
    mappable = np.isin(run, run[found[found >= 0]])
    if len(genes):
        mappable |= length > _LONGEST_UNBANDED_GAP
    return in_repeats | (in_every_cell & ~mappable)
