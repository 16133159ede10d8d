"""Streaming work through a pool."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from tims2parquet.core.options import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_order(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int | None = None,
    ahead: int | None = None,
) -> Iterator[Result]:
    """`function` of each item, on a pool of threads. A single item is not worth starting one."""
    rest = iter(items)
    first = list(islice(rest, 2))
    if len(first) < 2:
        yield from map(function, first)
        return
    # An iterator, so that these items are let go once they are done.
    every = chain(iter(first), rest)
    del first
    workers = thread_count(threads)
    with ThreadPoolExecutor(workers) as pool:
        yield from submit_in_order(pool, function, every, ahead or 2 * workers)


def submit_in_order(
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """Like `Executor.map`, but only so many results `ahead` of the consumer, to bound memory."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def read_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Yield items while another thread makes the next one."""
    source = iter(items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(lambda: list(islice(source, 1)))
        while made := coming.result():
            coming = pool.submit(lambda: list(islice(source, 1)))
            yield made[0]
