"""The SQL that presents a dataset's files as views."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath

import pyarrow as pa
import pyarrow.parquet as pq

from tims2parquet.core import schema
from tims2parquet.core.leftovers import scratch_folder
from tims2parquet.core.mobility import CURVE_COLUMN, FACTOR_COLUMN
from tims2parquet.core.times import ISO_TIME
from tims2parquet.errors import DatasetError
from tims2parquet.sql import listed_files
from tims2parquet.sql.constants import identifier, literal
from tims2parquet.store import format_1, layout
from tims2parquet.store.base import Store
from tims2parquet.store.snapshots import Snapshot

_POINTS = "FROM _peak_rows WHERE _is_named(run, names_)"

# The grouping tells DuckDB that each join finds one row at most, so that it can leave both out
# of a query that does not use `mobility`. The stored NULL keeps a filter on `mobility` from making
# them inner joins, which DuckDB would reorder into a product of all frames and scans.
_COMPACT_POINTS = f"""
SELECT p.* REPLACE (coalesce(m.mobility * f.factor, p.mobility) AS mobility)
FROM ({_POINTS}) p
LEFT JOIN (
    SELECT run, frame, any_value({CURVE_COLUMN}) AS calibration,
           any_value({FACTOR_COLUMN}) AS factor
    FROM frames WHERE needs_mobility_ AND _is_named(run, names_) GROUP BY run, frame
) f ON f.run = p.run AND f.frame = p.frame
LEFT JOIN (
    SELECT run, {CURVE_COLUMN}, scan, any_value(mobility) AS mobility
    FROM mobilities WHERE needs_mobility_ AND _is_named(run, names_)
    GROUP BY run, {CURVE_COLUMN}, scan
) m ON m.run = p.run AND m.{CURVE_COLUMN} = f.calibration AND m.scan = p.scan
"""

# Plain comparisons keep the join on scan ranges a hash join.
_ANNOTATED_PEAKS = """
SELECT p.*, f.rt, f.polarity, f.scan_type,
       s.spectrum, s.native_id, s.precursor_mz, s.precursor_charge, s.isolation_mz
FROM peaks p
JOIN frames f ON f.run = p.run AND f.frame = p.frame
LEFT JOIN (
    SELECT run, selections.frame, spectrum, native_id, precursor_mz, precursor_charge,
           spectra.isolation_mz, coalesce(scan_begin, 0) AS scan_begin,
           coalesce(scan_end, 2147483647) AS scan_end
    FROM selections JOIN spectra USING (run, spectrum)
) s ON s.run = p.run AND s.frame = p.frame
    AND coalesce(p.scan, 0) >= s.scan_begin AND coalesce(p.scan, 0) < s.scan_end
