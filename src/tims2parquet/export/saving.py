"""Writing a result to a file that the user names."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tims2parquet.core.leftovers import removed_on_stop
from tims2parquet.core.urls import refuse_url
from tims2parquet.errors import UsageError
from tims2parquet.readers.discovery import absolute, enclosing_run
from tims2parquet.store.disk import rename
from tims2parquet.store.local_places import enclosing_table


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Where to write. The file takes the place of `path` only if it is finished."""
    refuse_url(path, "A file to write", "Write a local file, and upload it")
    if path.exists() and not (path.is_file() or path.is_dir()):
        # A pipe or a device has nothing to lose, and must stay what it is.
        yield path
        return
    target = path.resolve()
    _require_safe(path, target)
    unfinished = target.with_name(f".{os.urandom(4).hex()}{path.suffix}")
    try:
        with removed_on_stop(unfinished.unlink):
            yield unfinished
            rename(unfinished, target, replace=True)
    finally:
        unfinished.unlink(missing_ok=True)


def _require_safe(path: Path, target: Path) -> None:
    if target.is_dir():
        raise UsageError(f"{path} is a folder. Give the name of a file to write.")
    if not target.parent.is_dir():
        raise UsageError(
            f"{path} cannot be written: there is no folder {path.parent}. Make it first."
        )
    for spelling in (absolute(path), target):
        if run := enclosing_run(spelling):
            raise UsageError(
                f"{path} lies inside the run {run}, and nothing is ever written into a run. "
                "Choose another place."
            )
        if table := enclosing_table(spelling):
            raise UsageError(
                f"{path} lies inside the {table} table of a dataset, which it would spoil. "
                "Choose another place."
            )
