"""Tables of the clones' copy numbers in segments and genes."""

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._genome.coordinates import coordinates
from .._genome.genes import gene_bins
from .._genome.karyotype import normal_states, sample_sex
from .._genome.profiles import differs, shared_segments
from .clones import Clones
from .gene_bins import bins_of_genes

_LEAST_AMPLIFICATION = 5
# A state counts as changed if it is this far from the ploidy, so that both 3 and 4 are neutral at 3.5.
_LEAST_CHANGE = 0.6


def _by_clone(features: pd.DataFrame, names: list[str], **values: NDArray[np.generic]) -> pd.DataFrame:
    """Make a row for each feature and clone, from arrays of clones by features."""
    table = features.iloc[np.repeat(np.arange(len(features)), len(names))].reset_index(drop=True)
    clone = pd.Categorical.from_codes(np.tile(np.arange(len(names)), len(features)), names)
    return table.assign(clone=clone, **{column: array.T.ravel() for column, array in values.items()})


def with_alleles(clones: Clones) -> NDArray[np.float32]:
    """Return the clones' states, followed by as many rows of their second haplotype if they have alleles."""
    return clones.states if clones.cn_b is None else np.vstack([clones.states, clones.cn_b])


def clones_differ(values: NDArray[np.float32], n_clones: int) -> NDArray[np.bool_]:
    """Tell in which columns of `with_alleles` the clones differ, in their total or in their haplotypes."""
    return np.any([differs(part) for part in np.split(values, len(values) // n_clones)], axis=0)


def _differing(features: pd.DataFrame, values: NDArray[np.float32], names: list[str]) -> pd.DataFrame:
    chosen = clones_differ(values, len(names))
    state, cn_b = np.split(values[:, chosen], [len(names)])
    haplotypes = {"cn_a": state - cn_b, "cn_b": cn_b} if len(cn_b) else {}
    return _by_clone(features[chosen], names, state=state, **haplotypes)


def differing_segments(clones: Clones) -> pd.DataFrame:
    """List each clone's state in the segments where clones differ."""
    return _differing(*shared_segments(with_alleles(clones), clones.bins), clones.names)


def differing_genes(clones: Clones, dna: AnnData, rna: AnnData | None) -> pd.DataFrame:
    """List each clone's state in those genes of the RNA where clones differ."""
    genes = None if rna is None or clones.copies.places is None else coordinates(rna.var)
    if rna is None or genes is None:
        genes, found = clones.bins.iloc[:0], np.empty(0, np.intp)
    else:
        found = bins_of_genes(dna, clones.copies.var, rna.var, rna.uns.get("genome"))
        genes = genes.set_axis(rna.var.get("original_name", rna.var_names))
    table = genes[found >= 0].reset_index(names="gene").astype({"gene": "category"})
    return _differing(table, with_alleles(clones)[:, found[found >= 0]], clones.names)


def gene_table(clones: Clones, genes: pd.DataFrame, normal: NDArray[np.bool_], sex: str) -> pd.DataFrame:
    """List each clone's state in each of the `genes`, and call it against the clone's ploidy."""
    if clones.copies.places is None:
        raise ValueError("Genes need bins with coordinates. Set the columns 'chromosome', 'start' and 'end' of `var`.")
    if not len(genes):
        raise ValueError(
            "There are no genes to look up: the default ones are for hg19 and hg38. If the data are on one of those, "
            "name it in uns['genome']. Otherwise give `cc.tl.clone_genes` or `cc.io.write_report` a table of genes."
        )
    called = np.flatnonzero(~np.isnan(clones.states).all(axis=0))
    found = gene_bins(genes, clones.bins.iloc[called])
    state, cn_b = np.split(np.where(found >= 0, with_alleles(clones)[:, called[found]], np.nan), [len(normal)])
    minor = np.minimum(cn_b, state - cn_b) if len(cn_b) else np.full_like(state, np.nan)
    in_normal = normal_states(genes, sample_sex(clones.states, clones.bins, sex))
    expected = np.outer(np.nan_to_num(clones.ploidies, nan=2) / 2, in_normal)
    calls = {
        "deletion": (state == 0) & (expected > 0),
        "amplification": (state >= _LEAST_AMPLIFICATION) & (state > 2 * expected),
        "loss": state <= expected - _LEAST_CHANGE,
        "gain": state >= expected + _LEAST_CHANGE,
        "loh": (minor == 0) & (in_normal == 2),
        "neutral": ~np.isnan(state),
    }
    table = _by_clone(
        genes.reset_index(names="gene"),
        clones.names,
        normal=np.broadcast_to(normal[:, None], state.shape),
        state=state,
        minor=minor,
        call=np.select(list(calls.values()), range(len(calls)), -1),
    )
    return table.assign(call=pd.Categorical.from_codes(table["call"], list(calls)))
