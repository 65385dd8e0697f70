import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from scipy.cluster.hierarchy import leaves_list

import cellclone as cc


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A tumour with its copy numbers in a layer and its counts in `.raw`, as it comes back from a file."""
    mdata = cc.datasets.simulate_clones(n_cells=150, n_clones=3, n_rna_cells=150, n_genes=1500, bin_size=2_000_000)
    mdata["dna"].layers["state"], mdata["dna"].X = mdata["dna"].X, mdata["dna"].X * 100.0
    cc.tl.scgal(mdata, layer="state")
    mdata["rna"].raw = mdata["rna"].copy()
    mdata["rna"].X = -mdata["rna"].X
    cc.tl.assign_clones(mdata, dna_layer="state", use_raw=True)
    mdata.write(path := tmp_path_factory.mktemp("fit") / "tumour.h5mu")
    return md.read_h5mu(path)


@pytest.mark.parametrize(
    "plot", ["clone_heatmap", "clone_profiles", "clone_tree", "clone_composition", "dosage", "model_selection"]
)
def test_a_fit_is_plotted_with_no_options(plot, fitted, printed):
    getattr(cc.pl, plot)(fitted, show=False)
    assert {"0", "1", "2"} <= {text.split()[0] for text in printed()}


def test_the_hierarchy_has_each_subclone_in_its_clones_colour(fitted):
    dna = fitted["dna"]
    ax = cc.pl.model_selection(dna, show=False)
    leaves = leaves_list(dna.uns["scgal"]["hierarchy"])
    leaves = np.asarray(dna.uns["scgal"].get("fine_names", np.sort(leaves)))[leaves].astype(str).tolist()
    clones = dna.obs.groupby("scgal_subclone", observed=True)["scgal"].first()[leaves].astype(int)
    assert [label.get_text() for label in ax.get_xticklabels()] == leaves
    assert list(map(to_hex, ax.collections[-1].get_facecolor())) == [dna.uns["scgal_colors"][i] for i in clones]


def test_the_papers_recipe_shows_its_bic_and_its_choice(tumour, printed):
    dna = tumour(n_cells=40, proportions=[2, 1, 1])["dna"]
    cc.tl.scgal(dna, preset="paper", max_epochs=3)
    ax = cc.pl.model_selection(dna, show=False)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), dna.uns["scgal"]["bic"]["bic"])
    assert ax.collections[0].get_offsets()[:, 0].tolist() == [dna.obs["scgal"].nunique()]
    assert "BIC" in printed()


def test_training_has_a_curve_for_each_loss_term(fitted, printed):
    history = fitted["dna"].uns["scgal"]["history"]
    axes = cc.pl.training(fitted, show=False)
    assert {term: list(ax.lines[0].get_ydata()) for term, ax in axes.items()} == history.to_dict("list")
    assert "Epoch" in printed()


def test_the_joint_map_has_both_modalities_in_the_clones_colours(fitted, printed):
    clones, modalities = cc.pl.embedding(fitted, key="scgal_joint", method="tsne", show=False)
    assert np.unique(modalities.collections[0].get_facecolor(), axis=0, return_counts=True)[1].tolist() == [150, 150]
    assert set(map(to_hex, clones.collections[0].get_facecolor())) >= set(fitted["dna"].uns["scgal_colors"])
    assert {"dna", "rna", "0"} <= set(printed())


def test_copy_numbers_are_mapped_before_and_after(fitted):
    for ax in cc.pl.embedding(fitted, color="clone", method="tsne", before=True, show=False):
        dots = ax.collections[0]
        assert cc.metrics.silhouette(dots.get_offsets().data, list(map(to_hex, dots.get_facecolor()))) > 0.6


def test_dacal_plots_know_the_batch_column(atlas, printed):
    adata = atlas()
    cc.tl.dacal(adata, batch_key="batch")
    cc.pl.embedding(adata, method="tsne", show=False)
    assert {"dacal", "batch", *adata.obs["batch"]} <= set(printed())
    cc.pl.batch_composition(adata, key="dacal_subtype", show=False)
    assert set(adata.obs["batch"]) <= set(printed())
    cc.pl.model_selection(adata, show=False)
    assert set(adata.obs["dacal_subtype"]) <= set(printed())
    with pytest.raises(ValueError, match="no BIC curve"):
        cc.pl.model_selection(adata, kind="bic")


def test_the_cut_leaves_as_many_branches_as_there_are_clusters():
    obs = pd.DataFrame({"dacal": list("0011"), "dacal_subtype": ["0.0", "0.1", "1.0", "1.1"]}, list("abcd"))
    linkage = np.array([[0, 1, 1, 2], [2, 3, 2, 2], [4, 5, 6, 4.0]])
    entry = {
        "method": "dacal",
        "format_version": 2,
        "hierarchy": linkage,
        "fine_names": obs["dacal_subtype"].to_numpy(),
    }
    ax = cc.pl.model_selection(ad.AnnData(obs=obs, uns={"dacal": entry}), show=False)
    assert list(ax.lines[0].get_ydata()) == [4, 4]
    assert [label.get_text() for label in ax.get_xticklabels()] == list(obs["dacal_subtype"])


def test_clones_from_rna_alone_are_drawn_as_relative(printed):
    rna = cc.datasets.simulate_clones(n_cells=10, n_clones=2, n_branch_events=8, normal_share=0.3)["rna"]
    cc.tl.infer_clones(rna, normal=("clone", "normal"))
    for plot, words in {
        cc.pl.clone_heatmap: "Relative\ncopy number",
        cc.pl.clone_profiles: "Relative copy number",
    }.items():
        plot(rna, show=False)
        assert words in printed()
    cc.pl.clone_tree(rna, show=False)
    assert {"0", "normal"} <= {text.split()[0] for text in printed()}
