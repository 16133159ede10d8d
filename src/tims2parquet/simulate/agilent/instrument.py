"""The simulated Q-TOF's time axis and mass calibration."""

from dataclasses import dataclass, replace

import numpy as np

from tims2parquet.simulate.bruker.sample import Floats

MZ_RANGE = (100.0, 1700.0)
CORRECTION_POWERS = (0, 1, 2, 4)

_COEFFICIENT_SLOTS = 6
_INVERSION_STEPS = 3


@dataclass(frozen=True)
class Calibration:
    """Times are in nanoseconds. The correction is held constant outside its bounds."""

    a: float = 3.5e-4
    t0: float = 1010.0
    lower: float = 32_000.0
    upper: float = 112_000.0
    coefficients: tuple[float, ...] = (4e-3, -2e-7, 2.5e-12, -8e-23)

    def drifted(self, ppm: float) -> "Calibration":
        return replace(self, a=self.a * (1 + 0.5e-6 * ppm))

    def stored_values(self) -> list[float]:
        unused = [0.0] * (_COEFFICIENT_SLOTS - len(self.coefficients))
        return [self.a, self.t0, self.lower, self.upper, *self.coefficients, *unused]

    def mz(self, times: Floats) -> Floats:
        return (self.a * (times - self.t0)) ** 2 - self._correction(times)

    def times(self, mz: Floats) -> Floats:
        times = self.t0 + np.sqrt(mz) / self.a
        for _ in range(_INVERSION_STEPS):
            times = self.t0 + np.sqrt(mz + self._correction(times)) / self.a
        return times

    def _correction(self, times: Floats) -> Floats:
        held = np.clip(times, self.lower, self.upper)
        terms = zip(self.coefficients, CORRECTION_POWERS, strict=True)
        return np.sum([coefficient * held**power for coefficient, power in terms], axis=0)


DEFAULT_CALIBRATION = Calibration()


def time_axis(points: int) -> tuple[float, float]:
    """The start and step of an axis that spans `MZ_RANGE`."""
    first, last = DEFAULT_CALIBRATION.times(np.array(MZ_RANGE)).round().tolist()
    return first, (last - first) / (points - 1)
