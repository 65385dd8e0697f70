"""The clones of an AnnData as its labels and cells stand now, so that nothing stored goes stale."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from numpy.typing import NDArray

from .._arrays.sampling import probe_rows
from .._genome.cytobands import genome_build
from .._genome.karyotype import bin_lengths, gap_bins, ploidy
from .._genome.profiles import bins_of, consensus_states
from .alleles import ALLELE_LAYERS, Alleles, read_alleles
from .copy_numbers import CopyNumbers, read_copy_numbers
from .fits import fit_behind
from .inferred import inferred_copies
from .labels import read_labels
from .modalities import modalities, modality, select_matrix

_SAMPLE_CELLS = 300


@dataclass(frozen=True)
class Clones:
    """Consensus profiles of labelled cells.

    Attributes
    ----------
    labels
        Each cell's clone; missing for outliers and unlabelled cells.
    states
        Whole copy numbers, clones by bins, in the order of `names` and `bins`; NaN where a clone has no value.
    bins, gaps
        The `chromosome`, `start` and `end` of the bins, in the order of `var`, and which of them no read maps to.
    copies, alleles
        The cells' copy numbers in those bins, and those of their haplotypes.
    cn_b
        How many of the `states` are copies of the second haplotype.
    genome
        The name that the data give their build.
    relative
        Whether the copy numbers come from expression, which shows no ploidy: 2 is then a cell's typical level.
    """

    labels: pd.Categorical
    states: NDArray[np.float32]
    bins: pd.DataFrame
    gaps: NDArray[np.bool_]
    copies: CopyNumbers
    alleles: Alleles | None = None
    cn_b: NDArray[np.float32] | None = None
    genome: str | None = None
    relative: bool = False

    @property
    def names(self) -> list[str]:
        """The clones' names."""
        return list(self.labels.categories)

    @property
    def sizes(self) -> NDArray[np.intp]:
        """The number of cells in each clone."""
        return np.bincount(self.labels.codes[self.labels.codes >= 0], minlength=len(self.states))

    @property
    def ploidies(self) -> NDArray[np.float64]:
        """The clones' mean copy numbers; NaN if these are relative."""
        return np.full(len(self.states), np.nan) if self.relative else ploidy(self.states, bin_lengths(self.bins))

    @property
    def haplotypes(self) -> dict[str, NDArray[np.float32]]:
        """The states of both haplotypes by the names of their layers, if there are alleles."""
        return {} if self.cn_b is None else {"cn_a": self.states - self.cn_b, "cn_b": self.cn_b}

    @property
    def build(self) -> str | None:
        """The genome build, if it is a known one."""
        return genome_build(self.bins, self.genome)

    def record(self, key: str) -> dict[str, object]:
        """Return the `uns` fields that say what a summary of the clones in `obs[key]` is made from."""
        return {"clone_key": key, "relative": self.relative} | ({} if self.genome is None else {"genome": self.genome})


def sample_cells(labels: pd.Categorical) -> list[NDArray[np.intp]]:
    """Return the rows of enough of each label's cells to tell what most of them have."""
    members = (np.flatnonzero(labels.codes == code) for code in range(len(labels.categories)))
    return [rows[probe_rows(len(rows), _SAMPLE_CELLS)] for rows in members]


def locate_clones(data: AnnData | MuData, key: str, mod: str, option: str = "dna_mod") -> tuple[AnnData, str, str]:
    """Return the AnnData, the modality and the column of the clones that a call means.

    Where `mod` lacks the column, it may be a result of `tl.infer_clones`, which also stands in for the default.
    """
    parts = modalities(data, mod)
    if mod not in parts or key not in parts[mod].obs:
        column = "rna_clone" if key == "scgal" else key
        for name, adata in parts.items():
            if column in adata.obs and fit_behind(adata, column).method == "infer_clones":
                return adata, name, column
    return modality(data, mod, option), mod, key


def normal_clones(adata: AnnData, key: str, labels: pd.Categorical) -> NDArray[np.bool_]:
    """Tell which labels are of normal cells: those named "normal", and those whose cells the fit calls normal."""
    normal = np.array([str(name).lower() == "normal" for name in labels.categories], bool)
    fitted = fit_behind(adata, key).key
    columns = (f"{fitted}_{suffix}" for suffix in ("normal", "malignant", "p_normal"))
    if (column := next((name for name in columns if name in adata.obs), None)) is None:
        return normal
    # Joining data with and without a flag turns it into text.
    values = adata.obs[column].astype(object).map(lambda value: {"True": 1, "False": 0}.get(value, value))
    shares = pd.to_numeric(values, errors="coerce").astype(float).groupby(labels, observed=False).mean().to_numpy()
    return normal | (shares < 0.5 if column.endswith("malignant") else shares > 0.5)


def fitted_copy_numbers(adata: AnnData, key: str, layer: str | None = None, option: str = "layer") -> CopyNumbers:
    """Return the matrix and the bins that the clones in `obs[key]` were fitted on, unless a `layer` is given."""
    fit = fit_behind(adata, key)
    layer, use_raw = fit.matrix(layer, option=option)
    var = select_matrix(adata, layer, use_raw, option)[1]
    return read_copy_numbers(adata, layer, use_raw, fit.features(var), option)


def _consensus(copies: CopyNumbers, labels: pd.Categorical) -> NDArray[np.float32]:
    # Reading would turn a compact integer matrix into four times as many bytes.
    if isinstance(copies.source, np.ndarray) and not copies.logged and copies.columns is None:
        return consensus_states(copies.source, labels.codes, len(labels.categories))
    rows = np.flatnonzero(labels.codes >= 0)
    return consensus_states(copies.read(rows), labels.codes[rows], len(labels.categories))


def summarise_clones(adata: AnnData, copies: CopyNumbers, labels: pd.Categorical, is_total: bool = True) -> Clones:
    """Compute the consensus of each label. Unless `copies` are the total, they have neither alleles nor gaps."""
    bins, genome, states = bins_of(copies.var), adata.uns.get("genome"), _consensus(copies, labels)
    if not is_total:
        return Clones(labels, states, bins, np.zeros(len(bins), bool), copies, genome=genome)
    gaps = gap_bins(copies.read(probe_rows(copies.shape[0], _SAMPLE_CELLS)), bins, genome)
    states[:, gaps] = np.nan
    samples, cn_b = sample_cells(labels), None
    if alleles := read_alleles(adata, copies, samples):
        cn_b = np.stack([alleles.consensus_b(rows, total) for rows, total in zip(samples, states, strict=True)])
    return Clones(labels, states, bins, gaps, copies, alleles, cn_b, genome)


def current_clones(adata: AnnData, key: str, layer: str | None = None, option: str = "layer") -> Clones:
    """Compute the consensus of each label in `obs[key]`, leaving out outliers and cells without a label."""
    labels = read_labels(adata, None, key, "cc.tl.scgal")
    if layer is None and (inferred := inferred_copies(adata, key)) is not None:
        bins, genome = inferred.windows, adata.uns.get("genome")
        copies, gaps = CopyNumbers(inferred.cells(), bins), np.zeros(len(bins), bool)
        return Clones(labels, inferred.states(labels), bins, gaps, copies, genome=genome, relative=True)
    copies = fitted_copy_numbers(adata, key, layer, option)
    return summarise_clones(adata, copies, labels, is_total=layer not in ALLELE_LAYERS)
