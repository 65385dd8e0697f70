"""The work of each command: read, call the public functions, and write everything or nothing."""

from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import h5py
from anndata import AnnData
from mudata import MuData

from . import datasets, io, metrics, pp, tl
from ._data.modalities import modality
from ._data.multimodal import new_mudata
from ._genome.coordinates import coordinates
from .io._atomic import check_destination, replacing
from .io._callers import with_metrics
from .io._inputs import as_batches, can_stream, open_copy_numbers, open_expression
from .io._results import check_suffix

Writers = Mapping[Path, Callable[[Path], None]]
_DEMO_MARK = "cellclone_demo"


def _check_paths(inputs: Iterable[Path | None], outputs: Iterable[Path | None], overwrite: bool) -> None:
    """Refuse, before any work, whatever would fail or lose data at the end."""
    taken = []
    for path in filter(None, inputs):
        if not path.exists():
            raise FileNotFoundError(f"There is no file or folder {path}.")
        taken.append(path.resolve())
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise ValueError(f"{path} is also an input or another output. Choose another name.")
        taken.append(check_destination(path, overwrite).resolve())


def _write_all(writers: Writers, overwrite: bool) -> None:
    """Write every file under a temporary name before renaming any."""
    with ExitStack() as drafts:
        for path, write in writers.items():
            write(drafts.enter_context(replacing(path, overwrite)))


def _save(data: AnnData | MuData, options: Namespace, others: Writers, summary: str) -> None:
    writers: dict[Path, Callable[[Path], None]] = dict(others)
    writers[options.output] = partial(io.write_results, data, counts=not options.no_counts)
    if options.labels is not None:
        writers[options.labels] = partial(io.write_labels, data)
    _write_all(writers, options.overwrite)
    print(f"{summary} Wrote {', '.join(map(str, writers))}.")


def _given(options: Namespace, *names: str) -> dict[str, Any]:
    """Collect the options of a fit, leaving those that were not given to the function's defaults."""
    shared = ("preset", "max_epochs", "learning_rate", "batch_size", "key_added", "device")
    values = {name: getattr(options, name) for name in (*shared, *names)} | {"rng": options.seed}
    return {name: value for name, value in values.items() if value is not None}


def _found(adata: AnnData, key: str, noun: str) -> str:
    count = adata.obs[key].nunique()
    return f"Found {count} {noun}{'s' * (count != 1)} in {adata.n_obs} cells."


def _has_coordinates(adata: AnnData) -> bool:
    places = coordinates(adata.var)
    return places is not None and bool(places["chromosome"].notna().any())


def _tumour(options: Namespace) -> AnnData | MuData:
    reader = {name: getattr(options, name) for name in ("genome", "metrics", "cells", "scale", "ploidy", "bin_size")}
    data = open_copy_numbers(options.input, options.format, options.layer, **reader)
    if options.rna is not None:
        if isinstance(data, MuData):
            raise ValueError(f"{options.input} already holds a MuData. Put the RNA into it, and leave `rna` out.")
        data = pp.combine(dna=data, rna=modality(open_expression(options.rna), options.rna_mod, "rna_mod"))
        options.dna_mod, options.rna_mod = "dna", "rna"
    if isinstance(data, AnnData) and options.output.suffix.lower() == ".h5mu":
        data = new_mudata({options.dna_mod: data})
    return data


def scgal(options: Namespace) -> None:
    """Find clones, and assign the RNA cells to them if the genes have positions."""
    exports = {options.seg: io.write_seg, options.bed: io.write_bed, options.medicc2: io.write_medicc2}
    outputs = [options.output, options.labels, options.seg, options.bed, options.medicc2]
    _check_paths([options.input, options.rna, options.genes, options.metrics], outputs, options.overwrite)
    data = _tumour(options)
    check_suffix(data, options.output)
    dna = modality(data, options.dna_mod, "dna_mod")
    rna = data.mod.get(options.rna_mod) if isinstance(data, MuData) else None
    if any(exports) and not _has_coordinates(dna):
        raise ValueError(f"{options.input} has no coordinates, so there are no segments. Leave those outputs out.")
    if options.genes is not None:
        if rna is None:
            raise ValueError("`genes` places the genes of expression data. Give those with `rna`.")
        pp.annotate_genes(rna, options.genes, genome=dna.uns.get("genome"))
    layer = None if options.bin_size else options.layer  # Rebinning puts the chosen layer into X.
    key, mods = options.key_added or "scgal", {"dna_mod": options.dna_mod, "rna_mod": options.rna_mod}
    tl.scgal(data, layer=layer, **mods, **_given(options, "n_clones"))
    summary = _found(dna, key, "clone")
    if rna is not None and not options.no_assign:
        if not _has_coordinates(dna):
            summary += " Assigned no RNA cells, since the bins have no coordinates."
        elif not _has_coordinates(rna):
            summary += " Assigned no RNA cells, since the genes have no positions; give them with `--genes`."
        else:
            tl.assign_clones(data, clone_key=key, dna_layer=layer, rng=options.seed, **mods)
            summary += f" Assigned {rna.obs[key].count()} of {rna.n_obs} RNA cells."
    source = {"clone_key": key, "dna_mod": options.dna_mod, "layer": layer}
    _save(data, options, {path: partial(write, data, **source) for path, write in exports.items() if path}, summary)


