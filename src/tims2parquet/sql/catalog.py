"""A DuckDB connection in which each view and macro is defined when a query first names it.

Defining a view lists its files, which takes a while in a large dataset.
"""

import os
import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa

from tims2parquet.errors import QueryError
from tims2parquet.sql import views

_WORD = re.compile(r'(\w+)("?\s*(?:/\*.*?\*/\s*)?\()?')
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
# A join passes up to this many distinct keys on to a scan, which skips the files of all others.
_SETTINGS = "SET GLOBAL dynamic_or_filter_threshold = 4096"
_LISTS_EVERYTHING = re.compile(r"\b(show|describe|pragma|information_schema|duckdb_\w+)\b", re.I)


@cache
def _scratch() -> TemporaryDirectory[str]:
    """It lasts as long as the process, since a relation can outlive its dataset."""
    return TemporaryDirectory(prefix="tims2parquet-", ignore_cleanup_errors=True)


# DuckDB looks for an unknown table among Python's variables, where it may find one of ours.
_NOT_A_DATAFRAME = re.compile(r'Python Object "(\w+)" of type')
_NO_SAMPLES = "\n\nThe samples table comes from a sheet: add --samples FILE (samples= in Python)."


class Catalog:
    def __init__(self, root: Path) -> None:
        views.require_plain_path(root)
        self._root = root
        # DuckDB would spill into the working directory, which may be a run or a dataset.
        spill = str(Path(_scratch().name, os.urandom(8).hex()))
        self.connection = duckdb.connect(config={"temp_directory": spill})
        # In a notebook without ipywidgets there is no bar, and DuckDB refuses even to turn it off.
        with suppress(duckdb.InvalidInputException):
            self.connection.execute("SET enable_progress_bar = false")
        self.connection.execute("SET python_scan_all_frames = true")
        self.connection.execute(_SETTINGS)
        self._runs: Sequence[str] = ()
        self._statements: dict[str, str] = {}
        self._defined: set[str] = set()
        self._registered: set[str] = set()
        #: What defines each Python function of SQL, once.
        self.functions: dict[str, Callable[[duckdb.DuckDBPyConnection], None]] = {}

    def show(self, runs: Sequence[str], statements: dict[str, str]) -> None:
        """Present these runs from now on, with these statements defining further names."""
        if (runs, statements) != (self._runs, self._statements):
            self._runs, self._statements = runs, statements
            self._defined = set()

    @property
    def tables(self) -> list[str]:
        names = [*views.STORED, *self._statements]
        return sorted(name for name in names if name[0] != "_" and not self._is_macro(name))

    @property
    def macros(self) -> list[str]:
        names = [*filter(self._is_macro, self._statements), *self.functions]
        return sorted(name for name in names if name[0] != "_")

    def sql(self, query: str, parameters: Any = None) -> duckdb.DuckDBPyRelation:
        with self.explaining():
            if _LISTS_EVERYTHING.search(query):
                self.define_all()
            self._define_named_in(query)
            relation = self.connection.sql(query, params=parameters)
        if relation is not None:
            # In DuckDB 1.4 a relation would not keep its connection open once the dataset is gone.
            weakref.finalize(relation, id, self.connection)
        return relation

    def fetch(self, query: str) -> pa.Table:
        """All rows of one of our own queries. Unlike a relation, this binds the query once."""
        with self.explaining(), self.connection.cursor() as cursor:
            self._define_named_in(query)
            cursor.execute(f"CREATE TEMPORARY TABLE _result AS {query}")
            return pa.table(cursor.table("_result"))

    def define_all(self) -> None:
        self._define_named_in(self._every_name())

    def script(self, runs: Sequence[str | None]) -> str:
        """SQL that defines every view and macro over `runs`, in which None is all of them."""
        statements = [_SETTINGS]
        for name in self._needed_by(self._every_name(), set()):
            if name in views.STORED:
                statements.append(views.stored_view(name, self._patterns(name, runs)))
            else:
                statements.append(self._statements[name])
        return "".join(f"{statement};\n\n" for statement in statements)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn DuckDB's errors into ours, with what the user could have named."""
        try:
            yield
        except (duckdb.CatalogException, duckdb.BinderException, duckdb.ParserException) as error:
            raise self._with_names(str(error)) from None
        except (duckdb.Error, OSError) as error:
            # An error that is met while rows stream through Arrow arrives as an OSError.
            if isinstance(error, OSError) and error.errno is not None:
                raise
            message = str(error).removeprefix("Invalid Input Error: ")
            if variable := _NOT_A_DATAFRAME.match(message):
                raise self._with_names(f"Table with name {variable[1]} does not exist!") from None
            if self._root.as_posix() in message:
                message += "\n\n`tims2parquet check` lists the damaged files of a dataset."
            raise QueryError(message) from None

    def close(self) -> None:
        self.connection.close()

    def _with_names(self, message: str) -> QueryError:
        hint = _NO_SAMPLES if "Table with name samples " in message else ""
        return QueryError(
            f"{message}{hint}\n\nTables: {', '.join(self.tables)}\n"
            f"Functions: {', '.join(self.macros)}"
        )

    def _is_macro(self, name: str) -> bool:
        return self._statements.get(name, "").startswith("CREATE OR REPLACE MACRO")

    def _every_name(self) -> str:
        return " ".join(f"{name}()" for name in [*views.STORED, *self._statements, *self.functions])

    def _patterns(self, name: str, runs: Sequence[str | None]) -> list[str]:
        return [views.file_pattern(self._root, views.STORED[name], run) for run in runs]

    def _needed_by(self, sql: str, seen: set[str]) -> Iterator[str]:
        """The views and macros that `sql` names, each after those that it is built on."""
        for name, is_called in _WORD.findall(sql.lower()):
            # `spectrum` and `tic` are columns too.
            is_known = is_called if self._is_macro(name) else name in self._statements
            if name not in seen and (is_known or name in views.STORED):
                seen.add(name)
                yield from self._needed_by(_QUOTED.sub("", self._statements.get(name, "")), seen)
                yield name

    def _define_named_in(self, sql: str) -> None:
        words = {word for word, _ in _WORD.findall(sql.lower())}
        for name in (self.functions.keys() & words) - self._registered:
            self.functions[name](self.connection)
            self._registered.add(name)
        for name in self._needed_by(sql, set(self._defined)):
            if name in views.STORED:
                first = views.empty_file(Path(_scratch().name), self._root, views.STORED[name])
                statement = views.stored_view(name, [first, *self._patterns(name, self._runs)])
            else:
                statement = self._statements[name]
            self.connection.execute(statement)
            self._defined.add(name)
