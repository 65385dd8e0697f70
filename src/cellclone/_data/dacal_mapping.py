"""Name the results of mapping RNA cells onto a DACAL reference as the slots of an AnnData."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._models.dacal.counts import Design, Selection
from .._models.dacal.fitted import TypeModel
from .._models.dacal.query import map_cells, transfer_labels
from .._models.runtime import resolve_device
from .._settings import logger
from .batches import batch_columns, read_batches
from .dacal_results import Slots, match_genes, obs_columns, stored_embedding
from .expression import Expression
from .fits import Fit, fit_entry
from .modalities import obs_labels

_LARGEST_MISSING_SHARE = 0.5
_MOST_LABELS = 2000


def _labels_to_transfer(fit: Fit, labels_key: str) -> pd.Categorical:
    labels = obs_labels(fit.adata, labels_key)
    if not 0 < len(labels.categories) <= _MOST_LABELS:
        raise ValueError(
            f"obs[{labels_key!r}] of the reference has {len(labels.categories):,} distinct labels, and 1 to "
            f"{_MOST_LABELS:,} can be transferred. Set `labels_key` to a column of annotations."
        )
    return labels


def mapping_slots(
    query: AnnData,
    fit: Fit,
    *,
    batch_key: str | Sequence[str] | None,
    labels_key: str | None,
    layer: str | None,
    use_raw: bool,
    device: str,
    seed: int,
) -> Slots:
    """Return what `tl.map_query` stores on the query."""
    key, model, batches = fit.key, fit.model(TypeModel), read_batches(query, batch_key)
    expression, known = Expression(query, layer, use_raw, batches=batches), stored_embedding(fit, model)
    labels = None if labels_key is None else _labels_to_transfer(fit, labels_key)
    columns = match_genes(model.genes, expression.var.index)
    shared = columns >= 0
    missing = float(np.mean(~shared[model.projection.modelled]))
    if missing > _LARGEST_MISSING_SHARE:
        raise ValueError(
            f"{missing:.0%} of the model's genes are missing from the query, and the limit is "
            f"{_LARGEST_MISSING_SHARE:.0%}. The reference has names like {list(model.genes[:3])} and the query "
            f"{list(expression.var.index[:3])}. Use the same kind of names, and do not filter the query's genes."
        )
    logger.info("%.1f%% of the model's genes are missing from the query.", 100 * missing)

    cells, design = Selection(expression, columns=columns[shared]), Design.of_batches(batches.codes.astype(np.intp))
    prediction, novel = map_cells(model, cells, shared, design, seed, resolve_device(device))

    parents = model.classifier.type_of_subtype
    obs = obs_columns(key, prediction, fit.coarse_names(parents), fit.fine_names(len(parents)))
    obs[f"{key}_novel"] = novel
    if labels is not None:
        usable = (labels.codes >= 0) & ~fit.outliers & np.isfinite(known[:, 0])
        codes = transfer_labels(known[usable], labels.codes[usable], prediction.embedding, seed)
        obs[str(labels_key)] = pd.Categorical.from_codes(codes, labels.categories)
    params = {"batch_key": batch_columns(batch_key) or None, "layer": layer, "use_raw": use_raw, "seed": seed}
    entry = fit_entry("map_query", params, missing_share=missing)
    return {"obs": obs, "obsm": {f"X_{key}": prediction.embedding}, "uns": {f"{key}_mapping": entry}}