def _atlas(options: Namespace, batch_key: str) -> tuple[AnnData | MuData, dict[str, Any]]:
    """Return the data, and the arguments that choose its matrix."""
    first, *others = options.input
    matrix = {"layer": options.layer, "use_raw": options.use_raw}
    if not others and can_stream(first):
        data, matrix = io.read_backed(first, **matrix), {}
    elif others:
        samples = [modality(open_expression(path), options.mod) for path in options.input]
        data = as_batches(options.input, samples, batch_key)
    else:
        data = open_expression(first)
        if isinstance(data, AnnData) and options.batch_key is None:
            # Cell Ranger's aggr numbers its libraries at the end of each barcode.
            data.obs[batch_key] = data.obs_names.str.extract(r"-(\d+)$", expand=False).fillna("1")
    if options.metadata is not None:
        adata = modality(data, options.mod)
        adata.obs = adata.obs.assign(**with_metrics(adata.obs, options.metadata))
    if isinstance(data, MuData):
        return data, matrix | {"mod": options.mod}
    if options.output.suffix.lower() == ".h5mu":
        return new_mudata({options.mod: data}), matrix | {"mod": options.mod}
    return data, matrix


def dacal(options: Namespace) -> None:
    """Integrate batches and find cell types. Under `torchrun` every rank computes, and the first one writes."""
    _check_paths([*options.input, options.metadata], [options.output, options.labels], options.overwrite)
    keys = options.batch_key or ["batch"]
    data, source = _atlas(options, keys[0])
    check_suffix(data, options.output)
    if options.batch_key is None and "batch" not in modality(data, options.mod).obs:
        raise KeyError(
            f"There is no column 'batch' in `obs`. Set `batch_key` to one of {list(modality(data, options.mod).obs)}, "
            "or to `none` if the cells are one batch."
        )
    from ._models.ranks import launched

    with launched() as rank:
        fit = _given(options, "n_clusters", "correction")
        tl.dacal(data, batch_key=keys if len(keys) > 1 else None if keys == ["none"] else keys[0], **source, **fit)
    if rank == 0:
        _save(data, options, {}, _found(modality(data, options.mod), options.key_added or "dacal", "cluster"))


def _is_demo_result(path: Path) -> bool:
    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path) as file:
        return _DEMO_MARK in file.attrs


def _write_demo_result(data: AnnData | MuData, path: Path) -> None:
    """Mark the file outside the data, so that a user who saves their own work under its name drops the mark."""
    io.write_results(data, path)
    with h5py.File(path, "r+") as file:
        file.attrs[_DEMO_MARK] = True


def _score(adata: AnnData, key: str, truth: str) -> str:
    found, known = adata.obs[key], adata.obs[truth]
    scores = f"ARI {metrics.ari(known, found):.2f}, NMI {metrics.nmi(known, found):.2f}"
    return f"{found.nunique()} found and {known.nunique()} simulated in {adata.n_obs} cells; {scores}"


def demo(options: Namespace) -> None:
    """Run both methods on the simulators, print their scores against the truth, and save the results."""
    clones, types = options.output / "clones.h5mu", options.output / "cell_types.h5ad"
    options.output.mkdir(parents=True, exist_ok=True)
    for path in (clones, types):
        check_destination(path, options.overwrite or _is_demo_result(path))
    running = {"rng": options.seed, "device": options.device}

    tumour = datasets.simulate_clones(rng=options.seed)
    tl.scgal(tumour, **running)
    print(f"Clones of DNA cells (scgal): {_score(tumour['dna'], 'scgal', 'clone')}", flush=True)
    tl.assign_clones(tumour, rng=options.seed)
    assigned = tumour["rna"].obs.dropna(subset="scgal")
    agreement = f"; ARI {metrics.ari(assigned['clone'], assigned['scgal']):.2f}" if len(assigned) else ""
    print(f"Clones of RNA cells (assign_clones): {len(assigned)} of {tumour['rna'].n_obs} assigned{agreement}")

    atlas = datasets.simulate_batches(rng=options.seed)
    tl.dacal(atlas, batch_key="batch", **running)
    print(f"Cell types across batches (dacal): {_score(atlas, 'dacal', 'cell_type')}")
    _write_all({clones: partial(_write_demo_result, tumour), types: partial(_write_demo_result, atlas)}, overwrite=True)
    print(f"Wrote {clones} and {types}.")
