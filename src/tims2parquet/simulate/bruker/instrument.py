"""A made-up instrument: where an ion of known m/z and 1/K0 lands, and how its sensors drift."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from tims2parquet.simulate.bruker.sample import Floats
from tims2parquet.simulate.bruker.settings import BrukerSettings

MZ_RANGE = (100.0, 1700.0)
MOBILITY_RANGE = (0.6, 1.6)
REFERENCE_T1 = 25.4
REFERENCE_T2 = 27.1
REFERENCE_PRESSURE = 2.5
PRESSURE_COMPENSATION = 50.0

PPM_PER_DEGREE = (22.0, -1.5)
TIME_OFFSET = 311.5
# Model 2 corrects m/z by this polynomial, inside this range.
CORRECTION = (2.1e-3, -1.2e-5, 2.4e-8, -2.0e-11, 6.0e-15, 4.0e-19, -3.0e-22)
CORRECTION_RANGE = (118.0, 1522.0)

SCAN_OFFSET = 1
RAMP_DELAY_SCANS = 31.5
VOLTAGE_BOUNDS = (12.0, 2400.0)
MOBILITY_CURVE = (0.018, 128.5)


@dataclass(frozen=True)
class Calibration:
    """One row each of `MzCalibration` and `TimsCalibration`. Rows differ a little by `number`."""

    settings: BrukerSettings
    number: int
    polarity: str

    @cached_property
    def _flight_terms(self) -> tuple[float, float, float, float]:
        """C1 to C4 of the flight time. Model 2 has no cubic term and no mass offset."""
        c1 = 154_200.0 + 35.0 * self.number
        return (c1, 1.6e-3, -2e-6, -0.04) if self.settings.mz_model == 1 else (c1, 3e-4, 0.0, 0.0)

    @cached_property
    def _digitizer(self) -> tuple[float, float]:
        """The timebase and the delay, in ns, that spread the m/z range over the TOF bins."""
        first, last = TIME_OFFSET + np.sqrt(1e12 / self._flight_terms[0] * np.array(MZ_RANGE))
        return float(f"{(last - first) / self.settings.tof_bins:.5g}"), round(float(first), 1)

    def tof_index(self, mz: Floats, t1: float = REFERENCE_T1, t2: float = REFERENCE_T2) -> Floats:
        """The fractional TOF index at which ions arrive, at these temperatures."""
        if self.settings.mz_model == 2:
            # The correction is defined on its own result, but is so flat that two steps settle it.
            mz = mz + _correction(mz + _correction(mz))
        c1, c2, c3, c4 = self._flight_terms
        drift = PPM_PER_DEGREE[0] * (REFERENCE_T1 - t1) + PPM_PER_DEGREE[1] * (REFERENCE_T2 - t2)
        factor = 1 + 1e-6 * drift
        root = np.sqrt(mz + c4)
        beta = np.sqrt(1e12 / (c1 * factor))
        time = TIME_OFFSET + root * (beta + root * (c2 + c3 * root) / factor)
        timebase, delay = self._digitizer
        return (time - delay) / timebase

    @cached_property
    def _ramp(self) -> tuple[float, float]:
        """The voltage at the start of the ramp, and its change with each scan."""
        low, high = (_voltage(mobility) for mobility in MOBILITY_RANGE)
        slope = (low - high) / (self.settings.scans - 1)
        return high + slope * (SCAN_OFFSET + RAMP_DELAY_SCANS) + 0.2 * self.number, slope

    def scan(self, mobility: Any, pressure: float = REFERENCE_PRESSURE) -> Any:
        """The fractional scan in which ions of this compensated 1/K0 leave the tunnel."""
        factor = 1 + PRESSURE_COMPENSATION / 100 * (REFERENCE_PRESSURE - pressure)
        start, slope = self._ramp
        return (_voltage(mobility / factor) - start) / slope + SCAN_OFFSET + RAMP_DELAY_SCANS

    def mz_row(self) -> dict[str, float]:
        c1, c2, c3, c4 = self._flight_terms
        terms = [TIME_OFFSET, c1, c2, c3, c4]
        if self.settings.mz_model == 2:
            terms[3:] = [TIME_OFFSET, c2, *CORRECTION_RANGE, len(CORRECTION), *CORRECTION]
        timebase, delay = self._digitizer
        return {
            "Id": self.number,
            "ModelType": self.settings.mz_model,
            "DigitizerTimebase": timebase,
            "DigitizerDelay": delay,
            "T1": REFERENCE_T1,
            "T2": REFERENCE_T2,
            "dC1": PPM_PER_DEGREE[0],
            "dC2": PPM_PER_DEGREE[1],
        } | _numbered(terms)

    def mobility_row(self) -> dict[str, float]:
        sign = -1 if self.polarity == "-" and self.settings.negative_voltages else 1
        start, slope = self._ramp
        steps = self.settings.scans - 1
        voltages = (sign * start, sign * (start + slope * steps))
        ramp = [SCAN_OFFSET, steps, *voltages, RAMP_DELAY_SCANS, 1]
        terms = [*ramp, *MOBILITY_CURVE, *VOLTAGE_BOUNDS]
        return {"Id": self.number, "ModelType": 2} | _numbered(terms)


def read_sensors(settings: BrukerSettings, times: Floats) -> tuple[Floats, Floats, Floats]:
    """T1, T2 and the pressure at each time. Sensors are read once a second, not once a frame."""
    random = settings.random("sensors")
    second = times.astype(np.int64)

    def wander(offset: float, step: float) -> Floats:
        return (offset + np.cumsum(random.normal(0, step, second.max() + 1)))[second]

    t1 = REFERENCE_T1 + settings.temperature_drift * wander(0.04, 1.3e-4)
    t2 = REFERENCE_T2 + settings.temperature_drift * wander(-0.5, 9e-4)
    pressure_drift = settings.pressure_drift if settings.has_pressure else 0.0
    return t1, t2, REFERENCE_PRESSURE + pressure_drift * wander(0.015, 5e-5)


def _numbered(terms: list[float]) -> dict[str, float]:
    return {f"C{index}": term for index, term in enumerate(terms)}


def _voltage(mobility: Any) -> Any:
    c6, c7 = MOBILITY_CURVE
    return c7 * mobility / (1 - c6 * mobility)


def _correction(mz: Floats) -> Floats:
    inside = np.clip(mz, *CORRECTION_RANGE)
    fading: Floats = np.exp(-((mz - inside) ** 2))
    return np.asarray(polynomial.polyval(inside, CORRECTION), np.float64) * fading
