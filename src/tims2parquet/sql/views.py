"""The SQL that presents a dataset's files as views."""

import re
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tims2parquet.core import schema
from tims2parquet.errors import DatasetError
from tims2parquet.store.layout import partition, table_file_name

_POINTS = "FROM _peak_rows WHERE _is_named(run, names_)"

# The grouping tells DuckDB that each join finds one row at most, so that it can leave both out
# of a query that does not use `mobility`. The stored NULL keeps a filter on `mobility` from making
# them inner joins, which DuckDB would reorder into a product of all frames and scans.
_COMPACT_POINTS = f"""
SELECT p.* REPLACE (coalesce(m.mobility * f.factor, p.mobility) AS mobility)
FROM ({_POINTS}) p
LEFT JOIN (
    SELECT run, frame, any_value(mobility_calibration) AS calibration,
           any_value(mobility_factor) AS factor
    FROM frames WHERE needs_mobility_ AND _is_named(run, names_) GROUP BY run, frame
) f ON f.run = p.run AND f.frame = p.frame
LEFT JOIN (
    SELECT run, mobility_calibration, scan, any_value(mobility) AS mobility
    FROM mobilities WHERE needs_mobility_ AND _is_named(run, names_)
    GROUP BY run, mobility_calibration, scan
) m ON m.run = p.run AND m.mobility_calibration = f.calibration AND m.scan = p.scan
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


def literal(text: str) -> str:
    """`text` as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def view(name: str, query: str) -> str:
    return f"CREATE OR REPLACE VIEW {name} AS {query.strip()}"


def derived_views(compact: bool) -> dict[str, str]:
    """The views that are queries on other views, and the macro through which all read peaks."""
    queries = {
        "stored_peaks": "SELECT * EXCLUDE (filename) FROM _peak_rows",
        "peaks": "SELECT * EXCLUDE (filename) FROM _points(NULL::VARCHAR[], true)",
        "annotated_peaks": _ANNOTATED_PEAKS,
        "frame_properties": _FRAME_PROPERTIES,
    }
    points = "CREATE OR REPLACE MACRO _points(names_, needs_mobility_) AS TABLE "
    points += _COMPACT_POINTS.strip() if compact else _POINTS
    return {"_points": points} | {name: view(name, query) for name, query in queries.items()}


#: The table behind each view that reads or lists files.
STORED = {table: table for table in schema.TABLES if table != "peaks"}
STORED |= {"_peak_rows": "peaks", "_peak_files": "peaks"}


def partition_keys(table: str) -> pa.Schema:
    levels = [("ms_level", pa.int32())] if table in schema.POINT_TABLES else []
    return pa.schema([("run", pa.string()), *levels])


def stored_view(name: str, patterns: Iterable[str]) -> str:
    """The view of one table, over the files that match some patterns."""
    table, files = STORED[name], ", ".join(map(literal, patterns))
    if name == "_peak_files":
        return view(name, _peak_files(files))
    keys = partition_keys(table)
    columns = [identifier(column) for column in [*keys.names, *schema.TABLES[table].names]]
    types = ", ".join(f"{key.name}: {literal(str(key.type))}" for key in keys)
    options = ["hive_partitioning = true", f"hive_types = {{{types}}}"]
    if table in schema.POINT_TABLES:
        options.append(f"explicit_cardinality = {_ASSUMED_POINTS}")
    if name == "_peak_rows":
        columns.append("filename")
        options.append("filename = true")
    return view(
        name, f"SELECT {', '.join(columns)}\nFROM read_parquet([{files}], {', '.join(options)})"
    )


def _peak_files(files: str) -> str:
    """Each block's path as DuckDB spells it on this system, by its name in `frames`."""
    return f"""
SELECT file AS filename, url_decode(parse_path(file)[-3][5:]) AS run,
       parse_path(file)[-2] || '/' || parse_path(file)[-1] AS peak_file
FROM glob([{files}])
"""


def file_pattern(root: Path, table: str, run: str | None) -> str:
    """What matches one run's files of a table, or every run's."""
    folder = "run=*" if run is None else partition(run)
    levels = "ms_level=*/" if table in schema.POINT_TABLES else ""
    # Copies made on a Mac leave a hidden `._` file beside each real one.
    return f"{_unglobbed(root)}/{table}/{folder}/{levels}[!.]*.parquet"


def empty_file(scratch: Path, root: Path, table: str) -> str:
    """The pattern of a file without rows, written for the purpose.

    DuckDB takes a table's columns from the first file in its list. With this one there, a query
    opens no file of a run that it filters out, and a dataset without runs has its views too.
    """
    # All files of a scan must lie in the same `name=value` folders, even above the dataset.
    folder = (
        scratch.joinpath(*(part for part in root.parts if "=" in part)) / table / partition("-")
    )
    folder = folder / "ms_level=0" if table in schema.POINT_TABLES else folder
    if not folder.exists():
        folder.mkdir(parents=True)
        with pa.OSFile(str(folder / table_file_name()), "wb") as sink:
            pq.ParquetWriter(sink, schema.TABLES[table]).close()
    return _unglobbed(folder / table_file_name())


def require_plain_path(root: Path) -> None:
    """DuckDB reads any `name=value` folder on the way to a file as the value of that column."""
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


def _unglobbed(path: Path) -> str:
    return re.sub(r"[*?\[]", r"[\g<0>]", path.as_posix())
