"""The area, apex and shape of the peak in each of some traces."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tims2parquet.analysis.peaks.background import (
    baseline_at,
    find_background,
    less_baseline,
)
from tims2parquet.analysis.peaks.curves import (
    Floats,
    count_before,
    count_until,
    highest_at,
    ranked,
    resampled,
    smoothed,
    trapezoids,
)
from tims2parquet.analysis.peaks.evidence import evidence
from tims2parquet.analysis.peaks.picking import pick_peak, surroundings
from tims2parquet.core.kernels import kernel
from tims2parquet.core.traces import GAP_STEPS

_OF_A_PEAK = ("peak_start", "peak_end", "fwhm", "signal_to_noise", "apex_rt", "apex_intensity")
#: NaN where unknown. `apex` is the position of a cell, or -1, and `shift` the observed m/z less
#: the target's.
PEAK = np.dtype(
    [
        (name, np.float64)
        for name in ("area", "total_area", "baseline_start", "baseline_end", "shift", *_OF_A_PEAK)
    ]
    + [("frames", np.int64), ("apex", np.int64)]
)

#: A trace with fewer points than this in its time window is not integrated.
LEAST_POINTS = 3
#: Nor is one with fewer than this, those around the window included: it shows no background.
LEAST_POINTS_IN_ALL = 7
# The squared z-score that a transition needs within the bounds that its precursor's have set.
_LEAST_SHARED_EVIDENCE = 6.6


@kernel
def integrate(
    group_starts: NDArray[np.int64],
    members: NDArray[np.int64],
    offsets: NDArray[np.int64],
    times: Floats,
    intensities: Floats,
    moments: Floats,
    windows: Floats,
    expected: Floats,
    peaks: NDArray[np.void],
) -> None:
    """Fill in `peaks` for the traces `members[group_starts[k]:group_starts[k + 1]]` of each group.

    Trace k has the cells `offsets[k]:offsets[k + 1]`. The traces of a group share their bounds, as
    far as they were measured at the same time.
    """
    is_due, is_together = np.zeros(len(members), np.bool_), np.zeros(len(members), np.bool_)
    for group in range(len(group_starts) - 1):
        traces = members[group_starts[group] : group_starts[group + 1]]
        for k in traces:
            cells = slice(offsets[k], offsets[k + 1])
            is_due[k] = _begin(peaks[k], times[cells], intensities[cells], windows[k])
        for leader in traces:
            if not is_due[leader]:
                continue
            cells = slice(offsets[leader], offsets[leader + 1])
            t, consensus, count = times[cells], np.zeros(cells.stop - cells.start), 0
            for k in traces:
                cells = slice(offsets[k], offsets[k + 1])
                is_together[k] = is_due[k] and times[cells][0] <= t[-1] and times[cells][-1] >= t[0]
                if is_together[k]:
                    is_due[k], count = False, count + 1
                    # The square of the sum of roots is largest where transitions elute together.
                    values = resampled(t, times[cells], intensities[cells])
                    for i in range(len(t)):
                        consensus[i] += np.sqrt(max(values[i], 0.0))
            for i in range(len(t)):
                consensus[i] *= consensus[i]
            start, apex, end, width = _find_peak(t, consensus, windows[leader], expected[leader])
            least = _LEAST_SHARED_EVIDENCE if count > 1 else 0.0
            for k in traces:
                cells = slice(offsets[k], offsets[k + 1])
                if is_together[k] and times[cells][0] <= apex <= times[cells][-1]:
                    _measure(
                        peaks[k],
                        times[cells],
                        intensities[cells],
                        moments[cells],
                        offsets[k],
                        start,
                        apex,
                        end,
                        width,
                        least,
                    )


@kernel
def _longest_step(t: Floats) -> float:
    steps = np.empty(len(t) - 1)
    for i in range(len(steps)):
        steps[i] = t[i + 1] - t[i]
    return GAP_STEPS * ranked(steps, 0.5)


@kernel
def _begin(peak: Any, t: Floats, y: Floats, window: Floats) -> bool:
    """Fill in a trace's row as if it had no peak. Tells whether it has points enough for one."""
    begin, end = count_before(t, window[0]), count_until(t, window[1])
    peak["frames"], peak["apex"] = end - begin, -1
    peak["area"] = peak["total_area"] = peak["shift"] = peak["fwhm"] = np.nan
    peak["peak_start"] = peak["peak_end"] = peak["baseline_start"] = peak["baseline_end"] = np.nan
    peak["signal_to_noise"] = peak["apex_rt"] = peak["apex_intensity"] = np.nan
    if end - begin < 2:
        return False
    longest, peak["total_area"] = _longest_step(t), 0.0
    for i in range(begin, end - 1):
        if t[i + 1] - t[i] <= longest:
            peak["total_area"] += (y[i] + y[i + 1]) / 2 * (t[i + 1] - t[i])
    if end - begin < LEAST_POINTS or len(t) < LEAST_POINTS_IN_ALL or longest <= 0:
        return False
    peak["area"] = 0.0
    return True


