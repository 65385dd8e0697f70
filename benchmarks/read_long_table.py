"""Time `cc.io.read_hmmcopy` against `pandas.read_csv` with `pivot`, on tables of up to 30 million rows.

    python benchmarks/read_long_table.py [--write]

The largest table takes 1.6 GB in the temporary folder.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from _harness import measure, print_tables
from pyarrow import csv

import cellclone as cc

N_BINS, BINS_PER_CHROMOSOME, BIN_SIZE = 6000, 250, 500_000


def write_table(path, n_cells, shuffled):
    """Write random states of `n_cells` cells in the layout of DLP+."""
    rng = np.random.default_rng(0)
    names = pa.array([f"SA501X4XB00794-A90703-R{cell // 100:02}-C{cell % 100:02}" for cell in range(n_cells)])
    chromosomes = pa.array([*map(str, range(1, 23)), "X", "Y"])
    rows = rng.permutation(n_cells * N_BINS) if shuffled else np.arange(n_cells * N_BINS)
    with path.open("wb") as file:
        file.write(b"chr,start,end,state,cell_id\n")
        for part in np.array_split(rows, 1 + len(rows) // 10**6):
            cell, place = np.divmod(part, N_BINS)
            chromosome, start = place // BINS_PER_CHROMOSOME, place % BINS_PER_CHROMOSOME * BIN_SIZE + 1
            state = rng.integers(0, 9, len(part))
            columns = [chromosomes.take(chromosome), start, start + BIN_SIZE - 1, state, names.take(cell)]
            options = csv.WriteOptions(include_header=False, quoting_style="none")
            csv.write_csv(pa.table(columns, names=list("abcde")), file, options)


def with_cellclone(path):
    """Prepare a call of the reader."""
    read = cc.io.read_hmmcopy
    return lambda: read(path).X


def with_pandas(path):
    """Prepare the usual two lines of pandas."""

    def run():
        table = pd.read_csv(path, dtype={"chr": str})
        return table.pivot(index="cell_id", columns=["chr", "start", "end"], values="state").to_numpy()

    return run


def beside_pandas():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "reads.csv")
        for n_cells, shuffled in [(500, False), (5000, False), (5000, True)]:
            write_table(path, n_cells, shuffled)
            ours, theirs = measure(with_cellclone, path), measure(with_pandas, path)
            # pandas does not put the bins in genome order.
            if not np.array_equal(np.sort(ours.value), np.sort(theirs.value)):
                raise SystemExit("The two matrices differ.")
            yield {
                "Rows": f"{n_cells * N_BINS:,}" + (", shuffled" if shuffled else ""),
                "cellclone": f"{ours.seconds:.1f} s, {ours.peak_gib:.2f} GiB",
                "pandas": f"{theirs.seconds:.1f} s, {theirs.peak_gib:.2f} GiB",
                "Speed-up": round(theirs.seconds / ours.seconds, 1),
            }


if __name__ == "__main__":
    print_tables([beside_pandas], __doc__)
