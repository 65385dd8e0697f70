"""Measure the time and size of the report of each kind of result, on simulated cells.

Run `python benchmarks/report.py [--write]`. The fits take most of the time, and are not counted.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata as ad
import numpy as np
from _harness import print_tables

import cellclone as cc

N_CELLS = 50_000
N_SAMPLES = 12


def with_samples(adata):
    adata.obs["sample"] = [f"sample {number}" for number in np.arange(adata.n_obs) % N_SAMPLES]
    return adata


def results(n_cells):
    tumour = cc.datasets.simulate_clones(
        n_cells=n_cells, n_rna_cells=n_cells, n_clones=8, n_branch_events=8, bin_size=500_000, normal_share=0.1
    )
    dna, rna = with_samples(tumour["dna"]), with_samples(tumour["rna"])
    cc.tl.scgal(dna)
    yield "Clones", dna
    cc.tl.assign_clones(tumour)
    yield "Clones, and as many assigned RNA cells", tumour
    rna = ad.AnnData(rna.X, rna.obs[["clone", "sample"]], rna.var[["chromosome", "start", "end"]], {"genome": "hg19"})
    cc.tl.infer_clones(rna, normal=("clone", "normal"))
    yield "Clones from RNA alone", rna

    atlas = cc.datasets.simulate_batches(n_cells=n_cells, n_types=20, n_batches=N_SAMPLES)
    query = ad.AnnData(atlas.X, atlas.obs[["batch"]], atlas.var)
    cc.tl.dacal(atlas, batch_key="batch")
    yield "Cell types", atlas
    cc.tl.map_query(query, atlas, batch_key="batch", labels_key="cell_type")
    yield "A mapped query", query


def reports():
    with TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        for name, data in results(N_CELLS):
            start = time.perf_counter()
            cc.io.write_report(data, path, overwrite=True)
            yield {
                "Result": name,
                "Cells x features": f"{data.n_obs:,} x {data.n_vars:,}",
                "Seconds": round(time.perf_counter() - start, 1),
                "MB": round(path.stat().st_size / 1e6, 1),
            }


if __name__ == "__main__":
    print_tables([reports], __doc__)
