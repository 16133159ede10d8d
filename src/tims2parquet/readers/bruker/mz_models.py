"""Each frame's m/z calibration, at that frame's temperatures."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.arrays import arrow, offsets_of
from tims2parquet.core.calibration import BRUKER_TOF, SQUARE_ROOT, MzCalibrations
from tims2parquet.core.limits import MAX_TOF_INDEX
from tims2parquet.errors import Finding
from tims2parquet.readers.bruker.database import Database, Numbers, rows_by_id
from tims2parquet.readers.text import to_number

RANGE_APPROXIMATION = f"acquisition-range {schema.APPROXIMATION}"

_COEFFICIENTS = 7
_FIXED_PARAMETERS = 9
MZ_COLUMNS = ["Id", "ModelType", "DigitizerTimebase", "DigitizerDelay", "T1", "T2", "dC1", "dC2"]
MZ_COLUMNS += [f"C{k}" for k in range(8 + _COEFFICIENTS)]
# otofControl reports a range that is this much narrower, at each end, than the digitizer's.
_OTOF_CONTROL_MARGIN = 5.0
# No instrument comes near these, and within them m/z cannot overflow.
_LARGEST_PARAMETER = 1e12
_LARGEST_ROOT_MZ = 1e4
_SECANT_STEPS = 5


def acquired_mz_rows(database: Database, frames: Numbers) -> Numbers:
    """Each frame's row of `MzCalibration`."""
    return rows_by_id(database.numbers("MzCalibration", MZ_COLUMNS), frames["MzCalibration"])


class MzModels:
    """The `mz_model` and `mz_parameters` columns. Frames without a usable model get the
    acquisition-range approximation, and `unusable` says why."""

    def __init__(
        self, own: Numbers, frames: Numbers, settings: dict[str, str], is_empty: NDArray[np.bool_]
    ) -> None:
        """`own` has each frame's row of the vendor's table. A frame that `is_empty` needs none."""
        self._ids, self._types = own["Id"], own["ModelType"]
        self._is_usual = (own["C7"] == _COEFFICIENTS) & (own["C3"] == own["C0"])
        self._is_usual &= own["C4"] == own["C2"]
        self._values, self._lengths = _parameters(own, frames)
        self._exact = np.isin(own["ModelType"], (1, 2)) & _is_solvable(self._values, settings)
        self._exact &= (own["DigitizerTimebase"] > 0) & (own["C1"] > 0)
        self._values[~self._exact, :2] = _approximation(settings)
        self._lengths[~self._exact] = 2
        self._values = self._values[:, : self._lengths.max(initial=2)].copy()
        self.can_approximate = bool(np.isfinite(self._values[:, :2]).all())
        usable = self._exact | (is_empty & self.can_approximate)
        self.unusable = unusable_reason(
            "MzCalibration", frames, own["ModelType"], usable, known_types=(1, 2)
        )

    def columns(self, sampled: NDArray[np.bool_]) -> dict[str, Any]:
        """The two columns, NULL where a frame is a peak list."""
        lengths = self._lengths * sampled
        flat = self._values[np.arange(self._values.shape[1]) < lengths[:, None]]
        offsets = arrow(offsets_of(lengths), pa.int32())
        names = arrow([SQUARE_ROOT, BRUKER_TOF])
        return {
            "mz_model": names.take(arrow(self._exact.astype(np.int8), mask=~sampled)),
            "mz_parameters": pa.ListArray.from_arrays(offsets, arrow(flat), mask=arrow(~sampled)),
        }

    def mz_at(self, rows: NDArray[np.int64], indices: NDArray[np.float64]) -> NDArray[np.float64]:
        """The m/z of fractional indices, each in its own row of `frames`."""
        mz = indices.copy()
        self.calibrations.convert(rows, np.arange(len(rows) + 1), mz)
        return mz

    def index_at(self, rows: NDArray[np.int64], mz: NDArray[np.float64]) -> NDArray[np.float64]:
        """The inverse of `mz_at`. The root of m/z is so nearly linear that a few steps find it."""
        indices = np.zeros(len(rows))
        with np.errstate(all="ignore"):
            for _ in range(_SECANT_STEPS):
                here, beside = (np.sqrt(self.mz_at(rows, indices + step)) for step in (0, 1))
                indices += (np.sqrt(mz) - here) / (beside - here)
        return indices

    @cached_property
    def calibrations(self) -> MzCalibrations:
        return MzCalibrations(pa.table(self.columns(np.ones(len(self._exact), bool))))

    def findings(self) -> list[Finding]:
        message = (
            "an m/z calibration of model type 2 has parameters unlike any that were compared with "
            "the vendor's values; the usual formula was applied"
        )
        unvalidated = self._unvalidated().any()
        return [Finding("calibration_unvalidated", "warning", message)] if unvalidated else []

    def conversion(self) -> str:
        types = np.unique(self._types[self._exact])
        used = [f"MzCalibration model type {kind:.0f}" for kind in types]
        return ", ".join(used + [RANGE_APPROXIMATION] * bool(self.unusable))

    def describe_first(self) -> dict[str, Any] | None:
        if not self._exact[:1].any():
            return None
        delay, timebase, c0, beta, c2, c3, mass_offset, *correction = self._values[
            0, : self._lengths[0]
        ].tolist()
        return {
            "calibration_id": int(self._ids[0]),
            "model_type": int(self._types[0]),
            "digitizer_timebase_ns": timebase,
            "digitizer_delay_ns": delay,
            "c0": c0,
            "beta": beta,
            "c2": c2,
            "c3": c3,
            "mass_offset": mass_offset,
            "correction_range_mz": correction[:2] if correction[2:] else None,
            "correction_coefficients": correction[2:],
            "unvalidated": bool(self._unvalidated()[0]),
        }

    def _unvalidated(self) -> NDArray[np.bool_]:
        return self._exact & (self._types == 2) & ~self._is_usual


