"""What a place must offer to hold a dataset, and what follows from that."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from tims2parquet.errors import CorruptDataError, DatasetError
from tims2parquet.store import format_1, layout
from tims2parquet.store.parquet import require_known_version

Item = TypeVar("Item")
Result = TypeVar("Result")

_PIECE_BYTES = 2**24


class BucketError(DatasetError):
    """A bucket that cannot be reached or that refuses. It says nothing about the files there."""


class FileState(NamedTuple):
    size: int
    #: Differs once another file has taken this one's name.
    stamp: Hashable
    #: When it was written, in seconds by the storage's own clock.
    modified: float
    #: By this a bucket is asked for one version of a file.
    etag: str = ""


class Store(ABC):
    """The files of one dataset, by the keys of `layout`. It can be sent to another process."""

    #: Whether each call is a request to a server.
    is_remote = False

    @abstractmethod
    def locate(self, key: str = "") -> str:
        """The whole path of a key, or of the dataset, for query engines and for messages."""

    @abstractmethod
    def names(self, folder: str) -> Iterator[str]:
        """What a folder holds, in no order and lazily. A missing folder holds nothing."""

    @abstractmethod
    def keys_below(self, folder: str) -> Iterator[str]:
        """The files in a folder, at any depth."""

    @abstractmethod
    def state(self, key: str) -> FileState | None:
        """None if there is no such file or folder."""

    @abstractmethod
    def open(self, key: str) -> pa.NativeFile:
        """A file for reading. It never gives the contents of a file that replaces it."""

    def states(self, folder: str, keys: Iterable[str]) -> list[FileState | None]:
        """Of some files below one folder, which an engine is about to read."""
        return list(map(self.state, keys))

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """`function` of each item. Where it would wait for a server, the calls overlap."""
        return list(map(function, items))

    def pieces(self, key: str) -> Iterator[bytes]:
        """A file's contents, from start to end."""
        with self.reading(key), self.open(key) as file:
            size = file.size()
            for start in range(0, size, _PIECE_BYTES):
                yield file.read_at(min(_PIECE_BYTES, size - start), start)

    def read_note(self, key: str) -> str | None:
        """A small file of the work folder, if it is there."""
        with suppress(FileNotFoundError), self.open(key) as note:
            return str(note.read(), "utf-8", "replace")
        return None

    def __str__(self) -> str:
        return self.locate()

    def runs_in(self, folder: str) -> Iterator[str]:
        """The runs that have a folder in a table or in a work folder, in no order."""
        return filter(None, map(layout.run_of, self.names(folder)))

    def run_files(self, folder: str) -> list[str]:
        """List our own files in a run's folder of `runs`, the latest version first."""
        names = sorted(filter(layout.checksum_in, self.names(folder)))
        names.sort(key=layout.version_of, reverse=True)
        return [layout.key(folder, name) for name in names]

    def rows_of(self, run: str) -> list[str]:
        """List a run's files in the `runs` table, the latest version first."""
        return self.run_files(layout.run_folder("runs", run))

    def is_dataset(self) -> bool:
        has_runs = any(any(self.runs_in(table)) for table in ("runs", "peaks"))
        return has_runs or self.state(layout.WORK_FOLDER) is not None

    def checksum(self, key: str) -> str:
        with self.open(key) as file:
            return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()

    @contextmanager
    def reading(self, key: str) -> Iterator[None]:
        """Turn the errors of reading a file into one that names it."""
        try:
            yield
        except (OSError, pa.ArrowInvalid, UnicodeError, CorruptDataError) as error:
            is_missing = isinstance(error, FileNotFoundError)
            raise self.damaged(
                key, "is missing" if is_missing else f"cannot be read: {error}"
            ) from error

    def damaged(self, key: str, problem: str) -> DatasetError:
        return DatasetError(
            f"{self.locate(key)} {problem}. `tims2parquet check` lists what is damaged. Restore "
            "it, convert its run again with --overwrite, or choose other runs with --run."
        )

    def parquet(self, key: str, source: pa.NativeFile) -> pq.ParquetFile:
        """An open file as Parquet, after checking its format version."""
        file = pq.ParquetFile(source, pre_buffer=False)
        require_known_version(self.locate(key), file.metadata.metadata or {})
        return file

    def read(self, key: str, columns: list[str] | None = None) -> pa.Table:
        with self.reading(key), self.open(key) as source:
            return self.parquet(key, source).read(columns, use_threads=False)

    def read_row(self, key: str, columns: list[str] | None = None) -> dict[str, Any]:
        """The one row of a file in `runs`. A whole row has the columns of the present version."""
        rows = self.read(key, columns).to_pylist()
        if len(rows) != 1:
            raise self.damaged(key, f"has {len(rows):,} rows instead of one")
        return rows[0] if columns else format_1.upgraded_row(rows[0])
