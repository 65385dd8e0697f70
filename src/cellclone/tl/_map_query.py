"""Place new cells in a fitted reference."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from mudata import MuData

from .._data.fits import read_fit
from .._data.modalities import modality
from .._data.results import check_writable, seed_from, store

_MODALITIES = {"dacal": "rna", "scgal": "dna"}


def _modality_with_model(reference: AnnData | MuData, key: str, mod: str | None) -> AnnData:
    if isinstance(reference, MuData) and mod is None:
        return next((adata for adata in reference.mod.values() if key in adata.uns), AnnData())
    return modality(reference, mod)


def map_query(
    query: AnnData | MuData,
    reference: AnnData | MuData,
    *,
    batch_key: str | Sequence[str] | None = None,
    labels_key: str | None = None,
    key: str = "dacal",
    mod: str | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    device: str = "auto",
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> AnnData | MuData | None:
    """Embed and label new cells with the model that :func:`dacal` or :func:`scgal` stored on a reference.

    The reference is not changed and needs no counts. Genes are matched by name, and bins by position. A query that
    lacks more than half of the model's features is refused.

    Parameters
    ----------
    query, reference
        The new cells, and the cells on which the model was fitted.
    batch_key
        The column or columns of batches in the query's `obs`; `None` makes it one batch. Copy numbers need none.
    labels_key
        A column of the reference's `obs` to transfer.
    key
        The `key_added` of the fit: `"dacal"` maps RNA cells into types, and `"scgal"` DNA cells into clones.
    mod
        The modality of a MuData; by default `"rna"` or `"dna"`, as the model requires.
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
    fitted = _modality_with_model(reference, key, mod)
    fit = read_fit(fitted, key, tuple(_MODALITIES))
    mod = mod or _MODALITIES[fit.entry["method"]]
    cells = modality(query, mod)
    check_writable(cells, copy)
    if cells is fitted and not copy:
        raise ValueError("The query is the reference itself, whose results would be replaced. Pass `copy=True`.")
    if key in cells.uns and not copy:
        raise ValueError(
            f"The query has a fitted model of its own in uns[{key!r}], whose labels would be replaced. "
            "Delete that entry, or pass `copy=True`."
        )
    options: dict[str, Any] = {"labels_key": labels_key, "layer": layer, "use_raw": use_raw, "device": device}
    if fit.method == "dacal":
        from .._data import dacal_mapping

        slots = dacal_mapping.mapping_slots(cells, fit, batch_key=batch_key, seed=seed_from(rng), **options)
    else:
        from .._data import scgal_results

        slots = scgal_results.mapping_slots(cells, fit, seed=seed_from(rng), **options)

    if labels_key is not None:
        column = labels_key
        if column in cells.obs and cells.uns.get(f"{key}_mapping", {}).get("labels_column") != column:
            column = f"{key}_{labels_key}"
            warnings.warn(
                f"The query's own obs[{labels_key!r}] is kept. The labels are in obs[{column!r}].", stacklevel=2
            )
            slots["obs"][column] = slots["obs"].pop(labels_key)
        slots["uns"][f"{key}_mapping"]["labels_column"] = column
    if copy:
        query = query.copy()
        modality(query, mod).uns.pop(key, None)  # It would describe labels that are no longer there.
    store(query, mod, **slots)
    return query if copy else None
