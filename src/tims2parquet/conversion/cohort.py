"""Converting many runs into one dataset."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import asdict, replace
from itertools import compress
from pathlib import Path
from typing import Any

from tims2parquet.conversion.identity import source_bytes
from tims2parquet.conversion.job import Job
from tims2parquet.conversion.outcomes import ConversionError, Observer, Outcome
from tims2parquet.conversion.processes import convert_small_runs
from tims2parquet.conversion.sources import Source, find_sources
from tims2parquet.conversion.workers import Workers, result_of, start_workers
from tims2parquet.core import arguments
from tims2parquet.core.arguments import AnyPath
from tims2parquet.core.options import ReadOptions, thread_count
from tims2parquet.core.urls import as_typed
from tims2parquet.errors import DatasetError, RunError
from tims2parquet.store.acquisitions import Acquisitions, repeated_acquisition
from tims2parquet.store.opening import open_publisher
from tims2parquet.store.publishing import PATIENCE_SECONDS, RunBusyError, gave_up

_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.5, 5


def convert(
    sources: AnyPath | Iterable[AnyPath],
    out: AnyPath,
    *,
    pressure_compensation: str = "global",
    stored_counts: bool = False,
    approximate_calibration: bool = False,
    skip_bad_frames: bool = False,
    acquisition_calibration: bool = False,
    compact: bool = False,
    overwrite: bool = False,
    name_depth: int = 1,
    dry_run: bool = False,
    threads: int | None = None,
    scheduler: Any = None,
    observer: Observer | None = None,
) -> list[Outcome]:
    """Convert runs into the dataset at `out`, and tell what became of each.

    Runs that the dataset has, unchanged and under any name, are skipped. If any run fails, the
    others are still converted, and then `ConversionError` is raised.

    Args:
        sources: One path or several. Each is a `.d` folder, a file in one, or a folder that holds
            runs at any depth.
        out: The dataset's folder, or `s3://bucket/prefix`. It is made if it does not exist.
        pressure_compensation: Which tunnel pressure corrects Bruker's 1/K0: that of the first
            frame ("global"), that of each frame ("frame"), or "none".
        stored_counts: Keep Bruker's counts as stored, instead of scaling them by accumulation time.
        approximate_calibration: Accept m/z and 1/K0 from the acquisition range where a calibration
            model is unknown.
        skip_bad_frames: Leave out the frames that cannot be read, and record which they were.
        acquisition_calibration: Leave a recalibration that lies beside the data unapplied.
        compact: Store mobility once for each scan instead of with each peak.
        overwrite: Convert every source again, and replace any run of the same name.
        name_depth: Name each run after this many of the last folders in its path.
        dry_run: Only say what would be done.
        threads: How many threads convert. By default, one for each core, as memory allows.
        scheduler: A `distributed.Client`, or the address of a Dask scheduler, to convert on.
        observer: An `Observer` that is told of progress.

    Example:
        >>> outcomes = t2p.convert("raw", "study")
        >>> {outcome.status for outcome in outcomes}
        {'converted'}
    """
    options = ReadOptions(
        pressure_compensation,
        stored_counts,
        approximate_calibration,
        skip_bad_frames,
        acquisition_calibration,
    )
    compact, overwrite = arguments.flag("compact", compact), arguments.flag("overwrite", overwrite)
    dry_run, threads = arguments.flag("dry_run", dry_run), thread_count(threads)
    if not isinstance(observer, Observer | None):
        raise arguments.refusal("observer", observer, "Give an Observer")
    publisher = open_publisher(out, asdict(options) | {"compact": compact})
    observer = observer or Observer()
    try:
        publisher.require_safe_place()
        paths = arguments.paths("sources", sources)
        left_behind: dict[Path, str] = {}
        found = find_sources(paths, arguments.whole("name_depth", name_depth), left_behind)
        if left_behind:
            observer.left_behind(left_behind)
        # A dataset's only run may be overwritten with other options.
        publisher.require_same_settings(found[0].run if overwrite and len(found) == 1 else None)
        by_name = {each.run: each.path for each in found}
        job = Job(
            publisher, options, compact, overwrite, observer, Acquisitions(publisher), by_name
        )
        outcomes = _convert_all(job, found, dry_run, threads, scheduler)
    except OSError as error:
        raise DatasetError(
            f"Nothing can be converted into {as_typed(out)}: {error}. Check the drive's free "
            "space and permissions."
        ) from None
    if any(outcome.status == "failed" for outcome in outcomes):
        raise ConversionError(outcomes)
    return outcomes


def _convert_all(
    job: Job, sources: list[Source], dry_run: bool, threads: int, scheduler: Any
) -> list[Outcome]:
    sizes = {source: _size(source) for source in sources}
    outcomes: dict[Source, Outcome] = {}
    new_sources: set[Source] = set()
    fingerprints: dict[str, str | None] = {}

    def record(source: Source, outcome: Outcome) -> None:
        if source in new_sources and outcome.status == "converted":
            outcome = _noting_repetition(job, outcome, fingerprints)
        outcomes[source] = outcome
        job.observer.finished(outcome)

    def left() -> list[Source]:
        return [source for source in sources if source not in outcomes]

    job.observer.started({source.run: size for source, size in sizes.items()})
    if dry_run:
        for source in sources:
            record(source, job.convert(source, None))
        return list(outcomes.values())

    with start_workers(threads, scheduler) as workers:
        # A mistyped source should leave no empty dataset behind.
        if job.publisher.store.is_dataset() or not all(source.refusal for source in sources):
            job.publisher.prepare()
        skips = job.publisher.store.map(job.skip, sources)
        for source, skip in zip(sources, skips, strict=True):
            if outcome := job.convert(source, None) if source.refusal else skip:
                record(source, outcome)
        new_sources.update(compress(left(), job.publisher.store.map(job.has_new_name, left())))
        if new_sources:
            # The rows are read once here, and not again in each worker process.
            fingerprints |= job.acquisitions.fingerprints
        if not workers.is_remote:
            due = {source: sizes[source] for source in left()}
            with closing(convert_small_runs(job, due, threads)) as results:
                for source, outcome in results:
                    record(source, outcome)
        # Runs that another process holds come round again, in case that process dies.
        if holders := _convert_here(job, left(), workers, record):
            job.observer.waiting([source.run for source in holders])
            job.observer.held_by(next(iter(holders.values())))
        progress = time.monotonic()
        while busy := left():
            if (waited := time.monotonic() - progress) > PATIENCE_SECONDS:
                for source, holder in holders.items():
                    reason = gave_up(source.run, holder, PATIENCE_SECONDS)
                    record(source, Outcome(source.run, source.path, "failed", reason))
                break
            time.sleep(min(_RETRY_SECONDS + waited / 20, _LONGEST_RETRY_SECONDS))
            holders = _convert_here(job, busy, workers, record)
            progress = progress if len(holders) == len(busy) else time.monotonic()
    return [outcomes[source] for source in sources]


def _noting_repetition(job: Job, outcome: Outcome, fingerprints: dict[str, str | None]) -> Outcome:
    """Add a new run to the `fingerprints` of all runs, and warn if another has the same."""
    with suppress(DatasetError):
        if (row := job.publisher.published_row(outcome.run)) and row["frame_count"]:
            own = fingerprints[outcome.run] = row["source_fingerprint"]
            alike = {run for run, other in fingerprints.items() if other == own}
            # The job also knows the runs that other commands have added meanwhile.
            alike |= job.acquisitions.names(own) - job.sources.keys()
            if others := sorted(alike - {outcome.run}):
                finding = repeated_acquisition("it", others)
                return replace(outcome, findings=[*outcome.findings, finding])
    return outcome


def _convert_here(
    job: Job, sources: list[Source], workers: Workers, record: Callable[[Source, Outcome], None]
) -> dict[Source, str]:
    """Gives the sources whose runs are held by other processes, each with the holder."""
    holders = {}

    def attempt(source: Source) -> None:
        try:
            outcome = job.convert(source, workers)
        except RunBusyError as holder:
            holders[source] = str(holder)
            return
        # A run that was cut short has not failed.
        if outcome.status != "failed" or not workers.stopped.is_set():
            record(source, outcome)

    coordinators = ThreadPoolExecutor(workers.runs_at_once)
    try:
        for task in [coordinators.submit(attempt, source) for source in sources]:
            result_of(task)
    except BaseException:
        coordinators.shutdown(wait=False, cancel_futures=True)
        workers.stop()
        raise
    finally:
        coordinators.shutdown()
    return {source: holders[source] for source in sources if source in holders}


def _size(source: Source) -> int:
    try:
        return source_bytes(source.path)
    except RunError:
        return 0
