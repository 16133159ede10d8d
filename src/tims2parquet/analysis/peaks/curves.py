"""Small kernels on curves. numba compiles these loops much faster than numpy's own functions."""

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.kernels import kernel

Floats = NDArray[np.float64]


@kernel
def highest_at(y: Floats) -> int:
    top = 0
    for i in range(len(y)):
        top = i if y[i] > y[top] else top
    return top


@kernel
def trapezoids(t: Floats, y: Floats) -> float:
    area = 0.0
    for i in range(len(t) - 1):
        area += (y[i] + y[i + 1]) / 2 * (t[i + 1] - t[i])
    return area


@kernel
def smoothed(y: Floats, half_width: int) -> Floats:
    """A moving average with triangular weights, as two passes of a box."""
    count, result = len(y), y.copy()
    sums = np.empty(count + 1)
    for before, after in (
        (half_width // 2, (half_width + 1) // 2),
        ((half_width + 1) // 2, half_width // 2),
    ):
        sums[0] = 0.0
        for i in range(count):
            sums[i + 1] = sums[i] + result[i]
        for i in range(count):
            begin, end = max(i - before, 0), min(i + after + 1, count)
            result[i] = (sums[end] - sums[begin]) / (end - begin)
    return result


@kernel
def ranked(values: Floats, share: float) -> float:
    """The value that this share of `values` lies below. It reorders them (Hoare's selection)."""
    rank, low, high = int(share * (len(values) - 1)), 0, len(values) - 1
    while low < high:
        pivot, i, j = values[rank], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        low, high = (i if j < rank else low), (j if rank < i else high)
    return values[rank]


@kernel
def count_before(t: Floats, time: float) -> int:
    """As `np.searchsorted`, which takes far longer to compile."""
    low, high = 0, len(t)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if t[middle] < time else (low, middle)
    return low


@kernel
def count_until(t: Floats, time: float) -> int:
    return count_before(t, np.nextafter(time, np.inf))


@kernel
def resampled(wanted: Floats, t: Floats, y: Floats) -> Floats:
    """Linear interpolation at ascending times, level beyond both ends."""
    result, j = np.empty(len(wanted)), 0
    for i in range(len(wanted)):
        while j + 2 < len(t) and t[j + 1] < wanted[i]:
            j += 1
        share = (
            min(max((wanted[i] - t[j]) / (t[j + 1] - t[j]), 0.0), 1.0) if t[j + 1] > t[j] else 0.0
        )
        result[i] = y[j] + share * (y[j + 1] - y[j])
    return result
