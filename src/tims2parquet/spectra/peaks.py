"""Kernels that cut sorted points into peaks, and measure them. An axis is counted in bins."""

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.arrays import pooled
from tims2parquet.core.kernels import kernel

# Smoothing takes its weights from a table, with a row for each eighth of a bin of sigma.
_ROWS_A_BIN = 8
_LEAST_SIGMA, _MOST_SIGMA = 0.5, 32.0
_SIGMAS_REACHED = 3
_MOST_REACH = int(_MOST_SIGMA * _SIGMAS_REACHED)
# Rows are applied in whole vectors of this many weights.
_LANES = 8
# A profile's width is measured on the tallest peak in each of so many stretches of it.
_STRETCHES = 8
# A rise by this share of a peak's height is the next peak.
_RISE = 0.05


def _gaussians() -> NDArray[np.float32]:
    """Each row starts at its left end, and is lowered so as to end without a step."""
    sigma = np.arange(_MOST_SIGMA * _ROWS_A_BIN + 1).clip(1)[:, None] / _ROWS_A_BIN
    distance = np.arange(2 * _MOST_REACH + _LANES + 1) - np.floor(_SIGMAS_REACHED * sigma)
    weights = np.exp(-((distance / sigma) ** 2) / 2) - np.exp(-(_SIGMAS_REACHED**2) / 2)
    return (weights.clip(0) / sigma).astype(np.float32)


_GAUSSIANS = _gaussians()


