"""Where a peak begins and ends."""

import numpy as np

from tims2parquet.analysis.peaks.background import Background
from tims2parquet.analysis.peaks.curves import Floats, highest_at, ranked
from tims2parquet.core.kernels import kernel

# A tail is followed down to this share of the height, and over at most this many half widths.
_TAIL_END, _LONGEST_TAIL = 0.003, 12
# The median absolute second difference of white noise, in its standard deviations.
_MEDIAN_CURVATURE = 0.6745 * 6**0.5


@kernel
def find_bounds(
    above: Floats, sharp: Floats, apex: int, width: int, gain: float, background: Background
) -> tuple[int, int, int]:
    """The first point, the apex and the last point of the peak around `apex`.

    `above` is the trace less its baseline, smoothed to suit a peak of `width` points. `sharp` is
    smoothed little or not at all, and shows a deep valley between narrow peaks that `above` would
    join.
    """
    first = last = apex
    averaged = 1.5 * max(width // 4, 1) + 1.2
    for _ in range(3):
        first = _walk(above, apex, -1, width, 2.5 / np.sqrt(averaged), 0.05, gain, background)[0]
        last = _walk(above, apex, 1, width, 2.5 / np.sqrt(averaged), 0.05, gain, background)[0]
        top = first + highest_at(above[first : last + 1])
        if top == apex:
            break
        apex = top
    near = max(apex - width // 4, first)
    top = near + highest_at(sharp[near : min(apex + width // 4, last) + 1])
    left, is_left_valley = _walk(sharp, top, -1, width, 3.0, 0.3, gain, background)
    right, is_right_valley = _walk(sharp, top, 1, width, 3.0, 0.3, gain, background)
    first = max(first, left) if is_left_valley else first
    last = min(last, right) if is_right_valley else last
    apex = first + highest_at(above[first : last + 1])
    return first, apex, last


@kernel
def _walk(
    above: Floats,
    apex: int,
    direction: int,
    width: int,
    deviations: float,
    share: float,
    gain: float,
    background: Background,
) -> tuple[int, bool]:
    """Go down from the apex to the baseline, or to a valley, and tell if it was a valley.

    Beyond a valley the trace rises by so many standard `deviations` and a `share` of its level.
    """
    height, lowest, position = above[apex], apex, apex
    for _ in range(_LONGEST_TAIL * width // 2 + 2):
        position += direction
        if not 0 <= position < len(above):
            break
        if above[position] < above[lowest]:
            lowest = position
            if above[lowest] <= _TAIL_END * height:
                # The sharp curve can reach the baseline between two peaks that smoothing joined.
                return lowest, share > 0.1 and _rises_again(above, lowest, direction, width, height)
        else:
            level = max(above[lowest], 0.0)
            wobble = np.sqrt(2 * (background.noise**2 + gain * (level + above[position]) / 2))
            if above[position] - level > deviations * wobble + share * level + 0.005 * height:
                return lowest, True
    return lowest, False


@kernel
def _rises_again(above: Floats, start: int, direction: int, width: int, height: float) -> bool:
    for step in range(1, width + 1):
        position = start + direction * step
        if 0 <= position < len(above) and above[position] > 0.3 * height:
            return True
    return False


@kernel
def variance_per_count(y: Floats, apex: int, width: int, background: Background) -> float:
    """What each unit of signal adds to a point's variance, as counting ions has it.

    The baseline's noise tells it, and so does the roughness of a peak that has points enough.
    """
    gain = max(background.pulse, background.noise**2 / max(background.level, background.noise))
    begin, end = max(apex - width, 1), min(apex + width + 1, len(y) - 1)
    if end - begin < 12:
        return gain
    scatter = np.empty(end - begin)
    for i in range(begin, end):
        level = max((y[i - 1] + y[i] + y[i + 1]) / 3, background.noise)
        scatter[i - begin] = abs(y[i - 1] - 2 * y[i] + y[i + 1]) / np.sqrt(level)
    measured = (ranked(scatter, 0.5) / _MEDIAN_CURVATURE) ** 2
    # In a crowded trace the baseline's noise includes small peaks, and so overstates it.
    return max(measured, min(gain, 2 * measured), background.pulse)


@kernel
def above_share(above: Floats, apex: int, first: int, last: int, share: float) -> tuple[int, int]:
    """From the first to beyond the last point of a peak that is above a share of its height."""
    while first < apex and above[first] < share * above[apex]:
        first += 1
    while last > apex and above[last] < share * above[apex]:
        last -= 1
    return first, last + 1
