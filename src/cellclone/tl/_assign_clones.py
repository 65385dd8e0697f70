"""Tie RNA cells to the clones of DNA cells."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from mudata import MuData
from numpy.typing import ArrayLike

from .._data import assignment_slots
from .._data.batches import read_batches
from .._data.clone_trees import tree_of
from .._data.dosage_results import check_assignable
from .._data.doses import read_doses
from .._data.expression import Expression
from .._data.fits import fit_entry, user_mask
from .._data.labels import derivation
from .._data.modalities import modality, select_features
from .._data.options import as_list, check_key, check_number
from .._data.results import seed_from, store
from .._models.dosage.model import fit, predict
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

    The model learns which genes follow dosage, the clones' proportions among the RNA cells, and the latent
    factors that are not dosage. It needs RNA cells of at least two kinds (two clones, or a clone and normal cells),
    since it compares cells with each other. If it finds no sign of dosage, it warns and leaves the cells unassigned.
    Groups of cells with copy numbers that no DNA clone has are flagged as novel, and get at most a clade.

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

    - `obs[key]`, the clone; missing for doubtful and novel cells, and for normal cells unless a clone is normal;
    - `obs[f"{key}_clade"]`, the clone or else the nearest ancestor that is sure, named as in `clone_tree` ("0+2");
    - `obs[f"{key}_p_normal"]`, the probability of a normal genome;
    - `obs[f"{key}_novel"]`, whether the cell is from a clone that the DNA lacks;
    - `obsm[f"{key}_proba"]`, a data frame with the probability of each clone, given that the cell is from one;
    - `obsm[f"{key}_likelihood"]`, each clone's likelihood, relative to the largest, from which fractions are estimated;
    - `var[f"{key}_dosage"]`, the probability that a gene follows dosage at half strength or more. It is NaN for genes
      without a bin, and 0 throughout if no dosage was found;
    - `var["dna_bin"]`, the name of each gene's copy-number bin;
    - `uns[key]`, with the `params`, the clones' `proportions`, the `evidence` for dosage as a log likelihood ratio, the
      `dosage_share` of genes, the `inflation` of the noise, and the `agreement` between restarts.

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
    check_assignable(mdata, rna_mod, key, doses.clones.names)
    batches, tree, seed = read_batches(rna, batch_key).codes, tree_of(doses.clones, doses.sex), seed_from(rng)

    model = fit(expression, batches, doses.in_genes, seed)
    [found] = predict(model, expression, batches)
    if model.is_blind:
        warnings.warn(
            "Expression shows no sign of the clones' copy numbers, so tumour cells stay unassigned. The RNA cells may "
            "be too few, all of one clone or from another tumour, or the clones may differ in too few genes.",
            stacklevel=2,
        )

    obs = assignment_slots.label_columns(found, doses, tree, key, min_probability)
    var = assignment_slots.gene_columns(model, doses, key)
    if use_raw:
        var = {name: pd.Series(values, expression.var.index).reindex(rna.var_names) for name, values in var.items()}
    tables = {f"{key}_proba": found.proba, f"{key}_likelihood": found.likelihoods}
    obsm = {name: pd.DataFrame(values, rna.obs_names, doses.clones.names) for name, values in tables.items()}
    params = {"clone_key": clone_key, "batch_key": as_list(batch_key) or None, "min_probability": min_probability}
    params |= {"sex": doses.sex, "dna_layer": dna_layer, "layer": layer, "use_raw": use_raw, "seed": seed}
    entry = fit_entry(
        "assign_clones",
        params,
        mask=user_mask(expression.var, mask_var),
        derived_from=derivation(mdata, dna_mod, clone_key),
        **assignment_slots.assignment_reports(model, found, doses),
    )
    places = dict(zip((dna_mod, rna_mod), assignment_slots.joint_places(found, doses), strict=True))

    mdata = mdata.copy() if copy else mdata
    assignment_slots.align_cells(mdata)
    store(mdata, rna_mod, obs=obs, var=var, obsm=obsm, uns={key: entry})
    store(mdata, None, obsm={f"X_{key}_joint": assignment_slots.global_rows(mdata, places)})
    counts = obs[key].notna().sum(), rna.n_obs, obs[f"{key}_novel"].sum()
    logger.info("Assigned %d of %d RNA cells; %d are from clones that the DNA lacks.", *counts)
    return mdata if copy else None
