"""How tables are encoded. docs/architecture.md gives the reason for each setting."""

from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from tims2parquet.core import schema
from tims2parquet.errors import DatasetError, NewerFormatError

VERSION_KEY = "tims2parquet.format_version"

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
# One spectrum is looked up in these by the statistics of their row groups.
_LOOKUP_ROWS = {"frames": 2**13, "spectra": 2**14, "selections": 2**16}


class WrittenFile(NamedTuple):
    """A row of the `files` table. `file` is the path below the run's folder in the table."""

    table_name: str
    file: str
    row_count: int
    byte_count: int
    checksum: str


def write_table(
    sink: pa.NativeFile, table: str, parts: Iterable[pa.Table | pa.RecordBatch], compact: bool
) -> int:
    """Write one file and count its rows. In a table of points, each part becomes a row group."""
    is_points = table in schema.POINT_TABLES
    rows, most_rows = 0, _LOOKUP_ROWS.get(table, _ROW_GROUP_ROWS)
    settings = _COMMON | ((_COMPACT_POINTS if compact else _POINTS) if is_points else {})
    with pq.ParquetWriter(sink, schema.TABLES[table], **settings) as writer:
        writer.add_key_value_metadata({VERSION_KEY: str(schema.FORMAT_VERSION)})
        for part in parts if is_points else _gathered(parts, most_rows):
            writer.write(part, row_group_size=_even_rows(len(part), most_rows))
            rows += len(part)
            # So that the next tile takes this one's memory.
            del part
    return rows


def require_known_version(path: str, metadata: dict[bytes, bytes]) -> None:
    version = metadata.get(VERSION_KEY.encode(), b"")
    if not version.isdigit():
        raise DatasetError(
            f"{path} has no format version, so tims2parquet did not write it. "
            "Move it out of the dataset, or convert its run again with --overwrite."
        )
    if int(version) > schema.FORMAT_VERSION:
        raise NewerFormatError(
            f"{path} has format version {int(version)}, which is newer than version "
            f"{schema.FORMAT_VERSION} that this release reads. Upgrade tims2parquet."
        )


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
