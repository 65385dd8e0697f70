"""Public data sets, built from their authors' files."""

import warnings
from typing import Literal

import anndata as ad
import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse
from scipy.io import loadmat

from .._data.multimodal import new_mudata
from .._data.options import check_choice
from .._genome.coordinates import chromosomes, genome_order
from ._cache import fetch
from ._hg19 import bin_table, tile


def sa501(*, dna: Literal["x3f", "dlp"] = "x3f") -> MuData:
    """Load SA501, a breast cancer xenograft, with the copy numbers and the expression of different cells.

    The files (under 3 MB) are downloaded once, into the folder that the environment variable `CELLCLONE_CACHE` names,
    or else the user's cache folder.

    Parameters
    ----------
    dna
        "x3f" is the library of the scGAL paper: 260 cells in 150 kb bins from Zahn et al. 2017, who found three clones.
        It has no labels. "dlp" is 2,225 cells of several passages in 500 kb bins from Kabeer et al. 2024, with their
        clones in `obs["clone"]`, and `obs["sample_id"]`.

    Returns
    -------
    A MuData on hg19, with integer copy numbers in "dna". "rna" has the UMI counts of 504 cells from Campbell et al.
    2019, as filtered by the authors of CONGAS; it lacks chromosomes 13, 21, 22, X and Y. The genes that their file
    places once, which hold over 98% of the counts, have coordinates.

    Examples
    --------
    >>> import cellclone as cc
    >>> mdata = cc.datasets.sa501()
    >>> mdata["dna"].shape, mdata["rna"].shape
    ((260, 20651), (504, 7219))
    """
    readers = {"x3f": _sa501_x3f, "dlp": _sa501_dlp}
    check_choice("dna", dna, readers)
    mods = {"dna": readers[dna](), "rna": _sa501_rna()}
    for adata in mods.values():
        adata.uns["genome"] = "hg19"
    return new_mudata(mods)


def _sa501_x3f() -> AnnData:
    states = np.ascontiguousarray(loadmat(fetch("SA501X3F.mat"))["SA501X3F"])
    # The file has neither cell names nor coordinates, and tiling hg19 gives exactly its number of bins.
    cells = pd.DataFrame(index=[f"SA501X3F_{i:03}" for i in range(len(states))])
    return AnnData(states, obs=cells, var=tile(150_000, with_y=True))


def _sa501_dlp() -> AnnData:
    states = pd.read_csv(fetch("SA501_total_merged_filtered_states.csv.gz"), index_col=0)
    clones = pd.read_csv(fetch("SA501_cell_clones.csv.gz"), index_col="cell_id")["clone_id"].reindex(states.columns)
    cells = pd.DataFrame({"clone": clones, "sample_id": [name.split("-")[0] for name in states]}, dtype="category")
    bins = bin_table([(name, int(start), int(end)) for name, start, end in states.index.str.split("_")])
    order = genome_order(bins)
    return AnnData(np.ascontiguousarray(states.to_numpy(np.uint8)[order].T), obs=cells, var=bins.iloc[order])


def _sa501_rna() -> AnnData:
    import rdata

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Missing constructor")  # For the fitted models that the file also holds.
        fit = rdata.read_rda(fetch("clonealign_data.rda"))["X"]
    counts = fit["data"]["gene_counts"].to_pandas()
    # Only the table of differential expression has the genes' own coordinates.
    places = fit["DE"]["table"].drop_duplicates("gene", keep=False).set_index("gene").reindex(counts.index)
    genes = pd.DataFrame(
        {
            "chromosome": chromosomes(places["chr"].to_numpy()),
            "start": places["from"].array,
            "end": places["to"].array,
        },
        index=ad.utils.make_index_unique(pd.Index(counts.index.tolist())),
    )
    cells = pd.DataFrame(index=counts.columns.tolist())
    return AnnData(sparse.csr_matrix(counts.to_numpy(np.float32).T), obs=cells, var=genes)


def cellbench() -> AnnData:
    """Load three lung cancer cell lines sequenced with CEL-seq2 and Drop-seq, from CellBench (Tian et al. 2019).

    The files (under 4 MB) are downloaded once, as for :func:`sa501`.

    Returns
    -------
    The UMI counts of the single cells, as CSR, for the Ensembl genes that both protocols report. `obs["batch"]` is the
    protocol, and `obs["cell_type"]` is the line that the authors called from each cell's genotype.

    Examples
    --------
    >>> import cellclone as cc
    >>> cc.datasets.cellbench().obs["batch"].value_counts().to_dict()
    {'celseq2': 240, 'dropseq': 210}
    """
    batches = {protocol: _cellbench_batch(protocol) for protocol in ("celseq2", "dropseq")}
    adata = ad.concat(batches, label="batch", index_unique="_")
    adata.obs["cell_type"] = adata.obs["cell_type"].astype("category")
    return adata


def _cellbench_batch(protocol: str) -> AnnData:
    cells = pd.read_csv(fetch(f"sc_{protocol}.metadata.csv.gz"))
    lines = cells.loc[cells["demuxlet_cls"] == "SNG", "cell_line_demuxlet"]
    counts = pd.read_csv(fetch(f"sc_{protocol}.count.csv.gz"))[lines.index]
    return AnnData(sparse.csr_matrix(counts.to_numpy(np.float32).T), obs=lines.to_frame("cell_type"), var=counts[[]])
