"""Open any input of the command line by its name and columns."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import Any

from anndata import AnnData
from mudata import MuData

from .. import io
from ..io import _tenx
from ..io._cellranger import find_calls
from ..io._formats import reader_for
from ..io._metadata import with_metrics

_SAVED = (".h5ad", ".h5mu", ".zarr")
_DIALECT_OPTIONS = ("sep", "decimal", "skiprows")


def is_saved(path: Path) -> bool:
    """Tell an AnnData or a MuData from a pipeline's output."""
    return path.suffix.lower() in _SAVED or (path / ".zgroup").is_file() or (path / "zarr.json").is_file()


def check_exists(path: Path) -> None:
    """Refuse an input that is not there."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")


def files_read(path: Path) -> list[Path]:
    """Return what no output may touch for this input. A pipeline's folder may still take new files."""
    check_exists(path)
    if is_saved(path):
        return [path]
    if samples := _tenx.find_matrices(path):
        return [file for files in samples for file in astuple(files)]
    if not path.is_dir():
        return [path]
    return [file for file in (*path.iterdir(), *path.glob("outs/*")) if file.is_file() and not is_saved(file)]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Name the file in the errors of libraries that do not."""
    try:
        yield
    except (OSError, EOFError, ValueError) as error:
        raise ValueError(f"{path} cannot be read, and may be truncated or of another format: {error}") from None


def open_copy_numbers(path: Path, caller: str | None, **options: Any) -> tuple[AnnData | MuData, int | None]:
    """Open saved data, or read a caller's output with the readers' `options`.

    Also returns the `bin_size` among the options, unless the reader has applied it.
    """
    if caller is None and is_saved(path):
        kind, accepted, read = "saved data", set(), io.read_backed
    else:
        kind = caller or _caller_of(path, options)
        read = getattr(io, f"read_{kind}")
        accepted = set(inspect.signature(read).parameters)
    bin_size = None if "bin_size" in accepted else options.pop("bin_size", None)
    if unused := sorted(set(options) - accepted):
        raise ValueError(f"`{unused[0]}` does not apply to {path}, which is read as {kind}. Leave it out.")
    return read(path, **options), bin_size


def _caller_of(path: Path, options: Mapping[str, Any]) -> str:
    """Name the reader of a caller's output."""
    if not path.is_dir():
        return reader_for(path, **{name: options[name] for name in _DIALECT_OPTIONS if name in options})
    if find_calls(path) is None:
        raise ValueError(f"{path} is not a zarr store or a Cell Ranger DNA folder. Name a file of copy numbers.")
    return "cellranger_dna"


def one_path_per_sample(paths: Sequence[Path]) -> list[Path]:
    """Replace a folder that holds several 10x matrices, as GEO's archives do, by those matrices, and refuse repeats."""
    samples = []
    for path in paths:
        check_exists(path)
        found = [] if is_saved(path) else _tenx.find_matrices(path)
        samples.extend([files.matrix for files in found] if len(found) > 1 else [path])
    seen: dict[tuple[int, int], Path] = {}
    for path in samples:
        status = path.stat()
        identity = (status.st_dev, status.st_ino)
        if identity in seen:
            raise ValueError(f"{seen[identity]} and {path} are the same input. Give each sample once.")
        seen[identity] = path
    return samples


def open_expression(path: Path) -> AnnData | MuData:
    """Open saved data with their matrices left on disk, or read a 10x matrix."""
    if is_saved(path):
        return io.read_backed(path)
    if path.suffix.lower() == ".h5":
        with _reading(path):
            return _tenx.read_h5(path)
    samples = _tenx.find_matrices(path)
    if not samples:
        raise ValueError(f"{path} is not an .h5ad, .h5mu, .zarr or 10x .h5, or a 10x folder with a matrix.mtx.")
    if len(samples) > 1:
        raise ValueError(f"{path} holds {len(samples)} samples. Name the matrix of one, such as {samples[0].matrix}.")
    with _reading(samples[0].matrix):
        return _tenx.read_matrix(samples[0])


def add_metadata(adata: AnnData, path: Path, labels: Sequence[str]) -> None:
    """Add the new columns of a table of cells to `obs`. Those that `labels` names stay text."""
    for name, column in with_metrics(adata.obs, path, labels).items():
        adata.obs[name] = column.array
