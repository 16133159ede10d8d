"""The `qc` table, with a row for each run."""

from typing import Any
from weakref import WeakKeyDictionary

import pyarrow as pa

from tims2parquet.analysis.linking.counts import identification_counts
from tims2parquet.analysis.quality.columns import QC
from tims2parquet.analysis.quality.figures import RunFigures, run_figures
from tims2parquet.analysis.quality.outliers import add_reasons, by_method
from tims2parquet.analysis.quality.standards import add_standards, strongest_peaks
from tims2parquet.core.threads import map_in_order
from tims2parquet.sql.constants import literal
from tims2parquet.sql.queries import Queries
from tims2parquet.sql.views import view
from tims2parquet.store.runs import Manifest, StoredRun

# A manifest belongs to one version of a run, and lives as long as its dataset is open.
_measured: WeakKeyDictionary[Manifest, RunFigures] = WeakKeyDictionary()
_SQL_TYPES = {"string": "VARCHAR", "int64": "BIGINT", "double": "DOUBLE"}
_SQL_TYPES |= {"timestamp[us]": "TIMESTAMP", "list<item: string>": "VARCHAR[]"}


def figures_of(run: StoredRun) -> RunFigures:
    if run.manifest not in _measured:
        _measured[run.manifest] = run_figures(run)
    return _measured[run.manifest]


def qc(queries: Queries, quantities: pa.Table | None = None) -> pa.Table:
    """`quantities` are the rows of `quantify` for the user's standards."""
    runs = queries.snapshot.runs
    figures = dict(zip(runs, map_in_order(figures_of, runs.values()), strict=True))
    rows = [dict(each.values) for each in figures.values()]
    if "psms" in queries.definitions.tables:
        identified = {row["run"]: row for row in identification_counts(queries).to_pylist()}
        rows = [row | identified.get(row["run"], {}) for row in rows]
    peaks = None if quantities is None else strongest_peaks(quantities)
    for group in by_method(rows):
        if peaks is not None:
            add_standards(group, peaks)
        add_reasons(group, figures)
    return pa.Table.from_pylist(rows, QC)


def qc_view(queries: Queries) -> str:
    """The statement of a view that holds the table's values itself."""
    table = qc(queries)
    columns = (
        f"unnest({_spelled(table[field.name].to_pylist())}::{_SQL_TYPES[str(field.type)]}[]) "
        f"AS {field.name}"
        for field in QC
    )
    return view("qc", f"SELECT {', '.join(columns)}")


def _spelled(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_spelled, value))}]"
    return "NULL" if value is None else literal(str(value))
