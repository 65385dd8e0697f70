import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.legend import Legend

import cellclone as cc
from cellclone._data.multimodal import new_mudata


@pytest.fixture
def joint():
    cells = cc.datasets.simulate_batches(n_cells=150, n_types=3, n_genes=300, n_specific_types=0)
    mdata = new_mudata({"rna": cells[:, :260].copy(), "prot": cells[:, 260:].copy()})
    mdata.obs["batch"] = cells.obs["batch"]
    mdata["rna"].obs["dacal"] = "other labels"
    cc.tl.dacal(mdata, mod=["rna", "prot"], batch_key="batch", n_clusters=3, max_epochs=2)
    yield mdata
    plt.close("all")


def test_types_of_a_joint_fit_are_named(joint):
    del joint["rna"].obs["dacal"]
    best = cc.tl.markers(joint, n_genes=3).query("assay == 'rna' and group == '1'")["gene"]
    cc.tl.name_types(joint, {"second": list(best)})
    assert list(joint.obs["dacal_name"].notna()) == list(joint.obs["dacal"] == "1")


def test_plots_draw_the_joint_fit(joint):
    types, protein = cc.pl.embedding(joint, color=["dacal", "gene_299"], method="tsne", show=False)
    assert [text.get_text() for text in types.findobj(Legend)[0].get_texts()] == ["0", "1", "2"]
    assert np.count_nonzero(protein.collections[0].get_array()) == np.count_nonzero(joint["prot"].X.toarray()[:, -1])
    assert "X_dacal_tsne" in joint.obsm
    assert len(joint.uns["dacal_colors"]) == 3
    for plot in (cc.pl.batch_composition, cc.pl.model_selection, cc.pl.training):
        assert plot(joint, show=False) is not None
    assert cc.pl.sankey(joint, left="dacal", right="batch", show=False) is not None
