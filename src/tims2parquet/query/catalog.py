"""A DuckDB connection in which each view and macro is defined when a query first names it.

Defining a view lists its files, which takes a while in a large dataset.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from tims2parquet.errors import QueryError
from tims2parquet.query import views

_WORD = re.compile(r"\w+")
_TEXT = re.compile(r"'[^']*'")
_LISTS_EVERYTHING = re.compile(r"\b(show|describe|pragma|information_schema|duckdb_\w+)\b", re.I)


class Catalog:
    def __init__(self, root: Path) -> None:
        views.require_plain_path(root)
        self._root = root
        self._scratch = TemporaryDirectory(prefix="tims2parquet-", ignore_cleanup_errors=True)
        # DuckDB would spill into the working directory, which may be a run or a dataset.
        spill = str(Path(self._scratch.name, "spill"))
        self.connection = duckdb.connect(config={"temp_directory": spill})
        self.connection.execute("SET enable_progress_bar = false")
        self.connection.execute("SET python_scan_all_frames = true")
        self._runs: Sequence[str] = ()
        self._statements: dict[str, str] = {}
        self._defined: set[str] = set()
        #: What defines each Python function of SQL, once.
        self.functions: dict[str, Callable[[duckdb.DuckDBPyConnection], None]] = {}

    def show(self, runs: Sequence[str], statements: dict[str, str]) -> None:
        """Present these runs from now on, with these statements defining further names."""
        if (runs, statements) != (self._runs, self._statements):
            self._runs, self._statements = runs, statements
            self._defined = set()

    @property
    def tables(self) -> list[str]:
        derived = [name for name, sql in self._statements.items() if " VIEW " in sql[:30]]
        return sorted({*views.STORED.values(), *derived})

    def sql(self, query: str, parameters: Any = None) -> duckdb.DuckDBPyRelation:
        with self.explaining():
            if _LISTS_EVERYTHING.search(query):
                self.define_all()
            self._define_named_in(query)
            return self.connection.sql(query, params=parameters)

    def define_all(self) -> None:
        self._define_named_in(" ".join([*views.STORED, *self._statements, *self.functions]))

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn DuckDB's errors into ours, with what the user could have named."""
        try:
            yield
        except (duckdb.CatalogException, duckdb.BinderException, duckdb.ParserException) as error:
            macros = sorted({*self._statements, *self.functions} - {*self.tables})
            public = ", ".join(name for name in macros if not name.startswith("_"))
            raise QueryError(
                f"{error}\n\nTables: {', '.join(self.tables)}\nFunctions: {public}"
            ) from None
        except duckdb.Error as error:
            is_ours = self._root.as_posix() in str(error)
            remedy = "\n\n`tims2parquet check` lists the damaged files of a dataset."
            raise QueryError(f"{error}{remedy if is_ours else ''}") from None

    def close(self) -> None:
        self.connection.close()
        self._scratch.cleanup()

    def _define_named_in(self, sql: str) -> None:
        for name in dict.fromkeys(_WORD.findall(sql.lower())):
            if name in self.functions:
                self.functions.pop(name)(self.connection)
            elif name not in self._defined and (name in views.STORED or name in self._statements):
                self._defined.add(name)
                try:
                    self._define(name)
                except BaseException:
                    self._defined.discard(name)
                    raise

    def _define(self, name: str) -> None:
        if name in views.STORED:
            table = views.STORED[name]
            first = views.empty_file(Path(self._scratch.name), table)
            patterns = [views.file_pattern(self._root, table, run) for run in self._runs]
            self.connection.execute(views.stored_view(name, [first, *patterns]))
        else:
            self._define_named_in(_TEXT.sub("", self._statements[name]))
            self.connection.execute(self._statements[name])
