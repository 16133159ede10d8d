"""Spectra from the points of frames: the one place where a spectrum's points are summed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.arrays import pooled
from tims2parquet.core.kernels import kernel
from tims2parquet.core.limits import MAX_TOF_INDEX
from tims2parquet.core.points import Axes
from tims2parquet.spectra.arrays import Spectra
from tims2parquet.spectra.source import FramePoints, Request

# A point is sorted as one number: its `tof` above, and its place among the points below.
_PLACE_BITS, _PLACE_MASK = np.uint64(32), np.uint64(2**32 - 1)


class Selections(NamedTuple):
    """The scan ranges that feed some spectra. Spectrum k has `offsets[k]:offsets[k + 1]`."""

    offsets: NDArray[np.int64]
    #: The position of each selection's frame in the request.
    frame: NDArray[np.int64]
    scan_begin: NDArray[np.int64]
    scan_end: NDArray[np.int64]


def sum_spectra(
    points: FramePoints, request: Request, selections: Selections, axes: Axes, by_scan: bool
) -> Spectra:
    """Add up the intensities of equal `tof`, or of equal `tof` and `scan`, in each spectrum.

    A peak list is only sorted. Points with a `tof` are left without their `mz`.
    """
    scan, tof, listed_mz, stored = points.columns
    has_tof, has_scan = points.fill_absent(request, axes)
    firsts = selections.frame[selections.offsets[:-1]]
    spans = np.empty((len(selections.frame), 3), np.int64)
    _locate(points.offsets, scan, points.in_scan_order, *selections[1:], spans)
    most = int(np.add.reduceat(spans[:, 2], selections.offsets[:-1]).max()) + 1
    room = int(spans[:, 2].sum()) + 1
    keys, intensity = pooled(room, np.uint64), pooled(room, np.float64)
    offsets = np.zeros(len(firsts) + 1, np.int64)
    digit_bits = (min(int(tof.max(initial=1)), MAX_TOF_INDEX).bit_length() + 1) // 2
    _sum(
        selections,
        spans,
        has_tof[firsts],
        (scan, tof, stored),
        by_scan,
        digit_bits,
        pooled(2 * most, np.uint64),
        (keys, intensity, offsets),
    )
    count = offsets[-1]
    # The two halves of each key, on a little-endian machine.
    members, own_tof = keys[:count].view(np.int32).reshape(-1, 2).T
    summed = Spectra(offsets, pooled(count, np.float64), intensity[:count], own_tof.copy(), None)
    if by_scan:
        mobility = axes.mobilities.at(np.repeat(request.rows[firsts], summed.counts), scan[members])
        mobility[np.repeat(~has_scan[firsts], summed.counts)] = np.nan
        summed = Spectra(offsets, summed.mz, summed.intensity, summed.tof, mobility)
    if has_tof[firsts].all():
        return summed
    summed.mz[:] = np.where(summed.tof < 0, listed_mz[members], summed.tof)
    return sorted_by_mz(summed)


def sorted_by_mz(spectra: Spectra) -> Spectra:
    owners, mz = np.repeat(np.arange(len(spectra.counts)), spectra.counts), spectra.mz
    if ((mz[1:] < mz[:-1]) & (owners[1:] == owners[:-1])).any():
        return spectra.points(spectra.offsets, np.lexsort((mz, owners)))
    return spectra


@kernel
def _locate(
    frame_offsets: NDArray[np.int64],
    scan: NDArray[np.int32],
    in_scan_order: bool,
    frame: NDArray[np.int64],
    scan_begin: NDArray[np.int64],
    scan_end: NDArray[np.int64],
    spans: NDArray[np.int64],
) -> None:
    """For each selection, between which places its points lie, and how many they are."""
    for k in range(len(frame)):
        first, lower, upper = frame_offsets[frame[k]], scan_begin[k], scan_end[k]
        scans = scan[first : frame_offsets[frame[k] + 1]]
        begin, end, count = 0, len(scans), 0
        if in_scan_order:
            begin, end = _first_from(scans, lower), _first_from(scans, upper)
            count = max(end - begin, 0)
        else:
            for i in range(np.uint64(len(scans))):
                count += (lower <= scans[i]) & (scans[i] < upper)
        spans[k, 0], spans[k, 1], spans[k, 2] = first + begin, first + end, count


@kernel
def _first_from(ascending: NDArray[np.int32], least: int) -> int:
    """As `searchsorted`, which takes seconds to compile."""
    begin, end = 0, len(ascending)
    while begin < end:
        middle = (begin + end) >> 1
        begin, end = (middle + 1, end) if ascending[middle] < least else (begin, middle)
    return begin


@kernel
def _sum(
    selections: Selections,
    spans: NDArray[np.int64],
    is_sampled: NDArray[np.bool_],
    points: tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float64]],
    by_scan: bool,
    digit_bits: int,
    scratch: NDArray[np.uint64],
    out: tuple[NDArray[np.uint64], NDArray[np.float64], NDArray[np.int64]],
) -> None:
    """A spectrum at a time, so that its points stay in the cache. A sum keeps one point's key."""
    (scan, tof, stored), (sum_keys, sums, offsets) = points, out
    keys, spare = scratch[: len(scratch) // 2], scratch[len(scratch) // 2 :]
    cursors, one, written = np.empty((2, 1 << digit_bits), np.uint32), np.uint64(1), np.uint64(0)
    for spectrum in range(len(is_sampled)):
        count = np.uint64(0)
        for k in range(selections.offsets[spectrum], selections.offsets[spectrum + 1]):
            lower, upper = selections.scan_begin[k], selections.scan_end[k]
            for i in range(np.uint64(spans[k, 0]), np.uint64(spans[k, 1])):
                # Writing always and advancing sometimes leaves no branch to mispredict.
                keys[count] = np.uint64(tof[i]) << _PLACE_BITS | i
                count += np.uint64((lower <= scan[i]) & (scan[i] < upper))
        own = keys[:count]
        if is_sampled[spectrum]:
            _sort_by_tof(own, spare, cursors, digit_bits)
            if by_scan:
                _sort_by_scan(own, scan)
        last, total, is_list = ~np.uint64(0), 0.0, not is_sampled[spectrum]
        for key in own:
            place = key & _PLACE_MASK
            bin_ = key - place + (np.uint64(scan[place]) if by_scan else np.uint64(0))
            is_new = (bin_ != last) | is_list
            written += np.uint64(is_new)
            total = total * (not is_new) + stored[place]
            sum_keys[written - one], sums[written - one], last = key, total, bin_
        offsets[spectrum + 1] = written


@kernel
def _sort_by_tof(
    keys: NDArray[np.uint64], spare: NDArray[np.uint64], cursors: NDArray[np.uint32], bits: int
) -> None:
    """A stable radix sort by the two digits of `tof`."""
    descents = 0
    for i in range(1, len(keys)):
        descents += keys[np.uint64(i)] < keys[np.uint64(i - 1)]
    if not descents:
        return
    mask, high_shift = np.uint64((1 << bits) - 1), _PLACE_BITS + np.uint64(bits)
    low, high = cursors[0], cursors[1]
    for digit in range(len(low)):
        low[digit] = high[digit] = 0
    for key in keys:
        low[key >> _PLACE_BITS & mask] += 1
        high[key >> high_shift & mask] += 1
    low_start = high_start = 0
    for digit in range(len(low)):
        low[digit], low_start = low_start, low_start + low[digit]
        high[digit], high_start = high_start, high_start + high[digit]
    for key in keys:
        spare[low[key >> _PLACE_BITS & mask]] = key
        low[key >> _PLACE_BITS & mask] += 1
    for key in spare[: len(keys)]:
        keys[high[key >> high_shift & mask]] = key
        high[key >> high_shift & mask] += 1


@kernel
def _sort_by_scan(keys: NDArray[np.uint64], scan: NDArray[np.int32]) -> None:
    """Several frames leave the scans of one `tof` out of order, a few at a time."""
    for i in range(1, len(keys)):
        key, j = keys[i], i
        while j > 0 and keys[j - 1] >> _PLACE_BITS == key >> _PLACE_BITS:
            if scan[keys[j - 1] & _PLACE_MASK] <= scan[key & _PLACE_MASK]:
                break
            keys[j] = keys[j - 1]
            j -= 1
        keys[j] = key
