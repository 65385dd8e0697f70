"""Cut a stored hierarchy again."""

from importlib import import_module

from anndata import AnnData
from mudata import MuData

from .._data.fits import fit_holder, read_fit
from .._data.modalities import holder
from .._data.options import check_count
from .._data.results import check_writable, store


def recut(
    data: AnnData | MuData, n_clusters: int, *, key: str = "dacal", mod: str | None = None, copy: bool = False
) -> AnnData | MuData | None:
    """Cut the hierarchy of :func:`dacal` or :func:`scgal` at another number of types or clones, with no refit.

    The labels are numbered anew by size, so names that :func:`relabel` gave are lost. The embedding does not change,
    and no counts are needed.

    Parameters
    ----------
    data
        Data that hold the fit.
    n_clusters
        The number of types or clones.
    key
        The `key_added` of the fit, such as `"dacal"` or `"scgal"`.
    mod
        The modality of a MuData. By default it is a joint fit of several, or else the first that holds the fit.
    copy
        Whether to work on a copy.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Replaces the fit's labels, their confidence and its tables.

    Examples
    --------
    >>> import cellclone as cc
    >>> adata = cc.datasets.simulate_batches(n_cells=600, n_types=4, n_genes=500)
    >>> cc.tl.dacal(adata, batch_key="batch")
    >>> cc.tl.recut(adata, 2)
    >>> list(adata.obs["dacal"].cat.categories)
    ['0', '1']
    """
    check_count("n_clusters", 0 if n_clusters is None else n_clusters)
    mod = fit_holder(data, key, mod)
    fit = read_fit(holder(data, mod), key, ("dacal", "scgal"))
    check_writable(fit.adata, copy)
    slots = import_module(f"cellclone._data.{fit.method}_results").recut_slots(fit, n_clusters)
    data = data.copy() if copy else data
    store(data, mod, **slots)
    return data if copy else None
