"""Time every public function and command on a small and a large simulated input, slowest first.

    python benchmarks/wide.py [--write]
    python benchmarks/wide.py --sizes large --only tl.markers --profile --inputs FOLDER

Each case runs in a process of its own. Functions are warmed up on the small input, and plots include saving a PNG.
Commands start afresh, so their times include importing torch. `benchmarks/_wide_inputs.py` has the inputs' sizes.
"""

import argparse
import cProfile
import io
import multiprocessing
import os
import pstats
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from _harness import hardware, measure, publish
from _wide_inputs import SIZES, Inputs

import cellclone as cc
from cellclone._settings import progress
from cellclone.cli import main as command_line
from cellclone.cli._parser import COMMANDS as OFFERED_COMMANDS
from cellclone.datasets import _genes
from cellclone.pl import _layouts

PUBLIC = [f"{part}.{name}" for part in cc.__all__ if part != "settings" for name in getattr(cc, part).__all__]
PUBLIC += [f"cellclone {command}" for command in OFFERED_COMMANDS]
# Importing these anew for each case would take longer than most cases do.
PRELOADED = ["__main__", "bioframe", "matplotlib.pyplot", "scanpy", "torch", "torch._dynamo"]


def given(*arguments, **options) -> tuple[tuple, dict]:
    return arguments, options


def labels(inputs: Inputs) -> tuple[tuple, dict]:
    return given(inputs.atlas.obs["cell_type"], inputs.atlas.obs["dacal"])


def embedded(inputs: Inputs, *keys: str) -> tuple[tuple, dict]:
    return given(inputs.atlas.obsm["X_dacal"], *(inputs.atlas.obs[key] for key in keys))


def query(inputs: Inputs) -> tuple[tuple, dict]:
    cells = ad.read_h5ad(inputs.folder / "query.h5ad")
    return given(cells, inputs.atlas, batch_key="batch", labels_key="cell_type")


def dna_query(inputs: Inputs) -> tuple[tuple, dict]:
    cells = cc.datasets.simulate_clones(**inputs.size.clones | {"n_rna_cells": 0, "noise": 1.5})["dna"]
    return given(cells, inputs.tumour["dna"], key="scgal")


def reads(inputs: Inputs) -> tuple[tuple, dict]:
    dna = inputs.tumour["dna"]
    return given(ad.AnnData(np.random.default_rng(0).poisson(20.0 * dna.X).astype(np.uint16), var=dna.var))


def rna_alone(inputs: Inputs) -> tuple[tuple, dict]:
    rna = ad.read_h5ad(inputs.folder / "rna.h5ad")
    return given(rna, normal=(rna.obs["clone"] == "normal").to_numpy())


def on_tumour(*arguments, **options) -> Callable:
    return lambda inputs: given(inputs.tumour, *arguments, **options)


def on_atlas(*arguments, **options) -> Callable:
    return lambda inputs: given(inputs.atlas, *arguments, **options)


def reading(name: str) -> Callable:
    return lambda inputs: given(inputs.folder / name)


def writing(name: str) -> Callable:
    return lambda inputs: given(inputs.tumour, inputs.folder / f"written.{name}", overwrite=True)


