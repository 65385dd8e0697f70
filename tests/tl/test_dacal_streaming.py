import subprocess
import sys
import tracemalloc
from dataclasses import replace

import anndata as ad
import numpy as np
import pytest
from scipy import sparse

import cellclone as cc
from cellclone._arrays.blocks import row_slices
from cellclone._models.dacal.config import PRESETS

# The command line, with blocks small enough that both ranks get some.
RANK = """
import os, sys
from cellclone._arrays.blocks import row_slices
from cellclone._models.dacal import counts, model
from cellclone.cli import main

counts.row_slices = lambda n_rows, _: row_slices(n_rows, 1, 100)
shared_map = model.shared_map

def counted(work, blocks, description):
    def work_and_count(rows):
        if os.environ["RANK"] == sys.argv[1]:
            os._exit(9)
        with open(f"rank{os.environ['RANK']}.txt", "a") as file:
            print(rows.stop - rows.start, file=file)
        return work(rows)
    return shared_map(work_and_count, blocks, description)

model.shared_map = counted
sys.exit(main(["dacal", "atlas.h5ad", "--output", "result.h5ad", "--device", "cpu"]))
"""


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    for module in ("_models.sample", "_models.dacal.counts"):
        monkeypatch.setattr(f"cellclone.{module}.row_slices", lambda n_rows, _: row_slices(n_rows, 1, 100))
    monkeypatch.setattr("cellclone._data.expression.BLOCK_ENTRIES", 50_000)
    monkeypatch.setattr("cellclone._data.rows.BLOCK_ENTRIES", 20_000)
    monkeypatch.setitem(PRESETS, "default", replace(PRESETS["default"], max_cells=400))


@pytest.fixture(scope="module")
def atlas():
    return cc.datasets.simulate_batches(n_cells=950, n_types=4, n_genes=500)


def labels(adata, **options):
    cc.tl.dacal(adata, batch_key="batch", device="cpu", **options)
    return list(adata.obs["dacal"])


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_matrix, np.asarray])
def test_a_file_gives_the_result_of_memory(atlas, form, tmp_path):
    adata = ad.AnnData(form(atlas.X.toarray()), obs=atlas.obs)
    adata.write(tmp_path / "atlas.h5ad")
    adata.write_zarr(tmp_path / "atlas.zarr")
    expected = labels(adata)
    assert cc.metrics.ari(atlas.obs["cell_type"], expected) > 0.95
    assert labels(ad.read_h5ad(tmp_path / "atlas.h5ad", backed="r")) == expected
    assert labels(cc.io.read_backed(tmp_path / "atlas.zarr")) == expected


def test_counts_in_raw_or_a_layer_are_streamed_and_the_results_saved(atlas, tmp_path):
    path = tmp_path / "atlas.h5ad"
    ad.AnnData(-atlas.X.astype(float), obs=atlas.obs, var=atlas.var, layers={"counts": atlas.X}, raw=atlas).write(path)
    original, expected = path.read_bytes(), labels(atlas.copy())
    assert labels(ad.read_h5ad(path, backed="r"), use_raw=True) == expected
    assert labels(cc.io.read_backed(path, use_raw=True)) == expected
    backed = cc.io.read_backed(path, layer="counts")
    assert labels(backed) == expected
    cc.io.write_results(backed, tmp_path / "result.h5ad")
    saved = ad.read_h5ad(tmp_path / "result.h5ad")
    assert list(saved.obs["dacal"]) == expected
    assert (saved.X != atlas.X).nnz == 0
    assert path.read_bytes() == original


def test_memory_does_not_follow_the_size_of_the_file(atlas, tmp_path):
    peaks = []
    for copies in (1, 1, 20):
        ad.concat([atlas] * copies, index_unique="-").write(path := tmp_path / f"{len(peaks)}.h5ad")
        tracemalloc.start()
        labels(cc.io.read_backed(path))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 0.25 * path.stat().st_size


def test_a_crowded_sample_is_drawn_again_so_that_rare_types_are_found():
    adata = cc.datasets.simulate_batches(n_cells=3000, n_types=8, n_genes=1000, rarest_share=0.008)
    rarest, found = adata.obs["cell_type"] == "type_7", np.array(labels(adata))
    assert cc.metrics.ari(rarest, found == found[rarest][0]) > 0.9


def test_what_a_backed_file_cannot_do_is_refused(atlas, tmp_path):
    atlas.write(tmp_path / "atlas.h5ad")
    backed = ad.read_h5ad(tmp_path / "atlas.h5ad", backed="r")
    with pytest.raises(ValueError, match="to_memory"):
        labels(backed[:500])
    with pytest.raises(ValueError, match="cannot be copied"):
        labels(backed, copy=True)


def two_ranks(folder, atlas, dying):
    atlas.write(folder / "atlas.h5ad")
    (folder / "rank.py").write_text(RANK)
    launch = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"
    command = [sys.executable, *launch.split(), "--local-addr", "127.0.0.1", "rank.py", dying]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


def test_two_ranks_share_the_cells_and_find_the_types(atlas, tmp_path):
    job = two_ranks(tmp_path, atlas, dying="none")
    assert job.returncode == 0, job.stderr
    assert [np.loadtxt(tmp_path / f"rank{rank}.txt").sum() for rank in (0, 1)] == [500, 450]
    assert cc.metrics.ari(ad.read_h5ad(tmp_path / "result.h5ad").obs["dacal"], atlas.obs["cell_type"]) > 0.97


def test_a_dying_rank_ends_the_job_with_no_output(atlas, tmp_path):
    assert two_ranks(tmp_path, atlas, dying="1").returncode != 0
    assert {path.name for path in tmp_path.iterdir()} - {"rank0.txt"} == {"atlas.h5ad", "rank.py"}
