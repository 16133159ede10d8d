"""A dataset in a folder."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from tims2parquet.store.base import FileState, Store


class LocalStore(Store):
    def __init__(self, root: Path) -> None:
        self.root = root
        # Paths are joined as text: pathlib would double the time of listing a large dataset.
        self._prefix = root.as_posix().rstrip("/") + "/"

    def locate(self, key: str = "") -> str:
        return self._prefix + key if key else str(self.root)

    def names(self, folder: str) -> Iterator[str]:
        with (
            suppress(FileNotFoundError, NotADirectoryError),
            os.scandir(self.locate(folder)) as listing,
        ):
            yield from (entry.name for entry in listing)

    def keys_below(self, folder: str) -> Iterator[str]:
        files = filter(Path.is_file, (self.root / folder).rglob("*"))
        return (file.relative_to(self.root).as_posix() for file in files)

    def state(self, key: str) -> FileState | None:
        try:
            found = os.stat(self.locate(key))  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError):
            return None
        return FileState(found.st_size, (found.st_ino, found.st_mtime_ns))

    def open(self, key: str) -> pa.NativeFile:
        return pa.OSFile(self.locate(key))
