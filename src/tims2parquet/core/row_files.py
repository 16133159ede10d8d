"""Rows that may not fit in memory: temporary Parquet files, which DuckDB sorts and joins."""

import glob
import os
import weakref
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tims2parquet.core.arrays import numbers
from tims2parquet.core.leftovers import scratch_folder
from tims2parquet.core.progress_bar import hide_progress_bar
from tims2parquet.core.resources import default_threads
from tims2parquet.core.threads import read_ahead
from tims2parquet.errors import QueryError

_BATCH_ROWS = 2**16
#: DuckDB keeps on disk what a sort needs beyond this. Each of its threads takes a share.
_MEMORY, _MOST_THREADS = "600MB", 4


class RowFile:
    """The file is deleted together with this object."""

    def __init__(self) -> None:
        self.path = scratch_folder() / f"rows-{os.urandom(8).hex()}.parquet"
        weakref.finalize(self, self.path.unlink, missing_ok=True)

    @classmethod
    def of_batches(cls, schema: pa.Schema, batches: Iterable[pa.Table]) -> Self:
        rows = cls()
        with pq.ParquetWriter(
            rows.path, schema, use_dictionary=False, write_statistics=False
        ) as writer:
            for batch in read_ahead(batches):
                writer.write_table(batch, _BATCH_ROWS)
        return rows

    @classmethod
    def of_query(cls, query: str, **tables: "RowFile | list[RowFile]") -> Self:
        """Run a query that reads other row files under the given names."""
        import duckdb

        rows = cls()
        config = {
            "memory_limit": _MEMORY,
            "threads": min(default_threads(), _MOST_THREADS),
            "temp_directory": str(rows.path.with_suffix(".spill")),
        }
        try:
            with duckdb.connect(config=config) as connection:  # type: ignore[arg-type]
                hide_progress_bar(connection)
                for name, given in tables.items():
                    files = given if isinstance(given, list) else [given]
                    paths = [glob.escape(each.path.as_posix()) for each in files]
                    connection.read_parquet(paths, hive_partitioning=False).create_view(name)
                connection.sql(query).write_parquet(str(rows.path))
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise QueryError(
                f"The rows could not be sorted in {rows.path.parent}: {error}. Make room there, "
                "or set TMPDIR to another folder."
            ) from None
        return rows

    def read(self) -> pa.Table:
        with pq.ParquetFile(self.path) as file:
            return _nullable(file.read())

    def batches(self) -> Iterator[pa.Table]:
        with pq.ParquetFile(self.path, pre_buffer=False) as file:
            for batch in file.iter_batches(_BATCH_ROWS):
                yield _nullable(pa.Table.from_batches([batch]))

    def whole_groups(self, key: str) -> Iterator[pa.Table]:
        """Yield batches that never part the rows of one `key`, by which the file is sorted."""
        waiting: list[pa.Table] = []
        for batch in self.batches():
            end = pc.index(batch[key], batch[key][-1]).as_py()
            if end or (waiting and waiting[-1][key][-1] != batch[key][0]):
                yield pa.concat_tables([*waiting, batch[:end]]).combine_chunks()
                waiting = []
            waiting.append(batch[end:])
        if waiting:
            yield pa.concat_tables(waiting).combine_chunks()


def _nullable(table: pa.Table) -> pa.Table:
    """Drop the marks that DuckDB 2 puts on columns without NULL, so that schemas stay equal."""
    return pa.table(table.columns, names=table.column_names)


class RowCursor:
    """A place in batches that are sorted by their column `row`."""

    def __init__(self, batches: Iterable[pa.Table]) -> None:
        """Start at the first of `batches`, of which there must be one, even if it is empty."""
        self._batches = iter(batches)
        self._waiting = next(self._batches)

    def below(self, end: int) -> pa.Table:
        """Take the rows whose number is below `end`."""
        while not len(self._waiting) or self._waiting["row"][-1].as_py() < end - 1:
            if (batch := next(self._batches, None)) is None:
                break
            self._waiting = pa.concat_tables([self._waiting, batch])
        count = int(np.searchsorted(numbers(self._waiting["row"], np.int64), end))
        taken, self._waiting = self._waiting[:count], self._waiting[count:]
        return taken
