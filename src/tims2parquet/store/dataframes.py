"""A dataset's tables in polars and pyarrow, read from the files without DuckDB."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.dataset

from tims2parquet.core import schema
from tims2parquet.core.extras import import_extra
from tims2parquet.sql.views import partition_keys
from tims2parquet.store.layout import parquet_files, partition

if TYPE_CHECKING:
    import polars


def polars_frame(root: Path, runs: Sequence[str], table: str, compact: bool) -> "polars.LazyFrame":
    pl = import_extra("polars", "polars")
    columns = _columns(table)
    if not (files := _files(root, runs, table)):
        return pl.DataFrame(columns.empty_table()).lazy()
    keys = pl.DataFrame(partition_keys(table).empty_table()).schema
    # polars takes every `name=value` folder on the way for a column.
    above = {part.partition("=")[0]: pl.String for part in root.parts if "=" in part}
    frame = pl.scan_parquet(files, glob=False, hive_partitioning=True, hive_schema=above | keys)
    if compact and table == "peaks":
        curve = ["run", "mobility_calibration"]
        frames = polars_frame(root, runs, "frames", compact)
        frame = (
            frame.drop("mobility")
            .join(frames.select(*curve, "frame", "mobility_factor"), ["run", "frame"], "left")
            .join(polars_frame(root, runs, "mobilities", compact), [*curve, "scan"], "left")
            .with_columns(pl.col("mobility") * pl.col("mobility_factor"))
        )
    return frame.select(columns.names)


def arrow_dataset(
    root: Path, runs: Sequence[str], table: str, compact: bool
) -> pyarrow.dataset.Dataset:
    columns = _columns(table)
    if compact and table == "peaks":
        columns = columns.remove(columns.get_field_index("mobility"))
        warnings.warn(
            f"{root} is compact, and a pyarrow dataset cannot look up `mobility`, so it lacks that "
            "column. Dataset.polars, Dataset.pandas and Dataset.sql have it.",
            stacklevel=3,
        )
    return pyarrow.dataset.dataset(
        _files(root, runs, table),
        columns,
        format="parquet",
        partitioning=pyarrow.dataset.partitioning(partition_keys(table), flavor="hive"),
        partition_base_dir=(root / table).as_posix(),
    )


def _columns(table: str) -> pa.Schema:
    return pa.schema([*partition_keys(table), *schema.TABLES[table]])


def _files(root: Path, runs: Sequence[str], table: str) -> list[str]:
    folders = [root / table / partition(run) for run in runs]
    if table in schema.POINT_TABLES:
        folders = [level for folder in folders for level in sorted(folder.glob("ms_level=*"))]
    return [file.as_posix() for folder in folders for file in parquet_files(folder)]
