"""Each frame's calibration from flight time to m/z: a user's, else its own, else the default."""

from contextlib import closing
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.limits import MAX_BLOCK_BYTES
from tims2parquet.core.options import ReadOptions
from tims2parquet.errors import Finding, RunError
from tims2parquet.readers.agilent import recalibration
from tims2parquet.readers.agilent.folder import (
    FILE_HEADER_BYTES,
    Folder,
    number_of,
    text_of,
)
from tims2parquet.readers.text import to_number

DEFAULTS_FILE, _PER_SCAN_FILE = "DefaultMassCal.xml", "MSMassCal.bin"

# a, t0, the two bounds of the correction, and six coefficients.
_TERMS = 4
_VALUES = _TERMS + 6
_RECORD = np.dtype([("count", "<i4"), ("values", "<f8", _VALUES)])
_MOST_POWERS = 32
# Real terms stay far below this. It keeps every m/z finite in single precision.
_LARGEST_CORRECTION = 1e12


class _Default(NamedTuple):
    values: NDArray[np.float64]
    powers: list[int]


class FlightTimes:
    """`parameters` has a row for each frame: those of `AGILENT_TOF` with start 0 and step 1.

    The row is NaN where a frame needs no calibration or has none.
    """

    def __init__(
        self,
        folder: Folder,
        ids: NDArray[np.int32],
        offsets: NDArray[np.int64],
        needed: NDArray[np.bool_],
        scan_ids: NDArray[np.int32] | None,
        options: ReadOptions,
    ) -> None:
        self._folder = folder
        self.parameters = np.full((len(ids), 2 + _TERMS), np.nan)
        self.conversion, self.calibration = "stored", schema.AS_ACQUIRED
        if not needed.any():
            return
        defaults, problem = _read_defaults(folder)
        standard, own = (
            np.full((len(ids), _VALUES), np.nan),
            self._per_scan(_PER_SCAN_FILE, offsets, needed),
        )
        for key in defaults.keys() & set(np.unique(ids).tolist()):
            standard[ids == key] = defaults[key].values
        standard, own = (_spread(values, ids, defaults) for values in (standard, own))
        has_default, has_own = _is_usable(standard), _is_usable(own)
        if not (has_default & needed).any():
            problem = problem or f"{DEFAULTS_FILE} has no usable calibration {ids[needed][0]}"
            self._approximate(
                problem, bool((has_own & needed).any()), options.approximate_calibration
            )
        else:
            # Without its default, nothing tells which powers a scan's coefficients belong to.
            has_own &= has_default
            self.conversion = "per-scan calibration" if has_own.any() else "default calibration"
        if recalibration.has_recalibration(folder):
            if options.acquisition_calibration:
                self._note("later_recalibration", "which --acquisition-calibration left unapplied")
            else:
                is_listed, places = recalibration.user_offsets(folder, scan_ids)
                is_listed &= needed & (has_default | has_own)
                users = _spread(
                    self._per_scan(recalibration.USER_FILE, places, is_listed), ids, defaults
                )
                self._recalibrate(own, users, is_listed, needed)
                has_own |= is_listed
        if fallen_back := (needed & (offsets != 0) & has_default & ~has_own).sum():
            folder.warn(
                "default_calibration",
                f"the calibration of {fallen_back:,} scans is not in {_PER_SCAN_FILE}; their m/z "
                "follows the run's default calibration, which can be tens of ppm off",
            )
        chosen = np.where(has_own[:, None], own, standard)
        self.parameters = np.hstack([np.tile([0.0, 1.0], (len(ids), 1)), chosen])
        self.parameters[~(needed & (has_own | has_default))] = np.nan

    def _recalibrate(
        self,
        own: NDArray[np.float64],
        users: NDArray[np.float64],
        is_listed: NDArray[np.bool_],
        needed: NDArray[np.bool_],
    ) -> None:
        if unusable := (is_listed & ~_is_usable(users)).sum():
            cause = f"the records of {unusable:,} scans are missing or impossible"
            raise recalibration.not_understood(self._folder, cause)
        if is_listed.any():
            own[is_listed] = users[is_listed]
            self.calibration = schema.RECALIBRATED
            is_all_there_is = (
                is_listed[needed].all() and schema.APPROXIMATION not in self.conversion
            )
            self.conversion = "user recalibration" + (
                "" if is_all_there_is else f", {self.conversion}"
            )
            self._note(
                "recalibration_applied",
                f"which was applied to {is_listed.sum():,} of {needed.sum():,} scans",
            )

    def _note(self, code: str, outcome: str) -> None:
        message = f"{recalibration.USER_FILE} holds a later recalibration, {outcome}"
        self._folder.findings.append(Finding(code, "info", message))

    def _per_scan(
        self, name: str, offsets: NDArray[np.int64], needed: NDArray[np.bool_]
    ) -> NDArray[np.float64]:
        values = np.full((len(offsets), _VALUES), np.nan)
        if not self._folder.has(name):
            return values
        with closing(self._folder.open(name)) as file:
            content = np.frombuffer(file.read(0, min(file.size, MAX_BLOCK_BYTES)), np.uint8)
        inside = (offsets >= FILE_HEADER_BYTES) & (offsets <= len(content) - _RECORD.itemsize)
        rows = np.flatnonzero(needed & inside)
        if len(rows):
            windows = sliding_window_view(content, _RECORD.itemsize)
            records = windows[offsets[rows]].view(_RECORD)[:, 0]
            is_whole = records["count"] == _VALUES
            values[rows[is_whole]] = records["values"][is_whole]
        return values

    def _approximate(self, problem: str, is_possible: bool, is_allowed: bool) -> None:
        if not (is_possible and is_allowed):
            remedy = (
                "--approximate-calibration leaves out the correction that it defines, which can "
                "be tens of ppm"
                if is_possible
                else "Copy the whole run again from its source, or use the vendor's software"
            )
            raise RunError(f"{self._folder.path}: {problem}. {remedy}.", "calibration_not_applied")
        self.conversion = f"{schema.APPROXIMATION} without the polynomial"
        self._folder.warn(
            "calibration_not_applied", f"{problem}; m/z lacks the polynomial correction"
        )

    def describe_first(self) -> dict[str, Any] | None:
        for row in self.parameters[~np.isnan(self.parameters[:, 0])][:1].tolist():
            named = dict(zip(("a", "t0", "lower", "upper"), row[2:], strict=False))
            return named | {"coefficients": row[2 + _TERMS :]}
        return None