def unusable_reason(
    table: str,
    frames: Numbers,
    model_types: NDArray[np.float64],
    usable: NDArray[np.bool_],
    known_types: tuple[int, ...],
) -> str | None:
    """Why the first frame without a usable row in a calibration table has none."""
    if usable.all():
        return None
    row = int(np.argmin(usable))
    if np.isnan(model_types[row]):
        problem = "is missing"
    elif model_types[row] in known_types:
        problem = "has missing or impossible parameters"
    else:
        problem = f"has the unknown model type {model_types[row]:.0f}"
    return (
        f"{table} row {frames[table][row]:.0f}, which frame {frames['Id'][row]:.0f} uses, {problem}"
    )


def _parameters(own: Numbers, frames: Numbers) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    corrected = own["ModelType"] == 2
    terms = np.where(corrected, np.nan_to_num(own["C7"]).clip(0, _COEFFICIENTS), 0).astype(np.int64)
    with np.errstate(all="ignore"):
        drifts = [np.nan_to_num(own[f"dC{k}"] * (own[f"T{k}"] - frames[f"T{k}"])) for k in (1, 2)]
        expansion = 1 + 1e-6 * (drifts[0] + drifts[1])
        columns = [
            own["DigitizerDelay"],
            own["DigitizerTimebase"],
            own["C0"],
            np.sqrt(1e12 / (own["C1"] * expansion)),
            np.nan_to_num(own["C2"]) / expansion,
            # In model type 2, C3 and C4 only repeat C0 and C2.
            np.where(corrected, 0, np.nan_to_num(own["C3"]) / expansion),
            np.where(corrected, 0, np.nan_to_num(own["C4"])),
            np.where(terms > 0, own["C5"], 0),
            np.where(terms > 0, own["C6"], 0),
            *(np.where(terms > k, own[f"C{8 + k}"], 0) for k in range(_COEFFICIENTS)),
        ]
    return np.stack(columns, axis=1), _FIXED_PARAMETERS + terms


def _is_solvable(values: NDArray[np.float64], settings: dict[str, str]) -> NDArray[np.bool_]:
    """Whether each row of parameters gives an m/z at both ends of the digitizer's axis."""
    samples = to_number(settings.get("DigitizerNumSamples"))
    ends = np.array([[0], [samples if 0 <= samples <= MAX_TOF_INDEX else 0]])
    delay, timebase, t0, beta, c2 = values.T[:5]
    with np.errstate(all="ignore"):
        flight = delay + timebase * ends - t0
        has_root = (beta**2 + 4 * c2 * flight >= 0) & (np.abs(flight / beta) < _LARGEST_ROOT_MZ)
    return has_root.all(axis=0) & (np.abs(values) < _LARGEST_PARAMETER).all(axis=1)


def _approximation(settings: dict[str, str]) -> tuple[float, float]:
    margin = _OTOF_CONTROL_MARGIN * (settings.get("AcquisitionSoftware") == "Bruker otofControl")
    with np.errstate(all="ignore"):
        lower = np.sqrt(to_number(settings.get("MzAcqRangeLower")) - margin)
        upper = np.sqrt(to_number(settings.get("MzAcqRangeUpper")) + margin)
        return lower, (upper - lower) / to_number(settings.get("DigitizerNumSamples"))
