"""Which of several byte strings zlib makes smallest."""

import math
import zlib

from .framing import ZLIB_LEVEL

# About as much as zlib takes in before it gives a block out.
_PIECE_BYTES = 2**14


def smallest_deflated(blobs: list[bytes]) -> int:
    """The index of the blob that compresses to the fewest bytes; of equals, the first."""
    best = (math.inf, 0)
    # The shortest usually wins, and the others are given up once they have lost.
    for index in sorted(range(len(blobs)), key=lambda index: len(blobs[index])):
        best = min(best, (_deflated_size(memoryview(blobs[index]), best[0]), index))
    return best[1]


def _deflated_size(blob: memoryview, most: float) -> float:
    """Exact, unless it exceeds `most`."""
    compressor, size = zlib.compressobj(ZLIB_LEVEL), 0
    for start in range(0, len(blob), _PIECE_BYTES):
        size += len(compressor.compress(blob[start : start + _PIECE_BYTES]))
        if size > most:
            return size
    return size + len(compressor.flush())
