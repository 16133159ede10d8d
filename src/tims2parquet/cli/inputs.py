"""Keeping the file of `-o` apart from the files that the same command reads."""

from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from pathlib import Path
from typing import Any


def sparing_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Make a command refuse an `output` that one of its other arguments names too."""

    @wraps(command)
    def checked(**given: Any) -> None:
        if output := given.get("output"):
            from tims2parquet.export.saving import require_no_input

            require_no_input(output, _inputs(given))
        command(**given)

    return checked


def _inputs(given: Mapping[str, Any]) -> Iterator[object]:
    from tims2parquet.export.saving import files_named_in

    for name, value in given.items():
        values = value if isinstance(value, list) else [value]
        yield from (each for each in values if isinstance(each, Path) and name != "output")
    if query := given.get("query"):
        yield query
        yield from files_named_in(query)
    # On Linux and macOS this names the file that the shell's `<` opened.
    yield "/dev/stdin"
