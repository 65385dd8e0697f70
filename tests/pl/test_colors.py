import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from matplotlib.colors import rgb_to_hsv, to_hex, to_rgba_array

import cellclone as cc


def legend_of(ax):
    (legend,) = ax.artists or [ax.get_legend()]
    handles = zip(legend.texts, legend.legend_handles, strict=True)
    return {text.get_text(): to_hex(np.ravel(handle.get_facecolor())) for text, handle in handles}


def shown(data, key, **options):
    return legend_of(cc.pl.clone_composition(data, None, key, show=False, **options))


def labelled(labels):
    return ad.AnnData(np.ones((len(labels), 1)), obs=pd.DataFrame({"label": labels}).rename(index=str))


def test_colours_survive_subsetting_and_saving_and_are_scanpys_too(tmp_path):
    adata = labelled([f"clone {number}" for number in range(50, 0, -1)])
    colors = shown(adata, "label")
    assert list(colors) == [f"clone {number}" for number in range(1, 51)]
    assert len(set(colors.values())) == 50

    adata.write_h5ad(tmp_path / "cells.h5ad")
    subset = ad.read_h5ad(tmp_path / "cells.h5ad")[::7]
    assert shown(subset, "label").items() < colors.items()
    assert subset.is_view
    adata.obsm["X_umap"] = np.zeros((50, 2))
    assert legend_of(sc.pl.umap(adata, color="label", show=False)) == colors


def test_numbered_labels_have_their_colour_in_any_subset():
    assert shown(labelled([2, 11]), "label").items() < shown(labelled(range(12)), "label").items()


def test_unused_categories_keep_their_place():
    adata = labelled(pd.Categorical(["c", "a"], ["a", "b", "c"]))
    adata.uns["label_colors"] = ["red", "lime", "blue"]
    assert shown(adata, "label") == {"a": "#ff0000", "c": "#0000ff"}


def test_a_clone_has_one_colour_in_dna_and_rna(tumour):
    mdata = tumour()
    mdata["rna"].obs["clone"] = mdata["rna"].obs["clone"].cat.remove_categories("A")
    assert shown(mdata, "clone", mod="rna").items() < shown(mdata, "clone").items()


def test_namesakes_on_both_sides_of_a_sankey_share_a_colour():
    adata = labelled(["T", "B", "NK"])
    adata.obs["call"] = ["T", "ambiguous", "NK"]
    cc.pl.sankey(adata, "label", "call", show=False)
    assert shown(adata, "call").items() - shown(adata, "label").items() == {("ambiguous", "#1f77b4")}


def test_annotations_avoid_the_clones_colours(tumour):
    dna = tumour(s_phase_share=0.2)["dna"]
    cc.pl.clone_heatmap(dna, "clone", annotate="kind", show=False)
    assert not set(dna.uns["clone_colors"]) & set(dna.uns["kind_colors"])


@pytest.mark.parametrize("names", [["0.0", "0.1", "0.2", "1.0"], ["3", "0", "2", "1"]])
def test_subtypes_are_shades_of_their_type(names):
    obs = pd.DataFrame({"dacal": list("0001"), "dacal_subtype": names}, list("abcd"))
    adata = ad.AnnData(obs=obs)
    cc.pl.sankey(adata, "dacal", "dacal_subtype", show=False)
    fine, coarse = (
        np.array(adata.uns[f"{key}_colors"])[adata.obs[key].cat.codes] for key in ("dacal_subtype", "dacal")
    )
    assert len(set(fine)) == 4
    hues = [rgb_to_hsv(to_rgba_array(colors)[:, :3])[:, 0] for colors in (fine, coarse)]
    np.testing.assert_allclose(*hues, atol=0.01)
