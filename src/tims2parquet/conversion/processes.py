"""Converting many small runs whole in processes of their own.

Much of a small run's conversion is Python, so threads alone would keep about two cores busy.
"""

from collections.abc import Generator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace

from tims2parquet.conversion.job import Job
from tims2parquet.conversion.outcomes import Observer, Outcome
from tims2parquet.conversion.sources import Source
from tims2parquet.conversion.workers import result_of, start_workers
from tims2parquet.core.processes import can_start_processes, process_pool
from tims2parquet.store.publishing import RunBusyError

# A larger run spends nearly all its time in code that releases the GIL.
SMALL_RUN_BYTES = 16 * 2**20
# A process takes about as long to start as this many small runs take to convert.
RUNS_PER_PROCESS = 16


def convert_small_runs(
    job: Job, sizes: dict[Source, int], threads: int
) -> Generator[tuple[Source, Outcome], None, None]:
    """The outcomes of those sources that are worth processes. The caller converts the rest."""
    small = [source for source, size in sizes.items() if size <= SMALL_RUN_BYTES]
    count = min(threads, len(small) // RUNS_PER_PROCESS)
    if count < 2 or not can_start_processes():
        return
    unobserved = replace(job, observer=Observer())
    # Where processes cannot start, or one is killed, threads can still do what is left.
    with suppress(BrokenExecutor, NotImplementedError, OSError), ExitStack() as resources:
        # A kill at any moment is safe, so there is no need to wait for the workers.
        resources.callback(job.publisher.recover)
        pool = resources.enter_context(process_pool(count))
        tasks = [pool.submit(_convert, unobserved, source, threads // count) for source in small]
        for source, task in zip(small, tasks, strict=True):
            with suppress(RunBusyError):
                outcome = result_of(task)
                if outcome.status == "converted":
                    job.observer.advanced(source.run, sizes[source], outcome.peaks)
                yield source, outcome


def _convert(job: Job, source: Source, threads: int) -> Outcome:
    with start_workers(threads, None) as workers:
        return job.convert(source, workers)
