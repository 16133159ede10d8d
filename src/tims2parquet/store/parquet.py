"""How tables are encoded. docs/architecture.md gives the reason for each setting."""

from collections.abc import Iterable
from itertools import chain, islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from tims2parquet.core import schema
from tims2parquet.core.arrays import gathered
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
    "write_batch_size": 2**16,
}
# Without `mobility` there is time to spare for smaller encodings.
_COMPACT_POINTS = _POINTS | {
    "compression": "zstd",
    "compression_level": dict.fromkeys(schema.PEAKS.names, 6) | {"mz": 1},
    "max_rows_per_page": 2**17,
    "use_dictionary": ["frame", "scan"],
    "column_encoding": {k: v for k, v in _POINTS["column_encoding"].items() if k != "scan"},
}
# Here m/z keeps all its digits, of which only the leading ones repeat.
_PEAK_LISTS = {"mz": "BYTE_STREAM_SPLIT"}
# Setting zstd up for each column takes longer than reading a small table.
_SMALL, _SMALL_ROWS = {"compression": "snappy", "use_dictionary": False}, 256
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
    rows, most_rows = 0, _LOOKUP_ROWS.get(table, _ROW_GROUP_ROWS)
    # Small parts of the other tables are joined, so that they do not become small row groups.
    rest = iter(parts if table in schema.POINT_TABLES else gathered(parts, most_rows // 2))
    first = list(islice(rest, 1))
    settings, every = _COMMON | _settings(table, first, compact), chain(iter(first), rest)
    del first
    with pq.ParquetWriter(sink, schema.TABLES[table], **settings) as writer:
        writer.add_key_value_metadata({VERSION_KEY: str(schema.FORMAT_VERSION)})
        for part in every:
            writer.write(part, row_group_size=_even_rows(len(part), most_rows))
            rows += len(part)
            # So that the next tile takes this one's memory.
            del part
    return rows


def _settings(table: str, first: list[pa.Table | pa.RecordBatch], compact: bool) -> dict[str, Any]:
    """What suits a file that starts with this part."""
    if table not in schema.POINT_TABLES:
        return _SMALL if sum(map(len, first)) <= _SMALL_ROWS else {}
    settings: dict[str, Any] = _COMPACT_POINTS if compact else _POINTS
    if first and first[0]["tof"].null_count:
        return settings | {"column_encoding": settings["column_encoding"] | _PEAK_LISTS}
    return settings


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
