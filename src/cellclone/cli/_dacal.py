"""The command `dacal`: integrate batches and find cell types."""

import warnings
from argparse import Namespace
from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique
from mudata import MuData
from numpy.typing import NDArray

from .. import tl
from .._data.modalities import modality, select_matrix
from .._models.ranks import launched
from ..io._originals import unused_name
from ..io._tenx import gene_mask
from ._inputs import add_metadata, is_saved, one_path_per_sample, open_expression
from ._messages import found
from ._outputs import as_output, check_paths, check_saving, save
from ._parser import FIT_OPTIONS, given
from ._samples import join_samples, sample_names

# Half of the smallest input's genes must be shared, unless that is more than a fit needs; and so must half of the
# largest input's, unless that is more than a small targeted panel has.
_AMPLE_GENES = 2000
_PANEL_GENES = 100


def _matrix_var(data: AnnData | MuData, options: Namespace) -> pd.DataFrame:
    return select_matrix(modality(data, options.mod), options.layer, options.use_raw)[1]


def _shared_genes(samples: Mapping[str, AnnData | MuData], options: Namespace) -> pd.Index:
    """Return the genes that every sample measured, unless they are too few."""
    genes = {}
    for name, data in samples.items():
        try:
            var = _matrix_var(data, options)
        except (KeyError, ValueError) as error:
            raise ValueError(f"In the input {name!r}: {error.args[0]}") from error
        genes[name] = make_index_unique(var.index)[gene_mask(var)]
    smallest = min(genes.values(), key=len)
    largest = max(genes.values(), key=len)
    shared = smallest
    for names in genes.values():
        shared = shared.intersection(names)
    needed = max(min(len(smallest) / 2, _AMPLE_GENES), min(len(largest) / 2, _PANEL_GENES))
    if len(shared) < needed:
        listed = "; ".join(f"{name} has {len(names)}, such as {names[0]!r}" for name, names in genes.items())
        raise ValueError(
            f"The inputs share only {len(shared)} genes ({listed}). Name the genes of all in the same way, or leave "
            "out the input that differs."
        )
    if len(shared) < len(largest):
        warnings.warn(
            f"The inputs have different genes. The fit uses the {len(shared)} that all share. The output keeps every "
            "gene, with zeros where it was not measured.",
            stacklevel=1,
        )
    return shared


def _batch_columns(options: Namespace) -> list[str]:
    return [] if options.batch_key == ["none"] else options.batch_key or ["batch"]


def _name_inputs(adata: AnnData, sizes: Mapping[str, int], options: Namespace) -> None:
    """Record each cell's input: as its batch, unless the user named batch columns that exist."""
    if options.batch_key is None and "batch" in adata.obs:
        raise ValueError(
            "There is already a column 'batch' in `obs`. Pass `--batch-key batch` to use it, or name a new column with "
            "`--batch-key` to make each input a batch."
        )
    absent = [column for column in _batch_columns(options) if column not in adata.obs]
    column = absent[0] if absent else unused_name("input", adata.obs)
    adata.obs[column] = pd.Categorical(np.repeat(list(sizes), list(sizes.values())), categories=list(sizes))


def _open(options: Namespace) -> tuple[AnnData | MuData, NDArray[np.bool_]]:
    """Return the cells of all inputs with their batches, and the features that the fit may use."""
    paths = one_path_per_sample(options.input)
    samples = dict(zip(sample_names(paths), map(open_expression, paths), strict=True))
    if len(samples) > 1:
        shared = _shared_genes(samples, options)
        data = join_samples(samples, options.mod)
        usable = _matrix_var(data, options).index.isin(shared)
    else:
        (data,) = samples.values()
        usable = gene_mask(_matrix_var(data, options))
    data = as_output(data, options, options.mod)
    adata = modality(data, options.mod)
    if options.metadata is not None:
        add_metadata(adata, options.metadata, _batch_columns(options))
    if len(samples) > 1:
        _name_inputs(adata, {name: modality(sample, options.mod).n_obs for name, sample in samples.items()}, options)
    elif options.batch_key is None and "batch" not in adata.obs:
        if is_saved(paths[0]):
            raise KeyError(
                f"There is no column 'batch' in `obs`. Set `--batch-key` to one of {list(adata.obs)}, or to `none` if "
                "the cells are one batch."
            )
        # Cell Ranger's aggr numbers its libraries at the end of each barcode.
        adata.obs["batch"] = adata.obs_names.str.extract(r"-(\d+)$", expand=False).fillna("1")
    return data, usable


def run(options: Namespace) -> None:
    """Fit and save. Under `torchrun` every rank computes, and only the first one looks at the outputs."""
    key = options.key_added or "dacal"
    columns = _batch_columns(options)
    with launched() as rank:
        if rank == 0:
            check_paths(options, [*options.input, options.metadata])
        data, usable = _open(options)
        if rank == 0:
            check_saving(data, options, key)
        tl.dacal(
            data,
            batch_key=columns[0] if len(columns) == 1 else columns or None,
            mask_var=None if usable.all() else usable,
            **given(options, *FIT_OPTIONS, "mod", "layer", "use_raw", "n_clusters", "correction"),
        )
    if rank == 0:
        labels = modality(data, options.mod).obs[key]
        save(data, options, found(labels.nunique(), "cluster", len(labels)))
