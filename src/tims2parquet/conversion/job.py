"""One source's way into the dataset: decide, stage, publish."""

import errno
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tims2parquet.conversion.identity import identify, source_bytes, source_stamp
from tims2parquet.conversion.outcomes import Observer, Outcome
from tims2parquet.conversion.publishing import Publisher
from tims2parquet.conversion.sources import Source
from tims2parquet.conversion.workers import Workers
from tims2parquet.errors import DatasetError, RunError, Tims2ParquetError
from tims2parquet.layout import parquet_files, partition, read_run_row
from tims2parquet.options import ReadOptions
from tims2parquet.readers import open_with
from tims2parquet.readers.discovery import locate

if TYPE_CHECKING:
    from tims2parquet.readers.run import Run

_FINISHED = "the dataset already has it"


@dataclass(frozen=True)
class Job:
    """What all runs of a conversion share."""

    publisher: Publisher
    options: ReadOptions
    compact: bool
    overwrite: bool
    observer: Observer

    def convert(self, source: Source, workers: Workers | None) -> Outcome:
        """Without workers, only say what would be done. Raises only `RunBusyError`."""
        try:
            if source.refusal:
                raise RunError(source.refusal)
            with ExitStack() as held:
                if workers:
                    held.enter_context(self.publisher.claim(source.run))
                return self._convert(source, workers, held)
        except Tims2ParquetError as error:
            reason = str(error)
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            remedy = "Free some space" if is_full else "Check the drives and their permissions"
            reason = (
                f"{source.path} could not be converted into {self.publisher.root}: {error}. "
                f"{remedy}, then run the same command again."
            )
        except MemoryError:
            reason = f"{source.path}: the machine ran out of memory. Use fewer --threads."
        return Outcome(source.run, source.path, "failed", reason)

    def _convert(self, source: Source, workers: Workers | None, held: ExitStack) -> Outcome:
        folder, _ = locate(source.path)
        # Taken before reading, so that a source that grows meanwhile is redone the next time.
        stamp = source_stamp(folder)
        old = None if self.overwrite else self._published_row(source)
        if old and old["source_stamp"] == stamp:
            return Outcome(source.run, source.path, "skipped", _FINISHED)
        run = held.enter_context(open_with(folder, self.options))
        identity = identify(run) | {"source_stamp": stamp}
        if old and _is_unchanged(old, identity, run, source):
            return Outcome(source.run, source.path, "skipped", _FINISHED)
        reason = "its source has changed" if old else ""
        if workers is None:
            return Outcome(source.run, source.path, "planned", reason)

        # Imported here, so that skipping finished runs does not wait for numba.
        from tims2parquet.conversion.staging import Staging

        size = source_bytes(folder)
        stage = self.publisher.new_stage(source.run)
        row, findings = Staging(run, stage, self.compact, identity).write(
            workers, lambda share, points: self.observer.advanced(source.run, share * size, points)
        )
        self.publisher.publish(source.run, stage)
        return Outcome(source.run, source.path, "converted", reason, row["peak_count"], findings)

    def _published_row(self, source: Source) -> dict[str, Any] | None:
        files = parquet_files(self.publisher.root / "runs" / partition(source.run))
        return read_run_row(files[0]) if files else None


def _is_unchanged(old: dict[str, Any], new: dict[str, Any], run: "Run", source: Source) -> bool:
    if old["frame_count"] and old["source_fingerprint"] != new["source_fingerprint"]:
        raise DatasetError(
            f"{source.path} is a different run from the {source.run} that the dataset has "
            f"(acquired {old['acquired_at'] or 'at an unknown time'}). Replace that one with "
            "--overwrite, or keep both by renaming this folder or with --name-depth 2."
        )
    if len(run.frames) < old["frame_count"]:
        raise DatasetError(
            f"{source.path} has {len(run.frames):,} frames, fewer than the {old['frame_count']:,} "
            "that the dataset has of it. Use the complete copy, or --overwrite."
        )
    # Frames that were bad may have been mended without any change to the index.
    return old["source_digest"] == new["source_digest"] and not old["skipped_frames"]
