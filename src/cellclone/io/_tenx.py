"""Read expression in the layouts of 10x Genomics, as Cell Ranger, STARsolo and GEO give them."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
from anndata import AnnData
from anndata.utils import make_index_unique
from scipy import sparse

GENE_TYPE = "Gene Expression"
_MATRIX_NAME = re.compile(r"(?P<before>[^.].*|)matrix(?P<after>.*)\.mtx(\.gz)?")
# Where the filtered matrix lies below the folder that a user names.
_SUBFOLDERS = (
    "filtered_feature_bc_matrix",
    "outs/filtered_feature_bc_matrix",
    "count/sample_filtered_feature_bc_matrix",
    "filtered_gene_bc_matrices/*",
    "outs/filtered_gene_bc_matrices/*",
    "filtered",
    "Gene/filtered",
    "Solo.out/Gene/filtered",
)


@dataclass(frozen=True)
class MatrixFiles:
    """The three files of one sample."""

    matrix: Path
    features: Path
    barcodes: Path


def _beside(matrix: Path, *words: str) -> Path:
    """Find the table whose name is the matrix's, with one of `words` in place of "matrix"."""
    parts = _MATRIX_NAME.fullmatch(matrix.name)
    names = [f"{parts['before']}{word}{parts['after']}.tsv" for word in words] if parts else []
    for name in names:
        for path in (matrix.with_name(f"{name}.gz"), matrix.with_name(name)):
            if path.is_file():
                return path
    raise ValueError(f"{matrix} needs {' or '.join(names)} beside it, with or without .gz.")


def _matrices_in(folder: Path) -> list[Path]:
    paths = sorted(path for path in folder.glob("*.mtx*") if _MATRIX_NAME.fullmatch(path.name))
    # A matrix that was unpacked beside its archive is one sample.
    return [path for path in paths if path.with_name(f"{path.name}.gz") not in paths]


def find_matrices(path: Path) -> list[MatrixFiles]:
    """Return the samples at `path`: a matrix file, a folder with any number of them, or a run's folder."""
    if not path.is_dir():
        matrices = [path] if _MATRIX_NAME.fullmatch(path.name) else []
    elif not (matrices := _matrices_in(path)):
        patterns = ["*"] if path.name == "filtered_gene_bc_matrices" else _SUBFOLDERS
        matrices = [matrix for pattern in patterns for folder in path.glob(pattern) for matrix in _matrices_in(folder)]
        if len(matrices) > 1:
            raise ValueError(f"{path} holds several matrices of the same cells. Name one, such as {matrices[0]}.")
    return [
        MatrixFiles(matrix, _beside(matrix, "features", "genes"), _beside(matrix, "barcodes")) for matrix in matrices
    ]


def _read_names(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", header=None, dtype=str, keep_default_na=False)


def read_matrix(files: MatrixFiles) -> AnnData:
    """Read a Matrix Market file of features by cells, with every kind of feature."""
    counts = sparse.csr_matrix(scipy.io.mmread(files.matrix).T, dtype=np.float32)
    features = _read_names(files.features)
    barcodes = _read_names(files.barcodes)[0]
    if counts.shape != (len(barcodes), len(features)):
        raise ValueError(
            f"it has {counts.shape[1]} features and {counts.shape[0]} cells, but {files.features.name} has "
            f"{len(features)} lines and {files.barcodes.name} has {len(barcodes)}"
        )
    # Cell Ranger 2 writes the first two columns, and Cell Ranger ARC all six.
    var = features.rename(columns=dict(enumerate(["gene_ids", "name", "feature_types", "chrom", "from", "to"])))
    names = var.pop("name") if "name" in var else var["gene_ids"]
    var.index = make_index_unique(pd.Index(names.to_numpy()))
    if "to" in var:
        # As in the .h5 file. A gene's interval there is its start site, so it must not pass for its position.
        var["interval"] = var.pop("chrom") + ":" + var.pop("from") + "-" + var.pop("to")
    return AnnData(counts, obs=pd.DataFrame(index=barcodes.to_numpy()), var=var.rename(columns=str))


def read_h5(path: Path) -> AnnData:
    """Read Cell Ranger's HDF5 file, with every kind of feature."""
    import scanpy as sc

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Variable names are not unique")
        adata = sc.read_10x_h5(path, gex_only=False)
    adata.var_names_make_unique()
    return adata


def gene_mask(var: pd.DataFrame) -> np.ndarray:
    """Mark the genes among antibodies, guides and peaks. Without any gene, every feature counts."""
    if "feature_types" in var and (genes := var["feature_types"].isin([GENE_TYPE]).to_numpy()).any():
        return genes
    return np.ones(len(var), dtype=bool)
