"""What the spectrum pipeline needs of one run, whether it is raw or converted."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.arrays import arrow, numbers, ranges, viewed
from tims2parquet.core.limits import MAX_SCANS_PER_FRAME
from tims2parquet.core.points import Axes, Columns
from tims2parquet.core.traces import has_unit_resolution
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
    #: Whether all the points of a frame are in the order of `scan`.
    in_scan_order: bool

    def fill_absent(
        self, request: Request, axes: Axes
    ) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which frames have a `tof`, and which a `scan`. The others get -1 and 0 for them."""
        has_tof = axes.mz.sampled[request.rows] & ~request.from_centroids
        has_scan = axes.has_scan[request.rows] & ~request.from_centroids
        scan, tof, _, _ = self.columns
        for column, is_filled, absent in ((tof, has_tof, -1), (scan, has_scan, 0)):
            if not is_filled.all():
                column[np.repeat(~is_filled, np.diff(self.offsets))] = absent
        return has_tof, has_scan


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

    @property
    def is_quadrupole(self) -> bool:
        return has_unit_resolution(self.run_row["analyser"])

    def only(self, positions: NDArray[np.int64]) -> Self:
        """The same source with just these rows of `spectra`, in this order."""
        owners, narrower = viewed(self.selections["spectrum"]), copy.copy(self)
        starts = np.searchsorted(owners, np.arange(len(self.spectra) + 1))
        counts = np.diff(starts)[positions]
        narrower.spectra = self.spectra.take(arrow(positions))
        narrower.selections = schema.with_columns(
            self.selections.take(arrow(ranges(starts[positions], counts))),
            spectrum=np.repeat(np.arange(len(positions)), counts),
        )
        return narrower

    def at_level(self, ms_level: int | None) -> Self:
        if ms_level is None:
            return self
        return self.only(np.flatnonzero(viewed(self.spectra["ms_level"]) == ms_level))

    @abstractmethod
    def whole_run(self) -> "Source":
        """A source that can read any frame that feeds a spectrum of this run."""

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


def scan_ranges(selections: pa.Table) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The first scan of each selection and the one past its last, also where there are no scans."""
    return (
        numbers(selections["scan_begin"], np.int64),
        numbers(selections["scan_end"], np.int64, null=MAX_SCANS_PER_FRAME + 1),
    )


def is_among(texts: pa.ChunkedArray, *values: str) -> NDArray[np.bool_]:
    return numbers(pc.is_in(texts, value_set=arrow(values)), np.bool_)
