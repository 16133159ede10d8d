"""A dataset in a folder."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from tims2parquet.store.base import FileState, Store
from tims2parquet.store.disk import unlimited


def _is_key(path: Path) -> bool:
    """Tell whether a path is a file, or a user's own link to a folder."""
    return path.is_file() or (path.is_symlink() and path.is_dir() and not path.match("ms_level=*"))


class LocalStore(Store):
    def __init__(self, root: Path) -> None:
        self.root = root
        # Paths are joined as text: pathlib would double the time of listing a large dataset.
        self._prefix = root.as_posix().rstrip("/") + "/"
        self._system_prefix = unlimited(str(root)).rstrip(os.sep) + os.sep

    def _path(self, key: str) -> str:
        return self._system_prefix + key.replace("/", os.sep)

    def locate(self, key: str = "") -> str:
        return self._prefix + key if key else str(self.root)

    def names(self, folder: str) -> Iterator[str]:
        with (
            suppress(FileNotFoundError, NotADirectoryError),
            os.scandir(self._path(folder)) as listing,
        ):
            yield from (entry.name for entry in listing)

    def keys_below(self, folder: str) -> Iterator[str]:
        top = Path(self._path(folder))
        files = filter(_is_key, top.rglob("*"))
        return (f"{folder}/{file.relative_to(top).as_posix()}" for file in files)

    def state(self, key: str) -> FileState | None:
        try:
            found = os.stat(self._path(key))  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError):
            return None
        return FileState(found.st_size, (found.st_ino, found.st_mtime_ns), found.st_mtime)

    def open(self, key: str) -> pa.NativeFile:
        return pa.OSFile(self._path(key))
