"""A dataset's tables in polars and pyarrow, read from the files without DuckDB.

Both are lazy, so each checks as it reads that no run has been replaced since it was made.
"""

import warnings
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.dataset
import pyarrow.fs

from tims2parquet.core import schema
from tims2parquet.core.extras import import_extra
from tims2parquet.core.mobility import CURVE_COLUMN, FACTOR_COLUMN
from tims2parquet.store import format_1
from tims2parquet.store.snapshots import Snapshot

if TYPE_CHECKING:
    import polars


def polars_frame(snapshot: Snapshot, table: str) -> "polars.LazyFrame":
    pl = import_extra("polars", "polars")
    frame = _scan(snapshot, table)
    if snapshot.compact and table == "peaks":
        curve = ["run", CURVE_COLUMN]
        frames = _scan(snapshot, "frames").select(*curve, "frame", FACTOR_COLUMN)
        frame = (
            frame.drop("mobility")
            .join(frames, ["run", "frame"], "left")
            .join(_scan(snapshot, "mobilities"), [*curve, "scan"], "left")
            .with_columns(pl.col("mobility") * pl.col(FACTOR_COLUMN))
            .select(_columns(table).names)
        )
    return checking_versions(frame, snapshot)


def checking_versions(frame: "polars.LazyFrame", snapshot: Snapshot) -> "polars.LazyFrame":
    def checked(rows: "polars.DataFrame") -> "polars.DataFrame":
        snapshot.require_current()
        return rows

    pushed_down = {f"{kind}_pushdown": True for kind in ("predicate", "projection", "slice")}
    return frame.map_batches(checked, streamable=True, validate_output_schema=False, **pushed_down)  # type: ignore[arg-type]


def _scan(snapshot: Snapshot, table: str) -> "polars.LazyFrame":
    pl = import_extra("polars", "polars")
    columns = _columns(table)
    if table == "runs" and (upgraded := _upgraded_runs(snapshot)):
        return pl.DataFrame(upgraded).lazy()
    if not (files := snapshot.paths(table)):
        return pl.DataFrame(schema.empty_table(columns)).lazy()
    if snapshot.store.is_remote:
        # polars' own reader would take other AWS settings than ours, and any version of a file.
        return pl.scan_pyarrow_dataset(_files_dataset(snapshot, table, columns))
    keys = pl.DataFrame(schema.empty_table(schema.partition_keys(table))).schema
    # polars takes every `name=value` folder on the way for a column.
    parts = PurePath(snapshot.store.locate()).parts
    above = {part.partition("=")[0]: pl.String for part in parts if "=" in part}
    frame = pl.scan_parquet(files, glob=False, hive_partitioning=True, hive_schema=above | keys)
    return frame.select(columns.names)


def arrow_dataset(snapshot: Snapshot, table: str) -> pyarrow.dataset.Dataset:
    columns = _columns(table)
    if snapshot.compact and table == "peaks":
        columns = columns.remove(columns.get_field_index("mobility"))
        warnings.warn(
            f"{snapshot.store} is compact, and a pyarrow dataset cannot look up `mobility`, so it "
            "lacks that column. Dataset.polars, Dataset.pandas and Dataset.sql have it.",
            stacklevel=3,
        )
    if table == "runs" and (upgraded := _upgraded_runs(snapshot)):
        return pyarrow.dataset.dataset(upgraded)
    return _files_dataset(snapshot, table, columns)


def _upgraded_runs(snapshot: Snapshot) -> pa.Table | None:
    """The `runs` table in memory, if some of its files are of format version 1."""
    old, new = snapshot.by_format()
    if not old.runs:
        return None
    columns = _columns("runs")
    old_columns = pa.schema([*schema.partition_keys("runs"), *format_1.runs_schema()])
    rows = map(
        format_1.upgraded_row, _files_dataset(old, "runs", old_columns).to_table().to_pylist()
    )
    parts = (
        schema.table_from_rows(columns, list(rows)),
        _files_dataset(new, "runs", columns).to_table(),
    )
    return pa.concat_tables(parts).sort_by("run")


def _files_dataset(snapshot: Snapshot, table: str, columns: pa.Schema) -> pyarrow.dataset.Dataset:
    files = _CheckedFiles(snapshot, table)
    partitioning = pyarrow.dataset.partitioning(schema.partition_keys(table), flavor="hive")
    return pyarrow.dataset.FileSystemDataset.from_paths(
        list(files.keys),
        columns,
        pyarrow.dataset.ParquetFileFormat(),
        pyarrow.fs.PyFileSystem(files),
        [partitioning.parse(key) for _, key in files.keys.values()],
    )


class _CheckedFiles(pyarrow.fs.FSSpecHandler):  # type: ignore[misc]
    """Opens files for pyarrow, which then reads them without Python."""

    def __init__(self, snapshot: Snapshot, table: str) -> None:
        self._store = snapshot.store
        # This verifies the runs side by side, where that is faster.
        snapshot.paths(table)
        runs = snapshot.runs.values()
        self.keys = {self._store.locate(key): (run, key) for run in runs for key in run.keys(table)}

    def get_type_name(self) -> str:
        return "tims2parquet"

    def __eq__(self, other: Any) -> bool:
        return self is other

    def open_input_file(self, path: str) -> pa.NativeFile:
        run, key = self.keys[path]
        with run.unreplaced(), self._store.reading(key):
            return self._store.open(key)


def _columns(table: str) -> pa.Schema:
    return pa.schema([*schema.partition_keys(table), *schema.TABLES[table]])
