"""1/K0 from a scan number, compensated for the pressure in the tunnel."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.arrays import ranges
from tims2parquet.core.options import PressureCompensation
from tims2parquet.errors import Finding
from tims2parquet.readers.bruker.database import Database, Numbers, rows_by_id
from tims2parquet.readers.bruker.mz_models import RANGE_APPROXIMATION, unusable_reason
from tims2parquet.readers.text import to_number

MOBILITY_COLUMNS = ["Id", "ModelType", *(f"C{k}" for k in range(10))]
_NO_ROW = -1


class MobilityModels:
    """The calibration curves of a run, and which of them each frame follows. Frames without a
    usable curve get the acquisition-range approximation, and `unusable` says why."""

    def __init__(
        self,
        table: Numbers,
        frames: Numbers,
        settings: dict[str, str],
        scan_counts: NDArray[np.int64],
        pressure_factors: NDArray[np.float64],
    ) -> None:
        named = np.nan_to_num(frames["TimsCalibration"], nan=_NO_ROW)
        self._ids, self._curve_of_row = np.unique(named, return_inverse=True)
        self._curves = rows_by_id(table, self._ids)

        self._scan_counts = np.ones(len(self._ids), np.int64)
        np.maximum.at(self._scan_counts, self._curve_of_row, scan_counts)
        self._upper = to_number(settings.get("OneOverK0AcqRangeUpper"))
        span = to_number(settings.get("OneOverK0AcqRangeLower")) - self._upper
        self._slope = span / np.nanmax(frames["NumScans"] - 1, initial=1)
        self.can_approximate = bool(np.isfinite(self._slope))

        types = self._curves["ModelType"]
        at_first_scan = self._calibrated(np.arange(len(types)), np.zeros(len(types)))
        self._exact = (types == 2) & np.isfinite(at_first_scan)
        own = self._curve_of_row
        # An empty frame needs no curve, and has no mobility if it lacks one.
        goes_without = ~self._exact[own] & (frames["NumPeaks"] == 0) & self.can_approximate
        self._factors = np.where(goes_without, np.nan, pressure_factors)
        self.unusable = unusable_reason(
            "TimsCalibration", frames, types[own], self._exact[own] | goes_without, (2,)
        )

    def columns(self) -> dict[str, Any]:
        ids = np.where(np.isnan(self._factors), np.nan, self._ids[self._curve_of_row])
        return {"mobility_calibration": ids, "mobility_factor": self._factors}

    def table(self) -> pa.Table:
        """The `mobilities` table."""
        curve = np.repeat(np.arange(len(self._ids)), self._scan_counts)
        scan = ranges(np.zeros(len(self._ids), np.int64), self._scan_counts)
        columns = {"scan": scan, "mobility": self._uncompensated(curve, scan)}
        return schema.build_table(
            schema.MOBILITIES, columns | {"mobility_calibration": self._ids[curve]}
        )

    def at(self, rows: NDArray[np.int64], scans: NDArray[Any]) -> NDArray[np.float64]:
        """1/K0 at scan numbers, whole or fractional, each in its own row of `frames`."""
        return self._uncompensated(self._curve_of_row[rows], scans) * self._factors[rows]

    def conversion(self) -> str:
        used = ["TimsCalibration model type 2"] * bool(self._exact.any())
        return ", ".join(used + [RANGE_APPROXIMATION] * bool(self.unusable))

    def describe_first(self) -> dict[str, Any] | None:
        if not self._exact[self._curve_of_row[:1]].any():
            return None
        c = {name: float(values[self._curve_of_row[0]]) for name, values in self._curves.items()}
        slope = (c["C3"] - c["C2"]) / c["C1"]
        return {
            "calibration_id": int(c["Id"]),
            "c6": c["C6"],
            "c7": c["C7"],
            "voltage_offset": c["C2"] - slope * (c["C0"] + c["C4"]),
            "voltage_slope_per_scan": slope,
            "pressure_factor": float(self._factors[0]),
        }

    def _uncompensated(self, curve: NDArray[np.int64], scans: NDArray[Any]) -> NDArray[np.float64]:
        approximate = self._upper + self._slope * scans
        return np.where(self._exact[curve], self._calibrated(curve, scans), approximate)

    def _calibrated(self, curve: NDArray[np.int64], scans: NDArray[Any]) -> NDArray[np.float64]:
        c0, c1, c2, c3, c4, c6, c7, c8, c9 = (self._curves[f"C{k}"][curve] for k in "012346789")
        with np.errstate(all="ignore"):
            # Negative mode stores negative voltages.
            voltage = np.abs(c2 + (c3 - c2) / c1 * (scans - c0 - c4))
            # Outside its fitted range the curve goes on along its tangent.
            fitted = np.where(c9 > c8, voltage.clip(c8, c9), voltage)
            divisor = c6 * fitted + c7
            return fitted / divisor + (voltage - fitted) * c7 / divisor**2


def pressure_factors(
    database: Database, pressures: NDArray[np.float64], polarities: NDArray[np.str_], mode: str
) -> tuple[NDArray[np.float64], list[Finding]]:
    """What multiplies each frame's 1/K0, and a finding if some frames go without."""
    if mode == PressureCompensation.NONE:
        return np.ones(len(pressures)), []
    if mode == PressureCompensation.GLOBAL:
        pressures = np.repeat(pressures[:1], len(pressures))
    reference, percent = np.full((2, len(pressures)), np.nan)
    # The vendor's spelling.
    targets = {
        "MobilitiyReferencePressure": reference,
        "MobilitiyPressureCompensationFactor": percent,
    }
    for polarity, key, value in database.rows(
        "CalibrationInfo", ["KeyPolarity", "KeyName", "Value"]
    ):
        if key in targets:
            targets[key][polarities == str(polarity)] = to_number(value)
    with np.errstate(all="ignore"):
        factors = 1 + percent / 100 * (reference - pressures)
    known = (pressures > 0) & (reference > 0) & np.isfinite(factors)
    if known.all():
        return factors, []
    finding = Finding(
        "pressure_not_compensated",
        "warning" if database.has("Frames", "Pressure") else "info",
        f"{np.count_nonzero(~known):,} of {len(known):,} frames have no usable pressure or "
        "reference pressure, so their 1/K0 is not compensated",
    )
    return np.where(known, factors, 1.0), [finding]
