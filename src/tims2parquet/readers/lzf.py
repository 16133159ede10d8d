"""LZF decompression, which both vendors use, eight bytes at a time.

A kernel rather than a library call: Bruker's codec 1 has a stream of a few hundred bytes for each
scan, and a call from Python for each costs more than decoding it, and holds the GIL. Agilent's
profiles are mostly overlapping runs of zeros, which liblzf copies a byte at a time.
"""

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.kernels import kernel

CORRUPT = -1
OUTPUT_FULL = -2

#: The longest match takes 3 bytes and yields this many.
LONGEST_TOKEN = 264
MAX_EXPANSION = LONGEST_TOKEN // 3
#: Copies run over their end by less than this many bytes.
SPARE_BYTES = 16

# By the period of a repeat: what fills a word with it, and the whole periods in a word, in bytes.
_REPEATERS = np.array(
    [0, *(sum(1 << bit for bit in range(0, 64, 8 * period)) for period in range(1, 8))], np.uint64
)
_STRIDES = np.array([0, *(8 - 8 % period for period in range(1, 8))], np.uint64)


def with_words(data: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], NDArray[np.uint64]]:
    """Some bytes, and the word that starts at each of them."""
    return data, np.ndarray((max(len(data) - 7, 0),), "<u8", data.data, strides=(1,))


@kernel
def decompress(
    source: NDArray[np.uint8],
    source_words: NDArray[np.uint64],
    begin: int | np.int64,
    stop: int | np.int64,
    out: NDArray[np.uint8],
    words: NDArray[np.uint64],
) -> int:
    """Expand the stream in `source[begin:stop]` into all but the last `SPARE_BYTES` of `out`.

    Gives the number of bytes, `CORRUPT` or `OUTPUT_FULL`. Earlier tokens stay written.
    """
    # Unsigned positions spare every access the test for a negative index.
    one, word = np.uint64(1), np.uint64(8)
    source_end, out_end = np.uint64(stop), np.uint64(max(len(out) - SPARE_BYTES, 0))
    read, written = np.uint64(begin), np.uint64(0)
    while read < source_end:
        control = np.uint64(source[read])
        read += one
        if control < 32:
            length = control + one
            if read + length > source_end:
                return CORRUPT
            if written + length > out_end:
                return OUTPUT_FULL
            done = np.uint64(0)
            while done < length and read + done < np.uint64(len(source_words)):
                words[written + done] = source_words[read + done]
                done += word
            while done < length:
                out[written + done] = source[read + done]
                done += one
            read += length
        else:
            length = (control >> np.uint64(5)) + np.uint64(2)
            if length == 9 and read < source_end:
                length += np.uint64(source[read])
                read += one
            if read >= source_end:
                return CORRUPT
            distance = ((control & np.uint64(31)) << word) + np.uint64(source[read]) + one
            read += one
            if distance > written:
                return CORRUPT
            if written + length > out_end:
                return OUTPUT_FULL
            position, end = written, written + length
            if distance < word:
                period = words[written - distance] & ((one << (word * distance)) - one)
                while position < end:
                    words[position] = period * _REPEATERS[distance]
                    position += _STRIDES[distance]
            else:
                while position < end:
                    words[position] = words[position - distance]
                    words[position + word] = words[position + word - distance]
                    position += word + word
        written += length
    return np.int64(written)  # type: ignore[return-value]
