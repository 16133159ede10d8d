"""Opening a user's table: text, gzip, a workbook, Parquet or a dataframe, always in batches."""

import filecmp
import gzip
import os
import re
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from io import BufferedIOBase
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from tims2parquet.core.arrays import gathered
from tims2parquet.core.leftovers import scratch_folder
from tims2parquet.core.tables import as_table
from tims2parquet.errors import QueryError
from tims2parquet.inputs import workbooks
from tims2parquet.inputs.messages import warn
from tims2parquet.inputs.rows import IsKey, as_batch, batches_of, find_header, without_rows

Source = TypeVar("Source")
Result = TypeVar("Result")

BATCH_ROWS, _BATCH_BYTES = 2**16, 2**24


class NoRowsError(QueryError):
    """A table that has only a header."""


@dataclass(frozen=True)
class Table:
    """A header, and a way to read the rows below it."""

    #: For messages.
    name: str
    header: Sequence[str]
    #: Each call reads the rows again, as batches of `rows.as_batch`.
    parts: Callable[[], Iterable[pa.Table]]
    #: Whether all cells are trimmed text, whose types are still to be found.
    is_text: bool = False
    #: Of a text file.
    separator: str | None = None
    #: The first line of a text file.
    title: str = ""
    path: Path | None = None
    #: What the numbers of the rows count, for messages.
    unit_of_place: str = "line"

    def batches(self) -> Iterator[pa.Table]:
        """Yield the rows in batches of a bounded size. Refuse a table that has none."""
        is_empty = True
        for batch in gathered(self.parts(), BATCH_ROWS, _BATCH_BYTES):
            is_empty = False
            yield batch
        if is_empty:
            raise NoRowsError(f"{self.name} has no rows below its header. Add some.")

    def require_last_row(self, least_cells: int) -> None:
        """Refuse a text file that ends without a line break, before its last row has its cells."""
        if not (self.separator and self.path):
            return
        with opened(self.name, self.path) as file:
            # A compressed file shows by itself that it was cut off.
            if isinstance(file, gzip.GzipFile):
                return
            file.seek(max(file.seek(0, os.SEEK_END) - 2**20, 0))
            last = re.split(rb"[\r\n]", file.read())[-1]
        if last.strip(b"\0\x1a ") and last.count(self.separator.encode()) < least_cells - 1:
            raise QueryError(f"{self.name} ends in the middle of a row. Copy or write it again.")

    def whole(self, most_rows: int) -> pa.Table:
        """Return all rows as one batch, unless they are more than `most_rows`."""
        batches, count = [], 0
        for batch in self.batches():
            batches.append(batch)
            if (count := count + len(batch)) > most_rows:
                raise QueryError(
                    f"{self.name} has more than {most_rows:,} rows, which is the limit for such a "
                    "table. Check that it is the right file, or split it."
                )
        return pa.concat_tables(batches)


def sources_in(given: Any) -> list[Any]:
    """List the tables of an argument. A file that is given twice, or as a copy, counts once."""
    is_several = isinstance(given, list | tuple) and not any(isinstance(x, Mapping) for x in given)
    sources: list[Any] = []
    for source in given if is_several and given else [given]:
        if not any(_is_same(source, earlier) for earlier in sources):
            sources.append(source)
    return sources


def each_with_rows(read: Callable[[Source], Result], sources: Sequence[Source]) -> list[Result]:
    """Read some results. One without rows, as a blank's is, is passed over if others have some."""
    results, errors = [], []
    for source in sources:
        try:
            results.append(read(source))
        except NoRowsError as error:
            errors.append(error)
    if errors and not results:
        raise errors[0]
    for each in errors:
        warn(str(each).removesuffix(" Add some."))
    return results


def _is_same(first: Any, second: Any) -> bool:
    if isinstance(first, str | PathLike) and isinstance(second, str | PathLike):
        # A file that cannot be read is reported when it is opened.
        with suppress(OSError, ValueError):
            return Path(first).samefile(second) or filecmp.cmp(first, second, shallow=False)
    return first is second


