"""Spectra from the points of frames: the one place where points are summed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.arrays import pooled, ranges
from tims2parquet.core.kernels import kernel
from tims2parquet.core.limits import MAX_TOF_INDEX
from tims2parquet.core.points import Axes
from tims2parquet.spectra.source import FramePoints, Request

# Multiplying a single set bit by this de Bruijn number puts a different value into the top six bits
# for each position, so a table of 64 entries gives the position.
_DE_BRUIJN = 0x03F79D71B4CB0A89
_BIT_POSITIONS = np.argsort([(_DE_BRUIJN << bit) % 2**64 >> 58 for bit in range(64)])


class Selections(NamedTuple):
    """The scan ranges that feed some spectra. Spectrum k has `offsets[k]:offsets[k + 1]`."""

    offsets: NDArray[np.int64]
    #: The position of each selection's frame in the request.
    frame: NDArray[np.int64]
    scan_begin: NDArray[np.int64]
    scan_end: NDArray[np.int64]


@dataclass(frozen=True)
class Spectra:
    """The arrays of some spectra, end to end; spectrum k is `offsets[k]:offsets[k + 1]`."""

    offsets: NDArray[np.int64]
    mz: NDArray[np.float64]
    intensity: NDArray[np.float64]
    #: -1 in peak lists.
    tof: NDArray[np.int32]
    #: NaN where a frame has no mobility; None where spectra are summed over it.
    mobility: NDArray[np.float64] | None

    def part(self, spectra: slice) -> "Spectra":
        offsets = self.offsets[spectra.start : spectra.stop + 1]
        points = slice(offsets[0], offsets[-1])
        mobility = None if self.mobility is None else self.mobility[points]
        return Spectra(
            offsets - offsets[0],
            self.mz[points],
            self.intensity[points],
            self.tof[points],
            mobility,
        )


def sum_spectra(
    points: FramePoints, request: Request, selections: Selections, axes: Axes, by_scan: bool
) -> Spectra:
    """Add up the intensities of equal `tof`, or of equal `tof` and `scan`, in each spectrum.

    A spectrum takes the calibration of its first frame. A peak list is only sorted.
    """
    scan, tof, listed_mz, stored = points.columns
    has_tof = axes.mz.sampled[request.rows] & ~request.from_centroids
    has_scan = axes.has_scan[request.rows] & ~request.from_centroids
    counts, firsts = np.diff(points.offsets), selections.frame[selections.offsets[:-1]]
    for column, is_filled, absent in ((tof, has_tof, -1), (scan, has_scan, 0)):
        if not is_filled.all():
            column[np.repeat(~is_filled, counts)] = absent

    offsets = np.zeros(len(firsts) + 1, np.int64)
    members = pooled(int(counts[selections.frame].sum()) + 1, np.uint32)
    _select(points.offsets, scan, *selections, members, offsets)
    _sort_by_tof(
        members, offsets, has_tof[firsts], tof, min(int(tof.max(initial=0)), MAX_TOF_INDEX)
    )
    if (lists := np.flatnonzero(~has_tof[firsts])).size:
        _sort_by_mz(members, offsets[lists], np.diff(offsets)[lists], listed_mz)
    intensity = pooled(offsets[-1], np.float64)
    _add_up(members, offsets, tof, scan, stored, by_scan, intensity)

    members, rows = members[: offsets[-1]], request.rows[firsts]
    tof = tof.take(members)
    mz = tof.astype(np.float64)
    axes.mz.convert(rows, offsets, mz)
    if lists.size:
        mz = np.where(tof < 0, listed_mz[members], mz)
    mobility = None
    if by_scan:
        mobility = axes.mobilities.at(np.repeat(rows, np.diff(offsets)), scan[members])
        mobility[np.repeat(~has_scan[firsts], np.diff(offsets))] = np.nan
    return Spectra(offsets, mz, intensity[: offsets[-1]].copy(), tof, mobility)


def _sort_by_mz(
    members: NDArray[np.uint32],
    starts: NDArray[np.int64],
    counts: NDArray[np.int64],
    mz: NDArray[np.float64],
) -> None:
    places, owners = ranges(starts, counts), np.repeat(starts, counts)
    values = mz[members[places]]
    if ((values[1:] < values[:-1]) & (owners[1:] == owners[:-1])).any():
        members[places] = members[places[np.lexsort((values, owners))]]


@kernel
def _select(
    frame_offsets: NDArray[np.int64],
    scan: NDArray[np.int32],
    selection_offsets: NDArray[np.int64],
    frame: NDArray[np.int64],
    scan_begin: NDArray[np.int64],
    scan_end: NDArray[np.int64],
    members: NDArray[np.uint32],
    offsets: NDArray[np.int64],
) -> None:
    """List each spectrum's points. Selections may overlap, so a point can be in several."""
    count = np.uint64(0)
    for spectrum in range(len(offsets) - 1):
        for k in range(selection_offsets[spectrum], selection_offsets[spectrum + 1]):
            begin, end = scan_begin[k], scan_end[k]
            for i in range(
                np.uint64(frame_offsets[frame[k]]), np.uint64(frame_offsets[frame[k] + 1])
            ):
                # Writing always and advancing sometimes leaves no branch to mispredict.
                members[count] = i
                count += np.uint64((begin <= scan[i]) & (scan[i] < end))
        offsets[spectrum + 1] = count


