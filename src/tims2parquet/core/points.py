"""The points of consecutive frames, in the order in which an instrument stores them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.arrays import (
    numbers,
    offsets_of,
    pooled,
)
from tims2parquet.core.calibration import MzCalibrations
from tims2parquet.core.kernels import kernel
from tims2parquet.core.mobility import Mobilities, look_up

#: The precision of the m/z beside a `tof`: exact values differ in every frame and do not compress.
STORED_MZ = np.float32

#: The mobility lookup, compiled so that other kernels can call it for each point.
scan_mobility = kernel(look_up)


class Columns(NamedTuple):
    """What a reader fills: `tof` on a sampled axis, else `mz`; `scan` if it has scans."""

    scan: NDArray[np.int32]
    tof: NDArray[np.int32]
    mz: NDArray[np.float64]
    intensity: NDArray[np.float64]

    @classmethod
    def allocate(cls, count: int) -> "Columns":
        return cls(*(pooled(count, kind) for kind in (np.int32, np.int32, np.float64, np.float64)))

    def between(self, begin: int, end: int) -> "Columns":
        scan, tof, mz, intensity = self
        return Columns(scan[begin:end], tof[begin:end], mz[begin:end], intensity[begin:end])


def stored_checksum(offset: int, data: bytes | memoryview) -> int:
    """Of some bytes of a source. A run's is the sum of these, so the order of reading is free."""
    return xxhash.xxh3_64_intdigest(data, seed=offset)


class PointBuffer:
    """Where a reader decodes frames, one after another, without a copy."""

    def __init__(self, capacity: int) -> None:
        self._columns = Columns.allocate(capacity)
        self.count = 0
        #: A reader adds the `stored_checksum` of all that it decodes.
        self.checksum = 0

    def reserve(self, count: int) -> Columns:
        """Room for at most `count` more points. They only join the buffer through `commit`."""
        end = self.count + count
        if end > len(self._columns.tof):
            larger = Columns.allocate(end + self.count)
            for new, old in zip(larger.between(0, self.count), self.filled, strict=True):
                np.copyto(new, old)  # type: ignore[arg-type]
            self._columns = larger
        return self._columns.between(self.count, end)

    def commit(self, count: int) -> None:
        """Keep the first `count` of the points last reserved."""
        self.count += count

    def intensities_from(self, begin: int) -> NDArray[np.float64]:
        return self._columns.intensity[begin : self.count]

    @property
    def filled(self) -> Columns:
        return self._columns.between(0, self.count)


class Shape(NamedTuple):
    """Which of the optional axes some points have."""

    has_tof: bool
    has_scan: bool
    #: Scans have none in multiplexed frames, and where they number the precursors of ICP-MS/MS.
    has_mobility: bool


class Axes:
    """For each row of `frames`, how its `tof` and `scan` become m/z and mobility."""

    def __init__(self, frames: pa.Table, mobilities: pa.Table) -> None:
        self.frame_ids: NDArray[np.int32] = numbers(frames["frame"], np.int32)
        self.mz = MzCalibrations(frames)
        self.mobilities = Mobilities(frames, mobilities)
        self.has_scan: NDArray[np.bool_] = numbers(frames["scan_count"].is_valid(), np.bool_)
        self.most_scans = int(numbers(frames["scan_count"], np.int64).max(initial=0))

    def shape_codes(self, table: str) -> NDArray[np.int64]:
        """A number for each frame; frames can share a batch of `table` where it is equal."""
        if table == "centroids":
            return np.zeros(len(self.frame_ids), np.int64)
        return self.mz.sampled + 2 * self.has_scan.astype(np.int64) + 4 * self.mobilities.has_scan

    def shape(self, table: str, row: int) -> Shape:
        if table == "centroids":
            return Shape(False, False, False)
        return Shape(
            bool(self.mz.sampled[row]),
            bool(self.has_scan[row]),
            bool(self.mobilities.has_scan[row]),
        )


@dataclass(frozen=True)
class Chunk:
    """The points of some frames of one shape, with exact m/z. Small enough to stay in cache."""

    shape: Shape
    rows: NDArray[np.int64]
    offsets: NDArray[np.int64]
    columns: Columns
    #: Of the bytes that the points were decoded from.
    checksum: int = 0

    @classmethod
    def calibrated(
        cls,
        axes: Axes,
        shape: Shape,
        rows: list[int],
        counts: list[int],
        columns: Columns,
        checksum: int = 0,
    ) -> "Chunk":
        chunk = cls(shape, np.array(rows, np.int64), offsets_of(counts), columns, checksum)
        if shape.has_tof:
            np.copyto(columns.mz, columns.tof)
            axes.mz.convert(chunk.rows, chunk.offsets, columns.mz)
        return chunk

    def to_batch(self, axes: Axes, exact_mz: bool) -> pa.RecordBatch:
        """The points as rows of `peaks`. The batch takes over the chunk's memory."""
        scan, tof, mz, intensity = self.columns
        frame, mobility = pooled(len(mz), np.int32), pooled(len(mz), np.float64)
        _finish_rows(
            self.rows,
            self.offsets,
            axes.frame_ids,
            *axes.mobilities.arrays,
            self.shape.has_mobility,
            self.shape.has_tof and not exact_mz,
            scan,
            mz,
            frame,
            mobility,
        )
        return peak_batch(self.shape, frame, Columns(scan, tof, mz, intensity), mobility)


def peak_batch(
    shape: Shape, frame: NDArray[np.int32], columns: Columns, mobility: NDArray[np.float64] | None
) -> pa.RecordBatch:
    """Wrap arrays as rows of `peaks`, with NULL for each axis that the points lack."""
    arrays = (
        frame,
        columns.scan if shape.has_scan else None,
        columns.tof if shape.has_tof else None,
        columns.intensity,
        columns.mz,
        mobility if shape.has_mobility else None,
    )
    return pa.RecordBatch.from_arrays(
        [
            pa.nulls(len(frame), field.type)
            if values is None
            else pa.Array.from_buffers(field.type, len(frame), [None, pa.py_buffer(values)])
            for values, field in zip(arrays, schema.PEAKS, strict=True)
        ],
        schema=schema.PEAKS,
    )


@kernel
def _finish_rows(
    rows: NDArray[np.int64],
    offsets: NDArray[np.int64],
    frame_ids: NDArray[np.int32],
    curve_starts: NDArray[np.int64],
    factors: NDArray[np.float64],
    curves: NDArray[np.float64],
    has_mobility: bool,
    round_mz: bool,
    scan: NDArray[np.int32],
    mz: NDArray[np.float64],
    frame: NDArray[np.int32],
    mobility: NDArray[np.float64],
) -> None:
    for k in range(len(rows)):
        begin, end = np.uint64(offsets[k]), np.uint64(offsets[k + 1])
        frame[begin:end] = frame_ids[rows[k]]
        if has_mobility:
            for i in range(begin, end):
                mobility[i] = scan_mobility(curve_starts, factors, curves, rows[k], scan[i])
    for i in range(len(mz) if round_mz else 0):
        mz[i] = STORED_MZ(mz[i])
