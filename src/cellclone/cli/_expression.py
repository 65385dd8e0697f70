"""Open the inputs of a command that reads expression, as one."""

import warnings
from argparse import Namespace
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique
from mudata import MuData
from numpy.typing import NDArray

from .._data.modalities import modality, select_matrix
from ..io._tenx import gene_mask
from ._inputs import add_metadata, is_saved, open_expression
from ._outputs import as_output
from ._samples import join_samples
from ._study import Study

# Half of the smallest input's genes must be shared, unless that is more than a fit needs; and so must half of the
# largest input's, unless that is more than a small targeted panel has.
_AMPLE_GENES = 2000
_PANEL_GENES = 100


class Opened(NamedTuple):
    """The `data` in the output's container, each cell's input, and which features are genes that all `inputs` have.

    `padded` marks the genes, antibodies and peaks that were filled with zeros for an input that has other such.
    """

    data: AnnData | MuData
    inputs: pd.Categorical
    shared: NDArray[np.bool_]
    padded: NDArray[np.bool_]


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
            "out the input that differs. Peaks must be counted in one set of intervals for all."
        )
    if len(shared) < len(largest):
        warnings.warn(
            f"The inputs have different genes. The fit uses the {len(shared)} that all share. The output keeps every "
            "gene, with zeros where it was not measured.",
            stacklevel=1,
        )
    return shared


def _lacked(var: pd.DataFrame, own: pd.DataFrame) -> NDArray[np.bool_]:
    """Mark the features of all inputs that one lacks, although it has others of their type."""
    if "feature_types" not in own:
        return np.zeros(len(var), bool)
    return var["feature_types"].isin(own["feature_types"]).to_numpy() & ~var.index.isin(make_index_unique(own.index))


def open_cells(study: Study, options: Namespace) -> Opened:
    """Open and join the inputs, and add to `obs` what the tables say and where each cell is from."""
    samples = {name: open_expression(path) for name, path in study.paths.items()}
    if len(samples) > 1:
        genes = _shared_genes(samples, options)
        data = join_samples(samples, options.mod)
        var = _matrix_var(data, options)
        shared, lacked = var.index.isin(genes), [_lacked(var, _matrix_var(own, options)) for own in samples.values()]
        padded = gene_mask(var) & ~shared | np.any(lacked, axis=0)
    else:
        (data,) = samples.values()
        shared = gene_mask(_matrix_var(data, options))
        padded = np.zeros_like(shared)
    data = as_output(data, options, options.mod)
    adata, grouping = modality(data, options.mod), study.grouping
    if options.metadata is not None:
        add_metadata(adata, options.metadata, grouping.columns)
    inputs = study.describe(adata, {name: modality(sample, options.mod).n_obs for name, sample in samples.items()})
    if grouping.chosen is None and grouping.default not in adata.obs and not any(map(is_saved, study.paths.values())):
        # Cell Ranger's aggr numbers its libraries at the end of each barcode.
        adata.obs[grouping.default] = adata.obs_names.str.extract(r"-(\d+)$", expand=False).fillna("1")
    return Opened(data, inputs, shared, padded)
