"""Measure `tl.infer_clones` on malignant cells, healthy tissue and clones, beside infercnvpy.

CELLCLONE_DATA=... python benchmarks/infer_accuracy.py [TABLE ...]

The tables that end in `_peer` need infercnvpy.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from _harness import load, print_tables
from _planted import blend, plant
from sklearn.metrics import adjusted_rand_score

import cellclone as cc
from cellclone._data.gene_bins import bins_of_genes

WITH_NORMAL_CELLS = ["lymphoma", "oligodendroglioma", "atc2", "ovarian"]
ALL_MALIGNANT = ["lung_lines", "sa501x2b", "crc11", "nci_n87"]
REAL_CLONES = {
    "crc11": "clone",
    "sa501x2b": "clone_clonealign",
    "atc2": "clone",
    "lung_lines": "clone",
    "crc04": "site",
}
HEALTHY = ["rna/pbmc_zheng_sorted", "rna/pbmc_kang_ifnb", "rna/melanoma_sade_feldman"]
SEEDS = range(3)


def ours(rna, seed=0):
    """Return which cells are malignant, and their clones."""
    cells = cc.tl.infer_clones(rna, rng=seed, copy=True).obs
    return cells["rna_clone_malignant"].to_numpy(), cells["rna_clone"].cat.codes.to_numpy()


def infercnv(rna, seed=0, reference=None):
    """Run infercnvpy as its tutorial does. Clusters above the middle of the clusters' scores are malignant."""
    import infercnvpy as cnv
    import scanpy as sc
    from _peers import leiden, neighbours

    rna = rna[:, rna.var["chromosome"].notna()].copy()
    rna.X, rna.var["chromosome"] = rna.X.astype(np.float32), "chr" + rna.var["chromosome"].astype(str)
    sc.pp.normalize_total(rna, target_sum=1e4)
    sc.pp.log1p(rna)
    cnv.tl.infercnv(rna, reference=None if reference is None else np.asarray(rna.X[reference].mean(axis=0)), n_jobs=2)
    cnv.tl.pca(rna)
    rna.obs["cnv_leiden"] = pd.Categorical(leiden(neighbours(rna.obsm["X_cnv_pca"], seed), seed=seed))
    cnv.tl.cnv_score(rna)
    scores = rna.obs["cnv_score"].to_numpy(float)
    return scores > (scores.min() + scores.max()) / 2, rna.obs["cnv_leiden"].cat.codes.to_numpy()


def tumour_samples(names):
    for name in names:
        rna = load(f"cn/{name}_rna")
        rna.obs["malignant"] = rna.obs.get("malignant", True)
        rna = rna[rna.obs["malignant"].notna().to_numpy()]
        patients = rna.obs["sample"].astype(str) if name == "ovarian" else pd.Series("", rna.obs_names)
        for patient in patients.unique():
            sample = rna[(patients == patient).to_numpy()].copy()
            yield f"{name} {patient}".strip(), sample, sample.obs["malignant"].to_numpy(bool)


def balanced_accuracy(truth, called):
    return pd.Series(called == truth).groupby(truth).mean().mean()


def agreement(truth, found):
    known = truth.notna().to_numpy()
    return adjusted_rand_score(truth[known].astype(str), found[known])


def malignant():
    for name, rna, truth in tumour_samples(WITH_NORMAL_CELLS + ALL_MALIGNANT):
        yield {"sample": name, "malignant": truth.mean(), "no reference": balanced_accuracy(truth, ours(rna)[0])}


def malignant_peer():
    for name, rna, truth in tumour_samples(WITH_NORMAL_CELLS + ALL_MALIGNANT[:1]):
        row = {"sample": name, "no reference": balanced_accuracy(truth, infercnv(rna)[0])}
        if not truth.all():
            half = np.flatnonzero(~truth)[::2]
            row["half of the normal cells"] = balanced_accuracy(truth, infercnv(rna, reference=half)[0])
        yield row


def annotated(name, genome="hg38"):
    rna = load(name)
    cc.pp.annotate_genes(rna, cc.datasets.genes(genome))
    return rna


def healthy():
    """None of these sets is in the table of normal expression. The mouse sets get a few types as `normal`."""
    for name in HEALTHY:
        rna = annotated(name)
        yield {"set": name, "most called malignant": max(ours(rna, seed)[0].mean() for seed in SEEDS)}
    for name, types in {"rna/pancreas_baron_mouse": ["macrophage"], "rna/lung_zilionis": ["T cells"]}.items():
        rna = annotated(name, "mm39")
        cc.tl.infer_clones(rna, normal=("cell_type", types))
        yield {"set": name, "most called malignant": rna.obs["rna_clone_malignant"].mean()}


def one_clone():
    """Give healthy cells of many types the genome of one real clone: they should all be malignant, and one clone."""
    dna = load("cn/ov2295_dna")
    copies = cc.tl.clone_profiles(dna, "clone").X[0]
    for name in HEALTHY[:2]:
        rna, rng = annotated(name, "hg19"), np.random.default_rng(0)
        bins = bins_of_genes(dna, dna.var, rna.var, "hg19")
        ratios = np.nan_to_num(copies[bins] / np.nanmedian(copies), nan=1)
        kept = np.where((rng.random(rna.n_vars) < 0.7) & (bins >= 0), ratios, 1).clip(0.1, 1.5) / 1.5
        rna.X.data = rng.binomial(rna.X.data, kept[rna.X.indices])
        called, clones = ours(rna)
        yield {"set": name, "malignant": called.mean(), "in the largest clone": np.bincount(clones).max() / rna.n_obs}


def planted_clones(method):
    real = load("cn/sa501x2b_rna")
    cells = blend(real[real.obs["clone_clonealign"] == "A"], 2000, 1)
    for name in ("ov2295", "sa501_dlp", "sa1035_dlp", "sa919_met"):
        dna = load(f"cn/{name}_dna")
        for share in (1.0, 0.5):
            rna = plant(dna, cells, share, 1)["rna"]
            truth, found = rna.obs["planted"], method(rna)[1]
            counts = {"planted": truth.nunique(), "found": len(set(found))}
            yield {"dna": name, "share": share, **counts, "ARI": agreement(truth, found)}


def real_clones(method, seeds):
    for name, column in REAL_CLONES.items():
        rna = load(f"cn/{name}_rna")
        results = [method(rna, seed)[1] for seed in seeds]
        scores = [agreement(rna.obs[column], found) for found in results]
        counts = {"labels": rna.obs[column].nunique(), "found": str([len(set(found)) for found in results])}
        yield {"set": name, **counts, "ARI": np.mean(scores), "worst": min(scores)}


def named(name, table):
    table.__name__ = name
    return table


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    clone_tables = [
        named("planted", partial(planted_clones, ours)),
        named("real", partial(real_clones, ours, SEEDS)),
        named("planted_peer", partial(planted_clones, infercnv)),
        named("real_peer", partial(real_clones, infercnv, [0])),
    ]
    print_tables([malignant, healthy, one_clone, malignant_peer, *clone_tables], __doc__)
