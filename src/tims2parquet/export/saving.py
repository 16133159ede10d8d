"""Writing a result to a file that the user names."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from glob import iglob
from pathlib import Path

from tims2parquet.core.leftovers import removed_on_stop
from tims2parquet.core.urls import refuse_url
from tims2parquet.errors import UsageError
from tims2parquet.readers.discovery import absolute, enclosing_raw_data, real
from tims2parquet.store.disk import copy_access, rename
from tims2parquet.store.local_places import enclosing_dataset_folder

# DuckDB takes a file's name in either kind of quotes, or in none.
_NAME_IN_QUERY = re.compile(r"'((?:[^']|'')*)'|\"([^\"]*)\"|(\w+(?:\.\w+)+)")


@contextmanager
def replacing(path: Path, companion: Path | None = None) -> Iterator[Path]:
    """Give the place to write to. The file takes the place of `path` only if it is finished.

    It gets the permissions of the file that it replaces, or else those of its `companion`.
    """
    refuse_url(path, "A file to write", "Write a local file, and upload it")
    if path.exists() and not (path.is_file() or path.is_dir()):
        # A pipe or a device has nothing to lose, and must stay what it is.
        yield path
        return
    target = path.resolve()
    _require_safe(path, target)
    model = companion if companion and companion.is_file() and not target.exists() else target
    unfinished = target.with_name(f".{os.urandom(4).hex()}{path.suffix}")
    try:
        with removed_on_stop(unfinished.unlink):
            if model.exists():
                # The old file may be private, so the new one is too while it is being written.
                unfinished.touch(0o600, exist_ok=False)
            yield unfinished
            with suppress(FileNotFoundError):
                copy_access(model, unfinished)
            rename(unfinished, target, replace=True)
    finally:
        unfinished.unlink(missing_ok=True)


def require_no_input(output: Path, inputs: Iterable[object]) -> None:
    """Refuse to write over an input of the same job. Inputs that are not paths do not matter."""
    # The path is resolved as `replacing` does it, which passes through folders that do not exist.
    target = real(output)

    def is_output(source: object) -> bool:
        try:
            return isinstance(source, str | os.PathLike) and target.samefile(source)
        except (OSError, ValueError):
            return False

    if target.is_file() and any(map(is_output, inputs)):
        raise UsageError(
            f"{output} is also an input, which writing the result would destroy. Give the result "
            "another name."
        )


def files_named_in(query: object) -> Iterator[str]:
    """List whatever in a query's text could name a file, with the matches of any pattern."""
    for groups in _NAME_IN_QUERY.findall(query) if isinstance(query, str) else []:
        name = os.path.expanduser("".join(groups).replace("''", "'"))  # noqa: PTH111
        if "\0" not in name:
            yield name
            yield from iglob(name, recursive=True)  # noqa: PTH207


def _require_safe(path: Path, target: Path) -> None:
    if target.is_dir():
        raise UsageError(f"{path} is a folder. Give the name of a file to write.")
    for spelling in (absolute(path), target):
        if run := enclosing_raw_data(spelling):
            where = "is raw data" if run == spelling else f"lies inside the run {run}"
            raise UsageError(
                f"{path} {where}, and nothing is ever written into a run. Choose another place."
            )
        if folder := enclosing_dataset_folder(spelling):
            raise UsageError(
                f"{path} lies inside the {folder} of a dataset, which it would spoil. "
                "Choose another place."
            )
    if not target.parent.is_dir():
        raise UsageError(
            f"{path} cannot be written: there is no folder {path.parent}. Make it first."
        )
    if target.exists() and not os.access(target, os.W_OK):
        raise UsageError(
            f"{path} is write-protected. Choose another name, or change its permissions."
        )
