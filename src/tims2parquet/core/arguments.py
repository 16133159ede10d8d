"""Checks of what users pass to public functions. Each gives the value in its plain Python type."""

import math
import os
import sys
from collections.abc import Iterable, Mapping, Set
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from tims2parquet.errors import UsageError

#: The lower and upper bound, both included. None leaves a side open.
Range = tuple[float | None, float | None]
#: One run's name, several, or None for all.
Runs = str | Iterable[str] | None
AnyPath = str | os.PathLike[str]


def refusal(name: str, value: object, remedy: str) -> UsageError:
    return UsageError(f"{name} is {repr(value)[:80]}. {remedy}.")


def flag(name: str, value: Any) -> bool:
    # numpy's flags are no `bool`. Importing numpy only to ask would slow down `--help`.
    if not isinstance(value, getattr(sys.modules.get("numpy"), "bool_", bool) | bool):
        raise refusal(name, value, "Give True or False")
    return bool(value)


def whole(name: str, value: Any, least: int = 1, most: int = 2**31 - 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise refusal(name, value, "Give a whole number")
    if not least <= int(value) <= most:
        raise refusal(
            name, value, f"Use {least} or more" if value < least else f"Use {most} or less"
        )
    return int(value)


def size(name: str, value: Any) -> float:
    """A finite number above 0, such as an m/z or a tolerance."""
    if not (_is_number(value) and 0 < value < math.inf):
        raise refusal(name, value, "Give a number above 0")
    return float(value)


def level(value: Any) -> int | None:
    """An MS level, if one is given."""
    if value is not None and not (_is_number(value) and value in (1, 2)):
        raise refusal("ms_level", value, "Use 1 or 2")
    return None if value is None else int(value)


def bounds(name: str, value: Any) -> Range | None:
    """A range, from any sequence of two numbers, numpy arrays included."""
    if value is None:
        return None
    is_sequence = is_collection(value) and not isinstance(value, Set)
    sides = list(value) if is_sequence else []
    if len(sides) == 2 and all(side is None or _is_number(side) for side in sides):
        lower, upper = (None if side is None else float(side) for side in sides)
        if lower is None or upper is None or lower <= upper:
            return lower, upper
    raise refusal(name, value, "That is not a range. Give two bounds, as (lower, upper)")


def closed(given: Range | None) -> tuple[float, float]:
    """A range with infinity for its open ends."""
    lower, upper = given or (None, None)
    return -math.inf if lower is None else lower, math.inf if upper is None else upper


def text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise refusal(name, value, "Give text")
    if not is_unicode(value):
        raise refusal(name, value, "It is not valid UTF-8. Type it again")
    return str(value)


def path(name: str, value: Any) -> Path:
    spelled = os.fspath(value) if isinstance(value, str | os.PathLike) else None
    if not isinstance(spelled, str) or "\0" in spelled:
        raise refusal(name, value, "Give a path, as text or a pathlib.Path")
    return Path(spelled)


def paths(name: str, value: Any) -> list[Path]:
    """One path or several."""
    return [path(name, each) for each in (value if is_collection(value) else [value])]


def is_collection(value: Any) -> bool:
    """Whether `value` is several values. Text and numpy's arrays of no dimension are one."""
    is_single = isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", 1) == 0
    return isinstance(value, Iterable) and not is_single


def is_unicode(value: str) -> bool:
    """False for a name from the system that had bytes which are not UTF-8."""
    return not any("\ud800" <= character <= "\udfff" for character in value)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)
