"""The tables that say what each MS/MS frame isolated."""

import sqlite3
from typing import Any

import numpy as np

from tims2parquet.simulate.bruker.modes import FrameType
from tims2parquet.simulate.bruker.plan import Plan
from tims2parquet.simulate.bruker.schedule import Records
from tims2parquet.simulate.bruker.sqlite import (
    INTEGER,
    NULLABLE_INTEGER,
    NULLABLE_REAL,
    NULLABLE_TEXT,
    REAL,
    TEXT,
    null_where,
    write_columns,
    write_rows,
)

NULL_EVERY = 7


def write_msms_tables(database: sqlite3.Connection, plan: Plan) -> None:
    settings = plan.settings
    _write_whole_frames(database, plan)
    if settings.schema >= (3, 4):
        sweep = {"Frame": INTEGER, "CollisionId": INTEGER}
        sweep |= {"CollisionEnergy": REAL, "CollisionEnergyPercent": REAL}
        write_rows(database, "CollisionEnergySweepingInfo", sweep, key_columns=2)
    if settings.tsf:
        return
    # The ddaPASEF tables exist only in runs that use them. The others come with the schema.
    if any(segment.mode.msms_type == FrameType.DDA for segment in plan.schedule.segments):
        _write_dda(database, plan)
    if settings.schema >= (3, 1):
        _write_dia(database, plan)
    if settings.schema >= (3, 7):
        _write_prm(database, plan)


def _frames(plan: Plan, frame_type: FrameType) -> Records:
    return plan.schedule.frames[plan.schedule.frames["msms_type"] == frame_type]


def _windows(plan: Plan, frame_type: FrameType) -> Records:
    """The windows that frames of this type use. They are adjacent, as one segment has them all."""
    frames = _frames(plan, frame_type)
    if not len(frames):
        return plan.isolation.windows[:0]
    return plan.isolation.windows[frames["window_begin"].min() : frames["window_end"].max()]


def _window_columns(windows: Records) -> dict[str, tuple[str, Any]]:
    return {
        "ScanNumBegin": (INTEGER, windows["scan_begin"]),
        "ScanNumEnd": (INTEGER, windows["scan_end"]),
        "IsolationMz": (REAL, windows["mz"]),
        "IsolationWidth": (REAL, windows["width"]),
        "CollisionEnergy": (REAL, windows["energy"]),
    }


def _sometimes_null(plan: Plan, values: Records, *phases: int) -> Any:
    """With `null_precursors`, drop the values at these places in every seven."""
    dropped = np.isin(np.arange(len(values)) % NULL_EVERY, phases)
    return null_where(dropped & plan.settings.null_precursors, values)


def _write_whole_frames(database: sqlite3.Connection, plan: Plan) -> None:
    windows = _windows(plan, FrameType.MSMS)
    charge = plan.analytes.charge[windows["analyte"]]
    columns = {
        "Frame": (INTEGER, windows["frame"]),
        "Parent": (NULLABLE_INTEGER, _sometimes_null(plan, windows["owner"], 3)),
        "TriggerMass": (REAL, windows["mz"]),
        "IsolationWidth": (REAL, windows["width"]),
        "PrecursorCharge": (NULLABLE_INTEGER, _sometimes_null(plan, charge, 1, 2)),
        "CollisionEnergy": (REAL, windows["energy"]),
    }
    write_columns(database, "FrameMsMsInfo", columns)


def _write_dda(database: sqlite3.Connection, plan: Plan) -> None:
    precursors = plan.isolation.precursors
    analyte = precursors["analyte"]
    isotope_mz, share = plan.analytes.isotopes()
    largest_mz = isotope_mz[np.arange(len(share)), share.argmax(axis=1)]
    columns = {
        "Id": (INTEGER, precursors["id"]),
        "LargestPeakMz": (REAL, largest_mz[analyte]),
        "AverageMz": (REAL, np.average(isotope_mz, axis=1, weights=share)[analyte]),
        "MonoisotopicMz": (NULLABLE_REAL, _sometimes_null(plan, plan.analytes.mz[analyte], 1)),
        "Charge": (NULLABLE_INTEGER, _sometimes_null(plan, plan.analytes.charge[analyte], 1, 2)),
        "ScanNumber": (REAL, precursors["scan"]),
        "Intensity": (REAL, precursors["intensity"]),
        "Parent": (NULLABLE_INTEGER, _sometimes_null(plan, precursors["parent"], 3)),
    }
    write_columns(database, "Precursors", columns)
    windows = _windows(plan, FrameType.DDA)
    selections = {
        "Frame": (INTEGER, windows["frame"]),
        **_window_columns(windows),
        "Precursor": (NULLABLE_INTEGER, null_where(windows["owner"] == 0, windows["owner"])),
    }
    write_columns(database, "PasefFrameMsMsInfo", selections, key_columns=2)


def _write_dia(database: sqlite3.Connection, plan: Plan) -> None:
    frames, windows = _frames(plan, FrameType.DIA), _windows(plan, FrameType.DIA)
    groups = {"Id": (INTEGER, np.unique(windows["owner"]))}
    write_columns(database, "DiaFrameMsMsWindowGroups", groups)
    columns = {"WindowGroup": (INTEGER, windows["owner"]), **_window_columns(windows)}
    write_columns(database, "DiaFrameMsMsWindows", columns, key_columns=2)
    group = plan.isolation.windows["owner"][frames["window_begin"]]
    info = {"Frame": (INTEGER, frames["id"]), "WindowGroup": (INTEGER, group)}
    write_columns(database, "DiaFrameMsMsInfo", info)


def _write_prm(database: sqlite3.Connection, plan: Plan) -> None:
    targets = plan.analytes[plan.isolation.targets]
    columns = {
        "Id": (INTEGER, np.arange(1, len(targets) + 1)),
        "ExternalId": (NULLABLE_TEXT, np.array([f"analyte-{k}" for k in plan.isolation.targets])),
        "Time": (REAL, targets.rt),
        "OneOverK0": (REAL, targets.mobility),
        "MonoisotopicMz": (REAL, targets.mz),
        "Charge": (INTEGER, targets.charge),
        "Description": (TEXT, "Simulated target"),
    }
    write_columns(database, "PrmTargets", columns)
    windows = _windows(plan, FrameType.PRM)
    selections = {
        "Frame": (INTEGER, windows["frame"]),
        **_window_columns(windows),
        "Target": (INTEGER, windows["owner"]),
    }
    write_columns(database, "PrmFrameMsMsInfo", selections, key_columns=2)
    measurement = {
        "Frame": (INTEGER, _frames(plan, FrameType.PRM)["id"]),
        "MeasurementModeId": (NULLABLE_TEXT, None),
    }
    write_columns(database, "PrmFrameMeasurementMode", measurement)
