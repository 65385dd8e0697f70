"""Read an assignment of format version 1, which holds no model and no likelihoods."""

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray


def likelihoods_of(adata: AnnData, key: str) -> NDArray[np.float64]:
    """Recover the cells' likelihoods from their probabilities, by dividing out the overall proportions."""
    return adata.obsm[f"{key}_proba"].to_numpy(np.float64) / adata.uns[key]["proportions"]
