"""The header and the rows of a table that somebody typed, be it text or a workbook."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core.arrays import arrow, numbers, scalar
from tims2parquet.errors import QueryError

#: The number of a line in the file, and its cells.
Row = tuple[int, list[str]]
#: Tells whether a heading is one of those that a table of this kind must have.
IsKey = Callable[[str], bool]

HEADER_WITHIN_ROWS = 200
_PART_ROWS = 2**14


def visible(text: str) -> str:
    """Remove what exports leave and nobody sees, and make all spaces plain."""
    return text.replace("\0", "").replace("\ufeff", "").replace("\xa0", " ")


def find_header(rows: Iterable[Row], is_key: IsKey) -> Row | None:
    """Find the header among the first rows. A title may hold a key too, but has fewer cells."""
    tidy = ((line, [" ".join(cell.split()) for cell in cells]) for line, cells in rows)
    first = islice((row for row in tidy if any(row[1])), HEADER_WITHIN_ROWS)
    headers = [row for row in first if any(map(is_key, row[1]))]
    if not headers:
        return None
    line, cells = max(headers, key=lambda row: sum(map(bool, row[1])))
    return line, cells[: max(k for k, cell in enumerate(cells) if cell) + 1]


def as_batch(columns: Sequence[pa.Array], lines: NDArray[np.int64]) -> pa.Table:
    """Make a batch: a table's columns, named by their places, and then each row's line."""
    return pa.table([*columns, arrow(lines)], names=[*map(str, range(len(columns))), "line"])


def batches_of(name: str, header: Sequence[str], rows: Iterable[Row]) -> Iterator[pa.Table]:
    """Turn rows of any length into batches that have a column for each heading."""
    width, rows = len(header), iter(rows)
    # A million rows of Python strings would take a gigabyte, so they are taken in parts.
    while part := list(islice(rows, _PART_ROWS)):
        for line, cells in part:
            if len(cells) > width and "".join(cells[width:]).strip():
                raise _too_many_values(name, line)
            cells += [""] * (width - len(cells))
        columns = [arrow([cells[k] for _, cells in part]) for k in range(width)]
        yield tidied(name, header, columns, np.array([line for line, _ in part]))


def tidied(
    name: str, header: Sequence[str], columns: Sequence[pa.Array], lines: NDArray[np.int64]
) -> pa.Table:
    """Make a batch of trimmed text, without empty rows and repetitions of the header."""
    columns = list(map(pc.utf8_trim_whitespace, columns))
    for surplus in columns[len(header) :]:
        if (is_filled := numbers(pc.binary_length(surplus), np.bool_)).any():
            raise _too_many_values(name, lines[is_filled.argmax()])
    batch = as_batch(columns[: len(header)], lines)
    for texts in ([""] * len(header), header):
        tests = (pc.equal(batch[k], scalar(text)) for k, text in enumerate(texts))
        batch = without_rows(batch, tests)
    return batch


def without_rows(batch: pa.Table, tests: Iterable[pa.ChunkedArray]) -> pa.Table:
    """Leave out the rows that pass all tests. The first test usually shows that there are none."""
    passes = np.ones(len(batch), np.bool_)
    for test in tests:
        passes &= numbers(test, np.bool_)
        if not passes.any():
            return batch
    return batch.filter(arrow(~passes))


def _too_many_values(name: str, line: int) -> QueryError:
    return QueryError(
        f"{name}, line {line}: there are more values than headings. Give each column a heading, "
        "and put values that contain the separator in double quotes."
    )
