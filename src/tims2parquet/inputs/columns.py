"""A table's columns, read by their roles and in their units, for all kinds of table."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core.arrays import arrow, is_number, joined, numbers, scalar
from tims2parquet.errors import QueryError
from tims2parquet.inputs.files import Table
from tims2parquet.inputs.headings import SECONDS_IN, Column, Roles
from tims2parquet.inputs.messages import quoted
from tims2parquet.inputs.values import (
    TIME_IN_CELL,
    Flags,
    Floats,
    as_text,
    has_mark,
    is_filled,
    is_plain,
    matches,
    numbers_in,
    with_nulls,
)

Meaning = TypeVar("Meaning")
#: What a spreadsheet shows for a formula that failed. #N/A is a missing value, as Skyline uses it.
_ERROR = r"^(#(REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!|##+)|Err:\d+)$"
# A leading zero or many digits mark an identifier, which must keep its spelling.
_IDENTIFIER = r"^(0\d+|\d{16,}|\+\d+|\d+[eE]\d+)$"
_TRUE = r"(?i)^(\+|1([.,]0*)?|true|t|yes|y|decoy)$"
_FALSE = r"(?i)^(|0([.,]0*)?|false|f|no|n|target)$"
#: Only the columns of these roles show which mark is the decimal one.
_MEASURES = ("mz", "mass", "rt", "mobility", "ppm", "da", "q_value", "energy")


class Cells:
    """A batch of a table's rows, whose columns are read by their roles.

    A role that the table lacks has no value in any row. Where a role has several columns, each row
    takes the first one that has a value.
    """

    def __init__(self, table: Table, batch: pa.Table, roles: Roles) -> None:
        self.table, self.batch, self.roles = table, batch, roles
        self._texts: dict[int, pa.Array] = {}

    def __len__(self) -> int:
        return len(self.batch)

    def __contains__(self, role: str) -> bool:
        return role in self.roles

    def heading(self, role: str) -> str:
        return self.roles[role][0].heading

    def error(self, row: int, message: str) -> QueryError:
        place = f"{self.table.unit_of_place} {self.batch['line'][row]}"
        return QueryError(f"{self.table.name}, {place}: {message}")

    def refuse(self, is_wrong: Flags, message: str) -> None:
        """Raise an error that names the first wrong row, if there is one."""
        if is_wrong.any():
            raise self.error(int(is_wrong.argmax()), message)

    def text_at(self, place: int) -> pa.Array:
        """Return a column as trimmed text, with "" for NULL."""
        if place not in self._texts:
            cells = joined(self.batch[place])
            self._texts[place] = cells if self.table.is_text else as_text(cells)
        return self._texts[place]

    def words_at(self, place: int) -> pa.Array:
        """Return a column as text, with "" for each way to say that there is no value."""
        return with_nulls(self.text_at(place)).fill_null(scalar(""))

    def text(self, role: str) -> pa.Array:
        """Return a role's cells as they were typed, since a name may well be NA."""
        return self._first_filled(role, self.text_at)

    def words(self, role: str) -> pa.Array:
        """Return a role's cells, with "" for each way to say that there is no value."""
        return self._first_filled(role, self.words_at)

    def _first_filled(self, role: str, read: Callable[[int], pa.Array]) -> pa.Array:
        result = None
        for column in self.roles.get(role, ()):
            cells = read(column.place)
            may_have_errors = any(
                pc.starts_with(cells, start).true_count for start in ("#", "Err:")
            )
            if may_have_errors and (is_error := matches(cells, _ERROR)).any():
                self.refuse(
                    is_error,
                    f"{column.heading} is the error {cells[is_error.argmax()]} of a spreadsheet. "
                    "Repair the formula, or empty the cell.",
                )
            result = (
                cells if result is None else pc.if_else(arrow(is_filled(result)), result, cells)
            )
            if is_filled(result).all():
                break
        return pa.repeat(scalar(""), len(self)) if result is None else result

    def has(self, role: str) -> Flags:
        """Tell which rows have a value."""
        return is_filled(self.words(role)) if role in self else np.zeros(len(self), np.bool_)

    def flags(self, role: str) -> Flags:
        """Read true and false. A row without a value is false."""
        words = self.words(role)
        is_true = matches(words, _TRUE)
        if role in self:
            wrong = ~is_true & ~matches(words, _FALSE)
            self.refuse(wrong, f"{self.heading(role)} is neither true nor false. Correct it.")
        return is_true

    def meanings(
        self,
        columns: Sequence[pa.Array],
        meaning: Callable[..., Meaning],
        rows: Flags | None = None,
    ) -> tuple[list[Meaning], NDArray[np.int64]]:
        """Call `meaning` once for each combination of texts that some `rows` have.

        Return its results, and each row's place among them, which is -1 outside `rows`. `meaning`
        raises `ValueError` with the cause and the remedy where the texts are wrong.
        """
        return self.meanings_of_joined(columns, lambda text: meaning(*text.split("\0")), rows)

    def meanings_of_joined(
        self,
        columns: Sequence[pa.Array],
        meaning: Callable[[str], Meaning],
        rows: Flags | None = None,
    ) -> tuple[list[Meaning], NDArray[np.int64]]:
        """Do as `meanings` does, but pass one text that has NUL between the cells."""
        combined = pc.binary_join_element_wise(*columns, scalar("\0"))
        if rows is not None:
            combined = pc.if_else(arrow(rows), combined, scalar(None, pa.string()))
        encoded = pc.dictionary_encode(combined)
        codes, results = numbers(encoded.indices, np.int64, -1), list[Meaning]()
        try:
            # After a failure the list has the results so far, and so tells which text it was.
            results.extend(map(meaning, encoded.dictionary.to_pylist()))
        except ValueError as error:
            raise self.error(int((codes == len(results)).argmax()), f"{error}.") from None
        return results, codes

    def mapped(self, role: str, meaning: Callable[[str], float]) -> Floats:
        """Return the number that `meaning` gives for each row's word."""
        values, codes = self.meanings([self.words(role)], meaning)
        return np.array(values, np.float64)[codes]

    def numbers(self, role: str) -> Floats:
        """Read numbers, with NaN where there is no value."""
        return self._first_number(role, self._numbers_at)

    def amounts(self, role: str, whole: Floats) -> Floats:
        """Read numbers that a heading or a cell may give as a percentage of `whole`."""
        if role not in self:
            return self.numbers(role)
        column, cells = self.roles[role][0], self.text(role)
        has_sign = matches(cells, "%$")
        values = (
            self._numbers_at(column, pc.utf8_rtrim(cells, "% "))
            if has_sign.any()
            else self.numbers(role)
        )
        # A dataframe has 0.05 for a spreadsheet's cell that shows 5%.
        is_fraction = (column.unit == "%") & ~has_sign & (values <= 0.2)
        self.refuse(is_fraction, f"{role} looks like a fraction. Write 5 for 5%.")
        return np.where(has_sign | (column.unit == "%"), values * whole / 100, values)

    def sizes(self, role: str) -> Floats:
        """Read numbers that must be above 0."""
        values = self.numbers(role)
        self.refuse((values <= 0) | np.isinf(values), f"{role} is not above 0. Correct it.")
        return values

    def with_units(self, role: str, units: Sequence[str]) -> tuple[Floats, NDArray[np.int64]]:
        """Read numbers that may be followed by one of `units`, and give its place or -1."""
        pattern = rf"(?i)^(.*?)\s*({'|'.join(units)})?$"
        return self._split_from_units(self.roles[role][0], self.text(role), pattern, units)

    def _split_from_units(
        self, column: Column, cells: pa.Array, pattern: str, units: Sequence[str]
    ) -> tuple[Floats, NDArray[np.int64]]:
        """Read the two groups of `pattern` as a number and as a place among `units`, or -1."""
        values = self._numbers_at(column, pc.replace_substring_regex(cells, pattern, r"\1"))
        words = pc.utf8_lower(pc.replace_substring_regex(cells, pattern, r"\2"))
        return values, numbers(pc.index_in(words, arrow(list(units))), np.int64, -1)

    def seconds(self, role: str, unit: str | None) -> Floats:
        """Read times. A time's unit is its cell's, its column's, or else the given `unit`."""
        return self._first_number(role, lambda column: self._seconds_at(column, unit))

    def _first_number(self, role: str, read: Callable[[Column], Floats]) -> Floats:
        values = np.full(len(self), np.nan)
        for column in self.roles.get(role, ()):
            if np.isnan(values).any():
                values = np.where(np.isnan(values), read(column), values)
        return values

    def _numbers_at(self, column: Column, cells: pa.Array | None = None) -> Floats:
        """Read a column, or `cells` in its place."""
        if is_number((stored := self.batch[column.place]).type):
            return numbers(stored.cast(pa.float64(), safe=False), np.float64, np.nan)
        cells = with_nulls(self.text_at(column.place) if cells is None else cells)
        values = numbers_in(cells, self._decimal_mark)
        if (is_unclear := np.isnan(values) & numbers(cells.is_valid(), np.bool_)).any():
            typed = self.text_at(column.place)[is_unclear.argmax()].as_py()
            self.refuse(
                is_unclear,
                f"{column.heading} is {quoted(typed)}, which is not clearly a number. Write it "
                "like 1234.5, without a thousands separator.",
            )
        return values

    def _seconds_at(self, column: Column, unit: str | None) -> Floats:
        if column.unit and column.unit not in SECONDS_IN:
            raise QueryError(
                f"{self.table.name} gives {column.heading!r} in the unit {column.unit!r}. Use (s) "
                "or (min)."
            )
        factors = np.full(len(self), SECONDS_IN.get(column.unit or unit or "", np.nan))
        is_typed = is_number(self.batch[column.place].type)
        if is_typed or not matches(self.text_at(column.place), r"\d\s*[sSmM]").any():
            values = self._numbers_at(column)
        else:
            cells = self.text_at(column.place)
            values, places = self._split_from_units(column, cells, TIME_IN_CELL, list(SECONDS_IN))
            factors = np.where(places >= 0, np.array([*SECONDS_IN.values()])[places], factors)
        self.refuse(
            np.isnan(factors) & ~np.isnan(values),
            f"{column.heading!r} has no unit. Add (min) or (s) to the heading, or give --rt-unit "
            "min or --rt-unit s (rt_unit in Python). If these are iRT values, as a library's "
            "usually are, remove the column.",
        )
        # Rounding makes 4.1 minutes equal to 246 seconds.
        return np.where(factors == 1, values, (values * factors).round(9))

    @cached_property
    def _decimal_mark(self) -> str:
        """The mark of the columns that are read as numbers, or else of the whole table."""
        roles = (role for role in self.roles if any(word in role for word in _MEASURES))
        places = [column.place for role in roles for column in self.roles[role]]
        if not self.table.separator or not self._has_mark(places, ","):
            return "."
        return self._clear_mark(places) or (
            "." if self._has_mark(places, ".") else self._usual_mark
        )

    @cached_property
    def _usual_mark(self) -> str:
        everywhere = range(len(self.table.header))
        # A workbook's or a dataframe's numbers were spelled by us.
        if not self.table.separator or not self._has_mark(everywhere, ","):
            return "."
        # Spreadsheets separate with semicolons where the comma is the decimal mark.
        is_comma = self.table.separator == ";" and not self._has_mark(everywhere, ".")
        return self._clear_mark(everywhere) or ("," if is_comma else ".")

    def _clear_mark(self, places: Sequence[int]) -> str | None:
        return next((mark for mark in ".," if self._has_mark(places, mark, clearly=True)), None)

    def _has_mark(self, places: Sequence[int], mark: str, clearly: bool = False) -> bool:
        return any(has_mark(self.text_at(place), mark, clearly) for place in places)

    def typed_at(self, place: int, also_missing: Sequence[str] = ()) -> tuple[pa.Array, str | None]:
        """Return a column that only describes its rows, as numbers if it has nothing else.

        The second value is a word that keeps a column of mostly numbers from being one.
        """
        if not self.table.is_text:
            stored = joined(self.batch[place])
            if not is_plain(stored.type):
                stored = pc.if_else(
                    stored.is_valid(), self.text_at(place), scalar(None, pa.string())
                )
            return stored, None
        texts = self.text_at(place)
        is_reserved = pc.is_in(pc.utf8_lower(texts), arrow(["", *also_missing]))
        cells = with_nulls(pc.if_else(is_reserved, scalar(""), texts))
        # A workbook's percentages are numbers, which only its reader has spelled with a sign.
        is_percent = matches(cells, r"\d%$") & (self.table.separator is None)
        cells = pc.if_else(arrow(is_percent), pc.utf8_rtrim(cells, "%"), cells)
        values = numbers_in(cells, self._clear_mark([place]) or self._usual_mark)
        values[is_percent] /= 100
        has_value = numbers(cells.is_valid(), np.bool_)
        is_unclear = has_value & ~np.isfinite(values)
        if not has_value.any() or is_unclear.any() or matches(cells, _IDENTIFIER).any():
            is_stray = 0 < 2 * is_unclear.sum() < has_value.sum()
            # In a column of text, NA may be a real value.
            kept = pc.if_else(arrow(is_filled(texts)), texts, scalar(None, pa.string()))
            return kept, texts[is_unclear.argmax()].as_py() if is_stray else None
        is_whole = matches(cells, r"^-?\d+$")[has_value].all() and not is_percent.any()
        return arrow(values, pa.int64() if is_whole else pa.float64()), None
