"""Lets DuckDB read a bucket through our own requests, so it needs no extension and no secret."""

import re
import threading
from collections import OrderedDict
from datetime import UTC, datetime
from typing import Any

from fsspec import AbstractFileSystem

from tims2parquet.errors import QueryError
from tims2parquet.store import layout
from tims2parquet.store.base import FileState
from tims2parquet.store.bucket import BucketStore
from tims2parquet.store.bucket_files import TAIL_BYTES, RangeReader

_TAILS_KEPT = 2048
_ESCAPED = re.compile(r"\[([*?\[])\]")


class BucketFiles(AbstractFileSystem):  # type: ignore[misc]
    """Serves the files that were listed when a view was defined, and only in those versions."""

    protocol = "s3"
    cachable = False

    def __init__(self, store: BucketStore) -> None:
        super().__init__()
        self._store, self._root = store, f"{store}/"
        self._tails: OrderedDict[tuple[str, FileState], bytes] = OrderedDict()
        self._lock = threading.Lock()

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path

    def glob(self, path: str, **_: Any) -> list[str]:
        path = _ESCAPED.sub(r"\1", path)
        self._listed(path)
        return [path]

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "size": self._listed(path)[1].size, "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(self._listed(path)[1].modified, UTC)

    def open(self, path: str, mode: str = "rb", **_: Any) -> RangeReader:
        if mode != "rb":
            raise QueryError("SQL cannot write to a bucket. Write a local file, and upload it.")
        key, state = self._listed(path)

        def fetch(spans: list[range]) -> list[bytes]:
            with self._store.reading(key):
                try:
                    return [self._store.fetch(key, state.etag, span) for span in spans]
                except FileNotFoundError:
                    raise self._gone(path) from None

        start = max(state.size - TAIL_BYTES, 0)
        if (tail := self._tails.get((key, state))) is None:
            tail = fetch([range(start, state.size)])[0] if state.size else b""
            with self._lock:
                self._tails[key, state] = tail
                if len(self._tails) > _TAILS_KEPT:
                    self._tails.popitem(last=False)
        return RangeReader(fetch, state.size, {start: tail})

    def _listed(self, path: str) -> tuple[str, FileState]:
        key = path.removeprefix(self._root)
        for folder in layout.folders_of(key):
            if state := self._store.listed.get(folder, {}).get(key):
                return key, state
        raise self._gone(path)

    def _gone(self, path: str) -> QueryError:
        return QueryError(
            f"{path} is not among the present files of {self._store}. If its run was replaced, "
            "repeat the query. In a bucket, SQL reads only the dataset's own views."
        )
