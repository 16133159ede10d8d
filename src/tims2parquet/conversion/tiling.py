"""Sorting a block of points by (tof, frame, scan), or by m/z in peak lists.

A block is far larger than the processor's caches, so it is sorted in two steps that each fit:
each chunk is split into coarse buckets as it arrives, and later each bucket gets a counting sort.
Both steps wait on memory more than they compute, so a point is packed into 12 bytes between them.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core.arrays import pooled, split_by_weight
from tims2parquet.core.kernels import kernel
from tims2parquet.core.limits import MAX_TOF_INDEX
from tims2parquet.core.points import (
    STORED_MZ,
    Axes,
    Chunk,
    Columns,
    Shape,
    peak_batch,
    scan_mobility,
)

_KEY_BITS = 10
_BUCKET_KEYS = 1 << _KEY_BITS
_BUCKETS = (MAX_TOF_INDEX >> _KEY_BITS) + 1
_PLACE_BITS = 32 - _KEY_BITS
# Peak lists are keyed by the square root of m/z, which spreads them much as `tof` would.
_KEYS_PER_ROOT_MZ = 8192.0


def _record(shape: Shape, intensity: type) -> np.dtype[np.void]:
    """From its highest bits, `tag` has a frame, the scan, and the sort key within its bucket.

    A 32-bit tag can number only so many frames, so frames are sorted in groups of that size.
    """
    mz = STORED_MZ if shape.has_tof else np.float64
    return np.dtype([("tag", np.uint32), ("intensity", intensity), ("mz", mz)], align=True)


class Block:
    """Collects the chunks of some frames, and gives their rows back as sorted tiles."""

    def __init__(self, axes: Axes, shape: Shape, capacity: int) -> None:
        self._axes, self._shape = axes, shape
        self._scan_bits = axes.most_scans.bit_length() if shape.has_scan else 0
        self._records = pooled(capacity, _record(shape, np.float32))
        self.clear()

    def clear(self) -> None:
        self._bucket_starts: list[NDArray[np.int32]] = []
        self._first_frames: list[int] = []
        self.rows: NDArray[np.int64] = np.empty(0, np.int64)
        self.count = 0

    def add(self, chunk: Chunk) -> None:
        end = self.count + len(chunk.columns.mz)
        if end > len(self._records):
            self._move(end + end // 2, self._records.dtype, self.count)
        scan, keys, mz, intensity = chunk.columns
        if not self._shape.has_tof:
            keys = pooled(len(mz), np.int32)
            _key_peak_list(mz, keys)
        group_size = 1 << (_PLACE_BITS - self._scan_bits)
        for first in range(0, len(chunk.rows), group_size):
            offsets = chunk.offsets[first : first + group_size + 1]
            starts, cursors = (np.empty(_BUCKETS + 1, np.int32) for _ in range(2))
            arguments = (offsets, self.count, self._scan_bits, scan, keys, mz, intensity)
            if not _fill_buckets(*arguments, starts, cursors, self._records):
                self._move(
                    len(self._records), _record(self._shape, np.float64), self.count + offsets[0]
                )
                _fill_buckets(*arguments, starts, cursors, self._records)
            self._bucket_starts.append(starts)
            self._first_frames.append(len(self.rows) + first)
        self.rows = np.concatenate([self.rows, chunk.rows])
        self.count = end

    def _move(self, capacity: int, record: np.dtype[np.void], kept: int) -> None:
        """Copy the records into a larger array, or one with room for float64 intensities."""
        records = np.empty(capacity, record)
        for name in ("tag", "intensity", "mz"):
            records[name][:kept] = self._records[name][:kept]
        self._records = records

    def tiles(self, tile_rows: int, with_mobility: bool = True) -> Iterator[pa.RecordBatch]:
        """The rows of `peaks` in sorted order, in batches of about `tile_rows`."""
        if not self.count:
            return
        with_mobility = with_mobility and self._shape.has_mobility
        starts, first_frames = np.stack(self._bucket_starts), np.array(self._first_frames, np.int64)
        curve_starts, factors, curves = self._axes.mobilities.arrays
        of_frames = self._axes.frame_ids[self.rows], curve_starts[self.rows], factors[self.rows]
        sizes = np.diff(starts.sum(axis=0))
        occupied = np.flatnonzero(sizes)
        sources = pooled(sizes.max(), np.uint64)
        for part in split_by_weight(sizes[occupied], tile_rows):
            buckets = occupied[part]
            count = int(sizes[buckets].sum())
            columns = Columns.allocate(count)
            frame, mobility = pooled(count, np.int32), pooled(count, np.float64)
            _sort_buckets(
                self._records,
                starts,
                first_frames,
                buckets,
                self._scan_bits,
                with_mobility,
                *of_frames,
                curves,
                sources,
                np.empty(_BUCKET_KEYS, np.uint32),
                frame,
                columns.scan,
                columns.tof,
                columns.mz,
                columns.intensity,
                mobility,
            )
            if not self._shape.has_tof:
                order, filled = _stable_order(columns.mz), [frame, columns.mz, columns.intensity]
                for values in (
                    filled + [columns.scan] * self._shape.has_scan + [mobility] * with_mobility
                ):
                    values[:] = values.take(order)
            yield peak_batch(self._shape, frame, columns, mobility if with_mobility else None)
            del columns, frame, mobility


@kernel
def _key_peak_list(mz: NDArray[np.float64], keys: NDArray[np.int32]) -> None:
    for i in range(len(mz)):
        keys[i] = min(np.sqrt(max(mz[i], 0.0)) * _KEYS_PER_ROOT_MZ, MAX_TOF_INDEX)


def _stable_order(mz: NDArray[np.float64]) -> NDArray[np.int64]:
    """numpy sorts integers with SIMD, several times faster than it finds a stable order. So the
    top bits of each m/z are sorted with its index, which leaves the stable sort little to do."""
    bits, index_bits = mz.view(np.uint64), len(mz).bit_length()
    above = bits - bits.min()
    above >>= max(int(above.max()).bit_length() + index_bits - 64, 0)
    packed = np.sort(above << index_bits | np.arange(len(mz), dtype=np.uint64))
    nearly = (packed & ((1 << index_bits) - 1)).view(np.int64)
    return nearly[np.argsort(mz[nearly], kind="stable")]


@kernel
def _fill_buckets(
    offsets: NDArray[np.int64],
    first_record: int,
    scan_bits: int,
    scan: NDArray[np.int32],
    keys: NDArray[np.int32],
    mz: NDArray[np.float64],
    intensity: NDArray[np.float64],
    starts: NDArray[np.int32],
    cursors: NDArray[np.int32],
    records: NDArray[np.void],
) -> bool:
    """Put a group's points into buckets. Tells whether the records hold intensities exactly."""
    starts[:] = 0
    starts[0] = first_record + offsets[0]
    for i in range(np.uint64(offsets[0]), np.uint64(offsets[-1])):
        starts[np.uint64(((keys[i] & MAX_TOF_INDEX) >> _KEY_BITS) + 1)] += 1
    for bucket in range(_BUCKETS):
        cursors[bucket] = starts[bucket]
        starts[bucket + 1] += starts[bucket]
    # Memory is prefetched for this pass in order, but would not be for the scattered writes below.
    for i in range(np.uint64(starts[0]), np.uint64(starts[-1]), np.uint64(4)):
        records[i]["tag"] = 0
    scan_mask, is_exact = (1 << scan_bits) - 1, True
    for k in range(len(offsets) - 1):
        for i in range(np.uint64(offsets[k]), np.uint64(offsets[k + 1])):
            key = keys[i] & MAX_TOF_INDEX
            own = np.uint64(key >> _KEY_BITS)
            record = records[np.uint32(cursors[own])]
            cursors[own] += 1
            place = k << scan_bits | scan[i] & scan_mask
            record["tag"] = place << _KEY_BITS | key & (_BUCKET_KEYS - 1)
            record["mz"] = mz[i]
            record["intensity"] = intensity[i]
            is_exact &= record["intensity"] == intensity[i]
    return is_exact


