import anndata as ad
import numpy as np
import pytest
import scanpy as sc

import cellclone as cc


@pytest.fixture
def adata():
    """Gene 0 marks type a, gene 1 type b, and gene 2 subtype a2 within a, though all of b has it too."""
    subtypes = np.repeat(["a1", "a2", "b1"], 60)
    rates = np.full((180, 40), 2.0)
    rates[:120, 0], rates[120:, 1], rates[60:, 2] = 16, 16, 16
    obs = {"dacal": [name[0] for name in subtypes], "dacal_subtype": subtypes}
    return ad.AnnData(np.random.default_rng(0).poisson(rates).astype(np.float32), obs=obs)


def test_types_are_tested_against_all_and_subtypes_within_their_type(adata):
    table = cc.tl.markers(adata, n_genes=1)
    assert table[["level", "type", "group", "gene"]].to_numpy().tolist()[:2] == [
        ["type", "a", "a", "0"],
        ["type", "b", "b", "1"],
    ]
    assert list(table["group"][2:]) == ["a1", "a2"]
    assert table["gene"].iloc[3] == "2"
    assert table["log2_fold_change"].iloc[3] == pytest.approx(3, abs=0.5)


def test_the_scale_of_the_input_does_not_matter(adata):
    cc.pp.prepare_rna(adata)
    from_counts, from_logs = (cc.tl.markers(adata, layer=layer) for layer in (None, "lognorm"))
    np.testing.assert_allclose(from_logs["score"], from_counts["score"], atol=1e-3)


def test_the_table_is_stored_and_survives_a_file(adata, tmp_path):
    table = cc.tl.markers(adata, n_genes=2)
    adata.write(tmp_path / "cells.h5ad")
    assert list(ad.read_h5ad(tmp_path / "cells.h5ad").uns["dacal_markers"]["gene"]) == list(table["gene"])


def test_missing_labels_name_the_call_to_make(adata):
    del adata.obs["dacal"]
    with pytest.raises(KeyError, match=r"cc\.tl\.dacal"):
        cc.tl.markers(adata)


def test_a_specific_gene_outranks_an_abundant_one_that_is_a_little_higher():
    rates = np.full((1000, 30), 10.0)
    rates[:, 0], rates[:, 1] = np.repeat([90, 60], 500), np.repeat([0.7, 0.02], 500)
    counts = np.random.default_rng(0).poisson(rates)
    best = cc.tl.markers(ad.AnnData(counts, obs={"dacal": np.repeat(["a", "b"], 500)})).iloc[0]
    assert best["gene"] == "1"
    assert (best["share"], best["share_rest"]) == ((counts[:500, 1] > 0).mean(), (counts[500:, 1] > 0).mean())


@pytest.mark.parametrize("method", ["t-test", "t-test_overestim_var", "wilcoxon"])
def test_p_values_are_those_of_scanpy(adata, method):
    table = cc.tl.markers(adata, n_genes=40, method=method).query("group == 'a'").set_index("gene")
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sc.tl.rank_genes_groups(adata, "dacal", method=method, tie_correct=True)
    theirs = sc.get.rank_genes_groups_df(adata, "a").set_index("names").loc[table.index]
    np.testing.assert_allclose(np.log(table["p_value"]), np.log(theirs["pvals"]), rtol=0.02, atol=0.01)


@pytest.mark.parametrize("first", ["a", "T/NK"])
@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_scanpy_plots_saved_markers_by_symbol(adata, tmp_path, first, kind):
    adata.var["symbol"] = [f"G{name}" for name in adata.var_names]
    assert cc.tl.markers(adata, gene_symbols="symbol")["gene"][0] == "G0"
    cc.tl.relabel(adata, {"a": first})
    getattr(adata, f"write_{kind}")(tmp_path / f"cells.{kind}")
    saved = getattr(ad, f"read_{kind}")(tmp_path / f"cells.{kind}")
    options = {"n_genes": 1, "gene_symbols": "symbol", "dendrogram": False, "return_fig": True}
    plot = sc.pl.rank_genes_groups_dotplot(saved, key="dacal_markers", **options)
    assert list(plot.dot_size_df.columns) == ["G0", "G1"]


def test_outliers_are_left_out(adata):
    adata.obs["dacal_outlier"] = np.arange(180) < 50
    adata.X[:50, 5] = 500
    assert cc.tl.markers(adata)["gene"][0] == "0"


def test_no_ribosomal_gene_leads_in_blood(real):
    table = cc.tl.markers(real("rna/pbmc_kang_ifnb"), key="cell_type", n_genes=5)
    assert not table["gene"].str.match(r"RP[LS]\d").any()
