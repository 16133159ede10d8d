"""Getting a staged run into a folder's tables so that no crash leaves part of it visible.

staging/run=NAME/TOKEN/   being written; worthless after a crash
ready/run=NAME/           whole and on disk; after a crash its swap is rolled forward
locks/                    held through the operating system, so a dead process holds none
"""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from filelock import FileLock, Timeout

from tims2parquet.core import schema
from tims2parquet.store import layout
from tims2parquet.store.layout import WORK_FOLDER, partition
from tims2parquet.store.local import LocalStore
from tims2parquet.store.local_places import require_safe_output
from tims2parquet.store.parquet import WrittenFile, write_table
from tims2parquet.store.publishing import Publisher, RunBusyError, Stage

_POLL_SECONDS = 0.005
_KEPT_IN_CACHE = 2**22


@dataclass(frozen=True)
class LocalStage(Stage):
    folder: Path

    def write(
        self,
        table: str,
        parts: Iterable[pa.Table | pa.RecordBatch],
        file: str = layout.SINGLE_FILE,
        compact: bool = False,
    ) -> WrittenFile:
        # A cluster may run a task twice at once, so the file only takes its name when it is whole.
        unfinished = self.folder / f"{os.urandom(8).hex()}.tmp"
        with pa.OSFile(str(unfinished), "wb") as sink:
            rows = write_table(sink, table, parts, compact)
        checksum = LocalStore(self.folder).checksum(unfinished.name)
        file = layout.run_file(checksum) if table == "runs" else file
        written = WrittenFile(table, file, rows, unfinished.stat().st_size, checksum)
        for folder in reversed(Path(table, file).parents[:-1]):
            (self.folder / folder).mkdir(exist_ok=True)
        unfinished.replace(self.folder / table / file)
        return written

    def flush(self, written: WrittenFile) -> None:
        # Windows only flushes a file that is open for writing.
        with (self.folder / written.table_name / written.file).open("r+b") as stream:
            os.fsync(stream.fileno())
            # A run is larger than memory. Reusing these pages is faster than finding others, and
            # leaves the source in the cache.
            if hasattr(os, "posix_fadvise") and written.byte_count > _KEPT_IN_CACHE:
                os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class LocalPublisher(Publisher):
    def __init__(self, store: LocalStore, settings: dict[str, Any]) -> None:
        super().__init__(store, settings)
        self.root = store.root
        self._staging, self._ready, self._locks = (
            store.root / name for name in (layout.STAGING, layout.READY, layout.LOCKS)
        )

    def require_safe_place(self) -> None:
        require_safe_output(self.root)

    def prepare(self) -> None:
        for folder in (self._staging, self._ready, self._locks, self.root / layout.SOURCES):
            folder.mkdir(parents=True, exist_ok=True)
        for folder in (self.root / WORK_FOLDER, self.root, self.root.parent):
            _flush_folder(folder)
        self.recover()
        if self.needs_migration() and not any(self.store.runs_in("runs")):
            self.migrate()

    def write_note(self, key: str, text: str) -> None:
        (self.root / key).write_text(text, "ascii")

    def recover(self) -> None:
        for run in sorted({*self.store.runs_in(layout.READY), *self.store.runs_in(layout.STAGING)}):
            # One run that is stuck must not stop the others. Converting it again reports why.
            with suppress(RunBusyError, OSError), self.claim(run):
                pass

    @contextmanager
    def claim(self, run: str) -> Iterator[None]:
        lock = FileLock(self._locks / partition(run), blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise RunBusyError from None
        scratch = self._staging / partition(run)
        try:
            shutil.rmtree(scratch, ignore_errors=True)
            self._swap(run)
            yield
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            lock.release()

    def new_stage(self, run: str) -> LocalStage:
        # A fresh name, so that a stray worker of an earlier attempt cannot write into it.
        folder = self._staging / partition(run) / os.urandom(4).hex()
        folder.mkdir(parents=True)
        return LocalStage(folder)

    def publish(self, run: str, stage: Stage) -> None:
        assert isinstance(stage, LocalStage)
        if self.store.state(layout.run_folder("runs", run)):
            (stage.folder / layout.REPLACEMENT_MARK).mkdir()
        for folder, _, _ in os.walk(stage.folder):
            _flush_folder(Path(folder))
        with FileLock(self._locks / "dataset").acquire(poll_interval=_POLL_SECONDS):
            self.require_same_settings(besides=run)
            stage.folder.rename(self._ready / partition(run))
        _flush_folder(self._ready)
        self._swap(run)

    def _swap(self, run: str) -> None:
        """Move a ready run into place. Repeating it after a crash at any step is safe."""
        ready = self._ready / partition(run)
        if not ready.exists():
            return
        waiting = [table for table in schema.TABLES if (ready / table).exists()]
        retired = self.new_stage(run).folder
        if waiting and self._retire("runs", run, retired):
            _flush_folder(self.root / "runs")
        for table in waiting:
            (self.root / table).mkdir(exist_ok=True)
            if table == "runs":
                for folder in (*schema.TABLES, ""):
                    _flush_folder(self.root / folder)
            self._retire(table, run, retired)
            (ready / table).rename(self.root / table / partition(run))
        _flush_folder(self.root / "runs")
        ready.rename(retired / "emptied")

    def _retire(self, table: str, run: str, retired: Path) -> bool:
        published = self.root / table / partition(run)
        if not published.exists():
            return False
        published.rename(retired / table)
        return True


def _flush_folder(path: Path) -> None:
    """Make the names in a folder durable, on the systems that have a call for it."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno in (errno.EIO, errno.ENOSPC, errno.EDQUOT):
            raise
