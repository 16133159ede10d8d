"""Reading parts of an object as if it were a file."""

import io
import threading
from collections.abc import Callable, Iterable

import pyarrow as pa

#: The first request takes this much from a file's end: its footer, or all of a small table.
TAIL_BYTES = 2**16

#: Gets several spans of one version of an object, in requests that overlap.
Fetch = Callable[[list[range]], list[bytes]]


class RangeReader(io.RawIOBase):
    """`held` has the parts that are in memory, by their offsets. Each thread has its position."""

    def __init__(self, fetch: Fetch, size: int, held: dict[int, bytes]) -> None:
        self._fetch, self._size, self._held = fetch, size, held
        # Not `threading.local`, which DuckDB's own threads lose between two calls.
        self._positions: dict[int, int] = {}

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._positions.get(threading.get_ident(), 0)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._positions[threading.get_ident()] = offset + (0, self.tell(), self._size)[whence]
        return self.tell()

    def read(self, size: int = -1) -> bytes:
        start = self.tell()
        stop = self._size if size < 0 else min(start + size, self._size)
        pieces = []
        while start < stop:
            if (offset := self._part_with(start)) is None:
                piece = self._fetch(self._lacking(range(start, stop))[:1])[0]
            else:
                piece = self._held[offset][start - offset : stop - offset]
            if not piece:
                break
            pieces.append(piece)
            start += len(piece)
        self.seek(start)
        return b"".join(pieces)

    def holding(self, spans: Iterable[range]) -> "RangeReader":
        """A reader that has these spans in memory. Those that touch share a request."""
        merged: list[range] = []
        for span in sorted(spans, key=lambda span: span.start):
            start = merged.pop().start if merged and merged[-1].stop == span.start else span.start
            merged.append(range(start, span.stop))
        lacking = [part for span in merged for part in self._lacking(span)]
        fetched = zip((span.start for span in lacking), self._fetch(lacking), strict=True)
        return RangeReader(self._fetch, self._size, self._held | dict(fetched))

    def _part_with(self, position: int) -> int | None:
        held = self._held.items()
        return next((start for start, part in held if 0 <= position - start < len(part)), None)

    def _lacking(self, span: range) -> list[range]:
        """The start of a span, up to the first part that is held."""
        if self._part_with(span.start) is not None:
            return []
        stop = min([span.stop, *(start for start in self._held if start > span.start)])
        return [range(span.start, stop)]


class BucketFile(pa.PythonFile):  # type: ignore[misc]
    """Arrow reads a Python file under a lock, so each thread asks for one `holding` its spans."""

    def __new__(cls, fetch: Fetch, size: int, held: dict[int, bytes]) -> "BucketFile":
        reader = RangeReader(fetch, size, held)
        file = super().__new__(cls, reader, mode="r")
        file._reader = reader
        return file

    def holding(self, spans: Iterable[range]) -> pa.NativeFile:
        return pa.PythonFile(self._reader.holding(spans), mode="r")
