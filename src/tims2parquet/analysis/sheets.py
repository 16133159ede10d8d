"""Tables that people type: finding the header, and reading the numbers."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core.arrays import arrow, joined, numbers, scalar
from tims2parquet.core.spreadsheets import unguarded
from tims2parquet.core.tables import as_table
from tims2parquet.errors import QueryError

_SEPARATORS = ",;\t|"
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
# The last four are reserved words of SDRF.
_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none"]
_MISSING += ["not available", "not applicable", "anonymized", "pooled"]
_NUMBER = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"
_MAYBE_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_HEADER_WITHIN_ROWS = 200
_PART_ROWS = 2**14
_MOST_LISTED = 10

#: The number of a line in the file, and its cells.
Row = tuple[int, list[str]]


class SheetWarning(UserWarning):
    """Part of a sample sheet, a target list or a search result that was not used."""


def heading_key(heading: str) -> str:
    """What is left of a heading without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", heading.casefold())


def some_of(names: Sequence[str]) -> str:
    """A list for a message, which stays short."""
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + f" and {more:,} more" * (more > 0)


def run_spellings(runs: Collection[str]) -> dict[str, str]:
    """Each run by its name, also without `.d` and in lower case. The closer spelling wins."""
    return {
        spell(run): run
        for spell in (lambda n: n[:-2].casefold(), str.casefold, lambda n: n[:-2], str)
        for run in runs
    }


