"""`spectrl(run, spectrum)` in SQL."""

from collections.abc import Callable
from pathlib import Path

import duckdb
import pyarrow as pa


def token_function(root: Path) -> Callable[[duckdb.DuckDBPyConnection], None]:
    """What defines the function for the dataset at `root` in a connection."""

    def tokens(runs: pa.ChunkedArray, numbers: pa.ChunkedArray) -> pa.Array:
        # Imported here, so that SQL which makes no token does not wait for numba.
        from tims2parquet.export.tokens import tokens_in_order

        return tokens_in_order(root, runs.to_pylist(), numbers.to_pylist())

    def define(connection: duckdb.DuckDBPyConnection) -> None:
        connection.create_function(
            "spectrl", tokens, ["VARCHAR", "BIGINT"], "VARCHAR", type="arrow"
        )  # type: ignore[call-overload]

    return define
