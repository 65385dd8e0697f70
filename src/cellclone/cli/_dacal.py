"""The command `dacal`: integrate batches and find cell types."""

from argparse import Namespace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .. import tl
from .._data.assays import assays_in
from .._data.batches import read_batches
from .._data.modalities import modality
from .._models.ranks import launched
from ._expression import Opened, open_cells
from ._inputs import is_saved
from ._messages import found
from ._outputs import check_paths, check_saving, save
from ._parser import FIT_OPTIONS, given
from ._study import Study, by_batch


def _genes_to_model(opened: Opened, batches: list[str], mod: str) -> NDArray[np.bool_] | None:
    """Leave the genes to DACAL, unless inputs with unlike genes share a batch, in which it cannot see their zeros."""
    if not opened.padded.any():
        return None
    n_inputs = (pd.crosstab(read_batches(modality(opened.data, mod), batches), opened.inputs) > 0).sum(axis=1)
    return ~opened.padded if n_inputs.max() > 1 else None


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
            options.assay = assays_in(adata.var)  # A 10x matrix may have antibodies or peaks beside its genes.
        if rank == 0:
            check_saving(data, options, key)
        tl.dacal(
            data,
            batch_key=batches[0] if len(batches) == 1 else batches or None,
            mask_var=_genes_to_model(opened, batches, options.mod),
            **given(
                options, *FIT_OPTIONS, "mod", "layer", "use_raw", "covariates", "assay", "n_clusters", "correction"
            ),
        )
    if rank == 0:
        save(data, options, found(adata.obs[key].nunique(), "cluster", adata.n_obs), report_of=adata, keys=key)
