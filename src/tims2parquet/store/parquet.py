"""How tables are encoded. docs/architecture.md gives the reason for each setting."""

import hashlib
import os
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from tims2parquet.core import schema
from tims2parquet.store.layout import VERSION_KEY

_COMMON: dict[str, Any] = {
    "compression": "zstd",
    "data_page_version": "1.0",
    "store_schema": False,
}
_POINTS: dict[str, Any] = {
    "compression": dict.fromkeys(schema.PEAKS.names, "zstd") | {"scan": "none"},
    "compression_level": {name: 1 for name in schema.PEAKS.names if name != "scan"},
    "use_dictionary": ["frame", "mobility"],
    "column_encoding": {
        "scan": "DELTA_BINARY_PACKED",
        "tof": "DELTA_BINARY_PACKED",
        "intensity": "BYTE_STREAM_SPLIT",
        "mz": "PLAIN",
    },
    "write_statistics": ["frame", "mz"],
    "data_page_size": 2**22,
    "max_rows_per_page": 2**16,
    "write_page_index": True,
    "write_batch_size": 2**14,
}
# Without `mobility` there is time to spare for smaller encodings.
_COMPACT_POINTS = _POINTS | {
    "compression": "zstd",
    "compression_level": dict.fromkeys(schema.PEAKS.names, 1) | {"frame": 3},
    "use_dictionary": ["frame", "scan"],
    "column_encoding": {k: v for k, v in _POINTS["column_encoding"].items() if k != "scan"},
}
_ROW_GROUP_ROWS = 2**18
_KEPT_IN_CACHE = 2**22
# One spectrum is looked up in these by the statistics of their row groups.
_LOOKUP_ROWS = {"frames": 2**13, "spectra": 2**14, "selections": 2**16}


class WrittenFile(NamedTuple):
    """A row of the `files` table. `file` is the path below the run's folder in the table."""

    table_name: str
    file: str
    row_count: int
    byte_count: int
    checksum: str

    def path_in(self, stage: Path) -> Path:
        return stage / self.table_name / self.file


def write_file(
    stage: Path,
    table: str,
    file: str,
    parts: Iterable[pa.Table | pa.RecordBatch],
    compact: bool = False,
) -> WrittenFile:
    """Write one staged file. In a table of points, each part becomes a row group."""
    is_points = table in schema.POINT_TABLES
    # A cluster may run a task twice at once, so the file only takes its name when it is whole.
    unfinished = stage / f"{os.urandom(8).hex()}.tmp"
    rows, most_rows = 0, _LOOKUP_ROWS.get(table, _ROW_GROUP_ROWS)
    settings = _COMMON | ((_COMPACT_POINTS if compact else _POINTS) if is_points else {})
    with (
        pa.OSFile(str(unfinished), "wb") as sink,
        pq.ParquetWriter(sink, schema.TABLES[table], **settings) as writer,
    ):
        writer.add_key_value_metadata({VERSION_KEY: str(schema.FORMAT_VERSION)})
        for part in parts if is_points else _gathered(parts, most_rows):
            writer.write(part, row_group_size=_even_rows(len(part), most_rows))
            rows += len(part)
            # So that the next tile takes this one's memory.
            del part
    written = WrittenFile(table, file, rows, unfinished.stat().st_size, checksum(unfinished))
    for folder in reversed(Path(table, file).parents[:-1]):
        (stage / folder).mkdir(exist_ok=True)
    unfinished.replace(written.path_in(stage))
    return written


def checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_64).hexdigest()


def flush_file(path: Path) -> None:
    # Windows only flushes a file that is open for writing.
    with path.open("r+b") as stream:
        os.fsync(stream.fileno())
        # A run is larger than memory. Reusing these pages is faster than finding others, and
        # leaves the source in the cache.
        if hasattr(os, "posix_fadvise") and stream.seek(0, os.SEEK_END) > _KEPT_IN_CACHE:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _even_rows(rows: int, most: int) -> int:
    """A row group size that leaves no small remainder."""
    groups = -(-rows // most)
    return -(-rows // groups)


def _gathered(parts: Iterable[pa.Table], most_rows: int) -> Iterable[pa.Table]:
    """Join small parts, so that they do not become small row groups."""
    waiting: list[pa.Table] = []
    for part in chain(parts, [None]):
        if part is not None and len(part):
            waiting.append(part)
        if waiting and (part is None or 2 * sum(map(len, waiting)) >= most_rows):
            yield pa.concat_tables(waiting)
            waiting = []
