"""Which of several byte strings zlib makes smallest."""

import zlib

from .framing import ZLIB_LEVEL


def smallest_deflated(blobs: list[bytes]) -> int:
    """The index of the blob that compresses to the fewest bytes; of equals, the first."""
    return min(range(len(blobs)), key=lambda i: len(zlib.compress(blobs[i], ZLIB_LEVEL)))
