from pathlib import Path

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import cellclone as cc


@pytest.mark.parametrize(
    ("given", "folder", "layout"),
    [
        ("filtered", "filtered", {"ending": ""}),
        ("run", "run/Solo.out/Gene/filtered", {"ending": ""}),
        ("run", "run/outs/filtered_gene_bc_matrices/hg19", {"genes": "genes", "ending": ""}),
        ("geo", "geo", {"prefix": "GSM1_a_", "genes": "genes"}),
        ("geo/GSM1.matrix.mtx.gz", "geo", {"prefix": "GSM1."}),
        (".", ".", {}),
    ],
)
def test_every_layout_gives_the_same_counts(run, fits, atlas, write_10x, given, folder, layout):
    adata = atlas.copy()
    adata.var_names = ["NA", "nan", "1", *adata.var_names[3:]]
    write_10x(adata, Path(folder), **layout)
    assert run(f"dacal {given} --batch-key none -o out.h5ad")[::2] == (0, "")
    saved = ad.read_h5ad("out.h5ad")
    assert saved.to_df().to_dict() == adata.to_df().to_dict()
    assert saved.var["gene_ids"].iloc[0] == "idNA"


def test_each_sample_of_a_geo_folder_is_a_batch(run, fits, atlas, write_10x):
    write_10x(atlas[:100], Path("geo"), "GSM1_a_")
    write_10x(atlas[100:], Path("geo"), "GSM2_b_", ending="")
    assert run("dacal geo -o out.h5ad")[0] == 0
    assert ad.read_h5ad("out.h5ad").obs["batch"].value_counts().to_dict() == {"GSM1_a": 100, "GSM2_b": 200}


def test_a_damaged_folder_is_named(run, no_fit, atlas, write_10x):
    write_10x(atlas, Path("run"))
    whole = Path("run/matrix.mtx.gz").read_bytes()
    Path("run/matrix.mtx.gz").write_bytes(whole[: len(whole) // 2])
    assert "matrix.mtx.gz cannot be read" in run("dacal run -o out.h5ad")[2]
    Path("run/matrix.mtx.gz").write_bytes(whole)
    Path("run/barcodes.tsv.gz").unlink()
    assert "needs barcodes.tsv beside it" in run("dacal run -o out.h5ad")[2]
    Path("run/barcodes.tsv").write_text("x\nAAAC\n")
    assert "barcodes.tsv has 2" in run("dacal run -o out.h5ad")[2]


def with_antibodies(adata):
    adata = adata.copy()
    adata.var["feature_types"] = ["Gene Expression"] * (adata.n_vars - 5) + ["Antibody Capture"] * 5
    return adata


def test_antibodies_are_fitted_with_the_genes(run, atlas, write_10x):
    write_10x(with_antibodies(atlas), Path("cite"))
    assert run("dacal cite --max-epochs 2 -o out.h5ad --report out.html")[::2] == (0, "")
    assert list(ad.read_h5ad("out.h5ad").uns["dacal"]["params"]["assay"]) == ["rna", "protein"]
    assert "leaves out" not in Path("out.html").read_text(encoding="utf-8")


def test_antibodies_are_kept_when_only_the_genes_are_fitted(run, atlas, write_10x):
    write_10x(with_antibodies(atlas), Path("cite"))
    assert run("dacal cite --assay rna -o out.h5ad")[0] == 0
    np.testing.assert_array_equal(ad.read_h5ad("out.h5ad").X.toarray(), atlas.X.toarray())
    genes_alone = cc.tl.dacal(atlas[:, :295], copy=True)
    np.testing.assert_allclose(ad.read_h5ad("out.h5ad").obsm["X_dacal"], genes_alone.obsm["X_dacal"], atol=1e-3)


def with_features(adata, kind, names):
    """Add features that are high in every cell, and say nothing of its type."""
    counts = np.random.default_rng(len(names)).poisson(
        100 if kind == "Antibody Capture" else 0.3, (len(adata), len(names))
    )
    other = ad.AnnData(sparse.csr_matrix(counts), adata.obs[[]], pd.DataFrame(index=names))
    genes = ad.AnnData(sparse.csr_matrix(adata.X), adata.obs[[]], adata.var[[]])
    return ad.concat({"Gene Expression": genes, kind: other}, axis=1, label="feature_types")


def test_samples_with_peaks_of_their_own_are_fitted_by_their_genes(run, atlas, write_10x, caplog):
    for name, rows, offset in ("a", slice(150), 100), ("b", slice(150, None), 120):
        names = [f"chr1:{1000 * number + offset}-{1000 * number + 600}" for number in range(200)]
        write_10x(with_features(atlas[rows], "Peaks", names), Path(name))
    status = run("dacal a b -o out.h5ad")[0]
    saved = ad.read_h5ad("out.h5ad")
    assert (status, list(saved.uns["dacal"]["params"]["assay"]), saved.n_vars) == (0, ["rna"], 700)
    assert "share few of their atac features" in caplog.text


@pytest.mark.parametrize("options", ["--batch-key none", "", "--batch-key none --assay rna"])
def test_unlike_antibody_panels_do_not_divide_the_samples(run, write_10x, options):
    adata = cc.datasets.simulate_batches(n_cells=400, n_types=3, n_batches=1, n_genes=300, n_specific_types=0)
    write_10x(with_features(adata[::2], "Antibody Capture", [f"CD{n}" for n in range(12)]), Path("a"))
    write_10x(with_features(adata[1::2, 1:], "Antibody Capture", [f"CD{n}" for n in range(3, 16)]), Path("b"))
    status, _, errors = run(f"dacal a b {options} -o out.h5ad")
    assert status == 0, errors
    saved, truth = ad.read_h5ad("out.h5ad"), adata.obs["cell_type"]
    assert adjusted_rand_score([*truth[::2], *truth[1::2]], saved.obs["dacal"]) > 0.97
    assert ("protein" in saved.uns["dacal"]["params"]["assay"]) == ("rna" not in options)


def test_the_antibodies_of_a_tumour_become_a_modality(run, tumour, write_10x):
    tumour["dna"].write_h5ad("dna.h5ad")
    write_10x(with_antibodies(tumour["rna"]), Path("cite"))
    assert run("scgal dna.h5ad --rna cite -o out.h5mu")[0] == 0
    saved = md.read_h5mu("out.h5mu")
    assert saved["rna"].n_vars == tumour["rna"].n_vars - 5
    np.testing.assert_array_equal(saved["prot"].X.toarray(), tumour["rna"].X[:, -5:].toarray())
