"""Write a file or a zarr store completely or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ._tables import StrPath


def check_destination(path: StrPath, overwrite: bool) -> Path:
    """Return the path if it can be written to, and otherwise say why not."""
    path = Path(path).expanduser()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent}. Create it first.")
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"The folder {path.parent} is not writable. Choose another.")
    is_store = path.suffix.lower() == ".zarr" and any((path / name).is_file() for name in ("zarr.json", ".zgroup"))
    if path.exists() and not (path.is_file() or is_store):
        raise FileExistsError(f"{path} exists and is not a file or a zarr store. Choose another name.")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or pass `overwrite=True`.")
    return path


@contextmanager
def replacing(path: StrPath, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` once the block has written it without an error."""
    target = check_destination(path, overwrite).resolve()
    with TemporaryDirectory(prefix=".cellclone-", dir=target.parent) as folder:
        draft = Path(folder, Path(path).name)
        yield draft
        check_destination(target, overwrite)
        # A rename cannot replace a folder, so an old store steps aside, and comes back if the rename fails.
        old = target.rename(draft.with_name(f"old-{draft.name}")) if target.is_dir() else None
        try:
            draft.replace(target)
        finally:
            if old is not None and not target.exists():
                old.rename(target)
