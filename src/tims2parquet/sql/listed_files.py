"""SQL by which any DuckDB tells the files that a run lists from all others in its folders.

The package does this in Python before each query. Printed definitions must do it themselves,
since files can come and go long after they were printed.
"""

from collections.abc import Callable

from tims2parquet.core import schema
from tims2parquet.sql.constants import literal
from tims2parquet.store import layout

#: Gives a table's glob patterns, as a list in SQL.
Patterns = Callable[[str], str]

_SLASH = r"[/\\]"
_ENDING = literal(f"{layout.FILE_ENDING}$")


def condition(table: str, patterns: Patterns) -> str:
    """Return the condition on a scan's `filename` that leaves only the files of finished runs."""
    if table == "runs":
        listed = _present_rows(patterns)
    elif table in schema.POINT_TABLES:
        listed = _listed_blocks(table, patterns)
    else:
        listed = f"SELECT filename FROM ({_present_files(table, patterns)})"
    # DuckDB does not even open a file that fails the test of its name. Without `concat`, it would
    # also compare each file with the whole list while it scans, which is slow for many runs.
    return f"{_has_own_name(table, 'filename')} AND concat(filename, '') IN (\n{listed})"


def run_in(path: str) -> str:
    """Return the expression for the run that a path belongs to."""
    return rf"url_decode(regexp_extract({path}, '.*{_SLASH}run=([^/\\]*)', 1))"


def block_in(path: str) -> str:
    """Return the expression for the name that a block's path has in `frames` and `files`."""
    name = f"regexp_replace(parse_path({path})[-1], {_ENDING}, '.parquet')"
    return f"parse_path({path})[-2] || '/' || {name}"


def _has_own_name(table: str, path: str) -> str:
    file = layout.file_stems(table).replace("/", _SLASH) + layout.FILE_ENDING
    return f"regexp_matches({path}, {literal(f'{layout.RUN_FOLDER}{_SLASH}{file}$')})"


def _version_in(path: str) -> str:
    return f"coalesce(TRY_CAST(regexp_extract({path}, {_ENDING}, 1) AS BIGINT), 0)"


def _own_files(table: str, patterns: Patterns) -> str:
    return (
        f"SELECT file AS filename, {run_in('file')} AS run, {_version_in('file')} AS version\n"
        f"FROM glob({patterns(table)}) WHERE {_has_own_name(table, 'file')}"
    )


def _present_files(table: str, patterns: Patterns) -> str:
    """Select a table's files that are of the latest version with a row in `runs`."""
    versions = (
        f"SELECT run, max(version) AS version FROM ({_own_files('runs', patterns)}) GROUP BY run"
    )
    return f"FROM ({_own_files(table, patterns)})\nSEMI JOIN ({versions}) USING (run, version)"


def _listed_blocks(table: str, patterns: Patterns) -> str:
    """Select the files of a table of points that the present `files` table of their run names."""
    options = "filename = true, hive_partitioning = false"
    listed = (
        f"SELECT run, version, file FROM read_parquet({patterns('files')}, {options}) listing\n"
        f"JOIN ({_present_files('files', patterns)}) present\n"
        "ON concat(listing.filename, '') = present.filename\n"
        f"WHERE table_name = '{table}' AND {_has_own_name('files', 'listing.filename')}"
    )
    blocks = f"SELECT *, {block_in('filename')} AS file FROM ({_own_files(table, patterns)})"
    return f"SELECT filename FROM ({blocks})\nSEMI JOIN ({listed}) USING (run, version, file)"


def _present_rows(patterns: Patterns) -> str:
    """Select one file of `runs` for each run. A mirror that deletes nothing keeps older ones.

    DuckDB cannot compute the checksum that tells them apart, so their dates decide.
    """
    return (
        f"SELECT arg_max(filename, ({_version_in('filename')}, last_modified))\n"
        f"FROM read_blob({patterns('runs')}) WHERE {_has_own_name('runs', 'filename')}\n"
        f"GROUP BY {run_in('filename')}"
    )
