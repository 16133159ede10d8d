"""A vendor's binary file, read by offset from many threads."""

import os
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from tims2parquet.core.limits import MAX_BLOCK_BYTES, require_within
from tims2parquet.errors import CorruptDataError
from tims2parquet.readers.discovery import reading

#: Takes an offset and a count of bytes.
Reader = Callable[[int, int], bytes | memoryview]

_MOST_AHEAD = 2**21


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

    def read_ahead(self, begin: int, end: int) -> Reader:
        """Like `read`, with the bytes from `begin` to `end` fetched at once."""
        begin = min(max(begin, 0), self.size)
        end = min(max(end, begin), begin + _MOST_AHEAD, self.size)
        held = memoryview(self.read(begin, end - begin) if end > begin else b"")

        def read(offset: int, count: int) -> bytes | memoryview:
            if begin <= offset and offset + count <= end:
                return held[offset - begin : offset - begin + count]
            return self.read(offset, count)

        return read

    def close(self) -> None:
        self._file.close()
