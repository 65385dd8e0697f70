import os
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import anndata as ad
import h5py
import mudata as md
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse

import cellclone as cc
from cellclone._arrays.blocks import row_slices
from cellclone._data.rows import dense
from cellclone._full_disk import DeferredErrorFile
from cellclone.cli import _dacal
from cellclone.cli._stacked import StackedRows


def filled(adata):
    """Return a copy with something in every slot."""
    adata, rng = adata.copy(), np.random.default_rng(0)
    adata.raw = ad.AnnData(sparse.csc_matrix(rng.poisson(1, (adata.n_obs, 7))), varm={"loadings": np.eye(7)})
    adata.layers["spliced"] = 2 * dense(adata.X)
    adata.obsm["spatial"] = rng.random((adata.n_obs, 2))
    adata.obsm["table"] = pd.DataFrame({"area": rng.random(adata.n_obs)}, adata.obs_names)
    adata.obsp["graph"] = sparse.eye(adata.n_obs, k=1, format="csr")
    adata.varm["PCs"] = rng.random((adata.n_vars, 3))
    adata.varp["links"] = sparse.eye(adata.n_vars, k=2, format="csr")
    adata.uns["note"] = {"text": "x", "image": np.ones((2, 2, 3))}
    return adata


def assert_holds(saved, source):
    np.testing.assert_array_equal(dense(saved.X), dense(source.X))
    np.testing.assert_array_equal(dense(saved.raw.X), dense(source.raw.X))
    np.testing.assert_array_equal(saved.raw.varm["loadings"], np.eye(7))
    for slot in ("layers", "obsm", "obsp", "varm", "varp"):
        for key in filter(None, getattr(source, slot)):
            np.testing.assert_array_equal(dense(getattr(saved, slot)[key]), dense(getattr(source, slot)[key]))
    for table in ("obs", "var"):
        expected = getattr(source, table)
        assert getattr(saved, table)[expected.columns].astype(str).to_dict() == expected.astype(str).to_dict()
    assert (saved.uns["note"]["text"], saved.uns["note"]["image"].shape) == ("x", (2, 2, 3))


def names_in_folder():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize("source", ["in.h5ad", "in.zarr", "in.h5mu"])
@pytest.mark.parametrize("target", ["out.h5ad", "out.zarr", "out.h5mu"])
def test_the_output_holds_all_that_the_input_held(run, fits, atlas, source, target):
    adata = filled(atlas)
    data = md.MuData({"rna": adata}) if source == "in.h5mu" else adata
    data.uns["project"] = "liver"
    data.write_zarr(source) if source == "in.zarr" else data.write(source)
    status, _, errors = run(f"dacal {source} --layer spliced -o {target}")
    assert (status, errors) == (0, "")
    if target == "out.zarr":
        # mudata 0.3 does not read `raw` from zarr.
        saved = ad.io.read_elem(zarr.open_group(target + "/mod/rna" * (source == "in.h5mu"), mode="r"))
    else:
        saved = ad.read_h5ad(target) if target == "out.h5ad" else md.read_h5mu(target)["rna"]
    assert_holds(saved, adata)
    whole = cc.io.read_backed(target)
    assert "liver" in (whole.uns.get("project"), saved.uns.get("project"))


def test_other_modalities_are_kept_and_never_dropped_for_an_h5ad(run, fits, atlas):
    protein = filled(ad.AnnData(np.ones((atlas.n_obs, 4)), obs=atlas.obs[[]]))
    mdata = md.MuData({"rna": atlas.copy(), "prot": protein})
    mdata.obsm["X_wnn"], mdata.obs["site"] = np.ones((atlas.n_obs, 2)), "liver"
    mdata.write("in.h5mu")
    assert "cannot hold all of the modalities" in run("dacal in.h5mu -o out.h5ad")[2]
    assert run("dacal in.h5mu -o between.zarr")[0] == run("dacal between.zarr -o out.h5mu")[0] == 0
    saved = md.read_h5mu("out.h5mu")
    assert_holds(saved["prot"], protein)
    assert (list(saved.mod), saved.obsm["X_wnn"].sum(), set(saved.obs["site"])) == (["rna", "prot"], 600, {"liver"})


