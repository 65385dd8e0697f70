import anndata as ad
import numpy as np
import pandas as pd
import pytest

import cellclone as cc

GENES = ["CD3D", "CD8A", "MS4A1", "INS", "FOXP3"]


@pytest.fixture
def adata():
    """Clusters of CD4 T, CD8 T, B and other cells, with ambient INS in all and FOXP3 in hardly any cell."""
    rates = np.full((4, 50), 3.0)
    rates[:, :5] = [[3, 0.02, 0.02, 2, 0.01], [2, 2, 0.02, 3, 0], [0.05, 0.02, 4, 2, 0], [0.05, 0.02, 0.02, 1.5, 0]]
    clusters = np.repeat(np.arange(4), 100)
    var = pd.DataFrame({"feature_name": [*GENES, *map(str, range(45))]}, [f"ENSG{n:011d}.2" for n in range(50)])
    return ad.AnnData(np.random.default_rng(0).poisson(rates[clusters]), {"dacal": clusters.astype(str)}, var)


def names(adata, markers):
    cc.tl.name_types(adata, markers)
    return [None if pd.isna(name) else name for name in adata.obs["dacal_name"].iloc[::100]]


@pytest.mark.parametrize(
    ("markers", "expected"),
    [
        ({"T": "CD3D", "CD8 T": ["CD3D", "CD8A"], "B": ["MS4A1"]}, ["T", "CD8 T", "B", None]),
        ({"CD8 T": ["CD3D", "CD8A"]}, [None, "CD8 T", None, None]),
        ({"beta": ["INS"], "Treg": ["FOXP3"]}, [None] * 4),
        ({"B": ["Ms4a1"], "T": {"ENSG00000000000"}}, ["T", "T", "B", None]),
        ({"B": ["MS4A1"], "also B": ["MS4A1"]}, [None] * 4),
    ],
)
def test_clusters_get_the_name_that_fits_or_none(adata, markers, expected):
    assert names(adata, markers) == expected


def test_absent_markers_are_named(adata):
    with pytest.warns(UserWarning, match="CD19"):
        assert names(adata, {"B": ["CD19", "MS4A1"], "NK": []}) == [None, None, "B", None]
    with pytest.raises(KeyError, match="gene_symbols"):
        cc.tl.name_types(adata, {"B": ["CD19"]})


def test_the_hormones_name_the_islet_cells(real):
    adata = real("rna/pancreas_baron_mouse")
    markers = {
        "alpha": ["Gcg"],
        "beta": ["Ins1", "Ins2"],
        "delta": ["Sst"],
        "gamma": ["Ppy"],
        "acinar": ["Prss1", "Cpa1"],
    }
    cc.tl.name_types(adata, markers, key="cell_type")
    named = adata.obs.dropna(subset="cell_type_name").astype(str)
    assert set(zip(named["cell_type"], named["cell_type_name"], strict=True)) == {
        (name, name) for name in list(markers)[:4]
    }
