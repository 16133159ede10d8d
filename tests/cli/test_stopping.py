"""Ctrl-C and SIGTERM end a command at once, and leave nothing behind."""

import os
import signal
import subprocess
import time

import pytest
from support.converting import COMMAND

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")

ENDLESS = {
    "spilling": "SET memory_limit = '200MB'; FROM range(10000000000) ORDER BY hash(range)",
    "streaming": "FROM range(100000000000)",
}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("kind", ENDLESS)
def test_a_signal_ends_a_query(dataset, tmp_path, number, kind):
    work = tmp_path / "work"
    work.mkdir()
    command = [*COMMAND, "sql", dataset, ENDLESS[kind], "-o", work / "rows.csv"]
    started = "*/*/duckdb_temp*" if kind == "spilling" else ".*.csv"
    with subprocess.Popen(
        command,
        env=os.environ | {"TMPDIR": str(work)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            while process.poll() is None and not any(work.glob(started)):
                time.sleep(0.01)
            process.send_signal(number)
            said = process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert (process.returncode, said) == (128 + number, b"")
    assert not list(work.iterdir())