def open_table(source: Any, is_key: IsKey, needed: str) -> Table:
    """Open a table whose header has a heading that `is_key`, which `needed` describes."""
    table: Table | None
    if isinstance(source, Table):
        return source
    if not isinstance(source, str | PathLike):
        name, whole = "The table", as_table("The argument", source)
        table = typed_table(name, whole.column_names, lambda: whole.to_batches(BATCH_ROWS))
    else:
        name = str(Path(source))
        path = _rereadable(name)
        table = _file_table(name, path, is_key, needed)
        table = table and replace(table, path=path)
    if table is None or not any(map(is_key, table.header)):
        raise QueryError(f"{name} has no header row with {needed}. Add one, or rename a column.")
    return table


@contextmanager
def opened(name: str, path: Path) -> Iterator[BufferedIOBase]:
    """Open a file, which may be compressed. Explain any failure to read it."""
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (OSError, EOFError, zlib.error, pa.ArrowException, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise QueryError(f"{name} cannot be read: {cause}. Check the path and the file.") from None


def _rereadable(name: str) -> Path:
    """Return the file's path, or that of a copy if it is a pipe, which can be read only once."""
    path = Path(name).absolute()
    if not os.path.exists(path) or not path.is_fifo():  # noqa: PTH110
        return path
    copy = scratch_folder() / f"piped-{os.urandom(8).hex()}{path.suffix}"
    with opened(name, path) as pipe, copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy


def _file_table(name: str, path: Path, is_key: IsKey, needed: str) -> Table | None:
    from tims2parquet.inputs.text_files import text_batches, text_header

    with opened(name, path) as file:
        if (suffix := path.suffix.lower()) in workbooks.SUFFIXES:
            return _workbook_table(
                name, workbooks.sheets_of(name, suffix, file.read()), is_key, needed
            )
        if file.read(4) == b"PAR1":
            return _parquet_table(name, path)
        file.seek(0)
        if not (header := text_header(name, file, is_key)):
            return None

    def parts() -> Iterator[pa.Table]:
        with opened(name, path) as file:
            yield from text_batches(name, file, header)

    return Table(name, header.headings, parts, True, header.separator, header.title)


def _workbook_table(
    name: str, sheets: list[workbooks.Sheet], is_key: IsKey, needed: str
) -> Table | None:
    found = [(sheet, row) for sheet in sheets if (row := find_header(sheet(), is_key))]
    if len(found) > 1:
        raise QueryError(
            f"{name} has {len(found)} sheets with {needed}. Save the one you mean alone."
        )
    if not found:
        return None
    sheet, (line, header) = found[0]

    def parts() -> Iterator[pa.Table]:
        return batches_of(name, header, (row for row in sheet() if row[0] > line))

    return Table(name, header, parts, is_text=True)


def _parquet_table(name: str, path: Path) -> Table:
    import pyarrow.parquet as pq

    def parts() -> Iterator[pa.RecordBatch]:
        with opened(name, path) as file:
            # Without these two options, pyarrow holds whole row groups in memory.
            reader = pq.ParquetFile(file, buffer_size=2**18, pre_buffer=False)
            yield from reader.iter_batches(BATCH_ROWS // 2)

    with opened(name, path) as file:
        return typed_table(name, pq.ParquetFile(file).schema_arrow.names, parts)


def typed_table(
    name: str,
    header: Sequence[str],
    batches: Callable[[], Iterable[pa.RecordBatch]],
) -> Table:
    """Make a table of batches that have types of their own. Rows without any value are left out."""
    # pandas stores an index that is not a plain count as a further column.
    kept = [k for k, heading in enumerate(header) if not heading.startswith("__index_level_")]

    def parts() -> Iterator[pa.Table]:
        first = 1
        for batch in batches():
            columns = [_plain(batch.column(k)) for k in kept]
            rows = as_batch(columns, np.arange(first, first + len(batch)))
            first += len(batch)
            yield without_rows(rows, (each.is_null(nan_is_null=True) for each in columns))

    return Table(name, [header[k].strip() for k in kept], parts, unit_of_place="row")


def _plain(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    # polars gives views of text, which most of pyarrow's functions do not take.
    return column.cast(pa.string()) if pa.types.is_string_view(column.type) else column