def test_a_second_fit_keeps_the_first_model(run, atlas):
    atlas.write_h5ad("in.h5ad")
    assert run("dacal in.h5ad -o first.zarr")[::2] == (0, "")
    assert run("dacal first.zarr --key-added again -o second.h5ad")[::2] == (0, "")
    saved, query = ad.read_h5ad("second.h5ad"), atlas.copy()
    cc.tl.map_query(query, saved, batch_key="batch")
    assert "again" in saved.uns
    assert (query.obs["dacal"].astype(str) == saved.obs["dacal"].astype(str)).mean() > 0.95


def test_rebinning_keeps_the_old_bins_and_every_other_slot(run, tumour):
    dna = filled(tumour["dna"])
    dna.write_h5ad("in.h5ad")
    assert run("scgal in.h5ad --bin-size 10000000 -o out.h5ad")[::2] == (0, "")
    saved = ad.read_h5ad("out.h5ad")
    old = saved.uns["cellclone_originals"]["original"]
    slots = {"layers": {"spliced": saved.obsm["original_spliced"]}, "varm": old["varm"], "varp": old["varp"]}
    kept = {slot: getattr(saved, slot) for slot in ("obs", "obsm", "obsp", "uns", "raw")}
    assert_holds(SimpleNamespace(X=saved.obsm["original_X"], var=old["var"], **slots, **kept), dna)
    assert saved.var_names[0] == "1:1-10000000"


def test_scgal_keeps_every_modality_of_its_rna(run, tumour):
    rna = filled(tumour["rna"])
    mdata = md.MuData({"rna": rna, "prot": ad.AnnData(np.ones((rna.n_obs, 2)), obs=rna.obs[[]])})
    mdata.obsm["X_wnn"] = np.ones((rna.n_obs, 2))
    mdata.write("rna.h5mu")
    filled(tumour["dna"]).write_zarr("dna.zarr")
    assert run("scgal dna.zarr --rna rna.h5mu --rna-layer spliced -o out.h5mu")[0] == 0
    saved = md.read_h5mu("out.h5mu")
    assert_holds(saved["rna"], rna)
    assert_holds(saved["dna"], filled(tumour["dna"]))
    assert (saved["prot"].X.sum(), saved.uns["rna_input"]["obsm"]["X_wnn"].sum()) == (160, 160)
    assert saved["rna"].obs["scgal"].notna().any()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("s.zarr/table.zarr -o s.zarr", "contains the input"),
        ("shortcut.zarr -o s.zarr", "contains the input"),
        ("in.h5ad -o s.zarr", "would delete"),
        ("shortcut.zarr -o s.zarr/table.zarr/out.h5ad", "lies inside the input"),
        ("in.h5ad -o shortcut.zarr --labels s.zarr/table.zarr/cells.csv", "lies inside the output"),
        ("in.h5ad -o new.zarr --labels new.zarr/cells.csv", "lies inside the output"),
        ("in.h5ad -o hard.h5ad", "is also an input"),
        ("in.h5ad -o soft.h5ad", "is also an input"),
        ("tenx -o out.h5ad --labels tenx/barcodes.tsv.gz", "is also an input"),
    ],
)
def test_outputs_stay_apart_from_inputs_and_each_other(run, no_fit, atlas, write_10x, line, message):
    zarr.open_group("s.zarr", mode="w", zarr_format=2)
    atlas[:20].copy().write_zarr("s.zarr/table.zarr")
    atlas[:20].copy().write_h5ad("in.h5ad")
    write_10x(atlas[:20], Path("tenx"))
    os.link("in.h5ad", "hard.h5ad")
    os.symlink("in.h5ad", "soft.h5ad")
    os.symlink("s.zarr/table.zarr", "shortcut.zarr")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    status, _, errors = run(f"dacal {line} --overwrite")
    assert (status, message in errors) == (1, True), errors
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_what_cannot_be_saved_is_refused_before_the_fit(run, no_fit, atlas, monkeypatch):
    atlas.write_h5ad("in.h5ad")
    shutil.copy("in.h5ad", "slash.h5ad")
    with h5py.File("slash.h5ad", "r+") as file:
        file["obs"].move("cell_type", "CD4/CD8")
        file["obs"].attrs["column-order"] = ["batch", "CD4/CD8"]
    assert "could not be saved" in run("dacal slash.h5ad -o out.zarr")[2]
    assert "'_index' is a reserved name" in run("dacal in.h5ad --key-added _index -o out.h5ad")[2]
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert "out.h5ad: No space for" in run("dacal in.h5ad -o out.h5ad")[2]
    assert names_in_folder() == ["in.h5ad", "slash.h5ad"]


