"""The command `map`: label new cells with the types or clones of a saved reference."""

from argparse import Namespace

from anndata import AnnData
from mudata import MuData

from .. import io, tl
from .._data.fits import Fit, stored_fits
from .._data.modalities import modalities, modality
from ._copy_numbers import open_dna
from ._expression import open_cells
from ._inputs import add_metadata
from ._outputs import as_output, check_paths, check_saving, save
from ._parser import READER_OPTIONS, given
from ._study import Grouping, Study, by_batch

_MODALITIES = {"dacal": "rna", "scgal": "dna"}


def _reference_fit(options: Namespace) -> Fit:
    """Return the one fit in the reference that the options can mean."""
    parts = modalities(io.read_backed(options.reference))
    chosen = [parts[options.mod]] if options.mod in parts else parts.values()
    fits = [fit for adata in chosen for fit in stored_fits(adata) if fit.method in _MODALITIES]
    if not fits:
        raise ValueError(
            f"{options.reference} holds no model. Give an output of `cellclone dacal` or `cellclone scgal`."
        )
    meant = [fit for fit in fits if options.key in (None, fit.key)]
    if len(meant) != 1:
        keys = [fit.key for fit in fits]
        raise ValueError(f"{options.reference} holds the models {keys}. Choose one with `key`, and `mod` if need be.")
    return meant[0]


def _open(study: Study, options: Namespace, is_dna: bool) -> tuple[AnnData | MuData, str | None]:
    """Return the query in the output's container, and the layer to read."""
    if not is_dna:
        if unused := given(options, "format", "genome", *READER_OPTIONS):
            raise ValueError(f"`{next(iter(unused))}` is for copy numbers, and the reference is of RNA. Leave it out.")
        return open_cells(study, options).data, options.layer
    data, layer = open_dna(study, Namespace(**vars(options), dna_mod=options.mod))
    if options.metadata is not None:
        add_metadata(modality(data, options.mod), options.metadata, study.grouping.columns)
    return as_output(data, options, options.mod), layer


def run(options: Namespace) -> None:
    """Map the inputs onto the reference, and save them."""
    check_paths(options, [options.reference])
    fit = _reference_fit(options)
    is_dna = fit.method == "scgal"
    options.mod = options.mod or _MODALITIES[str(fit.method)]
    study = Study.of(options, Grouping("batch_key", options.batch_key, "sample") if is_dna else by_batch(options))
    check_paths(options, [*study.files, options.metadata, options.metrics])
    data, layer = _open(study, options, is_dna)
    cells = modality(data, options.mod)
    groups = study.grouping.present(cells)
    if any(own.key == fit.key and own.method == fit.method for own in stored_fits(cells)):
        del cells.uns[fit.key]  # As after a refit, the output has the new result in place of the input's own.
    check_saving(data, options, fit.key)

    source = given(options, "labels_key", "unlabelled", "mod", "use_raw", "device", "rng")
    tl.map_query(data, fit.adata, key=fit.key, batch_key=None if is_dna else groups or None, layer=layer, **source)
    summary = f"Mapped {cells.n_obs} cells, of which {cells.obs[f'{fit.key}_novel'].sum()} are novel."
    save(data, options, summary, report_of=cells, keys=fit.key, sample_key=next(iter(groups), None))
