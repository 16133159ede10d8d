"""One source's way into the dataset: decide, stage, publish."""

import errno
import logging
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tims2parquet.conversion.identity import (
    identify,
    index_checksum,
    source_bytes,
    source_stamp,
    source_state,
)
from tims2parquet.conversion.outcomes import Observer, Outcome
from tims2parquet.conversion.sources import Source
from tims2parquet.conversion.workers import Workers
from tims2parquet.core.options import ReadOptions
from tims2parquet.errors import DatasetError, Finding, NewerFormatError, RunError, Tims2ParquetError
from tims2parquet.readers.discovery import locate
from tims2parquet.readers.foreign import unconverted_data
from tims2parquet.readers.opening import open_with
from tims2parquet.store.acquisitions import Acquisitions, NewcomerError, Row
from tims2parquet.store.base import BucketError
from tims2parquet.store.publishing import Publisher, RunBusyError
from tims2parquet.store.snapshots import RunFinder

if TYPE_CHECKING:
    from tims2parquet.readers.run import Run

_FINISHED = "the dataset already has it"
_CHANGED = "its source has changed"
#: In the reason of a failure that no check foresaw.
UNEXPECTED = "failed unexpectedly"


class _MigrationDueError(Exception):
    """A run is about to join a dataset that may be of an earlier format."""


class _OtherNameError(Exception):
    """The run that is to be overwritten has another name than its source, and so another claim."""

    def __init__(self, name: str) -> None:
        self.name = name