@kernel
def _sort_buckets(
    records: NDArray[np.void],
    starts: NDArray[np.int32],
    first_frames: NDArray[np.int64],
    buckets: NDArray[np.int64],
    scan_bits: int,
    with_mobility: bool,
    frame_ids: NDArray[np.int32],
    curve_starts: NDArray[np.int64],
    factors: NDArray[np.float64],
    curves: NDArray[np.float64],
    sources: NDArray[np.uint64],
    cursors: NDArray[np.uint32],
    frame: NDArray[np.int32],
    scan: NDArray[np.int32],
    tof: NDArray[np.int32],
    mz: NDArray[np.float64],
    intensity: NDArray[np.float64],
    mobility: NDArray[np.float64],
) -> None:
    """Write the points of some buckets into the output columns, in order.

    `sources` is working memory. For each sorted point of a bucket, its low half is the index of the
    record, and its high half is the position in the block of its group's first frame.
    """
    scan_mask, half = (1 << scan_bits) - 1, np.uint64(32)
    done = np.uint64(0)
    for bucket in buckets:
        for key in range(_BUCKET_KEYS):
            cursors[key] = 0
        for group in range(len(starts)):
            for i in range(np.uint64(starts[group, bucket]), np.uint64(starts[group, bucket + 1])):
                cursors[np.uint64(records[i]["tag"] & (_BUCKET_KEYS - 1))] += 1
        count = 0
        for key in range(_BUCKET_KEYS):
            cursors[key], count = count, count + cursors[key]
        for group in range(len(starts)):
            first_frame = np.uint64(first_frames[group]) << half
            for i in range(np.uint64(starts[group, bucket]), np.uint64(starts[group, bucket + 1])):
                slot = np.uint64(records[i]["tag"] & (_BUCKET_KEYS - 1))
                sources[cursors[slot]] = first_frame | i
                cursors[slot] += 1
        for k in range(np.uint64(count)):
            record, row = records[np.uint32(sources[k])], done + k
            place = record["tag"] >> _KEY_BITS
            position = (sources[k] >> half) + np.uint64(place >> scan_bits)
            frame[row] = frame_ids[position]
            scan[row] = place & scan_mask
            tof[row] = bucket << _KEY_BITS | record["tag"] & (_BUCKET_KEYS - 1)
            mz[row] = record["mz"]
            intensity[row] = record["intensity"]
            if with_mobility:
                mobility[row] = scan_mobility(curve_starts, factors, curves, position, scan[row])
        done += np.uint64(count)
