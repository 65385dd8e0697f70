"""Serve scGAL its copy numbers, alleles and expression, and serve new cells on the bins of a fitted reference."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from .._arrays.blocks import row_slices
from .._arrays.sampling import probe_rows
from .._genome.coordinates import coordinates
from .._genome.genes import gene_bins
from .._genome.karyotype import gap_bins
from .._genome.profiles import bins_of
from .._models.scgal.expression import RnaInput
from .._models.scgal.genomes import Copies, DnaInput
from .._models.scgal.windows import Windows, mean_by
from .._settings import logger
from .alleles import ALLELE_LAYERS, Alleles, read_alleles
from .copy_numbers import CopyNumbers
from .expression import Expression
from .modalities import select_matrix
from .rows import dense

Rows = slice | NDArray[np.integer]

_PROBE_CELLS = 300
# Scaling makes most values negative, whereas a stray one is an error.
_SCALED_NEGATIVES = 0.1
_MOST_MISSING = 0.5
_NOTABLY_MISSING = 0.1


@dataclass(frozen=True)
class _Derived:
    """Values that are computed from the input as they are read, which takes `width` values a cell."""

    shape: tuple[int, int]
    compute: Callable[[Rows], NDArray[np.float32]]
    width: int

    def read(self, rows: Rows) -> NDArray[np.float32]:
        """Return a slice of rows, or rows in rising order."""
        return self.compute(rows)

    def blocks(self) -> Iterator[tuple[slice, NDArray[np.float32]]]:
        """Yield every block of rows with its place."""
        return ((rows, self.read(rows)) for rows in row_slices(self.shape[0], self.width, 2**22))


def _minor_copies(alleles: Alleles, rows: Rows) -> NDArray[np.float32]:
    first, second = alleles.read(rows)
    # Some callers write two zeros where they have no call.
    return np.where(first + second > 0, np.minimum(first, second), np.float32(np.nan))


def _second_has_more(alleles: Alleles, rows: Rows) -> NDArray[np.float32]:
    first, second = alleles.read(rows)
    return np.where(np.abs(second - first) > 0.5, second > first, np.float32(np.nan))


def _tracks(dna: AnnData, copies: CopyNumbers, layer: str | None) -> list[Copies]:
    """Return the tracks of `DnaInput`."""
    alleles = None if layer in ALLELE_LAYERS else read_alleles(dna, copies, [probe_rows(dna.n_obs, _PROBE_CELLS)])
    if alleles is None:
        return [copies]
    readers = [_minor_copies, _second_has_more] if alleles.phased else [_minor_copies]
    return [copies, *(_Derived(copies.shape, partial(read, alleles), dna.n_vars) for read in readers)]


def dna_input(dna: AnnData, copies: CopyNumbers, layer: str | None) -> DnaInput:
    """Add the alleles and the gaps to checked copy numbers."""
    bins = bins_of(copies.var)
    if n_unplaced := int(bins["chromosome"].isna().sum()):
        warnings.warn(f"{n_unplaced:,} features have no coordinates, so they do not decide the clones.", stacklevel=3)
    gaps = gap_bins(copies.read(probe_rows(dna.n_obs, _PROBE_CELLS)), bins, dna.uns.get("genome"))
    if gaps[bins["chromosome"].notna()].all():
        raise ValueError("Nearly every cell lacks a copy number in every bin. Remove the cells without calls.")
    return DnaInput(_tracks(dna, copies, layer), bins, gaps)


def _is_scaled(rna: AnnData, use_raw: bool) -> bool:
    matrix = select_matrix(rna, None, use_raw, "rna_layer")[0]
    return matrix.dtype.kind == "f" and bool(np.mean(dense(matrix[probe_rows(rna.n_obs)]) < 0) > _SCALED_NEGATIVES)


def rna_input(rna: AnnData, layer: str | None, bins: pd.DataFrame) -> RnaInput | None:
    """Check the expression and place its genes. A scaled `X` gives way to `layers["counts"]`, `.raw` or nothing."""
    use_raw = False
    if layer is None and _is_scaled(rna, use_raw=False):
        layer = "counts" if "counts" in rna.layers else None
        use_raw = layer is None
        if use_raw and (rna.raw is None or _is_scaled(rna, use_raw=True)):
            warnings.warn(
                "The expression is scaled, so the DNA is used alone. Point `rna_layer=` at counts to use the RNA.",
                stacklevel=3,
            )
            return None
    expression = Expression(rna, layer, use_raw, option="rna_layer")
    # Training reads a sample, and a bad value outside it must not pass.
    for _ in expression.blocks():
        pass
    genes = coordinates(expression.var)
    return RnaInput(expression, np.full(expression.shape[1], -1) if genes is None else gene_bins(genes, bins))


def _bin_alignment(ours: pd.DataFrame, theirs: pd.DataFrame) -> sparse.csr_array:
    """Return which of the query's bins, `ours`, stand for each bin of the reference. Both are indexed by name."""
    rows = np.arange(len(theirs))
    if any(list(bins["chromosome"].cat.categories) == ["genome"] for bins in (ours, theirs)):
        names = ours.index.astype(str)
        if not names.is_unique:
            raise ValueError("Without coordinates bins are matched by name, but the query's names repeat.")
        columns = names.get_indexer(theirs.index)
    elif np.array_equal(ours.to_numpy(object), theirs.to_numpy(object)):
        columns = rows
    else:
        # A bin takes the finer bins that lie in it, and the coarser bin in which it lies.
        hosts = gene_bins(ours, theirs)
        middles = (ours["start"] + ours["end"]).to_numpy() // 2
        inside = (theirs["start"].to_numpy()[hosts] <= middles) & (middles <= theirs["end"].to_numpy()[hosts])
        rows = np.concatenate([np.where(inside, hosts, -1), rows])
        columns = np.concatenate([np.arange(len(ours)), gene_bins(theirs, ours)])
    matched = (rows >= 0) & (columns >= 0)
    pairs = np.ones(matched.sum(), np.float32), (rows[matched], columns[matched])
    return sparse.csr_array(pairs, shape=(len(theirs), len(ours))).sign()


