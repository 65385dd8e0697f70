"""Time one case in a fresh process, warmed up, and find its peak memory.

    def prepare(name):                       # at the top level of a script with a `__main__` guard
        adata = load(f"rna/{name}")          # not timed
        def run():                           # timed
            cc.tl.dacal(adata, batch_key="batch")
            return adata.obs["dacal"]
        return run

    result = measure(prepare, "pancreas_multi", warm_up=("pbmc_10x_chem",))
    print(result.seconds, result.peak_gib, result.extra_gib, result.value)

Memory is the resident size as Linux counts it.
"""

import argparse
import ctypes
import gc
import multiprocessing
import os
import platform
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anndata as ad
import pandas as pd

import cellclone as cc

Prepare = Callable[..., Callable[[], Any]]
PAGES = Path(__file__).parents[1] / "docs" / "benchmarks"


@dataclass(frozen=True)
class Measurement:
    """What the timed call returned and cost. `extra_gib` is the peak above the memory held just before it."""

    value: Any
    seconds: float
    peak_gib: float
    extra_gib: float


def measure(
    prepare: Prepare, *arguments: Any, warm_up: tuple[Any, ...] | None = None, start: str = "spawn"
) -> Measurement:
    """Time `prepare(*arguments)()` in a new process, after running `prepare(*warm_up)()` there if that is given.

    With `start="forkserver"`, the process begins with what `multiprocessing.set_forkserver_preload` named.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context(start)) as pool:
        return pool.submit(_measure_here, prepare, arguments, warm_up).result()


def _measure_here(prepare: Prepare, arguments: tuple[Any, ...], warm_up: tuple[Any, ...] | None) -> Measurement:
    cc.settings.progress = False
    if warm_up is not None:
        prepare(*warm_up)()
    run = prepare(*arguments)
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # Freed memory that the process kept would hide the call's own need.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the recorded peak.
    before, start = _gibibytes("VmRSS"), time.perf_counter()
    value = run()
    seconds, peak = time.perf_counter() - start, _gibibytes("VmHWM")
    return Measurement(value, seconds, peak, peak - before)


def _gibibytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) / 2**20


def load(name: str) -> ad.AnnData:
    """Read a real data set, as in `load("cn/ov2295_dna")`, from the folder that `CELLCLONE_DATA` names."""
    if not os.environ.get("CELLCLONE_DATA"):
        raise SystemExit("Set CELLCLONE_DATA to the folder of benchmark data.")
    return ad.read_h5ad(Path(os.environ["CELLCLONE_DATA"]) / f"{name}.h5ad")


def hardware() -> str:
    """Describe the processor and the threads in use, to print above a table."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    threads = os.environ.get("OMP_NUM_THREADS", cores)
    return f"{model[1] if model else platform.machine()}, {cores} cores, {threads} threads"


def publish(name: str, table: pd.DataFrame, *, write: bool) -> None:
    """Print a table as Markdown and, with `write`, put it in the page of `docs/benchmarks` that has its markers.

    The markers of the table `speed` of `scgal.py` are the lines `<!-- scgal.py speed -->` and `<!-- end -->`.
    """
    cells = table.round(3).map(lambda value: "" if pd.isna(value) else str(value))
    markdown = cells.to_markdown(index=False, tablefmt="github", disable_numparse=True)
    marker = f"<!-- {Path(sys.argv[0]).name} {name} -->"
    print(f"\n{marker}\n{markdown}", flush=True)
    if not write:
        return
    for page in PAGES.glob("*.md"):
        before, found, rest = page.read_text(encoding="utf-8").partition(marker)
        if found:
            after = rest[rest.index("<!-- end -->") :]
            page.write_text(f"{before}{marker}\n\n{markdown}\n\n{after}", encoding="utf-8")
            return
    print(f"No page has the line {marker}, so the table was only printed.")


def print_tables(tables: list, description: str) -> None:
    """Run the tables named on the command line, or all of them. Each is a function that gives the rows."""
    by_name = {table.__name__: table for table in tables}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(by_name)}")
    parser.add_argument("--write", action="store_true", help="also rewrite the tables in docs/benchmarks")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(by_name):
        parser.error(f"there is no table {unknown.pop()!r}")
    cc.settings.progress = False
    for name in options.tables or by_name:
        publish(name, pd.DataFrame(by_name[name]()), write=options.write)
