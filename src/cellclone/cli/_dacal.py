"""The command `dacal`: integrate batches and find cell types."""

import warnings
from argparse import Namespace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .. import tl
from .._data.assays import assay_columns, assays_in
from .._data.batches import read_batches
from .._data.modalities import modality, select_matrix
from .._models.ranks import launched
from ._expression import Opened, open_cells
from ._inputs import is_saved
from ._messages import found
from ._outputs import check_paths, check_saving, save
from ._parser import FIT_OPTIONS, given
from ._study import Study, by_batch


def _comparable_assays(var: pd.DataFrame, padded: NDArray[np.bool_]) -> list[str]:
    """Name the assays of 10x matrices, without a further one whose features mostly differ between them."""
    first, *others = assays_in(var)
    if unlike := [assay for assay in others if padded[assay_columns(var, assay)].mean() > 0.5]:
        warnings.warn(
            f"The inputs share few of their {' and '.join(unlike)} features, so these are saved but not fitted. Count "
            "the same ones in all inputs, or name the assay in `--assay` to fit those that are shared.",
            stacklevel=1,
        )
    return [first, *(assay for assay in others if assay not in unlike)]


def _features_to_model(opened: Opened, batches: list[str], options: Namespace) -> NDArray[np.bool_] | None:
    """Leave the features to DACAL, unless inputs with unlike ones share a batch, in which it cannot see their zeros."""
    if not opened.padded.any():
        return None
    adata = modality(opened.data, options.mod)
    var = select_matrix(adata, options.layer, options.use_raw)[1]
    assays = options.assay or assays_in(var, options.mod)[:1]
    fitted = np.any([assay_columns(var, assay) for assay in assays], axis=0)
    if not opened.padded[fitted].any():
        return None
    n_inputs = (pd.crosstab(read_batches(adata, batches), opened.inputs) > 0).sum(axis=1)
    return fitted & ~opened.padded if n_inputs.max() > 1 else None


def run(options: Namespace) -> None:
    """Fit and save. Under `torchrun` every rank computes, and only the first one looks at the outputs."""
    key = options.key_added or "dacal"
    study = Study.of(options, by_batch(options))
    with launched() as rank:
        if rank == 0:
            check_paths(options, [*study.files, options.metadata])
        opened = open_cells(study, options)
        data, adata = opened.data, modality(opened.data, options.mod)
        batches = study.grouping.present(adata)
        if options.batch_key is None and not batches:
            raise KeyError(
                f"There is no column 'batch' in `obs`. Set `--batch-key` to one of {list(adata.obs)}, or to `none` if "
                "the cells are one batch."
            )
        if options.assay is None and options.preset != "paper" and not any(map(is_saved, study.paths.values())):
            options.assay = _comparable_assays(adata.var, opened.padded)
        if rank == 0:
            check_saving(data, options, key)
        tl.dacal(
            data,
            batch_key=batches[0] if len(batches) == 1 else batches or None,
            mask_var=_features_to_model(opened, batches, options),
            **given(
                options, *FIT_OPTIONS, "mod", "layer", "use_raw", "covariates", "assay", "n_clusters", "correction"
            ),
        )
    if rank == 0:
        save(data, options, found(adata.obs[key].nunique(), "cluster", adata.n_obs), report_of=adata, keys=key)
