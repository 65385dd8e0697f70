"""DACAL on open chromatin, proteins and several assays, beside muon. It takes about five minutes, mostly in muon.

python benchmarks/assays.py [accuracy] [lacking] [joint_speed] [peak_speed]

`ASSAYS_SCALE=0.05` shrinks the simulated peaks, to check that the table runs.
"""

import os
import warnings
from pathlib import Path

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
from _harness import hardware, load, measure, print_tables
from scipy import sparse
from sklearn.metrics import adjusted_rand_score as ari

import cellclone as cc

ATAC = ("forebrain_preissl", "cell_lines_schep")
CITE = ("cite_pbmc_10x", "cite_pbmc_hao", "cite_pbmc_swanson")
SCALE = float(os.environ.get("ASSAYS_SCALE", 1))
RESOLUTION = 0.5
warnings.simplefilter("ignore")


def load_joint(name):
    full = md.read_h5mu(Path(os.environ["CELLCLONE_DATA"]) / "multi" / f"{name}.h5mu")
    mdata = md.MuData({mod: ad.AnnData(part.X, part.obs[[]], part.var[[]]) for mod, part in full.mod.items()})
    mdata.obs["batch"] = full.obs["batch"]
    return mdata, full.obs["cell_type"]


def dacal(data, **options):
    cc.tl.dacal(data, batch_key="batch", **options)
    return data.obs["dacal"]


def accuracy():
    """Give the ARI against the published labels, and that from RNA alone."""
    for name in ATAC:
        adata = load(f"atac/{name}")
        truth, found = adata.obs["cell_type"], dacal(adata, assay="atac")
        yield {"set": name, "labels": truth.nunique(), "types": found.nunique(), "ARI": ari(truth, found)}
    for name in (*CITE, "cortex_snare_chen"):
        mdata, truth = load_joint(name)
        found = dacal(mdata, mod=list(mdata.mod))
        mdata["rna"].obs["batch"] = mdata.obs["batch"]
        row = {"set": name, "labels": truth.nunique(), "types": found.nunique(), "ARI": ari(truth, found)}
        yield row | {"RNA alone": ari(truth, dacal(mdata["rna"]))}


def lacking():
    """Take the proteins from every third cell, and give the largest share of such cells in a type of 30 or more."""
    for name in CITE:
        mdata, truth = load_joint(name)
        lacks, batches = np.arange(mdata.n_obs) % 3 == 0, mdata.obs["batch"]
        mdata = md.MuData({"rna": mdata["rna"], "prot": mdata["prot"][~lacks].copy()})
        mdata.obs["batch"] = batches
        found = dacal(mdata, mod=["rna", "prot"]).loc[truth.index]
        shares = pd.Series(lacks).groupby(found.to_numpy()).agg(["mean", "size"]).query("size >= 30")["mean"]
        scores = {"ARI with": ari(truth[~lacks], found[~lacks]), "ARI without": ari(truth[lacks], found[lacks])}
        yield {"set": name, "largest share": shares.max(), **scores}


def leiden(data, **options):
    import scanpy as sc

    sc.tl.leiden(data, resolution=RESOLUTION, flavor="igraph", n_iterations=2, **options)
    return data.obs["leiden"]


def weighted_neighbours(mdata):
    """Follow muon's CITE-seq tutorial."""
    import muon as mu
    import scanpy as sc

    rna, prot = mdata["rna"], mdata["prot"]
    rna.X, prot.X = rna.X.astype(np.float32), prot.X.toarray().astype(np.float32)
    sc.pp.normalize_total(rna, target_sum=1e4)
    sc.pp.log1p(rna)
    sc.pp.highly_variable_genes(rna, n_top_genes=min(2000, rna.n_vars))
    sc.pp.scale(rna, max_value=10)
    mu.prot.pp.clr(prot)
    for part in (rna, prot):
        sc.pp.pca(part, min(30, part.n_vars - 1))
        sc.pp.neighbors(part)
    mu.pp.neighbors(mdata)
    return leiden(ad.AnnData(obs=mdata.obs[[]]), adjacency=mdata.obsp["connectivities"])


def lsi_with_harmony(adata):
    """Follow muon's ATAC tutorial, which drops the first component."""
    import harmonypy
    import muon as mu
    import scanpy as sc

    adata.X = adata.X.astype(np.float32)
    mu.atac.pp.tfidf(adata, scale_factor=1e4)
    mu.atac.tl.lsi(adata, n_comps=30)
    adata.obsm["X_harmony"] = harmonypy.run_harmony(
        adata.obsm["X_lsi"][:, 1:], adata.obs, "batch", verbose=False
    ).Z_corr
    sc.pp.neighbors(adata, use_rep="X_harmony", metric="cosine", transformer="sklearn")
    return leiden(adata)


def simulate_peaks(n_cells, n_peaks, n_types=12, n_batches=4, fragments=2000):
    """Draw binary cells whose depths vary tenfold. A type opens 3% of the peaks, and a batch tilts all of them."""
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.7, size=n_peaks) * np.where(rng.random((n_types, n_peaks)) < 0.03, 10, 1)
    tilts = rng.lognormal(0, 0.3, (n_batches, n_peaks))
    types, batches = rng.integers(n_types, size=n_cells), rng.integers(n_batches, size=n_cells)
    ends = np.r_[0, np.cumsum(rng.lognormal(np.log(fragments), 0.55, n_cells).astype(int))].astype(np.int32)
    indices = np.empty(ends[-1], np.int32)
    for (kind, batch), rows in pd.Series(types).groupby([types, batches]).indices.items():
        weights = rates[kind] * tilts[batch]
        urn = np.repeat(np.arange(n_peaks, dtype=np.int32), rng.poisson(weights * 20))
        for row in rows:
            indices[ends[row] : ends[row + 1]] = np.sort(rng.choice(urn, ends[row + 1] - ends[row]))
    matrix = sparse.csr_matrix((np.ones(len(indices), np.uint8), indices, ends), (n_cells, n_peaks))
    matrix.sum_duplicates()
    names = [f"chr1:{1000 * peak + 100}-{1000 * peak + 600}" for peak in range(n_peaks)]
    return ad.AnnData(matrix, {"batch": pd.Categorical(batches)}, pd.DataFrame(index=names)), types


def prepare_joint(tool):
    mdata, truth = load_joint("cite_pbmc_swanson")
    return lambda: ari(truth, dacal(mdata, mod=["rna", "prot"]) if tool == "cellclone" else weighted_neighbours(mdata))


def prepare_peaks(tool, n_cells, n_peaks):
    adata, truth = simulate_peaks(n_cells, n_peaks)
    return lambda: ari(truth, dacal(adata) if tool == "cellclone" else lsi_with_harmony(adata))


def side_by_side(prepare, arguments=(), warm_up=None):
    for tool in ("cellclone", "muon"):
        result = measure(prepare, tool, *arguments, warm_up=warm_up and (tool, *warm_up))
        yield {"tool": tool, "seconds": result.seconds, "peak GiB": result.peak_gib, "ARI": result.value}


def joint_speed():
    """Time a first call on 1,262 cells with genes and proteins, with its imports and muon's compilation."""
    return side_by_side(prepare_joint)


def peak_speed():
    """Time 50,000 simulated cells by 200,000 peaks."""
    return side_by_side(prepare_peaks, (int(50_000 * SCALE), int(200_000 * SCALE)), (400, 10_000))


if __name__ == "__main__":
    print(hardware())
    print_tables([accuracy, lacking, joint_speed, peak_speed], __doc__)
