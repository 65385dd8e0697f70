import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cellclone as cc


def cells(names, features):
    values = np.arange(len(names) * len(features), dtype=float).reshape(len(names), len(features))
    return ad.AnnData(values, obs=pd.DataFrame(index=list(names)), var=pd.DataFrame(index=list(features)))


names = st.lists(st.sampled_from(["a", "b", "c", "0", "dna:a", "rna:a"]), min_size=1, unique=True)


@given(names, names, names, names)
def test_rows_keep_their_order_and_never_merge(dna_cells, rna_cells, bins, genes):
    inputs = {"dna": cells(dna_cells, bins), "rna": cells(rna_cells, genes)}
    mdata = cc.pp.combine(**inputs)

    assert mdata.shape == (len(dna_cells) + len(rna_cells), len(bins) + len(genes))
    for axis, given_names in {"obs": (dna_cells, rna_cells), "var": (bins, genes)}.items():
        collide = axis == "obs" and bool(set(given_names[0]) & set(given_names[1]))
        for mod, before in zip(inputs, given_names, strict=True):
            table = getattr(mdata[mod], axis)
            assert table.index.tolist() == ([f"{mod}:{name}" for name in before] if collide else before)
            assert table.to_dict("list") == ({"original_name": before} if collide else {})
            assert getattr(inputs[mod], axis).index.tolist() == before
            np.testing.assert_array_equal(mdata[mod].X, inputs[mod].X)


def test_genes_of_both_modalities_keep_their_names_and_columns(tmp_path):
    dna, rna = cells("ab", ["TP53", "REEP5"]), cells("cde", ["REEP5", "MYC", "TP53"])
    dna.var["start"], rna.var["start"] = [1, 2], [3, 4, 5]
    mdata = cc.pp.combine(dna=dna, rna=rna)
    cc.io.write_results(mdata[["a", "d"]].copy(), tmp_path / "both.h5mu")
    saved = md.read_h5mu(tmp_path / "both.h5mu")
    assert saved.shape == (2, 5)
    assert saved["dna"].var["start"].to_dict() == {"TP53": 1, "REEP5": 2}
    assert saved["rna"].to_df().loc["d"].to_dict() == {"REEP5": 3, "MYC": 4, "TP53": 5}


def test_later_changes_do_not_reach_the_inputs():
    dna = cells("ab", "xy")
    mdata = cc.pp.combine(dna=dna)
    mdata["dna"].X[:] = 9
    mdata["dna"].obs["label"] = "new"
    assert dna.X.max() == 3
    assert "label" not in dna.obs


def test_prefixed_data_save_with_their_frames_and_raw(tmp_path):
    dna, rna = cells("ab", "xy"), cells("ba", "xz")
    rna.obs["barcode"] = rna.obs_names
    rna.obs.index.name = "barcode"
    rna.obsm["scores"] = pd.DataFrame({"s": [1.0, 2.0]}, rna.obs_names)
    rna.raw = rna
    cc.pp.combine(dna=dna, rna=rna).write(tmp_path / "saved.h5mu")

    saved = md.read_h5mu(tmp_path / "saved.h5mu")["rna"]
    assert saved.obsm["scores"]["s"].to_dict() == {"rna:b": 1.0, "rna:a": 2.0}
    assert saved.obs["barcode"].tolist() == ["b", "a"]
    assert saved.raw.var_names.tolist() == saved.var_names.tolist() == ["x", "z"]
    assert rna.obs.index.name == "barcode"
    assert rna.raw.var_names.tolist() == ["x", "z"]


def test_views_and_backed_files_are_copied(tmp_path):
    cells("de", "z").write_h5ad(tmp_path / "rna.h5ad")
    backed = ad.read_h5ad(tmp_path / "rna.h5ad", backed="r")
    mdata = cc.pp.combine(dna=cells("abc", "xy")[["c", "a"]], rna=backed)
    mdata["rna"].obs["label"] = "new"

    assert mdata.obs_names.tolist() == list("cade")
    assert not mdata["dna"].is_view
    assert "label" not in backed.obs
    np.testing.assert_array_equal(mdata["rna"].X, backed.X[:])


def test_a_second_combination_keeps_the_first_names():
    first = cc.pp.combine(dna=cells("ab", "x"), rna=cells("ab", "y"))
    second = cc.pp.combine(dna=first["dna"], rna=first["rna"])
    assert second["rna"].obs["original_name"].to_dict() == {"rna:a": "a", "rna:b": "b"}


def test_bad_input():
    dna = cells("ab", "x")
    with pytest.raises(TypeError, match="`rna` must be an AnnData, not a DataFrame"):
        cc.pp.combine(dna=dna, rna=dna.to_df())
    dna.obs["original_name"] = "mine"
    with pytest.raises(ValueError, match="already has a column 'original_name'"):
        cc.pp.combine(dna=dna, rna=cells("ab", "y"))
