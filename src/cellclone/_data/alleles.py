"""Read the copy numbers of the two haplotypes, whether or not a caller has phased them."""

from dataclasses import dataclass, replace

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from .._genome.profiles import consensus_states
from .copy_numbers import CopyNumbers
from .rows import row_major

ALLELE_LAYERS = ("cn_a", "cn_b")


@dataclass(frozen=True)
class Alleles:
    """The two layers. Unless they are `phased`, their order in a cell means nothing."""

    cn_a: CopyNumbers
    cn_b: CopyNumbers
    phased: bool

    def read(self, rows: slice | NDArray[np.integer]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return both haplotypes of rising rows. If they are not phased, these are the major and the minor allele."""
        first, second = (np.where(block >= 0, block, np.nan) for block in (self.cn_a.read(rows), self.cn_b.read(rows)))
        return (first, second) if self.phased else (np.maximum(first, second), np.minimum(first, second))

    def consensus_b(self, rows: NDArray[np.intp], total: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return how many of a clone's `total` copies are the second haplotype's, from its cells."""
        first, second = self.read(rows)
        one_clone = np.zeros(len(rows), np.intp)
        minor = np.minimum(consensus_states(np.minimum(first, second), one_clone, 1)[0], total // 2)
        return np.where(np.nansum(np.sign(second - first), axis=0) > 0, total - minor, minor)


def read_alleles(adata: AnnData, copies: CopyNumbers, clones: list[NDArray[np.intp]]) -> Alleles | None:
    """Return the haplotypes in the bins of `copies`, if the data have them.

    They count as phased if two cells of one of the `clones` mostly agree on which haplotype has more copies.
    """
    if any(name not in adata.layers for name in ALLELE_LAYERS) or copies.source.shape != adata.shape:
        return None
    cn_a, cn_b = (replace(copies, source=row_major(adata.layers[name]), logged=False) for name in ALLELE_LAYERS)
    agreement = n_pairs = 0.0
    for rows in clones:
        signs = np.nan_to_num(np.sign(cn_a.read(rows) - cn_b.read(rows)))
        n_cells = np.abs(signs).sum(axis=0)
        agreement += (signs.sum(axis=0) ** 2 - n_cells).sum()
        n_pairs += (n_cells**2 - n_cells).sum()
    return Alleles(cn_a, cn_b, phased=bool(agreement >= n_pairs / 2))
