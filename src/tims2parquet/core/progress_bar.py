"""DuckDB's own progress bar, which must not appear among a command's rows."""

from contextlib import suppress
from typing import Any


def hide_progress_bar(connection: Any) -> None:
    import duckdb

    # In a notebook without ipywidgets there is no bar, and DuckDB refuses even to turn it off.
    with suppress(duckdb.InvalidInputException):
        connection.execute("SET enable_progress_bar = false")
