import anndata as ad
import numpy as np
import pandas as pd
import pytest

import cellclone as cc

CLONES = np.repeat([0, 1], 30)
COPIES = np.array([[2, 2, 3, 2, 1, 2, 2, 2], [3, 3, 2, 4, 3, 5, 3, 2]])[CLONES].repeat(40, axis=1)
STARTS = np.tile(np.arange(40), 8) * 1_000_000 + 1
BINS = pd.DataFrame({"chromosome": np.arange(1, 9).repeat(40).astype(str), "start": STARTS, "end": STARTS + 999_999})
RATIOS = COPIES / COPIES.mean(axis=1, keepdims=True)


def write_table(values):
    BINS.join(pd.DataFrame(values.T).add_prefix("cell")).to_csv("cells.csv", index=False)


@pytest.mark.parametrize("source", ["cells.csv", "cells.h5ad", "cells.h5ad --bin-size 2000000"])
def test_scgal_calls_states_from_reads_and_says_so(run, caplog, source):
    reads = np.random.default_rng(0).poisson(200 * RATIOS)
    write_table(reads)
    ad.AnnData(reads, var=BINS.rename(index=str)).write("cells.h5ad")
    assert run(f"scgal {source} -o out.h5ad --seg out.seg")[0] == 0
    assert "holds reads, so states were called" in caplog.text
    out = ad.read_h5ad("out.h5ad")
    np.testing.assert_allclose(out.obs["ploidy"], COPIES.mean(axis=1), atol=0.05)
    assert cc.metrics.ari(CLONES, out.obs["scgal"]) == 1
    np.testing.assert_array_equal(out.obsm["original_X"] if "--bin-size" in source else out.X, reads)


def test_scgal_calls_states_from_ratios(run):
    write_table(np.log2(RATIOS))
    assert run("scgal cells.csv -o out.h5ad")[0] == 0
    np.testing.assert_array_equal(ad.read_h5ad("out.h5ad").layers["state"], COPIES)


def test_scgal_refuses_damped_ratios(run, no_fit):
    write_table(0.25 * np.log2(RATIOS))
    status, _, errors = run("scgal cells.csv -o out.h5ad")
    assert status != 0
    assert "too damped" in errors
