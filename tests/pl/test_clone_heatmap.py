import io

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_hex
from scipy import sparse

import cellclone as cc

MB = 1_000_000
BLUE, PALE, GREY, ORANGE, LILAC, WHITE = "#3182bd", "#9ecae1", "#cccccc", "#fc8d59", "#d4b9da", "#ffffff"


def planted():
    """Clone "b" has lost chromosome 2, which is a third as long as chromosome 1 but has three times its bins."""
    var = pd.DataFrame(
        {
            "chromosome": ["chr1"] * 2 + ["chr2"] * 6,
            "start": np.array([0, 90, 0, 10, 20, 30, 40, 50]) * MB + 1,
            "end": np.array([90, 180, 10, 20, 30, 40, 50, 60]) * MB,
        },
        index=list("stuvwxyz"),
    )
    states = np.array(
        [[2, 4, 2, 2, 2, 2, 2, 30], [2, 2, 0, 0, 0, 0, 0, 0]] * 2 + [[2, 4, 2, 2, 2, 2, 2, 30]] * 4, float
    )
    return ad.AnnData(states, obs=pd.DataFrame({"clone": list("ababaaaa")}, index=list("01234567")), var=var)


def image(adata, **options):
    axes = cc.pl.clone_heatmap(adata, "clone", show=False, **{"tree": False} | options)
    return np.asarray(axes["heatmap"].images[0].get_array())


def color_at(pixels, down, across):
    return to_hex(pixels[int(down * len(pixels)), int(across * pixels.shape[1])] / 255)


def test_states_lie_where_their_clone_and_base_pairs_put_them():
    pixels = image(planted())
    assert [color_at(pixels, 0.74, x) for x in (0.37, 0.38, 0.74, 0.76, 0.97)] == [GREY, ORANGE, ORANGE, GREY, LILAC]
    assert [color_at(pixels, 0.76, x) for x in (0.38, 0.74, 0.76, 0.97)] == [GREY, GREY, BLUE, BLUE]


def test_chosen_chromosomes_fill_the_width(printed):
    pixels = image(planted(), chromosomes="chr2")
    assert [color_at(pixels, 0.1, 0.8), color_at(pixels, 0.1, 0.85), color_at(pixels, 0.9, 0)] == [GREY, LILAC, BLUE]
    assert "Chromosome 2 (Mb)" in printed()
    with pytest.raises(ValueError, match=r"among \['1', '2'\]"):
        image(planted(), chromosomes=[1, "X"])


def test_missing_values_and_long_gaps_are_white():
    adata = planted()
    adata.X[adata.obs["clone"] == "b", 0] = np.nan
    pixels = image(adata[:, [0, 1, 2, 3, 6, 7]])
    assert [color_at(pixels, 0.9, 0.1), color_at(pixels, 0.1, 0.1), color_at(pixels, 0.1, 0.87)] == [WHITE, GREY, WHITE]


@settings(max_examples=8)
@given(st.permutations(range(8)), st.sampled_from([np.asarray, sparse.csr_matrix, sparse.csc_array, np.uint8]))
def test_the_image_ignores_the_order_of_bins_and_the_matrix_format(order, as_matrix):
    shuffled = planted()[:, order].copy()
    shuffled.X = as_matrix(shuffled.X)
    np.testing.assert_array_equal(image(shuffled), image(planted()))
    plt.close("all")


def test_many_cells_give_a_small_image_in_which_a_rare_clone_shows():
    states = np.random.default_rng(0).choice(np.uint8([2, 4]), (20_000, 8))
    states[:3] = 1
    obs = pd.DataFrame({"clone": ["rare"] * 3 + ["common"] * 19_997}).rename(index=str)
    pixels = image(ad.AnnData(states, obs=obs, var=planted().var))
    plt.savefig(pdf := io.BytesIO(), format="pdf")

    assert len(pixels) < 1100
    assert pdf.tell() < 1e6
    assert color_at(pixels, 0.997, 0.5) == PALE
    np.testing.assert_allclose(pixels[:-5].mean(axis=(0, 1)), [(204 + 252) / 2, (204 + 141) / 2, (204 + 89) / 2], 0.01)


def test_outliers_and_unlabelled_cells_come_last(printed):
    adata = planted()
    adata.obs["clone_outlier"] = [False, True] + [False] * 6
    adata.obs.loc["0", "clone"] = None
    pixels = image(adata, tree=True)
    assert [color_at(pixels, (row + 0.5) / 8, 0.8) for row in range(8)] == [GREY] * 5 + [BLUE, BLUE, GREY]
    assert {"a (5)", "b (1)", "(outliers, 1)", "(no label, 1)"} <= set(printed())


