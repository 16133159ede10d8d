"""Getting a staged run into the dataset so that no crash leaves part of it visible.

staging/run=NAME/TOKEN/   being written; worthless after a crash
ready/run=NAME/           whole and on disk; after a crash its swap is rolled forward
locks/                    held through the operating system, so a dead process holds none
"""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tims2parquet.core import schema
from tims2parquet.errors import DatasetError, NewerFormatError
from tims2parquet.store.layout import (
    WORK_FOLDER,
    each_partition,
    parquet_files,
    partition,
    partitions_in,
    read_run_row,
)

# The columns of `runs` that must be the same throughout a dataset.
DATASET_WIDE = ("pressure_compensation", "stored_counts", "compact")
_SOURCE_COLUMNS = [
    "source_stamp",
    "source_fingerprint",
    "source_digest",
    "acquired_at",
    "frame_count",
    "skipped_frames",
]
_POLL_SECONDS = 0.005


class RunBusyError(Exception):
    """Another process is converting this run."""


class Publisher:
    def __init__(self, root: Path, settings: dict[str, Any]) -> None:
        self.root, self._settings = root, settings
        self._staging, self._ready, self._locks = (
            root / WORK_FOLDER / name for name in ("staging", "ready", "locks")
        )

    def prepare(self) -> None:
        for folder in (self._staging, self._ready, self._locks):
            folder.mkdir(parents=True, exist_ok=True)
        for folder in (self.root / WORK_FOLDER, self.root, self.root.parent):
            _flush_folder(folder)
        self.recover()

    def recover(self) -> None:
        """Finish or clear what dead processes left."""
        for run in partitions_in(self._ready) | partitions_in(self._staging):
            # One run that is stuck must not stop the others. Converting it again reports why.
            with suppress(RunBusyError, OSError), self.claim(run):
                pass

    def is_unfinished(self, run: str) -> bool:
        return (self._ready / partition(run)).exists()

    def published_source(self, run: str) -> dict[str, Any] | None:
        """What the run's row says of its source, if it has a row."""
        files = parquet_files(self.root / "runs" / partition(run))
        return read_run_row(files[0], _SOURCE_COLUMNS) if files else None

    @contextmanager
    def claim(self, run: str) -> Iterator[None]:
        """The sole right to write a run, with anything unfinished of it dealt with."""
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

    def new_stage(self, run: str) -> Path:
        # A fresh name, so that a stray worker of an earlier attempt cannot write into it.
        stage = self._staging / partition(run) / os.urandom(4).hex()
        stage.mkdir(parents=True)
        return stage

    def publish(self, run: str, stage: Path) -> None:
        """Publish a stage whose files are already flushed."""
        for folder, _, _ in os.walk(stage):
            _flush_folder(Path(folder))
        with FileLock(self._locks / "dataset").acquire(poll_interval=_POLL_SECONDS):
            self.require_same_settings(besides=run)
            stage.rename(self._ready / partition(run))
        _flush_folder(self._ready)
        self._swap(run)

    def require_same_settings(self, besides: str | None = None) -> None:
        """All runs agree, so one of them speaks for the dataset."""
        for run, file in self._run_rows():
            try:
                row = read_run_row(file, list(DATASET_WIDE))
            except NewerFormatError:
                raise
            except DatasetError:
                # Damaged, or moved by another process just now: the next one will do.
                continue
            if run == besides:
                continue
            differing = [name for name in DATASET_WIDE if row[name] != self._settings[name]]
            if differing:
                theirs, ours = (
                    " and ".join(_as_option(name, values[name]) for name in differing)
                    for values in (row, self._settings)
                )
                raise DatasetError(
                    f"{self.root} holds runs converted {theirs} ({run} is one), and this "
                    f"conversion is {ours}. One dataset cannot mix them: use the same options, "
                    "or another output folder."
                )
            return

    def _run_rows(self) -> Iterator[tuple[str, Path]]:
        # In the order in which a run moves, so that none slips between the two listings.
        for run, folder in each_partition(self._ready):
            yield from ((run, file) for file in parquet_files(folder / "runs"))
        for run, folder in each_partition(self.root / "runs"):
            yield from ((run, file) for file in parquet_files(folder))

    def _swap(self, run: str) -> None:
        """Move a ready run into place. Repeating it after a crash at any step is safe."""
        ready = self._ready / partition(run)
        if not ready.exists():
            return
        waiting = [table for table in schema.TABLES if (ready / table).exists()]
        retired = self.new_stage(run)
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


def _as_option(name: str, value: object) -> str:
    option = f"--{name.replace('_', '-')}"
    if isinstance(value, bool):
        return f"{'with' if value else 'without'} {option}"
    return f"with {option} {value}"
