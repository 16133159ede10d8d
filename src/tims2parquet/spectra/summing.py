"""Spectra from rows of `peaks`: the one place where points are summed, raw run or dataset."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core.arrays import numbers, offsets_of, positions_in
from tims2parquet.core.kernels import kernel
from tims2parquet.core.limits import MAX_SCANS_PER_FRAME
from tims2parquet.core.points import Axes


@dataclass(frozen=True)
class Selections:
    """The scan ranges that feed some spectra, which are numbered from 0 here."""

    #: The row in `frames` of each spectrum's first frame, whose calibration it takes.
    first_rows: NDArray[np.int64]
    spectrum: NDArray[np.int64]
    frame: NDArray[np.int64]
    scan_begin: NDArray[np.int64]
    scan_end: NDArray[np.int64]

    @classmethod
    def from_table(cls, selections: pa.Table, axes: Axes) -> "Selections":
        """From rows of `selections`, in the order of `spectrum` and then of time."""
        ids, frame = selections["spectrum"].to_numpy(), numbers(selections["frame"], np.int64)
        _, firsts, spectrum = np.unique(ids, return_index=True, return_inverse=True)
        return cls(
            positions_in(axes.frame_ids, frame[firsts]),
            spectrum,
            frame,
            numbers(selections["scan_begin"], np.int64),
            numbers(selections["scan_end"], np.int64, null=MAX_SCANS_PER_FRAME),
        )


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
        own = slice(offsets[0], offsets[-1])
        mobility = None if self.mobility is None else self.mobility[own]
        return Spectra(
            offsets - offsets[0], self.mz[own], self.intensity[own], self.tof[own], mobility
        )


def sum_spectra(points: pa.Table, selections: Selections, axes: Axes, by_scan: bool) -> Spectra:
    """Add up the intensities of equal `tof`, or of equal `tof` and `scan`, in each spectrum.

    `points` may hold points that no spectrum selects. It is fastest when already sorted.
    """
    tof = numbers(points["tof"], np.int32, null=-1)
    scan = numbers(points["scan"], np.int32)
    listed_mz = points["mz"].to_numpy() if points["tof"].null_count else None
    order_by = tof if listed_mz is None else np.where(tof < 0, listed_mz, tof)
    order = np.argsort(order_by, kind="stable")

    members, offsets = _group(numbers(points["frame"], np.int64), scan, order, selections)
    intensity = np.empty(len(members), np.float64)
    stored = numbers(points["intensity"], np.float64)
    _add_up(members, offsets, tof, scan, stored, by_scan, intensity)
    members = members[: offsets[-1]]

    tof = tof[members]
    mz = tof.astype(np.float64)
    axes.mz.convert(selections.first_rows, offsets, mz)
    if listed_mz is not None:
        mz = np.where(tof < 0, listed_mz[members], mz)
    mobility = None
    if by_scan:
        rows = np.repeat(selections.first_rows, np.diff(offsets))
        mobility = _mobility(axes, rows, scan[members])
    return Spectra(offsets, mz, intensity[: offsets[-1]], tof, mobility)


def _mobility(axes: Axes, rows: NDArray[np.int64], scan: NDArray[np.int32]) -> NDArray[np.float64]:
    starts, factors, curves = axes.mobilities
    positions = np.where(axes.has_scan[rows], starts[rows] + scan, len(curves))
    return np.append(curves, np.nan).take(positions, mode="clip") * factors[rows]


def _group(
    frame: NDArray[np.int64],
    scan: NDArray[np.int32],
    order: NDArray[np.int64],
    selections: Selections,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each spectrum's points, in `order`. Selections may overlap, so a point can be in several."""
    by_frame = np.argsort(selections.frame, kind="stable")
    frames, counts = np.unique(selections.frame, return_counts=True)
    slots = pc.index_in(frame, value_set=pa.array(frames))
    arguments = (
        numbers(slots, np.int64, null=-1),
        scan,
        order,
        offsets_of(counts),
        selections.spectrum[by_frame],
        selections.scan_begin[by_frame],
        selections.scan_end[by_frame],
    )
    sizes = np.zeros(len(selections.first_rows), np.int64)
    _assign(*arguments, sizes, np.empty(0, np.int64))
    offsets = offsets_of(sizes)
    members = np.empty(offsets[-1], np.int64)
    _assign(*arguments, offsets[:-1].copy(), members)
    return members, offsets


@kernel
def _assign(
    slots: NDArray[np.int64],
    scan: NDArray[np.int32],
    order: NDArray[np.int64],
    slot_starts: NDArray[np.int64],
    spectrum: NDArray[np.int64],
    scan_begin: NDArray[np.int64],
    scan_end: NDArray[np.int64],
    cursors: NDArray[np.int64],
    members: NDArray[np.int64],
) -> None:
    """Advance each spectrum's cursor over its points, and list them if `members` has room."""
    for point in order:
        slot = slots[point]
        if slot < 0:
            continue
        for k in range(slot_starts[slot], slot_starts[slot + 1]):
            if (scan_begin[k] <= scan[point]) & (scan[point] < scan_end[k]):
                if len(members):
                    members[cursors[spectrum[k]]] = point
                cursors[spectrum[k]] += 1


@kernel
def _add_up(
    members: NDArray[np.int64],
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
                while j > begin and tof[members[j - 1]] == tof[point]:
                    if scan[members[j - 1]] <= scan[point]:
                        break
                    members[j] = members[j - 1]
                    j -= 1
                members[j] = point
        last_tof, last_scan = -1, -1
        for i in range(begin, end):
            point = members[i]
            own_scan = scan[point] if by_scan else 0
            if tof[point] >= 0 and tof[point] == last_tof and own_scan == last_scan:
                sums[written - 1] += stored[point]
            else:
                members[written], sums[written] = point, stored[point]
                written += 1
            last_tof, last_scan = tof[point], own_scan
        offsets[k + 1], begin = written, end
