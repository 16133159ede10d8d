"""What the text of a cell means: nothing, a number or a charge."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core.arrays import arrow, is_number, numbers, scalar
from tims2parquet.inputs.headings import SECONDS_IN
from tims2parquet.inputs.messages import quoted
from tims2parquet.inputs.rows import visible

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

#: What a spreadsheet's last row may be called.
TOTALS = r"(?i)^\W*(total|sum)\W*$"

_WORDS_FOR_NOTHING = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"]
_WORDS_FOR_NOTHING += ["not available", "not applicable"]
_CASES = (str.lower, str.upper, str.capitalize, str.title)
# "Na" is sodium.
_MISSING = arrow(
    sorted({case(w) for w in _WORDS_FOR_NOTHING for case in _CASES} - {"Na"} | {"NaN"})
)
_NUMBER = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"
_MAYBE_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
#: Beside a decimal mark, another mark can only group thousands.
_GROUPED = {
    rf"^[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+[{decimal}]\d+$": mark
    for mark, decimal in ((",", "."), (".", ","), (" ", ".,"))
}
TIME_IN_CELL = rf"(?i)^(.*?)\s*({'|'.join(SECONDS_IN)})\.?$"
_CHARGE = re.compile(r"([+-]?)(\d{1,3})(?:[.,]0*)?([+-]?)")


def matches(cells: pa.Array, pattern: str) -> Flags:
    return numbers(pc.match_substring_regex(cells, pattern), np.bool_)


def is_filled(cells: pa.Array) -> Flags:
    return numbers(pc.binary_length(cells), np.bool_)


def with_nulls(cells: pa.Array) -> pa.Array:
    """Put NULL in place of each way to say that there is no value."""
    is_missing = pc.is_in(cells, _MISSING)
    if not is_missing.true_count:
        return cells
    return pc.if_else(is_missing, scalar(None, cells.type), cells)


def charge_of(word: str) -> int:
    """Read a charge such as 2, 2+, -1 or ++. An empty cell gives 0."""
    word = word.replace("\N{MINUS SIGN}", "-")
    if found := _CHARGE.fullmatch(word):
        return int((found[1] or found[3]) + found[2])
    if word.strip("+") and word.strip("-"):
        raise ValueError(f"the charge {quoted(word)} is no whole number. Write it like 2 or -1")
    return word.count("+") - word.count("-")


def numbers_in(cells: pa.Array, decimal_mark: str) -> Floats:
    """Return NaN where text is no number, or where its point or comma might group thousands."""
    if decimal_mark == ".":
        with suppress(pa.ArrowInvalid):
            # A cast is slow to fail, since it goes on to the last cell.
            cells[:16].cast(pa.float64())
            return numbers(cells.cast(pa.float64()), np.float64, np.nan)
    for grouped, mark in _GROUPED.items():
        is_grouped = pc.match_substring_regex(cells, grouped)
        cells = pc.if_else(is_grouped, pc.replace_substring(cells, mark, ""), cells)
    is_clear = matches(cells, _NUMBER)
    other_mark = "," if decimal_mark == "." else r"\."
    is_clear &= ~(matches(cells, _MAYBE_THOUSANDS) & matches(cells, other_mark))
    values = np.full(len(cells), np.nan)
    clear = pc.replace_substring(cells.filter(arrow(is_clear)), ",", ".")
    values[is_clear] = numbers(pc.utf8_ltrim(clear, "+").cast(pa.float64()), np.float64)
    return values


def has_mark(cells: pa.Array, mark: str, clearly: bool) -> bool:
    """Tell whether a number has a mark. With `clearly`, it must not be able to group digits."""
    marked = cells.filter(pc.match_substring(cells, mark))
    marked = pc.replace_substring_regex(marked, TIME_IN_CELL, r"\1")
    for grouped, thousands_mark in _GROUPED.items():
        if thousands_mark != mark and matches(marked, grouped).any():
            return True
    is_numeric = matches(marked, _NUMBER)
    return bool((is_numeric & ~matches(marked, _MAYBE_THOUSANDS) if clearly else is_numeric).any())


def is_plain(kind: pa.DataType) -> bool:
    """Tell whether a type is one that every output format has."""
    tests = (pa.types.is_boolean, pa.types.is_date, pa.types.is_time, pa.types.is_timestamp)
    return is_number(kind) or any(test(kind) for test in tests)


def as_text(cells: pa.Array) -> pa.Array:
    """Spell a column of any type as trimmed text, with "" for NULL."""
    kind = cells.type
    if pa.types.is_floating(kind):
        cells = pc.if_else(cells.is_null(nan_is_null=True), scalar(None, kind), cells)
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        # A Parquet file may call any bytes text, and only a cast from binary checks them.
        cells = cells.cast(pa.binary())
    if is_plain(kind) or pa.types.is_binary(cells.type) or pa.types.is_null(kind):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            texts = cells.cast(pa.string()).fill_null(scalar(""))
            if not pc.match_substring(texts, "\0").true_count:
                return pc.utf8_trim_whitespace(texts)
    spelled = (
        cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)
        for cell in ("" if cell is None else cell for cell in cells.to_pylist())
    )
    return arrow([visible(text).strip() for text in spelled], pa.string())
