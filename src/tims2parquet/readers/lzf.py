"""LZF decompression, which both vendors use.

A kernel rather than a library call: Bruker's codec 1 has a stream of a few hundred bytes for each
scan, and a call from Python for each costs more than decoding it, and holds the GIL.
"""

import numpy as np
from numpy.typing import NDArray

from tims2parquet.kernels import kernel

CORRUPT = -1
OUTPUT_FULL = -2

# The longest match takes 3 bytes and yields 264.
MAX_EXPANSION = 88


@kernel
def decompress(source: NDArray[np.uint8], out: NDArray[np.uint8]) -> int:
    """Expand one stream into `out`. Gives the number of bytes, `CORRUPT` or `OUTPUT_FULL`.

    When `out` is too short it is still filled, so that a stream's first bytes can be read alone.
    """
    # Unsigned positions spare every access the test for a negative index.
    one = np.uint64(1)
    source_end, out_end = np.uint64(len(source)), np.uint64(len(out))
    read, written = np.uint64(0), np.uint64(0)
    while read < source_end:
        control = np.uint64(source[read])
        read += one
        room = out_end - written
        if control < 32:
            length = control + one
            if read + length > source_end:
                return CORRUPT
            for k in range(min(length, room)):
                out[written + k] = source[read + k]
            read += length
        else:
            length = (control >> np.uint64(5)) + np.uint64(2)
            if length == 9 and read < source_end:
                length += np.uint64(source[read])
                read += one
            if read >= source_end:
                return CORRUPT
            distance = ((control & np.uint64(31)) << np.uint64(8)) + np.uint64(source[read]) + one
            read += one
            if distance > written:
                return CORRUPT
            for k in range(min(length, room)):
                out[written + k] = out[written + k - distance]
        if length > room:
            return OUTPUT_FULL
        written += length
    return np.int64(written)  # type: ignore[return-value]
