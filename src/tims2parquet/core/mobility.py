"""A scan's mobility, and the collision cross-section that follows from it.

SQL and polars cannot call this code. They take the column names and constants from here.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core.arrays import numbers, positions_in

#: A frame names its curve of `mobilities` in the first column, and scales it by the second.
CURVE_COLUMN, FACTOR_COLUMN = "mobility_calibration", "mobility_factor"

#: Of the Mason-Schamp equation, for nitrogen, with 1/K0 in V s/cm2 and the result in square Å.
CCS_CONSTANT, GAS_MASS, GAS_KELVIN = 18509.8632163405, 28.0134, 305.0


def look_up(
    starts: NDArray[np.int64],
    factors: NDArray[np.float64],
    curves: NDArray[np.float64],
    row: Any,
    scan: Any,
) -> Any:
    """The mobility of a scan in a row of `frames`. Both are numbers, or both are arrays."""
    return curves[np.uint64(starts[row] + scan)] * factors[row]


class Mobilities:
    """The mobility of every scan, for each row of a `frames` table."""

    def __init__(self, frames: pa.Table, mobilities: pa.Table) -> None:
        self.has_scan: NDArray[np.bool_] = numbers(frames[CURVE_COLUMN].is_valid(), np.bool_)
        ids, starts = np.unique(numbers(mobilities[CURVE_COLUMN], np.int64), return_index=True)
        curve_of_frame = positions_in(ids, numbers(frames[CURVE_COLUMN], np.int64))
        #: The first three arguments of `look_up`.
        self.arrays = (
            np.append(starts, 0).astype(np.int64)[curve_of_frame],
            numbers(frames[FACTOR_COLUMN], np.float64, null=1),
            numbers(mobilities["mobility"], np.float64),
        )

    def at(self, rows: NDArray[np.int64], scans: NDArray[Any]) -> NDArray[np.float64]:
        """The mobility of each scan in its row of `frames`; NaN where that frame has no scans."""
        known = self.has_scan[rows]
        if known.all():
            return look_up(*self.arrays, rows, scans)
        values = np.full(len(rows), np.nan)
        values[known] = look_up(*self.arrays, rows[known], scans[known])
        return values


def ccs(
    mobility: NDArray[np.float64], mz: NDArray[np.float64], charge: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The collision cross-section in nitrogen, in square angstroms, from 1/K0."""
    with np.errstate(all="ignore"):
        mass = mz * np.abs(charge)
        reduced_mass = mass * GAS_MASS / (mass + GAS_MASS)
        return CCS_CONSTANT * np.abs(charge) * mobility / np.sqrt(GAS_KELVIN * reduced_mass)
