"""Getting a staged run into a folder's tables so that no crash leaves part of it visible.

staging/run=NAME/TOKEN/   being written; worthless after a crash
ready/run=NAME/           whole and on disk; after a crash its swap is rolled forward
"""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import xxhash

from tims2parquet.core import schema
from tims2parquet.errors import DatasetError
from tims2parquet.store import layout
from tims2parquet.store.base import Store
from tims2parquet.store.disk import flush_folders, keep_private, rename, unlimited
from tims2parquet.store.layout import WORK_FOLDER, partition
from tims2parquet.store.leases import Confirm, leased
from tims2parquet.store.local import LocalStore
from tims2parquet.store.local_locks import NoLocksError, locked
from tims2parquet.store.local_places import require_safe_output
from tims2parquet.store.parquet import WrittenFile, write_table
from tims2parquet.store.publishing import Admit, Publisher, Stage
from tims2parquet.store.ready_entries import former_rows, is_superseded, would_lose_a_run
from tims2parquet.store.run_contents import run_contents

_KEPT_IN_CACHE = 2**22
_LEVELS = "ms_level=[0-9]"


@dataclass(frozen=True)
class LocalStage(Stage):
    folder: Path
    #: The version of the run that the files belong to.
    version: int = 0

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
        checksum = _checksum(unfinished)
        file = layout.run_file(checksum) if table == "runs" else file
        written = WrittenFile(table, file, rows, unfinished.stat().st_size, checksum)
        rename(unfinished, self._place(written), replace=True)
        return written

    def copy(self, source: Store, key: str, file: WrittenFile, may_share: bool) -> str:
        target = self._place(file)
        if may_share:
            # Not every file system has hard links, and Linux may refuse one to another's file.
            with suppress(OSError):
                os.link(unlimited(str(Path(source.locate(key)))), target)
                return _checksum(target)
        with target.open("wb") as sink:
            sink.writelines(source.pieces(key))
        self.flush(file)
        return _checksum(target)

    def flush(self, written: WrittenFile) -> None:
        # Windows only flushes a file that is open for writing.
        with (self.folder / self._path_of(written)).open("r+b") as stream:
            os.fsync(stream.fileno())
            # A run is larger than memory. Reusing these pages is faster than finding others, and
            # leaves the source in the cache.
            if hasattr(os, "posix_fadvise") and written.byte_count > _KEPT_IN_CACHE:
                os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def _place(self, written: WrittenFile) -> Path:
        """The stage's own folder is never made again: once it is cleared, writing must fail."""
        path = self._path_of(written)
        for folder in reversed(path.parents[:-1]):
            (self.folder / folder).mkdir(exist_ok=True)
        return self.folder / path

    def _path_of(self, written: WrittenFile) -> Path:
        return Path(written.table_name, layout.with_version(written.file, self.version))


def _checksum(path: Path) -> str:
    with path.open("rb", buffering=0) as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()


