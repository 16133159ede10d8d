"""The SQL macros, which are written in the files beside this one."""

import math
import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from numbers import Real

from tims2parquet.core import schema
from tims2parquet.core.arguments import DEFAULT_PPM
from tims2parquet.errors import UsageError
from tims2parquet.sql.views import literal

_FILES = ("arguments", "chromatograms", "fragments", "profiles")
_COMMENT = re.compile(r"^--.*\n", re.M)
_STATEMENT = re.compile(r"^(CREATE OR REPLACE MACRO (\w+).*?);$", re.M | re.S)
_FRONT = re.compile(r"AS TABLE\nFROM (_\w+)\(")


@cache
def macros() -> dict[str, str]:
    """The statement that defines each macro."""
    text = "".join((files(__name__) / f"{name}.sql").read_text("utf-8") for name in _FILES)
    text = _COMMENT.sub("", text).replace("{ppm}", f"{DEFAULT_PPM:g}")
    targeted = ", ".join(map(literal, schema.TARGETED_SCAN_TYPES))
    text += (
        f"CREATE OR REPLACE MACRO _is_targeted(type_) AS coalesce(type_ IN ({targeted}), false);"
    )
    statements = {name: statement for statement, name in _STATEMENT.findall(text)}
    fronts = {
        name: found[1]
        for name, statement in statements.items()
        if name[0] != "_" and (found := _FRONT.search(statement))
    }
    for name, body in fronts.items():
        statements[name] = _in_front_of(statements[body], statements[name])
    return {name: sql for name, sql in statements.items() if name not in fronts.values()}


def _in_front_of(body: str, front: str) -> str:
    """DuckDB refuses to create a macro with a parameter such as `run` if any macro that it calls
    uses a column of that name. So the body is a placeholder until its front exists."""
    signature = body.partition(" AS TABLE")[0]
    return f"{signature} AS TABLE SELECT 1;\n{front};\n{body}"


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
