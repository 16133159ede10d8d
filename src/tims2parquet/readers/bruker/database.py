"""Reading `analysis.tdf` or `analysis.tsf` without a lock and without a write."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core.arrays import positions_in
from tims2parquet.errors import RunError

# SQLite's integers in these tables are far below 2^53, so one type serves, with NaN for NULL.
Numbers = dict[str, NDArray[np.float64]]

_PART_ROWS = 2**14


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class Database:
    """Tables and columns vary with the schema: a missing table is empty, a missing column NULL."""

    def __init__(self, path: Path, shown_as: Path | None = None) -> None:
        self._shown_as = shown_as or path
        # SQLite refuses a URI with a host, which is how a Windows share would come out.
        location = path.as_uri().removeprefix("file:")
        self._uri = f"file:{location if location.startswith('///') else '//' + location}"
        with self.connect() as connection:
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
        except (sqlite3.Error, pa.ArrowInvalid, pa.ArrowTypeError, UnicodeError) as error:
            raise self.damaged(str(error)) from None

    def damaged(self, cause: str) -> RunError:
        return RunError(
            f"{self._shown_as} is not an intact timsTOF SQLite database: {cause}. "
            "Copy the run again from its source."
        )

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        """A connection for one piece of work, so that threads share none."""
        # Even a read-only open leaves a -shm file in the run; an immutable one touches nothing.
        uri = f"{self._uri}?immutable=1"
        with (
            self.interpreting(),
            closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as connection,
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
        with self.connect() as connection:
            return connection.execute(self._select(table, names, order)).fetchall()

    def numbers(
        self, table: str, names: Sequence[str], order: str = "", where: str = "1"
    ) -> Numbers:
        columns = np.empty((len(names), 0))
        if self.columns(table):
            with self.connect() as connection:
                ((count,),) = connection.execute(
                    f"SELECT count(*) FROM {quoted(table)} WHERE {where}"
                )
                columns = np.empty((len(names), count))
                cursor = connection.execute(self._select(table, names, order, where))
                flat = chain.from_iterable(cursor)
                # In parts, so that a table of a million rows is in memory only once.
                for start in range(0, count, _PART_ROWS):
                    part = columns[:, start : start + _PART_ROWS]
                    try:
                        part.T.flat = np.fromiter(flat, np.float64, part.size)
                    except ValueError as error:
                        raise self.damaged(f"{table} lacks a number ({error})") from None
                    part[np.isinf(part)] = np.nan
        return dict(zip(names, columns, strict=True))

    def settings(self) -> dict[str, str]:
        """The run's `GlobalMetadata`."""
        rows = self.rows("GlobalMetadata", ["Key", "Value"])
        return {str(key): str(value) for key, value in rows if value is not None}

    def _select(self, table: str, names: Sequence[str], order: str, where: str = "1") -> str:
        selected = ", ".join(quoted(name) if self.has(table, name) else "NULL" for name in names)
        ordering = f" ORDER BY {order}" if order else ""
        return f"SELECT {selected} FROM {quoted(table)} WHERE {where}{ordering}"


def take(values: NDArray[np.float64], positions: NDArray[np.int64]) -> NDArray[np.float64]:
    """`values[positions]`, with NaN at position -1."""
    return np.append(values, np.nan)[positions]


def rows_by_id(table: Numbers, ids: NDArray[np.float64]) -> Numbers:
    """The row with each `Id`, and NaN where there is none."""
    positions = positions_in(table["Id"], ids)
    return {name: take(values, positions) for name, values in table.items()}
