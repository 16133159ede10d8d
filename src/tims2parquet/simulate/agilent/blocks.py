"""Encodes a profile as a block of MSProfile.bin."""

import struct

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.kernels import kernel
from tims2parquet.simulate.lzf import lzf_compress

_RUN_LENGTH_MARK = 0x90 << 24
# Two changes of width and a value, of four bytes each.
_MOST_BYTES_PER_POINT = 12
_LOOK_AHEAD = 4


def encode_profile(encoding: str, axis: tuple[float, float], profile: NDArray[np.int32]) -> bytes:
    head = struct.pack("<2d", *axis)
    if encoding == "lzf":
        plain = head + profile.astype("<i4", copy=False).tobytes()
        packed = lzf_compress(plain)
        # A block as long as its contents is taken to be stored plain.
        return packed if len(packed) < len(plain) else plain
    first = int((profile != 0).argmax())
    stream = np.empty(_MOST_BYTES_PER_POINT * np.count_nonzero(profile), np.uint8)
    size = _encode_runs(profile[first:], stream)
    head += struct.pack("<Ii", _RUN_LENGTH_MARK | len(profile), -first)
    return head + stream[:size].tobytes()


@kernel
def _encode_runs(profile: NDArray[np.int32], stream: NDArray[np.uint8]) -> int:
    size, code, zeros = 0, 2, 0
    for i in range(len(profile)):
        if profile[i] == 0:
            zeros += 1
            continue
        # Looking ahead avoids changing the width for a single point.
        largest = 0
        for j in range(i, min(i + _LOOK_AHEAD, len(profile))):
            largest = max(largest, profile[j])
        wanted = _width_code(largest)
        if zeros or wanted != code:
            jump = zeros << 2 | wanted
            if _width_code(jump) > code:
                size = _put(stream, size, ~_width_code(jump), code)
                code = _width_code(jump)
            size = _put(stream, size, ~jump, code)
            code, zeros = wanted, 0
        size = _put(stream, size, profile[i], code)
    return size


@kernel
def _width_code(value: int) -> int:
    """The value fits a signed integer of 2 to the power of this many bytes."""
    return int(value >= 2**7) + int(value >= 2**15)


@kernel
def _put(stream: NDArray[np.uint8], size: int, value: int, code: int) -> int:
    for k in range(1 << code):
        stream[size + k] = (value >> 8 * k) & 0xFF
    return size + (1 << code)
