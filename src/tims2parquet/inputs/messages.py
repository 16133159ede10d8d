"""The warning about a user's file, and the parts that such messages share."""

import warnings
from collections.abc import Sequence

_MOST_LISTED, _MOST_CHARACTERS = 10, 80


class SheetWarning(UserWarning):
    """Part of a sample sheet, a target list or a search result that was not used."""


def warn(message: str) -> None:
    warnings.warn(message, SheetWarning, stacklevel=2)


def some_of(names: Sequence[str]) -> str:
    """Join the first few names, and count the others."""
    listed, more = ", ".join(names[:_MOST_LISTED]), len(names) - _MOST_LISTED
    return f"{listed} and {more:,} more" if more > 0 else listed


def quoted(cell: str) -> str:
    """Quote a cell for a message, and shorten a long one."""
    return repr(cell if len(cell) <= _MOST_CHARACTERS else cell[:_MOST_CHARACTERS] + "...")
