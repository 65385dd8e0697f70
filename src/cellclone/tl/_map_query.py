"""Place new cells in a fitted reference."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from mudata import MuData

from .._data.fits import Fit, fit_holder, read_fit
from .._data.modalities import holder, modality
from .._data.ownership import foreign_fields
from .._data.results import check_writable, seed_from, store
from .._data.transferred_labels import teaching_labels, transferred_labels

_MODALITIES = {"dacal": "rna", "scgal": "dna"}


def _query_modality(query: AnnData | MuData, fit: Fit, fitted_mod: str | None) -> str:
    """Name the query's modality: that of the fit, or the first of a joint fit, or else the method's usual one."""
    named = fit.params["mod"][0] if isinstance(fit.adata, MuData) else fitted_mod
    return str(named) if named in getattr(query, "mod", ()) else _MODALITIES[fit.entry["method"]]


def _labels_column(query: AnnData, key: str, labels_key: str) -> str:
    """Name the column of transferred labels, so that it replaces nothing of the query's own."""
    is_taken = labels_key in query.obs and query.uns.get(f"{key}_mapping", {}).get("labels_column") != labels_key
    if not is_taken and not foreign_fields(query, obs=[f"{labels_key}_probability"]):
        return labels_key
    own, column = labels_key if is_taken else f"{labels_key}_probability", f"{key}_{labels_key}"
    warnings.warn(f"The query's own obs[{own!r}] is kept. The labels are in obs[{column!r}].", stacklevel=3)
    return column


def map_query(
    query: AnnData | MuData,
    reference: AnnData | MuData,
    *,
    batch_key: str | Sequence[str] | None = None,
    labels_key: str | None = None,
    unlabelled: str | Sequence[str] | None = None,
    key: str = "dacal",
    mod: str | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    device: str = "auto",
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> AnnData | MuData | None:
    """Embed and label new cells with the model that :func:`dacal` or :func:`scgal` stored on a reference.

    The reference is not changed and needs no counts. Genes are matched by id or symbol, and bins by position. The
    query may be a whole sample, one sorted type or a few cells. It may be a panel that has 30 of the model's genes, and
    it may be padded with zeros. Copy numbers must cover half of the reference's genome.

    Parameters
    ----------
    query, reference
        The new cells, and the cells on which the model was fitted.
    batch_key
        The column or columns of batches in the query's `obs`; `None` makes it one batch. Copy numbers need none.
    labels_key
        A column of the reference's `obs` to transfer. The reference's outliers teach nothing.
    unlabelled
        Values of that column, such as "Unknown", that stand for a missing label.
    key
        The `key_added` of the fit: `"dacal"` maps RNA cells into types, and `"scgal"` DNA cells into clones.
    mod
        The modality of a MuData; by default the one that was fitted, or the RNA of a joint fit.
    layer, use_raw
        Read this layer of the query, or its `.raw`, instead of `X`.
    device, rng, copy
        Where to compute, the seed or generator, and whether to work on a copy of the query.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets on the query the `obsm` and `obs` keys of the method, and:

    `obs[f"{key}_novel"]`
        Whether the cell is of a type or clone that the reference lacks. Its labels are then only the nearest ones.
    `obs[labels_key]`
        The transferred labels. If the query has such a column of its own, they go to `obs[f"{key}_{labels_key}"]`.
    `obs[f"{labels_key}_probability"]`
        The probability that the transferred label is right. It is 0 for novel cells and outliers.
    `uns[f"{key}_mapping"]`
        `"missing_share"`, the share of the model's features that the query lacks, and `"labels_column"`.

    Examples
    --------
    >>> import cellclone as cc
    >>> cells = cc.datasets.simulate_batches(n_cells=900, n_types=3, n_genes=500, n_specific_types=0)
    >>> new = cells.obs["batch"] == "batch_2"
    >>> reference, query = cells[~new].copy(), cells[new].copy()
    >>> truth = query.obs.pop("cell_type")
    >>> cc.tl.dacal(reference, batch_key="batch")
    >>> cc.tl.map_query(query, reference, labels_key="cell_type")
    >>> bool((query.obs["cell_type"] == truth).mean() > 0.98)
    True
    """
    fitted_mod = fit_holder(reference, key, mod)
    fitted = holder(reference, fitted_mod)
    fit = read_fit(fitted, key, tuple(_MODALITIES))
    mod = mod or _query_modality(query, fit, fitted_mod)
    cells = modality(query, mod)
    check_writable(cells, copy)
    if cells is fitted and not copy:
        raise ValueError("The query is the reference itself, whose results would be replaced. Pass `copy=True`.")
    if key in cells.uns and not copy:
        raise ValueError(
            f"The query has a fitted model of its own in uns[{key!r}], whose labels would be replaced. "
            "Delete that entry, or pass `copy=True`."
        )
    if labels_key is None and unlabelled is not None:
        raise ValueError("`unlabelled` names values of a column to transfer. Set `labels_key` too.")
    labels = None if labels_key is None else teaching_labels(fit, labels_key, unlabelled)
    options: dict[str, Any] = {"layer": layer, "use_raw": use_raw, "device": device, "seed": seed_from(rng)}
    if fit.method == "dacal":
        from .._data import dacal_mapping

        slots = dacal_mapping.mapping_slots(cells, fit, batch_key=batch_key, **options)
    else:
        from .._data import scgal_results

        slots = scgal_results.mapping_slots(cells, fit, **options)

    if labels is not None:
        column = _labels_column(cells, key, str(labels_key))
        transferred, probability = transferred_labels(fit, labels, slots, options["seed"])
        slots["obs"] |= {column: transferred, f"{column}_probability": probability}
        slots["uns"][f"{key}_mapping"]["labels_column"] = column
    if copy:
        query = query.copy()
        modality(query, mod).uns.pop(key, None)  # It would describe labels that are no longer there.
    store(query, mod, **slots)
    return query if copy else None
