"""Bring models of format version 1 to the current format as they are read. No other module knows version 1.

Each method has a file here with `upgrade(entry, adata, key)`, which returns the arrays of a current model.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from anndata import AnnData


def upgraded_model(entry: Mapping[str, Any], adata: AnnData, key: str) -> Mapping[str, Any]:
    """Return the model of `entry`, which is `adata.uns[key]`, as `to_arrays` would write it today."""
    return import_module(f".{entry['method']}", __name__).upgrade(entry, adata, key)
