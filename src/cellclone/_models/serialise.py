"""Turn any model into plain arrays, and back.

A model is a frozen dataclass whose fields are declared with `stored`. The stored names are the file format, as
`docs/stored-results.md` lists it, so classes and attributes can be renamed freely.
"""

import dataclasses
import types
import typing
import zlib
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import pandas as pd

Model = TypeVar("Model")

_STORED_NAME = "stored name"


def stored(name: str, **options: Any) -> Any:
    """Declare a dataclass field that files hold under `name`. The `options` are those of `dataclasses.field`."""
    return dataclasses.field(metadata={_STORED_NAME: name}, **options)


def to_arrays(value: Any) -> Any:
    """Convert a model, or options, to the types that `.h5ad` and zarr can hold. What is `None` is left out."""
    if dataclasses.is_dataclass(value):
        value = {field.metadata[_STORED_NAME]: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple | list) and any(dataclasses.is_dataclass(item) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        return {str(name): to_arrays(item) for name, item in value.items() if item is not None}
    if isinstance(value, tuple | list | pd.Index | pd.Series | np.ndarray):
        array = np.asarray(value)
        return array.astype(object) if array.dtype.kind == "U" else array
    return value.item() if isinstance(value, np.generic) else value


def from_arrays(kind: type[Model], arrays: Mapping[str, Any]) -> Model:
    """Rebuild the dataclass `kind` from `to_arrays`, giving each field the type of its annotation."""
    annotations = typing.get_type_hints(kind)
    values = {
        field.name: _restored(annotations[field.name], arrays.get(field.metadata[_STORED_NAME]))
        for field in dataclasses.fields(kind)  # type: ignore[arg-type]
    }
    return kind(**values)


def _restored(annotation: Any, value: Any) -> Any:
    if value is None:
        return None
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        (annotation,) = set(typing.get_args(annotation)) - {type(None)}
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        return from_arrays(annotation, value)
    if typing.get_origin(annotation) is tuple:
        items = [value[str(place)] for place in range(len(value))] if isinstance(value, Mapping) else value
        return tuple(_restored(typing.get_args(annotation)[0], item) for item in items)
    return annotation(value) if annotation in (bool, int, float, str, pd.Index) else value


def checksum(value: Any, crc: int = 0) -> int:
    """Return the CRC-32 of the names, shapes and values in the result of `to_arrays`."""
    if isinstance(value, Mapping | pd.DataFrame):
        for name in sorted(value):
            if value[name] is not None:
                crc = checksum(value[name], zlib.crc32(name.encode(), crc))
        return crc
    array = np.asarray(value)
    # File formats and library versions change the types of numbers and strings, but not their values.
    content = array.astype("<f8").tobytes() if array.dtype.kind in "buif" else "\n".join(map(str, array.flat)).encode()
    return zlib.crc32(str(array.shape).encode() + content, crc)
