"""Finding the run that holds an acquisition, whatever name it has been given."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from tims2parquet.errors import DatasetError, Finding, NewerFormatError
from tims2parquet.store import layout
from tims2parquet.store.base import BucketError, Store
from tims2parquet.store.snapshots import RunFinder

Row = Mapping[str, Any]


class Acquisitions:
    """The acquisitions of a dataset, by `source_fingerprint`. It can be sent to another process."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def names(self) -> dict[str, set[str]]:
        """The runs that had each fingerprint when this was first asked. It reads every row."""

        def fingerprint(key: str) -> str | None:
            try:
                return self._store.read_row(key, ["source_fingerprint"])["source_fingerprint"]
            except BucketError:
                raise
            except DatasetError:
                # A damaged run must not keep all others out, and `check` reports it.
                return None

        runs = {
            key: run for key in self._store.keys_below("runs") if (run := layout.run_with_row(key))
        }
        names = defaultdict(set)
        for run, found in zip(runs.values(), self._store.map(fingerprint, runs), strict=True):
            if found:
                names[found].add(run)
        return names

    def rows(self, names: Iterable[str], fingerprint: str) -> Iterator[tuple[str, Row]]:
        """List those of some runs that have this fingerprint now, each with its row."""
        return ((name, row) for name in sorted(names) if (row := self._row(name, fingerprint)))

    def renamed(self, name: str, fingerprint: str) -> tuple[str, Row] | None:
        """Follow the renamings of an acquisition from one name, and return its run and row."""
        visited = {name}
        while name := self._store.read_note(layout.renaming_note(fingerprint, name)) or "":
            if name in visited:
                break
            if row := self._row(name, fingerprint):
                return name, row
            visited.add(name)
        return None

    def _row(self, name: str, fingerprint: str) -> Row | None:
        try:
            run = RunFinder(self._store).find(name)
            return run.row if run and run.row["source_fingerprint"] == fingerprint else None
        except (NewerFormatError, BucketError):
            raise
        except DatasetError:
            return None


def repeated_acquisition(subject: str, others: list[str]) -> Finding:
    """Return the warning that a run holds the same acquisition as some others."""
    more = f" and {len(others) - 1:,} more" if others[1:] else ""
    message = (
        f"{subject} is the same acquisition as {others[0]}{more}, so a query on all runs counts it "
        "more than once. Keep one, and delete the rest with `tims2parquet remove`"
    )
    return Finding("repeated_acquisition", "warning", message)