class LocalPublisher(Publisher):
    def __init__(self, store: LocalStore, settings: dict[str, Any]) -> None:
        super().__init__(store, settings)
        self._place, self.root = store.root, Path(unlimited(str(store.root)))
        self._staging, self._ready, self._locks = (
            self.root / name for name in (layout.STAGING, layout.READY, layout.LOCKS)
        )

    def require_safe_place(self) -> None:
        require_safe_output(self._place)

    def _make_dataset(self) -> None:
        for folder in (self._staging, self._ready, self._locks, self.root / layout.SOURCES):
            folder.mkdir(parents=True, exist_ok=True)
        flush_folders([self.root / WORK_FOLDER, self.root, self.root.parent])

    def write_note(self, key: str, text: str) -> None:
        (path := self.root / key).parent.mkdir(parents=True, exist_ok=True)
        self._drop_link(key)
        path.write_text(text, "utf-8")

    def _drop_link(self, key: str) -> None:
        """Delete a link in the work folder, which a received dataset could aim at any file."""
        if (self.root / key).is_symlink():
            (self.root / key).unlink()

    def create_note(self, key: str, text: str) -> bool:
        (self.root / key).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError), (self.root / key).open("x", encoding="utf-8") as note:
            note.write(text)
            return True
        return False

    def delete_note(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)

    @contextmanager
    def _lock(self, name: str) -> Iterator[Confirm]:
        with ExitStack() as held:
            confirm: Confirm = lambda: None  # noqa: E731
            try:
                held.enter_context(locked(self._locks / name))
            except NoLocksError:
                confirm = held.enter_context(leased(self, name))
            yield confirm

    def _clear_stages(self, run: str) -> None:
        folder = layout.run_folder(layout.STAGING, run)
        self._drop_link(folder)
        names = list(self.store.names(folder))
        # The claim is confirmed after the listing, so that no stage of a later holder is in it.
        self._confirm(run)
        for name in names:
            shutil.rmtree(self.root / folder / name, ignore_errors=True)
        with suppress(OSError):
            (self.root / folder).rmdir()

    def require_changeable(self, run: str) -> None:
        super().require_changeable(run)
        for table in schema.TABLES:
            folder = self.root / table / partition(run)
            for each in (folder.parent, folder, *folder.glob(_LEVELS)) if folder.exists() else ():
                if not os.access(each, os.W_OK):
                    raise DatasetError(
                        f"{each} is write-protected, so {run} is left as it is. Change the "
                        "permissions, then run the same command again."
                    )

    def _empty_folder(self, run: str) -> Path:
        # A fresh name, so that a stray worker of an earlier attempt cannot write into it.
        folder = self._staging / partition(run) / os.urandom(4).hex()
        folder.mkdir(parents=True)
        return folder

    def _new_stage(self, run: str, predecessor: str, keeps_files: bool) -> LocalStage:
        folder = self._empty_folder(run)
        # The stage will hold the run's data and a user's files, which any of these may protect.
        for table in schema.TABLES:
            for guard in (self.root / table / partition(predecessor), self.root / table):
                if guard.exists():
                    keep_private(guard, folder)
        # A run from a bucket goes on counting its versions, so that a mirror can tell the latest.
        rows = self.store.rows_of(run)
        version = max(map(layout.version_of, rows), default=0)
        return LocalStage(folder, version + 1 if version and not keeps_files else 0)

    def _keep_access(self, stage: LocalStage, predecessor: str) -> None:
        """Make a staged run as private as the run whose place it takes."""
        for table in schema.TABLES:
            old, new = self.root / table / partition(predecessor), stage.folder / table
            if not (old.is_dir() and new.is_dir()):
                continue
            old_files = run_contents(self.store, predecessor, [table]).own
            for path in [*new.rglob("*"), new]:
                if path.is_dir():
                    same = old / path.relative_to(new)
                    keep_private(same if same.is_dir() else old, path)
                # A file with a second link is the old one itself.
                elif old_files and path.stat().st_nlink == 1:
                    keep_private(self.root / old_files[0], path)

    def publish(
        self, run: str, stage: Stage, former_name: str | None = None, admit: Admit | None = None
    ) -> None:
        assert isinstance(stage, LocalStage)
        self._keep_access(stage, former_name or run)
        if former_name:
            for row in self.store.rows_of(former_name):
                (stage.folder / layout.RENAMING_MARK / row).mkdir(parents=True)
        elif self.store.rows_of(run):
            (stage.folder / layout.REPLACEMENT_MARK).mkdir()
        self._name_predecessors(run, stage.folder)
        with self._admitting(run, admit):
            rename(stage.folder, self._ready / partition(run))
        flush_folders([self._ready])
        self._roll_forward(run)

    def remove(self, run: str) -> None:
        folder = self._empty_folder(run)
        (folder / layout.REMOVAL_MARK).mkdir()
        self._name_predecessors(run, folder)
        self._confirm(run)
        rename(folder, self._ready / partition(run))
        flush_folders([self._ready])
        self._roll_forward(run)

    def _name_predecessors(self, run: str, entry: Path) -> None:
        """Record the run's present rows in its future entry of `ready`, and flush that entry."""
        (entry / layout.PREDECESSORS).mkdir()
        for row in self.store.rows_of(run):
            (entry / layout.PREDECESSORS / row.rpartition("/")[2]).mkdir()
        flush_folders(Path(folder) for folder, _, _ in os.walk(entry))

    def _take_over(self, run: str) -> None:
        self._drop_link(layout.run_folder(layout.READY, run))
        if self.is_unfinished(run) and (
            is_superseded(self.store, run) or would_lose_a_run(self.store, run)
        ):
            self._discard(run)
        super()._take_over(run)

    def _discard(self, run: str) -> None:
        """Drop a run's entry in `ready`, and put any files of a user's in it back in the tables."""
        ready, retired = self._ready / partition(run), self._empty_folder(run)
        self._confirm(run)
        for table in schema.TABLES:
            for entry in _foreign_entries(table, ready / table):
                target = self.root / table / partition(run) / entry
                if os.path.lexists(target):
                    target = target.with_name(f"{target.name}.{retired.name}")
                target.parent.mkdir(parents=True, exist_ok=True)
                rename(ready / table / entry, target)
        rename(ready, retired / "discarded")

    def _roll_forward(self, run: str) -> None:
        ready = self._ready / partition(run)
        if not ready.exists():
            return
        # A later holder of the claim clears this folder, after which nothing can be moved into it.
        retired = self._empty_folder(run)
        self._confirm(run)
        waiting = [table for table in schema.TABLES if (ready / table).exists()]
        is_removal = (ready / layout.REMOVAL_MARK).exists()
        self._remove_former_name(run, waiting)
        if (waiting or is_removal) and self._retire("runs", run, retired):
            flush_folders([self.root / "runs"])
        # From here on, any row of the run is a later one, even if it was restored from a backup.
        for row in (ready / layout.PREDECESSORS).glob("*"):
            row.rmdir()
        if is_removal:
            for table in schema.TABLES:
                self._retire(table, run, retired)
            self._flush_tables()
        for table in waiting:
            (self.root / table).mkdir(exist_ok=True)
            if table == "runs":
                self._flush_tables()
            self._retire(table, run, retired)
            rename(ready / table, self.root / table / partition(run))
        flush_folders([self.root / "runs"])
        rename(ready, retired / "emptied")

    def _remove_former_name(self, run: str, waiting: list[str]) -> None:
        """Delete the run of which a ready run is the new name. A user's files in it move along."""
        for old, rows in former_rows(self.store, run).items():
            with self._claim_unless_held(old):
                present = self.store.rows_of(old)
                if present and set(present) <= set(rows):
                    for table in waiting:
                        self._hand_over(table, old, run)
                    self.remove(old)

    def _flush_tables(self) -> None:
        flush_folders(self.root / folder for folder in (*schema.TABLES, ""))

    def _retire(self, table: str, run: str, retired: Path) -> bool:
        """Take our files of a run out of a table, and tell whether the run had a folder there."""
        self._confirm(run)
        published = self.root / table / partition(run)
        if not published.exists():
            return False
        if (self._ready / partition(run) / table).exists():
            self._hand_over(table, run, run)
        if not _foreign_entries(table, published):
            rename(published, retired / table)
            return True
        for number, key in enumerate(run_contents(self.store, run, [table]).own):
            rename(self.root / key, retired / f"{table}-{number}")
        for level in published.glob(_LEVELS):
            with suppress(OSError):
                level.rmdir()
        return True

    def _hand_over(self, table: str, run: str, ready_run: str) -> None:
        """Move a user's files from a run's folder into the ready one that is to take its place."""
        source = self.root / table / partition(run)
        final = self.root / table / partition(ready_run)
        for entry in _foreign_entries(table, source):
            target = self._ready / partition(ready_run) / table / entry
            is_taken = os.path.lexists(target) or (
                source != final and os.path.lexists(final / entry)
            )
            if not is_taken:
                target.parent.mkdir(exist_ok=True)
                rename(source / entry, target)
                flush_folders([target.parent])


def _foreign_entries(table: str, folder: Path) -> list[str]:
    """List the files and folders in a run's folder that the package did not write.

    Of a folder that is a link, only the link is ever deleted, so what it holds does not matter.
    """
    if folder.is_symlink() or not folder.is_dir():
        return []
    entries = []
    for path in folder.iterdir():
        if not (table in schema.POINT_TABLES and path.match(_LEVELS) and path.is_dir()):
            entries.append(path.name)
        elif not path.is_symlink():
            entries += [f"{path.name}/{inner.name}" for inner in path.iterdir()]
    return [e for e in entries if not layout.is_own_file(table, e) or (folder / e).is_dir()]
