from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import cellclone as cc

SHEET = "sample,path,site,day\nlater,b.h5ad,=1+1,30\n01,a.h5ad,<script>,0\n"


@pytest.fixture
def halves(run, tumour):
    """The tumour's DNA in the files data/a.h5ad and data/b.h5ad."""
    Path("data").mkdir()
    parts = {"a": tumour["dna"][:40].copy(), "b": tumour["dna"][40:].copy()}
    for name, part in parts.items():
        part.write_h5ad(f"data/{name}.h5ad")
    return parts


@pytest.fixture
def one_clone(monkeypatch):
    """Replace scGAL by one label for all cells, where only the files matter."""
    monkeypatch.setattr(cc.tl, "scgal", lambda data, **_: data.obs.insert(0, "scgal", "0"))


def test_scgal_goes_from_a_sheet_to_the_tree_the_fractions_and_a_report(run, tumour, halves):
    Path("data/sheet.csv").write_text(SHEET)
    files = "--tree a.nwk --events events.csv --fractions fractions.tsv --report a.html"
    status, _, errors = run(f"scgal --samples data/sheet.csv --sample-key site --time-key day -o out.h5ad {files}")
    assert (status, errors) == (0, "")

    saved = ad.read_h5ad("out.h5ad")
    np.testing.assert_array_equal(saved.X, np.vstack([halves["b"].X, halves["a"].X]), strict=True)
    assert saved.obs[["sample", "day"]].iloc[[0, -1]].to_numpy().tolist() == [["later", 30], ["01", 0]]
    assert cc.metrics.ari(saved.obs["clone"], saved.obs["scgal"]) > 0.9
    tree = cc.tl.clone_tree(saved)
    assert Path("a.nwk").read_text().strip() == tree.uns["newick"]
    assert pd.read_csv("events.csv")["region"].tolist() == tree.uns["events"]["region"].tolist()
    fractions = pd.read_csv("fractions.tsv", sep="\t")
    counts = saved.obs.query("~scgal_outlier")["site"].value_counts().rename({"=1+1": "'=1+1"})
    assert fractions.groupby("site")["n_total"].first().to_dict() == counts.to_dict()
    page = Path("a.html").read_text(encoding="utf-8")
    assert ("90 cells from 2 samples shows 2 tumour clones" in page, "Clones over time" in page) == (True, True)


def test_inputs_on_other_bins_have_gaps_and_no_deletions(run, halves, one_clone, caplog):
    fewer = halves["b"][:, halves["b"].var["chromosome"] != "1"].copy()
    fewer.var_names = halves["a"].var_names[: fewer.n_vars]  # The names agree, and the places do not.
    fewer.write_h5ad("data/b.h5ad")
    assert run("scgal -o out.h5ad data/a.h5ad data/b.h5ad")[0] == 0
    assert "put on even bins" in caplog.text
    saved = ad.read_h5ad("out.h5ad")
    np.testing.assert_array_equal(saved.X, cc.pp.rebin([halves["a"], fewer]).X)
    assert np.isnan(saved[saved.obs["sample"] == "b", saved.var["chromosome"] == "1"].X).all()
    np.testing.assert_array_equal(saved.obsm["original_X"][40:, : fewer.n_vars].toarray(), fewer.X)


def test_alleles_that_one_input_lacks_are_kept_and_not_taken_for_losses(run, halves, one_clone):
    first = halves["a"]
    first.layers["cn_a"], first.layers["cn_b"] = first.X - first.X // 2, first.X // 2
    first.write_h5ad("data/a.h5ad")
    assert run("scgal data/a.h5ad data/b.h5ad --bin-size 5000000 -o even.h5ad")[0] == 0
    assert run("scgal data/a.h5ad data/b.h5ad -o out.h5ad")[0] == 0
    for saved in map(ad.read_h5ad, ["even.h5ad", "out.h5ad"]):
        assert "cn_b" not in saved.layers
        np.testing.assert_array_equal(saved.obsm["original_cn_b"][:40].toarray(), first.layers["cn_b"])


def test_inputs_on_different_builds_are_refused(run, halves, no_fit):
    halves["b"].uns["genome"] = "hg38"
    halves["b"].write_h5ad("data/b.h5ad")
    assert "The genome builds differ" in run("scgal data/a.h5ad data/b.h5ad -o out.h5ad")[2]


