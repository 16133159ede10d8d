"""Noticing a frame whose intensities grossly contradict the run's index.

Frames carry no checksum, so a flipped bit can still decompress, into enormous numbers.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core.arrays import numbers
from tims2parquet.errors import CorruptDataError

# A bad frame exceeds both figures of the index, since either alone may be only approximate.
_TIMES_THE_SUM, _TIMES_THE_MAXIMUM = 100, 10


class IntensityLimits:
    """`leeway` is the factor by which a frame's index may be on another scale than its points."""

    def __init__(self, frames: pa.Table, leeway: NDArray[np.float64] | float) -> None:
        self._stated = numbers(frames["tic"], np.float64)
        # Less than one count for each peak is a placeholder, and no sum.
        is_sum = self._stated >= numbers(frames["peak_count"], np.int64).clip(2)
        with np.errstate(all="ignore"):
            self._sums = np.where(is_sum, _TIMES_THE_SUM * leeway * self._stated, np.inf)
            maxima = numbers(frames["base_peak_intensity"], np.float64)
            self._maxima = _TIMES_THE_MAXIMUM * leeway * maxima

    def require(self, rows: list[int], counts: list[int], intensity: NDArray[np.float64]) -> None:
        """Raise if these cannot be the intensities of some frames, with `counts` points each."""
        # Looking at the maximum first is faster, and cannot overflow.
        if not len(intensity) or intensity.max() <= min(map(self._maxima.item, rows)):
            return
        for row, own in zip(
            rows, np.split(intensity, np.cumsum(counts[:-1], dtype=int)), strict=True
        ):
            with np.errstate(all="ignore"):
                total = own.sum()
            if total > self._sums[row] and not own.max() <= self._maxima[row]:
                raise CorruptDataError(
                    f"its intensities add up to {total:.3g}, and the index says "
                    f"{self._stated[row]:.3g}"
                )
