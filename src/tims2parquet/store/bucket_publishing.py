"""Getting a staged run into a bucket's tables. A bucket cannot rename, so the server copies.

`bucket_changes` describes the keys of the work folder, and why no late request can do harm.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import xxhash

from tims2parquet.core import schema
from tims2parquet.errors import DatasetError, NewerFormatError
from tims2parquet.store import layout, s3
from tims2parquet.store.base import BucketError, FileState, Store
from tims2parquet.store.bucket import BucketStore
from tims2parquet.store.bucket_changes import (
    Change,
    entry_key,
    is_outstanding,
    last_number,
    marked_changes,
    stage_number,
)
from tims2parquet.store.leases import Confirm, leased
from tims2parquet.store.parquet import WrittenFile, write_table
from tims2parquet.store.publishing import Admit, Publisher, Stage
from tims2parquet.store.run_contents import run_contents
from tims2parquet.store.runs import Manifest

# These entries take a number without publishing or deleting anything themselves.
_ABANDONED, _RENAMED = "abandoned", "renamed"
_COPY_ATTEMPTS = 3


@dataclass(frozen=True)
class BucketStage(Stage):
    """A file is built in memory and sent in one request, so nothing touches the local disk."""

    store: BucketStore
    folder: str
    #: The version of the run that the files belong to.
    version: int
    #: The size of each file that this process has heard of, by its key.
    expected: dict[str, int] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return BucketStage, (self.store, self.folder, self.version)

    def write(
        self,
        table: str,
        parts: Iterable[pa.Table | pa.RecordBatch],
        file: str = layout.SINGLE_FILE,
        compact: bool = False,
    ) -> WrittenFile:
        sink = pa.BufferOutputStream()
        rows = write_table(sink, table, parts, compact)
        content = sink.getvalue().to_pybytes()
        del sink
        checksum = xxhash.xxh3_64_hexdigest(content)
        file = layout.run_file(checksum) if table == "runs" else file
        written = WrittenFile(table, file, rows, len(content), checksum)
        self._put(written, content)
        return written

    def copy(self, source: Store, key: str, file: WrittenFile, may_share: bool) -> str:
        self.flush(file)
        if may_share:
            self.store.copy(key, self._key(file))
            # The server vouches for its own copy, and the checksum goes on to vouch for both.
            return file.checksum
        content = b"".join(source.pieces(key))
        self._put(file, content)
        return xxhash.xxh3_64_hexdigest(content)

    def flush(self, written: WrittenFile) -> None:
        self.expected[self._key(written)] = written.byte_count

    def _put(self, file: WrittenFile, content: bytes) -> None:
        # A late upload of a row, followed by its late copy, would bring a removed run back.
        put = self.store.put_once if file.table_name == "runs" else self.store.put
        put(self._key(file), content)

    def _key(self, written: WrittenFile) -> str:
        file = layout.with_version(written.file, self.version)
        return layout.key(layout.key(self.folder, written.table_name), file)


class BucketPublisher(Publisher):
    store: BucketStore
    _POLL_SECONDS = 0.2

    def __init__(self, store: BucketStore, settings: dict[str, Any]) -> None:
        super().__init__(store, settings)
        #: For each claimed run, the number of the latest change that this process knows of.
        self._last_numbers: dict[str, int] = {}

    def require_safe_place(self) -> None:
        if not self.store.is_dataset():
            taken = self.store.map(self.store.state, schema.TABLES)
            table = next((t for t, state in zip(schema.TABLES, taken, strict=True) if state), None)
            # Asked again, since another process may be making this a dataset just now.
            if table and not self.store.is_dataset():
                raise DatasetError(
                    f"{self.store} is not a dataset, yet has its own {table}, which a table would "
                    "mix with. Give a new prefix."
                )
        for above, name in self.store.steps():
            if name in schema.TABLES and _is_visible_dataset(above):
                raise DatasetError(
                    f"{self.store} would become part of the table {above.locate(name)}. Give the "
                    f"dataset's own prefix, {above}, or a new one."
                )

    def _make_dataset(self) -> None:
        self.store.require_conditional_writes(layout.LEASES)

    def write_note(self, key: str, text: str) -> None:
        self.store.put(key, text.encode())

    def create_note(self, key: str, text: str) -> bool:
        return self.store.put(key, text.encode(), only_new=True)

    def delete_note(self, key: str) -> None:
        self.store.delete([key])

    def _lock(self, name: str) -> AbstractContextManager[Confirm]:
        return leased(self, name)

    def _take_over(self, run: str) -> None:
        # The entries are listed before the stages, so that every change they name is found.
        self._last_numbers[run] = last_number(self.store, run)
        super()._take_over(run)

    def _new_stage(self, run: str, predecessor: str, keeps_files: bool) -> BucketStage:
        number = self._next_number(run)
        folder = layout.stage_folder(run, f"{number}-{os.urandom(4).hex()}")
        # Only a run of format version 1 keeps its files, and those have no version in their names.
        return BucketStage(self.store, folder, 0 if keeps_files else number)

    def _next_number(self, run: str) -> int:
        # Files that another tool uploaded can have versions of which there is no entry.
        rows = self.store.rows_of(run)
        versions = list(map(layout.version_of, rows or run_contents(self.store, run).own))
        if last_number(self.store, run) > self._last_numbers[run]:
            raise self._overtaken(run)
        return max([self._last_numbers[run], *versions]) + 1

    def publish(
        self, run: str, stage: Stage, former_name: str | None = None, admit: Admit | None = None
    ) -> None:
        assert isinstance(stage, BucketStage)
        found = self.store.states_below(stage.folder)
        for key, size in stage.expected.items():
            if key not in found or found[key].size != size:
                self._confirm(run)
                raise BucketError(
                    f"{self.store.locate(key)} was sent, but is not in the bucket. Give every "
                    "worker the same AWS settings, then run the same command again."
                )
        kind = layout.REPLACEMENT_MARK if self.store.rows_of(run) else layout.ADDITION_MARK
        change = Change.of_stage(run, layout.RENAMING_MARK if former_name else kind, stage.folder)
        if former_name:
            ending = self._next_number(former_name)
            self._require_number(former_name, ending, f"{_RENAMED}-{os.urandom(4).hex()}")
            change = change.renaming(former_name, ending)
        with self._admitting(run, admit):
            self._commit(change)
        if not self._carry_out(change):
            raise DatasetError(
                f"Another process took files out of {self.store.locate(stage.folder)} before they "
                "were published. Run the same command again."
            )

    def remove(self, run: str) -> None:
        change = Change.of_stage(run, layout.REMOVAL_MARK, self._new_stage(run, run, False).folder)
        self._commit(change)
        self._carry_out(change)

    def _commit(self, change: Change) -> None:
        self._require_number(change.run, change.number, change.name)
        self.write_note(change.mark, "ready")

    def _require_number(self, run: str, number: int, name: str) -> None:
        self._confirm(run)
        if self._decide(run, number, name) != name:
            raise self._overtaken(run)

    def _decide(self, run: str, number: int, name: str) -> str:
        """Offer a name for a number's entry, and return the name that the entry holds for good."""
        key = entry_key(run, number)
        decided = name if self.create_note(key, name) else self.store.read_note(key)
        if decided is None:
            raise BucketError(
                f"{self.store.locate(key)} could not be written, since another request was "
                "writing it. Run the same command again."
            )
        self._last_numbers[run] = max(self._last_numbers[run], number)
        return decided

    def _overtaken(self, run: str) -> DatasetError:
        return DatasetError(
            f"Another process took over {run} in {self.store} and changed it, so this change was "
            "not made. See what the run is now with `tims2parquet info` before you repeat it."
        )

    def _clear_stages(self, run: str) -> None:
        stages = defaultdict(list)
        for key in self.store.keys_below(folder := layout.run_folder(layout.STAGING, run)):
            stages[key[len(folder) + 1 :].partition("/")[0]].append(key)
        marked = {change.stage for change in marked_changes(self.store, run)} if stages else ()
        for name, keys in stages.items():
            if (stage := layout.stage_folder(run, name)) in marked:
                continue
            self._confirm(run)
            # Once its number is taken, the stage's own writer can no longer publish it.
            change = Change(run, self._decide(run, stage_number(name), _ABANDONED))
            if change.stage == stage and is_outstanding(self.store, change):
                self.write_note(change.mark, "ready")
            else:
                self._delete(run, keys)

    def _roll_forward(self, run: str) -> None:
        for change in list(marked_changes(self.store, run)):
            if is_outstanding(self.store, change):
                # A mark of release 0.2.0 has no entry yet.
                self._decide(run, change.number, change.name)
                self._carry_out(change)
            else:
                self._delete(run, [*self.store.keys_below(change.stage), change.mark])

    def _carry_out(self, change: Change) -> bool:
        """Make the tables follow a change that counts, and tell whether its stage allowed that."""
        staged, is_whole = {}, True
        if change.kind == layout.REMOVAL_MARK:
            self._withdraw(change, change.run, change.number)
        elif is_whole := self._is_whole(change, staged := self.store.states_below(change.stage)):
            if change.former:
                self._withdraw(change, *change.former)
            self._install(change, staged)
        self._delete(change.run, list(staged))
        self._delete(change.run, [change.mark])
        return is_whole

    def _is_whole(self, change: Change, staged: Collection[str]) -> bool:
        """Tell whether a stage has each file that its run lists. Nothing goes for one that has not.

        A stage lacks files if a later writer has finished it, or if somebody emptied the folder.
        """
        tables = frozenset(_table_and_file(change, key)[0] for key in staged)
        rows = [key for key in staged if _table_and_file(change, key)[0] == "runs"]
        if tables <= {"runs"} or not rows:
            # A migration stages a row alone, and deletes nothing but the row that it replaces.
            return bool(rows)
        try:
            manifest = Manifest(self.store, change.run, rows[0], tables, change.stage)
            listed = manifest.listing().items()
        except (NewerFormatError, BucketError):
            raise
        except DatasetError:
            return False
        return all(manifest.key_of(table, f) in staged for table, files in listed for f in files)

    def _install(self, change: Change, staged: dict[str, FileState]) -> None:
        targets = {}
        for key in staged:
            table, file = _table_and_file(change, key)
            targets[key] = layout.key(layout.run_folder(table, change.run), file)
        tables = {target.partition("/")[0] for target in targets.values()}
        # All old files go first, so that a plain reader never lists two versions of a run.
        self._withdraw(change, change.run, change.number, tables, kept=set(targets.values()))
        rows = {key: target for key, target in targets.items() if target.startswith("runs/")}
        self._copy(change, staged, {key: targets[key] for key in targets.keys() - rows.keys()})
        self._copy(change, staged, rows)

    def _copy(self, change: Change, staged: dict[str, FileState], targets: dict[str, str]) -> None:
        """Copy staged files into the tables, and verify that the server lists them there."""

        def copy(key: str) -> None:
            self._confirm(change.run)
            # The date stops a late copy from finding a stage that a late upload has brought back.
            # An upload that is repeated just now changes the date too, and then this is retried.
            with suppress(s3.ConditionError, FileNotFoundError):
                self.store.copy(key, targets[key], staged[key].modified if is_dated else None)

        folders = {"/".join(target.split("/")[:2]) for target in targets.values()}
        lacking = list(targets)
        for attempt in range(_COPY_ATTEMPTS):
            is_dated = attempt == 0
            self.store.map(copy, lacking)
            listings = self.store.map(self.store.states_below, folders)
            sizes = {key: state.size for listing in listings for key, state in listing.items()}
            lacking = [key for key in targets if sizes.get(targets[key]) != staged[key].size]
            if not lacking:
                return
        if last_number(self.store, change.run) > change.number:
            raise self._overtaken(change.run)
        raise BucketError(
            f"{self.store.locate(targets[lacking[0]])} was copied, but is not in the bucket. The "
            f"run is kept in {self.store.locate(change.stage)}. Check the server, then run the "
            "same command again."
        )

    def _withdraw(
        self,
        change: Change,
        run: str,
        number: int,
        tables: Iterable[str] = schema.TABLES,
        kept: Collection[str] = (),
    ) -> None:
        """Delete a run's files of the versions below `number`, other than those to be `kept`."""
        own = run_contents(self.store, run, tables).own if number else []
        keys = [key for key in own if layout.version_of(key) < number and key not in kept]
        self._delete(change.run, keys)

    def _delete(self, claimed_run: str, keys: list[str]) -> None:
        """Delete the rows of `runs` first, since a query notices by them that its files go."""
        rows = {key for key in keys if layout.checksum_in(key.rpartition("/")[2])}
        for batch in (sorted(rows), [key for key in keys if key not in rows]):
            if batch:
                self._confirm(claimed_run)
                self.store.delete(batch)

    def ready_rows(self) -> Iterator[tuple[str, str]]:
        for change in marked_changes(self.store):
            rows = self.store.run_files(layout.key(change.stage, "runs"))
            yield from ((change.run, key) for key in rows)


def _table_and_file(change: Change, staged_key: str) -> tuple[str, str]:
    table, _, file = staged_key[len(change.stage) + 1 :].partition("/")
    return table, file


def _is_visible_dataset(place: BucketStore) -> bool:
    """Tell whether a place is a dataset, as far as a policy lets this user list it."""
    try:
        return place.is_dataset()
    except s3.AccessError:
        return False
