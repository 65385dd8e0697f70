"""Time `tl.infer_clones` and infercnvpy's pipeline, on cells blended from those of two ovarian tumours.

CELLCLONE_DATA=... python benchmarks/infer_speed.py
"""

from _harness import hardware, load, measure
from _planted import blend
from infer_accuracy import balanced_accuracy, infercnv

import cellclone as cc


def prepare(method, n_cells):
    rna = blend(load("cn/ovarian_rna"), n_cells, 0, within=["sample", "cell_type"])
    truth = rna.obs["malignant"].to_numpy(bool)

    def run():
        if method == "infercnvpy":
            return balanced_accuracy(truth, infercnv(rna)[0])
        cc.tl.infer_clones(rna)
        return balanced_accuracy(truth, rna.obs["rna_clone_malignant"].to_numpy())

    return run


if __name__ == "__main__":
    print(hardware())
    for n_cells in (2000, 50_000):
        for method in ("infer_clones", "infercnvpy"):
            result = measure(prepare, method, n_cells, warm_up=(method, 300))
            memory = f"{result.peak_gib:.2f} GiB at the peak, {result.extra_gib:.2f} above the input"
            print(
                f"{method}, {n_cells:,} cells: {result.seconds:.1f} s, {memory}, accuracy {result.value:.3f}",
                flush=True,
            )
