"""The statements that define a snapshot's views and macros, and which of them a query needs."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from typing import Any

from tims2parquet.sql import views
from tims2parquet.sql.macros import macros
from tims2parquet.store.snapshots import Snapshot

#: A join passes up to this many distinct keys on to a scan, which skips the files of all others.
SETTINGS = "SET GLOBAL dynamic_or_filter_threshold = 4096"

_WORD = re.compile(r'(\w+)("?\s*(?:/\*.*?\*/\s*)?\()?')
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
_CREATE = "CREATE OR REPLACE "


def words_in(sql: str) -> set[str]:
    return {word for word, _ in _WORD.findall(sql.lower())}


class Definitions:
    """`extra_views` has the statement of each view that comes from a user's file.

    Each of `computed_views` takes work, and makes its statement from the `Queries` that names it.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        extra_views: Mapping[str, str],
        computed_views: Mapping[str, Callable[[Any], str]] | None = None,
    ) -> None:
        self.snapshot, self.computed_views = snapshot, computed_views or {}
        self.statements = macros() | views.derived_views(snapshot) | dict(extra_views)

    @property
    def tables(self) -> list[str]:
        names = {*views.STORED, *self.statements, *self.computed_views}
        return sorted(name for name in names if name[0] != "_" and not self.is_macro(name))

    @property
    def macros(self) -> list[str]:
        return sorted(name for name in filter(self.is_macro, self.statements) if name[0] != "_")

    def is_macro(self, name: str) -> bool:
        return self.statements.get(name, "").startswith(f"{_CREATE}MACRO")

    def every_name(self) -> str:
        """Text that names every view and macro."""
        return " ".join(f"{name}()" for name in [*views.STORED, *self.statements])

    def needed_by(self, sql: str, seen: set[str]) -> Iterator[str]:
        """The views and macros that `sql` names, each after those that it is built on."""
        for name, is_called in _WORD.findall(sql.lower()):
            # `spectrum` and `tic` are columns too.
            is_known = is_called if self.is_macro(name) else name in self.statements
            if name not in seen and (is_known or name in views.STORED):
                seen.add(name)
                yield from self.needed_by(_QUOTED.sub("", self.statements.get(name, "")), seen)
                yield name

    def script(self, runs: Sequence[str | None]) -> str:
        """SQL that defines every view and macro over `runs`, in which None is all of them."""
        views.require_plain_path(self.snapshot.store)
        statements, general = [SETTINGS], copy(self)
        # Runs that are converted later need the macros that look their analyser up.
        general.statements = self.statements | macros()
        for name in general.needed_by(self.every_name(), set()):
            if name in views.STORED:
                statements.append(views.matching_view(name, self.snapshot, runs))
            else:
                statements.append(general.statements[name])
        return "".join(f"{statement};\n\n" for statement in statements)


class Namespace:
    """The views and macros of one connection, kept in step with the snapshots that it is given."""

    def __init__(self, connection: Any, is_temporary: bool) -> None:
        self.connection, self._is_temporary = connection, is_temporary
        #: For each name, the statement or the versions of the runs that it was defined with.
        self._defined: dict[str, object] = {}
        self._versions: list[object] = []
        self._statements: dict[str, str] = {}
        self._up_to_date: set[str] = set()

    def define(self, definitions: Definitions, sql: str) -> None:
        """Define whatever `sql` names."""
        snapshot = definitions.snapshot
        versions: list[object] = [run.manifest for run in snapshot.runs.values()]
        if (versions, definitions.statements) != (self._versions, self._statements):
            self._versions, self._statements = versions, definitions.statements
            self._up_to_date = set()
        for name in definitions.needed_by(sql, set(self._up_to_date)):
            basis = definitions.statements.get(name, self._versions)
            if self._defined.get(name) != basis:
                statement = definitions.statements.get(name) or views.listed_view(name, snapshot)
                self.connection.execute(self._scoped(statement, definitions.is_macro(name)))
                self._defined[name] = basis
            self._up_to_date.add(name)

    def _scoped(self, statement: str, is_macro: bool) -> str:
        # A macro may take several statements. A view is one, and may quote a user's text.
        count = -1 if is_macro else 1
        return (
            statement.replace(_CREATE, f"{_CREATE}TEMP ", count)
            if self._is_temporary
            else statement
        )
