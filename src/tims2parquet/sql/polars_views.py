"""A view as a lazy polars frame, with its simple filters handed on to DuckDB.

DuckDB's own bridge hands on nothing of a filter that it knows only in part, such as `is_between`.
"""

import math
import operator
from collections.abc import Iterator
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from tims2parquet.sql.constants import constant, identifier

_COMPARISONS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt}
_COMPARISONS |= {">=": operator.ge}


def lazy_frame(relation: duckdb.DuckDBPyRelation) -> pl.LazyFrame:
    columns = pl.DataFrame(relation.limit(0)).schema

    def batches(
        names: list[str] | None, predicate: pl.Expr | None, limit: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        wanted = relation if limit is None else relation.limit(limit)
        for condition in _conditions(predicate, columns) if predicate is not None else ():
            wanted = wanted.filter(condition)
        wanted = wanted.project(", ".join(map(identifier, names or columns)))
        for batch in pa.RecordBatchReader.from_stream(wanted):
            rows = pl.DataFrame(batch)
            yield rows if predicate is None else rows.filter(predicate)

    return register_io_source(batches, schema=columns)


def _conditions(predicate: pl.Expr, columns: pl.Schema) -> Iterator[str]:
    """SQL conditions that every row of the result meets. polars then applies the whole filter."""
    same, parts = predicate.meta.eq, predicate.meta.pop()[::-1]
    if len(parts) == 2 and (same(parts[0] & parts[1]) or same(parts[1] & parts[0])):
        for part in parts:
            yield from _conditions(part, columns)
        return
    names = [part.meta.output_name() for part in parts if part.meta.is_column()]
    values = [part for part in parts if not part.meta.root_names()]
    if len(names) != 1 or len(values) != len(parts) - 1:
        return
    column, name = pl.col(names[0]), identifier(names[0])
    constants = [_constants(value, columns[names[0]]) for value in values]
    if not all(constants):
        return
    if len(values) == 1:
        for sign, compare in _COMPARISONS.items():
            if same(compare(column, values[0])):
                yield f"{name} {sign} {constants[0][0]}"
        if same(column.is_in(values[0])):
            yield f"{name} IN ({', '.join(constants[0])})"
    elif len(values) == 2 and any(
        same(column.is_between(lower, upper, closed))
        for lower, upper in (values, values[::-1])
        for closed in ("both", "left", "right", "none")
    ):
        (one,), (other,) = constants
        yield f"{name} BETWEEN least({one}, {other}) AND greatest({one}, {other})"


def _constants(value: pl.Expr, kind: Any) -> list[str]:
    """A value or a list as SQL. Nothing, if SQL might compare it with the column in another way."""
    given = pl.select(value).to_series()
    items = (given.explode() if given.dtype.is_nested() else given).to_list()
    if kind == pl.String:
        is_plain = all(isinstance(item, str) for item in items)
    else:
        is_plain = kind.is_numeric() and all(
            type(item) in (int, float) and math.isfinite(item) for item in items
        )
    is_one = len(given) == 1
    return [constant(item) for item in items] if is_plain and is_one else []
