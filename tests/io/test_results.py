import os
import stat
import tracemalloc

import anndata as ad
import numpy as np
import pytest
from scipy import sparse

import cellclone as cc
from cellclone._data.rows import dense
from cellclone.io import _on_disk


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("name", ["copy.h5ad", "copy.zarr"])
def test_a_backed_matrix_is_copied_in_blocks_and_keeps_its_form(tmp_path, monkeypatch, form, name):
    counts = np.random.default_rng(0).poisson(1, (7, 5))
    ad.AnnData(form(counts), raw={"X": form(2 * counts)}).write_h5ad(tmp_path / "atlas.h5ad")
    monkeypatch.setattr(_on_disk, "_BLOCK_ENTRIES", 15)
    cc.io.write_results(ad.read_h5ad(tmp_path / "atlas.h5ad", backed="r"), tmp_path / name)
    saved = (ad.read_zarr if name.endswith("zarr") else ad.read_h5ad)(tmp_path / name)
    assert type(saved.X) is type(form(counts))
    np.testing.assert_array_equal([dense(saved.X), dense(saved.raw.X)], [counts, 2 * counts])


@pytest.mark.parametrize(("source", "target"), [("h5ad", "h5ad"), ("h5ad", "zarr"), ("zarr", "h5ad")])
def test_no_matrix_is_loaded_whole(tmp_path, monkeypatch, source, target):
    large = np.ones((2000, 1000))
    adata = ad.AnnData(large, layers={"sparse": sparse.csr_matrix(large)}, obsm={"wide": large})
    getattr(adata, f"write_{source}")(tmp_path / f"in.{source}")
    monkeypatch.setattr(_on_disk, "_BLOCK_ENTRIES", 200_000)
    tracemalloc.start()
    cc.io.write_results(cc.io.read_backed(tmp_path / f"in.{source}"), tmp_path / f"out.{target}")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large.nbytes / 2
    assert cc.io.read_backed(tmp_path / f"out.{target}").layers["sparse"][1999:].sum() == 1000


def test_a_compressed_file_stays_compressed(tmp_path):
    ad.AnnData(np.ones((1000, 1000))).write_h5ad(tmp_path / "in.h5ad", compression="gzip")
    cc.io.write_results(cc.io.read_backed(tmp_path / "in.h5ad"), tmp_path / "out.h5ad")
    assert (tmp_path / "out.h5ad").stat().st_size < 1_000_000


def test_the_file_that_is_being_read_is_never_touched(tmp_path):
    ad.AnnData(np.ones((3, 2))).write_h5ad(tmp_path / "in.h5ad")
    ad.AnnData(np.ones((3, 2))).write_zarr(tmp_path / "in.zarr")
    os.link(tmp_path / "in.h5ad", tmp_path / "link.h5ad")
    for source, target in [("in.h5ad", "in.h5ad"), ("in.h5ad", "link.h5ad"), ("in.zarr", "in.zarr/uns/out.h5ad")]:
        with pytest.raises(ValueError, match="input"):
            cc.io.write_results(cc.io.read_backed(tmp_path / source), tmp_path / target, counts=False, overwrite=True)
        assert cc.io.read_backed(tmp_path / source).X[:].sum() == 6


@pytest.mark.parametrize("place", ["notes.txt", "uns/notes.txt", "figures/umap.png"])
def test_a_store_that_holds_other_files_is_not_replaced(tmp_path, place):
    adata = ad.AnnData(np.ones((3, 2)))
    cc.io.write_results(adata, tmp_path / "a.zarr")
    (tmp_path / "a.zarr" / place).parent.mkdir(exist_ok=True)
    (tmp_path / "a.zarr" / place).write_text("precious")
    with pytest.raises(FileExistsError, match="would delete"):
        cc.io.write_results(adata, tmp_path / "a.zarr", overwrite=True)
    assert (tmp_path / "a.zarr" / place).read_text() == "precious"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")
@pytest.mark.parametrize(("name", "mode"), [("a.h5ad", 0o600), ("a.zarr", 0o700)])
def test_overwriting_keeps_the_mode_and_writes_through_a_link(tmp_path, name, mode):
    cc.io.write_results(ad.AnnData(np.ones((3, 2))), tmp_path / name)
    (tmp_path / name).chmod(mode)
    (tmp_path / f"link_{name}").symlink_to(name)
    cc.io.write_results(ad.AnnData(np.ones((4, 2))), tmp_path / f"link_{name}", overwrite=True)
    assert stat.S_IMODE((tmp_path / name).stat().st_mode) == mode
    assert cc.io.read_backed(tmp_path / name).n_obs == 4