def aligned_tracks(query: AnnData, copies: CopyNumbers, layer: str | None, bins: pd.DataFrame) -> list[Copies]:
    """Serve the query's tracks as means over each of the reference's `bins`; NaN where the query has no bin."""
    alignment = _bin_alignment(bins_of(copies.var), bins)

    def aligned(track: Copies, rows: Rows) -> NDArray[np.float32]:
        return mean_by(alignment, track.read(rows)).T

    shape, width = (query.n_obs, len(bins)), max(alignment.shape)
    return [_Derived(shape, partial(aligned, track), width) for track in _tracks(query, copies, layer)]


def missing_share(query: Copies, windows: Windows, our_names: pd.Index, their_names: pd.Index) -> float:
    """Return the share of the reference's genome that the query lacks, and refuse a query that lacks most of it."""
    placed = np.flatnonzero(windows.of_bin >= 0)
    bin_share = (windows.length / np.bincount(windows.of_bin[placed]))[windows.of_bin[placed]]
    missing = float(bin_share @ np.isnan(query.read(probe_rows(query.shape[0]))[:, placed]).all(axis=0))
    if missing > _MOST_MISSING:
        raise ValueError(
            f"The query is missing {missing:.0%} of the reference's genome. Its bins start with "
            f"{list(our_names[:3])} and the reference's with {list(their_names[:3])}. Give both coordinates "
            "in `var`, or the same names."
        )
    logger.info("The query is missing %.1f%% of the reference's genome.", 100 * missing)
    if missing > _NOTABLY_MISSING:
        warnings.warn(f"The query is missing {missing:.0%} of the reference's genome.", stacklevel=4)
    return missing
