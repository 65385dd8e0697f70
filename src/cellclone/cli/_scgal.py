"""The command `scgal`: find clones, and assign RNA cells to them."""

from argparse import Namespace

from anndata import AnnData
from mudata import MuData

from .. import pp, tl
from .._data.modalities import ALIGNED_SLOTS, modality
from .._data.multimodal import new_mudata
from .._genome.coordinates import coordinates
from ..io._originals import unused_name
from ..io._tenx import gene_mask
from ..pp._combine import keep_cells_apart
from ._clone_files import clone_paths, clone_writers
from ._copy_numbers import open_dna
from ._inputs import open_expression
from ._messages import found
from ._outputs import as_output, check_paths, check_saving, save
from ._parser import FIT_OPTIONS, given
from ._study import Study, by_sample

_MODALITY_NAMES = {"Antibody Capture": "prot", "Peaks": "atac"}


def _by_feature_type(adata: AnnData, rna_mod: str) -> dict[str, AnnData]:
    """Make antibodies, guides and peaks modalities of their own, so that they never pass for genes."""
    genes = gene_mask(adata.var)
    if genes.all():
        return {rna_mod: adata}
    names = adata.var["feature_types"].astype(object).map(_MODALITY_NAMES).fillna("other").to_numpy(copy=True)
    names[genes] = rna_mod
    loaded = adata.to_memory()
    return {name: loaded[:, names == name].copy() for name in dict.fromkeys([rna_mod, *names])}


def _with_rna(dna: AnnData, options: Namespace) -> MuData:
    """Put the DNA beside every modality of `--rna`, with the matrices left where they are."""
    source = open_expression(options.rna)
    modality(source, options.rna_mod, "rna_mod")
    mods = dict(source.mod) if isinstance(source, MuData) else _by_feature_type(source, options.rna_mod)
    if options.dna_mod in mods:
        raise ValueError(f"{options.rna} has a modality {options.dna_mod!r}. Give the DNA another with `--dna-mod`.")
    keep_cells_apart([dna], list(mods.values()))
    tumour = new_mudata({options.dna_mod: dna, **mods})
    if isinstance(source, MuData):
        # These cover only the RNA file's own cells and features, so they cannot stay aligned with the tumour's.
        own = {slot: dict(getattr(source, slot)) for slot in ALIGNED_SLOTS}
        tumour.uns.update(source.uns)
        tables = {"obs": source.strings_to_categoricals(source.obs), "var": source.strings_to_categoricals(source.var)}
        tumour.uns[unused_name("rna_input", tumour.uns)] = own | tables
    return tumour


def _open(study: Study, options: Namespace) -> tuple[AnnData | MuData, str | None]:
    """Return the tumour in the output's container, and the layer that holds its copy numbers."""
    data, layer = open_dna(study, options)
    if options.rna is not None:
        if isinstance(data, MuData):
            raise ValueError(f"{study.files[0]} already holds a MuData. Put the RNA into it, and leave `--rna` out.")
        data = _with_rna(data, options)
    return as_output(data, options, options.dna_mod), layer


def _obstacle(dna: AnnData, rna: AnnData) -> str | None:
    """Say why the RNA cells cannot be assigned, if they cannot."""
    if coordinates(dna.var) is None:
        return "the bins have no coordinates"
    return "the genes have no positions; give them with `--genes`" if coordinates(rna.var) is None else None


def _assign(tumour: MuData, options: Namespace, key: str, layer: str | None) -> str:
    """Assign the RNA cells to the clones, and say what came of it."""
    rna = tumour[options.rna_mod]
    source = given(options, "dna_mod", "rna_mod", "rng")
    tl.assign_clones(tumour, clone_key=key, dna_layer=layer, layer=options.rna_layer, **source)
    return f" Assigned {rna.obs[key].count()} of {rna.n_obs} RNA cells."


def run(options: Namespace) -> None:
    """Find clones, assign the RNA cells to them if the genes have positions, and save."""
    study = Study.of(options, by_sample(options))
    check_paths(options, [*study.files, options.rna, options.genes, options.metrics], clone_paths(options))
    data, layer = _open(study, options)
    dna, key = modality(data, options.dna_mod, "dna_mod"), options.key_added or "scgal"
    rna = data.mod.get(options.rna_mod) if isinstance(data, MuData) else None
    if options.genes is not None:
        if rna is None:
            raise ValueError("`--genes` places the genes of expression data. Give those with `--rna`.")
        pp.annotate_genes(rna, options.genes, genome=dna.uns.get("genome"))
    writers, shown = clone_writers(data, options.dna_mod, key, study.grouping, options)
    check_saving(data, options, key)

    limits = given(options, "n_clones", "min_cells", "min_divergence")
    tl.scgal(data, layer=layer, **limits, **given(options, *FIT_OPTIONS, "dna_mod", "rna_mod", "rna_layer"))
    summary = found(dna.obs[key].nunique(), "clone", dna.n_obs)
    reported = dna  # The RNA may hold an earlier assignment, which this fit has outdated.
    if rna is not None and not options.no_assign:
        obstacle = _obstacle(dna, rna)
        summary += f" Assigned no RNA cells, since {obstacle}." if obstacle else _assign(data, options, key, layer)
        reported = dna if obstacle else data
    save(data, options, summary, writers, report_of=reported, keys=key, **shown)
