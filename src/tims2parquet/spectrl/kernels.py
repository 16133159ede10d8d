"""The loops behind encodings 1 to 4. Words of every width travel as uint64."""

import math

import numpy as np
from numba import boolean, float64, int64
from numpy.typing import NDArray

from .fdlibm import expm1, log1p
from .jit import BYTES, FLOATS, WORDS, kernel
from .limits import MAX_SAFE_INTEGER

Floats = NDArray[np.float64]
Words = NDArray[np.uint64]
Bytes = NDArray[np.uint8]

FAILED = -1


@kernel(FLOATS)
def survey(values: Floats) -> tuple[float, float, bool]:
    """The minimum, the smallest positive value (1 without one), and whether all are whole."""
    minimum = smallest_positive = math.inf
    whole = True
    for value in values:
        minimum = min(minimum, value)
        if value > 0:
            smallest_positive = min(smallest_positive, value)
        whole &= value == np.floor(value)
    return minimum, smallest_positive if smallest_positive < math.inf else 1.0, whole


@kernel(WORDS, int64, boolean)
def shuffle(words: Words, width: int, delta: bool) -> Bytes:
    """The low `width` byte lanes of the words, or of their modular differences."""
    count = len(words)
    lanes = np.empty(count * width, np.uint8)
    stored = words.copy()
    for i in range(count - 1 if delta else 0):
        stored[i + 1] -= words[i]
    for lane in range(width):
        own, shift = lanes[lane * count :], np.uint64(8 * lane)
        for i in range(count):
            own[i] = stored[i] >> shift
    return lanes


@kernel(BYTES, int64, boolean)
def unshuffle(lanes: Bytes, width: int, delta: bool) -> Words:
    count = len(lanes) // width
    words = np.zeros(count, np.uint64)
    for lane in range(width):
        own, shift = lanes[lane * count :], np.uint64(8 * lane)
        for i in range(count):
            words[i] |= np.uint64(own[i]) << shift
    mask, total = ~np.uint64(0) >> np.uint64(64 - 8 * width), np.uint64(0)
    for i in range(count if delta else 0):
        total += words[i]
        words[i] = total & mask
    return words


@kernel(float64, float64, boolean, boolean)
def _reconstruct(index: float, scale: float, log: bool, single: bool) -> float:
    value = expm1(index / scale) if log else index / scale
    return float(np.float64(np.float32(value))) if single else value


@kernel(FLOATS, float64, boolean, boolean, float64)
def quantize(
    values: Floats, scale: float, log: bool, single: bool, relative_bound: float
) -> tuple[Words, int]:
    """The indices of encoding 3, and the largest; `FAILED` if one is out of range or bounds.

    Each value, reconstructed in float32 if `single`, must lie within the format's rounding
    bound and within `relative_bound`, which may be infinite.
    """
    indices = np.empty(len(values), np.uint64)
    largest = 0.0
    half_step = expm1(0.5 / scale) if log else 0.5 / scale
    for i in range(len(values)):
        value = values[i]
        if value < 0:
            return indices, FAILED
        scaled = (log1p(value) if log else value) * scale
        # floor(scaled + 0.5) would round twice.
        index = np.floor(scaled)
        index += scaled - index >= 0.5
        if index > MAX_SAFE_INTEGER:
            return indices, FAILED
        restored = _reconstruct(index, scale, log, single)
        bound = (value + 1.0) * half_step if log else half_step
        if single:
            bound += max(2.0**-24 * restored, 2.0**-150)
        error = abs(restored - value)
        if restored == math.inf or error > bound or error > relative_bound * value:
            return indices, FAILED
        indices[i] = index
        largest = max(largest, index)
    return indices, int(largest)


@kernel(WORDS, float64, boolean, boolean)
def dequantize(indices: Words, scale: float, log: bool, single: bool) -> tuple[Floats, bool]:
    """The values of encoding 3, and whether every index was in range."""
    values = np.empty(len(indices), np.float64)
    for i in range(len(indices)):
        if indices[i] > np.uint64(MAX_SAFE_INTEGER):
            return values, False
        values[i] = _reconstruct(float(indices[i]), scale, log, single)
    return values, True


@kernel(WORDS, int64, boolean)
def round_mantissas(words: Words, dropped_bits: int, single: bool) -> tuple[Words, int, bool]:
    """The words of encoding 4, all their bits ORed, and whether they all stay finite."""
    rounded = np.empty(len(words), np.uint64)
    shift = np.uint64(dropped_bits)
    half = (np.uint64(1) << shift) >> np.uint64(1)
    exponent = np.uint64(0x7F800000 if single else 0x7FF0000000000000)
    used_bits, finite = np.uint64(0), True
    for i in range(len(words)):
        word = words[i] + half
        finite &= bool(word & exponent != exponent)
        rounded[i] = word >> shift
        used_bits |= rounded[i]
    return rounded, used_bits, finite  # type: ignore[return-value]
