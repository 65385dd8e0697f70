"""Compute the table of normal expression that `tl.infer_clones` ships with.

CELLCLONE_DATA=... python benchmarks/infer_table.py
"""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
from _harness import load

import cellclone as cc
from cellclone._data import normal_expression
from cellclone._genome.gene_names import gene_names, match_genes

# Each source's set, its healthy human cells, and its credit.
SOURCES = {
    "pancreas": ("pancreas_cross_species", "species == 'human'", "Baron et al. 2016, GSE84133"),
    "marrow": ("marrow_van_galen", "condition == 'BM'", "the healthy donors of van Galen et al. 2019, GSE116256"),
    "blood": ("pbmc_10x_3donor", "batch == batch", "10x Genomics, with the types of Huang et al. 2020"),
}
FEWEST_CELLS = 10
FEWEST_COUNTS = 60_000
PSEUDOCOUNT_PER_MILLION = 5
LEAST_PER_MILLION = 3


def type_profiles(source, genes):
    """Return each type's log counts per million, as genes by types; NaN for the genes that the set lacks."""
    name, healthy, _ = SOURCES[source]
    cells = load(f"rna/{name}")
    cells = cells[cells.obs.eval(healthy).to_numpy()]
    # The sets have older symbols, which the older build's ids translate.
    older = cc.datasets.genes("hg19").drop_duplicates("symbol").set_index("symbol")["gene_id"]
    var = pd.DataFrame({"gene_id": cells.var_names.map(older)}, cells.var_names)
    columns = match_genes(gene_names(genes), gene_names(var))
    profiles = {}
    for cell_type, rows in cells.obs.groupby("cell_type", observed=True).indices.items():
        sums = np.where(columns >= 0, np.asarray(cells.X[rows].sum(axis=0, dtype=float)).ravel()[columns], np.nan)
        if len(rows) >= FEWEST_CELLS and np.nansum(sums) >= FEWEST_COUNTS:
            profiles[f"{source}: {cell_type}"] = np.log(1e6 * sums / np.nansum(sums) + PSEUDOCOUNT_PER_MILLION)
    return pd.DataFrame(profiles, genes.index)


def normal_table():
    genes = cc.datasets.genes("hg38").query("biotype == 'protein_coding' and symbol != ''").drop_duplicates("symbol")
    genes = genes[genes["chromosome"].astype(str).str.isdecimal()].set_index("gene_id")[["symbol", "chromosome"]]
    logs = pd.concat([type_profiles(source, genes) for source in SOURCES], axis=1)
    means = logs.mean(axis=1)
    known = (logs.notna().mean(axis=1) > 0.5) & (means > np.log(LEAST_PER_MILLION + PSEUDOCOUNT_PER_MILLION))
    return genes.join(logs.where(logs.notna(), means, axis=0).round(1))[known].reset_index()


if __name__ == "__main__":
    credits = "".join(f"# {source}: {credit}\n" for source, (*_, credit) in SOURCES.items())
    head = f"# ln(counts per million + {PSEUDOCOUNT_PER_MILLION}) of normal cell types, by benchmarks/infer_table.py\n"
    table = normal_table()
    text = head + credits + table.to_csv(index=False, lineterminator="\n")
    path = Path(normal_expression.__file__).with_name(normal_expression.TABLE_FILE)
    path.write_bytes(gzip.compress(text.encode(), mtime=0))
    print(f"{len(table)} genes and {table.shape[1] - 3} types, {path.stat().st_size:,} bytes")
