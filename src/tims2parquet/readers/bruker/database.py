"""Reading `analysis.tdf` or `analysis.tsf` without a lock and without a write."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import adbc_driver_sqlite
import numpy as np
import pyarrow as pa
from adbc_driver_manager import AdbcConnection, AdbcStatement
from adbc_driver_manager import Error as DriverError
from numpy.typing import NDArray

from tims2parquet.core.arrays import numbers, positions_in
from tims2parquet.errors import RunError

# SQLite's integers in these tables are far below 2^53, so one type serves, with NaN for NULL.
Numbers = dict[str, NDArray[np.float64]]

#: The types of `Database.batches`, each as an example in SQL.
NUMBER, TEXT, BYTES = "0.0", "''", "x'00'"
_TYPES = {NUMBER: pa.float64(), TEXT: pa.string(), BYTES: pa.binary()}
_PART_ROWS = 2**16
_BATCH_ROWS = adbc_driver_sqlite.StatementOptions.BATCH_ROWS.value


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class Database:
    """Tables and columns vary with the schema: a missing table is empty, a missing column NULL."""

    def __init__(self, path: Path, shown_as: Path | None = None) -> None:
        self._shown_as = shown_as or path
        # SQLite refuses a URI with a host, which is how a Windows share would come out.
        location = path.as_uri().removeprefix("file:")
        location = location if location.startswith("///") else f"//{location}"
        # Even a read-only open leaves a -shm file in the run; an immutable one touches nothing.
        self._uri = f"file:{location}?mode=ro&immutable=1"
        with self._connect() as connection:
            # A virtual table, which another tool may have added, has no page and may not open.
            listed = connection.execute(
                "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
            )
            self.tables = [name for (name,) in listed if not name.startswith("sqlite_")]
            self._columns = {
                name.lower(): [
                    row[1] for row in connection.execute(f"PRAGMA table_info({quoted(name)})")
                ]
                for name in self.tables
            }

    @contextmanager
    def interpreting(self) -> Iterator[None]:
        """Blame the database for values that SQLite, numpy or Arrow cannot take."""
        try:
            yield
        except (
            sqlite3.Error,
            DriverError,
            pa.ArrowInvalid,
            pa.ArrowTypeError,
            UnicodeError,
        ) as error:
            raise self.damaged(str(error)) from None

    def damaged(self, cause: str) -> RunError:
        return RunError(
            f"{self._shown_as} is not an intact timsTOF SQLite database: {cause}. "
            "Copy the run again from its source."
        )

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        """A connection for one piece of work, so that threads share none."""
        with (
            self.interpreting(),
            closing(sqlite3.connect(self._uri, uri=True, check_same_thread=False)) as connection,
        ):
            connection.text_factory = partial(str, encoding="utf-8", errors="replace")
            yield connection

    def columns(self, table: str) -> list[str]:
        return self._columns.get(table.lower(), [])

    def has(self, table: str, column: str) -> bool:
        return column.lower() in map(str.lower, self.columns(table))

    def rows(self, table: str, names: Sequence[str], order: str = "") -> list[tuple[Any, ...]]:
        if not self.columns(table):
            return []
        selected = ", ".join(self._column(table, name) for name in names)
        ordering = f" ORDER BY {order}" if order else ""
        with self._connect() as connection:
            return connection.execute(
                f"SELECT {selected} FROM {quoted(table)}{ordering}"
            ).fetchall()

    def numbers(
        self, table: str, names: Sequence[str], order: str = "", where: str = "1"
    ) -> Numbers:
        """Some columns as arrays, sorted by the one named in `order`."""
        values = [(_as_number(self._column(table, name)), NUMBER) for name in names]
        parts = {name: [np.empty(0)] for name in names}
        for batch in self.batches(table, values, where) if self.columns(table) else ():
            for name, column in zip(names, batch.columns, strict=True):
                parts[name].append(numbers(column, np.float64, np.nan))
                parts[name][-1][np.isinf(parts[name][-1])] = np.nan
        columns = {name: np.concatenate(parts.pop(name)) for name in names}
        if not order:
            return columns
        # NULL comes first, as it does in `rows`.
        positions = np.argsort(np.nan_to_num(columns[order], nan=-np.inf), kind="stable")
        return {name: column[positions] for name, column in columns.items()}

    def batches(
        self, table: str, columns: Sequence[tuple[str, str]], where: str = "1"
    ) -> Iterator[pa.RecordBatch]:
        """A long table through SQLite's Arrow driver, which needs neither objects nor the GIL.

        Each column is an SQL expression and its type: `NUMBER`, `TEXT` or `BYTES`.
        """
        values, examples = (", ".join(part) for part in zip(*columns, strict=True))
        # The driver takes the types from the first rows, so a row of examples goes first.
        query = f"SELECT {examples} UNION ALL SELECT {values} FROM {quoted(table)} WHERE {where}"
        with (
            self.interpreting(),
            adbc_driver_sqlite.connect(self._uri) as database,
            AdbcConnection(database) as connection,
            AdbcStatement(connection) as statement,
        ):
            statement.set_options(**{_BATCH_ROWS: str(_PART_ROWS)})
            statement.set_sql_query(query)
            try:
                with pa.RecordBatchReader.from_stream(statement.execute_query()[0]) as reader:
                    if reader.schema.types != [_TYPES[example] for _, example in columns]:
                        raise self.damaged(f"{table} lacks a number")
                    for number, batch in enumerate(reader):
                        yield batch.slice(number == 0)
            except OSError as error:
                raise self.damaged(f"{table} cannot be read ({error})") from None

    def settings(self) -> dict[str, str]:
        """The run's `GlobalMetadata`."""
        rows = self.rows("GlobalMetadata", ["Key", "Value"])
        return {str(key): str(value) for key, value in rows if value is not None}

    def _column(self, table: str, name: str) -> str:
        return quoted(name) if self.has(table, name) else "NULL"


def _as_number(value: str) -> str:
    """SQL for a value that stays as it is, unless it is text that spells a number."""
    converted = f"CAST({value} AS REAL)"
    # SQLite sorts every number before any text or blob.
    return f"CASE WHEN {value} >= '' AND {value} = {converted} THEN {converted} ELSE {value} END"


def take(values: NDArray[np.float64], positions: NDArray[np.int64]) -> NDArray[np.float64]:
    """`values[positions]`, with NaN at position -1."""
    return np.append(values, np.nan)[positions]


def rows_by_id(table: Numbers, ids: NDArray[np.float64]) -> Numbers:
    """The row with each `Id`, and NaN where there is none."""
    positions = positions_in(table["Id"], ids)
    return {name: take(values, positions) for name, values in table.items()}