# Each case names a function, perhaps with a remark, and gives its arguments. Making them is not timed.
FUNCTIONS: dict[str, Callable[[Inputs], tuple[tuple, dict]]] = {
    "datasets.cellbench": lambda inputs: given(),
    "datasets.genes": lambda inputs: given("hg38"),
    "datasets.sa501": lambda inputs: given(),
    "datasets.simulate_batches": lambda inputs: given(**inputs.size.batches),
    "datasets.simulate_clones": lambda inputs: given(**inputs.size.clones),
    "io.read_aneufinder": reading("CNV.bed"),
    "io.read_backed": reading("atlas.h5ad"),
    "io.read_cellranger_dna": reading("node_cnv_calls.bed"),
    "io.read_chisel": reading("calls.tsv"),
    "io.read_ginkgo": reading("SegCopy"),
    "io.read_hmmcopy": reading("reads.csv"),
    "io.read_infercnv": reading("pred_cnv_genes.dat"),
    "io.read_medicc2": reading("profiles.tsv"),
    "io.read_seacon": reading("seacon.tsv"),
    "io.read_table": reading("wide.csv"),
    "io.write_bed": writing("bed"),
    "io.write_labels": writing("csv"),
    "io.write_medicc2": writing("tsv"),
    "io.write_report": writing("html"),
    "io.write_report (types)": lambda inputs: given(inputs.atlas, inputs.folder / "types.html", overwrite=True),
    "io.write_results": writing("h5mu"),
    "io.write_seg": writing("seg"),
    "metrics.ari": labels,
    "metrics.batch_mixing": lambda inputs: embedded(inputs, "batch", "cell_type"),
    "metrics.calinski_harabasz": lambda inputs: embedded(inputs, "dacal"),
    "metrics.deviation_ratio": labels,
    "metrics.evaluate": on_atlas("dacal", truth_key="cell_type", batch_key="batch"),
    "metrics.f1": labels,
    "metrics.nmi": labels,
    "metrics.silhouette": lambda inputs: embedded(inputs, "dacal"),
    "pl.batch_composition": on_atlas(),
    "pl.clone_composition": on_tumour("site"),
    "pl.clone_fish": on_tumour("site"),
    "pl.clone_heatmap": on_tumour(),
    "pl.clone_heatmap (consensus)": on_tumour(consensus=True),
    "pl.clone_profiles": on_tumour(),
    "pl.clone_tree": on_tumour(),
    "pl.dosage": on_tumour(),
    "pl.embedding": on_atlas(),
    "pl.metrics": lambda inputs: given(cc.metrics.evaluate(inputs.atlas, "dacal", truth_key="cell_type")),
    "pl.model_selection": on_atlas(),
    "pl.sankey": on_atlas("cell_type", "dacal"),
    "pl.training": on_atlas(),
    "pp.annotate_genes": lambda inputs: given(inputs.tumour, inputs.folder / "genes.gtf", genome="hg19"),
    "pp.call_states": reads,
    "pp.combine": lambda inputs: given(**inputs.tumour.mod),
    "pp.prepare_dna": on_tumour(),
    "pp.prepare_rna": on_atlas(batch_key="batch"),
    "pp.qc_dna": on_tumour(),
    "pp.rebin": lambda inputs: given(inputs.tumour["dna"], 5_000_000),
    "tl.assign_clones": on_tumour(),
    "tl.clone_composition": on_tumour("site"),
    "tl.clone_expression": on_tumour(),
    "tl.clone_genes": on_tumour(),
    "tl.clone_profiles": on_tumour(),
    "tl.clone_tree": on_tumour(),
    "tl.composition_test": on_atlas("batch", "arm"),
    "tl.corrected_expression": on_atlas(),
    "tl.dacal": on_atlas(batch_key="batch"),
    "tl.dacal (from disk)": lambda inputs: given(cc.io.read_backed(inputs.folder / "atlas.h5ad"), batch_key="batch"),
    "tl.infer_clones": rna_alone,
    "tl.map_query": query,
    "tl.map_query (DNA)": dna_query,
    "tl.markers": on_atlas(),
    "tl.name_types": lambda inputs: given(inputs.atlas, {gene: [gene] for gene in inputs.atlas.var_names[:30]}),
    "tl.recut": on_atlas(2),
    "tl.recut (DNA)": on_tumour(2, key="scgal"),
    "tl.relabel": on_tumour({"0": "major"}, key="scgal"),
    "tl.scgal": on_tumour(),
}
COMMANDS = {
    "cellclone scgal": ["scgal", "{}/raw_tumour.h5mu", "--output", "{}/command.h5mu"],
    "cellclone dacal": ["dacal", "{}/atlas.h5ad", "--output", "{}/command.h5ad"],
    "cellclone infer": ["infer", "{}/rna.h5ad", "--normal", "clone", "normal", "--output", "{}/command.h5ad"],
    "cellclone map": ["map", "{}/query.h5ad", "--reference", "{}/atlas.h5ad", "--output", "{}/command.h5ad"],
    "cellclone demo": ["demo", "--output", "{}/demo"],
}
START_UP = {
    "import anndata": ["-c", "import anndata"],
    "import cellclone": ["-c", "import cellclone"],
    "cellclone --help": ["-m", "cellclone", "--help"],
}


