"""The changes to a run in a bucket, and which of them count.

A request can reach a bucket late, twice, or from a writer whose lease has lapsed. So each change
to a run has a number, and counts only if it is the first to create that number's entry. Entries
are never deleted, so no request can undo that decision. A change writes only keys that hold its
number, and deletes only the files of lower numbers.

changes/run=NAME/NUMBER            the name of the change that took this number
staging/run=NAME/NUMBER-TOKEN/     the files that the change is to publish
ready/run=NAME/KIND-NUMBER-TOKEN   the mark: the change counts, and may not be carried out yet
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tims2parquet.store import layout
from tims2parquet.store.base import Store
from tims2parquet.store.run_contents import run_contents

_STAGE_NAME = re.compile(r"([0-9]+)-[0-9a-f]+")


def stage_number(stage_name: str) -> int:
    """Return the number in a stage's name. Release 0.2.0 wrote none, and only version 0."""
    found = _STAGE_NAME.fullmatch(stage_name)
    return int(found[1]) if found else 1


@dataclass(frozen=True)
class Change:
    """Its name says all about it, which saves a request for each mark."""

    run: str
    #: KIND-NUMBER-TOKEN. A renaming adds /NUMBER/run=OLD, for the change that ends the old name.
    name: str

    @classmethod
    def of_mark(cls, mark: str) -> "Change":
        folder, _, name = mark.removeprefix(f"{layout.READY}/").partition("/")
        return cls(layout.run_of(folder) or "", name)

    @classmethod
    def of_stage(cls, run: str, kind: str, stage: str) -> "Change":
        return cls(run, f"{kind}-{stage.rpartition('/')[2]}")

    def renaming(self, old_run: str, old_number: int) -> "Change":
        return Change(self.run, f"{self.name}/{old_number}/{layout.partition(old_run)}")

    @property
    def kind(self) -> str:
        return self.name.partition("-")[0]

    @property
    def number(self) -> int:
        return stage_number(self._stage_name)

    @property
    def stage(self) -> str:
        return layout.stage_folder(self.run, self._stage_name)

    @property
    def mark(self) -> str:
        return layout.ready_entry(self.run, self.name)

    @property
    def former(self) -> tuple[str, int] | None:
        """The run that a renaming ends, and the number below which that run's files go."""
        if self.kind != layout.RENAMING_MARK or self.name.count("/") != 2:
            return None
        _, number, folder = self.name.split("/")
        return layout.run_of(folder) or "", int(number)

    @property
    def _stage_name(self) -> str:
        return self.name.partition("/")[0].partition("-")[2]


def entry_key(run: str, number: int) -> str:
    return layout.key(layout.run_folder(layout.CHANGES, run), str(number))


def last_number(store: Store, run: str) -> int:
    """Return the number of a run's latest change, or -1 if it has had none."""
    names = store.names(layout.run_folder(layout.CHANGES, run))
    return max((int(name) for name in names if name.isdecimal()), default=-1)


def is_outstanding(store: Store, change: Change) -> bool:
    """Tell whether a change has work left. A mark that arrived late belongs to one that has not."""
    if change.kind == layout.REMOVAL_MARK:
        versions = map(layout.version_of, run_contents(store, change.run).own)
        return any(version < change.number for version in versions)
    # A writer finishes each change before it takes the next number.
    is_latest = change.number >= last_number(store, change.run)
    return is_latest and bool(store.run_files(layout.key(change.stage, "runs")))


def marked_changes(store: Store, run: str | None = None) -> Iterator[Change]:
    """List the changes that have a mark, of one run or of all."""
    folder = layout.READY if run is None else layout.run_folder(layout.READY, run)
    return map(Change.of_mark, store.keys_below(folder))


def unfinished_runs(store: Store) -> tuple[set[str], set[str]]:
    """Return the runs with an outstanding change, and those with a stage that awaits a decision."""
    changing = {change.run for change in marked_changes(store) if is_outstanding(store, change)}
    staging = set()
    for run in store.runs_in(layout.STAGING):
        numbers = map(stage_number, store.names(layout.run_folder(layout.STAGING, run)))
        if max(numbers, default=-1) > last_number(store, run):
            staging.add(run)
    return changing, staging