def test_metadata_replaces_no_column(run, fits, atlas):
    atlas.write_h5ad("in.h5ad")
    atlas.obs[["batch"]].assign(site="liver").to_csv("same.csv", index_label="cell")
    atlas.obs[[]].assign(batch="other").to_csv("other.csv", index_label="cell")
    status, _, errors = run("dacal in.h5ad --metadata other.csv -o out.h5ad")
    assert (status, "'batch'" in errors) == (1, True)
    assert run("dacal in.h5ad --metadata same.csv -o out.h5ad")[0] == 0
    assert set(ad.read_h5ad("out.h5ad").obs["site"]) == {"liver"}


FULL_DISK = """
import os, resource, sys
import cellclone as cc
from cellclone.cli import main

cc.tl.dacal = lambda data, mod, **_: getattr(data, "mod", {mod: data})[mod].obs.insert(0, "dacal", "0")
for limit in (100, 5_000, 60_000, 100_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    for line in sys.argv[1:]:
        print(main(line.split()), len(os.listdir()))
"""


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file sizes")
def test_a_full_disk_gives_status_1_and_one_line_and_leaves_nothing(run, atlas):
    adata = atlas.copy()
    adata.layers["noise"] = np.random.default_rng(0).random(adata.shape)
    adata.obsm["noise"] = pd.DataFrame({"text": [os.urandom(9).hex() for _ in adata.obs_names]}, adata.obs_names)
    adata.write_h5ad("in.h5ad")
    adata.write_zarr("in.zarr")
    pairs = [("h5ad", "h5ad"), ("zarr", "h5mu"), ("h5ad", "zarr")]
    lines = [f"dacal in.{source} -o out.{target} --labels cells.csv" for source, target in pairs]
    job = subprocess.run([sys.executable, "-B", "-c", FULL_DISK, *lines], capture_output=True, text=True)
    assert (job.returncode, job.stdout.splitlines()) == (0, ["1 2"] * 12), job.stderr
    assert job.stderr.splitlines() == [f"cellclone: error: out.{target}: File too large." for _, target in pairs] * 4


def test_what_was_never_written_reads_as_zeros(tmp_path):
    stale = bytearray(b"stale")
    with DeferredErrorFile(tmp_path / "short", "w+") as file:
        file.write(b"ab")
        file.seek(0)
        file.readinto(stale)
    assert stale == b"ab\0\0\0"


def test_only_the_first_rank_needs_the_output_folder(run, fits, atlas, monkeypatch):
    atlas.write_h5ad("in.h5ad")
    monkeypatch.setattr(_dacal, "launched", lambda: nullcontext(1))
    assert run("dacal in.h5ad -o elsewhere/out.h5ad") == (0, "", "")
    assert (len(fits), names_in_folder()) == (1, ["in.h5ad"])


def two_samples(atlas):
    first, second = filled(atlas[:100, :250]), filled(atlas[100:, 299:19:-1])
    del first.obs["batch"], second.obs["batch"], second.layers["spliced"], second.obsm["spatial"]
    first.obs["passed"], first.obs["reads"] = True, 7
    first.var["kind"], second.var["kind"], first.var["score"], second.var["score"] = "gene", "gene", 1.0, 2.0
    first.uns["donor"], second.uns["donor"] = "one", "two"
    return first, second


