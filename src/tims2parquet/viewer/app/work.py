"""Queries that run beside the server's loop, each of which the next can overtake."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from threading import Event
from typing import Any

from bokeh.document import Document

from tims2parquet.core.arguments import Runs
from tims2parquet.dataset import Dataset
from tims2parquet.errors import Tims2ParquetError
from tims2parquet.sql.queries import Queries
from tims2parquet.store.runs import OpenFile, StoredRun


class Worker:
    """Does one kind of work for one page. Only the answer to the latest question arrives."""

    def __init__(self, kind: str, dataset: Dataset, document: Document) -> None:
        self._pool, self._dataset, self._document = _pool(kind), dataset, document
        self._overtaken = Event()

    def ask(
        self,
        question: Callable[[Dataset], Any],
        on_answer: Callable[[Any], None],
        on_failure: Callable[[str], None],
    ) -> None:
        """`question` runs on another thread, and the other two where they may change the page."""
        self.stop()
        self._overtaken = overtaken = Event()

        def work() -> None:
            if overtaken.is_set():
                return
            try:
                receive, result = on_answer, question(_StoppableDataset(self._dataset, overtaken))
            except _OvertakenError:
                return
            except Exception as error:
                receive, result = on_failure, explained(error)
            if not overtaken.is_set():
                self._document.add_next_tick_callback(
                    lambda: None if overtaken.is_set() else receive(result)
                )

        self._pool.submit(work)

    def stop(self) -> None:
        self._overtaken.set()


def explained(error: Exception) -> str:
    if isinstance(error, Tims2ParquetError):
        return str(error)
    logging.getLogger(__name__).error("A query of the viewer failed.", exc_info=error)
    return f"This failed unexpectedly ({error!r}). The terminal has the details, for a bug report."


@cache
def _pool(kind: str) -> ThreadPoolExecutor:
    """The threads stay, since each prepares its own DuckDB connection. The second lets a question
    start while the one that it overtook is still ending."""
    return ThreadPoolExecutor(2, f"viewer-{kind}")


class _OvertakenError(Exception):
    pass


@dataclass(frozen=True)
class _StoppableRun(StoredRun):
    original: StoredRun
    overtaken: Event

    @property
    def row(self) -> dict[str, Any]:
        return self.original.row

    def open(self, *file: str) -> AbstractContextManager[OpenFile]:  # type: ignore[override]
        if self.overtaken.is_set():
            raise _OvertakenError
        return self.original.open(*file)


class _StoppableDataset(Dataset):
    """The same open dataset, whose queries end at the next file once they are overtaken."""

    __slots__ = ("_overtaken",)

    def __init__(self, dataset: Dataset, overtaken: Event) -> None:
        self.__dict__, self._overtaken = dataset.__dict__, overtaken

    def queries(self, runs: Runs = None) -> Queries:
        if self._overtaken.is_set():
            raise _OvertakenError
        queries = super().queries(runs)
        stoppable: dict[str, StoredRun] = {
            name: _StoppableRun(run.manifest, run.stamp, run, self._overtaken)
            for name, run in queries.snapshot.runs.items()
        }
        queries.snapshot = replace(queries.snapshot, runs=stoppable)
        return queries