@kernel
def _find_peak(
    t: Floats, y: Floats, window: Floats, expected: float
) -> tuple[float, float, float, float]:
    """The start, apex, end and width in seconds of the best peak in any unbroken stretch."""
    best, best_merit = (np.nan, np.nan, np.nan, np.nan), -np.inf
    longest, first = _longest_step(t), 0
    for last in range(len(t)):
        if last + 1 < len(t) and t[last + 1] - t[last] <= longest:
            continue
        times, values, first = t[first : last + 1], y[first : last + 1], last + 1
        begin, end = (
            count_before(times, window[0]),
            count_until(times, window[1]),
        )
        if end - begin < LEAST_POINTS or len(times) < LEAST_POINTS_IN_ALL:
            continue
        pick = pick_peak(times, values, begin, end, expected)
        if pick.height <= 0:
            continue
        merit = pick.height if np.isnan(expected) else -abs(times[pick.apex] - expected)
        if merit > best_merit:
            start, stop = times[max(pick.first, begin)], times[min(pick.last, end - 1)]
            step = (times[pick.last] - times[pick.first]) / (pick.last - pick.first)
            best, best_merit = (start, times[pick.apex], stop, pick.width * step), merit
    return best


@kernel
def _measure(
    peak: Any,
    t: Floats,
    y: Floats,
    moments: Floats,
    first_cell: int,
    start: float,
    apex: float,
    end: float,
    width: float,
    least_evidence: float,
) -> None:
    """Integrate one trace between two times, above its own baseline."""
    centre = min(count_before(t, apex), len(t) - 1)
    points = max(count_before(t, apex + width / 2) - count_before(t, apex - width / 2), 3)
    low, high = surroundings(centre, points, len(t))
    t, y, half_width = t[low:high], y[low:high], max(points // 4, 1)
    first, last = count_before(t, start), count_until(t, end)
    if last - first < 2:
        return
    smooth = smoothed(y, half_width)
    background = find_background(t, y, smooth, centre - low, points)
    core = max(first, centre - low - points * 2 // 3), min(last, centre - low + points * 2 // 3 + 1)
    if least_evidence and evidence(t, y, core, background) < least_evidence:
        return
    above = less_baseline(t, y, background)
    # Another transition's frames set the bounds, so they can lie between this one's.
    knots = np.empty(last - first + 2)
    knots[0], knots[-1], moment, total = start, end, 0.0, 0.0
    for i in range(first, last):
        knots[i - first + 1], moment, total = t[i], moment + moments[low + i], total + y[i]
    area = trapezoids(knots, resampled(knots, t, above))
    if area <= 0:
        return
    top = first + highest_at(above[first:last])
    peak["area"], peak["peak_start"], peak["peak_end"] = area, start, end
    peak["apex"], peak["apex_rt"], peak["apex_intensity"] = first_cell + low + top, t[top], y[top]
    peak["baseline_start"], peak["baseline_end"] = (
        baseline_at(background, start),
        baseline_at(background, end),
    )
    peak["signal_to_noise"], peak["shift"] = (
        above[top] / background.noise,
        moment / total,
    )
    # Smoothing would widen a peak of few points.
    peak["fwhm"] = _half_height_width(t, smoothed(above, points // 6), first, last)


@kernel
def _half_height_width(t: Floats, above: Floats, first: int, end: int) -> float:
    """NaN if the peak does not fall to half its height within its bounds."""
    half, last = above[first + highest_at(above[first:end])] / 2, end - 1
    if above[first] >= half or above[last] >= half:
        return np.nan
    while above[first + 1] < half:
        first += 1
    while above[last - 1] < half:
        last -= 1
    rise = (half - above[first]) / (above[first + 1] - above[first]) * (t[first + 1] - t[first])
    fall = (half - above[last]) / (above[last - 1] - above[last]) * (t[last] - t[last - 1])
    return t[last] - fall - t[first] - rise