def matches(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return numbers(pc.match_substring_regex(cells, pattern), np.bool_)


def is_missing(cells: pa.Array) -> NDArray[np.bool_]:
    """Which cells of text stand for no value."""
    return numbers(pc.is_in(pc.utf8_lower(cells), arrow(_MISSING)), np.bool_)


@dataclass(frozen=True)
class Sheet:
    """A file's columns are text without surrounding spaces. A dataframe's keep their types."""

    source: str
    header: list[str]
    columns: list[pa.Array]
    #: Each row's line in the file.
    lines: NDArray[np.int64]
    #: None for a dataframe.
    separator: str | None

    def __len__(self) -> int:
        return len(self.lines)

    def error(self, row: int, message: str) -> QueryError:
        place = "line" if self.separator else "row"
        return QueryError(f"{self.source}, {place} {self.lines[row]}: {message}")

    def text(self, column: int) -> pa.Array:
        """A column as text, with "" for NULL."""
        cells = self.columns[column]
        if self.separator is None:
            if pa.types.is_nested(cells.type):
                cells = arrow([None if cell is None else str(cell) for cell in cells.to_pylist()])
            cells = pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null(scalar(""))
        return cells

    def numbers_in(self, cells: pa.Array) -> NDArray[np.float64]:
        """NaN where text is no number, or where its point or comma might group thousands."""
        is_clear = matches(cells, _NUMBER)
        other_mark = "," if self._decimal_mark == "." else r"\."
        is_clear &= ~(matches(cells, _MAYBE_THOUSANDS) & matches(cells, other_mark))
        values = np.full(len(cells), np.nan)
        clear = pc.replace_substring(cells.filter(arrow(is_clear)), ",", ".")
        values[is_clear] = numbers(pc.utf8_ltrim(clear, "+").cast(pa.float64()), np.float64)
        return np.where(np.isfinite(values), values, np.nan)

    @cached_property
    def _decimal_mark(self) -> str:
        seen = set()
        for cells in self.columns if self.separator not in (None, _TYPED) else []:
            is_number, is_unclear = matches(cells, _NUMBER), matches(cells, _MAYBE_THOUSANDS)
            for mark in ".,":
                has_mark = is_number & matches(cells, f"[{mark}]")
                seen |= {mark} if (has_mark & ~is_unclear).any() else set()
                seen |= {f"perhaps {mark}"} if has_mark.any() else set()
            if "." in seen:
                return "."
        # Spreadsheets separate with semicolons where the comma is the decimal mark.
        return "," if "," in seen or (self.separator == ";" and "perhaps ." not in seen) else "."


# In place of a separator: the cells came from a workbook, whose numbers we spelled ourselves.
_TYPED = "workbook"


def read_sheet(source: Any, is_key: Callable[[str], bool], needed: str) -> Sheet:
    """A file or a dataframe whose header has a heading that `is_key`, which `needed` describes."""
    if isinstance(source, Sheet):
        return source
    if not isinstance(source, str | PathLike):
        return _of_table(as_table("The argument", source), "The table", is_key, needed)
    path = Path(source)
    try:
        if path.suffix.lower() == ".parquet":
            return _of_table(_parquet(path), str(path), is_key, needed)
        readings = _workbook(path) if path.suffix.lower() in _WORKBOOKS else _text_file(path)
    except OSError as error:
        cause = error.strerror or error
        raise QueryError(f"{path} cannot be read: {cause}. Check the path.") from None
    starts = [list(islice(rows, _HEADER_WITHIN_ROWS)) for _, rows in readings]
    # A title may hold a key too, but the header has more cells.
    headers = [
        (sum(map(bool, cells)), reading, place)
        for reading, start in enumerate(starts)
        for place, (_, cells) in enumerate(start)
        if any(map(is_key, cells))
    ]
    if not headers:
        raise _no_header(str(path), needed)
    if len(tabs := {reading for _, reading, _ in headers if readings[reading][0] == _TYPED}) > 1:
        raise QueryError(
            f"{path} has {len(tabs)} sheets with {needed}. Save the one you mean alone."
        )
    _, reading, place = max(headers, key=lambda header: header[0])
    (separator, rest), (_, header) = readings[reading], starts[reading][place]
    return _of_rows(str(path), separator, header, chain(starts[reading][place + 1 :], rest))


def _no_header(name: str, needed: str) -> QueryError:
    return QueryError(f"{name} has no header row with {needed}. Add one, or rename a column.")


def _of_table(table: pa.Table, name: str, is_key: Callable[[str], bool], needed: str) -> Sheet:
    if not any(map(is_key, table.column_names)):
        raise _no_header(name, needed)
    if not len(table):
        raise QueryError(f"{name} has no rows. Add some.")
    # pandas stores an index that is not a plain count as a further column.
    table = table.select(
        [k for k, n in enumerate(table.column_names) if not n.startswith("__index_level_")]
    )
    columns = [joined(column) for column in table.columns]
    columns = [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in columns]
    return Sheet(name, table.column_names, columns, np.arange(len(table)) + 1, None)


def _of_rows(name: str, separator: str, header: list[str], rows: Iterable[Row]) -> Sheet:
    width = max(k for k, cell in enumerate(header) if cell) + 1
    parts: list[list[pa.Array]] = []
    lines: list[int] = []
    rows = (row for row in rows if row[1] != header)
    # In parts, since a million rows of Python strings would take a gigabyte.
    while part := list(islice(rows, _PART_ROWS)):
        for line, cells in part:
            if any(cells[width:]):
                raise QueryError(
                    f"{name}, line {line}: there are more values than headings. Give each column a "
                    "heading, and put values that contain the separator in double quotes."
                )
            lines.append(line)
            cells += [""] * (width - len(cells))
        parts.append([arrow([cells[k] for _, cells in part]) for k in range(width)])
    if not parts:
        raise QueryError(f"{name} has no rows below its header. Add some.")
    columns = [pa.concat_arrays(pieces) for pieces in zip(*parts, strict=True)]
    return Sheet(name, header[:width], columns, np.array(lines), separator)


def _parquet(path: Path) -> pa.Table:
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as file:
            return pq.ParquetFile(file).read()
    except pa.ArrowInvalid as error:
        raise QueryError(f"{path} is no Parquet file: {error}. Save it again.") from None


def _workbook(path: Path) -> list[tuple[str, Iterator[Row]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    def spelled(cell: object) -> str:
        return _tidied(str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell))

    def rows(cells: list[list[Any]]) -> Iterator[Row]:
        return _filled((line, list(map(spelled, row))) for line, row in enumerate(cells, 1))

    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        sheets = map(workbook.get_sheet_by_name, workbook.sheet_names)
        return [(_TYPED, rows(sheet.to_python(skip_empty_area=False))) for sheet in sheets]
    except CalamineError as error:
        raise QueryError(f"{path} is no workbook: {error}. Save it again as .xlsx.") from None


def _text_file(path: Path) -> list[tuple[str, Iterator[Row]]]:
    from bs4.dammit import UnicodeDammit

    # A byte order mark decides; without one, the first of these encodings that fits.
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    lines = io.StringIO(text or "", newline=None).readlines()

    def rows(separator: str) -> Iterator[Row]:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                yield reader.line_num, [unguarded(_tidied(cell)) for cell in cells]
        except csv.Error as error:
            raise QueryError(
                f"{path}, line {reader.line_num}: {error}. Look for a double quote that is not "
                f"closed."
            ) from None

    return [(separator, _filled(rows(separator))) for separator in _SEPARATORS]


def _filled(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if any(row[1]))


def _tidied(cell: str) -> str:
    """Without what exports leave and nobody sees: padding, and spaces that do not break."""
    return cell.replace("\0", "").replace("\xa0", " ").strip()
