"""What the tests of unattended conversion share."""

import runpy
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from tims2parquet.simulate import simulate_bruker

FAULT_INJECTION = Path(__file__).resolve().parents[2] / "scripts" / "fault_injection.py"
COMMAND = [sys.executable, "-m", "tims2parquet"]

_script = runpy.run_path(str(FAULT_INJECTION))
contents = _script["contents"]
require_whole = _script["require_whole"]
require_finished = _script["require_finished"]


def small_run(path, mode="dda", **options):
    return simulate_bruker(
        path, mode, **{"peaks": 2_000, "frames": 12, "scans": 100} | options
    ).path


def edit_database(run, script):
    with closing(sqlite3.connect(next(run.glob("analysis.t?f")))) as connection:
        connection.executescript(script)


def statuses(outcomes):
    return {outcome.run: outcome.status for outcome in outcomes}


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