def _read_defaults(folder: Folder) -> tuple[dict[float, _Default], str | None]:
    """The calibrations by id, and why any of them is left out."""
    if not folder.has(DEFAULTS_FILE):
        return {}, f"{DEFAULTS_FILE}, which turns flight times into m/z, is missing"
    defaults, problem = {}, None
    for calibration in folder.xml(DEFAULTS_FILE).iter("DefaultCalibration"):
        steps = {text_of(step, "CalibrationFormula"): step for step in calibration.iter("Step")}
        if unknown := steps.keys() - {"Traditional", "Polynomial"}:
            problem = f"{DEFAULTS_FILE} uses the unknown formula {min(map(str, unknown))}"
        elif default := _default(steps.get("Traditional"), steps.get("Polynomial")):
            defaults[to_number(calibration.get("DefaultCalibrationID"))] = default
    return defaults, problem


def _default(traditional: Element | None, polynomial: Element | None) -> _Default | None:
    terms, correction = (
        [] if step is None else [to_number(value.text) for value in step.iter("Value")]
        for step in (traditional, polynomial)
    )
    mask = 0 if polynomial is None else number_of(polynomial, "ValueUseFlags")
    if len(terms) != 2 or not 0 <= mask < 2**_MOST_POWERS:
        return None
    powers = [power for power in range(_MOST_POWERS) if int(mask) >> power & 1]
    stored = [*terms, *correction][:_VALUES]
    if powers and len(stored) < _TERMS + len(powers):
        return None
    return _Default(np.pad(stored, (0, _VALUES - len(stored))), powers)


def _spread(
    values: NDArray[np.float64], ids: NDArray[np.int32], defaults: dict[float, _Default]
) -> NDArray[np.float64]:
    """Stored values with each coefficient at the place of its power, and zeros between."""
    used = {key: defaults[key].powers for key in np.unique(ids).tolist() if key in defaults}
    width = _TERMS + max((powers[-1] + 1 for powers in used.values() if powers), default=0)
    spread = np.zeros((len(values), width))
    spread[:, :2] = values[:, :2]
    for key, powers in used.items():
        if powers:
            rows, places = np.flatnonzero(ids == key), [2, 3, *(_TERMS + p for p in powers)]
            spread[np.ix_(rows, places)] = values[rows, 2 : 2 + len(places)]
    return spread


def _is_usable(spread: NDArray[np.float64]) -> NDArray[np.bool_]:
    reach = np.abs(spread[:, 2:_TERMS]).max(axis=1)
    largest = np.zeros(len(spread))
    for coefficients in spread[:, _TERMS:].T[::-1]:
        largest = largest * reach + np.abs(coefficients)
    return np.isfinite(spread).all(axis=1) & (spread[:, 0] > 0) & (largest < _LARGEST_CORRECTION)
