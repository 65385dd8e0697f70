"""Find the genes that differ between clones, and say whether dosage explains them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from numpy.typing import NDArray
from scipy import sparse, stats

from .._data.batches import read_batches
from .._data.dosage_results import assigned_probabilities, cells_of_clones
from .._data.doses import Doses, read_doses
from .._data.expression import Expression
from .._data.fits import fit_behind
from .._data.labels import check_current, read_labels
from .._data.modalities import modality
from .._data.options import check_number
from .._data.results import seed_from
from .._genome.coordinates import coordinates
from .._models.dosage.differences import cell_sizes, compare_clones, relative_doses, within_clones
from .._models.dosage.model import fit, predict
from .._models.dosage.stage import Covariates
from .._settings import progress

_FOLDS = 5
_LEAST_DETECTED, _LEAST_DETECTED_SHARE = 10, 0.01
# With many cells even a slight departure from dosage is significant.
_MOSTLY_EXPLAINED = 0.8
_KINDS = ["none", "dosage", "other", "unplaced"]

Fold = tuple[NDArray[np.bool_], NDArray[np.floating], NDArray[np.floating]]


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
    helped to make them. The cells are therefore assigned again five times, each without a fifth of the genes, and
    every gene is tested on the assignment that did not see it. Labels from any other source are taken as they are.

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
        The modalities and their matrices. The matrices are by default those that `assign_clones` read.
    rng
        The seed or generator.

    Returns
    -------
    A row for each gene that has counts in at least 10 cells and 1% of the cells, by rising p-value; `mdata` is not
    changed. The columns are:

    - `kind`: "none" if the gene does not differ, "dosage" if copy number explains the difference, "other" if it does
      not, and "unplaced" for a gene that differs and has no copy number;
    - `p_value` and `q_value` (Benjamini-Hochberg) for any difference, and `p_beyond_dosage`;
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
        memberships = _given_memberships(rna, key, doses.clones.names)
        usable = memberships.sum(axis=1) > 0
        folds: Iterator[Fold] = iter([(np.ones(expression.shape[1], bool), memberships, np.empty((rna.n_obs, 0)))])
    else:
        usable = cells_of_clones(rna, key)
        folds = _held_out_folds(doses, expression, batches, np.random.default_rng(seed_from(rng)))

    gene_doses = np.ones((len(doses.clones.names), expression.shape[1]))
    gene_doses[:, doses.genes] = relative_doses(doses.copies[0, :-1])
    tables = []
    for in_fold, memberships, features in folds:
        genes, cells = np.flatnonzero(in_fold if mask is None else in_fold & mask), np.flatnonzero(usable)
        counts = sparse.vstack([block[usable[rows]][:, genes] for rows, block in expression.blocks()], format="csr")
        # Sizes from the other genes would share their noise with the assignment, and pass it on to every gene.
        sizes = cell_sizes(counts, np.where(np.isin(genes, doses.genes), gene_doses[:, genes], np.nan))
        cells, counts, sizes = cells[sizes > 0], counts[sizes > 0].tocsc(), sizes[sizes > 0]
        tested = np.diff(counts.indptr) >= max(_LEAST_DETECTED, _LEAST_DETECTED_SHARE * len(cells))
        if not tested.any():
            continue
        known = Covariates.fit(sizes, len(batches.categories)).of(sizes, batches.codes[cells])
        covariates = np.hstack([known, within_clones(features[cells], memberships[cells])])
        genes = genes[tested]
        table, levels = compare_clones(counts[:, tested], sizes, memberships[cells], covariates, gene_doses[:, genes])
        tables.append(table.assign(**_extremes(levels, gene_doses[:, genes], doses.clones.names)).set_axis(genes))
    if not tables:
        raise ValueError(f"No gene has counts in {_LEAST_DETECTED} cells of the clones. More RNA cells are needed.")
    return _report(pd.concat(tables), expression.var, doses.genes, fdr)


def _given_memberships(rna: AnnData, key: str, names: list[str]) -> NDArray[np.floating]:
    labels = read_labels(rna, None, key, "cc.tl.assign_clones")
    if len(shared := labels.categories.intersection(names)) < 2:
        raise ValueError(
            f"The RNA's labels {list(labels.categories[:10])} have {len(shared)} of the DNA's clones {names[:10]}, and "
            "two are needed. Give the clones the same names in both."
        )
    return (labels.set_categories(names).codes[:, None] == np.arange(len(names))).astype(np.float64)


def _held_out_folds(
    doses: Doses, expression: Expression, batches: pd.Categorical, rng: np.random.Generator
) -> Iterator[Fold]:
    """Yield each fold's genes, with the cells' clone probabilities and programmes as the other genes give them."""
    fold_of = np.arange(expression.shape[1]) % _FOLDS
    fold_of[doses.genes] = np.arange(len(doses.genes)) % _FOLDS
    for fold in progress(range(_FOLDS), "Assigning without each fold of genes"):
        chosen = fold_of[doses.genes] != fold
        assigner = fit(expression, batches.codes, doses.genes[chosen], doses.copies[..., chosen], doses.ploidies, rng)
        result = predict(assigner, expression, batches.codes, doses.genes[chosen])
        yield fold_of == fold, result.proba, result.features


def _extremes(levels: NDArray[np.floating], doses: NDArray[np.floating], names: list[str]) -> dict[str, Any]:
    genes, known = np.arange(levels.shape[1]), ~np.isnan(levels).all(axis=0)
    high, low = np.nan_to_num(levels, nan=-np.inf).argmax(axis=0), np.nan_to_num(levels, nan=np.inf).argmin(axis=0)
    return {
        "highest": pd.Categorical.from_codes(np.where(known, high, -1), names),
        "lowest": pd.Categorical.from_codes(np.where(known, low, -1), names),
        "log2_fold_change": np.log2(levels[high, genes] / levels[low, genes]),
        "log2_dose_change": np.where(known, np.log2(doses[high, genes] / doses[low, genes]), np.nan),
    }


def _report(table: pd.DataFrame, var: pd.DataFrame, placed: NDArray[np.intp], fdr: float) -> pd.DataFrame:
    """Correct for the number of tests, and call each gene's kind."""
    if table["p_value"].isna().all():
        raise ValueError(
            "No two clones can be compared: expression cannot tell them apart, they have too few RNA cells, or each "
            "batch holds one clone. Check what `cc.tl.assign_clones` assigned, or use coarser clones or batches."
        )
    table = table.fillna({"p_value": 1.0, "p_beyond_dosage": 1.0})
    table.insert(1, "q_value", stats.false_discovery_control(table["p_value"]))
    unplaced, differs = ~table.index.isin(placed), table["q_value"].to_numpy() < fdr
    table.loc[unplaced, ["p_beyond_dosage", "explained", "log2_dose_change"]] = np.nan
    beyond = differs & ~unplaced
    beyond[beyond] = stats.false_discovery_control(table["p_beyond_dosage"][beyond]) < fdr
    beyond &= table["explained"].to_numpy() < _MOSTLY_EXPLAINED
    kinds = np.select([~differs, unplaced, beyond], ["none", "unplaced", "other"], "dosage")
    table.insert(0, "kind", pd.Categorical(kinds, _KINDS))
    places = coordinates(var)
    assert places is not None
    table = table.join(
        places.reset_index(drop=True).where(places["chromosome"].notna().to_numpy()[:, None].repeat(3, 1))
    )
    table = table.astype({"start": "Int64", "end": "Int64"}).sort_index().sort_values("p_value", kind="stable")
    return table.set_axis(var.index[table.index])
