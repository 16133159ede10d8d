"""Getting a staged run into a bucket's tables. A bucket cannot rename, so the server copies.

staging/run=NAME/TOKEN/      being written; worthless after a crash, unless a mark names it
ready/run=NAME/KIND-TOKEN    the mark: that stage is whole, and is kept until it has been copied
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import xxhash

from tims2parquet.core import schema
from tims2parquet.errors import DatasetError
from tims2parquet.store import layout
from tims2parquet.store.base import BucketError, Store
from tims2parquet.store.bucket import BucketStore
from tims2parquet.store.leases import Confirm, leased
from tims2parquet.store.parquet import WrittenFile, write_table
from tims2parquet.store.publishing import Publisher, Stage


@dataclass(frozen=True)
class BucketStage(Stage):
    """A file is built in memory and sent in one request, so nothing touches the local disk."""

    store: BucketStore
    folder: str
    #: The size of each file that this process has heard of, by its key.
    expected: dict[str, int] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return BucketStage, (self.store, self.folder)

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
        self.store.put(self._key(written), content)
        return written

    def copy(self, source: Store, key: str, file: WrittenFile, may_share: bool) -> str:
        self.flush(file)
        if may_share:
            self.store.copy(key, self._key(file))
            # The server vouches for its own copy, and the checksum goes on to vouch for both.
            return file.checksum
        content = b"".join(source.pieces(key))
        self.store.put(self._key(file), content)
        return xxhash.xxh3_64_hexdigest(content)

    def flush(self, written: WrittenFile) -> None:
        self.expected[self._key(written)] = written.byte_count

    def _key(self, written: WrittenFile) -> str:
        return layout.key(layout.key(self.folder, written.table_name), written.file)


class BucketPublisher(Publisher):
    store: BucketStore
    _POLL_SECONDS = 0.2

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
            if name in schema.TABLES and above.is_dataset():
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

    def _clear_stages(self, run: str) -> None:
        keys = list(self.store.keys_below(layout.run_folder(layout.STAGING, run)))
        if keys and not self.is_unfinished(run):
            # A query may be reading the stage. It notices once the file in `runs` has gone.
            self._delete(run, [key for key in keys if key.split("/")[-2] == "runs"])
            self._delete(run, keys)

    def new_stage(self, run: str) -> BucketStage:
        return BucketStage(self.store, layout.stage_folder(run, os.urandom(4).hex()))

    def publish(self, run: str, stage: Stage) -> None:
        assert isinstance(stage, BucketStage)
        found = self.store.states_below(stage.folder)
        for key, size in stage.expected.items():
            if key not in found or found[key].size != size:
                raise BucketError(
                    f"{self.store.locate(key)} was sent, but is not in the bucket. Give every "
                    "worker the same AWS settings, then run the same command again."
                )
        is_known = self.store.state(layout.run_folder("runs", run))
        kind = layout.REPLACEMENT_MARK if is_known else layout.ADDITION_MARK
        with self._admitting(run):
            self.write_note(layout.stage_mark(run, kind, stage.folder), "ready")
        self._roll_forward(run)

    def remove(self, run: str) -> None:
        self._confirm(run)
        self.write_note(layout.ready_entry(run, layout.REMOVAL_MARK), "ready")
        self._roll_forward(run)

    def _roll_forward(self, run: str) -> None:
        for mark in self.store.keys_below(layout.run_folder(layout.READY, run)):
            _, kind, stage = layout.read_mark(mark)
            if kind == layout.REMOVAL_MARK:
                self._withdraw(run, schema.TABLES)
                self.delete_note(layout.run_folder(layout.SOURCES, run))
            elif kind == layout.REPLACEMENT_MARK or not self._has_row(run):
                self._install(run, stage)
            self._delete(run, [mark])

    def _has_row(self, run: str) -> bool:
        return bool(self.store.run_files(layout.run_folder("runs", run)))

    def _install(self, run: str, stage: str) -> None:
        files = {key: key[len(stage) + 1 :].split("/", 1) for key in self.store.keys_below(stage)}
        rows = [key for key, (table, _) in files.items() if table == "runs"]
        if not rows:
            # Somebody has emptied the work folder. What the tables have is all there is.
            return

        def copy(key: str) -> None:
            table, file = files[key]
            self._confirm(run)
            self.store.copy(key, layout.key(layout.run_folder(table, run), file))

        # All old files go first, so that a plain reader never lists two versions of a run.
        self._withdraw(run, {table for table, _ in files.values()})
        self.store.map(copy, files.keys() - rows)
        self.store.map(copy, rows)

    def _withdraw(self, run: str, tables: Iterable[str]) -> None:
        def listed(table: str) -> list[str]:
            return list(self.store.keys_below(layout.run_folder(table, run)))

        self._delete(run, listed("runs"))
        others = self.store.map(listed, set(tables) - {"runs"})
        self._delete(run, [key for keys in others for key in keys])

    def _delete(self, run: str, keys: list[str]) -> None:
        self._confirm(run)
        self.store.delete(keys)

    def _ready_rows(self) -> Iterator[tuple[str, str]]:
        for run, kind, stage in map(layout.read_mark, self.store.keys_below(layout.READY)):
            if kind != layout.REMOVAL_MARK:
                yield from ((run, key) for key in self.store.run_files(layout.key(stage, "runs")))
