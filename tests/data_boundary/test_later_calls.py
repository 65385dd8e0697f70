import numpy as np
import pytest

import cellclone as cc


def tumour(**options):
    sizes = {"n_cells": 120, "n_clones": 3, "n_rna_cells": 150, "n_genes": 800, "bin_size": 4_000_000}
    return cc.datasets.simulate_clones(n_branch_events=6, **sizes | options)


@pytest.fixture(scope="module")
def fitted():
    mdata = tumour()
    cc.tl.scgal(mdata)
    cc.tl.assign_clones(mdata)
    return mdata


@pytest.fixture
def assigned(fitted):
    return fitted.copy()


def swap_names(dna):
    dna.obs["scgal"] = dna.obs["scgal"].cat.rename_categories({"0": "1", "1": "0"})


@pytest.mark.parametrize("change", [lambda dna: cc.tl.scgal(dna, n_clones=2), swap_names])
def test_rna_labels_of_former_clones_are_refused(assigned, change):
    change(assigned["dna"])
    for read in (
        lambda: cc.tl.clone_composition(assigned, mod="rna"),
        lambda: cc.tl.clone_expression(assigned),
        lambda: cc.tl.relabel(assigned, {"0": "A"}, key="scgal"),
        lambda: cc.pl.dosage(assigned, show=False),
        lambda: cc.pl.embedding(assigned, key="scgal_joint", show=False),
    ):
        with pytest.raises(ValueError, match=r"Run `cc.tl.assign_clones` again"):
            read()
    cc.tl.assign_clones(assigned)
    assert len(cc.tl.clone_composition(assigned, mod="rna")) == assigned["dna"].obs["scgal"].nunique()


def test_removing_dna_cells_outdates_nothing(assigned):
    before = cc.tl.clone_composition(assigned, mod="rna")
    assigned.mod["dna"] = assigned["dna"][assigned["dna"].obs["scgal"] != "1"].copy()
    assert cc.tl.clone_composition(assigned, mod="rna").equals(before)


@pytest.mark.parametrize("options", [{"layer": "calls"}, {"use_raw": True}])
def test_later_calls_read_the_matrix_of_the_fit(options):
    dna = tumour(n_rna_cells=0)["dna"]
    expected = cc.tl.clone_profiles(dna, "clone").X
    dna.raw, dna.layers["calls"] = dna.copy(), dna.X.copy()
    dna.X = np.full_like(dna.X, 2)
    cc.tl.scgal(dna, **options)
    dna.obs["named"] = dna.obs["scgal"].map(lambda label: f"clone {label}")
    for key in ("scgal", "named"):
        assert sorted(cc.tl.clone_profiles(dna, key).X.tolist()) == sorted(expected.tolist())
    assert (cc.tl.clone_profiles(dna, layer="X").X == 2).all()


def test_a_fitted_layer_that_is_gone_is_not_replaced_by_x():
    dna = tumour(n_rna_cells=0)["dna"]
    dna.layers["calls"] = dna.X.copy()
    cc.tl.scgal(dna, layer="calls")
    del dna.layers["calls"]
    with pytest.raises(KeyError, match="no longer have"):
        cc.tl.clone_tree(dna)


def test_masked_bins_give_no_events():
    dna = tumour(n_rna_cells=0)["dna"]
    masked = cc.tl.clone_tree(dna, "clone").uns["events"]["chromosome"].iloc[0]
    cc.tl.scgal(dna, mask_var=(dna.var["chromosome"] != masked).to_numpy())
    for data in (dna, dna[:, ::-1].copy(), dna[:, 3:].copy()):
        events = cc.tl.clone_tree(data).uns["events"]
        assert len(events)
        assert masked not in set(events["chromosome"])


def test_a_column_that_renames_or_merges_clones_keeps_their_flags(assigned):
    obs = assigned["dna"].obs
    obs["scgal_outlier"] = np.arange(120) < 20
    obs["renamed"] = obs["scgal"].cat.rename_categories(lambda label: f"clone {label}")
    obs["merged"] = np.where(obs["scgal"] == "0", "major", "minor")
    obs["unrelated"] = np.resize(["x", "y"], 120)
    counted = {key: cc.tl.clone_profiles(assigned, key).obs["n_cells"].sum() for key in obs.columns[-3:]}
    assert counted == {"renamed": 100, "merged": 100, "unrelated": 120}


def test_errors_name_the_option_that_the_call_has(assigned):
    with pytest.raises(KeyError, match="Set `dna_layer`"):
        cc.tl.assign_clones(assigned, dna_layer="absent")
    with pytest.raises(KeyError, match="Set `rna_layer`"):
        cc.tl.scgal(assigned, rna_layer="absent")


def test_relabel_carries_names_to_everything_that_has_them(assigned, tmp_path):
    dna, rna = assigned["dna"], assigned["rna"]
    dna.uns["scgal_colors"] = ["#000001", "#000002", "#000003"]
    proba, labels = rna.obsm["scgal_proba"].copy(), rna.obs["scgal"].copy()
    before = cc.tl.clone_composition(assigned, mod="rna")["fraction"].to_numpy()
    names = {"0": "minor", "1": "major", "2": "minor"}

    cc.tl.relabel(assigned, names)

    assert list(dna.obs["scgal"].cat.categories) == ["minor", "major"]
    assert list(dna.uns["scgal_colors"]) == ["#000001", "#000002"]
    assert rna.obs["scgal"].dropna().tolist() == [names[label] for label in labels.dropna()]
    assert assigned.obs["rna:scgal"].dropna().tolist() == rna.obs["scgal"].dropna().tolist()
    np.testing.assert_allclose(rna.obsm["scgal_proba"]["minor"], proba["0"] + proba["2"], atol=1e-6)
    assert set(rna.obs["scgal_clade"].dropna()) <= {"minor", "major", "minor+major"}
    assert set(dna.uns["scgal"]["events"]["clone"]) <= {"minor", "major"}
    after = cc.tl.clone_composition(assigned, mod="rna")["fraction"]
    np.testing.assert_allclose(after, [before[0] + before[2], before[1]], atol=0.01)
    assigned.write(tmp_path / "renamed.h5mu")


def test_relabel_renames_the_tables_and_the_mapping_of_types():
    cells = cc.datasets.simulate_batches(n_cells=300, n_types=3, n_genes=300, n_specific_types=0)
    query = cells.copy()
    cc.tl.dacal(cells, batch_key="batch")
    cc.tl.markers(cells, n_genes=2)
    cc.tl.relabel(cells, {0: "T/NK", "2": "T/NK"})
    assert cells.uns["dacal"]["composition"].sum(axis=1).to_dict() == cells.obs["dacal"].value_counts().to_dict()
    assert set(cells.uns["dacal_markers"]["type"][cells.uns["dacal_markers"]["level"] == "type"]) == {"1"}
    assert cells.uns["dacal_markers"]["names"].dtype.names == ("1",)
    cc.tl.map_query(query, cells, batch_key="batch")
    assert (query.obs["dacal"].astype(str) == cells.obs["dacal"].astype(str)).mean() > 0.98


def test_relabel_refuses_a_label_that_is_not_there(assigned):
    with pytest.raises(KeyError, match="no label '7'"):
        cc.tl.relabel(assigned, {"0": "A", "7": "B"}, key="scgal")
    assert "0" in assigned["dna"].obs["scgal"].cat.categories
