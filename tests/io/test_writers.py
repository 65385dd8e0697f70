import csv

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cellclone as cc


@pytest.fixture
def dna():
    states = np.array([[2, 2, 3, 3], [2, 2, 3, 3], [2, 1, 1, np.nan], [9, 9, 9, 9]], np.float32)
    obs = pd.DataFrame({"scgal": ["0", "0", "1", "1"], "scgal_outlier": [False, False, False, True]}, list("abcd"))
    var = pd.DataFrame(
        {"chr": ["1", "1", "1", "X"], "start": [1, 101, 201, 1], "end": [100, 200, 300, 100]}, list("wxyz")
    )
    return ad.AnnData(states, obs=obs, var=var, uns={"scgal": {"weights": np.arange(3)}}, obsm={"X_scgal": np.eye(4)})


def rows_of(path, delimiter="\t"):
    with path.open(newline="", encoding="utf-8") as file:
        return [" ".join(row) for row in csv.reader(file, delimiter=delimiter)]


def test_a_seg_file_can_be_read_back(dna, tmp_path):
    cc.io.write_seg(dna[:, :3], tmp_path / "a.seg")
    assert cc.io.read_hmmcopy(tmp_path / "a.seg").to_df().T.to_dict("list") == {"0": [2, 2, 3], "1": [2, 1, 1]}


def test_seg_and_bed_hold_the_consensus_without_outliers(dna, tmp_path):
    cc.io.write_seg(dna[:, ::-1], tmp_path / "a.seg")
    cc.io.write_bed(dna, tmp_path / "a.bed")
    assert rows_of(tmp_path / "a.seg") == [
        "clone chromosome start end n_bins copy_number",
        *["0 chr1 1 200 2 2", "0 chr1 201 300 1 3", "0 chrX 1 100 1 3", "1 chr1 1 100 1 2", "1 chr1 101 300 2 1"],
    ]
    expected = ["chr1 0 100 1 2", "chr1 0 200 0 2", "chr1 100 300 1 1", "chr1 200 300 0 3", "chrX 0 100 0 3"]
    assert rows_of(tmp_path / "a.bed") == expected


def test_medicc2_input_has_the_same_complete_segments_for_every_clone(dna, tmp_path):
    with pytest.warns(UserWarning, match="Left out 1 of 4 segments"):
        cc.io.write_medicc2(dna, tmp_path / "total.tsv")
    assert rows_of(tmp_path / "total.tsv")[:2] == ["sample_id chrom start end total_cn", "clone_0 chr1 0 100 2"]
    dna.layers["cn_a"], dna.layers["cn_b"] = sparse.csr_matrix(dna.X - 1), np.ones(dna.shape)
    with pytest.warns(UserWarning, match="Left out 1 of 4 segments"):
        cc.io.write_medicc2(dna, tmp_path / "alleles.tsv.gz")
    for name in ("total.tsv", "alleles.tsv.gz"):
        clones = cc.io.read_medicc2(tmp_path / name)
        assert (clones.X.tolist(), list(clones.var_names)) == (
            [[2, 2, 3], [2, 1, 1]],
            ["1:1-100", "1:101-200", "1:201-300"],
        )
    assert clones.layers["cn_a"].tolist() == [[1, 1, 2], [1, 0, 0]]


def test_segments_need_coordinates_and_labels(dna, tmp_path):
    with pytest.raises(KeyError, match="no column 'clone'"):
        cc.io.write_seg(dna, tmp_path / "a.seg", clone_key="clone")
    del dna.var["chr"]
    with pytest.raises(ValueError, match="need coordinates"):
        cc.io.write_bed(dna, tmp_path / "a.bed")
    assert not list(tmp_path.iterdir())


def test_names_stay_text_in_a_spreadsheet(dna, tmp_path):
    dna.obs_names = ["=1+1", "@x", "a;=2", " -é"]
    dna.obs = dna.obs.assign(scgal=pd.Categorical(["=A1", "=A1", "b\tc", None]), **{"+score": [-1.5, 0, 1, 2]})
    cc.io.write_labels(dna, tmp_path / "cells.csv", columns=["scgal", "+score"])
    expected = ["cell scgal '+score", "'=1+1 '=A1 -1.5", "'@x '=A1 0.0", "a;'=2 b c 1.0", "' -é  2.0"]
    assert rows_of(tmp_path / "cells.csv", ",") == expected
    cc.io.write_seg(dna, tmp_path / "a.seg")
    assert {line.split("\t")[0] for line in (tmp_path / "a.seg").read_text().splitlines()} == {"clone", "'=A1", "b c"}


