"""A DuckDB database in which each view and macro is defined when a query first names it.

Defining a view verifies its files, which takes a while in a large dataset.
"""

import os
import re
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from typing import Any

import duckdb
import pyarrow as pa

from tims2parquet.core.leftovers import scratch_folder
from tims2parquet.core.progress_bar import hide_progress_bar
from tims2parquet.errors import DatasetError, QueryError
from tims2parquet.sql import views
from tims2parquet.sql.connecting import connect
from tims2parquet.sql.definitions import SETTINGS, Definitions, Namespace, words_in
from tims2parquet.store.base import Store
from tims2parquet.store.snapshots import Snapshot

_LISTS_EVERYTHING = re.compile(r"\b(show|describe|pragma|information_schema|duckdb_\w+)\b", re.I)
# DuckDB looks for an unknown table among the caller's variables, and says so if it finds no table.
_NOT_A_DATAFRAME = re.compile(r'Python Object "(\w+)" of type')
# An error in reading a bucket comes back from DuckDB as text, along with Python's stack.
_OUR_ERROR = re.compile(r"\b(Query|Dataset|Bucket|Access)Error: (s3://.*|SQL cannot.*)")
_HINTS = {
    "samples": "The samples table comes from a sheet: add --samples FILE (samples= in Python).",
    "psms": "The psms table comes from search results: add --psms FILE (psms= in Python).",
}

#: A Python function on Arrow arrays, and the SQL types of its arguments and of its result.
Function = tuple[Callable[..., Any], list[str], str]


