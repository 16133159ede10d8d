"""Rows as an Excel workbook, whose typed cells are never run as formulas."""

import datetime
import math
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, BinaryIO

from xlsxwriter import Workbook

from tims2parquet.core.leftovers import scratch_folder
from tims2parquet.errors import QueryError

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 2**20, 2**14, 2**15 - 1
# A cell holds a double, which has no room for the last digits of a larger whole number.
_LARGEST_WHOLE = 2**53
_TIME_FORMATS = {datetime.datetime: "yyyy-mm-dd hh:mm:ss", datetime.date: "yyyy-mm-dd"}


def write_workbook(file: BinaryIO, names: list[str], rows: Iterable[Iterable[Any]]) -> None:
    """Values are numbers, flags, dates, times without a zone, text or None."""
    if len(names) > _MOST_COLUMNS:
        raise _too_large(f"{_MOST_COLUMNS:,} columns")
    options = {"constant_memory": True, "tmpdir": scratch_folder(), "use_zip64": True}
    with Workbook(file, options) as workbook:
        sheet = workbook.add_worksheet()
        times = {kind: workbook.add_format({"num_format": f}) for kind, f in _TIME_FORMATS.items()}
        bold = workbook.add_format({"bold": True})
        sheet.freeze_panes(1, 0)
        for column, name in enumerate(names):
            sheet.set_column(column, column, min(max(len(name) + 2, 12), 40))
            sheet.write_string(0, column, name, bold)
        for row, values in enumerate(rows, 1):
            if row >= _MOST_ROWS:
                raise _too_large(f"{_MOST_ROWS:,} rows")
            for column, value in enumerate(values):
                if value is None:
                    continue
                if isinstance(value, bool):
                    sheet.write_boolean(row, column, value)
                elif _fits_a_number_cell(value):
                    sheet.write_number(row, column, value)
                elif isinstance(value, datetime.date) and value.timetuple().tm_year >= 1900:
                    sheet.write_datetime(row, column, value, times[type(value)])
                elif len(text := str(value)) > _MOST_CHARACTERS:
                    raise _too_large(f"{_MOST_CHARACTERS:,} characters in a cell ({names[column]})")
                elif text.startswith("<r>") and text.endswith("</r>"):
                    # XlsxWriter would take this for its own markup, and leave it unescaped.
                    sheet.write_rich_string(row, column, text[0], text[1], text[2:])
                else:
                    sheet.write_string(row, column, text)


def _fits_a_number_cell(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int | Decimal) and -_LARGEST_WHOLE <= value <= _LARGEST_WHOLE


def _too_large(limit: str) -> QueryError:
    return QueryError(f"A workbook holds at most {limit}. Write a .csv or .parquet file instead.")
