"""Write a file or a zarr store completely or not at all, and never over something else."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import zarr

from ._tables import StrPath

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NOT_TEXT = (".xlsx", ".xls", ".xlsm", ".ods", ".parquet", ".feather", ".rds", ".h5", ".h5ad", ".h5mu", ".zarr")
_ZARR_METADATA = ("zarr.json", ".zgroup", ".zattrs", ".zmetadata", ".DS_Store")
_SLOTS = ("X", "layers", "raw", "obs", "var", "obsm", "varm", "obsp", "varp", "uns", "mod", "obsmap", "varmap")


def check_table_name(path: StrPath) -> None:
    """Refuse a name for a text table whose ending promises another format."""
    if (suffix := Path(path).suffix.lower()) in _NOT_TEXT:
        raise ValueError(f"{path} would hold text, and not the {suffix} format. End the name in .csv or .tsv.")


def check_page_name(path: StrPath) -> None:
    """Refuse a name that a browser would not open, which also spares data files."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{path} would hold a web page. End the name in .html.")


def _lies_in(path: Path, folder: Path) -> bool:
    """Tell whether `path` is `folder` or lies inside it, by any link or spelling."""
    path = Path(os.path.realpath(path.expanduser()))
    folder = Path(os.path.realpath(folder.expanduser()))
    if path.is_relative_to(folder):
        return True
    return folder.exists() and any(place.exists() and place.samefile(folder) for place in (path, *path.parents))


def check_apart(output: Path, other: Path, role: str) -> None:
    """Refuse an output that is, contains or lies inside `other`, whose `role` is "input" or "output"."""
    inside = _lies_in(output, other)
    around = _lies_in(other, output)
    if inside and around:
        raise ValueError(f"{output} is also an input or another output. Choose another name.")
    if inside or around:
        relation = "lies inside" if inside else "contains"
        raise ValueError(f"The output {output} {relation} the {role} {other}. Choose another place.")


def _foreign_entries(folder: Path, group: zarr.Group) -> Iterator[Path]:
    """Yield the files and folders within a zarr group that are no part of it."""
    for entry in folder.iterdir():
        if entry.name in _ZARR_METADATA:
            continue
        member = group.get(entry.name) if entry.is_dir() else None
        if member is None or (not group.path and entry.name not in _SLOTS):
            yield entry
        elif isinstance(member, zarr.Group):
            yield from _foreign_entries(entry, member)


def _check_store(path: Path) -> None:
    """Refuse to replace a folder unless it is one AnnData or MuData, and nothing else."""
    has_root = any((path / name).is_file() for name in ("zarr.json", ".zgroup"))
    if path.suffix.lower() != ".zarr" or not has_root:
        raise FileExistsError(f"{path} exists and is not a file or a zarr store. Choose another name.")
    if not os.access(path, os.W_OK):
        raise PermissionError(f"The store {path} is not writable. Choose another name.")
    root = zarr.open_group(path, mode="r", use_consolidated=False)
    if foreign := next(_foreign_entries(path, root), None):
        raise FileExistsError(f"Replacing {path} would delete {foreign}. Move that, or choose another name.")


def check_destination(path: StrPath, overwrite: bool) -> Path:
    """Return the path if it can be written to, and otherwise say why not."""
    path = Path(path).expanduser()
    folder = path.resolve().parent if path.is_symlink() else path.parent
    if not folder.is_dir():
        raise FileNotFoundError(f"There is no folder {folder}. Create it first.")
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"The folder {folder} is not writable. Choose another.")
    if path.exists() and not path.is_file():
        _check_store(path)
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or pass `overwrite=True`.")
    return path


@contextmanager
def draft_folder(path: Path) -> Iterator[Path]:
    """Yield a temporary folder beside `path`, and name `path` in the error if room runs out."""
    with TemporaryDirectory(prefix=".cellclone-", dir=path.resolve().parent) as folder:
        try:
            yield Path(folder)
        except OSError as error:
            # Where several drafts are open, the error may already name another output.
            is_own = error.filename is None or Path(error.filename).is_relative_to(folder)
            if error.errno not in _NO_ROOM or not is_own:
                raise
            raise OSError(error.errno, error.strerror, str(path)) from error


def _copy_permissions(old: Path, new: Path) -> None:
    """Give the new file the group and mode of the old one, so that it is open to the same people."""
    if os.name == "posix":
        with suppress(PermissionError):
            os.chown(new, -1, old.stat().st_gid)
    if old.is_dir() == new.is_dir():
        shutil.copymode(old, new)


@contextmanager
def replacing(path: StrPath, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` once the block has written it without an error."""
    path = check_destination(path, overwrite)
    target = path.resolve()
    with draft_folder(path) as folder:
        draft = folder / path.name
        yield draft
        check_destination(path, overwrite)
        if target.exists():
            _copy_permissions(target, draft)
        # A rename cannot put a folder in the place of anything, so the old one steps aside until it has succeeded.
        old = target.rename(draft.with_suffix(".old")) if draft.is_dir() and target.exists() else None
        try:
            draft.replace(target)
        finally:
            if old is not None and not target.exists():
                old.rename(target)
