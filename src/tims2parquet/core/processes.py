"""The one way to start worker processes, for work that holds the GIL."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from tims2parquet.core.leftovers import removed_on_stop


def can_start_processes() -> bool:
    """A worker of another program's pool may not have children."""
    return not multiprocessing.current_process().daemon


@contextmanager
def process_pool(count: int) -> Iterator[Executor]:
    """Workers that ignore Ctrl-C, and are killed when the block or their parent ends."""
    # Unlike the standard library's, loky's workers do not run the user's script again.
    from loky import ProcessPoolExecutor

    with ExitStack() as resources:
        watched, _ = map(resources.enter_context, multiprocessing.Pipe(duplex=False))
        with _interrupts_ignored():
            pool = ProcessPoolExecutor(count, initializer=_end_with_parent, initargs=(watched,))
            kill = partial(pool.shutdown, kill_workers=True)
            resources.enter_context(removed_on_stop(kill))
            resources.callback(kill)
            pool.submit(os.getpid)
        yield pool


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
