import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cellclone as cc


@pytest.fixture(scope="module")
def fitted():
    adata = cc.datasets.simulate_batches(n_cells=1200, n_types=3, n_genes=300, n_specific_types=0, batch_effect=2)
    cc.pp.prepare_rna(adata)
    cc.tl.dacal(adata, batch_key="batch")
    cc.tl.corrected_expression(adata)
    return adata


def group_means(adata, layer):
    """Return the mean of each type, batch and gene."""
    values = pd.DataFrame(sparse.csr_array(adata.layers[layer]).toarray(), adata.obs_names)
    return (
        values.groupby([adata.obs["cell_type"], adata.obs["batch"]], observed=True).mean().to_numpy().reshape(3, 3, -1)
    )


def test_batch_differences_go_and_type_differences_stay(fitted):
    before, after = (group_means(fitted, layer) for layer in ("lognorm", "dacal_corrected"))
    assert after.std(axis=1).mean() < 0.2 * before.std(axis=1).mean()
    contrasts = [(means.mean(axis=1) - means.mean(axis=(0, 1))).ravel() for means in (before, after)]
    assert np.corrcoef(*contrasts)[0, 1] > 0.95
    assert np.polyfit(*contrasts, 1)[0] == pytest.approx(1, abs=0.2)


def test_chosen_genes_are_found_by_name_after_reordering(fitted):
    result = cc.tl.corrected_expression(fitted[:50, ::-1], genes=["gene_7", "gene_3"], key_added="two", copy=True)
    assert list(result.var_names[result.var["two"]]) == ["gene_7", "gene_3"]
    expected = sparse.csr_array(fitted.layers["dacal_corrected"])[:50, [7, 3]].toarray()
    np.testing.assert_allclose(result[:, ["gene_7", "gene_3"]].layers["two"].toarray(), expected, rtol=1e-4)


def test_an_unknown_gene_is_named(fitted):
    with pytest.raises(KeyError, match="INS"):
        cc.tl.corrected_expression(fitted, genes="INS")


@pytest.fixture(scope="module")
def half_modelled():
    adata = cc.datasets.simulate_batches(n_cells=200, n_types=3, n_genes=300)
    adata.var["symbol"] = [f"S{number}" for number in range(adata.n_vars)]
    cc.tl.dacal(adata, batch_key="batch", mask_var=np.arange(adata.n_vars) < 150)
    return adata


def test_genes_that_were_not_modelled_keep_their_measured_values_and_stay_sparse(half_modelled):
    result = cc.tl.corrected_expression(half_modelled, copy=True)
    counts, layer = half_modelled.X.toarray(), result.layers["dacal_corrected"]
    expected = np.log1p(counts / counts.sum(axis=1, keepdims=True) * np.median(counts.sum(axis=1)))
    np.testing.assert_allclose(layer[:, 150:].toarray(), expected[:, 150:], atol=1e-4)
    assert layer[:, 150:].nnz == np.count_nonzero(counts[:, 150:])
    assert list(result.var["dacal_corrected"]) == [True] * 150 + [False] * 150


def test_without_counts_the_modelled_genes_are_decoded_and_the_rest_is_warned_of(half_modelled):
    adata = half_modelled.copy()
    adata.X = None
    with pytest.warns(UserWarning, match="left empty"):
        cc.tl.corrected_expression(adata)
    assert adata.layers["dacal_corrected"].nnz == 150 * adata.n_obs


def test_genes_go_by_symbol_and_one_that_was_not_decoded_is_plotted_as_measured(half_modelled):
    result = cc.tl.corrected_expression(half_modelled, genes=["S3", "gene_7"], gene_symbols="symbol", copy=True)
    assert list(np.flatnonzero(result.var["dacal_corrected"])) == [3, 7]
    result.obsm["X_flat"] = result.obsm["X_dacal"][:, :2]
    options = {"key": "flat", "color": ["S3", "S200"], "gene_symbols": "symbol", "show": False}
    corrected, measured = (
        cc.pl.embedding(result, layer="dacal_corrected", **options),
        cc.pl.embedding(result, **options),
    )
    assert [panel.get_title() for panel in corrected] == ["S3", "S200, as measured"]
    np.testing.assert_array_equal(corrected[1].collections[0].get_array(), measured[1].collections[0].get_array())
    assert corrected[1].collections[0].get_array().max() > 0
