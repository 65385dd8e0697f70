"""Place new DNA cells in the clones of a fitted reference."""

from typing import Any

from anndata import AnnData

from .._data.fits import read_fit
from .._data.scgal_results import mapping_slots


def map_clones(query: AnnData, reference: AnnData, *, key: str, **options: Any) -> dict[str, dict[str, Any]]:
    """Return what `tl.map_query` stores on the query."""
    return mapping_slots(query, read_fit(reference, key, ["scgal"]), seed=0, **options)