def test_labels_of_a_mudata_cover_every_modality(dna, tmp_path):
    rna = ad.AnnData(obs=pd.DataFrame({"scgal": ["1"], "reads": [7]}, ["e"]))
    cc.io.write_labels(cc.pp.combine(dna=dna[:1], rna=rna), tmp_path / "cells.tsv")
    assert rows_of(tmp_path / "cells.tsv") == [
        "modality cell scgal scgal_outlier reads",
        "dna a 0 False ",
        "rna e 1  7",
    ]


@pytest.mark.parametrize("counts", [True, False])
@pytest.mark.parametrize("name", ["a.h5ad", "a.zarr", "m.h5mu", "m.zarr"])
def test_results_are_saved_with_or_without_counts(dna, tmp_path, name, counts):
    dna.layers["reads"], dna.raw = dna.X * 10, dna.copy()
    data = dna if name[0] == "a" else cc.pp.combine(dna=dna, rna=ad.AnnData(np.ones((2, 3))))
    data.obsm["joint"] = np.arange(data.n_obs)[:, None]
    data.obs["site"] = "liver"
    cc.io.write_results(data, tmp_path / name, counts=counts)
    read = {"a.h5ad": ad.read_h5ad, "a.zarr": ad.read_zarr, "m.h5mu": md.read_h5mu, "m.zarr": md.read_zarr}[name]
    whole = read(tmp_path / name)
    saved, source = (part if name[0] == "a" else part["dna"] for part in (whole, data))
    assert (saved.obs["scgal"].tolist(), saved.uns["scgal"]["weights"].tolist()) == (["0", "0", "1", "1"], [0, 1, 2])
    assert (whole.obsm["joint"].ravel().tolist(), set(whole.obs["site"])) == (list(range(data.n_obs)), {"liver"})
    # mudata 0.3 writes `raw` to zarr, but does not read it back.
    has_raw = (tmp_path / name / "mod/dna/raw/X").exists() if name == "m.zarr" else saved.raw is not None
    assert [saved.X is not None, "reads" in saved.layers, has_raw] == [counts] * 3
    assert source.X is not None
    assert not isinstance(source.obs["scgal"].dtype, pd.CategoricalDtype)


@pytest.mark.parametrize(("name", "read"), [("a.h5ad", ad.read_h5ad), ("a.zarr", ad.read_zarr)])
def test_an_old_file_is_replaced_only_on_request_and_only_by_a_complete_one(dna, tmp_path, name, read):
    cc.io.write_results(dna, tmp_path / name)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        cc.io.write_results(dna[:1], tmp_path / name)
    unsavable = dna[:1].copy()
    unsavable.uns["bad"] = object()
    with pytest.raises(Exception, match="bad"):
        cc.io.write_results(unsavable, tmp_path / name, overwrite=True)
    assert read(tmp_path / name).n_obs == 4
    cc.io.write_results(dna[:2], tmp_path / name, overwrite=True)
    assert (read(tmp_path / name).n_obs, [path.name for path in tmp_path.iterdir()]) == (2, [name])


def test_bad_destinations_are_refused(dna, tmp_path):
    (tmp_path / "work.zarr").mkdir()
    with pytest.raises(FileExistsError, match="not a file or a zarr store"):
        cc.io.write_results(dna, tmp_path / "work.zarr", overwrite=True)
    with pytest.raises(ValueError, match=r"End the name in \.h5ad"):
        cc.io.write_results(dna, tmp_path / "a.h5mu")
    with pytest.raises(FileNotFoundError, match="no folder"):
        cc.io.write_labels(dna, tmp_path / "absent" / "a.csv")


def test_a_mudata_from_an_h5mu_file_is_saved_as_zarr(tmp_path):
    cc.io.write_results(cc.pp.combine(dna=ad.AnnData(np.full((3, 2), 2))), tmp_path / "first.h5mu")
    cc.io.write_results(md.read_h5mu(tmp_path / "first.h5mu"), tmp_path / "second.zarr")
    assert md.read_zarr(tmp_path / "second.zarr")["dna"].X.tolist() == [[2, 2]] * 3
