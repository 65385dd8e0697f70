"""Time `cc.tl.scgal`, warmed up, on a quiet machine: `python benchmarks/scgal_speed.py [TABLE ...]`."""

from _harness import hardware, load, measure, print_tables
from scgal_accuracy import LABELLED, labelled, score, simulate

import cellclone as cc


def prepare_pair(dna_name: str, rna_name: str):
    dna = labelled(dna_name) if dna_name in LABELLED else load(f"cn/{dna_name}_dna")
    mdata = cc.pp.combine(dna=dna, rna=load(f"cn/{rna_name}_rna"))
    return lambda: cc.tl.scgal(mdata)


def prepare_method(method: str, name: str):
    dna = labelled(name)
    if method == "scgal":
        return lambda: cc.tl.scgal(dna)
    from _peers import umap_hdbscan

    return lambda: umap_hdbscan(dna, on_components=method == "UMAP of components")


def prepare_large(n_cells: int):
    dna = simulate(n_cells=n_cells, n_clones=8)

    def run():
        cc.tl.scgal(dna)
        return score(dna.obs)

    return run


def pairs() -> list[dict]:
    rows = []
    for pair in (("sa501x3f", "sa501x2b"), ("nci_n87", "nci_n87")):
        result = measure(prepare_pair, *pair, warm_up=("crc04", "crc04"))
        rows.append({"DNA with RNA": pair[0], "seconds": result.seconds, "peak GiB": result.peak_gib})
    return rows


def peers() -> list[dict]:
    rows = []
    for method in ("scgal", "UMAP of states", "UMAP of components"):
        # Above 4,096 cells UMAP compiles other code, so the warm-up is as large as the timed run.
        seconds = {
            name: measure(prepare_method, method, name, warm_up=(method, name)).seconds for name in LABELLED[2:5]
        }
        rows.append({"method": method, **seconds, "total seconds": sum(seconds.values())})
    return rows


def scale() -> list[dict]:
    result = measure(prepare_large, 50_000, warm_up=(200,))
    return [{"cells": 50_000, "seconds": result.seconds, "GiB above input": result.extra_gib, "ARI": result.value}]


if __name__ == "__main__":
    print(hardware())
    print_tables([pairs, peers, scale], __doc__)
