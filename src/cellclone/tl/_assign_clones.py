"""Tie RNA cells to the clones of DNA cells."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData
from numpy.typing import ArrayLike, NDArray

from .._data.batches import batch_columns, read_batches
from .._data.dosage_results import check_assignable
from .._data.doses import read_doses
from .._data.expression import Expression
from .._data.fits import fit_entry, user_mask
from .._data.gene_bins import gene_bin_names
from .._data.labels import derivation
from .._data.modalities import modality, select_features
from .._data.options import check_key, check_number
from .._data.results import seed_from, store
from .._genome.tree import build_tree, clades
from .._models.dosage.embedding import joint_embedding
from .._models.dosage.model import Assigner, fit, predict
from .._settings import logger


def assign_clones(
    mdata: MuData,
    clone_key: str = "scgal",
    *,
    batch_key: str | Sequence[str] | None = None,
    min_probability: float = 0.9,
    sex: str = "auto",
    dna_mod: str = "dna",
    rna_mod: str = "rna",
    dna_layer: str | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: str | ArrayLike | None = None,
    key_added: str | None = None,
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> MuData | None:
    """Give each RNA cell a probability of each DNA clone, from how its expression follows the clones' copy numbers.

    The model learns which genes follow dosage, the clones' proportions among the RNA cells, and the expression
    programmes that are not dosage. It needs RNA cells of at least two kinds (two clones, or a clone and normal cells),
    since it compares cells with each other. If it finds no sign of dosage, it warns and leaves the cells unassigned.

    Parameters
    ----------
    mdata
        Copy numbers with clone labels, and expression as UMI counts, read counts, TPM or log-normalised values. Bins
        and genes need coordinates on one build; see `pp.annotate_genes`.
    clone_key
        The column of the DNA's `obs` with the clones, of which there may be 200.
    batch_key
        One or more columns of the RNA's `obs` with its batches, of which there may be 500. Each batch gets its own
        baseline and its own clone proportions.
    min_probability
        The probability that a clone or a clade needs before a cell is given its name.
    sex
        The sex of the normal genome, as in `clone_tree`.
    dna_mod, rna_mod, dna_layer
        The modalities, and the layer with the copy numbers; `None` reads `X`.
    layer, use_raw, mask_var
        The expression matrix, and the genes to use.
    key_added
        The name of the results; by default `clone_key`. Columns that another call wrote are never replaced.
    rng, copy
        The seed or generator, and whether to return a copy with the results and leave `mdata` as it is.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets `mdata.obsm[f"X_{key}_joint"]`, an embedding of DNA and RNA cells,
    and on the RNA modality (with `obs` repeated in `mdata.obs["rna:..."]`):

    - `obs[key]`, the clone; missing for doubtful cells, and for normal cells unless a clone has a normal genome;
    - `obs[f"{key}_clade"]`, the clone or else the nearest ancestor that is sure, named as in `clone_tree` ("0+2");
    - `obs[f"{key}_p_normal"]`, the probability of a normal genome;
    - `obsm[f"{key}_proba"]`, a data frame with the probability of each clone, given that the cell is from one;
    - `var[f"{key}_dosage"]`, the probability that a gene follows dosage at half strength or more. It is NaN for genes
      without a bin, and 0 throughout if no dosage was found;
    - `var["dna_bin"]`, the name of each gene's copy-number bin;
    - `uns[key]`, with the `params`, the clones' `proportions`, the `evidence` for dosage as a log likelihood ratio, the
      `dosage_share` of genes, and the `agreement` between restarts.

    Examples
    --------
    >>> import cellclone as cc
    >>> mdata = cc.datasets.simulate_clones(n_cells=60, n_clones=2, n_rna_cells=200, n_branch_events=8)
    >>> cc.tl.assign_clones(mdata, "clone", key_added="assigned")
    >>> cells = mdata["rna"].obs
    >>> bool((cells["assigned"] == cells["clone"]).mean() > 0.9)
    True
    """
    if not isinstance(mdata, MuData):
        raise TypeError(f"Expected a MuData, but got a {type(mdata).__name__}. Build one with `cc.pp.combine`.")
    key = clone_key if key_added is None else key_added
    check_key(key)
    check_number("min_probability", min_probability)
    if min_probability > 1:
        raise ValueError(f"`min_probability` must lie between 0 and 1, not {min_probability!r}.")
    dna, rna = modality(mdata, dna_mod, "dna_mod"), modality(mdata, rna_mod, "rna_mod")
    expression = Expression(rna, layer, use_raw)
    mask = select_features(expression.var, mask_var)
    doses = read_doses(dna, clone_key, dna_layer, sex, expression.var, rna.uns.get("genome"), mask)
    clones, genes, found = doses.clones, doses.genes, doses.bins_of_genes
    check_assignable(mdata, rna_mod, key, clones.names)
    batches = read_batches(rna, batch_key)
    tree = build_tree(clones.states, clones.bins, clones.names, doses.sex)
    groups = clades(tree, clones.names, doses.copies[0, :-1])

    seed = seed_from(rng)
    assigner = fit(expression, batches.codes, genes, doses.copies, doses.ploidies, np.random.default_rng(seed))
    proba, p_normal, leaning, _, empty = predict(assigner, expression, batches.codes, genes)
    if assigner.clones is None and (~assigner.flat).sum() > (assigner.screen is not None or not assigner.flat.any()):
        warnings.warn(
            "Expression shows no sign of the clones' copy numbers, so tumour cells stay unassigned. The RNA cells may "
            "be too few, all of one clone or from another tumour, or the clones may differ in too few genes.",
            stacklevel=2,
        )

    # Without a clone of their own, normal cells are the last class of `profiles`.
    outside = p_normal * (not assigner.flat.any())
    eligible = ~empty & (outside <= 0.5)
    obs = {
        key: _labels(proba, eligible & (proba.max(axis=1) >= min_probability), clones.names),
        f"{key}_clade": _clade_labels(proba, eligible, groups, min_probability),
        f"{key}_p_normal": p_normal,
    }
    stage = assigner.clones or assigner.screen
    follows = np.full(len(found), np.nan)
    follows[genes] = 0 if stage is None else stage.follows(len(genes))
    var = {f"{key}_dosage": follows, "dna_bin": gene_bin_names(doses.dna.var, found)}
    if use_raw:
        var = {name: pd.Series(values, expression.var.index).reindex(rna.var_names) for name, values in var.items()}
    params = {"clone_key": clone_key, "batch_key": batch_columns(batch_key) or None, "min_probability": min_probability}
    params |= {"sex": doses.sex, "dna_layer": dna_layer, "layer": layer, "use_raw": use_raw, "seed": seed}
    entry = fit_entry(
        "assign_clones",
        params,
        mask=user_mask(expression.var, mask_var),
        derived_from=derivation(mdata, dna_mod, clone_key),
        **_summary(assigner, proba[eligible]),
    )
    dna_blocks = (block for _, block in doses.dna.blocks())
    classes = np.column_stack([proba * (1 - outside[:, None]), outside])
    places = joint_embedding(doses.profiles, dna_blocks, clones.labels.codes, classes, leaning)

    mdata = mdata.copy() if copy else mdata
    table = pd.DataFrame(proba, rna.obs_names, clones.names)
    _align(mdata)
    store(mdata, rna_mod, obs=obs, var=var, obsm={f"{key}_proba": table}, uns={key: entry})
    joint = _global_rows(mdata, dict(zip((dna_mod, rna_mod), places, strict=True)))
    store(mdata, None, obsm={f"X_{key}_joint": joint})
    logger.info("Assigned %d of %d RNA cells, from %d genes.", obs[key].notna().sum(), rna.n_obs, len(genes))
    return mdata if copy else None


def _labels(proba: NDArray[np.floating], sure: NDArray[np.bool_], names: list[str]) -> pd.Categorical:
    return pd.Categorical.from_codes(np.where(sure, proba.argmax(axis=1), -1), names)


def _clade_labels(
    proba: NDArray[np.floating], eligible: NDArray[np.bool_], groups: dict[str, NDArray[np.bool_]], least: float
) -> pd.Categorical:
    """Name the smallest clade that holds the likeliest clone and has enough probability."""
    members = np.array(list(groups.values()))
    # Without any evidence, ten of eleven clones would still hold 90%.
    enough = proba @ members.T >= np.maximum(least, members.mean(axis=1) + 1e-6)
    sure = enough & members.T[proba.argmax(axis=1)] | members.all(axis=1)
    return _labels(sure, eligible, list(groups)).remove_unused_categories()


def _summary(assigner: Assigner, proba: NDArray[np.floating]) -> dict[str, Any]:
    stage = assigner.clones or assigner.screen
    fit = None if stage is None else stage.model.fit
    return {
        "proportions": (proba.sum(axis=0) + 1e-3) / (len(proba) + 1e-3 * proba.shape[1]),
        "has_normal_clone": assigner.flat.any(),
        "evidence": 0.0 if fit is None else fit.evidence,
        "dosage_share": 0.0 if fit is None else fit.responses.share,
        "agreement": np.nan if fit is None else fit.posterior.mean(axis=0) @ np.diag(fit.confusion),
    }


def _align(mdata: MuData) -> None:
    """Bring the MuData's own cells up to date, if a modality was filtered or renamed since it was built."""
    for mod, adata in mdata.mod.items():
        rows = np.asarray(mdata.obsmap[mod]).ravel()
        if np.count_nonzero(rows) != adata.n_obs or not mdata.obs_names[rows > 0].equals(
            adata.obs_names[rows[rows > 0] - 1]
        ):
            mdata.update()
            return


def _global_rows(mdata: MuData, places: dict[str, NDArray[np.floating]]) -> NDArray[np.float32]:
    """Order the modalities' rows as the MuData's cells. A cell in both gets their mean, and one in neither gets 0."""
    total, count = np.zeros(1), np.zeros(1)
    for mod, values in places.items():
        rows = np.asarray(mdata.obsmap[mod]).ravel()
        total, count = total + np.pad(values, ((1, 0), (0, 0)))[rows], count + (rows > 0)
    return (total / np.maximum(count, 1)[:, None]).astype(np.float32)
