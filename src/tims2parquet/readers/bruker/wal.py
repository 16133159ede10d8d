"""Choosing between a database and the same database with its write-ahead log applied.

An unfinished run keeps its newest rows in the log. A finished run can have an old log beside it,
which would cut it short.
"""

import shutil
import sqlite3
import struct
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tims2parquet.core.leftovers import scratch_folder
from tims2parquet.errors import Finding, RunError
from tims2parquet.readers.bruker.database import Database

_LOG_HEADER_BYTES = 32
_PAGE_HEADER_BYTES = 24


class View(NamedTuple):
    database: Database
    commits_applied: int
    findings: list[Finding]


def open_database(path: Path, log: Path | None, resources: ExitStack) -> View:
    """The view whose frames reach further into the binary file."""
    if log is None or not log.stat().st_size:
        return View(Database(path), 0, [])
    copy, commits = replayed_copy(path, log, resources)
    plain_reach, plain_closed = _reach(path)
    replayed_reach, _ = _reach(copy)
    is_newer = replayed_reach > plain_reach or (replayed_reach == plain_reach and not plain_closed)
    if commits and is_newer:
        message = f"{log.name} holds the run's newest rows; its {commits:,} commits were applied"
        return View(Database(copy, path), commits, [Finding("wal_applied", "warning", message)])
    message = f"{log.name} holds no frames beyond those in {path.name}, and was ignored"
    return View(Database(path), 0, [Finding("wal_stale", "warning", message)])


def replayed_copy(path: Path, log: Path, resources: ExitStack) -> tuple[Path, int]:
    """A temporary copy of a database with its log applied, and the number of commits in that."""
    copy = Path(resources.enter_context(TemporaryDirectory(dir=scratch_folder()))) / "replayed"
    try:
        return copy, _replay(path, log, copy)
    except OSError as error:
        raise RunError(
            f"{log} cannot be applied to a temporary copy of the database: {error}. Check the "
            f"run's drive and the free space in {copy.parents[2]}, or set TMPDIR to another folder."
        ) from None


def _replay(path: Path, log: Path, copy: Path) -> int:
    """Apply the log to a copy of the database, and count its commits."""
    shutil.copyfile(path, copy)
    shutil.copyfile(log, f"{copy}-wal")
    try:
        with closing(sqlite3.connect(copy)) as connection:
            _, valid_pages, _ = connection.execute("PRAGMA wal_checkpoint").fetchone()
            (page_bytes,) = connection.execute("PRAGMA page_size").fetchone()
    except sqlite3.Error as error:
        # A full disk must not pass for a useless log, which would drop the newest frames.
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            raise OSError(str(error)) from None
        return 0
    commits = 0
    with log.open("rb") as stream:
        for page in range(valid_pages):
            stream.seek(_LOG_HEADER_BYTES + page * (_PAGE_HEADER_BYTES + page_bytes))
            _, size_after_commit = struct.unpack(">II", stream.read(8))
            commits += size_after_commit > 0
    return commits


def _reach(path: Path) -> tuple[tuple[float, int], bool]:
    """The last blob's offset and the frame count, and whether the run says it is finished."""
    try:
        database = Database(path)
        offsets = database.numbers("Frames", ["TimsId"])["TimsId"]
        closed = database.settings().get("ClosedProperly") == "1"
    except RunError:
        return (-1, -1), False
    return (offsets[offsets >= 0].max(initial=-1), len(offsets)), closed
