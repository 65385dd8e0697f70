import anndata as ad
import pytest


@pytest.mark.parametrize("output", ["out.zarr", "out.h5ad"])
def test_any_text_can_name_a_batch(run, atlas, output):
    adata = atlas.copy()
    names = ["2021/03/04", "", "_index"]
    adata.obs["batch"] = names * (adata.n_obs // 3)
    adata.write_h5ad("in.h5ad")
    assert run(f"dacal in.h5ad -o {output}")[::2] == (0, "")
    saved = ad.read_zarr(output) if output == "out.zarr" else ad.read_h5ad(output)
    assert list(saved.obs["batch"][:3]) == names
