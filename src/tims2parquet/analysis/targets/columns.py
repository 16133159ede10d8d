"""The values in a target list's columns, with their units."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.analysis.sheets import Sheet, heading_key, is_missing, matches
from tims2parquet.analysis.targets.headings import SECONDS, find_columns
from tims2parquet.core.arrays import arrow, is_number, numbers, scalar
from tims2parquet.errors import QueryError

Floats = NDArray[np.float64]

_TIME_IN_CELL = rf"(?i)^(.*?)\s*({'|'.join(SECONDS)})\.?$"


class Columns:
    """Each column by our name for it. One that the list lacks has no value in any row."""

    def __init__(self, sheet: Sheet, rt_unit: str | None) -> None:
        self.sheet, self._rt_unit = sheet, rt_unit
        self.found, self.tool = find_columns(sheet)

    def __contains__(self, name: str) -> bool:
        return name in self.found

    def refuse(self, is_wrong: NDArray[np.bool_], message: str) -> None:
        if is_wrong.any():
            raise self.sheet.error(int(is_wrong.argmax()), message)

    def text(self, name: str) -> pa.Array:
        if name not in self.found:
            return pa.repeat(scalar(""), len(self.sheet))
        return self.sheet.text(self.found[name].place)

    def words(self, name: str) -> pa.Array:
        """`text`, with "" for each way to say that there is no value."""
        cells = self.text(name)
        return pc.if_else(arrow(is_missing(cells)), scalar(""), cells)

    def mapped(
        self, name: str, meaning: Callable[[str], float], rows: NDArray[np.bool_] | None = None
    ) -> Floats:
        """A number for each word, in some rows. `meaning` raises ValueError for a wrong one."""
        encoded = pc.dictionary_encode(self.words(name))
        codes, words = numbers(encoded.indices, np.int64), encoded.dictionary.to_pylist()
        wanted = np.ones(len(codes), np.bool_) if rows is None else rows
        values = np.full(len(words), np.nan)
        for code in np.unique(codes[wanted]).tolist():
            try:
                values[code] = meaning(words[code]) if words[code] else np.nan
            except ValueError as error:
                self.refuse(wanted & (codes == code), f"the {name} {words[code]!r} {error}.")
        return np.where(wanted, values[codes], np.nan)

    def numbers(self, name: str, cells: pa.Array | None = None) -> Floats:
        """NaN where there is no value."""
        if name not in self.found:
            return np.full(len(self.sheet), np.nan)
        stored = self.sheet.columns[self.found[name].place]
        if is_number(stored.type):
            return numbers(stored.cast(pa.float64(), safe=False), np.float64, np.nan)
        values = self.sheet.numbers_in(self.text(name) if cells is None else cells)
        if (is_unclear := np.isnan(values) & ~is_missing(self.text(name))).any():
            self.refuse(
                is_unclear,
                f"{name} is {self.text(name)[is_unclear.argmax()].as_py()!r}, which is not "
                "clearly a number. Write it like 1234.5, without a thousands separator.",
            )
        return values

    def sizes(self, name: str) -> Floats:
        values = self.numbers(name)
        self.refuse((values <= 0) | np.isinf(values), f"{name} is not above 0. Correct it.")
        return values

    def seconds(self, name: str) -> Floats:
        """A time's unit is its cell's, its heading's, its tool's, or else the one that was
        given."""
        if name not in self.found:
            return self.numbers(name)
        column = self.found[name]
        if column.unit and column.unit not in SECONDS:
            raise QueryError(
                f"{self.sheet.source} gives {name} in the unit {column.unit!r}. Use (s) or (min)."
            )
        stated = SECONDS.get(column.unit) or (60.0 if self.tool else None)
        if not stated and heading_key(column.heading) in ("rtlower", "rtupper"):
            stated = 1.0
        is_typed = is_number(self.sheet.columns[column.place].type)
        if is_typed or not matches(self.text(name), "[sSnN]").any():
            values, factors = self.numbers(name), np.full(len(self.sheet), np.nan)
        else:
            cells = self.text(name)
            values = self.numbers(name, pc.replace_substring_regex(cells, _TIME_IN_CELL, r"\1"))
            units = pc.utf8_lower(pc.replace_substring_regex(cells, _TIME_IN_CELL, r"\2"))
            places = numbers(pc.index_in(units, arrow(list(SECONDS))), np.int64, -1)
            factors = np.array([*SECONDS.values(), np.nan])[places]
        is_bare = np.isnan(factors) & ~np.isnan(values)
        given = SECONDS.get(self._rt_unit or "")
        if is_bare.any() and stated and given and stated != given:
            raise QueryError(
                f"{self.sheet.source} has {column.heading!r} in "
                f"{'minutes' if stated > 1 else 'seconds'}, but the unit was given as "
                f"{self._rt_unit}. Put the unit into the heading, as in 'rt_lower (min)', and "
                f"leave out --rt-unit."
            )
        if not (stated or given):
            self.refuse(
                is_bare,
                f"{column.heading!r} has no unit. Add (min) or (s) to the heading, or give "
                "--rt-unit min or --rt-unit s (rt_unit in Python).",
            )
        return values * np.where(is_bare, stated or given or np.nan, factors)
