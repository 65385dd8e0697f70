import anndata as ad
import numpy as np
import pytest

import cellclone as cc


def cells():
    return cc.datasets.simulate_batches(n_cells=150, n_types=3, n_genes=200, n_specific_types=0)


def tumour():
    return cc.datasets.simulate_clones(n_cells=40, n_clones=2, n_rna_cells=30, n_genes=200, bin_size=10_000_000)


@pytest.mark.parametrize(
    ("make", "slot", "name", "call"),
    [
        (cells, "obs", "batch", lambda data: cc.tl.dacal(data, batch_key="batch", key_added="batch")),
        (cells, "obs", "dacal_confidence", cc.tl.dacal),
        (cells, "obsm", "X_pca", lambda data: cc.tl.dacal(data, key_added="pca")),
        (cells, "uns", "notes", lambda data: cc.tl.markers(data, key="cell_type", key_added="notes")),
        (cells, "layers", "lognorm", cc.pp.prepare_rna),
        (cells, "var", "highly_variable", cc.pp.prepare_rna),
        (lambda: tumour()["dna"], "obs", "clone", lambda data: cc.tl.scgal(data, key_added="clone")),
        (lambda: tumour()["dna"], "obs", "ploidy", cc.pp.qc_dna),
        (lambda: tumour()["dna"], "layers", "log2", cc.pp.prepare_dna),
    ],
)
def test_a_field_of_the_users_is_never_replaced(make, slot, name, call):
    data = make()
    shape = {"obs": data.n_obs, "var": data.n_vars}.get(slot, data.shape)
    if name not in getattr(data, slot):
        getattr(data, slot)[name] = np.full(shape, 7)
    before = data.copy()
    with pytest.raises(ValueError, match=rf"{slot}\['{name}'\], which cellclone did not write"):
        call(data)
    np.testing.assert_array_equal(getattr(data, slot)[name], getattr(before, slot)[name])
    assert (list(data.obs), list(data.uns)) == (list(before.obs), list(before.uns))


def test_a_call_replaces_its_own_results_after_saving(tmp_path):
    data = cells()
    cc.pp.prepare_rna(data)
    data.write_h5ad(tmp_path / "cells.h5ad")
    data = ad.read_h5ad(tmp_path / "cells.h5ad")
    first = data.layers["lognorm"].max()
    cc.pp.prepare_rna(data, flavor="dacal")
    assert data.layers["lognorm"].max() > first


def test_results_are_still_known_once_concatenation_has_dropped_uns():
    data = cells()
    cc.tl.dacal(data, batch_key="batch")
    joined = ad.concat([data[:70], data[70:]])
    cc.tl.dacal(joined, batch_key="batch", n_clusters=2)
    assert joined.obs["dacal"].nunique() == 2


def test_new_coordinates_keep_the_users_own():
    rna = tumour()["rna"]
    starts = rna.var["start"].tolist()
    positions = rna.var[["chromosome", "start", "end"]]
    for shift in (5, 9):
        cc.pp.annotate_genes(rna, positions.assign(start=positions["start"] + shift), genome="hg19")
        assert rna.var["start"].tolist() == [start + shift for start in starts]
        assert rna.var["original_start"].tolist() == starts
    assert "original_end" not in rna.var