@kernel
def _sort_by_tof(
    members: NDArray[np.uint32],
    offsets: NDArray[np.int64],
    is_sampled: NDArray[np.bool_],
    tof: NDArray[np.int32],
    highest: int,
) -> None:
    """A stable counting sort of each spectrum. A bit for each `tof` that occurs lets a sparse
    spectrum skip the others, 64 at a time."""
    one, six, last = np.uint64(1), np.uint64(6), np.uint64(highest)
    cursors, occupied = np.zeros(highest + 1, np.uint32), np.zeros(highest // 64 + 1, np.uint64)
    for k in range(len(offsets) - 1):
        if not is_sampled[k]:
            continue
        result = members[offsets[k] : offsets[k + 1]]
        unsorted = result.copy()
        for point in unsorted:
            key = min(np.uint64(tof[point]), last)
            cursors[key] += 1
            occupied[key >> six] |= one << (key & np.uint64(63))
        start = 0
        for word in range(len(occupied)):
            bits = occupied[word]
            while bits:
                lowest = bits & (~bits + one)
                key = np.uint64(
                    64 * word + _BIT_POSITIONS[lowest * np.uint64(_DE_BRUIJN) >> np.uint64(58)]
                )
                cursors[key], start = start, start + cursors[key]
                bits ^= lowest
        occupied[:] = 0
        for point in unsorted:
            key = min(np.uint64(tof[point]), last)
            result[cursors[key]] = point
            cursors[key] += 1
        for point in unsorted:
            cursors[min(np.uint64(tof[point]), last)] = 0


@kernel
def _add_up(
    members: NDArray[np.uint32],
    offsets: NDArray[np.int64],
    tof: NDArray[np.int32],
    scan: NDArray[np.int32],
    stored: NDArray[np.float64],
    by_scan: bool,
    sums: NDArray[np.float64],
) -> None:
    """Keep one member for each sum, and shrink `offsets` to match."""
    written, begin = 0, 0
    for k in range(len(offsets) - 1):
        end = offsets[k + 1]
        if by_scan:
            # Several frames leave the scans of one tof out of order, a few at a time.
            for i in range(begin + 1, end):
                point, j = members[i], i
                while j > begin and tof[members[j - 1]] == tof[point] >= 0:
                    if scan[members[j - 1]] <= scan[point]:
                        break
                    members[j] = members[j - 1]
                    j -= 1
                members[j] = point
        last_tof, last_scan = -1, -1
        for i in range(begin, end):
            point = members[i]
            point_scan = scan[point] if by_scan else 0
            if tof[point] >= 0 and tof[point] == last_tof and point_scan == last_scan:
                sums[written - 1] += stored[point]
            else:
                members[written], sums[written] = point, stored[point]
                written += 1
            last_tof, last_scan = tof[point], point_scan
        offsets[k + 1], begin = written, end
