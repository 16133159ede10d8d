"""What the spectrum pipeline needs of one run, whether it is raw or converted."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core.points import Axes, Columns
from tims2parquet.errors import Tims2ParquetError


class Request(NamedTuple):
    """Some rows of `frames`, ascending, and whether each is to come from the `centroids` table."""

    rows: NDArray[np.int64]
    from_centroids: NDArray[np.bool_]

    def tables_and_rows(self) -> Iterator[tuple[str, int]]:
        for is_list, row in zip(self.from_centroids.tolist(), self.rows.tolist(), strict=True):
            yield "centroids" if is_list else "peaks", row


class FramePoints(NamedTuple):
    """The answer to a request: its k-th frame has the points `offsets[k]:offsets[k + 1]`.

    Only the columns of a frame's shape are filled, so a frame with a `tof` has no `mz` yet.
    Points of equal `tof` come in the order of `scan`.
    """

    offsets: NDArray[np.int64]
    columns: Columns
    #: The ids of frames that could not be read, and were left empty.
    skipped: list[int | None]


class Source(ABC):
    """Some spectra of one run, and the points that they draw on."""

    run: str
    run_row: dict[str, Any]
    #: At least the frames that the spectra draw on.
    frames: pa.Table
    axes: Axes
    #: The wanted rows of `spectra`, in the order in which they are to come.
    spectra: pa.Table
    #: Their rows of `selections` in the same order, with `spectrum` as the position in `spectra`.
    selections: pa.Table

    @abstractmethod
    def point_counts(self, table: str) -> NDArray[np.int64]:
        """About how many points each frame has in a table; -1 if it takes no part in it."""

    @abstractmethod
    def readers(
        self, requests: Sequence[Request], threads: int
    ) -> Iterator[Callable[[], FramePoints]]:
        """For each request in turn, a function that any thread may call for the answer."""

    @abstractmethod
    def refusal(self, problem: str) -> Tims2ParquetError:
        """The error that says of this run that it has a `problem`."""
