"""Rows as a table for people to read."""

import math
import shutil
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
from rich.cells import cell_len

from tims2parquet.cli.terminal import one_line
from tims2parquet.core.arrays import gathered, is_number

TABLE_ROWS = 1_000

_DIGITS, _LEAST_DIGITS, _MZ_DECIMALS = 6, 3, 4
_GAP = "  "
# So few rows read better with a value to a line than in several parts.
_MOST_RECORDS = 2


class _Column(NamedTuple):
    #: The name, and then the values.
    cells: list[str]
    is_number: bool

    @property
    def width(self) -> int:
        return max(map(cell_len, self.cells))


def print_table(rows: pa.RecordBatchReader) -> None:
    width = shutil.get_terminal_size((sys.maxsize, 0)).columns
    sys.stdout.write(table_text(rows, TABLE_ROWS, width, rounds=True))


def table_text(rows: pa.RecordBatchReader, most: int, width: float, rounds: bool) -> str:
    """At most `most` rows. Columns that do not fit in `width` follow in further parts."""
    table = next(gathered(rows, most + 1), pa.Table.from_batches([], rows.schema))
    footer = f"({len(table):,} row{'s' * (len(table) != 1)})"
    if len(table) > most:
        footer = f"(the first {most:,} rows; --format csv or -o FILE gives them all)"
    table = table.slice(0, most)
    columns = [
        _Column([one_line(name), *_cells(name, column, rounds)], is_number(column.type))
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    parts = list(_parts(columns, width))
    if len(parts) > 1 and (0 < len(table) <= _MOST_RECORDS or max(map(_width, parts)) > width):
        return "\n".join([*_as_records(columns), footer, ""])
    return "\n".join(["\n\n".join("\n".join(_lines(part)) for part in parts), footer, ""])


def _cells(name: str, column: pa.ChunkedArray, rounds: bool) -> list[str]:
    values: list[Any]
    if rounds and pa.types.is_floating(column.type):
        values = _rounded(column.to_pylist(), "mz" in name.lower().split("_") and "ppm" not in name)
    elif pa.types.is_integer(column.type) or pa.types.is_string(column.type):
        values = column.to_pylist()
    else:
        from tims2parquet.export.tables import as_text

        values = as_text(column)
    return ["NULL" if value is None else one_line(str(value)) for value in values]


def _rounded(values: list[float | None], is_mz: bool) -> list[str | None]:
    """With the same decimals throughout, unless they would leave too little of a small value."""
    sizes = [abs(value) for value in values if value and math.isfinite(value)]
    most = _DIGITS - 1 - math.floor(math.log10(max(sizes, default=1)))
    most = min(max(most, _MZ_DECIMALS if is_mz else 0), 2 * _DIGITS)
    decimals = next(
        count
        for count in range(most + 1)
        if all(round(size, count) == round(size, most) for size in sizes)
    )

    def text(value: float) -> str:
        if abs(value) >= 1e15:
            return f"{value:.{_DIGITS}g}"
        if abs(value) < 10 ** (_LEAST_DIGITS - 1 - most) and round(value, decimals) != value:
            return f"{value:.{_LEAST_DIGITS}g}"
        return f"{value:.{decimals}f}"

    return [None if value is None else text(value) for value in values]


def _width(columns: list[_Column]) -> int:
    return sum(column.width for column in columns) + len(_GAP) * (len(columns) - 1)


def _parts(columns: list[_Column], width: float) -> Iterator[list[_Column]]:
    """Each part starts with the first column, by which its rows can be told."""
    part = columns[:2]
    for column in columns[2:]:
        if _width([*part, column]) > width:
            yield part
            part = columns[:1]
        part = [*part, column]
    yield part


def _lines(columns: list[_Column]) -> Iterator[str]:
    widths, sides = [c.width for c in columns], [c.is_number for c in columns]
    names, *rows = zip(*(column.cells for column in columns), strict=True)
    for line in (names, ["-" * width for width in widths], *rows):
        yield _GAP.join(map(_padded, line, widths, sides)).rstrip()


def _padded(cell: str, width: int, to_the_right: bool) -> str:
    padding = " " * (width - cell_len(cell))
    return padding + cell if to_the_right else cell + padding


def _as_records(columns: list[_Column]) -> Iterator[str]:
    names, *rows = zip(*(column.cells for column in columns), strict=True)
    width = max(map(cell_len, names))
    for row in rows:
        for name, cell in zip(names, row, strict=True):
            yield _padded(name, width, False) + _GAP + cell
        yield ""
