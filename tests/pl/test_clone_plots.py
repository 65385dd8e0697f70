import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection, PathCollection, PolyCollection

import cellclone as cc

MB = 1_000_000
# Four chromosomes of 100 Mb. Both clones gained 1; "b" then lost 3, and "a" has an amplification on 4.
BINS = pd.DataFrame({"chromosome": np.repeat(list("1234"), 100), "start": np.tile(np.arange(100) * MB + 1, 4)}).assign(
    end=lambda bins: bins["start"] + MB - 1
)
STATES = np.repeat([[3, 2, 2, 2], [3, 2, 1, 2]], 100, axis=1)
STATES[0, 350] = 40


def planted(states=STATES):
    obs = pd.DataFrame({"clone": list("aaab" * 2), "site": list("xxxyyyyy")})
    return ad.AnnData(states[[0, 0, 0, 1] * 2], obs=obs.rename(index=str), var=BINS.rename(index=str))


def drawn(ax, kind):
    return [collection for collection in ax.collections if isinstance(collection, kind)]


def extents(collections):
    return [
        (path.vertices[:, 0].min() / MB, path.vertices[:, 0].max() / MB) for c in collections for path in c.get_paths()
    ]


def test_profiles_show_states_differences_and_what_is_off_the_scale(printed):
    axes = cc.pl.clone_profiles(planted(), "clone", show=False)
    runs = [(left / MB, right / MB, y) for (left, y), (right, _) in drawn(axes["b"], LineCollection)[-1].get_segments()]
    assert runs == [(0, 100, 3), (100, 200, 2), (200, 300, 1), (300, 400, 2)]
    assert extents(drawn(axes["b"], PolyCollection)) == [(200, 300), (350, 351)]
    assert axes["a"].get_ylim()[1] < 10
    assert drawn(axes["a"], PathCollection)[0].get_offsets()[:, 0].tolist() == [350.5 * MB]
    assert "Over 4 copies" in printed()


def test_the_tree_has_each_event_in_the_row_of_its_branch():
    axes = cc.pl.clone_tree(planted(), "clone", min_length=5 * MB, show=False)
    rows = {text.get_text().split()[0]: text.get_position()[1] for text in axes["tree"].texts}
    assert rows == {"a": 0, "a+b": 1, "b": 2}
    assert [dots.get_offsets().tolist() for dots in drawn(axes["tree"], PathCollection)[:2]] == [[[1, 0]], [[2, 2]]]
    gains, losses = drawn(axes["events"], PolyCollection)
    assert (extents([gains]), extents([losses])) == ([(0, 100)], [(200, 300)])
    assert [round(marks.get_paths()[0].vertices[:, 1].mean()) for marks in (gains, losses)] == [1, 2]
    names = {text.get_position()[1]: text.get_text() for text in axes["names"].texts}
    assert names == {1: "1:0-100 Mb +1", 2: "3:0-100 Mb -1"}


def test_a_gain_of_many_copies_is_darker_than_one_of_one():
    ax = cc.pl.clone_tree(planted(), "clone", min_length=0, show=False)["events"]
    lightness = {extents([bars])[0]: bars.get_facecolor()[0, :3].sum() for bars in drawn(ax, PolyCollection)}
    assert lightness[350, 351] < lightness[0, 100] / 2


def test_myc_is_named_on_the_trunk_of_sa919(real):
    axes = cc.pl.clone_tree(real("cn/sa919_met_dna"), "clone", show=False)
    trunk, myc = (
        [text.get_position()[1] for text in axes[panel].texts if word in text.get_text()]
        for panel, word in (("tree", "A+B+C"), ("names", "+5 (MYC)"))
    )
    assert trunk == myc != []


@pytest.mark.parametrize("width", [3.5, 7.2])
def test_twenty_clones_are_legible_at_the_width_of_a_journal(width, tumour, printed):
    cc.pl.clone_tree(tumour(20), "clone", ax=plt.subplots(figsize=(width, 4.5), layout="constrained", dpi=200)[1])
    assert set("ABCDEFGHIJKLMNOPQRST") <= {text.split()[0] for text in printed()}


def over_time():
    """Clone "b" descends from "a", and replaces it in the treated animal."""
    states = np.repeat([[3, 2, 2, 2], [3, 2, 1, 2], [2, 2, 2, 2]], 100, axis=1)
    obs = pd.DataFrame(
        {
            "clone": list("aaabn" + "abbbn" + "aaaan" * 2),
            "day": ([5] * 5 + [40] * 5) * 2,
            "arm": list("t" * 10 + "u" * 10),
        }
    )
    obs["clone_normal"], obs["clone_outlier"] = obs["clone"] == "n", False
    return ad.AnnData(states[obs["clone"].map("abn".index)], obs=obs.rename(index=str), var=BINS.rename(index=str))


