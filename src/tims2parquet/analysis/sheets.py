"""Tables that people type: finding the header, and reading the numbers."""

import csv
import io
import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from tims2parquet.core.spreadsheets import unguarded
from tims2parquet.core.tables import as_table
from tims2parquet.errors import QueryError

_SEPARATORS = ",;\t|"
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "not available", "not applicable"}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

#: The number of a line in the file, and its cells.
Row = tuple[int, list[str]]


class SheetWarning(UserWarning):
    """Part of a sample sheet or target list that was not used."""


def heading_key(heading: str) -> str:
    """What is left of a heading without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", heading.casefold())


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


@dataclass(frozen=True)
class Sheet:
    """Cells as text, without surrounding spaces. Every row is as long as the header."""

    source: str
    header: list[str]
    rows: list[Row]
    separator: str = ","

    def error(self, line: int, message: str) -> QueryError:
        return QueryError(f"{self.source}, line {line}: {message}")

    def number(self, cell: str) -> float | None:
        """None if `cell` is no number, or if its point or comma might group thousands."""
        if not _NUMBER.fullmatch(cell):
            return None
        mark = "," if "," in cell else "."
        if _MAYBE_THOUSANDS.fullmatch(cell) and mark != self._decimal_mark:
            return None
        value = float(cell.replace(",", "."))
        return value if math.isfinite(value) else None

    @cached_property
    def _decimal_mark(self) -> str:
        numbers = [cell for _, row in self.rows for cell in row if _NUMBER.fullmatch(cell)]
        certain = "".join(cell for cell in numbers if not _MAYBE_THOUSANDS.fullmatch(cell))
        if "." in certain or "," in certain:
            return "." if "." in certain else ","
        # Spreadsheets separate with semicolons where the comma is the decimal mark.
        return "," if self.separator == ";" and "." not in "".join(numbers) else "."


def read_sheet(source: Any, keys: Collection[str], needed: str) -> Sheet:
    """A text file or a dataframe whose header has one of `keys`, which `needed` describes."""
    if isinstance(source, str | PathLike):
        name, text = str(source), _text(Path(source))
        readings = {separator: _rows(name, text, separator) for separator in _SEPARATORS}
    else:
        name, readings = "The table", {",": _rows_of_table(source)}
    # A title may hold a key too, but the header has more cells.
    headers = [
        (sum(map(bool, cells)), separator, place)
        for separator, rows in readings.items()
        for place, (_, cells) in enumerate(rows)
        if any(heading_key(cell) in keys for cell in cells)
    ]
    if not headers:
        raise QueryError(f"{name} has no header row with {needed}. Add one, or rename a column.")
    _, separator, place = max(headers, key=lambda header: header[0])
    (_, header), *below = readings[separator][place:]
    width = max(k for k, cell in enumerate(header) if cell) + 1
    rows = [(line, (cells + [""] * width)[:width]) for line, cells in below if cells != header]
    sheet = Sheet(name, header[:width], rows, separator)
    for line, cells in below:
        if any(cells[width:]):
            raise sheet.error(
                line,
                "there are more values than headings. Give each column a heading, and put "
                f"values that contain {separator!r} in double quotes.",
            )
    if not rows:
        raise QueryError(f"{name} has no rows below its header. Add some.")
    return sheet


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise QueryError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    except OSError as error:
        raise QueryError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def _rows(name: str, text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [unguarded(_tidied(cell)) for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise QueryError(
            f"{name}, line {reader.line_num}: {error}. Look for a double quote that is not closed."
        ) from None
    return [(line, cells) for line, cells in rows if any(cells)]


def _tidied(cell: str) -> str:
    """Without what exports leave and nobody sees: padding, and spaces that do not break."""
    return cell.replace("\0", "").replace("\xa0", " ").strip()


def _rows_of_table(source: Any) -> list[Row]:
    table = as_table("The argument", source)
    values = zip(*(column.to_pylist() for column in table.columns), strict=True)
    rows = [["" if value is None else _tidied(str(value)) for value in row] for row in values]
    return list(enumerate([table.column_names, *rows], 1))
