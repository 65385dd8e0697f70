"""Decode batch-free expression."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from .._arrays.blocks import row_slices
from .._data.binned import check_memory
from .._data.fits import read_fit
from .._data.modalities import modality
from .._data.options import check_key
from .._data.results import scale_record, store


def corrected_expression(
    data: AnnData | MuData,
    *,
    genes: str | Sequence[str] | None = None,
    key: str = "dacal",
    mod: str = "rna",
    key_added: str | None = None,
    device: str = "auto",
    copy: bool = False,
) -> AnnData | MuData | None:
    """Write the expression that the decoder expects of each cell, free of batch effects and counting noise.

    The values are log-normalised. They suit plots; being smooth, they would overstate any test of differences.

    Parameters
    ----------
    data, mod
        Cells on which :func:`dacal` has run, and their modality if `data` is a MuData.
    genes
        The genes to decode. The default is all the modelled ones.
    key
        The `key_added` of that run.
    key_added
        The name of the layer; by default `f"{key}_corrected"`.
    device, copy
        Where to compute, and whether to work on a copy.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets `layers["dacal_corrected"]`, which is 0 for the other genes, and
    `var["dacal_corrected"]`, which marks the decoded ones.

    Examples
    --------
    >>> import cellclone as cc
    >>> adata = cc.datasets.simulate_batches(n_cells=300, n_types=3, n_genes=200)
    >>> cc.tl.dacal(adata, batch_key="batch")
    >>> cc.tl.corrected_expression(adata, genes=["gene_3", "gene_7"])
    >>> adata.layers["dacal_corrected"].nnz
    600
    """
    check_key(key_added := key_added or f"{key}_corrected")
    adata = modality(data, mod)
    fit = read_fit(adata, key, ("dacal",))

    from .._data.dacal_results import match_genes, stored_embedding
    from .._models.dacal.fitted import TypeModel
    from .._models.runtime import resolve_device

    place, model = resolve_device(device), fit.model(TypeModel)
    embedding, decoded = stored_embedding(fit, model), model.genes[model.projection.modelled]
    outputs = match_genes(adata.var_names, model.genes)
    outputs = np.append(np.where(model.projection.modelled, model.projection.modelled.cumsum() - 1, -1), -1)[outputs]
    chosen = outputs >= 0
    if genes is not None:
        wanted = [genes] if isinstance(genes, str) else list(genes)
        if absent := sorted(set(wanted) - set(adata.var_names[chosen]), key=str):
            raise KeyError(
                f"The model does not cover the genes {absent[:20]}. Check their names, or run `cc.tl.dacal` with "
                "a `mask_var` that includes them."
            )
        chosen &= adata.var_names.isin(wanted)
    if not (columns := np.flatnonzero(chosen)).size:
        raise ValueError("None of the genes to decode is both in `var_names` and in the model. Check `genes`.")
    check_memory(adata.n_obs, len(columns), 3, "Name fewer `genes`.")

    values = np.empty((adata.n_obs, len(columns)), dtype=np.float32)
    for rows in row_slices(adata.n_obs, len(decoded)):
        values[rows] = model.decoder(embedding[rows], place)[:, outputs[columns]]
    layer = values
    if not chosen.all():
        row_starts = np.arange(adata.n_obs + 1) * len(columns)
        layer = sparse.csr_matrix(
            (values.ravel(), np.tile(columns.astype(np.int32), adata.n_obs), row_starts), adata.shape
        )

    data = data.copy() if copy else data
    store(data, mod, layers={key_added: layer}, var={key_added: chosen}, uns=scale_record(adata, key_added, "log1p"))
    return data if copy else None