def run_command(arguments: list[str]) -> None:
    with redirect_stdout(io.StringIO()):
        if command_line([*arguments, "--overwrite"]):
            raise RuntimeError(f"`cellclone {arguments[0]}` failed")


def draw(plot: Callable[..., object]) -> None:
    import matplotlib.pyplot as plt

    plot(show=False)
    plt.gcf().savefig(io.BytesIO(), format="png")
    plt.close("all")


def prepare(case: str, root: Path, size: str, profile: bool = False) -> Callable[[], None]:
    warnings.simplefilter("ignore")
    # The warm-up must not leave the answer behind.
    _genes._read.cache_clear()
    _layouts._remembered_layout.cache_clear()
    inputs = Inputs(root, size)
    if case in COMMANDS:
        call = partial(run_command, [word.format(inputs.folder) for word in COMMANDS[case]])
    else:
        part, name = case.split()[0].split(".")
        arguments, options = FUNCTIONS[case](inputs)
        call = partial(getattr(getattr(cc, part), name), *arguments, **options)
        call = partial(draw, call) if part == "pl" else call

    def run() -> None:
        if profile:
            with cProfile.Profile(time.process_time) as profiler:
                call()
            pstats.Stats(profiler).sort_stats("cumulative").print_stats(40)
        else:
            call()

    return run


def costs(case: str, root: Path, size: str, profile: bool) -> dict[str, float]:
    options = {} if case in COMMANDS else {"warm_up": (case, root, "small"), "start": "forkserver"}
    result = measure(prepare, case, root, size, profile, **options)
    return {f"Seconds, {size}": result.seconds, f"Extra GiB, {size}": result.extra_gib}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="TEXT", help="the cases whose names hold any of these"
    )
    parser.add_argument("--profile", action="store_true", help="also print where each case spends its CPU time")
    parser.add_argument("--inputs", type=Path, metavar="FOLDER", help="keep the inputs here, for another run")
    parser.add_argument("--write", action="store_true", help="also rewrite the table in docs/benchmarks")
    args = parser.parse_args()
    if missing := sorted(set(PUBLIC) - {*FUNCTIONS, *COMMANDS}):
        sys.exit(f"These public functions and commands have no case: {missing}")
    cases = [case for case in [*FUNCTIONS, *COMMANDS] if any(text in case for text in args.only)]
    if not cases:
        parser.error("no case has such a name")
    multiprocessing.set_forkserver_preload(PRELOADED)
    os.environ["MPLBACKEND"] = "Agg"
    if os.environ.get("CELLCLONE_DATA"):
        os.environ.setdefault("CELLCLONE_CACHE", str(Path(os.environ["CELLCLONE_DATA"]) / "originals"))

    print(hardware())
    for name, arguments in START_UP.items():
        start = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
        print(f"{name}: {min(timeit.repeat(start, number=1, repeat=3)):.2f} s")
    rows, failures = {case: {} for case in cases}, []
    with tempfile.TemporaryDirectory() as scratch:
        root = args.inputs or Path(scratch)
        for size in {"small", *args.sizes}:
            Inputs(root, size).write()
        for case, size in progress([(case, size) for case in cases for size in args.sizes], "Timing"):
            try:
                rows[case] |= costs(case, root, size, args.profile)
            except Exception as error:  # One broken case should not cost the rest of a long run.
                failures.append(f"{case} failed on the {size} input: {error!r}")
    if not (table := pd.DataFrame.from_dict(rows, orient="index")).empty:
        table = table.sort_values(table.columns[-2], ascending=False).map("{:.2f}".format)
        publish("costs", table.rename(index="`{}`".format).reset_index(names="Call"), write=args.write)
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