class Catalog:
    """Any number of threads may use it. Each has a connection for users' SQL and one for ours.

    Users' connections share their views and tables. Ours have temporary views, so that a query on
    a few runs does not wait for the others, and no view that a user replaces changes our answers.
    """

    def __init__(self, store: Store, functions: Mapping[str, Function]) -> None:
        views.require_plain_path(store)
        self._store = store
        # DuckDB would spill into the working directory, which may be a run or a dataset.
        self._spill = scratch_folder() / os.urandom(8).hex()
        self._database = connect(self._spill, store)
        self._database.execute(SETTINGS)
        self._shared = Namespace(self._cursor(), is_temporary=False)
        self._lock, self._of_thread = threading.Lock(), threading.local()
        self._watched, self._watch_numbers = dict[int, Snapshot](), count()
        self.function_names = list(functions)
        self._unregistered = {**functions, "_is_current": _version_check(self._watched)}

    def connection(self, definitions: Definitions) -> duckdb.DuckDBPyConnection:
        """This thread's connection for users' SQL, with every view and macro defined."""
        with self.explaining(definitions):
            return self._prepared(definitions, f"{definitions.every_name()} {self.function_names}")

    def sql(
        self, definitions: Definitions, query: str, parameters: Any, variables: Mapping[str, Any]
    ) -> duckdb.DuckDBPyRelation:
        """A user's query, which may name a dataframe among `variables` as a table."""
        with self.explaining(definitions):
            if _LISTS_EVERYTHING.search(query):
                self.connection(definitions)
            connection = self._prepared(definitions, query)
            words = words_in(query)
            named = {name: value for name, value in variables.items() if name.lower() in words}
            # DuckDB takes dataframes from the frame that calls it, so that frame has only these.
            call = {"_sql_": connection.sql, "_query_": query, "_parameters_": parameters}
            relation: Any = eval("_sql_(_query_, params=_parameters_)", named | call)
            if relation is not None and definitions.snapshot.is_being_replaced():
                relation = self._checking_versions(relation, definitions)
        if relation is not None:
            # A relation can outlive its dataset. DuckDB frees the Python functions that it calls
            # along with the connection that registered them, and would then crash.
            weakref.finalize(relation, id, (connection, self._database))
        return relation

    def fetch(self, definitions: Definitions, query: str) -> pa.Table:
        """All rows of one of our own queries. Unlike a relation, this binds the query once."""
        with self.explaining(definitions):
            if not hasattr(self._of_thread, "private"):
                cursor = self._cursor()
                cursor.execute("SET python_enable_replacements = false")
                self._of_thread.private = Namespace(cursor, is_temporary=True)
            namespace = self._of_thread.private
            self._restore_scratch()
            namespace.define(definitions, query)
            try:
                namespace.connection.execute(f"CREATE OR REPLACE TEMP TABLE _result AS {query}")
            except BaseException:
                # After Ctrl-C, DuckDB's threads would go on with the query.
                namespace.connection.interrupt()
                raise
            rows = pa.RecordBatchReader.from_stream(
                namespace.connection.table("_result")
            ).read_all()
            namespace.connection.execute("DROP TABLE _result")
            return rows

    @contextmanager
    def explaining(self, definitions: Definitions) -> Iterator[None]:
        """Turn DuckDB's errors into ours, and refuse a result if a run was replaced meanwhile."""
        with definitions.snapshot.unreplaced():
            try:
                yield
            except (
                duckdb.CatalogException,
                duckdb.BinderException,
                duckdb.ParserException,
            ) as error:
                raise self._with_names(definitions, str(error)) from None
            except (duckdb.Error, OSError) as error:
                # An error that is met while rows stream through Arrow arrives as an OSError.
                if isinstance(error, OSError) and error.errno is not None:
                    raise
                message = str(error).removeprefix("Invalid Input Error: ")
                if ours := _OUR_ERROR.search(message):
                    kind = QueryError if ours[1] == "Query" else DatasetError
                    raise kind(ours[2]) from None
                if variable := _NOT_A_DATAFRAME.match(message):
                    message = f"Table with name {variable[1]} does not exist!"
                    raise self._with_names(definitions, message) from None
                if self._store.locate("/")[:-1] in message:
                    message += "\n\n`tims2parquet check` lists the damaged files of a dataset."
                raise QueryError(message) from None
            except RuntimeError as error:
                if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
                    raise KeyboardInterrupt from None
                raise

    def close(self) -> None:
        self._database.close()

    def _cursor(self) -> duckdb.DuckDBPyConnection:
        cursor = self._database.cursor()
        hide_progress_bar(cursor)
        return cursor

    def _prepared(self, definitions: Definitions, query: str) -> duckdb.DuckDBPyConnection:
        """This thread's connection for users' SQL, with all that `query` names defined."""
        self._restore_scratch()
        with self._lock:
            for name in self._unregistered.keys() & words_in(query):
                function, parameters, result = self._unregistered.pop(name)
                self._database.create_function(
                    name, function, parameters, result, type="arrow", side_effects=name[0] == "_"
                )  # type: ignore[call-overload]
            self._shared.define(definitions, query)
            if not hasattr(self._of_thread, "public"):
                self._of_thread.public = self._cursor()
        return self._of_thread.public

    def _restore_scratch(self) -> None:
        """Systems purge old temporary files, also those of a notebook that is still open."""
        scratch_folder()
        self._spill.mkdir(exist_ok=True)
        views.restore_placeholders()

    def _checking_versions(
        self, relation: duckdb.DuckDBPyRelation, definitions: Definitions
    ) -> duckdb.DuckDBPyRelation:
        """A relation runs after we have returned it, so it must check its rows as they leave."""
        self._prepared(definitions, "_is_current")
        number = next(self._watch_numbers)
        self._watched[number] = definitions.snapshot
        return relation.filter(f"_is_current({number})")

    def _with_names(self, definitions: Definitions, message: str) -> QueryError:
        hint = "".join(
            f"\n\n{text}" for name, text in _HINTS.items() if f"with name {name} " in message
        )
        functions = sorted([*definitions.macros, *self.function_names])
        return QueryError(
            f"{message}{hint}\n\nTables: {', '.join(definitions.tables)}\n"
            f"Functions: {', '.join(functions)}"
        )


def _version_check(watched: dict[int, Snapshot]) -> Function:
    def is_current(numbers: pa.ChunkedArray) -> pa.ChunkedArray:
        watched[numbers[0].as_py()].require_current()
        return numbers.is_valid()

    return is_current, ["BIGINT"], "BOOLEAN"
