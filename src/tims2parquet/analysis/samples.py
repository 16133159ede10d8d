"""A sample sheet as the `samples` view, and beside the rows of a result."""

from collections.abc import Collection
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tims2parquet.core.arrays import is_number
from tims2parquet.errors import QueryError
from tims2parquet.inputs.headings import free_names
from tims2parquet.inputs.samples import SampleSheet
from tims2parquet.sql.constants import identifier, literal
from tims2parquet.sql.views import view
from tims2parquet.store.snapshots import Snapshot


class Samples:
    def __init__(self, source: Any) -> None:
        self.sheet = SampleSheet(source)
        self._last_view: tuple[object, str] | None = None

    def view(self, snapshot: Snapshot) -> str:
        """Return a view that holds its values itself, so that it can be written out."""
        names, last = (frozenset(snapshot.runs), snapshot.all_names), self._last_view
        if last is None or last[0] != names:
            self._last_view = last = names, self._statement(*names)
        return last[1]

    def _statement(self, shown: Collection[str], all_runs: Collection[str]) -> str:
        rows = sorted((run, k) for run, k in self.sheet.matched(all_runs) if run and run in shown)
        columns = {"run": f"[{', '.join(literal(run) for run, _ in rows)}]::VARCHAR[]"}
        for name, column in self.sheet.columns.items():
            texts = column.cast(pa.string()).to_pylist()
            is_null = column.is_null(nan_is_null=True).to_pylist()
            values = ("NULL" if is_null[k] else literal(texts[k]) for _, k in rows)
            columns[name] = f"[{', '.join(values)}]::{_sql_type(column.type)}[]"
        selected = (f"unnest({values}) AS {identifier(name)}" for name, values in columns.items())
        return view("samples", "SELECT " + ",\n       ".join(selected))


def _sql_type(kind: pa.DataType) -> str:
    if pa.types.is_timestamp(kind):
        return "TIMESTAMPTZ" if kind.tz else "TIMESTAMP"
    tests = {"BOOLEAN": pa.types.is_boolean, "BIGINT": pa.types.is_integer, "DOUBLE": is_number}
    tests |= {"DATE": pa.types.is_date, "TIME": pa.types.is_time}
    return next((name for name, fits in tests.items() if fits(kind)), "VARCHAR")


def annotated(rows: pa.RecordBatchReader, samples: pa.Table) -> pa.RecordBatchReader:
    """Return `rows` in their order, each followed by the annotations of its run."""
    runs = samples["run"].combine_chunks()
    if len(runs.unique()) < len(runs):
        raise QueryError(
            "The sample sheet has several rows for one run, so its values cannot follow that "
            "run's rows. Keep one row for each run, or join the samples table in SQL."
        )
    notes = samples.drop_columns("run")
    names = free_names(notes.column_names, rows.schema.names, "sample_")
    columns = pa.schema([*rows.schema, *zip(names, notes.schema.types, strict=True)])

    def extended(batch: pa.RecordBatch) -> list[pa.RecordBatch]:
        own = notes.take(pc.index_in(batch["run"], value_set=runs))
        return pa.table([*batch.columns, *own.columns], schema=columns).to_batches()

    return pa.RecordBatchReader.from_batches(columns, chain.from_iterable(map(extended, rows)))
