"""Finding the run that holds an acquisition, whatever name it has been given."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from tims2parquet.errors import DatasetError, Finding, NewerFormatError
from tims2parquet.store import layout
from tims2parquet.store.base import BucketError, Store
from tims2parquet.store.publishing import Publisher
from tims2parquet.store.snapshots import RunFinder

Row = Mapping[str, Any]


class NewcomerError(Exception):
    """Another process has just stored an acquisition as `run`, so a decision must be made again."""

    def __init__(self, run: str) -> None:
        self.run = run


class Acquisitions:
    """The acquisitions of a dataset, by `source_fingerprint`. It can be sent to another process."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher, self._store = publisher, publisher.store

    @cached_property
    def fingerprints(self) -> dict[str, str | None]:
        """The fingerprint of each run that has been seen. The first use reads every row."""
        keys = self._store.keys_below("runs")
        rows = {run: key for key in keys if (run := layout.run_with_row(key))}
        return dict(zip(rows, self._store.map(self._fingerprint_in, rows.values()), strict=True))

    def _fingerprint_in(self, key: str) -> str | None:
        try:
            return self._store.read_row(key, ["source_fingerprint"])["source_fingerprint"]
        except BucketError:
            raise
        except DatasetError:
            # A damaged run must not keep all others out, and `check` reports it.
            return None

    def names(self, fingerprint: str) -> set[str]:
        """Return the runs that had this fingerprint when they were seen."""
        return {run for run, own in self.fingerprints.copy().items() if own == fingerprint}

    def require_no_newcomer(self, fingerprint: str, considered: Collection[str]) -> None:
        """Raise `NewcomerError` if a run other than those `considered` holds this acquisition."""

        def note(run: str, keys: Iterable[str]) -> None:
            if found := next(filter(None, map(self._fingerprint_in, keys)), None):
                self.fingerprints[run] = found

        # The runs are listed in the order in which they move, so that none slips through.
        for run, key in self._publisher.ready_rows():
            note(run, [key])
        for run in list(self._store.runs_in("runs")):
            if run not in considered and not self.fingerprints.get(run):
                note(run, self._store.rows_of(run))
        if newcomers := self.names(fingerprint).difference(considered):
            raise NewcomerError(min(newcomers))

    def rows(self, names: Iterable[str], fingerprint: str) -> Iterator[tuple[str, Row]]:
        """List those of some runs that have this fingerprint now, each with its row."""
        return ((name, row) for name in sorted(names) if (row := self._row(name, fingerprint)))

    def renamed(self, name: str, fingerprint: str) -> tuple[str, Row] | None:
        """Follow the renamings of an acquisition from one name, and return its run and row."""
        return next(
            (
                (new, row)
                for new in later_names(self._store, name, fingerprint)
                if (row := self._row(new, fingerprint))
            ),
            None,
        )

    def _row(self, name: str, fingerprint: str) -> Row | None:
        try:
            run = RunFinder(self._store).find(name)
            return run.row if run and run.row["source_fingerprint"] == fingerprint else None
        except (NewerFormatError, BucketError):
            raise
        except DatasetError:
            return None


def later_names(store: Store, name: str, fingerprint: str) -> Iterator[str]:
    """List the names that an acquisition was given after this one, in their order."""
    visited = {name}
    while name := store.read_note(layout.renaming_note(fingerprint, name)) or "":
        if name in visited:
            return
        visited.add(name)
        yield name


def former_names(store: Store, name: str, fingerprint: str) -> list[str]:
    """List the names that an acquisition had before this one."""
    renamed = store.runs_in(layout.renamings_of(fingerprint))
    return [old for old in renamed if name in later_names(store, old, fingerprint)]


def repeated_acquisition(subject: str, others: list[str]) -> Finding:
    """Return the warning that a run holds the same acquisition as some others."""
    more = f" and {len(others) - 1:,} more" if others[1:] else ""
    message = (
        f"{subject} is the same acquisition as {others[0]}{more}, so a query on all runs counts it "
        "more than once. Keep one, and delete the rest with `tims2parquet remove`"
    )
    return Finding("repeated_acquisition", "warning", message)
