"""A block's points, taken out of their order by m/z and grouped by frame again."""

import threading
import weakref
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.arrays import offsets_of, viewed
from tims2parquet.core.kernels import kernel
from tims2parquet.core.leftovers import scratch_folder
from tims2parquet.core.points import Columns, Shape
from tims2parquet.core.threads import map_in_order
from tims2parquet.errors import CorruptDataError
from tims2parquet.store.runs import OpenFile


class GroupedBlock:
    """The points of some frames of one block, in as few bytes as keep them exact."""

    def __init__(
        self,
        file: OpenFile,
        shape: Shape,
        frame_ids: NDArray[np.int32],
        counts: NDArray[np.int64],
        threads: int,
    ) -> None:
        self._shape, self._axis = shape, "tof" if shape.has_tof else "mz"
        self._offsets = offsets_of(counts)
        # Not from Arrow's pool, which would keep the memory of so large an array once it is free.
        self._records: NDArray[np.void] = np.empty(self._offsets[-1], self._record(np.float32))
        self._spill: Any = None
        self._spill_lock = threading.Lock()
        order = np.argsort(frame_ids)
        columns = ["frame", self._axis, "intensity", *["scan"] * shape.has_scan]

        def read(group: int) -> list[NDArray[Any]]:
            return list(map(viewed, file.read([group], columns).columns))

        cursors = self._offsets[:-1].copy()
        slots = _slot_table(frame_ids, order)
        for frame, axis, intensity, *scan in map_in_order(
            read, range(file.metadata.num_row_groups), threads
        ):
            tile = (*slots, frame, axis, intensity, scan[0] if scan else frame, self._offsets)
            before = cursors.copy()
            if not _scatter(*tile, cursors, self._records):
                self._records, cursors = self._records.astype(self._record(np.float64)), before
                _scatter(*tile, cursors, self._records)
        if not np.array_equal(cursors, self._offsets[1:]):
            raise CorruptDataError("it does not have the points that the frames table counts")

    def _record(self, intensity: type) -> np.dtype[np.void]:
        axis = np.int32 if self._shape.has_tof else np.float64
        return np.dtype([("axis", axis), ("intensity", intensity), ("scan", np.uint16)])

    @property
    def bytes_in_memory(self) -> int:
        return self._records.nbytes

    def spill(self) -> None:
        """Move the points to a temporary file, which goes when the block does."""
        self._spill = TemporaryFile(dir=scratch_folder())  # noqa: SIM115
        weakref.finalize(self, self._spill.close)
        self._spill.write(self._records.view(np.uint8).data)
        self._records = self._records[:0].copy()

    def copy_frame(self, slot: int, out: Columns) -> None:
        """Fill `out` with the points of the frame at position `slot` of `frame_ids`."""
        begin, end = self._offsets[slot : slot + 2].tolist()
        records = self._records[begin:end]
        if self._spill:
            size = self._records.itemsize
            with self._spill_lock:
                self._spill.seek(begin * size)
                records = np.frombuffer(self._spill.read((end - begin) * size), records.dtype)
        (out.tof if self._shape.has_tof else out.mz)[:] = records["axis"]
        out.scan[:], out.intensity[:] = records["scan"], records["intensity"]


# Frame ids within this span are looked up in a table, which is faster than searching for them.
_MOST_ID_SPAN = 2**22


def _slot_table(
    frame_ids: NDArray[np.int32], order: NDArray[np.int64]
) -> tuple[NDArray[np.int32], NDArray[np.int32], bool]:
    """The ids in ascending order, and the slots: of each id in their span, or else of each id."""
    ids = frame_ids[order]
    span = int(ids[-1]) - int(ids[0]) + 1
    if span > _MOST_ID_SPAN:
        return ids, order.astype(np.int32), False
    slots = np.full(span, -1, np.int32)
    slots[ids - ids[0]] = order
    return ids, slots, True


@kernel
def _scatter(
    ids: NDArray[np.int32],
    slots: NDArray[np.int32],
    is_dense: bool,
    frame: NDArray[np.int32],
    axis: NDArray[Any],
    intensity: NDArray[np.float64],
    scan: NDArray[np.int32],
    offsets: NDArray[np.int64],
    cursors: NDArray[np.int64],
    records: NDArray[np.void],
) -> bool:
    """Append each wanted point to its frame. Tells whether the records hold intensities exactly."""
    is_exact, first, last = True, ids[0], ids[-1]
    for i in range(len(frame)):
        if frame[i] < first or frame[i] > last:
            continue
        if is_dense:
            slot = slots[np.uint64(frame[i] - first)]
        else:
            place = np.searchsorted(ids, frame[i])
            slot = slots[place] if ids[place] == frame[i] else -1
        if slot < 0:
            continue
        # A frame with too many points moves its cursor past its end, which the caller notices.
        if cursors[slot] < offsets[slot + 1]:
            record = records[np.uint64(cursors[slot])]
            record["axis"], record["scan"] = axis[i], scan[i]
            record["intensity"] = intensity[i]
            is_exact &= record["intensity"] == intensity[i]
        cursors[slot] += 1
    return is_exact
