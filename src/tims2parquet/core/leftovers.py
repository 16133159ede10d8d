"""Temporary files and worker processes, which must not outlive a process that is told to stop."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

_removers: list[Callable[[], object]] = []


@cache
def _temporary_folder() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="tims2parquet-", ignore_cleanup_errors=True)


def scratch_folder() -> Path:
    """This process's folder for temporary files. It is made again if the system has purged it."""
    folder = Path(_temporary_folder().name)
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


@contextmanager
def removed_on_stop(remove: Callable[[], object]) -> Iterator[None]:
    """Have `remove_all` call `remove`, for as long as the block runs."""
    _removers.append(remove)
    try:
        yield
    finally:
        _removers.remove(remove)


def remove_all() -> None:
    """Clear up just before the process ends, while other threads may still be writing."""
    for remove in list(_removers):
        with suppress(OSError):
            remove()
    if _temporary_folder.cache_info().currsize:
        folder = _temporary_folder().name
        # Under another name, no thread can add a file while the others are deleted.
        with suppress(OSError):
            os.replace(folder, f"{folder}-ended")  # noqa: PTH105
            folder += "-ended"
        shutil.rmtree(folder, ignore_errors=True)
