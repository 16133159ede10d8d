"""Starting DuckDB within the cores and the memory that this process may use."""

from pathlib import Path
from typing import Any

import duckdb

from tims2parquet.core.extras import import_extra
from tims2parquet.core.resources import default_threads, memory_limit
from tims2parquet.store.base import Store
from tims2parquet.store.bucket import BucketStore

# As DuckDB's own default, which leaves room for the results in Python.
_MEMORY_SHARE = 0.8
# Each of DuckDB's threads makes one request at a time, and mostly waits for it.
_THREADS_FOR_A_BUCKET = 16


def connect(spill: Path, store: Store) -> duckdb.DuckDBPyConnection:
    """A database that can read `store`, and keeps in `spill` what does not fit in memory."""
    config: dict[str, Any] = {"temp_directory": str(spill), "threads": default_threads()}
    if memory := memory_limit():
        config["memory_limit"] = f"{int(memory * _MEMORY_SHARE)}B"
    if not isinstance(store, BucketStore):
        return duckdb.connect(config=config)
    import_extra("fsspec", "s3")
    from tims2parquet.sql.bucket_files import BucketFiles

    config["threads"] = default_threads(_THREADS_FOR_A_BUCKET)
    # Otherwise an s3:// path could make DuckDB download its own S3 client.
    config["autoinstall_known_extensions"] = False
    database = duckdb.connect(config=config)
    # This cache tells versions apart by their dates, which a bucket keeps only to the second.
    database.execute("SET GLOBAL enable_external_file_cache = false")
    database.register_filesystem(BucketFiles(store))
    return database
