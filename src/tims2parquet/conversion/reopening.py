"""The runs that a cluster's worker has open. Opening one for each task would be too slow."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock, Timer
from typing import TYPE_CHECKING

from tims2parquet.conversion.identity import source_stamp
from tims2parquet.core.options import ReadOptions
from tims2parquet.errors import RunError
from tims2parquet.readers.opening import open_with

if TYPE_CHECKING:
    from tims2parquet.readers.run import Run

_KEPT_IDLE = 4
# After this long without a task, runs are closed even if their conversion was killed.
_IDLE_SECONDS = 30

_Version = tuple[Path, ReadOptions, str]
#: The one that was used last comes last.
_open: dict[_Version, "Run"] = {}
_users = Counter[_Version]()
_timers: list[Timer] = []
_lock = Lock()


@contextmanager
def reopened(path: Path, options: ReadOptions, stamp: str) -> Iterator["Run"]:
    version = path, options, stamp
    with _lock:
        _open[version] = run = _open.pop(version) if version in _open else _opened(*version)
        _users[version] += 1
    try:
        yield run
    finally:
        with _lock:
            _users[version] -= 1
            while _timers:
                _timers.pop().cancel()
            _timers.append(timer := Timer(_IDLE_SECONDS, close_idle))
            timer.daemon = True
            timer.start()
        close_idle(_KEPT_IDLE)


def close_idle(kept: int = 0) -> None:
    """Close the runs that no task is reading, except for the `kept` latest."""
    with _lock:
        for version in [version for version in reversed(_open) if not _users[version]][kept:]:
            del _users[version]
            _open.pop(version).close()


def _opened(path: Path, options: ReadOptions, stamp: str) -> "Run":
    run = open_with(path, options)
    if source_stamp(path) != stamp:
        run.close()
        raise RunError(
            f"{path} changed during its conversion. Convert it again when its acquisition or "
            "copy has ended."
        )
    return run
