"""A target list, from a file or a dataframe."""

import math
import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.analysis.sheets import Sheet, SheetWarning, heading_key, is_missing, read_sheet
from tims2parquet.core.arguments import Range
from tims2parquet.errors import QueryError

_SIDES = {
    "lower": ("lower", "low", "min", "start", "from"),
    "upper": ("upper", "high", "max", "end", "to"),
}
_AXES = {"rt": ("rt", "retentiontime"), "mobility": ("mobility", "im", "1k0", "drifttime")}
_SECONDS = {"": 1, "s": 1, "sec": 1, "seconds": 1, "min": 60, "minutes": 60}
#: The headings of each column in the order of preference, without case, spaces and punctuation.
_HEADINGS = {
    "name": ["name", "target", "compound", "compoundname", "analyte", "peptide", "id"],
    "mz": ["mz", "targetmz", "precursormz"],
    "ppm": ["ppm"],
    "da": ["da"],
    "polarity": ["polarity"],
} | {
    f"{axis}_{side}": [key for a in axes for word in words for key in (a + word, word + a)]
    for axis, axes in _AXES.items()
    for side, words in _SIDES.items()
}
_UNIT = re.compile(r"(.*?)(?:\s*[(\[](.*)[)\]]|[ _](s|sec|seconds|minutes))?", re.I | re.S)
_POLARITIES = {"+": "+", "pos": "+", "positive": "+", "-": "-", "neg": "-", "negative": "-"}


@dataclass(frozen=True)
class Targets:
    """An element, or a row of two bounds, for each target. Open bounds are infinite."""

    names: pa.Array
    mz: NDArray[np.float64]
    window: NDArray[np.float64]
    rt: NDArray[np.float64]
    mobility: NDArray[np.float64]
    #: "+", "-", or "" for both.
    polarity: NDArray[np.str_]

    @property
    def filters_mobility(self) -> bool:
        return bool(np.isfinite(self.mobility).any())


def read_targets(
    source: Any, ppm: float, da: float | None, rt: Range | None, mobility: Range | None
) -> Targets:
    """The other arguments stand in for the cells that the list leaves empty."""
    keys = {key + unit for key in _HEADINGS["mz"] for unit in ("", "th", "da")}
    columns = _Columns(read_sheet(source, keys, "an `mz` column"))
    mz = columns.sizes("mz")
    columns.refuse(np.isnan(mz), "the m/z is missing. Fill it in, or remove the row.")
    own_da, own_ppm = columns.sizes("da"), columns.sizes("ppm")
    default = mz * ppm / 1e6 if da is None else da
    half = np.select([own_da > 0, own_ppm > 0], [own_da, mz * own_ppm / 1e6], default)
    names = [name or f"{value:.10g}" for name, value in zip(columns.text("name"), mz, strict=True)]
    columns.refuse(
        np.array([heading_key(name) in ("total", "sum") for name in names]),
        "this looks like a row of totals. Remove it, or give the target another name.",
    )
    spelled = [cell.casefold() for cell in columns.text("polarity")]
    columns.refuse(
        np.array([cell not in _POLARITIES and not is_missing(cell) for cell in spelled]),
        "the polarity is neither + nor -. Correct it, or leave it empty for both.",
    )
    return Targets(
        pa.array(names),
        mz,
        np.column_stack([mz - half, mz + half]),
        columns.bounds("rt", rt),
        columns.bounds("mobility", mobility),
        np.array([_POLARITIES.get(cell, "") for cell in spelled]),
    )


class _Columns:
    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        split = [found for heading in sheet.header if (found := _UNIT.fullmatch(heading))]
        keys = [heading_key(found[1]) for found in split]
        self._units = [heading_key(found[2] or found[3] or "") for found in split]
        self._places: dict[str, int] = {}
        for column, known in _HEADINGS.items():
            places = [k for key in known for k, own in enumerate(keys) if own == key]
            if len(places) > 1 and column != "name":
                both = " and ".join(sheet.header[k] for k in places)
                raise QueryError(f"{sheet.source} gives {column} twice, as {both}. Keep one.")
            if places:
                self._places[column] = places[0]
        used = self._places.values()
        if unused := [name for k, name in enumerate(sheet.header) if name and k not in used]:
            warnings.warn(
                f"{sheet.source} has columns that are not used: {', '.join(unused)}. "
                f"A target list can have: {', '.join(_HEADINGS)}.",
                SheetWarning,
                stacklevel=5,
            )

    def text(self, column: str) -> list[str]:
        place = self._places.get(column)
        return ["" if place is None else cells[place] for _, cells in self._sheet.rows]

    def sizes(self, column: str) -> NDArray[np.float64]:
        values = self._numbers(column)
        self.refuse(values <= 0, f"{column} is not above 0. Correct it.")
        return values

    def bounds(self, axis: str, default: Range | None) -> NDArray[np.float64]:
        sides = []
        for side, given, end in zip(
            _SIDES, default or (None, None), (-np.inf, np.inf), strict=True
        ):
            values = self._numbers(f"{axis}_{side}")
            values *= self._seconds(f"rt_{side}") if axis == "rt" else 1
            sides.append(np.where(np.isnan(values), end if given is None else given, values))
        self.refuse(sides[0] > sides[1], f"the lower {axis} bound is above the upper. Swap them.")
        return np.column_stack(sides)

    def refuse(self, is_wrong: NDArray[np.bool_], message: str) -> None:
        if is_wrong.any():
            raise self._sheet.error(self._sheet.rows[is_wrong.argmax()][0], message)

    def _seconds(self, column: str) -> int:
        unit = self._units[self._places[column]] if column in self._places else ""
        if unit not in _SECONDS:
            raise QueryError(
                f"{self._sheet.source} gives {column} in the unit {unit!r}. Use (s) or (min)."
            )
        return _SECONDS[unit]

    def _numbers(self, column: str) -> NDArray[np.float64]:
        if column not in self._places:
            return np.full(len(self._sheet.rows), np.nan)
        values = []
        for (line, _), cell in zip(self._sheet.rows, self.text(column), strict=True):
            value = math.nan if is_missing(cell) else self._sheet.number(cell)
            if value is None:
                raise self._sheet.error(
                    line,
                    f"{column} is {cell!r}, which is not clearly a number. Write it like 1234.5, "
                    "without a unit or a thousands separator.",
                )
            values.append(value)
        return np.array(values)