@dataclass(frozen=True)
class Job:
    """What all runs of a conversion share."""

    publisher: Publisher
    options: ReadOptions
    compact: bool
    overwrite: bool
    observer: Observer
    acquisitions: Acquisitions
    #: The conversion's sources, by the names that they give their runs.
    sources: dict[str, Path]

    def skip(self, source: Source) -> Outcome | None:
        """The outcome of a finished, untouched run. This takes no lock and opens no run."""
        if self.overwrite or source.refusal:
            return None
        # Whatever is wrong comes up again in `convert`, which reports it.
        with suppress(Tims2ParquetError, OSError):
            old = self.publisher.published_row(source.run)
            is_same = old and self.publisher.has_noted_source(
                source.run, self._note(old, source_state(source.path))
            )
            if is_same and not self.publisher.is_unfinished(source.run):
                return Outcome(source.run, source.path, "skipped", _FINISHED)
        return None

    def has_new_name(self, source: Source) -> bool:
        return not self.publisher.store.rows_of(source.run)

    def convert(self, source: Source, workers: Workers | None) -> Outcome:
        """Without workers, only say what would be done. Raises only `RunBusyError`."""
        try:
            if source.refusal:
                raise RunError(source.refusal)
            name = source.run
            while True:
                try:
                    with ExitStack() as held:
                        if workers:
                            held.enter_context(self.publisher.claim(name))
                        return self.skip(source) or self._convert(source, name, workers, held)
                except _MigrationDueError:
                    self.publisher.migrate()
                except _OtherNameError as other:
                    name = other.name
                except NewcomerError as newcomer:
                    self.publisher.await_changes(newcomer.run)
        except RunBusyError:
            raise
        except Tims2ParquetError as error:
            reason = str(error)
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            remedy = "Free some space" if is_full else "Check the drives and their permissions"
            reason = (
                f"{source.path} could not be converted into {self.publisher.store}: {error}. "
                f"{remedy}, then run the same command again."
            )
        except MemoryError:
            reason = f"{source.path}: the machine ran out of memory. Use fewer --threads."
        except Exception as error:
            # A fault of ours or of a cluster must not cost the rest of the night's runs.
            logging.getLogger("tims2parquet").debug("%s failed", source.path, exc_info=True)
            remedy = (
                "Check the logs of the Dask scheduler and workers, then run the same command again"
                if workers and workers.is_remote
                else "Please report this, with what `tims2parquet check` says of the run"
            )
            reason = f"{source.path} {UNEXPECTED}: {type(error).__name__}: {error}. {remedy}."
        return Outcome(source.run, source.path, "failed", reason)

    def _convert(
        self, source: Source, name: str, workers: Workers | None, held: ExitStack
    ) -> Outcome:
        """Convert a source into the claimed run `name`."""
        folder, _ = locate(source.path)
        # Taken before reading, so that a source that grows meanwhile is redone the next time.
        stamp, state, index = source_stamp(folder), source_state(folder), index_checksum(folder)
        old = self._existing_row(name)
        run = held.enter_context(open_with(folder, self.options))
        identity = identify(run) | {"source_stamp": stamp}

        def change_from(stored_name: str, row: Row) -> str:
            if self.publisher.has_noted_source(stored_name, note := self._note(row, state)):
                return ""
            reason = self._change(row, identity, index, run, stored_name, workers)
            if workers and not reason:
                self.publisher.note_source(stored_name, note)
            return reason

        fingerprint = identity["source_fingerprint"]
        admit = None
        if old is None and name == source.run:
            considered = self.sources.keys() | self.acquisitions.names(fingerprint)
            admit = partial(self.acquisitions.require_no_newcomer, fingerprint, considered)
        is_here = name != source.run or (old and old["source_fingerprint"] == fingerprint)
        if not is_here and (
            outcome := self._under_other_name(source, fingerprint, old is None, change_from)
        ):
            return outcome
        self.publisher.require_distinct_name(name)
        reason = ""
        if old and not self.overwrite:
            _require_same_acquisition(old, identity, run, source)
            if not (reason := change_from(name, old)):
                # A run of format version 1 was converted without this finding.
                findings = [] if old["source_checksum"] else unconverted_data(folder)
                return Outcome(name, source.path, "skipped", _FINISHED, 0, findings)
        if workers is None:
            return Outcome(name, source.path, "planned", reason)
        if self.publisher.needs_migration():
            raise _MigrationDueError

        # Imported here, so that skipping finished runs does not wait for numba.
        from tims2parquet.conversion.staging import Staging

        size = source_bytes(folder)
        stage = self.publisher.new_stage(name)
        row, findings = Staging(run, stage, self.compact, identity, index).write(
            workers, lambda share, points: self.observer.advanced(source.run, share * size, points)
        )
        self.publisher.publish(name, stage, admit=admit)
        # Without its note, the run is only compared with its source the next time.
        with suppress(OSError, BucketError):
            self.publisher.note_source(name, self._note(row, state))
        return Outcome(name, source.path, "converted", reason, row["peak_count"], findings)

    def _under_other_name(
        self,
        source: Source,
        fingerprint: str,
        is_name_free: bool,
        change_from: Callable[[str, Row], str],
    ) -> Outcome | None:
        """Return the outcome of a source that the dataset has under another name, if it has.

        That is a run which was renamed from the source's name, or one with the very same contents.
        """
        if renamed := self.acquisitions.renamed(source.run, fingerprint):
            name = renamed[0]
            if self.overwrite and name in self.sources:
                raise DatasetError(
                    f"The dataset has {source.path} as {name}, and another source has that name "
                    "too. Overwrite each of them with a command of its own."
                )
            if not self.overwrite and (reason := change_from(*renamed)):
                raise DatasetError(
                    f"The dataset has {source.path} as {name}, and {reason}. Replace {name} with "
                    "--overwrite, or convert into another dataset to keep both."
                )
        else:
            names = self.acquisitions.names(fingerprint)
            # A run belongs to the source of its own name, if that is the same acquisition.
            unclaimed = [each for each in names if self._fingerprint_of(each) != fingerprint]
            rows = self.acquisitions.rows(unclaimed, fingerprint)
            if not (name := next((each for each, row in rows if not change_from(each, row)), "")):
                return None
            if not is_name_free or (self.overwrite and name in self.sources):
                raise DatasetError(
                    f"The dataset has {source.path} as {name}, and its names no longer match "
                    "those of the sources. Give its runs the same names with `tims2parquet "
                    "rename`, or remove them first."
                )
        if self.overwrite:
            raise _OtherNameError(name)
        message = f"{source.path} is this run under another name, and was not stored again"
        finding = Finding("other_name", "warning", message)
        return Outcome(name, source.path, "skipped", _FINISHED, 0, [finding])

    def _fingerprint_of(self, name: str) -> str | None:
        """Return the fingerprint of the source of this name, if there is one that can be read."""
        if name in self.sources:
            with (
                suppress(Tims2ParquetError, OSError),
                open_with(locate(self.sources[name])[0], self.options) as run,
            ):
                return identify(run)["source_fingerprint"]
        return None

    def _note(self, row: Row, state: str) -> str:
        """A source in this state, read with these options, gives this version of a run."""
        return f"{state} {self.options.acquisition_calibration} {row['files_checksum']}"

    def _change(
        self,
        old: Row,
        new: dict[str, Any],
        index: int,
        run: "Run",
        name: str,
        workers: Workers | None,
    ) -> str:
        """Why a run must be converted again; empty if that would give the same result."""
        # Imported here, so that skipping untouched runs does not wait for numba.
        from tims2parquet.conversion.sameness import has_checksum, has_same_values

        def proceed() -> None:
            if workers and workers.stopped.is_set():
                raise CancelledError

        if old["calibration"] != run.header["calibration"]:
            return "another calibration applies"
        checksum = old["source_checksum"]
        is_same = not checksum or old["source_digest"] == new["source_digest"]
        # A checksum leaves out what could not be read of a bad frame.
        if checksum and not old["skipped_frames"]:
            is_same = is_same and has_checksum(run, index, checksum, proceed)
        elif is_same:
            try:
                converted = RunFinder(self.publisher.store).find(name)
                is_same = converted is not None and has_same_values(converted, run, proceed)
            except BucketError:
                raise
            except DatasetError:
                return "its files in the dataset are damaged"
        if is_same:
            return ""
        return _CHANGED if checksum else f"{_CHANGED}, or an earlier release misread it"

    def _existing_row(self, name: str) -> dict[str, Any] | None:
        """Return the row that the dataset has under a name. One to be replaced may be damaged."""
        try:
            return self.publisher.published_row(name)
        except DatasetError as error:
            if self.overwrite and not isinstance(error, NewerFormatError | BucketError):
                return {"source_fingerprint": None}
            raise


def _require_same_acquisition(
    old: dict[str, Any], new: dict[str, Any], run: "Run", source: Source
) -> None:
    if old["frame_count"] and old["source_fingerprint"] != new["source_fingerprint"]:
        raise DatasetError(
            f"{source.path} is a different run from the {source.run} that the dataset has "
            f"(acquired {old['acquired_at_text'] or 'at an unknown time'}). Replace that one with "
            "--overwrite, or keep both by renaming this folder or with --name-depth 2."
        )
    if len(run.frames) < old["frame_count"]:
        raise DatasetError(
            f"{source.path} has {len(run.frames):,} frames, fewer than the {old['frame_count']:,} "
            "that the dataset has of it. Use the complete copy, or --overwrite."
        )
