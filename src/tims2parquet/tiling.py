"""Sorting a block of points by (tof, frame, scan), or by m/z in peak lists.

A block is far larger than the processor's caches, so it is sorted in two steps that each fit:
every chunk is dealt into coarse buckets as it arrives, and later each bucket is counted out.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.arrays import pooled, split_by_weight
from tims2parquet.kernels import kernel
from tims2parquet.limits import MAX_SCANS_PER_FRAME, MAX_TOF_INDEX
from tims2parquet.points import Axes, Chunk, Columns, Shape, peak_batch, stored_mz

_BUCKET_BITS = 11
_BUCKET_KEYS = 1 << _BUCKET_BITS
_BUCKETS = (MAX_TOF_INDEX >> _BUCKET_BITS) + 1
_SCAN_BITS = MAX_SCANS_PER_FRAME.bit_length()
# Peak lists are keyed by the square root of m/z, which spreads them much as `tof` would.
_KEYS_PER_ROOT_MZ = 8192.0

MAX_MOBILITY_FRAMES = 1 << (32 - _SCAN_BITS)

# `place` holds the frame's position in the block, above the scan.
_RECORD = np.dtype([("key", "u4"), ("place", "u4"), ("mz", "f8"), ("intensity", "f8")], align=True)


class Block:
    """Collects the chunks of some frames, and gives their rows back as sorted tiles."""

    def __init__(self, axes: Axes, shape: Shape, capacity: int) -> None:
        self._axes, self._shape = axes, shape
        self._scan_bits = _SCAN_BITS if shape.has_scan else 0
        self._records = pooled(capacity, _RECORD)
        self.clear()

    def clear(self) -> None:
        self._bucket_starts: list[NDArray[np.int64]] = []
        self.rows: NDArray[np.int64] = np.empty(0, np.int64)
        self.count = 0

    def add(self, chunk: Chunk) -> None:
        end = self.count + len(chunk.columns.mz)
        if end > len(self._records):
            larger = pooled(end + end // 2, _RECORD)
            larger[: self.count] = self._records[: self.count]
            self._records = larger
        scan, keys, mz, intensity = chunk.columns
        if not self._shape.has_tof:
            keys = (np.sqrt(mz.clip(0)) * _KEYS_PER_ROOT_MZ).clip(0, MAX_TOF_INDEX).astype(np.int32)
        starts = np.zeros(_BUCKETS + 1, np.int64)
        starts[0] = self.count
        _deal(
            chunk.offsets,
            len(self.rows),
            self._scan_bits,
            scan,
            keys,
            mz,
            intensity,
            starts,
            starts.copy(),
            self._records,
        )
        self._bucket_starts.append(starts)
        self.rows = np.concatenate([self.rows, chunk.rows])
        self.count = end

    def tiles(self, tile_rows: int, with_mobility: bool = True) -> Iterator[pa.RecordBatch]:
        """The rows of `peaks` in sorted order, in batches of about `tile_rows`."""
        if not self.count:
            return
        starts = np.stack(self._bucket_starts)
        sizes = np.diff(starts.sum(axis=0))
        occupied = np.flatnonzero(sizes)
        for part in split_by_weight(sizes[occupied], tile_rows):
            buckets = occupied[part]
            yield self._tile(starts, buckets, int(sizes[buckets].sum()), with_mobility)

    def _tile(
        self, starts: NDArray[np.int64], buckets: NDArray[np.int64], count: int, with_mobility: bool
    ) -> pa.RecordBatch:
        with_mobility = with_mobility and self._shape.has_scan
        columns = Columns.allocate(count)
        frame, mobility = pooled(count, np.int32), pooled(count, np.float64)
        curve_starts, factors, curves = self._axes.mobilities
        _count_out(
            self._records,
            starts,
            buckets,
            self._scan_bits,
            self._shape.has_tof,
            with_mobility,
            self._axes.frame_ids[self.rows],
            curve_starts[self.rows],
            factors[self.rows],
            curves,
            frame,
            *columns,
            mobility,
        )
        tile = peak_batch(self._shape, frame, columns, mobility if with_mobility else None)
        return tile if self._shape.has_tof else tile.take(np.argsort(columns.mz, kind="stable"))


@kernel
def _deal(
    offsets: NDArray[np.int64],
    first_position: int,
    scan_bits: int,
    scan: NDArray[np.int32],
    keys: NDArray[np.int32],
    mz: NDArray[np.float64],
    intensity: NDArray[np.float64],
    starts: NDArray[np.int64],
    cursors: NDArray[np.int64],
    records: NDArray[np.void],
) -> None:
    for i in range(len(keys)):
        starts[np.uint64(((keys[i] & MAX_TOF_INDEX) >> _BUCKET_BITS) + 1)] += 1
    for bucket in range(_BUCKETS):
        cursors[bucket] = starts[bucket]
        starts[bucket + 1] += starts[bucket]
    scan_mask = (1 << scan_bits) - 1
    for k in range(len(offsets) - 1):
        frame_place = (first_position + k) << scan_bits
        for i in range(np.uint64(offsets[k]), np.uint64(offsets[k + 1])):
            key = keys[i] & MAX_TOF_INDEX
            own = np.uint64(key >> _BUCKET_BITS)
            record = records[np.uint64(cursors[own])]
            cursors[own] += 1
            record["key"] = key
            record["place"] = frame_place | (scan[i] & scan_mask)
            record["mz"] = mz[i]
            record["intensity"] = intensity[i]


@kernel
def _count_out(
    records: NDArray[np.void],
    starts: NDArray[np.int64],
    buckets: NDArray[np.int64],
    scan_bits: int,
    round_mz: bool,
    with_mobility: bool,
    frame_ids: NDArray[np.int32],
    curve_starts: NDArray[np.int64],
    factors: NDArray[np.float64],
    curves: NDArray[np.float64],
    frame: NDArray[np.int32],
    scan: NDArray[np.int32],
    tof: NDArray[np.int32],
    mz: NDArray[np.float64],
    intensity: NDArray[np.float64],
    mobility: NDArray[np.float64],
) -> None:
    cursors = np.empty(_BUCKET_KEYS, np.int64)
    sources = np.empty(len(frame), np.uint32)
    scan_mask = (1 << scan_bits) - 1
    done = 0
    for bucket in buckets:
        for key in range(_BUCKET_KEYS):
            cursors[key] = 0
        for chunk in range(len(starts)):
            for i in range(np.uint64(starts[chunk, bucket]), np.uint64(starts[chunk, bucket + 1])):
                cursors[np.uint64(records[i]["key"] & (_BUCKET_KEYS - 1))] += 1
        begin = done
        for key in range(_BUCKET_KEYS):
            cursors[key], done = done, done + cursors[key]
        for chunk in range(len(starts)):
            for i in range(np.uint64(starts[chunk, bucket]), np.uint64(starts[chunk, bucket + 1])):
                slot = np.uint64(records[i]["key"] & (_BUCKET_KEYS - 1))
                sources[np.uint64(cursors[slot])] = i
                cursors[slot] += 1
        for i in range(np.uint64(begin), np.uint64(done)):
            record = records[sources[i]]
            position, own_scan = (
                np.uint64(record["place"] >> scan_bits),
                record["place"] & scan_mask,
            )
            frame[i] = frame_ids[position]
            scan[i] = own_scan
            tof[i] = record["key"]
            mz[i] = stored_mz(record["mz"]) if round_mz else record["mz"]
            intensity[i] = record["intensity"]
            if with_mobility:
                mobility[i] = (
                    curves[np.uint64(curve_starts[position] + own_scan)] * factors[position]
                )
