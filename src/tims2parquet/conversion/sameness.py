"""Whether converting a source again would give the run that a dataset already has."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from tims2parquet.conversion.identity import source_checksum
from tims2parquet.conversion.point_hashes import total_hash
from tims2parquet.core import schema
from tims2parquet.errors import CorruptDataError, Finding
from tims2parquet.readers.run import Run
from tims2parquet.readers.streaming import plan_batches, read_chunks
from tims2parquet.store.runs import StoredRun

# What conversion adds to the reader's tables, which a comparison of points covers.
_FROM_CONVERSION = [*(name for pair in schema.POINT_COLUMNS.values() for name in pair), "skipped"]
_FROM_THE_HEADER = ("calibration", "sample_name", "method", "operator", "closed_properly")
_POINT_COLUMNS = ["frame", "scan", "tof", "mz", "intensity"]


def has_checksum(run: Run, index_checksum: int, expected: str, proceed: Callable[[], None]) -> bool:
    """Read every frame without decoding it. `proceed` raises if the work is to stop."""
    total = index_checksum
    try:
        for table in schema.POINT_TABLES:
            for row in np.flatnonzero(run.estimated_points(table) >= 0).tolist():
                proceed()
                total += run.frame_checksum(table, row)
    except CorruptDataError:
        return False
    return source_checksum(total) == expected


def index_differences(converted: StoredRun, run: Run) -> Iterator[str]:
    """How the two differ in all that needs no frame to be decoded."""
    if (count := converted.row["frame_count"]) != len(run.frames):
        yield f"it has {count:,} frames and the source has {len(run.frames):,}"
    for name in _FROM_THE_HEADER:
        if converted.row[name] != run.header.get(name):
            yield f"its {name} is {converted.row[name]!r} and the source's {run.header.get(name)!r}"
    spectra, selections = run.spectrum_index()
    for table, raw, added in (
        ("frames", run.frames, _FROM_CONVERSION),
        ("spectra", spectra, ["incomplete"]),
        ("selections", selections, []),
        ("mobilities", run.mobilities, []),
    ):
        if not converted.read(table).drop_columns(added).equals(raw.drop_columns(added)):
            yield f"its {table} table is not the same"


def has_same_values(converted: StoredRun, run: Run, proceed: Callable[[], None]) -> bool:
    """For a run that has no checksum to vouch for it: decode both sides, and hash their points."""
    if any(index_differences(converted, run)):
        return False
    bad_frames: list[Finding] = []
    for table in schema.POINT_TABLES:
        raw, stored = (
            sum(_points_hash(points, proceed) for points in side) % 2**64
            for side in (_raw_points(run, table, bad_frames), _stored_points(converted, table))
        )
        if raw != stored:
            return False
    return len({finding.frame for finding in bad_frames}) == int(converted.row["skipped_frames"])


def _raw_points(run: Run, table: str, bad_frames: list[Finding]) -> Iterator[pa.RecordBatch]:
    for rows in plan_batches(run, table, np.arange(len(run.frames))):
        for chunk in read_chunks(run, table, rows, bad_frames):
            yield chunk.to_batch(run.axes, exact_mz=False)


def _stored_points(converted: StoredRun, table: str) -> Iterator[pa.Table]:
    for name in converted.manifest.listing()[table]:
        with converted.open(table, name) as file:
            for group in range(file.metadata.num_row_groups):
                yield file.read([group], _POINT_COLUMNS)


def _points_hash(points: Any, proceed: Callable[[], None]) -> int:
    proceed()
    # Beside a `tof`, m/z follows from `frames`, and its last bit may depend on the processor.
    position = "mz" if points["tof"].null_count else "tof"
    return total_hash([points], ("frame", "scan", position, "intensity"))
