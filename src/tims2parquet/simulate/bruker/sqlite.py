"""Creates and fills SQLite tables from columns."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

INTEGER, REAL, TEXT = "INTEGER NOT NULL", "REAL NOT NULL", "TEXT NOT NULL"
NULLABLE_INTEGER, NULLABLE_REAL, NULLABLE_TEXT, ANY = "INTEGER", "REAL", "TEXT", ""
CHUNK_ROWS = 50_000

Columns = Mapping[str, tuple[str, Any]]


def write_rows(
    database: sqlite3.Connection,
    table: str,
    types: Mapping[str, str],
    rows: Iterable[Sequence[Any]] = (),
    key_columns: int = 1,
) -> None:
    """Create a table whose first `key_columns` columns are its primary key, and insert `rows`."""
    parts = [f"{name} {kind}" for name, kind in types.items()]
    if key_columns:
        parts.append(f"PRIMARY KEY ({', '.join(list(types)[:key_columns])})")
    # The instrument stores tables with a compound key in the key's index, which readers can tell.
    storage = " WITHOUT ROWID" if key_columns > 1 else ""
    database.execute(f"CREATE TABLE {table} ({', '.join(parts)}){storage}")
    database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(types))})", rows)


def write_columns(
    database: sqlite3.Connection, table: str, columns: Columns, key_columns: int = 1
) -> None:
    """As `write_rows`, from each column's type and its array, or one value for all its rows.

    Masked elements become NULL.
    """
    types = {name: kind for name, (kind, _) in columns.items()}
    write_rows(database, table, types, _rows([v for _, v in columns.values()]), key_columns)


def null_where(condition: Any, values: Any) -> Any:
    return np.ma.masked_array(values, condition)


def _rows(columns: list[Any]) -> Iterator[tuple[Any, ...]]:
    count = len(columns[0])
    for start in range(0, count, CHUNK_ROWS):
        stop = min(start + CHUNK_ROWS, count)
        chunk = [
            column[start:stop].tolist() if np.ndim(column) else [column] * (stop - start)
            for column in columns
        ]
        yield from zip(*chunk, strict=True)
