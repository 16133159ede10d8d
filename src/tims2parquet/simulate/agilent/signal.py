"""What each scan of a simulated data-dependent acquisition measures."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tims2parquet.simulate.agilent.instrument import DEFAULT_CALIBRATION, Calibration, time_axis
from tims2parquet.simulate.agilent.settings import AgilentSettings
from tims2parquet.simulate.bruker.sample import Floats, make_analytes

ISOLATION_WIDTH = 4.0
SCAN = np.dtype(
    [
        ("id", "i4"),
        ("time", "f8"),
        ("ms_level", "i4"),
        ("cycle", "i4"),
        ("parent", "i4"),
        ("analyte", "i4"),
        ("precursor_mz", "f8"),
        ("charge", "i4"),
        ("energy", "f4"),
        ("drift_ppm", "f8"),
    ]
)

_SCAN_SECONDS = 0.25
_FIRST_SECOND = 2.0
_COUNTS_PER_ION = 40.0
_PEAK_SIGMA_SAMPLES = 1.5
_PEAK_REACH = np.arange(-6, 7)
_CENTROID_THRESHOLD = 100.0
# A background ion leaves a pulse of a few samples.
_PULSE = np.array([0.5, 1.0, 0.4])
_NOISE_SHIFTS = 2**20


class AgilentScan(NamedTuple):
    """The profile with its zeros, and the centroids in ascending order."""

    profile: NDArray[np.int32]
    centroid_times: Floats
    centroid_heights: NDArray[np.float32]
    calibration: Calibration


class Acquisition:
    def __init__(self, settings: AgilentSettings) -> None:
        self._settings = settings
        duration = _FIRST_SECOND + settings.scans * _SCAN_SECONDS
        self.analytes = make_analytes(settings.sample_seed, duration, settings.fold_change, False)
        self.axis = time_axis(settings.points)
        random = np.random.default_rng(settings.seed)
        self.scans = self._schedule(random)
        # Each scan takes its noise from somewhere in one long trace: drawing it anew is slow.
        self._noise = _noise(random, settings.points + _NOISE_SHIFTS, settings.occupancy)
        self._noise_starts = random.integers(_NOISE_SHIFTS, size=settings.scans)

    def _schedule(self, random: np.random.Generator) -> NDArray[np.void]:
        settings, analytes = self._settings, self.analytes
        scans, rows = np.zeros(settings.scans, SCAN), np.arange(settings.scans)
        cycle_length = settings.msms_per_cycle + 1
        scans["time"] = _FIRST_SECOND + rows * _SCAN_SECONDS
        # Like real ones, the ids count milliseconds rather than scans.
        scans["id"] = np.round(scans["time"] * 1000)
        scans["cycle"], scans["ms_level"], scans["analyte"] = rows // cycle_length + 1, 1, -1
        if settings.per_scan_calibration:
            scans["drift_ppm"] = (
                5 + 3 * np.sin(scans["time"] / 40) + random.normal(0, 0.2, len(rows))
            )
        for survey in rows[::cycle_length].tolist():
            time, following = scans["time"][survey], scans[survey + 1 : survey + cycle_length]
            eluting = analytes.eluting(time, time)
            ranked = eluting.start + np.argsort(-analytes[eluting].ions_at_time(time))
            chosen = ranked[: len(following)]
            own = following[: len(chosen)]
            own["ms_level"], own["parent"], own["analyte"] = 2, scans["id"][survey], chosen
            own["precursor_mz"], own["charge"] = analytes.mz[chosen], analytes.charge[chosen]
            own["energy"] = np.round(0.036 * analytes.mz[chosen] - 4.8, 1)
        return scans

    def draw(self, row: int) -> AgilentScan:
        scan, points = self.scans[row], self._settings.points
        calibration = DEFAULT_CALIBRATION.drifted(float(scan["drift_ppm"]))
        mz, heights = self._peaks(float(scan["time"]), int(scan["analyte"]))
        times = calibration.times(mz)
        start, step = self.axis
        centres = (times - start) / step
        samples = np.round(centres).astype(np.int64)[:, None] + _PEAK_REACH
        shapes = np.exp(-0.5 * ((samples - centres[:, None]) / _PEAK_SIGMA_SAMPLES) ** 2)
        inside = (samples >= 0) & (samples < points)
        profile = self._noise[self._noise_starts[row] :][:points].copy()
        np.add.at(profile, samples[inside], (heights[:, None] * shapes)[inside].astype(np.int32))
        picked = np.flatnonzero((heights >= _CENTROID_THRESHOLD) & inside.all(axis=1))
        picked = picked[np.argsort(times[picked])]
        return AgilentScan(profile, times[picked], heights[picked].astype(np.float32), calibration)

    def _peaks(self, time: float, precursor: int) -> tuple[Floats, Floats]:
        if precursor < 0:
            present = self.analytes[self.analytes.eluting(time, time)]
            mz, shares = present.isotopes()
        else:
            present = self.analytes[precursor : precursor + 1]
            mz, shares = present.fragment_mz, present.fragment_share
        heights = _COUNTS_PER_ION * present.ions_at_time(time)[:, None] * shares
        return mz[heights >= 1], heights[heights >= 1]


def _noise(random: np.random.Generator, length: int, occupancy: float) -> NDArray[np.int32]:
    pulse_rate = 1 - (1 - occupancy) ** (1 / len(_PULSE))
    starts = np.flatnonzero(random.random(length, np.float32) < pulse_rate)
    heights = np.zeros(length)
    heights[starts] = 3 + random.exponential(30, len(starts))
    return np.convolve(heights, _PULSE, "same").astype(np.int32)
