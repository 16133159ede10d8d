"""Kernels that decode blocks. Every count and position in their input may be corrupt."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.kernels import kernel

OUTSIDE_AXIS, CUT_OFF, NOT_FINITE = -1, -2, -3
CAUSES = {
    OUTSIDE_AXIS: "its profile has points outside its axis",
    CUT_OFF: "its run-length data ends inside a number",
    NOT_FINITE: "it holds impossible numbers",
}


@kernel
def decode_runs(
    stream: NDArray[np.uint8],
    first: int,
    end: int,
    tof: NDArray[np.int32],
    intensity: NDArray[np.float64],
) -> int:
    """The non-zero points of a run-length stream that starts at index `first`, below `end`.

    Gives their number or a key of `CAUSES`. The output needs room for one point for each byte,
    or for each index, whichever is less.
    """
    # Unsigned positions spare every access the test for a negative index.
    one, size = np.uint64(1), np.uint64(len(stream))
    read, written, width = np.uint64(0), np.uint64(0), np.uint64(4)
    if first < 0 or min(end - first, len(stream)) > len(tof):
        return OUTSIDE_AXIS
    index = first
    while read + width <= size:
        if width == 1:
            value = np.int64(np.int8(stream[read]))
        elif width == 2:
            value = np.int64(np.int16(stream[read] | (stream[read + one] << 8)))
        else:
            value = np.int64(np.int8(stream[read + width - one]))
            for k in range(2, np.int64(width) + 1):
                value = (value << 8) | np.int64(stream[read + width - np.uint64(k)])
        read += width
        if value >= 0:
            if index >= end:
                return OUTSIDE_AXIS
            tof[written], intensity[written] = index, value
            written += np.uint64(value != 0)
            index += 1
        else:
            # Held at the end, so that no series of jumps can overflow.
            index = min(index + int(~value >> 2), end)
            width = one << np.uint64(~value & 3)
    return np.int64(written) if read == size else CUT_OFF  # type: ignore[return-value]


@kernel
def drop_zeros(
    samples: NDArray[Any], first: int, tof: NDArray[np.int32], intensity: NDArray[np.float64]
) -> int:
    """The non-zero samples, numbered from `first`. The output needs room for all the samples."""
    written, finite = np.uint64(0), True
    for i in range(len(samples)):
        # Writing always and advancing sometimes leaves no branch to mispredict.
        tof[written], intensity[written] = first + i, samples[i]
        written += np.uint64(samples[i] != 0)
        finite &= np.isfinite(samples[i])
    return np.int64(written) if finite else NOT_FINITE  # type: ignore[return-value]


@kernel
def are_finite(mz: NDArray[np.float64], intensity: NDArray[np.float64]) -> bool:
    finite = True
    for i in range(len(mz)):
        finite &= np.isfinite(mz[i]) & np.isfinite(intensity[i])
    return finite
