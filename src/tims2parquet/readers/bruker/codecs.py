"""Kernels that decode the payload of a frame. None trusts a count or an offset in it."""

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.kernels import kernel
from tims2parquet.core.limits import MAX_TOF_INDEX
from tims2parquet.readers import lzf

BAD_SCAN_TABLE = -1
BAD_TOF = -2
BAD_LZF = -3
TOO_MANY_PEAKS = -4

CAUSES = {
    BAD_SCAN_TABLE: "its table of scans is inconsistent",
    BAD_TOF: f"a TOF index is outside the limit of 0 to {MAX_TOF_INDEX:,}",
    BAD_LZF: "a scan is not a valid LZF stream",
    TOO_MANY_PEAKS: "it holds more peaks than the index says",
}

_ZERO_RUN = 256


@kernel
def _word(planes: NDArray[np.uint8], i: np.uint64 | int) -> int:
    low = np.uint32(planes[0, i]) | np.uint32(planes[1, i]) << np.uint32(8)
    high = np.uint32(planes[2, i]) | np.uint32(planes[3, i]) << np.uint32(8)
    return np.int64(low | high << np.uint32(16))  # type: ignore[return-value]


@kernel
def _vendor_intensity(count: np.int64 | int, scale: float) -> float:
    return np.floor(count * scale + 0.5)


@kernel
def decode_planes(
    planes: NDArray[np.uint8],
    scale: float,
    scan: NDArray[np.int32],
    tof: NDArray[np.int32],
    intensity: NDArray[np.float64],
) -> int:
    """Codec 2: four byte planes of a scan table and then exactly `len(tof)` pairs."""
    peaks = len(tof)
    scans = planes.shape[1] - 2 * peaks
    if scans < 1 or _word(planes, np.uint64(0)) != scans:
        return BAD_SCAN_TABLE
    # Apart from the running sum below, so that this loop vectorises.
    widest_step = 0
    for i in range(peaks):
        pair = np.uint64(scans + 2 * i)
        step = _word(planes, pair)
        widest_step |= step
        tof[i] = step
        intensity[i] = _vendor_intensity(_word(planes, pair + np.uint64(1)), scale)
    if widest_step >> 1 > MAX_TOF_INDEX:
        return BAD_TOF
    begin = 0
    for number in range(scans):
        words = _word(planes, np.uint64(number + 1)) if number + 1 < scans else 2 * (peaks - begin)
        end = begin + words // 2
        if words % 2 or end > peaks:
            return BAD_SCAN_TABLE
        index = -1
        for k in range(np.uint64(begin), np.uint64(end)):
            index += tof[k]
            tof[k] = index
            scan[k] = number
        if end > begin and (tof[begin] < 0 or index > MAX_TOF_INDEX):
            return BAD_TOF
        begin = end
    return peaks


@kernel
def decode_lzf_scans(
    blob: NDArray[np.uint8],
    blob_words: NDArray[np.uint64],
    bounds: NDArray[np.uint32],
    scratch: NDArray[np.uint8],
    scratch_words: NDArray[np.uint64],
    scale: float,
    scan: NDArray[np.int32],
    tof: NDArray[np.int32],
    intensity: NDArray[np.float64],
) -> int:
    """Codec 1: an LZF stream for each scan, between `bounds`.

    The outputs have one slot more than the peaks expected. Gives the number of peaks.
    """
    room, found = np.uint64(len(tof) - 1), np.uint64(0)
    values = scratch.view(np.int32)
    for number in range(len(bounds) - 1):
        begin, end = np.int64(bounds[number]), np.int64(bounds[number + 1])
        if begin == end:
            continue
        if begin < 8 + 4 * len(bounds) or end < begin or end > len(blob):
            return BAD_SCAN_TABLE
        size = lzf.decompress(blob, blob_words, begin, end, scratch, scratch_words)
        if size == lzf.OUTPUT_FULL:
            return TOO_MANY_PEAKS
        if size < 0 or size % 4:
            return BAD_LZF
        index, highest = 0, 0
        for i in range(size // 4):
            # Peaks and jumps alternate unpredictably: write always, and advance only for a peak.
            value = np.int64(values[i])
            is_peak = value > 0
            scan[found], tof[found] = number, index
            intensity[found] = _vendor_intensity(value, scale)
            highest = index if is_peak else highest
            index += 1 if is_peak else -int(value)
            found += np.uint64(is_peak)
            if found > room:
                return TOO_MANY_PEAKS
        if highest > MAX_TOF_INDEX:
            return BAD_TOF
    return np.int64(found)  # type: ignore[return-value]


@kernel
def decode_profile(
    planes: NDArray[np.uint8], tof: NDArray[np.int32], intensity: NDArray[np.float64]
) -> int:
    """TSF: the non-zero samples of four byte planes. Gives their number."""
    found = np.uint64(0)
    for start in range(0, planes.shape[1], _ZERO_RUN):
        begin, end = np.uint64(start), np.uint64(min(start + _ZERO_RUN, planes.shape[1]))
        any_bits = np.uint8(0)
        for i in range(begin, end):
            any_bits = np.uint8(
                any_bits | planes[0, i] | planes[1, i] | planes[2, i] | planes[3, i]
            )
        if any_bits:
            for i in range(begin, end):
                count = _word(planes, i)
                tof[found], intensity[found] = i, count
                found += np.uint64(count > 0)
    return np.int64(found)  # type: ignore[return-value]


@kernel
def copy_line(
    indices: NDArray[np.float64],
    heights: NDArray[np.float32],
    mz: NDArray[np.float64],
    intensity: NDArray[np.float64],
) -> bool:
    """TSF: a line spectrum, with its fractional indices in `mz`. Tells whether it is possible."""
    is_possible = True
    for i in range(len(indices)):
        mz[i], intensity[i] = indices[i], heights[i]
        is_possible &= (abs(indices[i]) <= MAX_TOF_INDEX) & np.isfinite(heights[i])
    return is_possible
