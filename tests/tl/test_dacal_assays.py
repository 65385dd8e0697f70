import logging

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from matplotlib.legend import Legend
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import cellclone as cc
from cellclone._data.assays import assays_in
from cellclone._data.multimodal import new_mudata, quiet_mudata

N_CELLS = 480
TYPES = np.arange(N_CELLS) % 4
SEEDS = [0, 1, 2]


def cells(counts, names):
    obs = pd.DataFrame({"batch": np.where(np.arange(len(counts)) < len(counts) / 2, "a", "b")})
    obs.index = "cell" + obs.index.astype(str)
    return ad.AnnData(sparse.csr_matrix(counts, dtype=np.float32), obs, pd.DataFrame(index=list(names)))


def genes(seed=0, types=TYPES // 2):
    """By default, genes tell types 0 and 1 from 2 and 3."""
    rng = np.random.default_rng([seed, 0])
    rates = rng.gamma(1, 2, 300) * np.where(rng.random((4, 300)) < 0.08, 20, 1)
    return cells(rng.poisson(rates[types]), (f"gene{number}" for number in range(300)))


def proteins(seed=0, types=TYPES % 2, background=0.2):
    """By default, proteins tell types 0 and 2 from 1 and 3. The last three antibodies are isotype controls."""
    rng = np.random.default_rng([seed, 1])
    bound = np.where(np.arange(19) // 4 == np.arange(4)[:, None], 500, 0)[types] * rng.gamma(8, 1 / 8, (len(types), 19))
    unbound = (
        15 * rng.lognormal(0, background, (len(types), 1)) if np.isscalar(background) else 15 * background[:, None]
    )
    names = [*(f"CD{number}" for number in range(16)), "IgG1_control", "IgG2a", "Rat isotype"]
    return cells(rng.poisson((bound + unbound) * rng.lognormal(0, 0.3, (len(types), 1))), names)


def peaks(seed=0, types=TYPES, depths=None):
    rng = np.random.default_rng([seed, 2])
    rates = rng.gamma(0.7, 0.05, 6000) * np.where(rng.random((4, 6000)) < 0.05, 12, 1)
    depths = rng.lognormal(0, 0.5, len(types)) if depths is None else depths
    names = (f"chr1:{1000 * number + 100}-{1000 * number + 600}" for number in range(6000))
    return cells(rng.poisson(rates[types] * depths[:, None]), names)


def joined(**mods):
    mdata = new_mudata(mods)
    mdata.obs["batch"] = pd.concat([part.obs["batch"] for part in mods.values()]).groupby(level=0).first()
    return mdata


def labels(data, **options):
    cc.tl.dacal(data, **options)
    return data.obs["dacal"]


def score(found, truth=TYPES):
    return adjusted_rand_score(truth, found.loc[[f"cell{number}" for number in range(N_CELLS)]])


@pytest.fixture(scope="module")
def fitted():
    mdata = joined(prot=proteins(), rna=genes())
    cc.tl.dacal(mdata, mod=["prot", "rna"], batch_key="batch")
    return mdata


def copy_of(mdata):
    with quiet_mudata():
        return mdata.copy()


@pytest.mark.parametrize(
    ("var", "mod", "expected"),
    [
        (pd.DataFrame(index=["CD4", "RP11-34-56", "MT-CO1"]), None, ["rna"]),
        (pd.DataFrame({"feature_type": ["protein_coding"] * 3}, list("abc")), "rna", ["rna"]),
        (pd.DataFrame(index=["chr1:100-600", "chr2_100_600", "X-100-600"]), None, ["atac"]),
        (pd.DataFrame(index=list("abc")), "ADT", ["protein"]),
        (pd.DataFrame(index=list("abc")), "atac", ["atac"]),
        (pd.DataFrame({"feature_types": ["Peaks"] * 3}, list("abc")), None, ["atac"]),
        (
            pd.DataFrame({"feature_types": ["Gene Expression", *["Antibody Capture"] * 3]}, list("abcd")),
            None,
            ["rna", "protein"],
        ),
        (
            pd.DataFrame(
                {"feature_types": ["Gene Expression", *["Antibody Capture"] * 3]}, ["a", "HTO1", "HTO_2", "Hashtag3"]
            ),
            None,
            ["rna"],
        ),
    ],
)
def test_assays_are_recognised(var, mod, expected):
    assert assays_in(var, mod) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_peaks_give_their_types_whatever_the_depth(seed, caplog):
    depths = np.random.default_rng(seed).choice([0.7, 6], N_CELLS)
    with caplog.at_level(logging.INFO, "cellclone"):
        assert score(labels(peaks(seed, depths=depths), rng=seed)) > 0.97
    assert "'atac'" in caplog.text


@pytest.mark.parametrize("seed", SEEDS)
def test_one_population_stays_whole(seed):
    same, depths = np.zeros(N_CELLS, int), np.random.default_rng(seed).choice([0.7, 6], N_CELLS)
    assert labels(peaks(seed, same, depths), rng=seed).nunique() == 1
    assert labels(proteins(seed, same), assay="protein", rng=seed).nunique() == 1


@pytest.mark.parametrize("seed", SEEDS)
def test_one_population_of_peaks_in_several_batches_stays_whole(seed):
    rng = np.random.default_rng(seed)
    batches, rates = rng.integers(4, size=1200), rng.gamma(0.7, 0.2, 6000) * rng.lognormal(0, 0.3, (4, 6000))
    adata = ad.AnnData(sparse.csr_matrix(rng.poisson(rates[batches])), {"batch": batches})
    assert labels(adata, batch_key="batch", assay="atac", rng=seed).nunique() == 1


def test_counted_and_binary_peaks_agree():
    counted, binary = peaks(), peaks()
    binary.X = binary.X.astype(bool)
    assert labels(counted).equals(labels(binary))
    np.testing.assert_array_equal(counted.obsm["X_dacal"], binary.obsm["X_dacal"])


@pytest.mark.parametrize("kept", [0, 0.3])
def test_a_batch_effect_on_peaks_is_removed(kept):
    adata = peaks(depths=np.full(N_CELLS, 3.0))
    lost = np.outer(adata.obs["batch"] == "b", np.arange(adata.n_vars) % 3 == 0)
    adata.X = sparse.csr_matrix(adata.X.toarray() * (~lost | (np.random.default_rng(0).random(lost.shape) < kept)))
    assert score(labels(adata, batch_key="batch")) > 0.97


def centred(counts):
    return np.log1p(counts) - np.log1p(counts).mean(axis=1, keepdims=True)


@pytest.mark.parametrize(
    "transform",
    [
        lambda counts: counts,
        centred,
        lambda counts: np.log1p(counts / np.exp(np.log1p(counts).mean(axis=0))),
        lambda counts: np.log1p(counts / np.exp(np.log1p(counts).mean(axis=1, keepdims=True))),
        lambda counts: (np.log(counts + 10) - np.log(25)) / 0.15,
    ],
    ids=["counts", "clr", "muon", "seurat", "dsb"],
)
def test_proteins_give_their_types_on_any_scale(transform):
    adata = proteins(types=TYPES)
    adata.X = transform(adata.X.toarray())
    assert score(labels(adata, assay="protein")) > 0.97


@pytest.mark.parametrize("seed", SEEDS)
def test_sticky_cells_form_no_clusters(seed):
    background = np.random.default_rng(seed).choice([1.0, 6.0], N_CELLS)
    assert score(labels(proteins(seed, TYPES, background), assay="protein", rng=seed)) > 0.97


@pytest.mark.parametrize("seed", SEEDS)
def test_each_assay_adds_what_the_other_lacks(seed):
    assert score(labels(joined(rna=genes(seed), prot=proteins(seed)), mod=["rna", "prot"], rng=seed)) > 0.97
    assert score(labels(joined(rna=genes(seed), atac=peaks(seed, TYPES % 2)), mod=["rna", "atac"], rng=seed)) > 0.97


def test_assays_without_information_do_no_harm():
    same = np.zeros(N_CELLS, int)
    mdata = joined(rna=genes(types=TYPES), prot=proteins(types=same), atac=peaks(types=same))
    assert score(labels(mdata, mod=["rna", "prot", "atac"])) > 0.97
    assert score(labels(joined(rna=genes(types=same), prot=proteins(types=TYPES)), mod=["rna", "prot"])) > 0.97


@pytest.mark.parametrize("how", ["absent", "zeros", "nan", "a batch", "rna"])
def test_cells_that_lack_an_assay_join_their_types(how):
    rna, prot = genes(types=TYPES), proteins(types=TYPES)
    lacking = (prot.obs["batch"] == "a").to_numpy() if how == "a batch" else np.arange(N_CELLS) % 3 == 0
    if how in ("zeros", "nan"):
        prot.X = np.where(lacking[:, None], 0 if how == "zeros" else np.nan, prot.X.toarray())
    elif how == "rna":
        rna = rna[~lacking].copy()
    else:
        prot = prot[np.flatnonzero(~lacking)[::-1]].copy()
    mdata = joined(rna=rna, prot=prot)
    assert score(labels(mdata, mod=["rna", "prot"], batch_key="batch")) > 0.97
    assert not mdata.obs["dacal_outlier"].any()


def test_cells_whose_type_only_the_absent_assay_tells_are_less_confident():
    lacking = np.arange(N_CELLS) % 3 == 0
    mdata = joined(rna=genes(), prot=proteins()[~lacking].copy())
    found = labels(mdata, mod=["rna", "prot"])
    assert found.nunique() == 4
    assert pd.Series(lacking).groupby(found.to_numpy()).mean().max() < 0.5
    confidence = mdata.obs["dacal_confidence"]
    assert confidence[lacking].mean() < confidence[~lacking].mean() - 0.1


def test_assays_of_one_matrix_join_as_modalities_do(fitted):
    adata = ad.concat(
        {"Gene Expression": genes(), "Antibody Capture": proteins()}, axis=1, label="feature_types", merge="same"
    )
    assert score(labels(adata, assay=["rna", "protein"], batch_key="batch")) == score(fitted.obs["dacal"])
    np.testing.assert_array_equal(adata.obsm["X_dacal"], fitted.obsm["X_dacal"])
    assert set(cc.tl.markers(adata)["assay"]) == {"rna", "protein"}
    assert score(labels(adata), TYPES // 2) == 1


def test_columns_that_only_the_modalities_have_are_found(fitted):
    mdata = new_mudata({"prot": proteins(), "rna": genes()})
    cc.tl.dacal(mdata, mod=["prot", "rna"], batch_key="batch")
    np.testing.assert_array_equal(mdata.obsm["X_dacal"], fitted.obsm["X_dacal"])
    cc.tl.recut(mdata, 2)
    assert list(mdata.uns["dacal"]["composition"]) == ["a", "b"]
    (legend,) = cc.pl.batch_composition(mdata, show=False)["shares"].findobj(Legend)
    assert [text.get_text() for text in legend.get_texts()] == ["a", "b"]
    mdata["prot"].obs["batch"] = "a"
    with pytest.raises(ValueError, match="modalities disagree"):
        cc.tl.dacal(mdata, mod=["prot", "rna"], batch_key="batch")


def test_assays_on_disk_give_what_they_give_in_memory(tmp_path):
    mdata = joined(rna=genes(), prot=proteins()[np.flatnonzero(np.arange(N_CELLS) % 3)[::-1]].copy())
    with quiet_mudata():
        mdata.write(tmp_path / "joint.h5mu")
        backed = md.read_h5mu(tmp_path / "joint.h5mu", backed="r")
    assert labels(backed, mod=["rna", "prot"]).equals(labels(mdata, mod=["rna", "prot"]))
    assert backed.obs["dacal"].nunique() == 4


def test_a_mask_leaves_antibodies_out_of_a_joint_fit():
    mdata = joined(rna=genes(), prot=proteins())
    mdata["prot"].var["informative"] = np.arange(19) >= 8
    assert score(labels(mdata, mod=["rna", "prot"], mask_var="informative"), TYPES // 2) > 0.97


def test_markers_come_for_each_assay(fitted):
    mdata = copy_of(fitted)
    table = cc.tl.markers(mdata, n_genes=4).query("level == 'type'")
    best = table[table["group"] == mdata.obs["dacal"]["cell1"]].groupby("assay")["gene"].agg(set)
    assert best["prot"] == {"CD4", "CD5", "CD6", "CD7"}
    assert best["rna"] <= set(mdata["rna"].var_names)
    assert set(cc.tl.markers(mdata, mod="prot")["assay"]) == {"prot"}


def test_a_joint_fit_is_saved_recut_and_renamed(fitted, tmp_path):
    mdata = copy_of(fitted)
    own = labels(mdata["rna"]).copy()
    cc.tl.markers(mdata)
    with quiet_mudata():
        mdata.write(tmp_path / "joint.h5mu")
        mdata = md.read_h5mu(tmp_path / "joint.h5mu")
    cc.tl.relabel(mdata, {"0": "first"})
    assert "first" in mdata.obs["dacal"].cat.categories
    assert "first" in mdata.uns["dacal_markers"]["group"]
    cc.tl.recut(mdata, 3)
    assert mdata.obs["dacal"].nunique() == 3
    assert list(mdata["rna"].obs["dacal"]) == list(own)


def test_rna_alone_maps_onto_a_joint_reference():
    rna, prot = genes(types=TYPES), proteins(types=TYPES)
    reference, query = joined(rna=rna[:320].copy(), prot=prot[:320].copy()), rna[320:].copy()
    reference.obs["truth"] = pd.Categorical(TYPES[:320].astype(str))
    cc.tl.dacal(reference, mod=["rna", "prot"])
    cc.tl.map_query(query, reference, labels_key="truth")
    assert query.obsm["X_dacal"].shape[1] == reference.obsm["X_dacal"].shape[1]
    assert adjusted_rand_score(TYPES, [*reference.obs["dacal"], *query.obs["dacal"]]) > 0.97
    assert np.mean(query.obs["truth"] == TYPES[320:].astype(str)) > 0.97
    assert query.obs["dacal_novel"].mean() < 0.05


@pytest.mark.parametrize(("make", "assay"), [(peaks, "atac"), (proteins, "protein")])
def test_a_query_of_the_same_assay_maps(make, assay):
    adata = make(types=TYPES)
    reference, query = adata[:320].copy(), adata[320:, 1:].copy()
    cc.tl.dacal(reference, assay=assay)
    cc.tl.map_query(query, reference)
    assert adjusted_rand_score(TYPES, [*reference.obs["dacal"], *query.obs["dacal"]]) > 0.97
    assert query.obs["dacal_novel"].mean() < 0.05


def test_later_calls_and_muon_take_a_joint_fit(fitted):
    mdata = copy_of(fitted)
    cc.tl.corrected_expression(mdata)
    decoded, logs = mdata["rna"].layers["dacal_corrected"], np.log1p(mdata["rna"].X.toarray())
    assert np.corrcoef(sparse.csr_array(decoded).toarray().ravel(), logs.ravel())[0, 1] > 0.7
    cc.tl.dacal(mdata, mod=["rna", "prot"], restrict_to=("dacal", ["0", "1"]))
    assert mdata.obs["dacal_R"].nunique() == 4
    axes = pytest.importorskip("muon").pl.embedding(mdata, "X_dacal", color=["dacal", "CD4"], show=False)
    assert [text.get_text() for text in axes[0].get_legend().get_texts()] == list("0123")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"mod": ["rna", "adt"]}, KeyError, "no modality 'adt'"),
        ({"mod": ["rna", "rna"]}, ValueError, "twice"),
        ({"mod": []}, ValueError, "`mod`"),
        ({"mod": ["rna", "prot"], "assay": "rna"}, ValueError, "one for each"),
        ({"assay": "adt"}, ValueError, "`assay` must be"),
        ({"assay": ["rna", "protein"]}, ValueError, "marks no protein"),
        ({"mod": ["rna", "prot"], "layer": "counts"}, KeyError, "no layer"),
        ({"mod": ["rna", "prot"], "mask_var": np.ones(300, bool)}, TypeError, "name the column"),
        ({"mod": "prot", "preset": "paper"}, ValueError, "of RNA"),
    ],
)
def test_bad_options_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        cc.tl.dacal(joined(rna=genes(), prot=proteins()), **options)


def test_assays_of_different_cells_are_refused():
    mdata = joined(rna=genes()[::2].copy(), prot=proteins()[1::2].copy())
    with pytest.raises(ValueError, match="have all of the assays"):
        cc.tl.dacal(mdata, mod=["rna", "prot"])
    assert "dacal" not in mdata.obs


@pytest.mark.parametrize("other", ["prot", "atac"])
def test_an_assay_with_nothing_to_compare_is_refused(other):
    prot, atac = proteins(), peaks()
    prot.X = prot.X.toarray() * np.not_equal.outer((prot.obs["batch"] == "a").to_numpy(), np.arange(prot.n_vars) < 9)
    atac.X = atac.X * 0
    with pytest.raises(ValueError, match="Leave that assay out"):
        cc.tl.dacal(joined(rna=genes(), prot=prot, atac=atac), mod=["rna", other], batch_key="batch")
