"""Each precursor's m/z, measured again in the MS1 frames around it."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.arrays import numbers, split_by_weight, viewed
from tims2parquet.core.kernels import kernel
from tims2parquet.core.threads import map_in_order
from tims2parquet.readers.streaming import BATCH_POINTS, FRAME_WEIGHT
from tims2parquet.spectra.source import FramePoints, Request, Source, is_among, scan_ranges

_TOLERANCE, _SECONDS = 20e-6, 15.0
# Sums in a dataset and in a raw run differ in their order, and so in their last bits.
_DECIMALS = 6
# A point looks only at the precursors of its own cell of m/z.
_CELLS = 2**16


def refined(source: Source, threads: int) -> pa.Table:
    """The source's spectra, with `precursor_mz` as the weighted mean of the MS1 points that are
    close to it in m/z and time and lie in the selected scans. Without such points it stays."""
    spectra, survey = source.spectra, source.whole_run()
    all_mz = numbers(spectra["precursor_mz"], np.float64, null=np.nan)
    wanted = np.flatnonzero(all_mz > 0)
    wanted = wanted[np.argsort(viewed(spectra["rt"])[wanted], kind="stable")]
    first_selections = np.searchsorted(viewed(source.selections["spectrum"]), wanted)
    mz, rt = all_mz[wanted], viewed(spectra["rt"])[wanted]
    scan_begin, scan_end = (side[first_selections] for side in scan_ranges(source.selections))
    is_negative = is_among(spectra["polarity"], "-")[wanted]

    frames, times = survey.frames, viewed(survey.frames["rt"])
    begins, ends = (
        np.searchsorted(rt, times - _SECONDS),
        np.searchsorted(rt, times + _SECONDS, "right"),
    )
    rows = np.flatnonzero(is_among(frames["scan_type"], "full") & (ends > begins))
    frame_is_negative = is_among(frames["polarity"], "-")
    from_centroids = survey.point_counts("centroids") >= 0
    weights = survey.point_counts("peaks").clip(0)[rows] + FRAME_WEIGHT
    parts = split_by_weight(weights, BATCH_POINTS)
    requests = [Request(rows[part], from_centroids[rows[part]]) for part in parts]

    def measure(
        task: tuple[Request, Callable[[], FramePoints]],
    ) -> list[tuple[NDArray[np.int64], NDArray[np.float64]]]:
        request, points, found = task[0], task[1](), []
        has_tof, _ = points.fill_absent(request, survey.axes)
        for k, row in enumerate(request.rows.tolist()):
            own = points.columns.between(*points.offsets[k : k + 2])
            if has_tof[k]:
                own.mz[:] = own.tof
                survey.axes.mz.convert(request.rows[k : k + 1], np.array([0, len(own.mz)]), own.mz)
            near = np.arange(begins[row], ends[row])
            near = near[is_negative[near] == frame_is_negative[row]]
            if len(near := near[np.argsort(mz[near])]):
                sums = np.zeros((len(near), 2))
                targets = mz[near], scan_begin[near], scan_end[near]
                _add_points(own.mz, own.scan, own.intensity, *targets, sums)
                found.append((near, sums))
        return found

    totals = np.zeros((len(wanted), 2))
    tasks = zip(requests, survey.readers(requests, threads), strict=True)
    for found in map_in_order(measure, tasks, threads):
        for near, sums in found:
            totals[near] += sums
    is_seen = totals[:, 0] > 0
    shifts = totals[is_seen, 1] / totals[is_seen, 0]
    all_mz[wanted[is_seen]] = np.round(mz[is_seen] + shifts, _DECIMALS)
    return schema.with_columns(spectra, precursor_mz=all_mz)


@kernel
def _add_points(
    mz: NDArray[np.float64],
    scan: NDArray[np.int32],
    intensity: NDArray[np.float64],
    targets: NDArray[np.float64],
    scan_begin: NDArray[np.int64],
    scan_end: NDArray[np.int64],
    sums: NDArray[np.float64],
) -> None:
    """For each of the ascending `targets`, its points' weight, and that times their distance."""
    cells_a_unit = (_CELLS - 1) / (targets[-1] * (1 + _TOLERANCE))
    firsts = np.full(_CELLS + 1, len(targets), np.int32)
    for k in range(len(targets) - 1, -1, -1):
        lower = int(targets[k] * (1 - _TOLERANCE) * cells_a_unit)
        for cell in range(lower, int(targets[k] * (1 + _TOLERANCE) * cells_a_unit) + 1):
            firsts[cell] = k
    for i in range(len(mz)):
        for k in range(firsts[int(min(max(mz[i] * cells_a_unit, 0), _CELLS))], len(targets)):
            distance, reach = mz[i] - targets[k], targets[k] * _TOLERANCE
            if distance < -reach:
                break
            if distance <= reach and scan_begin[k] <= scan[i] < scan_end[k]:
                # Squares let the ion's own strong points outweigh the noise in the window.
                weight = intensity[i] * intensity[i]
                sums[k, 0] += weight
                sums[k, 1] += weight * distance
