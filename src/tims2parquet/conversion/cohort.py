"""Converting many runs into one dataset."""

import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

from tims2parquet.conversion.identity import source_bytes
from tims2parquet.conversion.job import Job
from tims2parquet.conversion.outcomes import ConversionError, Observer, Outcome
from tims2parquet.conversion.publishing import Publisher, RunBusyError
from tims2parquet.conversion.sources import Source, find_sources, require_safe_output
from tims2parquet.conversion.workers import Workers, start_workers
from tims2parquet.errors import DatasetError
from tims2parquet.options import ReadOptions
from tims2parquet.readers.discovery import absolute

AnyPath = str | PathLike[str]

_RETRY_SECONDS = 0.5


def convert(
    sources: AnyPath | Iterable[AnyPath],
    out: AnyPath,
    *,
    pressure_compensation: str = "global",
    stored_counts: bool = False,
    approximate_calibration: bool = False,
    skip_bad_frames: bool = False,
    compact: bool = False,
    overwrite: bool = False,
    name_depth: int = 1,
    dry_run: bool = False,
    threads: int | None = None,
    scheduler: Any = None,
    observer: Observer | None = None,
) -> list[Outcome]:
    """Convert runs into the dataset at `out`, and tell what became of each.

    A source is a `.d` folder, a file in one, or a folder that holds runs at any depth. Runs that
    the dataset already has are skipped. If any run fails, the others are still converted, and
    then `ConversionError` is raised.

    The options are those of the command line. `scheduler` is a `distributed.Client` or the
    address of a Dask scheduler, and `observer` is told of progress.
    """
    options = ReadOptions(
        str(pressure_compensation), stored_counts, approximate_calibration, skip_bad_frames
    )
    paths = [sources] if isinstance(sources, str | PathLike) else sources
    publisher = Publisher(absolute(Path(out)), asdict(options) | {"compact": compact})
    job = Job(publisher, options, compact, overwrite, observer or Observer())
    try:
        require_safe_output(Path(out))
        found = find_sources([Path(path) for path in paths], name_depth)
        # A dataset's only run may be overwritten with other options.
        publisher.require_same_settings(found[0].run if overwrite and len(found) == 1 else None)
        job.observer.started({source.run: _size(source) for source in found})
        if dry_run:
            outcomes = [_reported(job, job.convert(source, None)) for source in found]
        else:
            with start_workers(threads, scheduler) as workers:
                publisher.prepare()
                outcomes = _convert_all(job, found, workers)
    except OSError as error:
        raise DatasetError(
            f"Nothing can be converted into {out}: {error}. Check the drive's free space and "
            "permissions."
        ) from None
    if any(outcome.status == "failed" for outcome in outcomes):
        raise ConversionError(outcomes)
    return outcomes


def _convert_all(job: Job, sources: list[Source], workers: Workers) -> list[Outcome]:
    outcomes: dict[Source, Outcome] = {}

    def attempt(source: Source) -> None:
        with suppress(RunBusyError):
            outcomes[source] = _reported(job, job.convert(source, workers))

    coordinators = ThreadPoolExecutor(workers.runs_at_once)
    try:
        # Runs that another process holds come round again, in case that process dies.
        while waiting := [source for source in sources if source not in outcomes]:
            list(coordinators.map(attempt, waiting))
            if len(outcomes) < len(sources):
                time.sleep(_RETRY_SECONDS)
    except BaseException:
        workers.stop()
        raise
    finally:
        coordinators.shutdown(cancel_futures=True)
    return [outcomes[source] for source in sources]


def _reported(job: Job, outcome: Outcome) -> Outcome:
    job.observer.finished(outcome)
    return outcome


def _size(source: Source) -> int:
    try:
        return source_bytes(source.path)
    except OSError:
        return 0
