"""How a run gets into a store: its files are staged, and then published all at once."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from tims2parquet.core import schema
from tims2parquet.errors import DatasetError, NewerFormatError
from tims2parquet.store import layout
from tims2parquet.store.base import BucketError, Item, Store
from tims2parquet.store.leases import Confirm, RunBusyError
from tims2parquet.store.parquet import WrittenFile
from tims2parquet.store.ready_entries import is_being_removed
from tims2parquet.store.run_contents import require_no_lookalike
from tims2parquet.store.runs import DATASET_WIDE
from tims2parquet.store.snapshots import RunFinder, differing_options

__all__ = [
    "PATIENCE_SECONDS",
    "Admit",
    "Publisher",
    "RunBusyError",
    "Stage",
    "explaining_write_errors",
    "gave_up",
]

#: Called while no other run can join the dataset. It raises to keep its own run out.
Admit = Callable[[], None]

#: How long a run that another living process holds is waited for.
PATIENCE_SECONDS = 3 * 3600.0
# The lock of the whole dataset is held for a moment, or until a dead holder's lease lapses.
_DATASET_PATIENCE_SECONDS = 300.0
_QUIET_SECONDS = 2.0


def gave_up(what: str, holder: object, seconds: float) -> str:
    return (
        f"{what} is still held after {seconds / 60:,.0f} minutes, by {holder}. Let that process "
        "finish or end it, then run the same command again."
    )


@contextmanager
def explaining_write_errors(store: Store) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DatasetError(
            f"{store} cannot be changed: {error}. Check the drive's free space and permissions, "
            "then run the same command again."
        ) from None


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
    def copy(self, source: Store, key: str, file: WrittenFile, may_share: bool) -> str:
        """Copy and flush a finished file, and give the checksum of what was copied.

        `may_share` says that the source is this dataset, and is about to give the file up.
        """

    @abstractmethod
    def flush(self, written: WrittenFile) -> None:
        """Make a file that this machine wrote survive a crash."""

    def write_present_row(self, row: dict[str, Any]) -> None:
        """Write a row of `runs` that was read from an earlier format, in the present one."""
        row = row | {"format_version": schema.FORMAT_VERSION}
        self.flush(self.write("runs", [schema.table_from_rows(schema.RUNS, [row])]))


class _Claim(NamedTuple):
    confirm: Confirm
    thread: int


class Publisher(ABC):
    """Writes runs that were converted with `settings`. It can be sent to another process."""

    _POLL_SECONDS = 0.005

    def __init__(self, store: Store, settings: dict[str, Any]) -> None:
        self.store, self._settings = store, settings
        self._claims: dict[str, _Claim] = {}

    @abstractmethod
    def require_safe_place(self) -> None:
        """Refuse a place where a dataset would mix with other files."""

    @abstractmethod
    def publish(
        self, run: str, stage: Stage, former_name: str | None = None, admit: Admit | None = None
    ) -> None:
        """Publish a stage whose files are already flushed. Tables that it lacks are kept.

        A claimed run named `former_name` is deleted in the same step, so that no reader finds both.
        """

    @abstractmethod
    def remove(self, run: str) -> None:
        """Delete our files of a claimed run. After a crash, `recover` deletes the rest."""

    @abstractmethod
    def write_note(self, key: str, text: str) -> None:
        """Write a small file in the work folder. A crash may lose it or cut it short."""

    @abstractmethod
    def delete_note(self, key: str) -> None:
        """Delete a small file of the work folder, if it is there."""

    @abstractmethod
    def _new_stage(self, run: str, predecessor: str, keeps_files: bool) -> Stage:
        """Make an empty stage. With `keeps_files`, it is for a row that lists the present files."""

    @abstractmethod
    def _make_dataset(self) -> None:
        """Make what writing needs, if it is not there."""

    @abstractmethod
    def _lock(self, name: str) -> AbstractContextManager[Confirm]:
        """Raises `RunBusyError` if another process holds it."""

    @abstractmethod
    def _roll_forward(self, run: str) -> None:
        """Carry out what `ready` has for a run. Repeating it after a crash at any step is safe."""

    @abstractmethod
    def _clear_stages(self, run: str) -> None:
        """Delete what is staged of a run, unless `ready` still needs it."""

    def prepare(self) -> None:
        """Make the dataset if it is new, and `recover`."""
        self._make_dataset()
        self.recover()
        if self.needs_migration() and not any(self.store.runs_in("runs")):
            self.migrate()

    def recover(self) -> None:
        """Finish or clear what dead processes left."""
        for run in sorted({*self.store.runs_in(layout.READY), *self.store.runs_in(layout.STAGING)}):
            # One run that is stuck must not stop the others. Converting it again reports why.
            with suppress(RunBusyError, OSError), self.claim(run):
                pass

    @contextmanager
    def claim(self, run: str) -> Iterator[None]:
        """The sole right to write a run, with anything unfinished of it dealt with.

        Raises `RunBusyError` if another process has that right.
        """
        with self._lock(layout.partition(run)) as confirm:
            self._claims[run] = _Claim(confirm, threading.get_ident())
            try:
                self._take_over(run)
                yield
            finally:
                # If the claim was lost, the stages are another's. What stays is cleared later.
                with suppress(DatasetError, OSError):
                    confirm()
                    self._clear_stages(run)
                del self._claims[run]

    def _take_over(self, run: str) -> None:
        """Deal with what the last holder of a run's claim left unfinished."""
        self._clear_stages(run)
        if is_being_removed(self.store, run):
            logging.getLogger("tims2parquet").warning(
                "Finishing the deletion of %r, which an interrupted command began", run
            )
        self._roll_forward(run)

    def _claim_unless_held(self, run: str) -> AbstractContextManager[None]:
        held = self._claims.get(run)
        return nullcontext() if held and held.thread == threading.get_ident() else self.claim(run)

    def require_changeable(self, run: str) -> None:
        """Refuse a run that could not be deleted whole, or only along with a user's file."""
        require_no_lookalike(self.store, run)

    def new_stage(self, run: str, former_name: str | None = None) -> Stage:
        """Make an empty stage for a claimed run. It is cleared when the claim ends."""
        self.require_changeable(run)
        return self._new_stage(run, former_name or run, keeps_files=False)

    @contextmanager
    def awaited_claim(self, run: str) -> Iterator[None]:
        """`claim`, which waits for its turn."""
        with ExitStack() as held:
            what = f"{run} in {self.store}"
            self._await(lambda: held.enter_context(self.claim(run)), what, PATIENCE_SECONDS)
            yield

    def await_changes(self, run: str) -> None:
        """Wait until a run's change is finished, or finish it if its writer has died."""
        with self.awaited_claim(run):
            pass

    def _await(self, attempt: Callable[[], Item], what: str, patience: float) -> Item:
        started, is_explained = time.monotonic(), False
        while True:
            try:
                return attempt()
            except RunBusyError as holder:
                waited = time.monotonic() - started
                if waited > patience:
                    raise DatasetError(gave_up(what, holder, patience)) from None
                if waited > _QUIET_SECONDS and not is_explained:
                    logging.getLogger("tims2parquet").warning(
                        "Waiting for %r, which is held by %s", what, ascii(str(holder))[1:-1]
                    )
                    is_explained = True
            time.sleep(min(self._POLL_SECONDS + waited / 10, 2))

    def _confirm(self, run: str) -> None:
        self._claims[run].confirm()

    @contextmanager
    def _admitting(self, run: str, admit: Admit | None) -> Iterator[None]:
        """The block declares a run ready, while no other process can do that for another."""
        with ExitStack() as held:
            confirm = self._await(
                lambda: held.enter_context(self._lock("dataset")),
                f"The lock of {self.store}",
                _DATASET_PATIENCE_SECONDS,
            )
            self.require_same_settings(besides=run)
            self.require_distinct_name(run)
            if admit:
                admit()
            confirm()
            self._confirm(run)
            yield

    def require_distinct_name(self, run: str) -> None:
        own = layout.partition(run)
        # In the order in which a run moves, so that none slips between the two listings.
        ready, published = (list(self.store.names(each)) for each in (layout.READY, "runs"))
        wanted = layout.folded(own)
        alike = [name for name in ready if layout.folded(name) == wanted]
        # A folder that holds only a user's own files is no run.
        alike += [
            name
            for name in published
            if layout.folded(name) == wanted and self.store.run_files(layout.key("runs", name))
        ]
        if alike and own not in alike:
            twin = alike[0]
            raise DatasetError(
                f"{self.store} has {layout.run_of(twin)}, and Windows and macOS would take {run} "
                "for the same name, since they ignore letter case. Rename one of the two."
            )

    def note_source(self, run: str, state: str) -> None:
        """Remember the state in which a claimed run's source was seen to match it."""
        self.write_note(layout.run_folder(layout.SOURCES, run), state)

    def has_noted_source(self, run: str, state: str) -> bool:
        return self.store.read_note(layout.run_folder(layout.SOURCES, run)) == state

    def needs_migration(self) -> bool:
        """Whether `migrate` must be called before a run is published."""
        return self.store.state(layout.FORMAT_MARK) is None

    def migrate(self) -> None:
        """Rewrite each row of `runs` that is of an earlier format, as a replacement of its run.

        This waits for runs that others have claimed, so the caller must hold no claim.
        """
        finder = RunFinder(self.store)
        for run in sorted(finder.names()):
            self._await(
                partial(self._migrate_run, finder, run), f"{run} in {self.store}", PATIENCE_SECONDS
            )
        self.write_note(layout.FORMAT_MARK, "")

    def _migrate_run(self, finder: RunFinder, run: str) -> None:
        if self._outdated_row(finder, run):
            with self.claim(run):
                if row := self._outdated_row(finder, run):
                    stage = self._new_stage(run, run, keeps_files=True)
                    stage.write_present_row(row)
                    self.publish(run, stage)

    def _outdated_row(self, finder: RunFinder, run: str) -> dict[str, Any] | None:
        """A damaged row is left as it is, since a new checksum would hide the damage."""
        try:
            if (found := finder.find(run)) and found.manifest.is_format_1:
                key = found.manifest.key
                if self.store.checksum(key) == layout.checksum_in(key.rpartition("/")[2]):
                    return found.row
        except (NewerFormatError, BucketError):
            raise
        except (DatasetError, FileNotFoundError):
            pass
        return None

    def is_unfinished(self, run: str) -> bool:
        return self.store.state(layout.run_folder(layout.READY, run)) is not None

    def published_row(self, run: str) -> dict[str, Any] | None:
        """The run's row of `runs`, if it has one."""
        keys = self.store.rows_of(run)
        return self.store.read_row(keys[0]) if keys else None

    def require_same_settings(self, besides: str | None = None) -> None:
        """All runs agree, so one of them speaks for the dataset."""
        for run, key in self._run_rows():
            try:
                row = self.store.read_row(key, list(DATASET_WIDE))
            except (NewerFormatError, BucketError):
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
        yield from self.ready_rows()
        for run in self.store.runs_in("runs"):
            yield from ((run, key) for key in self.store.rows_of(run))

    def ready_rows(self) -> Iterator[tuple[str, str]]:
        """List each run that is ready but not yet in the tables, with the key of its row."""
        for run in self.store.runs_in(layout.READY):
            yield from ((run, key) for key in self.store.run_files(layout.ready_entry(run, "runs")))