@pytest.mark.parametrize("target", ["out.h5ad", "out.zarr"])
def test_several_inputs_keep_all_genes_and_slots_and_fit_the_shared_genes(run, fits, atlas, target, caplog):
    first, second = two_samples(atlas)
    first.write_h5ad("a.h5ad")
    second.write_zarr("b.zarr")
    assert run(f"dacal a.h5ad b.zarr -o {target}")[0] == 0
    assert "uses the 230 that all share" in caplog.text
    saved = ad.read_h5ad(target) if target == "out.h5ad" else ad.read_zarr(target)
    assert run("dacal a.h5ad b.zarr --batch-key none -o as_one.h5ad")[0] == 0
    # DACAL itself sees the genes that a whole batch lacks.
    assert fits[0]["mask_var"] is None
    assert list(saved.var_names[fits[1]["mask_var"]]) == list(atlas.var_names[20:250])
    assert saved.X.sum() == first.X.sum() + second.X.sum()
    for name, sample in {"a": first, "b": second}.items():
        part = saved[saved.obs["batch"] == name, sample.var_names]
        assert list(part.obs_names) == list(sample.obs_names + f"-{name}")
        for slot, key, suffix in [("obsp", "graph", ""), ("obsm", "table", ""), ("varm", "PCs", f"-{name}")]:
            np.testing.assert_array_equal(dense(getattr(part, slot)[key + suffix]), dense(getattr(sample, slot)[key]))
        np.testing.assert_array_equal(dense(part.varp[f"links-{name}"]), dense(sample.varp["links"]))
        np.testing.assert_array_equal(dense(part.X), dense(sample.X))
        np.testing.assert_array_equal(dense(part.raw.X), dense(sample.raw.X))
        assert set(part.var[f"score-{name}"]) == set(sample.var["score"])
    np.testing.assert_array_equal(dense(saved.layers["spliced"][:100, :250]), first.layers["spliced"])
    np.testing.assert_array_equal(saved.obsm["spatial"], np.r_[first.obsm["spatial"], np.full((200, 2), np.nan)])
    assert (saved.obs["passed"].sum(), saved.obs["reads"].sum(), set(saved.var["kind"])) == (100, 700, {"gene"})
    assert (saved.uns["note"]["text"], saved.uns["donor-a"], saved.uns["donor-b"]) == ("x", "one", "two")


def test_joining_takes_half_floats_text_and_ids_that_differ(run, fits, atlas):
    first, second = two_samples(atlas)
    first.layers["scaled"], first.obsm["notes"] = np.ones(first.shape, np.float16), np.full((100, 2), "x", object)
    first.var["id"], second.var["id"] = "id" + first.var_names, "id" + second.var_names
    second.var.loc[atlas.var_names[30], "id"] = "newer"
    first.write_h5ad("a.h5ad")
    second.write_h5ad("b.h5ad")
    assert run("dacal a.h5ad b.h5ad -o out.h5ad")[0] == 0
    saved = ad.read_h5ad("out.h5ad")
    assert (saved.layers["scaled"].sum(), saved.obsm["notes"][[0, -1], 0].tolist()) == (100 * 250, ["x", ""])
    assert (saved.var["id"].count(), saved.var["id-b"].iloc[30]) == (299, "newer")


def test_inputs_with_different_genes_give_the_types_and_not_the_inputs(run, atlas):
    first, second = two_samples(atlas)
    first.write_h5ad("a.h5ad")
    second.write_h5ad("b.h5ad")
    assert run("dacal a.h5ad b.h5ad -o out.h5ad")[0] == 0
    obs = ad.read_h5ad("out.h5ad").obs
    assert cc.metrics.ari(obs["cell_type"], obs["dacal"]) > 0.8


