import numpy as np
import pytest
from matplotlib.colors import to_hex

import cellclone as cc


def points_and_colors(ax):
    return ax.collections[0].get_offsets().data, [to_hex(color) for color in ax.collections[0].get_facecolor()]


@pytest.fixture
def integrated(atlas):
    """An embedding that has the types and no batch effect."""
    adata = atlas()
    types = adata.obs["cell_type"].cat.codes
    adata.obsm["X_dacal"] = 10 * np.eye(4)[types] + np.random.default_rng(0).normal(size=(adata.n_obs, 4))
    return adata


@pytest.mark.parametrize("method", ["tsne", "umap"])
def test_before_shows_the_batch_effect_and_after_the_types(integrated, method, printed):
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    panels = cc.pl.embedding(integrated, color=["cell_type", "batch"], method=method, before=True, show=False)
    (_, types), (after, _), (before, batches), _ = map(points_and_colors, panels)

    assert cc.metrics.silhouette(after, types, scaled=False) > 0.6
    assert cc.metrics.batch_mixing(before, batches, types) < 0.6 < cc.metrics.batch_mixing(after, batches, types)
    assert "batch (before)" in printed()
    assert list(integrated.obsm) == ["X_dacal", f"X_dacal_{method}"]
    np.testing.assert_array_equal(np.sort(integrated.obsm[f"X_dacal_{method}"], axis=0), np.sort(after, axis=0))
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_a_changed_embedding_gets_a_new_layout(integrated):
    def types_apart():
        (ax,) = cc.pl.embedding(integrated, color="cell_type", method="tsne", max_cells=100, show=False)
        return cc.metrics.silhouette(*points_and_colors(ax), scaled=False) > 0.5

    assert types_apart()
    integrated.obsm["X_dacal"] = np.random.default_rng(0).permutation(integrated.obsm["X_dacal"])
    assert not types_apart()


def test_a_sample_keeps_each_cell_with_its_label_and_expression(integrated, printed):
    integrated.obsm["X_umap"] = np.c_[np.arange(300), np.zeros(300)]
    gene = integrated.var_names[top := int(integrated.X.sum(axis=0).argmax())]
    by_type, by_gene = cc.pl.embedding(integrated, key="umap", color=["cell_type", gene], max_cells=50, show=False)

    points, colors = points_and_colors(by_type)
    codes = integrated.obs["cell_type"].cat.codes.to_numpy()[points[:, 0].astype(int)]
    assert colors == [integrated.uns["cell_type_colors"][code] for code in codes]
    counts = integrated.X[by_gene.collections[0].get_offsets()[:, 0].astype(int)].toarray()
    expected = np.log1p(1e4 * counts[:, top] / counts.sum(axis=1))
    np.testing.assert_allclose(by_gene.collections[0].get_array(), expected, rtol=1e-5)
    assert "umap 1\n50 of 300 cells" in printed()


def test_a_named_layer_is_shown_as_it_is(integrated):
    integrated.obsm["X_flat"] = np.c_[np.arange(300), np.zeros(300)]
    integrated.layers["smooth"] = np.outer(np.arange(300), np.arange(300)) - 5.0
    (ax,) = cc.pl.embedding(integrated, key="flat", color=integrated.var_names[2], layer="smooth", show=False)
    np.testing.assert_array_equal(ax.collections[0].get_array(), 2 * ax.collections[0].get_offsets()[:, 0] - 5)


def test_labels_can_sit_on_their_cells(integrated):
    integrated.obsm["X_flat"] = np.c_[integrated.obs["cell_type"].cat.codes, np.zeros(300)]
    (ax,) = cc.pl.embedding(integrated, key="flat", color="cell_type", legend="on data", show=False)
    assert {text.get_text(): text.xy for text in ax.texts} == {f"type_{i}": (i, 0) for i in range(4)}


def test_crowded_labels_on_the_cells_make_way(atlas, printed):
    adata = atlas(50, 1000)
    adata.obs["cluster"] = adata.obs["cell_type"].cat.rename_categories(lambda name: name.removeprefix("type_"))
    adata.obsm["X_flat"] = np.random.default_rng(0).normal(size=(1000, 2))
    cc.pl.embedding(adata, key="flat", color="cluster", legend="on data", show=False)
    assert set(map(str, range(50))) <= set(printed())


def test_an_unknown_colour_names_the_choices(integrated):
    with pytest.raises(KeyError, match=r"'CD3E' is not a column of `obs` or a gene.*cell_type"):
        cc.pl.embedding(integrated, color="CD3E")


def test_a_gene_colours_only_the_rna_cells_of_a_joint_embedding(tumour):
    mdata = tumour()
    rna = mdata["rna"]
    rna.obsm["clone_proba"] = np.ones((rna.n_obs, 1))
    mdata.obsm["X_clone_joint"] = np.c_[np.arange(mdata.n_obs), np.zeros(mdata.n_obs)]
    top = int(rna.X.sum(axis=0).argmax())
    (ax,) = cc.pl.embedding(mdata, key="clone_joint", color=rna.var_names[top], show=False)

    dots = ax.collections[0]
    shown = np.ma.filled(dots.get_array(), np.nan)[dots.get_offsets().data[:, 0].argsort()]
    counts = rna.X.toarray()
    expected = np.append(np.full(mdata["dna"].n_obs, np.nan), np.log1p(1e4 * counts[:, top] / counts.sum(axis=1)))
    np.testing.assert_allclose(shown, expected, rtol=1e-5)


@pytest.mark.parametrize("palette", [["red", "blue"], {f"type_{i}": ["red", "blue"][i % 2] for i in range(4)}])
def test_the_user_chooses_the_size_and_the_palette(integrated, palette):
    integrated.obsm["X_flat"] = np.c_[integrated.obs["cell_type"].cat.codes, np.zeros(300)]
    (ax,) = cc.pl.embedding(integrated, key="flat", color="cell_type", size=40, palette=palette, show=False)
    points, colors = points_and_colors(ax)
    assert colors == [["#ff0000", "#0000ff"][int(x) % 2] for x in points[:, 0]]
    assert set(ax.collections[0].get_sizes()) == {40}
    with pytest.raises(ValueError, match="`palette`"):
        cc.pl.embedding(integrated, key="flat", color="cell_type", palette="no such map")


def test_a_layout_never_replaces_the_users_own(integrated):
    integrated.obsm["X_dacal_tsne"] = np.zeros((300, 2))
    cc.pl.embedding(integrated, color="cell_type", method="tsne", max_cells=30, show=False)
    assert not integrated.obsm["X_dacal_tsne"].any()


def test_a_colour_map_and_a_column_of_numbers_colour_the_cells(integrated):
    integrated.obsm["X_flat"], integrated.obs["depth"] = integrated.obsm["X_dacal"][:, :2], np.linspace(0, 1, 300)
    labels, values = cc.pl.embedding(integrated, key="flat", color=["batch", "depth"], palette="Set2", show=False)
    assert set(points_and_colors(labels)[1]) == {"#66c2a5", "#fc8d62", "#8da0cb"}
    np.testing.assert_array_equal(np.sort(values.collections[0].get_array()), integrated.obs["depth"])
