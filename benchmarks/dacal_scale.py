"""Time `cc.tl.dacal` on large inputs, on a quiet machine: `python benchmarks/dacal_scale.py [TABLE ...]`.

The inputs take 6 GB. They are made once, and stay in `cellclone-benchmarks` in the temporary folder.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import _peers
import anndata as ad
import pandas as pd
from _blend import write_blend
from _harness import hardware, load, measure, print_tables

import cellclone as cc
from cellclone._arrays.blocks import row_slices
from cellclone._models import ranks as _ranks
from cellclone.cli import main

FOLDER = Path(tempfile.gettempdir()) / "cellclone-benchmarks"
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


def blended(n_cells: int, *, shuffled: bool = False, wide: bool = False) -> Path:
    """Return a file of blended pancreas cells, or if `wide` a compressed one of simulated cells with 20,000 genes."""
    path = FOLDER / f"{n_cells}{'-shuffled' * shuffled}{'-wide' * wide}.h5ad"
    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        shape = {"n_cells": 10_000, "n_types": 10, "n_batches": 4, "n_genes": 20_000, "depth": 5000}
        source = cc.datasets.simulate_batches(**shape) if wide else load("rna/pancreas_multi")
        write_blend(source, n_cells, draft := FOLDER / "draft.h5ad", shuffled=shuffled, compress=wide)
        draft.rename(path)
    return path


def dacal(adata: ad.AnnData) -> pd.Series:
    cc.tl.dacal(adata, batch_key="batch")
    return adata.obs["dacal"]


def harmony(adata: ad.AnnData) -> pd.Series:
    return pd.Series(_peers.harmony_leiden(adata, resolution=0.2))


def read_once(adata: ad.AnnData) -> None:
    for rows in row_slices(*adata.shape):
        adata.X[rows]


def prepare(work: Callable, read: Callable, path: Path) -> Callable:
    adata = read(path)
    return lambda: work(adata)


def timed(case: str, work: Callable, read: Callable, path: Path) -> dict:
    result = measure(prepare, work, read, path, warm_up=(work, read, blended(2000)))
    row = {"case": case, "seconds": result.seconds, "peak GiB": result.peak_gib}
    if result.value is not None:
        truth = cc.io.read_backed(path).obs["cell_type"]
        row |= {"ARI": cc.metrics.ari(truth, result.value.to_numpy()), "clusters": result.value.nunique()}
    return row


def memory() -> list[dict]:
    return [timed(work.__name__, work, ad.read_h5ad, blended(100_000)) for work in (dacal, harmony)]


def million() -> list[dict]:
    return [timed("1,000,000 from disk", dacal, cc.io.read_backed, blended(1_000_000))]


def disk() -> list[dict]:
    wide = blended(200_000, wide=True)
    return [
        timed("100,000 sorted", dacal, cc.io.read_backed, blended(100_000)),
        timed("100,000 shuffled", dacal, cc.io.read_backed, blended(100_000, shuffled=True)),
        timed("200,000 by 20,000, gzip", dacal, cc.io.read_backed, wide),
        timed("reading that file once", read_once, cc.io.read_backed, wide),
    ]


def batches() -> list[dict]:
    rows = []
    for n_batches in (5, 50, 500):
        cc.datasets.simulate_batches(n_cells=50_000, n_batches=n_batches).write(path := blended(2000).with_stem("b"))
        rows.append(timed(f"{n_batches} batches", dacal, ad.read_h5ad, path))
    return rows


def run_rank(arguments: list[str]) -> None:
    """Run the command line, and print the time of each pass that the ranks share."""
    shared_map = _ranks.shared_map

    def clocked(*given):
        start = time.perf_counter()
        results = shared_map(*given)
        if os.environ["RANK"] == "0":
            print("pass", time.perf_counter() - start)
        return results

    _ranks.shared_map = clocked
    main(arguments)


def ranks() -> list[dict]:
    """Give each rank one thread, as if it had a machine of one core."""
    rows, labels, source = [], [], blended(1_000_000)
    for count in (1, 2):
        output, start = FOLDER / "ranks.h5ad", time.perf_counter()
        launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", str(count), __file__]
        command = [*launch, "dacal", source, "--output", output, "--no-counts", "--overwrite"]
        job = subprocess.run(command, check=True, capture_output=True, text=True, env=os.environ | ONE_THREAD)
        passes = sum(float(line.split()[1]) for line in job.stdout.splitlines() if line.startswith("pass"))
        rows.append({"ranks": count, "seconds": time.perf_counter() - start, "of which passes": passes})
        labels.append(ad.read_h5ad(output).obs["dacal"])
        rows[-1]["ARI with one rank"] = cc.metrics.ari(labels[0], labels[-1])
    return rows


def prepare_mapping() -> Callable:
    adata = load("rna/pancreas_multi")
    new = adata.obs["batch"] == "Baron_human1"
    reference, query = adata[~new].copy(), adata[new].copy()
    del query.obs["cell_type"]
    dacal(reference)
    return lambda: cc.tl.map_query(query, reference, labels_key="cell_type")


def mapping() -> list[dict]:
    return [{"case": "the largest pancreas donor", "seconds": measure(prepare_mapping).seconds}]


if __name__ == "__main__":
    if "RANK" in os.environ:
        run_rank(sys.argv[1:])
    else:
        print(hardware())
        print_tables([memory, million, disk, batches, ranks, mapping], __doc__)