def test_several_multimodal_inputs_keep_their_other_modalities(run, fits, atlas):
    first, second = two_samples(atlas)
    mdata = md.MuData({"rna": first, "prot": ad.AnnData(np.ones((100, 4)), obs=first.obs[[]])})
    mdata.obs["site"], mdata.obsm["X_wnn"], mdata.uns["project"] = "liver", np.ones((100, 2)), "p"
    mdata.write("a.h5mu")
    second.write_h5ad("b.h5ad")
    assert run("dacal a.h5mu b.h5ad -o out.h5mu")[0] == 0
    saved = md.read_h5mu("out.h5mu")
    assert (saved.n_obs, saved["prot"].X.sum(), saved.uns["project"]) == (300, 400, "p")
    assert (saved.obs["site"].count(), np.nansum(saved.obsm["X_wnn"][:100])) == (100, 200)


@pytest.mark.parametrize("n_own", [0, 288])
def test_inputs_that_share_too_few_genes_are_refused(run, no_fit, atlas, n_own):
    other = atlas[:, : 12 + n_own].copy()
    other.var_names = [*other.var_names[:12], *(f"mouse{number}" for number in range(n_own))]
    atlas.write_h5ad("a.h5ad")
    other.write_h5ad("b.h5ad")
    assert "share only 12 genes" in run("dacal a.h5ad b.h5ad --batch-key sample -o out.h5ad")[2]


def test_the_batches_of_several_inputs_are_never_replaced(run, fits, atlas):
    atlas.write_h5ad("a.h5ad")
    atlas.write_h5ad("b.h5ad")
    assert "already a column 'batch'" in run("dacal a.h5ad b.h5ad -o out.h5ad")[2]
    assert run("dacal a.h5ad b.h5ad --batch-key batch -o out.h5ad")[0] == 0
    obs = ad.read_h5ad("out.h5ad").obs
    assert (list(obs["batch"]), list(obs["input"])) == (2 * list(atlas.obs["batch"]), ["a"] * 300 + ["b"] * 300)


@pytest.mark.parametrize("target", ["out.h5ad", "out.zarr"])
def test_joined_matrices_are_saved_in_blocks_with_embeddings_of_any_form(run, fits, atlas, monkeypatch, target):
    monkeypatch.setattr("cellclone.io._on_disk.row_slices", lambda n_rows, *_: row_slices(n_rows, 1, 70))
    first, second = two_samples(atlas)
    first.obsm["peaks"], second.obsm["peaks"] = sparse.eye(100, 5, format="csr"), sparse.eye(200, 5, format="csr")
    first.obsm["pca"], second.obsm["pca"] = sparse.eye(100, 3, format="csr"), np.ones((200, 4))
    first.write_h5ad("a.h5ad")
    second.write_h5ad("b.h5ad")
    assert run(f"dacal a.h5ad b.h5ad -o {target}")[0] == 0
    saved = cc.io.read_backed(target)
    np.testing.assert_array_equal(dense(saved.X)[100:, saved.var_names.get_indexer(second.var_names)], dense(second.X))
    np.testing.assert_array_equal(dense(saved.obsm["peaks"]), np.r_[np.eye(100, 5), np.eye(200, 5)])
    np.testing.assert_array_equal(dense(saved.obsm["pca-a"]), np.eye(300, 3))
    np.testing.assert_array_equal(dense(saved.obsm["pca-b"]), np.r_[np.full((100, 4), np.nan), np.ones((200, 4))])


def test_stacked_rows_are_read_in_any_selection():
    stacked = StackedRows([np.array([[1, 2], [3, 4]]), sparse.csr_matrix([[5]])], [np.array([2, 0]), np.array([1])], 3)
    whole = np.array([[2, 0, 1], [4, 0, 3], [0, 5, 0]])
    for index in (np.array([0, 2]), np.array([], int), slice(1, 3), (slice(None), np.array([1, 2]))):
        np.testing.assert_array_equal(dense(stacked[index]), whole[index])
