"""A vendor's binary file, read by offset from many threads."""

import os
from pathlib import Path

import pyarrow as pa

from tims2parquet.core.limits import MAX_BLOCK_BYTES, require_within
from tims2parquet.errors import CorruptDataError
from tims2parquet.readers.discovery import reading


class BinaryFile:
    """Reads instead of mapping, since a mapped file on a lost share kills the process."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = pa.OSFile(os.fsencode(path) if os.name == "posix" else str(path))
        self.size: int = self._file.size()

    def read(self, offset: int, count: int) -> bytes:
        """Exactly `count` bytes, where both numbers may come from a corrupt file."""
        require_within(count, MAX_BLOCK_BYTES, "bytes")
        if offset >= 0 and offset + count <= self.size:
            with reading(self.path):
                data: bytes = self._file.read_at(count, offset)
            if len(data) == count:
                return data
        raise CorruptDataError(
            f"it needs bytes {offset:,} to {offset + count:,} of {self.path.name}, "
            f"which is truncated at {self.size:,}"
        )

    def close(self) -> None:
        self._file.close()
