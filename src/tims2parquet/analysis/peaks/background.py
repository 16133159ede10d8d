"""What a trace would be without its peaks: a straight baseline, and the noise about it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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

    The fit starts from three guesses, and the one that then explains most points wins.
    """
    count, pulse, lowest = len(y), _pulse(y), ranked(smooth.copy(), 0.0)
    curvature = np.empty(count - 2)
    for i in range(count - 2):
        curvature[i] = abs(y[i] - 2 * y[i + 1] + y[i + 2])
    floor = max(0.5 * pulse, 1e-4 * (smooth[apex] - lowest), 1e-12 * smooth[apex], 1e-300)
    # The lower third, since peaks may fill most of a short trace.
    roughness = max(ranked(curvature, 0.33) / _LOW_CURVATURE, floor)
    # Smoothing lowers white noise about this much.
    least_spread = roughness / np.sqrt(1.5 * max(width // 4, 1) + 1.2)
    best, best_cost = Background(t[apex], lowest, 0.0, roughness, 0.0, pulse, 0), np.inf
    is_used = np.zeros(count, np.bool_)
    for guess in range(3 if apex - width >= 3 and apex + width < count - 3 else 1):
        level, slope = _first_guess(t, smooth, apex, width, guess)
        level, slope, used = _refit(t, y, smooth, apex, width, level, slope, least_spread, is_used)
        squares = products = cost = previous = 0.0
        for i in range(count):
            line = level + slope * (t[i] - t[apex])
            residual = (y[i] - line) * is_used[i]
            squares, products, previous = (
                squares + residual**2,
                products + residual * previous,
                residual,
            )
            # A point far below a baseline speaks against it more than one above, which may be a
            # peak.
            cost += min(
                abs(smooth[i] - line) / (_CLIP * least_spread), 3.0 if smooth[i] < line else 2.0
            )
        # A line from below also fits the troughs of smooth noise, so it must win clearly.
        cost *= 1.5 if guess == 2 else 1.0
        if used >= 2 and cost < best_cost:
            noise = max(np.sqrt(squares / max(used - 2, 1)), floor)
            correlation = max(products / max(squares, used * floor**2, 1e-300), 0.0)
            best, best_cost = (
                Background(t[apex], level, slope, noise, correlation, pulse, used),
                cost,
            )
    return best


@kernel
def _first_guess(
    t: Floats, smooth: Floats, apex: int, width: int, guess: int
) -> tuple[float, float]:
    """A line's level at the apex, and its slope: level and low; through the low values on both
    sides of the peak; or touching the trace from below on both sides."""
    if guess == 0:
        return ranked(smooth.copy(), 0.25), 0.0
    left, right = apex - width, apex + width + 1
    t_left, t_right = (t[0] + t[left - 1]) / 2, (t[right] + t[-1]) / 2
    y_left, y_right = ranked(smooth[:left].copy(), 0.3), ranked(smooth[right:].copy(), 0.3)
    for _ in range(4 if guess == 2 else 0):
        slope = (y_right - y_left) / (t_right - t_left)
        y_left = y_right = np.inf
        for i in range(left):
            if smooth[i] - slope * (t[i] - t_left) < y_left:
                t_left, y_left = t[i], smooth[i]
        for i in range(right, len(t)):
            if smooth[i] - slope * (t[i] - t_right) < y_right:
                t_right, y_right = t[i], smooth[i]
    slope = (y_right - y_left) / (t_right - t_left) if t_right > t_left else 0.0
    return y_left + slope * (t[apex] - t_left), slope


@kernel
def _refit(
    t: Floats,
    y: Floats,
    smooth: Floats,
    apex: int,
    width: int,
    level: float,
    slope: float,
    least_spread: float,
    is_used: NDArray[np.bool_],
) -> tuple[float, float, int]:
    """Take the points near a line and fit it to them, until they stay the same. Gives the line and
    their number, and marks them in `is_used`."""
    spread, n = least_spread, 0
    for attempt in range(_ROUNDS):
        n, st, sy, stt, sty = 0, 0.0, 0.0, 0.0, 0.0
        has_changed, has_left, has_right = attempt == 0, False, False
        for i in range(len(y)):
            x = t[i] - t[apex]
            excess = smooth[i] - level - slope * x
            fits = -2 * _CLIP * spread <= excess <= _CLIP * spread and abs(i - apex) > width * 0.75
            has_changed, is_used[i] = has_changed or fits != is_used[i], fits
            if fits:
                n, st, sy, stt, sty = n + 1, st + x, sy + y[i], stt + x * x, sty + x * y[i]
                has_left, has_right = has_left or i < apex, has_right or i > apex
        if not has_changed or n < 2:
            break
        # With a few points on one side only, a slope would be a guess about the other.
        is_held = n > 3 and ((has_left and has_right) or n > 4 * width) and n * stt > st * st
        slope = (n * sty - st * sy) / (n * stt - st * st) if is_held else 0.0
        level, squares = (sy - slope * st) / n, 0.0
        for i in range(len(y)):
            squares += is_used[i] * (smooth[i] - level - slope * (t[i] - t[apex])) ** 2
        # Clipping has cut the tails off, which the factor makes up for.
        spread = max(1.1 * np.sqrt(squares / n), least_spread)
    return level, slope, n
