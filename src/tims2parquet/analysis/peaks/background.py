"""What a trace would be without its peaks: a straight baseline, and the noise about it."""

from typing import NamedTuple

import numpy as np

from tims2parquet.analysis.peaks.curves import Floats, ranked
from tims2parquet.core.kernels import kernel

# Smoothed points within this many standard deviations of the line are background.
_CLIP = 2.5
_ROUNDS = 8
# A third of the second differences of white noise are smaller than this many standard deviations.
_LOW_CURVATURE = 0.426 * 6**0.5


class Background(NamedTuple):
    #: The baseline at time `origin`, and its slope.
    origin: float
    level: float
    slope: float
    #: The standard deviation of a single point about the baseline.
    noise: float
    #: The correlation of neighbouring points' noise. Instruments that smooth have much of it.
    correlation: float
    #: The size of a single ion's signal where the baseline is so low that ions come one by one.
    pulse: float
    #: How many points the baseline rests on.
    support: int


@kernel
def baseline_at(background: Background, time: float) -> float:
    return max(background.level + background.slope * (time - background.origin), 0.0)


@kernel
def less_baseline(t: Floats, y: Floats, background: Background) -> Floats:
    above = np.empty(len(y))
    for i in range(len(y)):
        above[i] = y[i] - baseline_at(background, t[i])
    return above


@kernel
def _pulse(y: Floats) -> float:
    """The typical value next to a zero, where a trace has zeros."""
    found, count = np.empty(len(y)), 0
    for i in range(len(y)):
        if y[i] > 0 and ((i > 0 and y[i - 1] == 0) or (i + 1 < len(y) and y[i + 1] == 0)):
            found[count] = y[i]
            count += 1
    return ranked(found[:count], 0.5) if count else 0.0


@kernel
def find_background(t: Floats, y: Floats, smooth: Floats, apex: int, width: int) -> Background:
    """Fit a line to the points that belong to no peak, around a peak `width` points wide at `apex`.

    The fit starts low in the trace and takes in what lies near it, again and again. It starts once
    level and once through both sides of the peak, and the fit that explains more points wins.
    """
    count, origin, pulse = len(y), t[apex], _pulse(y)
    curvature, lowest = np.empty(count - 2), ranked(smooth.copy(), 0.0)
    for i in range(count - 2):
        curvature[i] = abs(y[i] - 2 * y[i + 1] + y[i + 2])
    # The lower third, scaled as for white noise, since peaks may fill most of a short trace.
    roughness = ranked(curvature, 0.33) / _LOW_CURVATURE if count > 2 else 0.0
    floor = max(0.5 * pulse, 1e-4 * (smooth[apex] - lowest), 1e-12 * smooth[apex])
    # Smoothing lowers white noise about this much.
    damping = 1 / np.sqrt(1.5 * max(width // 4, 1) + 1.2)
    is_used, best = (
        np.zeros(count, np.bool_),
        Background(origin, lowest, 0.0, max(roughness, floor), 0.0, pulse, 0),
    )
    best_cost = np.inf
    for start in range(2):
        level, slope = ranked(smooth.copy(), 0.25), 0.0
        if start:
            left, right = apex - width, apex + width + 1
            if left < 3 or right > count - 3:
                break
            low_left, low_right = (
                ranked(smooth[:left].copy(), 0.3),
                ranked(smooth[right:].copy(), 0.3),
            )
            t_left, t_right = (t[0] + t[left - 1]) / 2, (t[right] + t[-1]) / 2
            slope = (low_right - low_left) / (t_right - t_left)
            level = low_left + slope * (origin - t_left)
        spread, used = max(roughness, floor) * damping, 0
        for attempt in range(_ROUNDS):
            n = st = sy = stt = sty = 0.0
            has_changed, has_left, has_right = attempt == 0, False, False
            for i in range(count):
                excess = smooth[i] - level - slope * (t[i] - origin)
                fits = (
                    -2 * _CLIP * spread <= excess <= _CLIP * spread and abs(i - apex) > width * 0.75
                )
                has_changed |= fits != is_used[i]
                is_used[i] = fits
                if fits:
                    x = t[i] - origin
                    n, st, sy, stt, sty = n + 1, st + x, sy + y[i], stt + x * x, sty + x * y[i]
                    has_left, has_right = has_left or i < apex, has_right or i > apex
            used = int(n)
            if not has_changed or used < 2:
                break
            # With points on one side only, a slope would be a guess about the other.
            is_held = used > 3 and ((has_left and has_right) or used > 4 * width)
            slope = (
                (n * sty - st * sy) / (n * stt - st * st) if is_held and n * stt > st * st else 0.0
            )
            level = (sy - slope * st) / n
            squares = 0.0
            for i in range(count):
                squares += is_used[i] * (smooth[i] - level - slope * (t[i] - origin)) ** 2
            # Clipping has cut the tails off, which the factor makes up for.
            spread = max(
                1.1 * np.sqrt(squares / n), max(min(roughness, best.noise), floor) * damping
            )
        if used < 2:
            continue
        squares = products = cost = 0.0
        previous, scale = 0.0, _CLIP * max(roughness, floor) * damping
        for i in range(count):
            line = level + slope * (t[i] - origin)
            residual = (y[i] - line) * is_used[i]
            squares, products, previous = (
                squares + residual**2,
                products + residual * previous,
                residual,
            )
            # A point far below a baseline speaks against it more than one above, which may be a
            # peak.
            cost += min(abs(smooth[i] - line) / scale, 3.0 if smooth[i] < line else 2.0)
        if cost < best_cost:
            noise = np.sqrt(squares / max(used - 2, 1))
            correlation = max(products / squares, 0.0) if squares > 0 else 0.0
            best, best_cost = (
                Background(origin, level, slope, max(noise, floor), correlation, pulse, used),
                cost,
            )
    return best
