"""The rows of a result file, in batches, since a cohort's results can be larger than memory."""

import glob
import gzip
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BufferedIOBase
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from tims2parquet.analysis.identifications.engines import (
    COMET,
    NEEDED,
    PLAIN,
    Engine,
    engine_of,
    names_peptides,
)
from tims2parquet.analysis.identifications.markup import read_markup
from tims2parquet.analysis.sheets import Sheet, read_sheet
from tims2parquet.errors import QueryError
from tims2parquet.sql.constants import literal

BATCH_ROWS = 2**15
_START_BYTES = 2**16


@dataclass(frozen=True)
class ResultFile:
    name: str
    engine: Engine
    header: Sequence[str]
    #: Each call reads the rows again, as lists of columns.
    batches: Callable[[], Iterator[list[pa.Array]]]
    #: Whether the columns are text, whose types are still to be found.
    is_text: bool
    #: Each row's line in the file. By default the rows follow a header in the first line.
    lines: Any = field(default=None, repr=False)
    separator: str | None = "\t"
    #: The run of all rows, where the file names it only once.
    run: str = ""


class UnusualTextError(Exception):
    """A text file is no longer as its engine wrote it, and needs `of_any_sheet`."""


def open_results(source: Any) -> ResultFile:
    return as_written(source) or of_any_sheet(source)


def of_any_sheet(source: Any) -> ResultFile:
    """The slower way, for dataframes and for files as people save them."""
    sheet = read_sheet(source, names_peptides, NEEDED)
    if not (file := of_sheet(sheet)):
        raise QueryError(f"{sheet.source} has no header row with {NEEDED}. Add what is missing.")
    return file


def of_sheet(sheet: Sheet) -> ResultFile | None:
    if not (engine := engine_of(sheet.header)):
        return None
    batches, is_text = _batches_of(sheet.columns), sheet.separator is not None
    return ResultFile(
        sheet.source, engine, sheet.header, batches, is_text, sheet.lines, sheet.separator
    )


def as_written(source: Any) -> ResultFile | None:
    """A file that is just as an engine writes it, or else None."""
    if not isinstance(source, str | PathLike):
        return None
    with _opened(path := Path(source)) as file:
        start = file.read(_START_BYTES).decode("utf-8-sig", "replace")
        if start.lstrip().startswith("<"):
            file.seek(0)
            table = read_markup(str(path), file)
            batches = _batches_of(table.columns)
            return ResultFile(str(path), PLAIN, table.column_names, batches, True, separator=None)
    if start.startswith("PAR1"):
        return _parquet(path)
    lines = [line.rstrip("\r\t").split("\t") for line in start.split("\n", 2)[:2]]
    # Comet puts a line with its version and the name of the searched file above the header.
    run = lines.pop(0)[1] if start.startswith("CometVersion") and len(lines[0]) > 1 else ""
    engine = engine_of(header := lines[0]) if lines else None
    if engine is None or engine is PLAIN or bool(run) != (engine is COMET):
        return None
    skipped = 2 if run else 1
    return ResultFile(
        str(path), engine, header, lambda: _tabbed(path, len(header), skipped), True, run=run
    )


@contextmanager
def _opened(path: Path) -> Iterator[BufferedIOBase]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or error
        raise QueryError(f"{path} cannot be read: {cause}. Check the path and the file.") from None


def _batches_of(columns: Sequence[Any]) -> Callable[[], Iterator[list[pa.Array]]]:
    table = pa.table(list(columns), names=list(map(str, range(len(columns)))))
    return lambda: (batch.columns for batch in table.to_batches(BATCH_ROWS))


def _parquet(path: Path) -> ResultFile | None:
    import pyarrow.parquet as pq

    def batches() -> Iterator[list[pa.Array]]:
        with _opened(path) as file:
            for batch in pq.ParquetFile(file).iter_batches(BATCH_ROWS):
                yield [
                    each.dictionary_decode() if pa.types.is_dictionary(each.type) else each
                    for each in batch.columns
                ]

    with _opened(path) as file:
        header = pq.ParquetFile(file).schema_arrow.names
    engine = engine_of(header)
    return ResultFile(str(path), engine, header, batches, False, separator=None) if engine else None


def _tabbed(path: Path, width: int, skipped: int) -> Iterator[list[pa.Array]]:
    """Engines leave out a row's last empty cells or add one, which pyarrow's reader refuses."""
    import duckdb

    columns = ", ".join(f"c{k}: 'VARCHAR'" for k in range(width + 1))
    query = (
        f"FROM read_csv({literal(glob.escape(str(path.absolute())))}, "
        f"columns = {{{columns}}}, skip = {skipped}, header = false, "
        "delim = '\t', quote = '\"', escape = '\"', auto_detect = false, null_padding = true, "
        "hive_partitioning = false)"
    )
    try:
        # With more threads, DuckDB reads far ahead of us and holds those rows in memory.
        with duckdb.connect(config={"threads": 1, "temp_directory": ""}) as connection:
            # Of the ways to stream rows that all versions of DuckDB have, only this takes a size.
            for batch in connection.sql(query).arrow(BATCH_ROWS):
                if batch.column(width).null_count < len(batch):
                    raise UnusualTextError
                yield batch.columns[:width]
    except (duckdb.Error, OSError, pa.ArrowException):
        raise UnusualTextError from None
