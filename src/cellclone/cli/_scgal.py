"""The command `scgal`: find clones, and assign RNA cells to them."""

from argparse import Namespace
from functools import partial
from typing import Any

from anndata import AnnData
from mudata import MuData

from .. import io, pp, tl
from .._data.copy_numbers import matrix_scale
from .._data.depths import DEPTH_SCALES
from .._data.modalities import modality
from .._data.multimodal import new_mudata
from .._data.ownership import foreign_fields
from .._genome.coordinates import coordinates
from .._settings import logger
from ..io._on_disk import is_on_disk
from ..io._originals import unused_name, with_other_features
from ..io._tenx import gene_mask
from ..pp._combine import keep_cells_apart
from ._inputs import open_copy_numbers, open_expression
from ._messages import found
from ._outputs import as_output, check_paths, check_saving, save
from ._parser import FIT_OPTIONS, READER_OPTIONS, given

_MODALITY_NAMES = {"Antibody Capture": "prot", "Peaks": "atac"}


def _has_coordinates(adata: AnnData) -> bool:
    places = coordinates(adata.var)
    return places is not None and bool(places["chromosome"].notna().any())


def _loaded(matrix: Any) -> Any:
    return matrix[:] if is_on_disk(matrix) else matrix


def _load_copy_numbers(dna: AnnData, layer: str | None) -> None:
    """Load the matrices that the fit reads many times. The others stay on disk."""
    if layer is None and dna.X is not None:
        dna.X = _loaded(dna.X)
    for name in (layer, "cn_a", "cn_b"):
        if name is not None and name in dna.layers:
            dna.layers[name] = _loaded(dna.layers[name])


def _call_states(data: AnnData | MuData, options: Namespace) -> str | None:
    """Call states if the input holds reads or ratios, and return the layer that holds the copy numbers."""
    dna = modality(data, options.dna_mod, "dna_mod")
    scale = matrix_scale(dna, options.layer)
    has_calls = bool(foreign_fields(dna, layers=["state"]))
    # Beside a caller's states, the fit's error asks for those.
    if scale not in DEPTH_SCALES or (has_calls and options.layer is None):
        return options.layer
    key = unused_name("called_state", dna.layers) if has_calls else "state"
    pp.call_states(data, dna_mod=options.dna_mod, layer=options.layer, key_added=key)
    kind = "reads" if scale == "reads" else "ratios"
    logger.warning("The input holds %s, so states were called first, into the layer %r.", kind, key)
    return key


def _open_dna(options: Namespace) -> tuple[AnnData | MuData, str | None]:
    """Return the input, and the layer that holds its copy numbers."""
    data, bin_size = open_copy_numbers(options.input, options.format, **given(options, *READER_OPTIONS))
    if (options.genome or bin_size) and isinstance(data, MuData):
        raise ValueError(f"`--genome` and `--bin-size` do not apply to the MuData in {options.input}. Leave them out.")
    if options.genome is not None:
        data.uns["genome"] = options.genome
    layer = _call_states(data, options)
    _load_copy_numbers(modality(data, options.dna_mod, "dna_mod"), layer)
    if bin_size is None:
        return data, layer
    return with_other_features(data, pp.rebin(data, bin_size, layer=layer)), None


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
        own = {slot: dict(getattr(source, slot)) for slot in ("obsm", "varm", "obsp", "varp")}
        tumour.uns.update(source.uns)
        tables = {"obs": source.strings_to_categoricals(source.obs), "var": source.strings_to_categoricals(source.var)}
        tumour.uns[unused_name("rna_input", tumour.uns)] = own | tables
    return tumour


def _open(options: Namespace) -> tuple[AnnData | MuData, str | None]:
    """Return the tumour in the output's container, and the layer that holds its copy numbers."""
    data, layer = _open_dna(options)
    if options.rna is not None:
        if isinstance(data, MuData):
            raise ValueError(f"{options.input} already holds a MuData. Put the RNA into it, and leave `--rna` out.")
        data = _with_rna(data, options)
    return as_output(data, options, options.dna_mod), layer


def _assign(tumour: MuData, options: Namespace, key: str, layer: str | None) -> str:
    """Assign the RNA cells to the clones if both have positions, and say what came of it."""
    rna = tumour[options.rna_mod]
    if not _has_coordinates(tumour[options.dna_mod]):
        return "Assigned no RNA cells, since the bins have no coordinates."
    if not _has_coordinates(rna):
        return "Assigned no RNA cells, since the genes have no positions; give them with `--genes`."
    source = given(options, "dna_mod", "rna_mod", "rng")
    tl.assign_clones(tumour, clone_key=key, dna_layer=layer, layer=options.rna_layer, **source)
    return f"Assigned {rna.obs[key].count()} of {rna.n_obs} RNA cells."


def run(options: Namespace) -> None:
    """Find clones, assign the RNA cells to them if the genes have positions, and save."""
    segment_files = [options.seg, options.bed, options.medicc2]
    check_paths(options, [options.input, options.rna, options.genes, options.metrics], segment_files)
    data, layer = _open(options)
    dna = modality(data, options.dna_mod, "dna_mod")
    rna = data.mod.get(options.rna_mod) if isinstance(data, MuData) else None
    if any(segment_files) and not _has_coordinates(dna):
        raise ValueError(f"{options.input} has no coordinates, so there are no segments. Leave those outputs out.")
    if options.genes is not None:
        if rna is None:
            raise ValueError("`--genes` places the genes of expression data. Give those with `--rna`.")
        pp.annotate_genes(rna, options.genes, genome=dna.uns.get("genome"))
    key = options.key_added or "scgal"
    check_saving(data, options, key)

    tl.scgal(data, layer=layer, **given(options, *FIT_OPTIONS, "dna_mod", "rna_mod", "rna_layer", "n_clones"))
    summary = found(dna.obs[key].nunique(), "clone", dna.n_obs)
    if rna is not None and not options.no_assign:
        summary += " " + _assign(data, options, key, layer)

    exports = {}
    for path, write in zip(segment_files, (io.write_seg, io.write_bed, io.write_medicc2), strict=True):
        if path is not None:
            exports[path] = partial(write, data, clone_key=key, dna_mod=options.dna_mod, layer=layer)
    save(data, options, summary, exports)
