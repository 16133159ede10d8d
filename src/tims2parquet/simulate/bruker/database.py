"""Writes `analysis.tdf` or `analysis.tsf`, with the tables and columns of the chosen schema."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from tims2parquet._version import __version__
from tims2parquet.simulate.bruker import instrument
from tims2parquet.simulate.bruker.msms_tables import write_msms_tables
from tims2parquet.simulate.bruker.plan import Plan
from tims2parquet.simulate.bruker.properties import write_properties
from tims2parquet.simulate.bruker.schedule import Records
from tims2parquet.simulate.bruker.sqlite import (
    ANY,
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

ACQUIRED_AT = "2024-03-01T09:00:00.000+00:00"
TSF_CODEC = 3
PIXEL_MICROMETRES = 20.0


def write_database(path: Path, plan: Plan, stored: Records) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA journal_mode = OFF")
        database.execute("PRAGMA synchronous = OFF")
        metadata = [(key, str(value)) for key, value in _metadata(plan, stored).items()]
        write_rows(database, "GlobalMetadata", {"Key": TEXT, "Value": NULLABLE_TEXT}, metadata)
        _write_frames(database, plan, stored)
        _write_segments(database, plan)
        _write_calibrations(database, plan)
        write_msms_tables(database, plan)
        write_properties(database, plan)
        if plan.settings.maldi:
            _write_maldi(database, plan)
        error_log = {"Frame": INTEGER, "Scan": NULLABLE_INTEGER, "Message": TEXT}
        write_rows(database, "ErrorLog", error_log, key_columns=0)


def _metadata(plan: Plan, stored: Records) -> dict[str, Any]:
    settings = plan.settings
    metadata = {
        "SchemaType": "TSF" if settings.tsf else "TDF",
        "SchemaVersionMajor": settings.schema[0],
        "SchemaVersionMinor": settings.schema[1],
        "TimsCompressionType": TSF_CODEC if settings.tsf else settings.codec,
        "ClosedProperly": 1,
        "AnalysisId": "00000000-0000-0000-0000-000000000000",
        "AcquisitionDateTime": ACQUIRED_AT,
        "AcquisitionSoftware": "tims2parquet simulator",
        "AcquisitionSoftwareVendor": "tims2parquet",
        "AcquisitionSoftwareVersion": __version__,
        "AcquisitionFirmwareVersion": "simulated",
        "InstrumentVendor": "Bruker",
        "InstrumentName": "timsTOF (simulated)",
        "InstrumentFamily": 9,
        "InstrumentRevision": 1,
        "InstrumentSourceType": 1 if settings.maldi else 11,
        "InstrumentSerialNumber": "simulated",
        "OperatorName": "",
        "SampleName": settings.sample_name,
        "MethodName": f"simulated_{settings.mode}.m",
        "Description": f"Simulated data (seed {settings.seed}, sample {settings.sample_seed})",
        "DigitizerNumSamples": settings.tof_bins,
        "MzAcqRangeLower": instrument.MZ_RANGE[0],
        "MzAcqRangeUpper": instrument.MZ_RANGE[1],
    }
    if settings.tsf:
        metadata["HasLineSpectra"] = 1
        metadata["HasLineSpectraPeakWidth"] = int(settings.peak_widths)
        metadata["HasProfileSpectra"] = int(settings.profile)
    else:
        metadata["MaxNumPeaksPerScan"] = stored["fullest_scan"].max()
        metadata["PeakListIndexScaleFactor"] = 1
        metadata["OneOverK0AcqRangeLower"] = instrument.MOBILITY_RANGE[0]
        metadata["OneOverK0AcqRangeUpper"] = instrument.MOBILITY_RANGE[1]
    if settings.mode == "maldi_pasef":
        metadata["MaldiApplicationType"] = "SingleSpectra"
    elif settings.maldi:
        metadata["MaldiApplicationType"] = "Imaging"
        for axis, size in zip("XY", plan.image_size, strict=True):
            metadata[f"ImagingAreaMin{axis}IndexPos"] = 0
            metadata[f"ImagingAreaMax{axis}IndexPos"] = size - 1
    return metadata


def _write_frames(database: sqlite3.Connection, plan: Plan, stored: Records) -> None:
    settings, frames = plan.settings, plan.schedule.frames
    modern = settings.schema >= (3, 0)
    scale = 100 / frames["accumulation_time"] if modern and not settings.tsf else 1.0
    scan_modes = np.array([segment.mode.scan_mode for segment in plan.schedule.segments])
    offsets = null_where(stored["offset"] < 0, stored["offset"])
    columns: dict[str, tuple[str, Any]] = {
        "Id": (INTEGER, frames["id"]),
        "Time": (REAL, frames["time"]),
        "Polarity": (TEXT, frames["polarity"]),
        "ScanMode": (INTEGER, scan_modes[frames["segment"] - 1]),
        "MsMsType": (INTEGER, frames["msms_type"]),
        "TimsId": (NULLABLE_INTEGER if modern else INTEGER, offsets),
        "MaxIntensity": (INTEGER, np.floor(stored["largest"] * scale + 0.5)),
        "SummedIntensities": (INTEGER, np.floor(stored["total"] * scale + 0.5)),
        "NumScans": (INTEGER, settings.scans),
        "NumPeaks": (INTEGER, frames["peaks"]),
        "MzCalibration": (INTEGER, frames["segment"]),
        "T1": (REAL, frames["t1"]),
        "T2": (REAL, frames["t2"]),
        "TimsCalibration": (INTEGER, frames["segment"]),
        "PropertyGroup": (NULLABLE_INTEGER, frames["segment"]),
    }
    if settings.tsf:
        del columns["NumScans"], columns["TimsCalibration"]
    elif settings.schema >= (2, 0):
        columns["AccumulationTime"] = (REAL, frames["accumulation_time"])
        columns["RampTime"] = (REAL, settings.accumulation_time)
    if settings.has_pressure:
        columns["Pressure"] = (NULLABLE_REAL, frames["pressure"])
    if settings.schema >= (3, 8) and not settings.tsf:
        columns["Denoised"] = (INTEGER, 0)
    write_columns(database, "Frames", columns)


def _write_segments(database: sqlite3.Connection, plan: Plan) -> None:
    types = dict.fromkeys(["Id", "FirstFrame", "LastFrame", "IsCalibrationSegment"], INTEGER)
    rows = [
        (s.calibration.number, s.rows.start + 1, s.rows.stop, 0) for s in plan.schedule.segments
    ]
    write_rows(database, "Segments", types, rows)


def _write_calibrations(database: sqlite3.Connection, plan: Plan) -> None:
    calibrations = [segment.calibration for segment in plan.schedule.segments]
    tables = {"MzCalibration": [calibration.mz_row() for calibration in calibrations]}
    if not plan.settings.tsf:
        tables["TimsCalibration"] = [calibration.mobility_row() for calibration in calibrations]
    for table, rows in tables.items():
        types = {name: ANY if name.startswith("C") else REAL for name in rows[0]}
        types |= {"Id": INTEGER, "ModelType": INTEGER}
        write_rows(database, table, types, [list(row.values()) for row in rows])

    info: dict[str, str | bytes] = {
        "CalibrationDateTime": ACQUIRED_AT,
        "ReferenceMassList": "Simulated calibrants",
        "ReferencePeakMasses": np.array([400.0, 800.0, 1200.0], "<f8").tobytes(),
    }
    if plan.settings.has_pressure:
        # The misspelling is the vendor's.
        info["MobilitiyReferencePressure"] = str(instrument.REFERENCE_PRESSURE)
        info["MobilitiyPressureCompensationFactor"] = str(instrument.PRESSURE_COMPENSATION)
    polarities = sorted({calibration.polarity for calibration in calibrations})
    write_rows(
        database,
        "CalibrationInfo",
        {"KeyPolarity": TEXT, "KeyName": TEXT, "Value": NULLABLE_TEXT},
        [(polarity, *item) for polarity in polarities for item in info.items()],
        key_columns=2,
    )


def _write_maldi(database: sqlite3.Connection, plan: Plan) -> None:
    frames = plan.schedule.frames
    names = [f"R00X{x:03}Y{y:03}" for x, y in frames[["x", "y"]].tolist()]
    spots = {
        "Frame": (INTEGER, frames["id"]),
        "Chip": (INTEGER, 0),
        "SpotName": (NULLABLE_TEXT, np.array(names)),
        "RegionNumber": (NULLABLE_INTEGER, 0),
        "XIndexPos": (NULLABLE_INTEGER, frames["x"]),
        "YIndexPos": (NULLABLE_INTEGER, frames["y"]),
        "LaserPower": (NULLABLE_REAL, 60.0),
        "NumLaserShots": (INTEGER, 150),
        "LaserRepRate": (NULLABLE_REAL, 5000.0),
        "MotorPositionX": (NULLABLE_REAL, 30_000 + PIXEL_MICROMETRES * frames["x"]),
        "MotorPositionY": (NULLABLE_REAL, -20_000 - PIXEL_MICROMETRES * frames["y"]),
        "MotorPositionZ": (NULLABLE_REAL, 0.0),
        "LaserInfo": (INTEGER, 1),
    }
    write_columns(database, "MaldiFrameInfo", spots)
    laser = {
        "Id": (INTEGER, np.array([1])),
        "LaserApplicationName": (NULLABLE_TEXT, "Simulated"),
        "LaserParameterName": (NULLABLE_TEXT, "Simulated"),
        "LaserBoost": (REAL, 0.0),
        "LaserFocus": (REAL, 80.0),
        "BeamScan": (INTEGER, 0),
        "BeamScanSizeX": (NULLABLE_REAL, PIXEL_MICROMETRES),
        "BeamScanSizeY": (NULLABLE_REAL, PIXEL_MICROMETRES),
        "WalkOnSpotMode": (INTEGER, 0),
        "WalkOnSpotShots": (NULLABLE_INTEGER, 150),
        "SpotSize": (NULLABLE_REAL, PIXEL_MICROMETRES),
    }
    write_columns(database, "MaldiFrameLaserInfo", laser)
