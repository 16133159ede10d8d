"""The SQL that presents a dataset's files as views."""

import re
from collections.abc import Iterable
from pathlib import Path

import pyarrow.parquet as pq

from tims2parquet import schema
from tims2parquet.errors import DatasetError
from tims2parquet.layout import partition, table_file_name

# The grouping tells DuckDB that each join finds one row at most, so that it can leave both out
# of a query that does not use `mobility`.
_PEAKS_WITH_MOBILITY = """
SELECT p.* REPLACE (m.mobility * f.factor AS mobility)
FROM stored_peaks p
LEFT JOIN (
    SELECT run, frame, any_value(mobility_calibration) AS calibration,
           any_value(mobility_factor) AS factor
    FROM frames GROUP BY run, frame
) f ON f.run = p.run AND f.frame = p.frame
LEFT JOIN (
    SELECT run, mobility_calibration, scan, any_value(mobility) AS mobility
    FROM mobilities GROUP BY run, mobility_calibration, scan
) m ON m.run = p.run AND m.mobility_calibration = f.calibration AND m.scan = p.scan
"""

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
    """The views that are queries on other views."""
    queries = {
        "peaks": _PEAKS_WITH_MOBILITY if compact else "FROM stored_peaks",
        "frame_properties": _FRAME_PROPERTIES,
    }
    return {name: view(name, query) for name, query in queries.items()}


#: The table behind each view that reads files.
STORED = {"stored_peaks" if table == "peaks" else table: table for table in schema.TABLES}


def stored_view(name: str, patterns: Iterable[str]) -> str:
    """The view of one table, over the files that match some patterns."""
    table = STORED[name]
    keys = {"run": "VARCHAR"} | ({"ms_level": "INTEGER"} if table in schema.POINT_TABLES else {})
    columns = ", ".join(map(identifier, [*keys, *schema.TABLES[table].names]))
    types = ", ".join(f"{key}: {kind}" for key, kind in keys.items())
    files = ", ".join(map(literal, patterns))
    return view(
        name,
        f"SELECT {columns}\nFROM read_parquet([{files}], "
        f"hive_partitioning = true, hive_types = {{{types}}})",
    )


def file_pattern(root: Path, table: str, run: str | None) -> str:
    """What matches one run's files of a table, or every run's."""
    folder = "run=*" if run is None else partition(run)
    levels = "ms_level=*/" if table in schema.POINT_TABLES else ""
    # Copies made on a Mac leave a hidden `._` file beside each real one.
    return f"{_unglobbed(root)}/{table}/{folder}/{levels}[!.]*.parquet"


def empty_file(scratch: Path, table: str) -> str:
    """The pattern of a file without rows, written for the purpose.

    DuckDB takes a table's columns from the first file in its list. With this one there, a query
    opens no file of a run that it filters out, and a dataset without runs has its views too.
    """
    folder = scratch / table / partition("-")
    folder = folder / "ms_level=0" if table in schema.POINT_TABLES else folder
    if not folder.exists():
        folder.mkdir(parents=True)
        pq.write_table(schema.TABLES[table].empty_table(), folder / table_file_name())
    return _unglobbed(folder / table_file_name())


def require_plain_path(root: Path) -> None:
    """DuckDB reads any `name=value` folder on the way to a file as the value of that column."""
    columns = {name for table in schema.TABLES.values() for name in table.names} | {"run"}
    for part in root.parts:
        key, is_partition, _ = part.partition("=")
        if is_partition and key.lower() in columns:
            raise DatasetError(
                f"{root} lies in a folder named {part}, which would replace the values of the "
                f"column {key}. Rename that folder."
            )


def _unglobbed(path: Path) -> str:
    return re.sub(r"[*?\[]", r"[\g<0>]", path.as_posix())
