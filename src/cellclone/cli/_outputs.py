"""Check a command's outputs before any work, and then write all of them or none."""

from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from anndata import AnnData
from mudata import MuData

from .. import io
from .._data.multimodal import new_mudata
from ..io._atomic import check_apart, check_destination, check_page_name, check_table_name, replacing
from ..io._results import check_savable
from ._inputs import files_read

Writers = Mapping[Path, Callable[[Path], object]]


def write_all(writers: Writers, overwrite: bool) -> None:
    """Write every file under a temporary name before renaming any."""
    with ExitStack() as drafts:
        for path, write in writers.items():
            write(drafts.enter_context(replacing(path, overwrite)))


def check_paths(options: Namespace, inputs: Iterable[Path | None], tables: Iterable[Path | None] = ()) -> None:
    """Refuse outputs that cannot be written, or that overlap an input or each other.

    `tables` are the command's text outputs other than `--labels` and `--report`.
    """
    sources = [file for path in inputs if path is not None for file in files_read(path)]
    text_files = [path for path in (options.labels, *tables) if path is not None]
    pages = [] if options.report is None else [options.report]
    outputs = [options.output, *text_files, *pages]
    for position, output in enumerate(outputs):
        for source in sources:
            check_apart(output, source, "input")
        for earlier in outputs[:position]:
            check_apart(output, earlier, "output")
    for path in text_files:
        check_table_name(path)
    for path in pages:
        check_page_name(path)
    for output in outputs:
        check_destination(output, options.overwrite)


def _only_modality(mdata: MuData, output: Path) -> AnnData:
    """Return the one modality, with the MuData's own annotations added, unless something would be lost."""
    cure = "End the name in .h5mu or .zarr."
    if len(mdata.mod) > 1:
        raise ValueError(f"{output} cannot hold all of the modalities {list(mdata.mod)}. {cure}")
    ((name, adata),) = mdata.mod.items()
    if not (mdata.obs_names.equals(adata.obs_names) and mdata.var_names.equals(adata.var_names)):
        raise ValueError(f"{output} cannot hold the MuData, whose order differs from its modality's. {cure}")
    for slot in ("obs", "var", "obsm", "varm", "obsp", "varp", "uns"):
        own = getattr(adata, slot)
        for key, value in getattr(mdata, slot).items():
            # mudata repeats a modality's columns, and marks its cells and features under its name.
            is_mark = slot in ("obsm", "varm") and key == name
            column = key.removeprefix(f"{name}:")
            is_repeat = slot in ("obs", "var") and column in own and (column != key or value.equals(own[key]))
            if is_mark or is_repeat:
                continue
            if key in own:
                raise ValueError(f"{output} cannot hold the {slot}[{key!r}] of both the MuData and {name!r}. {cure}")
            own[key] = value
    return adata


def as_output(data: AnnData | MuData, options: Namespace, mod: str) -> AnnData | MuData:
    """Return the data in the container that the output's name asks for. An AnnData becomes the modality `mod`."""
    suffix = options.output.suffix.lower()
    if isinstance(data, AnnData) and suffix == ".h5mu":
        return new_mudata({mod: data})
    if isinstance(data, MuData) and suffix == ".h5ad":
        return _only_modality(data, options.output)
    return data


def check_saving(data: AnnData | MuData, options: Namespace, key: str) -> None:
    """Refuse, before the fit, data that could not be saved with results under `key`."""
    check_savable(data, options.output, key, counts=not options.no_counts)


def save(
    data: AnnData | MuData,
    options: Namespace,
    summary: str,
    others: Writers | None = None,
    report_of: AnnData | MuData | None = None,
    **report_options: Any,
) -> None:
    """Write the output, the labels, the report and the command's `others`, and print the summary."""
    writers = dict(others or {})
    writers[options.output] = partial(io.write_results, data, counts=not options.no_counts)
    if options.labels is not None:
        writers[options.labels] = partial(io.write_labels, data)
    if options.report is not None:
        writers[options.report] = partial(io.write_report, data if report_of is None else report_of, **report_options)
    write_all(writers, options.overwrite)
    print(f"{summary} Wrote {', '.join(map(str, writers))}.")
