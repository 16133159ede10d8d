"""Whether something that looks like a peak could be noise."""

import numpy as np

from tims2parquet.analysis.peaks.background import Background, baseline_at
from tims2parquet.analysis.peaks.curves import Floats
from tims2parquet.core.kernels import kernel

# With this many times the evidence that it needs, a peak is no noise whatever lies around it.
_BEYOND_DOUBT = 8.0
# So is one with this many points that lie this many standard deviations above the baseline. In a
# crowded trace the baseline wanders with small peaks, and the z-score would pass over clear ones.
_CLEAR_POINTS, _CLEAR_DEVIATIONS = 3, 5.3
# Other peaks count as noise only up to this many standard deviations.
_MOST_DEVIATIONS = 5.0


@kernel
def peak_evidence(
    t: Floats,
    y: Floats,
    core: tuple[int, int],
    bounds: tuple[int, int],
    background: Background,
    least: float,
) -> float:
    """The squared z-score of a peak's `core`, the points in a half-open range.

    The baseline rests on a trace's quiet points, which understate noise that has a long tail. So a
    weak peak is also compared with all points outside its `bounds`.
    """
    clear = _CLEAR_DEVIATIONS * max(background.noise, 0.8 * background.pulse)
    clear *= 1 + (10 / max(background.support, 1)) ** 2
    standing_out = 0
    for i in range(core[0], core[1]):
        standing_out += y[i] - baseline_at(background, t[i]) > clear
    if standing_out >= _CLEAR_POINTS:
        return np.inf
    score = evidence(t, y, core, background)
    if not least <= score < _BEYOND_DOUBT * least:
        return score
    count = total = squares = 0.0
    ceiling = _MOST_DEVIATIONS * background.noise
    for i in range(len(y)):
        if not bounds[0] < i < bounds[1]:
            excess = min(y[i] - baseline_at(background, t[i]), ceiling)
            count, total, squares = count + 1, total + excess, squares + excess**2
    mean = total / count
    variance = max(squares / count - mean**2, background.noise**2)
    broad = Background(
        background.origin,
        background.level + max(mean, 0.0),
        background.slope,
        np.sqrt(variance),
        background.correlation,
        background.pulse,
        int(count),
    )
    return min(score, evidence(t, y, core, broad))


@kernel
def evidence(t: Floats, y: Floats, core: tuple[int, int], background: Background) -> float:
    """How far the sum of some points stands above a background: a squared z-score.

    Noise is taken as counts of ions, whose upper tail is longer than a Gaussian's on a low
    baseline. The highest point counts little more than the next, so that a spike is no peak.
    """
    count, total, expected, highest, second = core[1] - core[0], 0.0, 0.0, 0.0, 0.0
    for i in range(core[0], core[1]):
        line = baseline_at(background, t[i])
        total, expected = total + y[i], expected + line
        highest, second = max(highest, y[i] - line), max(second, min(highest, y[i] - line))
    excess = total - expected - max(highest - 1.5 * second, 0.0)
    if count < 2 or excess <= 0:
        return 0.0
    support = max(background.support, 1)
    # A background without any ion is taken to have had one.
    expected = max(expected, count * max(background.pulse, 0.1 * background.noise) / len(y))
    # Few points understate their own correlation.
    correlation = min(background.correlation * (1 + 8 / support), 0.95)
    inflation = min((1 + correlation) / (1 - correlation), count)
    variance = count * background.noise**2 * inflation * (1 + count / support)
    gain = min(variance / expected, max(4 * background.noise, 2 * background.pulse) * inflation)
    squared = 2 * ((expected + excess) * np.log1p(excess / expected) - excess) / gain
    # Noise that was estimated from few points may really be larger, as in Student's t.
    freedom = support / inflation + 6
    return freedom * np.log1p(min(squared, 100) / freedom) * max(squared / 100, 1.0)
