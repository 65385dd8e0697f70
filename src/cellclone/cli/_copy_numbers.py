"""Open the inputs of a command that reads copy numbers, as one."""

from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

from anndata import AnnData
from mudata import MuData

from .. import pp
from .._data.alleles import ALLELE_LAYERS
from .._data.copy_numbers import matrix_scale
from .._data.depths import DEPTH_SCALES
from .._data.modalities import modality
from .._data.ownership import foreign_fields
from .._genome.profiles import bins_of
from .._settings import logger
from ..io._on_disk import is_on_disk
from ..io._originals import unused_name, with_layer_as_x, with_other_features
from ._inputs import open_copy_numbers
from ._parser import READER_OPTIONS, given
from ._samples import join_samples
from ._study import Study

# An input, and the layer that holds its copy numbers.
Calls = tuple[AnnData | MuData, str | None]


def _load_copy_numbers(dna: AnnData, layer: str | None) -> None:
    """Load the matrices that the fit reads many times. The others stay on disk."""
    if layer is None and is_on_disk(dna.X):
        dna.X = dna.X[:]
    for name in filter(None, (layer, *ALLELE_LAYERS)):
        if is_on_disk(dna.layers.get(name)):
            dna.layers[name] = dna.layers[name][:]


def _call_states(data: AnnData | MuData, path: Path, options: Namespace) -> str | None:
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
    logger.warning("%s holds %s, so states were called first, into the layer %r.", path, kind, key)
    return key


def _open_one(path: Path, options: Namespace, is_alone: bool) -> tuple[Calls, bool]:
    """Read an input, with states called if need be. Also tells whether `--bin-size` is still to be applied."""
    data, bin_size = open_copy_numbers(path, options.format, **given(options, *READER_OPTIONS))
    if isinstance(data, MuData) and not is_alone:
        raise ValueError(f"{path} holds a MuData, and several inputs must hold copy numbers alone. Give it by itself.")
    if isinstance(data, MuData) and (options.genome or bin_size):
        raise ValueError(f"`--genome` and `--bin-size` do not apply to the MuData in {path}. Leave them out.")
    if options.genome is not None:
        data.uns["genome"] = options.genome
    layer = _call_states(data, path, options)
    _load_copy_numbers(modality(data, options.dna_mod, "dna_mod"), layer)
    return (data, layer), bin_size is not None


def _layout(dna: AnnData, layer: str | None) -> tuple[object, ...]:
    """Return what inputs must agree in to be stacked as they are. A gap would be filled with zeros: deletions."""
    bins = bins_of(dna.var).astype(str).reset_index().to_numpy().tolist()
    return bins, dna.uns.get("genome"), layer, [name in dna.layers for name in ALLELE_LAYERS]


def _join(samples: Mapping[str, Calls], options: Namespace, must_rebin: bool) -> Calls:
    """Stack the inputs, on common bins if they differ or the user asked for that."""
    parts = {name: data for name, (data, _) in samples.items()}
    (first, layer), *others = samples.values()
    whole = join_samples(parts, options.dna_mod) if others else first
    if not must_rebin:
        if all(_layout(*other) == _layout(first, layer) for other in others):
            return whole, layer
        logger.warning("The inputs differ in their bins or layers, so they were put on even bins. See `--bin-size`.")
    calls = {name: data if layer is None else with_layer_as_x(data, layer) for name, (data, layer) in samples.items()}
    rebinned = pp.rebin(calls, options.bin_size, key_added=unused_name("input", whole.obs))
    return with_other_features(whole, rebinned), None


def open_dna(study: Study, options: Namespace) -> Calls:
    """Open and join the inputs, and add to `obs` what the sheet says and where each cell is from."""
    opened = {name: _open_one(path, options, is_alone=len(study.paths) == 1) for name, path in study.paths.items()}
    samples = {name: calls for name, (calls, _) in opened.items()}
    data, layer = _join(samples, options, must_rebin=any(pending for _, pending in opened.values()))
    sizes = {name: modality(part, options.dna_mod).n_obs for name, (part, _) in samples.items()}
    study.describe(modality(data, options.dna_mod), sizes)
    return data, layer
