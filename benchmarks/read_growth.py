"""Time every reader on a file of the usual size, and on one with ten times the cells.

    python benchmarks/read_growth.py [--write]

It takes about a minute, and up to 0.5 GB in the temporary folder.
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from _harness import print_tables
from pyarrow import csv

import cellclone as cc
from cellclone.io._metadata import with_metrics

N_CELLS = 300
N_CHROMOSOMES = 24
CHROMOSOME_LENGTH = 120_000_000
SEGMENTS_PER_CHROMOSOME = 5
INFERCNV_RUN = "17_HMM_predHMMi6.hmm_mode-cells"


def save(path, columns, header=True):
    """Write columns separated by tabs, after whatever the file holds."""
    with path.open("ab") as file:
        if header:
            file.write("\t".join(columns).encode() + b"\n")
        options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
        csv.write_csv(pa.table(columns), file, options)
    return path


def cell_names(numbers):
    """Return the name of each numbered cell."""
    return pa.array([f"cell{number}" for number in range(numbers.max() + 1)]).take(numbers)


def states(shape):
    """Return random copy numbers from 1 to 4."""
    return np.random.default_rng(0).integers(1, 5, shape, dtype=np.int8)


def bins(n_cells, size):
    """Return the cell of each row of a long table of even bins, and its coordinates from 0."""
    per_chromosome = CHROMOSOME_LENGTH // size
    cell, place = np.divmod(np.arange(n_cells * N_CHROMOSOMES * per_chromosome), N_CHROMOSOMES * per_chromosome)
    start = place % per_chromosome * size
    return cell, {"chrom": place // per_chromosome + 1, "start": start, "end": start + size}


def segments(n_cells, size):
    """Return the same for segments, with each cell's own breakpoints at random multiples of `size`."""
    n_rows = n_cells * N_CHROMOSOMES * SEGMENTS_PER_CHROMOSOME
    chromosome, place = np.divmod(np.arange(n_rows), SEGMENTS_PER_CHROMOSOME)
    stretch = CHROMOSOME_LENGTH // SEGMENTS_PER_CHROMOSOME
    start = place * stretch + np.random.default_rng(0).integers(0, stretch // size, n_rows) * size
    start[place == 0] = 0
    end = np.where(place == SEGMENTS_PER_CHROMOSOME - 1, CHROMOSOME_LENGTH, np.roll(start, -1))
    return chromosome // N_CHROMOSOMES, {"chrom": chromosome % N_CHROMOSOMES + 1, "start": start, "end": end}


def hmmcopy(folder, n_cells, layout, size, **options):
    """Write a long table of states, and return the call that reads it. The functions below do likewise."""
    cell, places = layout(n_cells, size)
    path = save(folder / "calls.tsv", {"cell_id": cell_names(cell), **places, "state": states(len(cell))})
    return partial(cc.io.read_hmmcopy, path, **options)


def pairs(folder, n_cells, read, column, mark, size):
    """Write both alleles in one column."""
    cell, places = bins(n_cells, size)
    alleles = pa.array([f"{a}{mark}1" for a in range(5)]).take(states(len(cell)))
    return partial(read, save(folder / "calls.tsv", {"cell": cell_names(cell), **places, column: alleles}))


def medicc2(folder, n_cells):
    """Write alleles on shared segments."""
    cell, places = bins(n_cells, 5_000_000)
    columns = {"sample_id": cell_names(cell), **places, "cn_a": states(len(cell)), "cn_b": np.ones_like(cell)}
    return partial(cc.io.read_medicc2, save(folder / "calls.tsv", columns))


def cellranger(folder, n_cells, **options):
    """Write the segments of the cells and the tree's nodes, on a grid of 20 kb."""
    node, places = segments(2 * n_cells - 1, 20_000)
    save(folder / "node_cnv_calls.bed", places | {"id": node, "copy_number": states(len(node))})
    cells = np.arange(n_cells)
    save(folder / "per_cell_summary_metrics.csv", {"barcode": cell_names(cells), "cell_id": cells})
    return partial(cc.io.read_cellranger_dna, folder, **options)


def aneufinder(folder, n_cells):
    """Write a track of segments for each cell."""
    cell, places = segments(n_cells, 1_000_000)
    rows = pa.table(places | {"state": [f"{state}-somy" for state in states(len(cell))]})
    size = len(cell) // n_cells
    for number in range(n_cells):
        with (folder / "CNV.bed").open("a") as file:
            file.write(f'track name="CNV state for cell{number}"\n')
        save(folder / "CNV.bed", rows.slice(number * size, size), header=False)
    return partial(cc.io.read_aneufinder, folder / "CNV.bed")


def infercnv(folder, n_cells):
    """Write 1,000 altered genes of 8,000 for each cell, and the two files that list the rest."""
    names = pa.array([f"GENE{gene}" for gene in range(8000)])
    start = np.arange(8000) * 10_000 + 1
    genes = pa.table({"gene": names, "chr": np.ones(8000, int), "start": start, "end": start + 999})
    cell, gene = np.divmod(np.arange(n_cells * 1000), 1000)
    rows = genes.take(gene + cell % 5 * 1000)
    columns = {"cell_group_name": cell_names(cell), "state": np.full(len(cell), 4)}
    columns |= dict(zip(rows.column_names, rows.columns, strict=True))
    save(folder / f"{INFERCNV_RUN}.genes_used.dat", genes.to_pydict())
    save(
        folder / f"{INFERCNV_RUN}.cell_groupings",
        dict.fromkeys(["cell_group_name", "cell"], cell_names(np.arange(n_cells))),
    )
    return partial(cc.io.read_infercnv, save(folder / f"{INFERCNV_RUN}.pred_cnv_genes.dat", columns))


def wide_columns(n_cells):
    """Return the columns of a wide table of bins of 500 kb."""
    _, places = bins(1, 500_000)
    return places | {f"cell{number}": row for number, row in enumerate(states((n_cells, len(places["start"]))))}


def ginkgo(folder, n_cells):
    """Write a column for each cell."""
    return partial(cc.io.read_ginkgo, save(folder / "SegCopy", wide_columns(n_cells)))


def cells_in_rows(folder, n_cells):
    """Write a row for each cell."""
    _, places = bins(1, 500_000)
    names = [f"chr{name}:{start}-{end}" for name, start, end in zip(*places.values(), strict=True)]
    columns = {"cell": cell_names(np.arange(n_cells))} | dict(zip(names, states((len(names), n_cells)), strict=True))
    return partial(cc.io.read_table, save(folder / "cells.tsv", columns))


def data_frame(folder, n_cells):
    """Build a data frame with a column for each cell."""
    return partial(cc.io.read_table, pd.DataFrame(wide_columns(n_cells)))


def metadata(folder, n_cells):
    """Write three columns for a hundred times the cells, as RNA has."""
    cells = np.arange(100 * n_cells)
    columns = {"cell": cell_names(cells), "donor": cell_names(cells % 9), "reads": cells, "share": cells / len(cells)}
    obs = pd.DataFrame(index=columns["cell"].to_pylist())
    return partial(with_metrics, obs, save(folder / "cells.tsv", columns))


READERS = {
    "`read_hmmcopy`, bins of 500 kb": partial(hmmcopy, layout=bins, size=500_000),
    "`read_hmmcopy`, segments on a grid of 500 kb": partial(hmmcopy, layout=segments, size=500_000),
    "`read_chisel`": partial(pairs, read=cc.io.read_chisel, column="HAP_CN", mark="|", size=5_000_000),
    "`read_seacon`": partial(pairs, read=cc.io.read_seacon, column="CN", mark=",", size=1_000_000),
    "`read_medicc2`": medicc2,
    "`read_cellranger_dna`, segments on a grid of 20 kb": cellranger,
    "The same with `bin_size=500_000`": partial(cellranger, bin_size=500_000),
    "`read_aneufinder`": aneufinder,
    "`read_infercnv`": infercnv,
    "`read_ginkgo`": ginkgo,
    "`read_table`, cells in rows": cells_in_rows,
    "`read_table`, a data frame": data_frame,
    "Metadata": metadata,
}


def measure(prepare, n_cells):
    """Return the shape of the result, and the faster of two readings."""
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        read = prepare(Path(folder), n_cells)
        for _ in range(2):
            start = time.perf_counter()
            shape = read().shape
            seconds.append(time.perf_counter() - start)
    return "{:,} by {:,}".format(*shape), min(seconds)


def growth():
    for name, prepare in READERS.items():
        small, before = measure(prepare, N_CELLS)
        large, after = measure(prepare, 10 * N_CELLS)
        yield {
            "Reader": name,
            "Usual size": small,
            "Seconds": before,
            "Ten times the cells": large,
            "Times as long": round(after / before, 1),
        }


if __name__ == "__main__":
    print_tables([growth], __doc__)
