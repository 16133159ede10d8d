"""Choosing one peak in a trace."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tims2parquet.analysis.peaks.background import baseline_at, find_background, less_baseline
from tims2parquet.analysis.peaks.bounds import above_share, find_bounds, variance_per_count
from tims2parquet.analysis.peaks.curves import Floats, highest_at, smoothed
from tims2parquet.analysis.peaks.evidence import peak_evidence
from tims2parquet.core.kernels import kernel

# How many places are examined for the most prominent peak, and how many for its rivals.
_MOST_TRIES, _MOST_RIVALS = 4, 4
_HUMP_POINTS = 30
# A peak's background is looked for within this many of its widths, and points, on each side.
_REACH_WIDTHS, _REACH_POINTS = 6, 30
# The squared z-score that a peak needs, besides twice the logarithm of the places it could be in.
_LEAST_EVIDENCE = 14.0
# A peak falls at least to this share of its height on each side. A step or a ramp does not.
_LEAST_FALL = 0.9
# A peak that the trace's end cuts off must rise this many times above its baseline instead.
_LEAST_RISE_AT_AN_END = 2.0


class Pick(NamedTuple):
    """Positions in a trace."""

    apex: int
    first: int
    last: int
    #: Points at more than half the height.
    width: int
    #: 0 if this is no peak.
    height: float


@kernel
def surroundings(apex: int, width: int, count: int) -> tuple[int, int]:
    reach = _REACH_WIDTHS * width + _REACH_POINTS
    return max(apex - reach, 0), min(apex + reach + 1, count)


@kernel
def pick_peak(t: Floats, y: Floats, begin: int, end: int, expected: float) -> Pick:
    """The best peak whose apex is among the points `begin:end`: the highest, unless another lies
    much nearer to the `expected` time (NaN for none)."""
    least = _LEAST_EVIDENCE + 2 * np.log(end - begin)
    response, widths = _responses(y, begin, end, len(y) // 2)
    best = model = Pick(0, 0, 0, 3, 0.0)
    strongest = response[highest_at(response)]
    for _ in range(_MOST_TRIES):
        centre = highest_at(response)
        if response[centre] <= (0.5 if model.height > 0 else 0.1) * strongest:
            break
        pick = _examine(t, y, centre, widths[centre], widths[centre] // 2, least)
        model, reach = pick if pick.height > model.height else model, max(widths[centre] // 2, 1)
        response[max(min(pick.first, centre - reach), 0) : max(pick.last, centre + reach) + 1] = 0
        if model.height <= 0 and widths[centre] > _HUMP_POINTS:
            # A hump or a step that is no peak may carry one.
            response, widths = _responses(y, begin, end, widths[centre] // 3)
            strongest = response[highest_at(response)]
    if model.height <= 0:
        return best

    # Its rivals are looked for at its width, which the peaks of one trace nearly share.
    seconds = model.width * (t[-1] - t[0]) / (len(t) - 1)
    prominence = _prominences(smoothed(y, max(model.width // 4, 1)), begin, end, 2 * model.width)
    for i in range(begin, end):
        prominence[i] *= _preference(t[i], expected, seconds)
    pick, best_score = model, 0.0
    for _ in range(_MOST_RIVALS + 1):
        score = pick.height * _preference(t[pick.apex], expected, seconds)
        if begin <= pick.apex < end and score > best_score:
            best, best_score = pick, score
        prominence[pick.first + 1 : pick.last] = 0
        centre = highest_at(prominence)
        if prominence[centre] <= best_score:
            break
        pick, prominence[centre] = _examine(t, y, centre, max(model.width, 3), 0, least), 0
    return best


@kernel
def _preference(time: float, expected: float, width: float) -> float:
    """A weight: one width from the expected time, a peak must be 8 times higher to compete."""
    return 1.0 if np.isnan(expected) else (1 + ((time - expected) / width) ** 2) ** -3.0


@kernel
def _responses(y: Floats, begin: int, end: int, widest: int) -> tuple[Floats, NDArray[np.int64]]:
    """For each point, how much a box around it stands above its two neighbours, at the box's best
    width; and that width."""
    count = len(y)
    sums, response, widths = np.zeros(count + 1), np.zeros(count), np.full(count, 3)
    for i in range(count):
        sums[i + 1] = sums[i] + y[i]
    half = 1
    while half == 1 or 2 * half + 1 <= widest:
        width = 2 * half + 1
        # The square root would be a matched filter. Less than that keeps neighbouring peaks apart.
        scale = width**0.3
        # Wide boxes change slowly, so they need not be tried at every point.
        for i in range(begin, end, max(half // 4, 1)):
            left, right = max(i - half, 0), min(i + half + 1, count)
            outer_left, outer_right = max(left - width, 0), min(right + width, count)
            before = (sums[left] - sums[outer_left]) / max(left - outer_left, 1)
            after = (sums[outer_right] - sums[right]) / max(outer_right - right, 1)
            before, after = before if left else after, after if right < count else before
            inner = (sums[right] - sums[left]) / (right - left)
            # Mostly the higher neighbour, so that the edge of a step or of a dip scores little.
            value = (inner - 0.75 * max(before, after) - 0.25 * min(before, after)) * scale
            if value > response[i]:
                response[i], widths[i] = value, width
        half += max(half // 2, 1)
    return response, widths


@kernel
def _prominences(smooth: Floats, begin: int, end: int, reach: int) -> Floats:
    """How far each local maximum stands above the lowest point near it; 0 for other points."""
    result = np.zeros(len(smooth))
    for i in range(begin, end):
        if (
            smooth[max(i - 1, 0)] <= smooth[i] >= smooth[min(i + 1, len(smooth) - 1)]
            and smooth[i] > 0
        ):
            lowest = smooth[i]
            for j in range(max(i - reach, 0), min(i + reach + 1, len(smooth))):
                lowest = min(lowest, smooth[j])
            result[i] = smooth[i] - lowest
    return result


@kernel
def _examine(t: Floats, y: Floats, centre: int, width: int, slack: int, least: float) -> Pick:
    """The peak of about `width` points whose apex is within `slack` points of `centre`."""
    pick = Pick(centre, centre, centre, width, 0.0)
    # A further round starts from the width that the one before measured, if that differs much.
    for _ in range(3):
        low, high = surroundings(centre, width, len(y))
        times, values = t[low:high], y[low:high]
        smooth, near = smoothed(values, max(width // 4, 1)), max(centre - low - slack, 0)
        apex = near + highest_at(smooth[near : centre - low + slack + 1])
        background = find_background(times, values, smooth, apex, width)
        above = less_baseline(times, smooth, background)
        if above[apex] <= 0:
            return Pick(centre, pick.first, pick.last, width, 0.0)
        sharp = less_baseline(times, smoothed(values, 1) if width > 12 else values, background)
        gain = variance_per_count(values, apex, width, background)
        first, apex, last = find_bounds(above, sharp, apex, width, gain, background)
        begin, end = above_share(above, apex, first, last, 0.5)
        core = above_share(above, apex, first, last, 0.25)
        is_peak = peak_evidence(times, values, core, (first, last), background, least) >= least
        stands_out = above[apex] > _LEAST_RISE_AT_AN_END * baseline_at(background, times[apex])
        for edge in (first, last):
            fall = _LEAST_FALL
            if low + edge in (0, len(y) - 1):
                fall = 1.0 if stands_out and end - begin < len(y) / 2 else 0.3
            is_peak &= above[edge] <= fall * above[apex]
        pick = Pick(low + apex, low + first, low + last, max(end - begin, 2), above[apex] * is_peak)
        if 0.6 * width <= pick.width <= 1.5 * width or width == 3 > pick.width:
            break
        centre, width, slack = pick.apex, max(pick.width, 3), 1
    return pick
