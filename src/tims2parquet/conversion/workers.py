"""Where the tasks of a conversion run: on this machine's threads, or on a Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, TypeVar

from tims2parquet.conversion.reopening import close_idle, reopened
from tims2parquet.core.extras import import_extra
from tims2parquet.core.options import ReadOptions, thread_count
from tims2parquet.errors import UsageError
from tims2parquet.store.publishing import Stage

if TYPE_CHECKING:
    from tims2parquet.readers.run import Run

Result = TypeVar("Result")

_CONNECT_SECONDS = 15
_WAKE_SECONDS = 0.2
_RUNS_AT_ONCE_ON_A_CLUSTER = 8
_GONE = ("closing", "closed")


@dataclass(frozen=True)
class Workers:
    executor: Executor
    #: How many runs to have open at once, so that small ones leave no worker idle.
    runs_at_once: int
    #: The Dask client behind the executor, if there is one.
    client: Any = None
    stopped: Event = field(default_factory=Event)

    @property
    def is_remote(self) -> bool:
        return self.client is not None

    def result(self, task: Future[Result]) -> Result:
        """Wait for a task. Dask may never settle those of a client that has closed."""
        return result_of(task, lambda: self.is_remote and self.client.status in _GONE)

    def submit(
        self, task: Callable[..., Result], run: "Run", stamp: str, stage: Stage, *arguments: Any
    ) -> Future[Result]:
        """Start `task(run, stage, *arguments)`, whose result lists the `files` that it wrote."""
        if not self.is_remote:
            return self.executor.submit(task, run, stage, *arguments)
        return self.executor.submit(
            _remotely, task, run.path, run.options, stamp, stage, *arguments
        )

    def stop(self) -> None:
        """Cancel every task that has not started, and accept no more."""
        self.stopped.set()
        if self.is_remote:
            self.executor.shutdown(wait=False)
        else:
            self.executor.shutdown(wait=False, cancel_futures=True)


@contextmanager
def start_workers(threads: int | None, scheduler: Any) -> Iterator[Workers]:
    """`scheduler` is None, the address of a Dask scheduler, or a `distributed.Client`."""
    count = thread_count(threads)
    with ExitStack() as resources:
        if scheduler is None:
            yield Workers(resources.enter_context(ThreadPoolExecutor(count)), count)
            return
        if not isinstance(scheduler, str) and not hasattr(scheduler, "get_executor"):
            raise UsageError(f"scheduler is {scheduler!r}. Give an address or a Dask Client.")
        client = (
            resources.enter_context(_connect(scheduler))
            if isinstance(scheduler, str)
            else scheduler
        )
        resources.callback(_close_sources, client)
        yield Workers(
            client.get_executor(pure=False), max(count, _RUNS_AT_ONCE_ON_A_CLUSTER), client
        )


def result_of(task: Future[Result], is_lost: Callable[[], bool] = lambda: False) -> Result:
    """Wait in short steps, since Ctrl-C does not end an unbounded wait on Windows."""
    while not task.done():
        if is_lost():
            raise CancelledError("the connection to the cluster was closed")
        with suppress(TimeoutError):
            task.exception(_WAKE_SECONDS)
    return task.result()


def _close_sources(client: Any) -> None:
    """On Windows, a run that a worker has open can be neither moved nor deleted."""
    # A worker that cannot be reached closes them by itself a little later.
    with suppress(Exception):
        if client.status not in _GONE:
            client.run(close_idle, on_error="ignore", callback_timeout=_CONNECT_SECONDS)


def _connect(address: str) -> Any:
    distributed = import_extra("distributed", "dask")
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"No Dask scheduler answers at {address}: {error}. Check the address, which looks "
            "like tcp://host:8786, and that the scheduler is running."
        ) from None


def _remotely(
    task: Callable[..., Any],
    path: Path,
    options: ReadOptions,
    stamp: str,
    stage: Stage,
    *arguments: Any,
) -> Any:
    with reopened(path, options, stamp) as run:
        result = task(run, stage, *arguments)
    # Only the machine that wrote a file can flush it.
    for written in result.files:
        stage.flush(written)
    return result
