"""Name the results of mapping RNA cells onto a DACAL reference as the slots of an AnnData."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from numpy.typing import NDArray

from .._genome.gene_names import as_texts, gene_names, match_genes
from .._models.dacal.counts import Design, Selection
from .._models.dacal.fitted import TypeModel
from .._models.dacal.query import map_cells, screen_query
from .._models.runtime import resolve_device
from .._settings import logger
from .assays import assay_columns, open_assay
from .batches import read_batches
from .dacal_results import Slots, obs_columns, stored_embedding
from .fits import Fit, fit_entry
from .options import as_list

_FEWEST_GENES = 30


def locate_genes(fit: Fit, model: TypeModel, var: pd.DataFrame) -> NDArray[np.intp]:
    """Return the row of `var` for each of the model's genes, or -1. They also go by their names in the fitted data."""
    fitted = fit.adata.mod.get(fit.params["mod"][0], AnnData()) if isinstance(fit.adata, MuData) else fit.adata
    names, tables = [as_texts(model.genes)], [fitted.var] if fitted.raw is None else [fitted.var, fitted.raw.var]
    for namings in map(gene_names, tables):
        rows = match_genes(names[:1], namings)
        others = (pd.Series(np.append(naming.to_numpy(), "")[rows], dtype=object) for naming in namings)
        names += [other for other in others if not any(map(other.equals, names))]
    candidates = np.flatnonzero(assay_columns(var, model.projection.features.assay))
    return np.append(candidates, -1)[match_genes(names, gene_names(var.iloc[candidates]))]


def _check_shared(model: TypeModel, shared: NDArray[np.bool_], cure: str) -> None:
    modelled = shared[model.projection.modelled]
    if modelled.sum() < (needed := min(_FEWEST_GENES, len(modelled) // 2 + 1)):
        raise ValueError(
            f"{np.mean(~modelled):.0%} of the model's genes are missing from the query, which has {modelled.sum()} of "
            f"them and needs {needed}. {cure}"
        )


def mapping_slots(
    query: AnnData,
    fit: Fit,
    *,
    batch_key: str | Sequence[str] | None,
    layer: str | None,
    use_raw: bool,
    device: str,
    seed: int,
) -> Slots:
    """Return what `tl.map_query` stores on the query."""
    key, model, batches = fit.key, fit.model(TypeModel), read_batches(query, batch_key)
    expression, place = (
        open_assay(query, model.projection.features.assay, layer, use_raw, batches),
        resolve_device(device),
    )
    stored_embedding(fit, model)  # Refuses a reference whose embedding is lost, or is of another fit.
    columns = locate_genes(fit, model, expression.var)
    shared = columns >= 0
    _check_shared(
        model,
        shared,
        f"The reference has names like {list(model.genes[:3])} and the query {list(expression.var.index[:3])}. Give "
        "one of them the other kind of name in var['gene_ids'] or var['gene_symbols'].",
    )
    cells, design = Selection(expression, columns=columns[shared]), Design.of_batches(batches.codes.astype(np.intp))
    screened = screen_query(model, cells, shared, design, seed)
    _check_shared(model, screened.shared, "The others are zero in all cells of a batch. Check `layer`.")
    missing = float(np.mean(~screened.shared[model.projection.modelled]))
    logger.info("%.1f%% of the model's genes are missing from the query.", 100 * missing)
    prediction, novel = map_cells(model, screened, seed, place)

    parents = model.classifier.type_of_subtype
    obs = obs_columns(key, prediction, fit.coarse_names(parents), fit.fine_names(len(parents)))
    obs[f"{key}_novel"] = novel
    params = {"batch_key": as_list(batch_key) or None, "layer": layer, "use_raw": use_raw, "seed": seed}
    entry = fit_entry("map_query", params, missing_share=missing)
    return {"obs": obs, "obsm": {f"X_{key}": prediction.embedding}, "uns": {f"{key}_mapping": entry}}
