"""One pass over a result file, for the columns that we need and the types of all others."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.analysis.identifications.files import ResultFile
from tims2parquet.analysis.sheets import Sheet, is_missing
from tims2parquet.core.arrays import arrow, is_number, numbers, scalar
from tims2parquet.errors import QueryError

Floats = NDArray[np.float64]

_EMPTY = ["", "NA", "N/A", "#N/A", "NaN", "nan", "null"]


class ColumnTypes:
    """For each column of text, the narrowest type that all of its cells fit."""

    def __init__(self, file: ResultFile) -> None:
        # A run called 001 must keep its spelling.
        run = file.engine.places(file.header).get("run")
        self._fitting = [
            [pa.int64(), pa.uint64(), pa.float64(), pa.bool_()] if file.is_text and k != run else []
            for k in range(len(file.header))
        ]
        self._is_filled = [False] * len(file.header)

    def see(self, columns: list[pa.Array]) -> None:
        for k, kinds in enumerate(self._fitting):
            if kinds and (cells := _without_blanks(columns[k])).null_count < len(cells):
                self._is_filled[k] = True
                # A cast is slow to fail, since it goes on to the last cell.
                sample = cells.drop_null()[:16]
                kinds[:] = [kind for kind in kinds if _fits(sample, kind) and _fits(cells, kind)]

    def typed(self, columns: list[pa.Array]) -> list[pa.Array]:
        return [
            _without_blanks(cells).cast(kinds[0]) if kinds and is_filled else cells
            for cells, kinds, is_filled in zip(columns, self._fitting, self._is_filled, strict=True)
        ]


def _without_blanks(cells: pa.Array) -> pa.Array:
    is_blank = pc.is_in(cells, arrow(_EMPTY))
    return pc.if_else(is_blank, scalar(None, cells.type), cells) if is_blank.true_count else cells


def _fits(cells: pa.Array, kind: pa.DataType) -> bool:
    try:
        cells.cast(kind)
    except pa.ArrowInvalid:
        return False
    return True


class Cells:
    """The columns that have a role. A role that the file lacks has no value in any row."""

    def __init__(self, file: ResultFile) -> None:
        self.file, self.types = file, ColumnTypes(file)
        self._places = file.engine.places(file.header)
        parts: dict[str, list[pa.Array]] = {role: [] for role in self._places}
        for columns in file.batches():
            self.types.see(columns)
            for role, place in self._places.items():
                parts[role].append(columns[place])
        if not (count := sum(map(len, parts["peptide"]))):
            raise QueryError(f"{file.name} has no rows below its header. Check the search.")
        self._roles = list(parts)
        columns = [pa.concat_arrays(parts.pop(role)) for role in self._roles]
        first_line = 1 if not file.separator else 3 if file.run else 2
        lines = np.arange(count) + first_line if file.lines is None else file.lines
        filled = [each.fill_null(scalar("")) if file.is_text else each for each in columns]
        self._sheet = Sheet(file.name, self._roles, filled, lines, file.separator)

    def __contains__(self, role: str) -> bool:
        return role in self._places

    def heading(self, role: str) -> str:
        return self.file.header[self._places[role]] if role in self else role

    def refuse(self, is_wrong: NDArray[np.bool_], message: str) -> None:
        if is_wrong.any():
            raise self._sheet.error(int(is_wrong.argmax()), message)

    def text(self, role: str) -> pa.Array:
        if role not in self:
            return pa.repeat(scalar(""), len(self._sheet))
        return pc.utf8_trim_whitespace(self._sheet.text(self._roles.index(role)))

    def numbers(self, role: str, text: pa.Array | None = None) -> Floats:
        """NaN where there is no value. `text` is read in place of the role's column."""
        if text is None:
            if role not in self:
                return np.full(len(self._sheet), np.nan)
            if is_number((stored := self._sheet.columns[self._roles.index(role)]).type):
                return numbers(stored.cast(pa.float64(), safe=False), np.float64, np.nan)
            text = self.text(role)
        with suppress(pa.ArrowInvalid):
            values = numbers(_without_blanks(text).cast(pa.float64()), np.float64, np.nan)
            return np.where(np.isfinite(values), values, np.nan)
        values = self._sheet.numbers_in(text)
        is_unclear = np.isnan(values) & ~is_missing(text)
        self.refuse(
            is_unclear,
            f"{self.heading(role)} is {text[is_unclear.argmax()].as_py()!r}, which is not clearly "
            "a number. Write it like 1234.5, without a thousands separator.",
        )
        return values