"""

# DuckDB would guess a table's size from its first file, and might then build a join's hash table
# from the peaks. Only the order of magnitude matters.
_ASSUMED_POINTS = 10**11

# A frame's own value overrides its group's.
_FRAME_PROPERTIES = """
SELECT run, frame, name, value, text, bytes FROM properties WHERE frame IS NOT NULL
UNION ALL
SELECT g.run, f.frame, g.name, g.value, g.text, g.bytes
FROM properties g
JOIN frames f ON f.run = g.run AND f.property_group = g.property_group
ANTI JOIN properties own ON own.run = g.run AND own.frame = f.frame AND own.name = g.name
"""


def view(name: str, query: str) -> str:
    return f"CREATE OR REPLACE VIEW {name} AS {query.strip()}"


def derived_views(snapshot: Snapshot) -> dict[str, str]:
    """The views that are queries on other views, and the macro through which all read peaks."""
    queries = {
        "stored_peaks": "SELECT * EXCLUDE (filename) FROM _peak_rows",
        "peaks": "SELECT * EXCLUDE (filename) FROM _points(NULL::VARCHAR[], true)",
        "annotated_peaks": _ANNOTATED_PEAKS,
        "frame_properties": _FRAME_PROPERTIES,
    }
    points = "CREATE OR REPLACE MACRO _points(names_, needs_mobility_) AS TABLE "
    points += _COMPACT_POINTS.strip() if snapshot.compact else _POINTS
    # A run's name also stands for it without `.d`, unless that is the name of another run.
    names = snapshot.all_names
    exact = ", ".join(literal(name) for name in sorted(names) if name[:-2] in names)
    unit_runs = [name for name, run in snapshot.runs.items() if run.manifest.has_unit_resolution]
    macros = {
        "_points": points,
        "_exact_names": f"CREATE OR REPLACE MACRO _exact_names() AS [{exact}]::VARCHAR[]",
        "_has_unit_runs": f"CREATE OR REPLACE MACRO _has_unit_runs() AS {bool(unit_runs)}",
        "_is_unit_run": "CREATE OR REPLACE MACRO _is_unit_run(run_, names_) AS "
        + (f"list_contains({_list(unit_runs)}, run_)" if unit_runs else "false"),
    }
    return macros | {name: view(name, query) for name, query in queries.items()}


#: The table behind each view that reads or lists files.
STORED = {table: table for table in schema.TABLES if table != "peaks"}
STORED |= {"_peak_rows": "peaks", "_peak_files": "peaks"}


def listed_view(name: str, snapshot: Snapshot) -> str:
    """The view of one table, over exactly the files that the runs list."""
    table = STORED[name]
    old, present = snapshot.by_format() if table == "runs" else (None, snapshot)
    files = [_placeholder(snapshot, table), *present.paths(table, tolerates_cut=True)]
    query = _query(name, map(_unglobbed, files))
    if old and old.runs:
        query += "\nUNION ALL BY NAME " + _format_1_runs(
            _scan(name, map(_unglobbed, old.paths(table)))
        )
    if name in ("_peak_rows", "centroids") and snapshot.runs:
        # A relation can be run long after it was made. A new version of a run may have more blocks
        # than this list, and has another file in `runs`. DuckDB looks for the files of this branch
        # each time, and then drops the branch.
        marks = map(_unglobbed, [_placeholder(snapshot, "runs"), *snapshot.paths("runs")])
        options = "hive_partitioning = true, hive_types = {run: 'VARCHAR'}"
        scan = f"read_parquet({_list(marks)}, {options})"
        query += f"\nUNION ALL BY NAME SELECT run FROM {scan} WHERE false"
    return view(name, query)


def matching_view(name: str, snapshot: Snapshot, runs: Sequence[str | None]) -> str:
    """Define the view of one table over some runs as they are whenever it is queried.

    None stands for every run. Of the files in the folders, only those that a run lists are read.
    """
    snapshot.paths(table := STORED[name])
    root = _unglobbed(snapshot.store.locate("/")[:-1])

    def patterns_of(any_table: str) -> list[str]:
        return [root + layout.pattern(any_table, run) for run in runs]

    patterns = patterns_of(table)
    if name == "_peak_files":
        return view(name, _query(name, patterns))
    condition = listed_files.condition(table, lambda each: _list(patterns_of(each)))
    if table != "runs" or not snapshot.by_format()[0].runs:
        columns = _columns(table) + (", filename" if name == "_peak_rows" else "")
        scan = _scan(name, patterns, "filename = true")
        return view(name, f"SELECT {columns}\nFROM {scan}\nWHERE {condition}")
    # These statements may be kept until after the dataset is migrated, so they take both versions.
    scan = _scan(name, patterns, "union_by_name = true", "filename = true")
    return view(
        name,
        f"SELECT {_columns(table)} FROM (\n{_format_1_runs(scan)} "
        f"WHERE format_version = 1 AND {condition}\n"
        "UNION ALL BY NAME SELECT * REPLACE (TRY_CAST(acquired_at AS TIMESTAMP) AS acquired_at)\n"
        f"FROM {scan} WHERE format_version > 1 AND {condition})",
    )


def _format_1_runs(scan: str) -> str:
    """What `format_1.upgraded_row` does, for DuckDB."""
    local, sign, hours, minutes = (
        f"regexp_extract(acquired_at::VARCHAR, {literal(ISO_TIME)}, {group})"
        for group in range(1, 5)
    )
    offset = f"TRY_CAST({sign} || {hours} AS INT) * 60 + TRY_CAST({sign} || {minutes} AS INT)"
    vendors = (
        f"WHEN {literal(k)} THEN {literal(v)}" for k, v in format_1.ANALYSER_OF_VENDOR.items()
    )
    stated = f"regexp_extract(details, {literal(format_1.ANALYSER_IN_DETAILS)}, 1)"
    columns = {name: identifier(name) for name in ["run", *format_1.COLUMNS]} | {
        "acquired_at": f"TRY_CAST({local} AS TIMESTAMP) - to_minutes(coalesce({offset}, 0))",
        "acquired_at_text": "acquired_at::VARCHAR",
        "analyser": f"coalesce(nullif({stated}, ''), CASE vendor {' '.join(vendors)} END)",
        "calibration": literal(schema.AS_ACQUIRED),
        "acquisition_calibration": "false",
        "source_checksum": "NULL::VARCHAR",
    }
    selected = ", ".join(f"{value} AS {identifier(name)}" for name, value in columns.items())
    return f"SELECT {selected}\nFROM {scan}"


def _query(name: str, patterns: Iterable[str]) -> str:
    if name == "_peak_files":
        # Each block's path as DuckDB spells it on this system, by its name in `frames`.
        return (
            f"SELECT file AS filename,\n       {listed_files.run_in('file')} AS run,\n"
            f"       {listed_files.block_in('file')} AS peak_file\n"
            f"FROM glob({_list(patterns)})"
        )
    if name == "_peak_rows":
        return (
            f"SELECT {_columns('peaks')}, filename\nFROM {_scan(name, patterns, 'filename = true')}"
        )
    return f"SELECT {_columns(STORED[name])}\nFROM {_scan(name, patterns)}"


def _columns(table: str) -> str:
    names = [*schema.partition_keys(table).names, *schema.TABLES[table].names]
    return ", ".join(map(identifier, names))


def _scan(name: str, patterns: Iterable[str], *more_options: str) -> str:
    table = STORED[name]
    types = ", ".join(
        f"{key.name}: {literal(str(key.type))}" for key in schema.partition_keys(table)
    )
    options = ["hive_partitioning = true", f"hive_types = {{{types}}}", *more_options]
    if table in schema.POINT_TABLES:
        options.append(f"explicit_cardinality = {_ASSUMED_POINTS}")
    return f"read_parquet({_list(patterns)}, {', '.join(options)})"


def _list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]"


_placeholders: dict[Path, str] = {}


def _placeholder(snapshot: Snapshot, table: str) -> str:
    """A temporary file of a table, without rows.

    DuckDB takes a table's columns from the first file in its list. With this one there, a query
    opens no file of a run that it filters out, and a dataset without runs has its views too.
    """
    # All files of a scan must lie in the same `name=value` folders, even above the dataset.
    above = (part for part in PurePath(snapshot.store.locate()).parts if "=" in part)
    path = scratch_folder().joinpath(*above, layout.placeholder(table))
    _placeholders[path] = table
    restore_placeholders()
    return path.as_posix()


def restore_placeholders() -> None:
    """Write those that are new, or that the system has purged."""
    for path, table in _placeholders.copy().items():
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            # Another thread may be reading it already.
            unfinished = path.with_name(os.urandom(8).hex())
            with pa.OSFile(str(unfinished), "wb") as sink:
                pq.ParquetWriter(sink, schema.TABLES[table]).close()
            unfinished.replace(path)


def require_plain_path(store: Store) -> None:
    """DuckDB reads any `name=value` folder on the way to a file as the value of that column."""
    root = PurePath(store.locate())
    columns = {name for table in schema.TABLES.values() for name in table.names} | {"run"}
    if "\\" in root.as_posix():
        raise DatasetError(
            f"{root} has a backslash, which DuckDB takes for a separator. Rename it."
        )
    for part in root.parts:
        key, is_partition, _ = part.partition("=")
        if is_partition and key.lower() in columns:
            raise DatasetError(
                f"{root} lies in a folder named {part}, which would replace the values of the "
                f"column {key}. Rename that folder."
            )


def _unglobbed(path: str) -> str:
    return re.sub(r"[*?\[]", r"[\g<0>]", path)
