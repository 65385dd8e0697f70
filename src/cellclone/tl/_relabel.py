"""Rename or merge labels, with all that depends on them."""

from collections.abc import Mapping

from anndata import AnnData
from mudata import MuData

from .._data.renaming import rename_labels


def relabel(
    data: AnnData | MuData,
    mapping: Mapping[str, str],
    *,
    key: str = "dacal",
    mod: str | None = None,
    copy: bool = False,
) -> AnnData | MuData | None:
    """Give labels new names, in place. Labels that get the same name are merged.

    Colours, outlier flags and the tables in `uns` follow, and so do the RNA cells that :func:`assign_clones` tied to
    the clones, with their probabilities and clades. :func:`map_query` then gives the new names.

    Parameters
    ----------
    data
        The labelled cells. Pass the whole MuData, so that clones are renamed in every modality.
    mapping
        The new name of each label to change. The others stay as they are.
    key
        The column of `obs`, such as "dacal", "scgal" or "scgal_subclone". If the data have no "dacal", the default
        takes "scgal".
    mod
        The modality of a MuData whose labels to change; by default, the one in which they were found.
    copy
        Whether to work on a copy and return it.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets `obs[key]` and what depends on it.

    Examples
    --------
    >>> import cellclone as cc
    >>> mdata = cc.datasets.simulate_clones(n_cells=100, n_clones=3, proportions=[5, 3, 2], n_rna_cells=0)
    >>> cc.tl.relabel(mdata, {"B": "minor", "C": "minor"}, key="clone", mod="dna")
    >>> mdata["dna"].obs["clone"].value_counts().to_dict()
    {'A': 50, 'minor': 50}
    """
    if not isinstance(mapping, Mapping):
        raise TypeError(f"`mapping` must be a dictionary such as {{'0': 'T cells'}}, not a {type(mapping).__name__}.")
    data = data.copy() if copy else data
    rename_labels(data, key, mod, mapping)
    return data if copy else None
