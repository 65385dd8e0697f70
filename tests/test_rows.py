import tracemalloc

import anndata as ad
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import cellclone as cc
from cellclone._arrays.blocks import take_rows
from cellclone._data.rows import dense, row_major


def test_a_slice_does_not_copy_the_matrix_when_its_index_types_differ():
    matrix = sparse.csr_matrix(np.ones((2000, 500), np.float32))
    matrix.indptr = matrix.indptr.astype(np.int64)
    rows = row_major(matrix)
    tracemalloc.start()
    assert rows[:10].sum() == 5000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.indices.nbytes / 10
    assert matrix.indptr.dtype == np.int64


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_matrix, np.asarray])
def test_lazy_data_give_the_result_of_memory_and_are_saved(form, tmp_path):
    pytest.importorskip("dask")
    pytest.importorskip("xarray")
    atlas = cc.datasets.simulate_batches(n_cells=120, n_types=2, n_batches=2, n_genes=1100, n_specific_types=0)
    atlas.X = form(counts := atlas.X.toarray())
    atlas.write_zarr(tmp_path / "atlas.zarr")
    lazy = ad.experimental.read_lazy(tmp_path / "atlas.zarr")
    np.testing.assert_array_equal(dense(row_major(lazy.X)[np.array([3, 100])]), counts[[3, 100]])
    for adata in (atlas, lazy):
        cc.tl.dacal(adata, batch_key="batch")
    cc.io.write_results(lazy, tmp_path / "out.h5ad")
    saved = ad.read_h5ad(tmp_path / "out.h5ad")
    assert saved.obs["dacal"].tolist() == atlas.obs["dacal"].tolist()
    np.testing.assert_array_equal(dense(saved.X), counts)


@given(st.integers(-12, 12) | st.none(), st.integers(-12, 12) | st.none())
def test_a_run_of_sparse_rows_is_scipys_and_shares_nothing(start, stop):
    matrix = sparse.random_array((9, 5), density=0.4, format="csr", rng=0)
    taken = take_rows(matrix, slice(start, stop))
    np.testing.assert_array_equal(taken.toarray(), matrix.toarray()[start:stop])
    assert not np.shares_memory(taken.data, matrix.data)
