"""Line the clones' copy numbers up with the genes of the RNA, for the dosage model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._arrays.labels import indicator
from .._arrays.sampling import probe_rows
from .._genome.coordinates import genome_order
from .._genome.karyotype import autosomes, bin_lengths, is_normal, normal_states, ploidy, sample_sex
from .._models.dosage.model import DnaClones
from .._models.dosage.scores import LEAST_COPIES
from .clones import Clones, current_clones
from .copy_numbers import CopyNumbers
from .gene_bins import bins_of_genes

_LEAST_PLOIDY = 0.1
_SCATTER_CELLS = 400


@dataclass(frozen=True)
class Doses:
    """The DNA's `clones`, with what the dosage model reads of them `in_genes`.

    `profiles` holds the clones and then the normal genome by bins, and `bins_of_genes` each gene's bin or -1.
    """

    clones: Clones
    sex: str
    profiles: NDArray[np.floating]
    bins_of_genes: NDArray[np.intp]
    in_genes: DnaClones


def _mean_copies(
    consensus: NDArray[np.floating], dna: CopyNumbers, codes: NDArray[np.integer], bins: NDArray[np.intp]
) -> NDArray[np.floating]:
    sums, counts = np.zeros((2, len(consensus), dna.shape[1]))
    for rows, block in dna.blocks():
        labelled = codes[rows] >= 0
        members = indicator(codes[rows][labelled], len(consensus))
        sums += members @ np.nan_to_num(block[labelled])
        counts += members @ np.isfinite(block[labelled])
    means = np.divide(sums[:, bins], counts[:, bins], out=consensus.astype(np.float64), where=counts[:, bins] > 0)
    # Cells called at twice their ploidy raise the mean everywhere.
    return means * ((consensus.sum(axis=1) + 1) / (means.sum(axis=1) + 1))[:, None]


def read_doses(
    dna: AnnData,
    clone_key: str,
    layer: str | None,
    sex: str,
    genes_var: pd.DataFrame,
    genes_build: object,
    mask: NDArray[np.bool_] | None = None,
) -> Doses:
    """Find the current clones' copy numbers in the genes of `genes_var` that `mask` allows."""
    clones = current_clones(dna, clone_key, layer, "dna_layer")
    copies = clones.copies
    sex = sample_sex(clones.states, clones.bins, sex)
    profiles = np.vstack([clones.states, normal_states(clones.bins, sex)])
    found = bins_of_genes(dna, copies.var, genes_var, genes_build)
    called = ~np.isnan(profiles).any(axis=0) & (clones.bins["chromosome"] != "MT").to_numpy()
    genes = np.flatnonzero((found >= 0) & called[found] & (True if mask is None else mask))
    if not len(genes):
        raise ValueError("No chosen gene has a copy number in every clone. Remove the clones that have no calls.")
    genes = genes[genome_order(clones.bins.iloc[found[genes]])]
    consensus = profiles[:, found[genes]]
    estimates = np.stack([consensus, _mean_copies(consensus, copies, clones.labels.codes, found[genes])])
    lengths, chromosomes = bin_lengths(clones.bins), clones.bins["chromosome"].cat.codes.to_numpy()[found[genes]]
    normal = is_normal(clones.states, lengths * autosomes(clones.bins))
    ploidies = np.maximum(ploidy(profiles, lengths * called), _LEAST_PLOIDY)
    rows = np.flatnonzero(~np.append(normal, True)[clones.labels.codes])
    rows = rows[probe_rows(len(rows), _SCATTER_CELLS)]
    labels, cells = clones.labels.codes[rows], np.empty((0, len(genes)), np.float32)
    if len(rows):
        cells = copies.read(rows)[:, found[genes]]
        cells = np.maximum(np.where(np.isnan(cells), consensus[labels], cells), LEAST_COPIES, dtype=np.float32)
        cells /= cells.mean(axis=1, keepdims=True)
    sizes = np.bincount(clones.labels.codes[clones.labels.codes >= 0], minlength=len(normal))
    in_genes = DnaClones(genes, chromosomes, estimates, ploidies, normal, sizes, cells, labels)
    return Doses(clones, sex, profiles, found, in_genes)
