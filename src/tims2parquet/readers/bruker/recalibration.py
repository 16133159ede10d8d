"""`calibration.sqlite`, whose numbered states each replace the calibrations of all frames."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.arrays import positions_in
from tims2parquet.errors import Finding, RunError
from tims2parquet.readers.bruker.database import Database, Numbers, rows_by_id, take
from tims2parquet.readers.bruker.mobility_models import MOBILITY_COLUMNS
from tims2parquet.readers.bruker.mz_models import MZ_COLUMNS
from tims2parquet.readers.bruker.wal import replayed_copy
from tims2parquet.readers.discovery import entries
from tims2parquet.readers.text import to_number

FILE = "calibration.sqlite"

_REFERENCES = {"+": "PositiveReferenceCalibratorId", "-": "NegativeReferenceCalibratorId"}
_DIGITIZER = ["DigitizerTimebase", "DigitizerDelay"]
_INSTRUMENT_SOURCE = "timstof"


class State(NamedTuple):
    """A calibration of every frame."""

    #: Its `id`, `source` and `time`.
    description: dict[str, Any]
    #: Each frame's m/z calibration, with the columns of `MzCalibration`.
    mz_rows: Numbers
    #: The state's `TimsCalibration` table.
    curves: Numbers
    #: The run's frames, with the ids of the state's calibrations in place of their own.
    frames: Numbers

    @property
    def kind(self) -> str:
        """Its value for `runs.calibration`."""
        is_own = (self.description["source"] or "").strip().lower() == _INSTRUMENT_SOURCE
        return schema.BY_INSTRUMENT if is_own else schema.RECALIBRATED

    def finding(self, is_applied: bool) -> Finding:
        is_later = self.kind == schema.RECALIBRATED
        what = "a later recalibration" if is_later else "a calibration by the instrument itself"
        what = f"{FILE} holds {what} (state {self.description['id']})"
        if is_applied:
            return Finding(
                "recalibration_applied" if is_later else "instrument_calibration",
                "info",
                f"{what}, which was applied",
            )
        code = "later_recalibration" if is_later else "instrument_calibration"
        return Finding(code, "info", f"{what}, which --acquisition-calibration left unapplied")


def not_understood(run: Path, cause: str) -> RunError:
    return RunError(
        f"{run / FILE} cannot be understood: {cause}. Copy it again from its source, or leave it "
        "unapplied with --acquisition-calibration.",
        "unreadable_recalibration",
    )


class _StatesDatabase(Database):
    def damaged(self, cause: str) -> RunError:
        return not_understood(self._shown_as.parent, cause)


def choose_state(
    run: Path, frames: Numbers, polarities: NDArray[np.str_], has_mobility: bool, is_wanted: bool
) -> tuple[State | None, list[Finding]]:
    """The state to apply, which is the complete one with the highest id, and what to say of it."""
    findings: list[Finding] = []
    try:
        with _opened(run) as database:
            for state in _states(database, frames, polarities, has_mobility) if database else ():
                if isinstance(state, State):
                    return state if is_wanted else None, [*findings, state.finding(is_wanted)]
                message = f"state {state} of {FILE} does not cover every frame, and was passed over"
                findings.append(Finding("incomplete_recalibration", "warning", message))
    except RunError:
        if is_wanted:
            raise
        message = f"{FILE} cannot be understood, and --acquisition-calibration left it unapplied"
        findings.append(Finding("unreadable_recalibration", "warning", message))
    return None, findings


@contextmanager
def _opened(run: Path) -> Iterator[Database | None]:
    """None without a file, or with an empty one such as a tool leaves that looks for it."""
    found = entries(run)
    if FILE not in found:
        yield None
        return
    with ExitStack() as resources:
        path, log = found[FILE], found.get(f"{FILE}-wal")
        if log and log.stat().st_size:
            path, _ = replayed_copy(path, log, resources)
        database = _StatesDatabase(path, found[FILE])
        yield database if database.tables else None


def _states(
    database: Database, frames: Numbers, polarities: NDArray[np.str_], has_mobility: bool
) -> Iterator[State | int]:
    """From the newest on, each state, or only its id if it leaves out a frame."""
    if to_number(database.settings().get("SchemaVersionMajor")) > 1:
        raise database.damaged("its schema is of an unknown version")
    names = ["Id", "Source", "DateTime", "HasFrameCalibrators", *_REFERENCES.values()]
    for name in ("Id", "HasFrameCalibrators"):
        if not database.has("CalibrationState", name):
            raise database.damaged(f"it has no CalibrationState.{name}")
    for key, source, time, per_frame, *references in database.rows(
        "CalibrationState", names, "Id DESC"
    ):
        if not isinstance(key, int):
            raise database.damaged("a state has no id")
        tables = _StateTables(database, key, frames["Id"])
        if to_number(per_frame):
            mz_ids = tables.mapped("FrameMzCalibration")
            mz_table = tables.read("FrameMzCalibration", MZ_COLUMNS)
            # These are already corrected for the frame's temperatures.
            mz_table["dC1"][:] = mz_table["dC2"][:] = 0
        else:
            conditions = [polarities == polarity for polarity in _REFERENCES]
            mz_ids = np.select(conditions, list(map(to_number, references)), np.nan)
            mz_table = tables.read("RefMzCalibration", MZ_COLUMNS)
        curve_ids = tables.mapped("TimsCalibration") if has_mobility else frames["TimsCalibration"]
        if np.isnan(mz_ids).any() or (has_mobility and np.isnan(curve_ids).any()):
            yield key
            continue
        digitizer = tables.read("DigitizerConstants", _DIGITIZER)
        first = np.full(len(mz_ids), 0 if len(digitizer[_DIGITIZER[0]]) else -1)
        yield State(
            {"id": key, "source": _text(source), "time": _text(time)},
            rows_by_id(mz_table, mz_ids) | {n: take(digitizer[n], first) for n in _DIGITIZER},
            tables.read("TimsCalibration", MOBILITY_COLUMNS) if has_mobility else {},
            frames | {"MzCalibration": mz_ids, "TimsCalibration": curve_ids},
        )


class _StateTables(NamedTuple):
    database: Database
    state: int
    frame_ids: NDArray[np.float64]

    def read(self, table: str, names: list[str], required: int = 1) -> Numbers:
        """The state's rows of a table, which must have the first `required` of the columns."""
        for name in ("CalibrationState", *names[:required]):
            if not self.database.has(table, name):
                raise self.database.damaged(f"it has no {table}.{name}")
        return self.database.numbers(table, names, where=f"CalibrationState = {self.state}")

    def mapped(self, table: str) -> NDArray[np.float64]:
        """The id of each frame's row in a table; NaN where it has none."""
        mapping = self.read(f"{table}Mapping", ["FrameId", f"{table}Id"], required=2)
        return take(mapping[f"{table}Id"], positions_in(mapping["FrameId"], self.frame_ids))


def _text(value: object) -> str | None:
    return None if value is None else str(value)
