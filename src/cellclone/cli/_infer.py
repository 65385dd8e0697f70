"""The command `infer`: find malignant cells and their clones in RNA alone."""

from argparse import Namespace

from anndata import AnnData

from .. import datasets, pp, tl
from .._data.modalities import modality
from .._genome.coordinates import coordinates
from ._clone_files import clone_paths, clone_writers
from ._expression import open_cells
from ._messages import found
from ._outputs import check_paths, check_saving, save
from ._parser import given
from ._study import Study, by_sample


def _place_genes(rna: AnnData, options: Namespace) -> None:
    if options.genes is not None or options.genome is not None:
        pp.annotate_genes(rna, options.genes or datasets.genes(options.genome), genome=options.genome)
    elif coordinates(rna.var) is None:
        raise ValueError("The genes have no positions. Pass `genome` with hg19, hg38 or mm10, or `genes` with a file.")


def run(options: Namespace) -> None:
    """Place the genes, infer the clones, and save."""
    study, key = Study.of(options, by_sample(options)), options.key_added
    check_paths(options, [*study.files, options.metadata, options.genes], clone_paths(options))
    opened = open_cells(study, options)
    data, rna = opened.data, modality(opened.data, options.mod)
    _place_genes(rna, options)
    writers, shown = clone_writers(data, options.mod, key, study.grouping, options)
    check_saving(data, options, key)

    column, *labels = options.normal or [None]
    tl.infer_clones(
        data,
        normal=(column, labels) if labels else column,
        sample_key=next(iter(study.grouping.present(rna)), None),
        mask_var=None if opened.shared.all() else opened.shared,
        **given(options, "mod", "layer", "use_raw", "key_added", "rng"),
    )
    malignant = rna.obs.loc[rna.obs[f"{key}_malignant"], key]
    summary = f"{found(malignant.nunique(), 'clone', rna.n_obs)} {len(malignant)} of the cells are malignant."
    save(data, options, summary, writers, report_of=rna, keys=key, **shown)
