"""The files about clones that `scgal` and `infer` can write."""

from argparse import Namespace
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from anndata import AnnData
from mudata import MuData

from .. import io, tl
from .._data.modalities import modality
from .._data.samples import sample_column
from .._genome.coordinates import coordinates
from ..io._exports import write_table
from ._outputs import Writers
from ._study import Grouping

_SEGMENT_FILES = ("seg", "bed", "medicc2")


def _asked(options: Namespace) -> dict[str, Path]:
    paths = {name: getattr(options, name, None) for name in ("tree", "events", "fractions", *_SEGMENT_FILES)}
    return {name: path for name, path in paths.items() if path is not None}


def clone_paths(options: Namespace) -> list[Path]:
    """Return the files that the user asked for."""
    return list(_asked(options).values())


def clone_writers(
    data: AnnData | MuData, mod: str, key: str, grouping: Grouping, options: Namespace
) -> tuple[Writers, dict[str, str | None]]:
    """Check before the fit that the files can be made. Return their writers, and the report's options."""
    adata, asked = modality(data, mod), _asked(options)
    if asked.keys() & _SEGMENT_FILES and coordinates(adata.var) is None:
        raise ValueError("The input has no coordinates, so there are no segments. Leave those outputs out.")
    if options.time_key not in (None, *adata.obs):
        raise KeyError(f"There is no column {options.time_key!r} in `obs`. Set `time_key` to one of {list(adata.obs)}.")
    sample_key = sample_column(adata.obs, *grouping.present(adata))

    place: dict[str, Any] = {"clone_key": key, "dna_mod": mod}
    tree = cache(partial(tl.clone_tree, data, **place))
    writers: dict[str, Callable[[Path], object]] = {
        "tree": lambda path: path.write_text(tree().uns["newick"] + "\n", encoding="utf-8"),
        "events": lambda path: write_table(tree().uns["events"], path),
        "fractions": lambda path: write_table(tl.clone_composition(data, sample_key, key, mod=mod), path),
        **{name: partial(getattr(io, f"write_{name}"), data, **place) for name in _SEGMENT_FILES},
    }
    report_options = {"sample_key": sample_key, "time_key": options.time_key}
    return {path: writers[name] for name, path in asked.items()}, report_options
