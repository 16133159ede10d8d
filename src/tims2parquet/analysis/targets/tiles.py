"""The signal of every target in one block file."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tims2parquet.analysis.targets.listing import Targets
from tims2parquet.analysis.targets.timeline import Timeline
from tims2parquet.core.arrays import positions_in, ranges
from tims2parquet.store.runs import OpenFile

_STRETCH_ROWS = 64


class Signal(NamedTuple):
    """The summed intensity of each target in each frame that has a point for it."""

    #: The target's place times the number of frames, plus the frame's row in the timeline.
    cells: NDArray[np.int64]
    intensity: NDArray[np.float64]
    #: The mobility of the strongest scan, where the frame can be the target's apex; else NaN.
    mobility: NDArray[np.float64]


NO_SIGNAL = Signal(np.empty(0, np.int64), np.empty(0), np.empty(0))


class _Points(NamedTuple):
    cells: NDArray[np.int64]
    intensity: NDArray[np.float64]
    #: Empty where they were not read.
    scans: NDArray[np.int32]


def block_signal(
    name: str, rows: NDArray[np.int64], timeline: Timeline, targets: Targets, finds_apex: bool
) -> Signal:
    """`rows` are the block's frames. A block outside every target's time is not opened."""
    times = np.sort(timeline.rt[rows])
    ends = np.searchsorted(times, targets.rt[:, 1], "right")
    active = np.flatnonzero(np.searchsorted(times, targets.rt[:, 0]) < ends)
    if not len(active):
        return NO_SIGNAL
    has_scans = bool(timeline.has_scans[rows[0]])
    reads_scans = has_scans and (finds_apex or targets.filters_mobility)
    if targets.filters_mobility and not has_scans:
        active = active[np.isinf(targets.mobility[active]).all(axis=1)]
    with timeline.stored.open("peaks", name) as file:
        parts = list(_matches(file, targets.window, active, reads_scans))
    if not parts:
        return NO_SIGNAL
    owners, frames, values, *scans = map(np.concatenate, zip(*parts, strict=True))
    own_rows = rows[positions_in(timeline.ids[rows], frames)]
    points = _Points(
        owners * len(timeline.ids) + own_rows, values, scans[0] if scans else frames[:0]
    )
    if np.isfinite(targets.rt[active]).any() or (has_scans and targets.filters_mobility):
        is_kept = _between(timeline.rt[own_rows], targets.rt, owners)
        if has_scans and targets.filters_mobility:
            is_kept &= _between(timeline.mobility(own_rows, points.scans), targets.mobility, owners)
        points = _Points._make(column[is_kept] if len(column) else column for column in points)
    cells, cell_of_point = np.unique(points.cells, return_inverse=True)
    intensity = np.bincount(cell_of_point, points.intensity).astype(np.float64)
    signal = Signal(cells, intensity, np.full(len(cells), np.nan))
    if finds_apex and has_scans and len(cells):
        _fill_apex_mobility(signal, points, cell_of_point, timeline)
    return signal


def first_maxima(groups: NDArray[np.int64], values: NDArray[np.float64]) -> NDArray[np.int64]:
    """The position of the first highest value in each stretch of equal `groups`."""
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    highest = np.repeat(np.maximum.reduceat(values, starts), np.diff(starts, append=len(values)))
    candidates = np.flatnonzero(values == highest)
    return candidates[np.searchsorted(candidates, starts)]


def _matches(
    file: OpenFile, windows: NDArray[np.float64], active: NDArray[np.int64], reads_scans: bool
) -> Iterator[list[NDArray[Any]]]:
    """The target, frame, intensity and perhaps scan of each point in an m/z window."""
    columns = ["mz", "frame", "intensity", *["scan"] * reads_scans]
    lower, upper = windows[active].T
    for group, (least, most) in enumerate(file.bounds("mz")):
        near = active[(lower <= most) & (upper >= least)]
        if len(near):
            tile = file.read([group], columns)
            mz, *others = (column.to_numpy() for column in tile.columns)
            owners, found = _within(mz, windows, near)
            yield [owners, *(values[found] for values in others)]


def _within(
    mz: NDArray[np.float64], windows: NDArray[np.float64], near: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Pairs of a target and a row in its window.

    A tile is in the order of `tof`, and so only nearly in that of m/z, which drifts from frame
    to frame. The running extremes of its stretches are in order, and can be searched.
    """
    starts = np.arange(0, len(mz), _STRETCH_ROWS)
    highest_so_far = np.maximum.accumulate(np.maximum.reduceat(mz, starts))
    lowest_to_come = np.minimum.accumulate(np.minimum.reduceat(mz, starts)[::-1])[::-1]
    begins = np.searchsorted(highest_so_far, windows[near, 0]) * _STRETCH_ROWS
    ends = np.searchsorted(lowest_to_come, windows[near, 1], "right") * _STRETCH_ROWS
    counts = (ends.clip(max=len(mz)) - begins).clip(min=0)
    owners, found = np.repeat(near, counts), ranges(begins, counts)
    is_inside = _between(mz[found], windows, owners)
    return owners[is_inside], found[is_inside]


def _between(
    values: NDArray[np.float64], bounds: NDArray[np.float64], owners: NDArray[np.int64]
) -> NDArray[np.bool_]:
    return (values >= bounds[:, 0][owners]) & (values <= bounds[:, 1][owners])


def _fill_apex_mobility(
    signal: Signal, points: _Points, cell_of_point: NDArray[np.int64], timeline: Timeline
) -> None:
    """A chromatogram's apex in the run is also its apex in one of the blocks."""
    owners, rows = np.divmod(signal.cells, len(timeline.ids))
    apexes = first_maxima(owners * len(timeline.ids) + timeline.series[rows], signal.intensity)
    is_apex = np.zeros(len(rows), np.bool_)
    is_apex[apexes] = True
    own = np.flatnonzero(is_apex[cell_of_point])
    scan_count = int(points.scans.max()) + 1
    keys = cell_of_point[own] * scan_count + points.scans[own]
    keys, key_of_point = np.unique(keys, return_inverse=True)
    strongest = first_maxima(keys // scan_count, np.bincount(key_of_point, points.intensity[own]))
    signal.mobility[apexes] = timeline.mobility(rows[apexes], keys[strongest] % scan_count)