def test_a_fish_has_each_clone_within_its_ancestor_at_its_fraction(printed):
    treated, untreated = cc.pl.clone_fish(over_time(), "day", "clone", facet_key="arm", show=False)
    bands = {band.get_label(): band.get_paths()[0].vertices for band in drawn(treated, PolyCollection)}
    spans = {(name, day): sorted(set(xy[xy[:, 0] == day, 1])) for name, xy in bands.items() for day in (5, 40)}
    assert spans == {("a", 5): [0, 1], ("a", 40): [0, 1], ("b", 5): [0.375, 0.625], ("b", 40): [0.125, 0.875]}
    assert [band.get_label() for band in drawn(untreated, PolyCollection)] == ["a"]
    assert {"t", "u", "Share of tumour cells"} <= set(printed())


def test_fractions_follow_time_in_facets(printed):
    dna = over_time()
    treated, _ = cc.pl.clone_composition(dna, "day", "clone", kind="lines", facet_key="arm", show=False)
    assert [line.get_xydata().tolist() for line in treated.lines] == [[[5, 0.75], [40, 0.25]], [[5, 0.25], [40, 0.75]]]
    dna.obs["passage"] = dna.obs["day"].map({5: "X9", 40: "X10"})
    ax = cc.pl.clone_composition(dna, "passage", "clone", include_normal=True, show=False)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["X9\n(10)", "X10\n(10)"]
    assert "n, normal" in printed()


@pytest.mark.parametrize("plot", ["clone_heatmap", "clone_profiles", "clone_tree"])
def test_normal_cells_are_named(plot, printed):
    getattr(cc.pl, plot)(over_time(), "clone", show=False)
    assert sum(text.startswith("n, normal") for text in printed()) == 1


def test_a_doubling_is_marked(real, printed):
    cc.pl.clone_tree(real("cn/ov2295_dna"), "clone", show=False)
    assert "Genome doubling" in printed()


def test_composition_draws_the_estimated_fractions(printed):
    ax = cc.pl.clone_composition(planted(), "site", "clone", show=False)
    bars = [(bar.get_center()[0], bar.get_y(), bar.get_height()) for bar in ax.patches]
    np.testing.assert_allclose(bars, [(0, 0, 1), (1, 0.4, 0.6), (1, 0, 0.4)], atol=1e-9)
    assert {"x\n(3)", "y\n(5)"} <= set(printed())

    ax = cc.pl.clone_composition(planted(), None, "clone", kind="intervals", show=False)
    intervals = [lines.get_segments()[0][:, 1] for lines in ax.collections]
    np.testing.assert_allclose(intervals, [[0.349, 0.968], [0.032, 0.651]], atol=1e-3)


@pytest.mark.parametrize("follows", [True, False])
def test_dosage_compares_expression_with_its_prediction(follows):
    states = np.repeat([[2, 2, 2, 2], [6, 4, 2, 4]], 100, axis=1)
    counts = (states if follows else np.full_like(states, 2)) * np.arange(100, 500, 100).repeat(100)
    rna = planted(counts.astype(np.float32))
    axes = cc.pl.dosage(cc.pp.combine(dna=planted(states), rna=rna), "clone", window=100, show=False)

    seen = {name: drawn(ax, PathCollection)[0].get_offsets()[:, 1] for name, ax in axes.items()}
    expected = {name: np.array(drawn(ax, LineCollection)[-1].get_segments())[:, 0, 1] for name, ax in axes.items()}
    ratios = expected["b"] - expected["a"]
    np.testing.assert_allclose(ratios - ratios[1], np.log2([1.5, 1, 0.5, 1]), atol=1e-6)
    np.testing.assert_allclose(seen["b"] - seen["a"], ratios * follows, atol=1e-3)


def test_the_minor_allele_and_a_copy_neutral_loss_are_drawn(printed):
    dna = planted()
    dna.layers["cn_b"] = np.where(dna.var["chromosome"] == "2", 0, np.minimum(dna.X, 2) // 2)
    dna.layers["cn_a"] = dna.X - dna.layers["cn_b"]
    minor = drawn(cc.pl.clone_profiles(dna, "clone", show=False)["b"], LineCollection)[-1]
    assert [line[0, 1] for line in minor.get_segments()] == [1, 0, 0, 1]
    assert "Minor allele" in printed()
    cc.pl.clone_tree(dna, "clone", show=False)
    assert "LOH" in printed()
