"""Converting many small runs whole in processes of their own.

Much of a small run's conversion is Python, so threads alone would keep about two cores busy.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

from tims2parquet.conversion.job import Job
from tims2parquet.conversion.outcomes import Observer, Outcome
from tims2parquet.conversion.sources import Source
from tims2parquet.conversion.workers import result_of, start_workers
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
    if count < 2 or multiprocessing.current_process().daemon:
        return
    from loky import ProcessPoolExecutor

    unobserved = replace(job, observer=Observer())
    # Where processes cannot start, or one is killed, threads can still do what is left.
    with suppress(BrokenExecutor, NotImplementedError, OSError), ExitStack() as resources:
        watched, _ = map(resources.enter_context, multiprocessing.Pipe(duplex=False))
        with _interrupts_ignored():
            pool = ProcessPoolExecutor(count, initializer=_end_with_parent, initargs=(watched,))
            # A kill at any moment is safe, so there is no need to wait for anything.
            resources.callback(job.publisher.recover)
            resources.callback(pool.shutdown, kill_workers=True)
            pool.submit(os.getpid)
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


@contextmanager
def _interrupts_ignored() -> Iterator[None]:
    """Processes started here inherit this, so Ctrl-C gets no traceback from their start-up."""
    with ExitStack() as restore:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and (handler := signal.getsignal(signal.SIGINT)) is not None:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            restore.callback(signal.signal, signal.SIGINT, handler)
        yield


def _end_with_parent(pipe: Any) -> None:
    """However the parent ends, its end of the pipe closes. No orphan may go on writing."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            pipe.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