def test_a_sheet_without_paths_describes_the_inputs_or_a_column(run, halves, one_clone):
    Path("inputs.csv").write_text("Sample ID;site;day;dose\nb;liver;1.200;0,5\na;lung;30;1\nc;unused;0;1\n")
    assert run("scgal data/a.h5ad data/b.h5ad --samples inputs.csv -o both.h5ad")[0] == 0
    obs = ad.read_h5ad("both.h5ad").obs
    site = obs["site"]
    assert obs[["day", "dose"]].iloc[[0, -1]].to_numpy().tolist() == [[30, 1], [1200, 0.5]]
    assert (site.tolist(), list(site.cat.categories)) == (["lung"] * 40 + ["liver"] * 50, ["liver", "lung"])

    Path("clones.csv").write_text("clone,dose\nB,2\nA,1\n")
    assert run("scgal data/a.h5ad --samples clones.csv -o one.h5ad")[0] == 0
    assert ad.read_h5ad("one.h5ad").obs["dose"].tolist() == halves["a"].obs["clone"].map({"A": 1, "B": 2}).tolist()


@pytest.mark.parametrize(
    ("sheet", "more", "message"),
    [
        ("sample,path\nx,a.h5ad\nx,b.h5ad\n", "", "line 3: the sample 'x' is a duplicate of one on line 2"),
        ("sample,path\nx,a.h5ad\ny,\n", "", "line 3: a sample has no path"),
        ("sample,path\nx,a.h5ad\ny,c.h5ad\n", "", "line 3: there is no file or folder data/c.h5ad"),
        ("sample,path\nx,a.h5ad\ny,./a.h5ad\n", "", "are the same input"),
        ("sample,path,clone\nx,a.h5ad,Z\n", "", "already have a column 'clone', with other values"),
        (SHEET, "data/a.h5ad", "lists the inputs"),
        (SHEET, "--labels data/sheet.csv --overwrite", "is also an input"),
        (SHEET, "--events data/a.h5ad --overwrite", "is also an input"),
        ("sample,site\na,lung\n", "data/a.h5ad data/b.h5ad", "has no row for ['b'] among the inputs"),
        ("sample,site\na,lung\n", "", "There is no input"),
    ],
)
def test_a_bad_sheet_is_refused_before_the_fit(run, halves, no_fit, sheet, more, message):
    Path("data/sheet.csv").write_text(sheet)
    status, _, errors = run(f"scgal {more} --samples data/sheet.csv -o out.h5ad")
    assert (status, Path("out.h5ad").exists()) == (1, False)
    assert message in errors


def test_dacal_takes_its_batches_and_covariates_from_a_sheet(run, atlas, fits, write_10x):
    for name in "abc":
        write_10x(atlas, Path(name))
    Path("sheet.tsv").write_text("path\tbatch\tage\na\t1.1\t30\nb\t1.10\t40\nc\t1.1\t50\n")
    assert run("dacal --samples sheet.tsv --covariates age -o out.h5ad")[0] == 0
    obs = ad.read_h5ad("out.h5ad").obs.iloc[::300]
    assert obs[["input", "batch", "age"]].to_numpy().tolist() == [["a", "1.1", 30], ["b", "1.10", 40], ["c", "1.1", 50]]
    assert (fits[0]["batch_key"], fits[0]["covariates"], fits[0]["mask_var"]) == ("batch", ["age"], None)


def test_a_cell_ranger_dna_folder_is_an_input(run, tumour):
    dna = tumour["dna"]
    nodes = np.arange(2 * dna.n_obs - 1)
    rows = [dna.var.assign(start=dna.var["start"] - 1, id=node, copies=dna.X[node % dna.n_obs]) for node in nodes]
    Path("run/outs").mkdir(parents=True)
    pd.concat(rows).to_csv("run/outs/node_cnv_calls.bed", sep="\t", header=False, index=False)
    metrics = pd.DataFrame({"barcode": dna.obs_names, "cell_id": range(dna.n_obs)})
    metrics.to_csv("run/outs/per_cell_summary_metrics.csv", index=False)
    assert run("scgal run -o run/clones.h5ad")[0] == 0
    saved = ad.read_h5ad("run/clones.h5ad")[dna.obs_names]
    np.testing.assert_array_equal(saved.X, dna.X)
    assert cc.metrics.ari(dna.obs["clone"], saved.obs["scgal"]) == 1
    assert "is also an input" in run("scgal run -o x.h5ad --labels run/outs/per_cell_summary_metrics.csv --force")[2]
