"""How a run gets into a store: its files are staged, and then published all at once."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any

import pyarrow as pa

from tims2parquet.core import schema
from tims2parquet.errors import DatasetError, NewerFormatError
from tims2parquet.store import layout
from tims2parquet.store.base import Store
from tims2parquet.store.parquet import WrittenFile
from tims2parquet.store.runs import DATASET_WIDE
from tims2parquet.store.snapshots import RunFinder, differing_options

_POLL_SECONDS = 0.02


class RunBusyError(Exception):
    """Another process is converting this run."""


class Stage(ABC):
    """Where one run's files wait until all are written. It can be sent to another machine."""

    @abstractmethod
    def write(
        self,
        table: str,
        parts: Iterable[pa.Table | pa.RecordBatch],
        file: str = layout.SINGLE_FILE,
        compact: bool = False,
    ) -> WrittenFile:
        """Write one file, which appears whole or not at all. That of `runs` names itself."""

    @abstractmethod
    def flush(self, written: WrittenFile) -> None:
        """Make a file that this machine wrote survive a crash."""


class Publisher(ABC):
    """Writes runs that were converted with `settings`. It can be sent to another process."""

    def __init__(self, store: Store, settings: dict[str, Any]) -> None:
        self.store, self._settings = store, settings

    @abstractmethod
    def require_safe_place(self) -> None:
        """Refuse a place where a dataset would mix with other files."""

    @abstractmethod
    def prepare(self) -> None:
        """Make the dataset if it is new, and `recover`."""

    @abstractmethod
    def recover(self) -> None:
        """Finish or clear what dead processes left."""

    @abstractmethod
    def claim(self, run: str) -> AbstractContextManager[None]:
        """The sole right to write a run, with anything unfinished of it dealt with.

        Raises `RunBusyError` if another process has that right.
        """

    @abstractmethod
    def new_stage(self, run: str) -> Stage:
        """An empty stage for a claimed run. It is cleared when the claim ends."""

    @abstractmethod
    def publish(self, run: str, stage: Stage) -> None:
        """Publish a stage whose files are already flushed. Tables that it lacks are kept."""

    @abstractmethod
    def write_note(self, key: str, text: str) -> None:
        """Write a small file in the work folder. A crash may lose it or cut it short."""

    def note_source(self, run: str, state: str) -> None:
        """Remember the state in which a claimed run's source was seen to match it."""
        self.write_note(layout.run_folder(layout.SOURCES, run), state)

    def has_noted_source(self, run: str, state: str) -> bool:
        with (
            suppress(FileNotFoundError),
            self.store.open(layout.run_folder(layout.SOURCES, run)) as note,
        ):
            return bool(note.read() == state.encode())
        return False

    def needs_migration(self) -> bool:
        """Whether `migrate` must be called before a run is published."""
        return self.store.state(layout.FORMAT_MARK) is None

    def migrate(self) -> None:
        """Rewrite each row of `runs` that is of an earlier format, as a replacement of its run.

        This waits for runs that others have claimed, so the caller must hold no claim.
        """
        finder = RunFinder(self.store)
        pending = sorted(finder.names())
        while pending := [run for run in pending if not self._migrate_run(finder, run)]:
            time.sleep(_POLL_SECONDS)
        self.write_note(layout.FORMAT_MARK, "")

    def _migrate_run(self, finder: RunFinder, run: str) -> bool:
        """False if the run is claimed by another."""
        try:
            if self._outdated_row(finder, run):
                with self.claim(run):
                    if row := self._outdated_row(finder, run):
                        row |= {"format_version": schema.FORMAT_VERSION}
                        stage = self.new_stage(run)
                        stage.flush(
                            stage.write("runs", [schema.table_from_rows(schema.RUNS, [row])])
                        )
                        self.publish(run, stage)
        except RunBusyError:
            return False
        return True

    def _outdated_row(self, finder: RunFinder, run: str) -> dict[str, Any] | None:
        """A damaged row is left as it is, since a new checksum would hide the damage."""
        try:
            if (found := finder.find(run)) and found.manifest.is_format_1:
                key = found.manifest.key
                if self.store.checksum(key) == layout.checksum_in(key.rpartition("/")[2]):
                    return found.row
        except NewerFormatError:
            raise
        except (DatasetError, FileNotFoundError):
            pass
        return None

    def is_unfinished(self, run: str) -> bool:
        return self.store.state(layout.run_folder(layout.READY, run)) is not None

    def published_row(self, run: str) -> dict[str, Any] | None:
        """The run's row of `runs`, if it has one."""
        keys = self.store.run_files(layout.run_folder("runs", run))
        return self.store.read_row(keys[0]) if keys else None

    def require_same_settings(self, besides: str | None = None) -> None:
        """All runs agree, so one of them speaks for the dataset."""
        for run, key in self._run_rows():
            try:
                row = self.store.read_row(key, list(DATASET_WIDE))
            except NewerFormatError:
                raise
            except DatasetError:
                # Damaged, or moved by another process just now: the next one will do.
                continue
            if run == besides:
                continue
            theirs, ours = differing_options(row, self._settings)
            if theirs:
                raise DatasetError(
                    f"{self.store} holds runs converted {theirs} ({run} is one), and this "
                    f"conversion is {ours}. One dataset cannot mix them: use the same options, "
                    "or another output folder."
                )
            return

    def _run_rows(self) -> Iterator[tuple[str, str]]:
        # In the order in which a run moves, so that none slips between the two listings.
        for run in self.store.runs_in(layout.READY):
            yield from ((run, key) for key in self.store.run_files(layout.ready_entry(run, "runs")))
        for run in self.store.runs_in("runs"):
            yield from ((run, key) for key in self.store.run_files(layout.run_folder("runs", run)))
