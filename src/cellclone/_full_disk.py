"""Files and zarr stores that report a failed write only once their library has let go of them.

HDF5 cannot close a file after a write has failed, and then prints errors and crashes at exit. zarr's other writes go
on after one has failed, and would put back a folder that was just cleaned up.
"""

import io
import os
from collections.abc import Callable
from typing import Any

from zarr.storage import LocalStore


class _DeferredError:
    """Keeps the error of the first failed write, and raises it on leaving `with`."""

    error: BaseException | None = None
    close: Callable[[], None]

    def check(self) -> None:
        """Raise the error of the first failed write."""
        if self.error is not None:
            raise self.error

    def __exit__(self, *details: Any) -> None:
        self.close()
        self.check()


class DeferredErrorFile(_DeferredError, io.FileIO):
    """A file for `h5py.File` that drops all writes after a failed one."""

    def __fspath__(self) -> str:
        # mudata opens the file again by name, to add its header.
        return str(self.name)

    def write(self, data: Any) -> int:
        """Write all the bytes, or remember why that failed."""
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest and self.error is None:
                rest = rest[super().write(rest) :]
        except (OSError, KeyboardInterrupt) as error:
            self.error = error
        return size

    def readinto(self, buffer: Any) -> int:
        """Give zeros past the end. HDF5 reads some dropped writes back, and would follow stale bytes as pointers."""
        view = memoryview(buffer).cast("B")
        filled = super().readinto(view) or 0
        view[filled:] = bytes(len(view) - filled)
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        """Set the length, which can also run out of room."""
        try:
            super().truncate(size)
        except OSError as error:
            self.error = self.error or error
        return os.fstat(self.fileno()).st_size


class DeferredErrorStore(_DeferredError, LocalStore):
    """A zarr folder that drops all writes after a failed one."""

    async def set(self, key: str, value: Any) -> None:
        """Write a chunk or metadata, or remember why that failed."""
        try:
            if self.error is None:
                await super().set(key, value)
        except OSError as error:
            self.error = error
