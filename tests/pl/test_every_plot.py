import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_hex

import cellclone as cc
from cellclone.pl._text import spread

CLONE_PLOTS = {
    "heatmap": lambda data, **options: cc.pl.clone_heatmap(data, "clone", annotate=["kind", "site"], **options),
    "profiles": lambda data, **options: cc.pl.clone_profiles(data, "clone", **options),
    "tree": lambda data, **options: cc.pl.clone_tree(data, "clone", **options),
    "stacked": lambda data, **options: cc.pl.clone_composition(data, "site", "clone", **options),
    "intervals": lambda data, **options: cc.pl.clone_composition(data, "site", "clone", kind="intervals", **options),
    "consensus": lambda data, **options: cc.pl.clone_heatmap(data, "clone", consensus=True, scale="ploidy", **options),
    "fish": lambda data, **options: cc.pl.clone_fish(data, "site", "clone", **options),
    "dosage": lambda data, **options: cc.pl.dosage(data, "clone", **options),
}
CLUSTER_PLOTS = {
    "sankey": lambda data, **options: cc.pl.sankey(data, "batch", "cell_type", **options),
    "batches": lambda data, **options: cc.pl.batch_composition(data, key="cell_type", batch_key="batch", **options),
    "embedding": lambda data, **options: cc.pl.embedding(data, key="flat", color=["cell_type", "batch"], **options),
}


@pytest.fixture
def sited(tumour):
    def simulate(n_clones=3):
        mdata = tumour(n_clones)
        mdata["dna"].obs["site"] = np.resize(["$liver_$", "_кость", "bone"], 200)
        return mdata

    return simulate


def flat(adata):
    adata.obsm["X_flat"] = np.random.default_rng(0).normal(size=(adata.n_obs, 2))
    return adata


def colors_in(figure):
    shapes = figure.findobj(lambda artist: hasattr(artist, "get_facecolor"))
    parts = [
        np.reshape(part, (-1, 4))
        for shape in shapes
        for part in (shape.get_facecolor(), getattr(shape, "get_edgecolor", list)())
    ]
    return {to_hex(color) for color in np.unique(np.concatenate(parts), axis=0)}


@pytest.mark.parametrize("n_clones", [1, 3, 20])
@pytest.mark.parametrize("plot", CLONE_PLOTS)
def test_clones_are_named_legibly(plot, n_clones, sited, awkward, printed):
    mdata = sited(n_clones)
    awkward(mdata["rna"], "clone", awkward(mdata["dna"], "clone"))
    CLONE_PLOTS[plot](mdata, show=False)
    texts = printed()
    assert [name for name in mdata["rna"].obs["clone"].unique() if not any(t.startswith(name) for t in texts)] == []


@pytest.mark.parametrize("n_types", [1, 50])
@pytest.mark.parametrize("plot", CLUSTER_PLOTS)
def test_clusters_are_named_legibly(plot, n_types, atlas, awkward, printed):
    adata = flat(atlas(n_types, 1000))
    awkward(adata, "cell_type")
    awkward(adata, "batch")
    CLUSTER_PLOTS[plot](adata, show=False)
    assert {*adata.obs["cell_type"], *adata.obs["batch"]} <= set(printed())


@pytest.mark.parametrize("plot", CLONE_PLOTS | CLUSTER_PLOTS)
def test_a_plot_fits_into_the_users_figure_in_the_users_colours(plot, sited, atlas, awkward, printed, monkeypatch):
    monkeypatch.setattr(plt, "show", pytest.fail)
    data = sited() if plot in CLONE_PLOTS else flat(atlas(3))
    adata, key = (data["dna"], "clone") if plot in CLONE_PLOTS else (data, "batch")
    adata.uns[f"{key}_colors"] = chosen = ["#010203", "#040506", "#070809"]
    figure, (other, ax) = plt.subplots(2, figsize=(9, 8), layout="constrained")

    assert (CLONE_PLOTS | CLUSTER_PLOTS)[plot](data, ax=ax)
    assert printed()
    assert plt.get_fignums() == [figure.number]
    assert figure.get_size_inches().tolist() == [9, 8]
    assert all(panel.get_position().y1 < other.get_position().y0 for panel in figure.axes if panel is not other)
    assert set(chosen) <= colors_in(figure)


def test_a_figure_is_shown_unless_its_axes_are_wanted(atlas, monkeypatch):
    shown, settings = [], dict(plt.rcParams)
    monkeypatch.setattr(plt, "show", lambda: shown.append(plt.gcf()))
    assert cc.pl.sankey(atlas(), "batch", "cell_type", show=False).figure is plt.gcf()
    assert cc.pl.sankey(atlas(), "batch", "cell_type") is None
    assert shown == [plt.gcf()]
    assert dict(plt.rcParams) == settings


@pytest.mark.parametrize(
    ("plot", "call"),
    [
        (cc.pl.clone_heatmap, "cc.tl.scgal"),
        (cc.pl.clone_profiles, "cc.tl.scgal"),
        (cc.pl.clone_tree, "cc.tl.scgal"),
        (cc.pl.clone_composition, "cc.tl.scgal"),
        (lambda data: cc.pl.clone_composition(data, mod="rna"), "cc.tl.assign_clones"),
        (cc.pl.dosage, "cc.tl.scgal"),
        (lambda data: cc.pl.dosage(data, "clone", rna_key="scgal"), "cc.tl.assign_clones"),
        (cc.pl.batch_composition, "cc.tl.dacal"),
        (lambda data: cc.pl.sankey(data, "clone", "dacal"), "cc.tl.dacal"),
        (cc.pl.embedding, "cc.tl.dacal"),
        (lambda data: cc.pl.embedding(data, key="scgal_joint"), "cc.tl.assign_clones"),
        (cc.pl.model_selection, "cc.tl.scgal"),
        (cc.pl.training, "cc.tl.dacal"),
    ],
)
def test_missing_input_names_the_call_to_make(plot, call, tumour):
    with pytest.raises(KeyError, match=call):
        plot(tumour())
    assert plt.get_fignums() == []


def test_a_column_of_cell_names_is_refused(atlas):
    adata = atlas(n_cells=1200)
    adata.obs["barcode"] = adata.obs_names
    with pytest.raises(ValueError, match="1200 different values"):
        cc.pl.sankey(adata, "barcode", "batch")


@given(st.lists(st.floats(0, 10), min_size=1, max_size=20).map(sorted))
def test_spread_labels_keep_their_distance_and_bounds(wanted):
    placed = spread(wanted, 0.5, 10)
    assert (np.diff([-0.25, *placed, 10.25]) > 0.5 - 1e-9).all()
    np.testing.assert_allclose(spread(placed, 0.5, 10), placed)
