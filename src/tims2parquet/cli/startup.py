"""What only suits a process of our own: its settings, and what a shell on Windows leaves to it."""

import atexit
import errno
import gc
import glob
import os
import sys
from pathlib import Path


def start_quickly() -> None:
    # Start-up is most of a small conversion.
    # Imports make many objects and no garbage, and at exit there is no point in collecting.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # numpy's threads for linear algebra would wait busily for work that never comes.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def expanded(paths: list[Path]) -> list[Path]:
    """Paths with `*` and `?` expanded on Windows, where no name can hold them.

    Typer would expand every argument, and so spoil the `*` of a query.
    """
    if sys.platform != "win32":
        return paths
    found = []
    for path in paths:
        is_pattern = not {"*", "?"}.isdisjoint(str(path))
        matches = glob.glob(str(path).replace("[", "[[]")) if is_pattern else []  # noqa: PTH207
        found += sorted(map(Path, matches)) or [path]
    return found


def is_closed_pipe(error: OSError) -> bool:
    """Whether the reader of the output has gone. Windows reports that as an invalid argument."""
    is_invalid = error.errno == errno.EINVAL and error.filename is None
    on_windows = sys.platform == "win32" and is_invalid and not sys.stdout.isatty()
    return isinstance(error, BrokenPipeError) or on_windows
