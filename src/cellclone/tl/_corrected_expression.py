"""Decode batch-free expression."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from numpy.typing import NDArray
from scipy import sparse

from .._arrays.blocks import row_slices
from .._arrays.normalise import log_normalise
from .._data.assays import fitted_assays
from .._data.binned import check_memory
from .._data.expression import Expression
from .._data.fits import fit_holder, read_fit
from .._data.modalities import holder, modality, shown_names
from .._data.options import as_list, check_key
from .._data.results import scale_record, store
from .._genome.gene_names import as_texts, match_genes


def _measured(expression: Expression, genes: pd.Index, wanted: NDArray[np.bool_], depth: float) -> sparse.csr_array:
    """Return the log-normalised counts of the `wanted` genes, as sparse as they were, and zeros for the others."""
    sources = match_genes([as_texts(genes)], [as_texts(expression.var.index)])
    targets = np.flatnonzero(wanted & (sources >= 0))
    places = sources[targets].astype(np.int32), targets.astype(np.int32)
    choosing = sparse.csr_array((np.ones(len(targets), np.float32), places), (expression.shape[1], len(wanted)))
    return sparse.vstack([log_normalise(block, depth) @ choosing for _, block in expression.blocks()], format="csr")


def corrected_expression(
    data: AnnData | MuData,
    *,
    genes: str | Sequence[str] | None = None,
    gene_symbols: str | None = None,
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
        The genes to decode, if the layer is to hold no others. The default is all the modelled ones.
    gene_symbols
        A column of `var` whose names may be given in `genes`.
    key
        The `key_added` of that run.
    key_added
        The name of the layer; by default `f"{key}_corrected"`.
    device, copy
        Where to compute, and whether to work on a copy.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets `layers["dacal_corrected"]`, and `var["dacal_corrected"]`, which
    marks the decoded genes. By default, the genes that were not modelled keep their measured values, log-normalised to
    the same depth. :func:`~cellclone.pl.embedding` shows any gene that was not decoded as it was measured.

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
    fit = read_fit(holder(data, fit_holder(data, key, mod)), key, ("dacal",))

    from .._data.dacal_mapping import locate_genes
    from .._data.dacal_results import stored_embedding
    from .._models.dacal.fitted import TypeModel
    from .._models.runtime import resolve_device

    place, model = resolve_device(device), fit.model(TypeModel)
    embedding, decoded = stored_embedding(fit, model), model.genes[model.projection.modelled]
    if model.projection.features.assay == "atac":
        raise ValueError(f"A fit of peaks has no corrected values. Use obsm['X_{key}'], or fit RNA with them.")
    if fit.adata is not adata:
        embedding = embedding[fit.adata.obs_names.get_indexer(adata.obs_names)]
    located, outputs = locate_genes(fit, model, adata.var)[model.projection.modelled], np.full(adata.n_vars, -1)
    outputs[located[located >= 0]] = np.flatnonzero(located >= 0)
    chosen, symbols = outputs >= 0, shown_names(adata.var, gene_symbols)
    if genes is not None:
        wanted = as_list(genes)
        if absent := sorted(set(wanted) - {*adata.var_names[chosen], *symbols[chosen]}, key=str):
            raise KeyError(
                f"The model does not cover the genes {absent[:20]}. Check their names and `gene_symbols`, or run "
                "`cc.tl.dacal` with a `mask_var` that includes them."
            )
        chosen &= adata.var_names.isin(wanted) | symbols.isin(wanted)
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
    if genes is None and not chosen.all():
        try:
            source, depth = fitted_assays(data, fit, mod, None, False)[0].source, model.projection.features.depth
            layer = layer + sparse.csr_matrix(_measured(source, adata.var_names, ~chosen, depth))
        except (ValueError, KeyError) as error:
            left = f"The genes that var[{key_added!r}] does not mark are left empty, since their counts cannot be read"
            warnings.warn(f"{left}. {error}", stacklevel=2)

    data = data.copy() if copy else data
    store(data, mod, layers={key_added: layer}, var={key_added: chosen}, uns=scale_record(adata, key_added, "log1p"))
    return data if copy else None
