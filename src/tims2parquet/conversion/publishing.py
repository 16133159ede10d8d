"""Getting a staged run into the dataset so that no crash leaves part of it visible.

staging/run=NAME/TOKEN/   being written; worthless after a crash
ready/run=NAME/           whole and on disk; after a crash its swap is rolled forward
locks/                    held through the operating system, so a dead process holds none
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tims2parquet import schema
from tims2parquet.conversion.parquet import flush_folder
from tims2parquet.errors import DatasetError, NewerFormatError
from tims2parquet.layout import WORK_FOLDER, parquet_files, partition, partitions_in, read_run_row

# The columns of `runs` that must be the same throughout a dataset.
DATASET_WIDE = ("pressure_compensation", "stored_counts", "compact")


class RunBusyError(Exception):
    """Another process is converting this run."""


class Publisher:
    def __init__(self, root: Path, settings: dict[str, Any]) -> None:
        self.root, self._settings = root, settings
        self._staging, self._ready, self._locks = (
            root / WORK_FOLDER / name for name in ("staging", "ready", "locks")
        )

    def prepare(self) -> None:
        """Make the work folders, and finish or clear what dead processes left in them."""
        for folder in (self._staging, self._ready, self._locks):
            folder.mkdir(parents=True, exist_ok=True)
        for folder in (self.root / WORK_FOLDER, self.root, self.root.parent):
            flush_folder(folder)
        for run in partitions_in(self._ready) | partitions_in(self._staging):
            with suppress(RunBusyError), self.claim(run):
                pass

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
            flush_folder(Path(folder))
        with FileLock(self._locks / "dataset"):
            self.require_same_settings(besides=run)
            stage.rename(self._ready / partition(run))
        flush_folder(self._ready)
        self._swap(run)

    def require_same_settings(self, besides: str | None = None) -> None:
        """All runs agree, so one of them speaks for the dataset."""
        for run, file in self._run_rows():
            if run == besides:
                continue
            try:
                row = read_run_row(file)
            except NewerFormatError:
                raise
            except DatasetError:
                # Damaged, or moved by another process just now: the next one will do.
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
        for run, folder in partitions_in(self._ready).items():
            yield from ((run, file) for file in parquet_files(folder / "runs"))
        for run, folder in partitions_in(self.root / "runs").items():
            yield from ((run, file) for file in parquet_files(folder))

    def _swap(self, run: str) -> None:
        """Move a ready run into place. Repeating it after a crash at any step is safe."""
        ready = self._ready / partition(run)
        if not ready.exists():
            return
        waiting = [table for table in schema.TABLES if (ready / table).exists()]
        retired = self.new_stage(run)
        if waiting and self._retire("runs", run, retired):
            flush_folder(self.root / "runs")
        for table in waiting:
            if table == "runs":
                for folder in (*schema.TABLES, ""):
                    flush_folder(self.root / folder)
            (self.root / table).mkdir(exist_ok=True)
            self._retire(table, run, retired)
            (ready / table).rename(self.root / table / partition(run))
        flush_folder(self.root / "runs")
        ready.rename(retired / "emptied")

    def _retire(self, table: str, run: str, retired: Path) -> bool:
        published = self.root / table / partition(run)
        if not published.exists():
            return False
        published.rename(retired / table)
        return True


def _as_option(name: str, value: object) -> str:
    option = f"--{name.replace('_', '-')}"
    if isinstance(value, bool):
        return f"{'with' if value else 'without'} {option}"
    return f"with {option} {value}"
