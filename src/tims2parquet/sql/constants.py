"""Python values as SQL."""

import math
from collections.abc import Iterable
from numbers import Real

from tims2parquet.errors import UsageError


def literal(text: str) -> str:
    """`text` as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def call(macro: str, *positional: object, **named: object) -> str:
    """The query for a table macro's rows. Named arguments that are None keep their defaults."""
    arguments = [constant(value) for value in positional]
    arguments += [
        f"{key} := {constant(value)}" for key, value in named.items() if value is not None
    ]
    return f"FROM {macro}({', '.join(arguments)})"


def constant(value: object) -> str:
    """A Python value in SQL. A placeholder would not always reach the scan as a constant."""
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, str):
        return literal(value)
    if isinstance(value, Real):
        if math.isnan(value):
            raise UsageError("An argument is NaN. Give a number, or None for an open bound.")
        return f"'{float(value)!r}'::DOUBLE"
    if isinstance(value, Iterable):
        return f"[{', '.join(map(constant, value))}]"
    raise UsageError(f"{value!r} cannot be an argument. Give a number, text or a list of them.")
