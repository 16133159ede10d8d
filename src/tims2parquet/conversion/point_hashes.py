"""Comparing two streams of points that come in different orders, without holding either."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core.arrays import numbers
from tims2parquet.core.kernels import kernel

Points = Iterable[pa.Table | pa.RecordBatch]


def total_hash(points: Points, columns: Sequence[str]) -> int:
    """64 bits that are the same for the same rows in any order."""
    return sum(int(_row_hashes(part, columns).sum()) for part in points) % 2**64


def first_differing_frame(
    one: Callable[[], Points], other: Callable[[], Points], columns: Sequence[str]
) -> int | None:
    """Each function gives one side's points. They are read again only if they differ."""
    if total_hash(one(), columns) == total_hash(other(), columns):
        return None
    balance = Counter[int]()
    for side, sign in ((one, 1), (other, -1)):
        for part in side():
            frames, owners = np.unique(numbers(part["frame"], np.int64), return_inverse=True)
            sums = np.zeros(len(frames), np.uint64)
            np.add.at(sums, owners, _row_hashes(part, columns))
            for frame, total in zip(frames.tolist(), sums.tolist(), strict=True):
                balance[frame] += sign * total
    return min(frame for frame, total in balance.items() if total % 2**64)


def _row_hashes(points: pa.Table | pa.RecordBatch, columns: Sequence[str]) -> NDArray[np.uint64]:
    hashes = np.zeros(len(points), np.uint64)
    for name in columns:
        _mix(hashes, numbers(points[name], np.float64, null=-1).view(np.uint64))
    return hashes


@kernel
def _mix(hashes: NDArray[np.uint64], values: NDArray[np.uint64]) -> None:
    for i in range(len(hashes)):
        mixed = hashes[i] ^ values[i]
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
        hashes[i] = mixed ^ (mixed >> np.uint64(32))
