from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import cellclone as cc


@pytest.fixture(scope="module")
def rna():
    return cc.datasets.simulate_clones(n_cells=10, n_clones=2, n_branch_events=8, normal_share=0.3)["rna"]


def test_infer_goes_from_a_10x_folder_and_a_genome_to_clones(run, rna, write_10x, monkeypatch):
    write_10x(rna, Path("outs"))
    rna.obs[["clone"]].to_csv("cells.csv", index_label="barcode")
    monkeypatch.setattr(cc.datasets, "genes", {"hg19": rna.var[["chromosome", "start", "end"]]}.get)
    files = "-o a.h5ad --report a.html --seg a.seg --fractions a.csv"
    status, output, errors = run(f"infer outs --genome hg19 --metadata cells.csv --normal clone normal {files}")
    assert (status, output[:14]) == (0, "Found 2 clones"), errors
    saved = ad.read_h5ad("a.h5ad")
    assert cc.metrics.ari(rna.obs["clone"], saved.obs["rna_clone"]) > 0.9
    np.testing.assert_array_equal(saved.X.toarray(), rna.X.toarray())
    assert "relative_copy_number" in pd.read_csv("a.seg", sep="\t")
    assert pd.read_csv("a.csv")["fraction"].sum() == pytest.approx(1)
    page = " ".join(Path("a.html").read_text(encoding="utf-8").split())
    assert "are malignant, and that they form 2 clones" in page
    assert f"the {(rna.obs['clone'] == 'normal').sum()} cells that the user named as normal." in page
    assert "leaves out" not in page


@pytest.mark.parametrize(("option", "is_apart"), [("", True), ("--sample-key none", False)])
def test_several_inputs_are_patients_unless_told_otherwise(run, rna, option, is_apart):
    cells = rna.copy()
    cells.obs["healthy"] = cells.obs["clone"] == "normal"
    cells[::2].copy().write_h5ad("a.h5ad")
    cells[1::2].copy().write_h5ad("b.h5ad")
    assert run(f"infer a.h5ad b.h5ad --normal healthy {option} -o out.h5ad")[0] == 0
    obs = ad.read_h5ad("out.h5ad").obs.query("rna_clone_malignant")
    inputs = pd.crosstab(obs["rna_clone"].astype(str), obs.index.str[-1]).gt(0).sum(axis=1)
    assert set(inputs) == ({1} if is_apart else {2})


def test_infer_names_the_flags_for_what_it_lacks(run, rna, write_10x):
    write_10x(rna, Path("outs"))
    rna.var[["chromosome", "start", "end"]].to_csv("genes.csv", index_label="gene")
    assert "Pass `--genome`" in run("infer outs -o a.h5ad")[2]
    assert "`--genome` must be one of" in run("infer outs --genome dm6 -o a.h5ad")[2]
    assert "`--normal" in run("infer outs --genes genes.csv -o a.h5ad")[2]
