"""The `qc` table, with a row for each run."""

from typing import Any
from weakref import WeakKeyDictionary

import pyarrow as pa

from tims2parquet.analysis.linking.spellings import MODIFIED_PEPTIDES, with_keys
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

# A run that the results do not name was perhaps not searched, so it gets no counts. Nor does one
# whose search cannot tell which matches are true. A match that several files have counts once. It
# is known by its spectrum, and a row without one repeats any row that lies within 0.1 s of it.
# A peptide whose label is unknown has no m/z, and is not its light form.
_IDENTIFIED = """
WITH named AS NOT MATERIALIZED (
    SELECT run, charge, is_confident, spectrum, rt, mz_error_ppm,
           coalesce(peptide_key, peptide) || if(calculated_mz IS NULL, '?', '') AS same_peptide
    FROM psms LEFT JOIN spellings USING (peptide) WHERE run IS NOT NULL
), matches AS (
    SELECT run, same_peptide, is_confident, avg(mz_error_ppm) AS error
    FROM named WHERE spectrum IS NOT NULL
    GROUP BY run, same_peptide, is_confident, charge, spectrum
    UNION ALL
    SELECT run, same_peptide, is_confident, mz_error_ppm
    FROM named SEMI JOIN (FROM named WHERE spectrum IS NULL) USING (run, same_peptide)
    WINDOW ion AS (PARTITION BY run, same_peptide, charge, is_confident)
    QUALIFY spectrum IS NULL AND (rt IS NULL OR (
        count(spectrum) OVER (ion ORDER BY rt RANGE BETWEEN 0.1 PRECEDING AND 0.1 FOLLOWING) = 0
        AND coalesce(rt - lag(rt) OVER (ion ORDER BY rt, mz_error_ppm) > 0.1, true)
    ))
)
SELECT run, count(*) FILTER (is_confident) AS psm_count,
       count(DISTINCT same_peptide) FILTER (is_confident) AS peptide_count,
       median(error) FILTER (is_confident) AS psm_error_ppm
FROM matches GROUP BY run HAVING bool_or(is_confident) OR count(is_confident) = count(*)
"""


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
        spellings = with_keys(queries.fetch(MODIFIED_PEPTIDES.format("psms")))
        with queries.explaining():
            counts = pa.table(queries.sql(_IDENTIFIED, variables={"spellings": spellings}))
        identified = {row["run"]: row for row in counts.to_pylist()}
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
