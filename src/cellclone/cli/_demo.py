"""The command `demo`: run both methods on simulated data."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
from anndata import AnnData
from mudata import MuData

from .. import datasets, io, metrics, tl
from .._full_disk import DeferredErrorFile
from ..io._atomic import check_destination
from ._outputs import write_all

_DEMO_MARK = "cellclone_demo"
_TITLE = "cellclone demo: simulated"


def _is_demo_result(path: Path) -> bool:
    if not h5py.is_hdf5(path):
        return path.is_file() and f"<title>{_TITLE}".encode() in path.read_bytes()
    with h5py.File(path) as file:
        return _DEMO_MARK in file.attrs


def _write_demo_result(data: AnnData | MuData, path: Path) -> None:
    """Mark the file outside the data, so that a user who saves their own work under its name drops the mark."""
    io.write_results(data, path)
    with DeferredErrorFile(path, "r+") as guarded, h5py.File(guarded, "r+") as file:
        file.attrs[_DEMO_MARK] = True


def _score(adata: AnnData, key: str, truth: str) -> str:
    found, known = adata.obs[key], adata.obs[truth]
    scores = f"ARI {metrics.ari(known, found):.2f}, NMI {metrics.nmi(known, found):.2f}"
    return f"{found.nunique()} found and {known.nunique()} simulated in {adata.n_obs} cells; {scores}"


def run(options: Namespace) -> None:
    """Run both methods on the simulators, print their scores against the truth, and save results and reports."""
    clones = options.output / "clones.h5mu"
    types = options.output / "cell_types.h5ad"
    pages = {clones: options.output / "clones.html", types: options.output / "cell_types.html"}
    options.output.mkdir(parents=True, exist_ok=True)
    for path in (clones, types, *pages.values()):
        check_destination(path, options.overwrite or _is_demo_result(path))
    running = {"rng": options.rng, "device": options.device}

    tumour = datasets.simulate_clones(rng=options.rng)
    tl.scgal(tumour, **running)
    print(f"Clones of DNA cells (scgal): {_score(tumour['dna'], 'scgal', 'clone')}", flush=True)
    tl.assign_clones(tumour, rng=options.rng)
    assigned = tumour["rna"].obs.dropna(subset="scgal")
    agreement = f"; ARI {metrics.ari(assigned['clone'], assigned['scgal']):.2f}" if len(assigned) else ""
    print(f"Clones of RNA cells (assign_clones): {len(assigned)} of {tumour['rna'].n_obs} assigned{agreement}")

    atlas = datasets.simulate_batches(rng=options.rng)
    tl.dacal(atlas, batch_key="batch", **running)
    print(f"Cell types across batches (dacal): {_score(atlas, 'dacal', 'cell_type')}")
    writers: dict[Path, Callable[[Path], None]] = {}
    for path, data, subject in [(clones, tumour, "tumour"), (types, atlas, "batches")]:
        writers[path] = partial(_write_demo_result, data)
        writers[pages[path]] = partial(io.write_report, data, title=f"{_TITLE} {subject}")
    write_all(writers, overwrite=True)
    print(f"Wrote {clones} and {types}.")
    print(f"Open the reports in a browser: {pages[clones]} and {pages[types]}")
