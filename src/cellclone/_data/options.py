"""Check the options of a call, and lay them over a preset."""

import dataclasses
import math
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

Config = TypeVar("Config")


def as_list(names: str | Iterable[str] | None) -> list[str]:
    """Return an option that may be one name, several or none."""
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(names)


def check_choice(name: str, value: object, choices: Collection[str | None]) -> None:
    """Refuse an option that is not one of the `choices`."""
    if value not in list(choices):
        raise ValueError(f"`{name}` must be one of {[choice for choice in choices if choice]}, not {value!r}.")


def check_count(name: str, value: object, minimum: int = 1) -> None:
    """Refuse an option that is given and is not a whole number of at least `minimum`."""
    if value is not None and (isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum):
        raise ValueError(f"`{name}` must be a whole number of at least {minimum}, not {value!r}.")


def check_sizes(name: str, sizes: Any) -> None:
    """Refuse layer sizes that are given and are not a list of counts."""
    if sizes is not None and np.ndim(sizes) != 1:
        raise ValueError(f"`{name}` must list the size of each layer, as in (128, 64), not {sizes!r}.")
    for size in () if sizes is None else sizes:
        check_count(name, size)


def check_number(name: str, value: object, *, allow_zero: bool = False) -> None:
    """Refuse an option that is given and is not a finite positive number."""
    if value is None:
        return
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf or (value == 0 and not allow_zero):
        bound = "of 0 or more" if allow_zero else "above 0"
        raise ValueError(f"`{name}` must be a finite number {bound}, not {value!r}.")


def check_key(key: object) -> None:
    """Refuse a `key_added` under which results could not be saved."""
    if not isinstance(key, str) or not key or "/" in key:
        raise ValueError(f"`key_added` must be a name without '/', not {key!r}.")


def recipe_from(presets: Mapping[str, Config], preset: str, **options: Any) -> Config:
    """Return the named preset, a frozen dataclass, with the options that were given in place of its own."""
    check_choice("preset", preset, presets)
    given = {name: value for name, value in options.items() if value is not None}
    return dataclasses.replace(presets[preset], **given)  # type: ignore[type-var]
