import anndata as ad
import numpy as np
import pytest
from scipy import sparse

import cellclone as cc


@pytest.fixture(params=["h5ad", "zarr"])
def path(request, tmp_path):
    counts = sparse.csr_matrix(np.arange(12.0).reshape(3, 4))
    adata = ad.AnnData(counts[:, :2], obs={"batch": list("aab")}, layers={"twice": 2 * counts[:, :2].toarray()})
    adata.raw = ad.AnnData(counts)
    getattr(adata, f"write_{request.param}")(path := tmp_path / f"atlas.{request.param}")
    return path


@pytest.mark.parametrize(
    ("options", "last_row"), [({}, [8, 9]), ({"layer": "twice"}, [16, 18]), ({"use_raw": True}, [8, 9, 10, 11])]
)
def test_the_chosen_matrix_stays_on_disk(path, options, last_row):
    adata = cc.io.read_backed(path, **options)
    assert not isinstance(adata.X, np.ndarray)
    assert not sparse.issparse(adata.X)
    assert sparse.csr_array(adata.X[2:3]).toarray().tolist() == [last_row]
    assert list(adata.obs["batch"]) == list("aab")


def test_a_missing_layer_gets_the_choices(path):
    with pytest.raises(KeyError, match=r"no layer 'counts'.*twice.*use_raw"):
        cc.io.read_backed(path, layer="counts")


def test_a_truncated_file_is_named(tmp_path):
    ad.AnnData(np.ones((50, 50))).write(path := tmp_path / "cut.h5ad")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match=r"cut\.h5ad is not a complete"):
        cc.io.read_backed(path)


def test_the_matrices_that_a_layer_or_raw_displaces_are_saved(path, tmp_path):
    cc.io.write_results(cc.io.read_backed(path, layer="twice"), tmp_path / "layer.h5ad")
    saved = ad.read_h5ad(tmp_path / "layer.h5ad")
    assert (saved.X[2].tolist(), saved.layers["original_X"][2].toarray().tolist()) == ([16, 18], [[8, 9]])
    assert saved.raw.shape == (3, 4)

    backed = cc.io.read_backed(path, use_raw=True)
    cc.io.write_results(backed, tmp_path / "raw.zarr")
    saved = ad.read_zarr(tmp_path / "raw.zarr")
    assert (saved.shape, saved.obsm["original_twice"][2].tolist()) == ((3, 4), [16, 18])
    assert saved.obsm["original_X"][2].toarray().tolist() == [[8, 9]]
    assert len(saved.uns["cellclone_originals"]["original"]["var"]) == 2
    cc.io.write_results(backed, tmp_path / "small.h5ad", counts=False)
    assert not ad.read_h5ad(tmp_path / "small.h5ad").obsm
