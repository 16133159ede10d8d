"""The DuckDB catalog of one open dataset, which starts with the first query."""

import threading
from typing import TYPE_CHECKING

import pyarrow as pa

from tims2parquet.store.base import Store
from tims2parquet.store.snapshots import RunFinder

if TYPE_CHECKING:
    from tims2parquet.sql.catalog import Catalog


class DatasetCatalog:
    """`only` has the runs to which the dataset is limited, if it is."""

    def __init__(self, store: Store, finder: RunFinder, only: set[str] | None) -> None:
        self._store, self._finder, self._only = store, finder, only
        self._open_catalog: Catalog | None = None
        self._lock = threading.Lock()

    def open(self) -> "Catalog":
        """Return the catalog, and start DuckDB if it is not running."""
        from tims2parquet.sql.catalog import Catalog

        finder, only = self._finder, self._only

        def tokens(runs: pa.ChunkedArray, numbers: pa.ChunkedArray) -> pa.Array:
            # Imported here, so that SQL which makes no token does not wait for numba.
            from tims2parquet.export.tokens import tokens_in_order

            return tokens_in_order(finder.snapshot(only), runs.to_pylist(), numbers.to_pylist())

        with self._lock:
            if self._open_catalog is None:
                functions = {"spectrl": (tokens, ["VARCHAR", "BIGINT"], "VARCHAR")}
                self._open_catalog = Catalog(self._store, functions)
            return self._open_catalog

    def close(self) -> None:
        """Stop DuckDB. The next query starts it again."""
        with self._lock:
            catalog, self._open_catalog = self._open_catalog, None
        if catalog:
            catalog.close()
