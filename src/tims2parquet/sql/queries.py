"""SQL on one snapshot. This is all that the layers above need of DuckDB."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from copy import copy
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tims2parquet.errors import QueryError
from tims2parquet.sql.definitions import Definitions, words_in

if TYPE_CHECKING:
    import duckdb

    from tims2parquet.sql.catalog import Catalog

# Neither text nor a comment names a view. A quoted name is matched so that its quotes stay paired.
_NOT_NAMES = re.compile(r"""("[^"]*")|'[^']*'|--[^\n]*|/\*.*?\*/""", re.S)


class Queries:
    """`catalog` opens DuckDB on first use, since spectra and target lists do without it."""

    def __init__(self, catalog: Callable[[], "Catalog"], definitions: Definitions) -> None:
        self._catalog, self.definitions = catalog, definitions
        self.snapshot = definitions.snapshot

    @property
    def functions(self) -> list[str]:
        """The names of the macros and of the Python functions."""
        return sorted([*self.definitions.macros, *self._catalog().function_names])

    def fetch(self, query: str) -> pa.Table:
        """All rows of one of our own queries."""
        return self._catalog().fetch(self.definitions, query)

    def sql(
        self, query: str, parameters: Any = None, variables: Mapping[str, Any] | None = None
    ) -> "duckdb.DuckDBPyRelation":
        """A user's query, which may name a dataframe among `variables` as a table."""
        return self._catalog().sql(self._with_computed(query), query, parameters, variables or {})

    def whole(self, table: str) -> "duckdb.DuckDBPyRelation":
        if table not in (known := self.definitions.tables):
            raise QueryError(f"There is no table {table!r}. The tables are: {', '.join(known)}.")
        return self.sql(f"FROM {table}")

    def _with_computed(self, query: str) -> Definitions:
        """The definitions, with those of the computed views that a user's query names."""
        definitions, words = copy(self.definitions), words_in(_NOT_NAMES.sub(r" \1", query))
        definitions.statements = definitions.statements | {
            name: make(self) for name, make in definitions.computed_views.items() if name in words
        }
        return definitions

    def connection(self) -> "duckdb.DuckDBPyConnection":
        return self._catalog().connection(self.definitions)

    def explaining(self) -> AbstractContextManager[None]:
        """For a block that runs a relation: our own errors, and no mixing of a run's versions."""
        return self._catalog().explaining(self.definitions)

    def checked(self, rows: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        """A relation's batches, none of which is passed on after a run was replaced."""
        for batch in rows:
            self.snapshot.require_current()
            yield batch
        self.snapshot.require_current()
