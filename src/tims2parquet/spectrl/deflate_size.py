"""Which of several byte strings zlib makes smallest."""

import zlib
from concurrent.futures import ThreadPoolExecutor

from .framing import ZLIB_LEVEL

# From here on a trial takes milliseconds, far longer than starting a thread.
_PARALLEL_BYTES = 2**18


def smallest_deflated(blobs: list[bytes]) -> int:
    """The index of the blob that compresses to the fewest bytes; of equals, the first."""
    if max(map(len, blobs)) < _PARALLEL_BYTES:
        sizes = list(map(_deflated_size, blobs))
    else:
        with ThreadPoolExecutor(len(blobs)) as pool:
            sizes = list(pool.map(_deflated_size, blobs))
    return sizes.index(min(sizes))


def _deflated_size(blob: bytes) -> int:
    return len(zlib.compress(blob, ZLIB_LEVEL))
