"""The protocol that every vendor's reader follows."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.arrays import viewed
from tims2parquet.core.options import ReadOptions
from tims2parquet.core.points import Axes, PointBuffer
from tims2parquet.errors import Finding
from tims2parquet.readers.discovery import run_name
from tims2parquet.readers.intensity_limits import IntensityLimits
from tims2parquet.readers.summary import count_spectra, summarise

#: The tables that a reader gives through `table_parts`.
DESCRIPTIVE_TABLES = ("windows", "segments", "metadata", "properties")


class SpectrumIndex(NamedTuple):
    """The `spectra` and `selections` tables, both in the order of `spectrum`."""

    spectra: pa.Table
    selections: pa.Table


def mark_incomplete(spectra: pa.Table, selections: pa.Table, skipped: list[int | None]) -> pa.Table:
    """`spectra` with `incomplete` set for those that draw on a skipped frame."""
    is_lost = np.isin(viewed(selections["frame"]), np.array(skipped, np.int64))
    affected = viewed(selections["spectrum"])[is_lost]
    return schema.with_columns(spectra, incomplete=np.isin(viewed(spectra["spectrum"]), affected))


class Run(ABC):
    """A raw run, open for reading. Any number of threads may read it at once.

    A reader sets the attributes below and fills in the abstract methods. A run that it cannot
    read at all raises `RunError` on opening.
    """

    #: One row for each frame, with the columns of `frames`. `peak_count` and `centroid_count` are
    #: NULL where only decoding tells them. A frame's points have a `tof` if it has an `mz_model`,
    #: a `scan` if it has a `scan_count`, and a mobility if it has a `mobility_calibration`.
    frames: pa.Table
    #: The `mobilities` table: each calibration's scans from 0, in order, for every `scan_count`.
    mobilities: pa.Table
    #: The columns of `runs` that the other tables cannot tell; `details` is a dict.
    header: dict[str, Any]
    #: By what factor the `tic` of an intact frame may be too low. An index may describe the
    #: centroids where the points are a profile.
    intensity_leeway: NDArray[np.float64] | float = 10.0
    #: How many frames `read_frames` is given at a time.
    frames_at_once = 1

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        self.name = run_name(path)
        self.options = options

    @abstractmethod
    def findings(self) -> list[Finding]:
        """What the run's index shows to be wrong or notable, without decoding any frame."""

    @abstractmethod
    def spectrum_parts(self) -> Iterator[SpectrumIndex]:
        """Every spectrum, with the frames and scans that feed it, in bounded parts."""

    @abstractmethod
    def table_parts(self, table: str) -> Iterator[pa.Table]:
        """The rows of `windows`, `metadata`, `properties` or `segments`, in bounded parts."""

    @abstractmethod
    def estimated_points(self, table: str) -> NDArray[np.int64]:
        """About how many rows of `peaks` or `centroids` each frame has, to plan blocks by.

        Frames that do not take part in `table` have -1, and are never read for it.
        """

    @abstractmethod
    def read_frame(self, table: str, row: int, buffer: PointBuffer) -> None:
        """Append the points of one row of `frames`, in the order of `scan`.

        Values must be finite, and `tof` within `MAX_TOF_INDEX`. Missing or corrupt data raises
        `CorruptDataError`, with nothing committed.
        """

    def read_frames(self, table: str, rows: list[int], buffer: PointBuffer) -> list[int]:
        """`read_frame` for each row, with the number of its points."""
        counts = []
        for row in rows:
            before = buffer.count
            self.read_frame(table, row, buffer)
            counts.append(buffer.count - before)
        return counts

    @abstractmethod
    def frame_checksum(self, table: str, row: int) -> int:
        """What `read_frame` adds to its buffer's `checksum`, found without decoding."""

    @abstractmethod
    def close(self) -> None:
        """Release the run's files."""

    @cached_property
    def axes(self) -> Axes:
        return Axes(self.frames, self.mobilities)

    @cached_property
    def intensity_limits(self) -> IntensityLimits:
        return IntensityLimits(self.frames, self.intensity_leeway)

    def spectrum_index(self) -> SpectrumIndex:
        """The whole `spectra` and `selections` tables."""
        empty = SpectrumIndex(
            schema.empty_table(schema.SPECTRA), schema.empty_table(schema.SELECTIONS)
        )
        return SpectrumIndex(
            *map(pa.concat_tables, zip(empty, *self.spectrum_parts(), strict=True))
        )

    def summary(self) -> dict[str, Any]:
        """The run's row of `runs`, as far as it is known without decoding."""
        counts = sum(
            (count_spectra(part.spectra) for part in self.spectrum_parts()), Counter[str]()
        )
        return summarise(self.header, self.frames, counts)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
