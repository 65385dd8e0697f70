"""Find the genes that differ between clones, and say whether dosage explains them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from mudata import MuData

from .._data.batches import read_batches
from .._data.dosage_results import assigned_probabilities, cells_of_clones, given_memberships
from .._data.doses import read_doses
from .._data.expression import Expression
from .._data.fits import fit_behind
from .._data.labels import check_current
from .._data.modalities import modality
from .._data.options import check_number
from .._data.results import seed_from
from .._genome.coordinates import coordinates
from .._models.dosage.differences import Fold, compare_clones, held_out_folds


def clone_expression(
    mdata: MuData,
    clone_key: str = "scgal",
    *,
    rna_key: str | None = None,
    batch_key: str | Sequence[str] | None = None,
    fdr: float = 0.05,
    dna_mod: str = "dna",
    rna_mod: str = "rna",
    dna_layer: str | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    rng: int | np.random.Generator | None = 0,
) -> pd.DataFrame:
    """Test each gene for differences between the clones, and for differences beyond what its copy number explains.

    Labels from `assign_clones` were read from the same expression, so testing them would find genes that merely
    helped to make them. The cells are therefore assigned five times, each without a fifth of the genes, and every
    gene is tested on the assignment that did not read it. Labels that were edited since, or that are from any other
    source, are taken as they are. Normal and novel cells are left out.

    Parameters
    ----------
    mdata
        Copy numbers and expression, with the clones of the DNA and of the RNA cells.
    clone_key, rna_key
        The columns of the DNA's and of the RNA's `obs` with the clones; `rna_key` is `clone_key` by default.
    batch_key
        The RNA's batches; clones are compared within them. By default those that `assign_clones` was given.
    fdr
        The false discovery rate at which `kind` is called.
    dna_mod, rna_mod, dna_layer, layer, use_raw
        The modalities and their matrices. The matrices and the genes are by default those that `assign_clones` read.
    rng
        The seed or generator.

    Returns
    -------
    A row for each gene that has counts in at least 10 cells and 1% of the cells, by rising p-value; `mdata` is not
    changed. The columns are:

    - `kind`: "none" if the gene does not differ, "dosage" if it rises with its copy number and that explains the
      difference, "other" if not, and "unplaced" for a gene that differs and has no copy number;
    - `p_value` and `q_value` for any difference, and `p_beyond_dosage`. The Benjamini-Hochberg correction is made
      apart for the genes whose copy number differs and for the rest;
    - `highest` and `lowest`, the clones, with the `log2_fold_change` and the `log2_dose_change` between them;
    - `response`, the slope of expression on dose (1 is in proportion), and the share of the difference `explained`;
    - `chromosome`, `start` and `end`.

    Examples
    --------
    >>> import cellclone as cc
    >>> mdata = cc.datasets.simulate_clones(n_cells=60, n_clones=2, n_rna_cells=300, n_genes=1000, n_branch_events=8)
    >>> cc.tl.assign_clones(mdata, "clone", key_added="assigned")
    >>> genes = cc.tl.clone_expression(mdata, "clone", rna_key="assigned")
    >>> followers = genes.index[genes["kind"] == "dosage"]
    >>> bool(mdata["rna"].var.loc[followers, "follows_dosage"].mean() > 0.9)
    True
    """
    if not isinstance(mdata, MuData):
        raise TypeError(f"Expected a MuData, but got a {type(mdata).__name__}. Build one with `cc.pp.combine`.")
    check_number("fdr", fdr)
    if fdr >= 1:
        raise ValueError(f"`fdr` must lie between 0 and 1, as in 0.05, not {fdr!r}.")
    dna, rna = modality(mdata, dna_mod, "dna_mod"), modality(mdata, rna_mod, "rna_mod")
    key = clone_key if rna_key is None else rna_key
    earlier = fit_behind(rna, key)
    check_current(mdata, earlier)
    expression = Expression(rna, *earlier.matrix(layer, use_raw))
    batches = read_batches(rna, earlier.batch_keys if batch_key is None else batch_key)
    dna_layer, sex = dna_layer or earlier.params.get("dna_layer"), earlier.params.get("sex", "auto")
    mask = earlier.features(expression.var)
    doses = read_doses(dna, clone_key, dna_layer, sex, expression.var, rna.uns.get("genome"), mask)
    if len(doses.clones.names) < 2:
        raise ValueError(f"obs[{clone_key!r}] has a single clone, so there is nothing to compare. Try the subclones.")
    if assigned_probabilities(rna, key) is None:
        memberships = given_memberships(rna, key, doses.clones.names)
        folds = [Fold(np.ones(expression.shape[1], bool), memberships, np.empty((rna.n_obs, 0)))]
    else:
        folds = held_out_folds(expression, batches.codes, doses.in_genes, cells_of_clones(rna, key), seed_from(rng))
    if mask is not None:
        folds = [fold._replace(genes=fold.genes & mask) for fold in folds]

    table = compare_clones(expression, batches.codes, doses.in_genes, folds, doses.clones.names, fdr)
    places = coordinates(expression.var)
    assert places is not None
    places = places.reset_index(drop=True).dropna(subset="chromosome").astype({"start": "Int64", "end": "Int64"})
    return table.join(places).set_axis(expression.var.index[table.index])