def test_bars_line_up_with_the_cells():
    adata = planted()
    adata.obs["site"] = adata.obs["clone"].map({"a": "liver", "b": "bone"}).astype("category")
    adata.uns["site_colors"], adata.uns["clone_colors"] = ["red", "lime"], ["black", "yellow"]
    adata.obs["purity"] = np.where(adata.obs["clone"] == "a", 0.25, 0.75)
    bars = cc.pl.clone_heatmap(adata, "clone", annotate=["site", "purity"], show=False)["bars"].images
    assert [[to_hex(bar.get_array()[row, 0]) for row in (700, 800)] for bar in bars] == [
        ["#000000", "#ffff00"],
        ["#00ff00", "#ff0000"],
        ["#440154", "#fde725"],
    ]


def test_no_two_bars_share_a_colour():
    adata = planted()
    adata.obs["site"] = adata.obs["clone"].map({"a": "liver", "b": "bone"})
    adata.obs["day"] = adata.obs["clone"].map({"a": "first", "b": "second"})
    cc.pl.clone_heatmap(adata, "clone", annotate=["site", "day"], show=False)
    assert len({color for key in ("clone", "site", "day") for color in adata.uns[f"{key}_colors"]}) == 6


def test_clones_follow_the_tree(tumour):
    mdata = tumour(6)
    nodes = cc.tl.clone_tree(mdata, "clone").obs
    captions = cc.pl.clone_heatmap(mdata, "clone", show=False)["clones"].texts[:6]
    assert [text.get_text()[0] for text in captions] == list(nodes.index[nodes["kind"] == "clone"]) != list("ABCDEF")


def test_it_needs_no_coordinates(printed):
    adata = planted()
    del adata.var
    assert color_at(image(adata, tree=True), 0.1, 1.5 / 8) == ORANGE
    assert "Bin" in printed()


def test_every_human_chromosome_is_named(real, printed):
    cc.pl.clone_heatmap(real("cn/ov2295_dna"), "clone", annotate="sample_id", show=False)
    assert {*map(str, range(1, 23)), "X", "Y", "E (144)"} <= set(printed())


def test_a_doubled_genome_looks_the_same_relative_to_ploidy():
    doubled = planted()[:, :7].copy()
    doubled.X = 2 * doubled.X
    pixels = image(doubled, scale="ploidy")
    np.testing.assert_array_equal(pixels, image(planted()[:, :7], scale="ploidy"))
    (red, _, blue), (lost_red, _, lost_blue) = pixels[100, 1000], pixels[900, 1600]
    assert red > blue
    assert lost_red < lost_blue


def test_alleles_show_what_the_total_hides(printed):
    adata = planted()
    adata.X[:] = 2
    adata.layers["cn_b"] = np.ones(adata.shape)
    adata.layers["cn_b"][adata.obs["clone"] == "b", 2:] = 0
    adata.layers["cn_a"] = adata.X - adata.layers["cn_b"]
    for options in ({}, {"consensus": True}):
        pixels = image(adata, scale="alleles", **options)
        assert [color_at(pixels, *place) for place in ((0.1, 0.9), (0.9, 0.1), (0.9, 0.9))] == [
            *["#e8e8e8"] * 2,
            "#1b7837",
        ]
    pixels = image(adata, layer="cn_b", tree=True)
    assert [color_at(pixels, 0.1, 0.9), color_at(pixels, 0.9, 0.9)] == [GREY, BLUE]
    assert "Copies in cn_b" in printed()
    with pytest.raises(ValueError, match="cn_a"):
        image(planted(), scale="alleles")


def test_the_consensus_has_one_row_for_each_clone():
    adata = planted()
    adata.X[0, 0] = 7
    pixels = image(adata, consensus=True)
    assert len(pixels) == 2
    assert [color_at(pixels, down, across) for down in (0, 0.5) for across in (0.1, 0.9)] == [GREY, GREY, GREY, BLUE]


def test_a_quantity_gets_a_colour_bar(printed):
    adata = planted()
    adata.obs["depth"] = np.linspace(0.5, 3000, 8)
    (bar,) = cc.pl.clone_heatmap(adata, "clone", annotate="depth", show=False)["heatmap"].child_axes
    assert bar.get_ylim() == (0.5, 3000)
    assert {"depth", "1,000", "2,000"} <= set(printed())
