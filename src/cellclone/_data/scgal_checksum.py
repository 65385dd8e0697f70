"""Recognise a stored scGAL model that has been changed since it was fitted."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._models.serialise import checksum as crc

_MODEL_PARTS = ("bins", "clones", "encoder")


def checksum(model: Mapping[str, Any]) -> int:
    """Return the CRC-32 of everything that placing new cells relies on."""
    return crc({part: model.get(part) for part in _MODEL_PARTS})


def check_intact(model: Mapping[str, Any], key: str) -> None:
    """Refuse a model whose arrays no longer match its checksum."""
    if not np.array_equal(model.get("checksum", -1), checksum(model)):
        raise ValueError(f"The model in uns[{key!r}] is damaged: it does not match its checksum. Fit it again.")