def find_peaks(
    offsets: NDArray[np.int64],
    position: NDArray[np.int32],
    intensity: NDArray[np.float64],
    rules: NDArray[np.float64],
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Where each peak starts among the points, and where each spectrum starts among the peaks.

    Points are smoothed by a Gaussian and cut apart in its valleys. `rules` has a row for each
    spectrum: the Gaussian's sigma at position 0, its growth with each bin, the widest gap within a
    peak in sigmas, and how high a valley may be beside the lower of its two peaks.
    """
    starts, peak_offsets = pooled(len(position) + 1, np.int64), np.zeros(len(offsets), np.int64)
    _find_peaks(offsets, position, intensity, rules, _GAUSSIANS, starts, peak_offsets)
    return starts[: peak_offsets[-1] + 1], peak_offsets


@kernel
def _find_peaks(
    offsets: NDArray[np.int64],
    position: NDArray[np.int32],
    intensity: NDArray[np.float64],
    rules: NDArray[np.float64],
    gaussians: NDArray[np.float32],
    starts: NDArray[np.int64],
    peak_offsets: NDArray[np.int64],
) -> None:
    one, count = np.uint64(1), np.uint64(0)
    smooth = np.empty(4096, np.float32)
    clusters = np.empty(np.diff(offsets).max() + 1 if len(rules) else 0, np.uint64)
    for k in range(len(rules)):
        base, growth, gap, valley = rules[k, 0], rules[k, 1], rules[k, 2], rules[k, 3]
        found, previous = np.uint64(0), -np.inf
        for i in range(np.uint64(offsets[k]), np.uint64(offsets[k + 1])):
            # Writing always and advancing sometimes leaves no branch to mispredict.
            clusters[found] = i
            found += np.uint64(position[i] - previous > gap * _sigma(base, growth, position[i]))
            previous = position[i]
        clusters[found] = offsets[k + 1]
        for cluster in range(found):
            begin, end = clusters[cluster], clusters[cluster + 1]
            starts[count] = begin
            count += one
            first, span = position[begin], position[end - one] - position[begin]
            # Within two sigmas, smoothed points cannot have a valley between them.
            if span <= 2 * _sigma(base, growth, first):
                continue
            room = span + gaussians.shape[1] + _MOST_REACH
            if room > len(smooth):
                smooth = np.empty(2 * room, np.float32)
            margin = int(_SIGMAS_REACHED * _sigma(base, growth, first + span)) + 1
            for j in range(np.uint64(span + 2 * margin + _LANES + 1)):
                smooth[j] = 0
            for i in range(begin, end):
                row = int(_sigma(base, growth, position[i]) * _ROWS_A_BIN + 0.5)
                reach = _SIGMAS_REACHED * row // _ROWS_A_BIN
                left, height = np.uint64(position[i] - first + margin - reach), intensity[i]
                for j in range(np.uint64((2 * reach + _LANES) // _LANES * _LANES)):
                    smooth[left + j] += np.float32(height) * gaussians[np.uint64(row), j]
            top = low = smooth[margin]
            lowest_at, point = 0, begin
            for j in range(1, span + 1):
                value = smooth[np.uint64(margin + j)]
                if low < valley * min(top, value):
                    before = point
                    while position[point] - first <= lowest_at:
                        point += one
                    starts[count] = point
                    count += np.uint64(point > before)
                    top = low = value
                elif value > top:
                    top = low = value
                elif value < low:
                    low, lowest_at = value, j
        peak_offsets[k + 1] = count
    starts[count] = offsets[-1]


@kernel
def _sigma(base: float, growth: float, position: int) -> float:
    return min(max(base + growth * position, _LEAST_SIGMA), _MOST_SIGMA)


@kernel
def measure_peaks(
    starts: NDArray[np.int64],
    peak_offsets: NDArray[np.int64],
    position: NDArray[np.int32],
    intensity: NDArray[np.float64],
    is_continuous: NDArray[np.bool_],
    by_height: NDArray[np.bool_],
    centres: NDArray[np.float64],
    sizes: NDArray[np.float64],
) -> None:
    """Each peak's centre of mass, and its area or height.

    Points weigh with their intensity to the power 1.5, as the strong ones are the more exact.
    In a continuous profile only the upper half above its neighbours' valleys gives the centre,
    since tails and baseline would pull it aside.
    """
    one = np.uint64(1)
    for k in range(len(is_continuous)):
        for peak in range(np.uint64(peak_offsets[k]), np.uint64(peak_offsets[k + 1])):
            begin, end = np.uint64(starts[peak]), np.uint64(starts[peak + one])
            area = height = mass = moment = 0.0
            for i in range(begin, end):
                area += intensity[i]
                weight = intensity[i] * np.sqrt(abs(intensity[i]))
                mass += weight
                moment += weight * (position[i] - position[begin])
                height = max(height, intensity[i])
            if is_continuous[k]:
                mass = moment = floor = 0.0
                if peak > peak_offsets[k] and position[begin - one] + 1 == position[begin]:
                    floor = min(intensity[begin - one], intensity[begin])
                if peak + one < peak_offsets[k + 1] and position[end - one] + 1 == position[end]:
                    floor = max(floor, min(intensity[end - one], intensity[end]))
                level = (height + (floor if floor < height else 0.0)) / 2
                for i in range(begin, end):
                    above = max(intensity[i] - level, 0.0)
                    mass += above
                    moment += above * (position[i] - position[begin])
            centres[peak] = position[begin] + (moment / mass if mass > 0 else 0.0)
            sizes[peak] = height if by_height[k] else area


@kernel
def profile_width(
    position: NDArray[np.int32], intensity: NDArray[np.float64], base: float, growth: float
) -> float:
    """The full width at half height of a continuous profile's peaks, as a multiple of
    `base + growth * position`: the median of some tall ones, weighted by height."""
    widths, heights = np.zeros(_STRETCHES), np.zeros(_STRETCHES)
    for k in range(_STRETCHES):
        begin, end = len(position) * k // _STRETCHES, len(position) * (k + 1) // _STRETCHES
        if begin == end:
            continue
        top, count = begin + int(np.argmax(intensity[begin:end])), 1
        height = intensity[top]
        for side in (-1, 1):
            i, lowest, to_lowest = top + side, height, 0
            while 0 <= i < len(position) and position[i] - position[top] == i - top:
                # Isotopes that overlap above half height are still peaks of their own.
                if intensity[i] <= height / 2 or intensity[i] > lowest + _RISE * height:
                    break
                if intensity[i] <= lowest:
                    lowest, to_lowest = intensity[i], abs(i - top)
                i += side
            count += to_lowest
        widths[k], heights[k] = count / (base + growth * position[top]), max(height, 0.0)
    for k in range(_STRETCHES):
        narrower = wider = 0.0
        for other in range(_STRETCHES):
            narrower += heights[other] * (widths[other] < widths[k])
            wider += heights[other] * (widths[other] > widths[k])
        if 2 * max(narrower, wider) <= heights.sum():
            return widths[k]
    return 0.0
