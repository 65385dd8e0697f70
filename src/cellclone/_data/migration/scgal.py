"""Bring a scGAL model of format version 1 to the current format."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from anndata import AnnData

from ..._models.serialise import checksum


def upgrade(entry: Mapping[str, Any], adata: AnnData, key: str) -> Mapping[str, Any]:
    """Return the arrays of a current model."""
    parts = {part: entry.get(part) for part in ("bins", "clones", "encoder")}
    if not np.array_equal(entry.get("checksum", -1), checksum(parts)):
        raise ValueError("it does not match its checksum")
    return parts
