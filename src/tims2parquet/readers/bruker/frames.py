"""The vendor's `Frames` table, and the `frames` columns that come straight from it."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core.arrays import arrow, positions_in
from tims2parquet.readers.bruker.database import Database, Numbers, take
from tims2parquet.readers.text import to_number

MS1, MSMS, DDA_PASEF, DIA_PASEF, PRM_PASEF = 0, 2, 8, 9, 10

# By `ScanMode`. Both fragment all ions, and store a placeholder for the precursor.
_IN_SOURCE_CID, _BROADBAND_CID = 3, 4
#: Not a code of the vendor's, which files such frames under `MSMS`.
ALL_IONS = -MSMS

_SCAN_TYPES = {
    ALL_IONS: "all_ions",
    MS1: "full",
    MSMS: "product_ion",
    DDA_PASEF: "dda_pasef",
    DIA_PASEF: "dia_pasef",
    PRM_PASEF: "prm_pasef",
}
_RENAMED = {
    "Id": "frame",
    "Time": "rt",
    "ScanMode": "scan_method",
    "SummedIntensities": "tic",
    "MaxIntensity": "base_peak_intensity",
    "AccumulationTime": "accumulation_time",
    "RampTime": "ramp_time",
    "Pressure": "pressure",
    "PropertyGroup": "property_group",
}
_MALDI_RENAMED = {
    "XIndexPos": "x",
    "YIndexPos": "y",
    "RegionNumber": "region",
    "MotorPositionX": "stage_x",
    "MotorPositionY": "stage_y",
    "LaserPower": "laser_power",
    "NumLaserShots": "laser_shots",
}
_FOR_DECODING = ["MsMsType", "TimsId", "NumScans", "NumPeaks", "TimsCalibration"]
_FOR_CALIBRATING = ["MzCalibration", "T1", "T2"]
_REQUIRED = ["Id", "Time", "MsMsType", "TimsId", "NumPeaks"]

# What `frames` holds of each per-frame table; their other columns become properties.
MAPPED_COLUMNS = {
    "Frames": {*_RENAMED, *_FOR_DECODING, "Polarity"},
    "MaldiFrameInfo": {*_MALDI_RENAMED, "Frame", "SpotName"},
}


def read_frames(database: Database) -> tuple[Numbers, NDArray[np.str_]]:
    """The numeric columns in the order of `Id`, and each frame's polarity."""
    if not database.columns("Frames"):
        raise database.damaged("it has no Frames table")
    for name in _REQUIRED:
        if not database.has("Frames", name):
            raise database.damaged(f"Frames has no column {name}")
    frames = database.numbers("Frames", [*_RENAMED, *_FOR_DECODING, *_FOR_CALIBRATING], "Id")
    for name in ("Id", "Time", "MsMsType"):
        if np.isnan(frames[name]).any():
            raise database.damaged(f"a frame has no {name}")
    polarities = [str(polarity) for (polarity,) in database.rows("Frames", ["Polarity"], "Id")]
    if (np.diff(frames["Id"]) <= 0).any() or len(polarities) != len(frames["Id"]):
        raise database.damaged("its frame ids are not unique")
    isolates_nothing = np.isin(frames["ScanMode"], (_IN_SOURCE_CID, _BROADBAND_CID))
    frames["MsMsType"][isolates_nothing & (frames["MsMsType"] == MSMS)] = ALL_IONS
    return frames, np.array(polarities, "U2")


def frame_columns(
    database: Database, frames: Numbers, polarities: NDArray[np.str_], settings: dict[str, str]
) -> dict[str, Any]:
    count = len(polarities)
    types, type_of_row = np.unique(frames["MsMsType"], return_inverse=True)
    type_names = [_SCAN_TYPES.get(kind, f"msms_type_{kind:.0f}") for kind in types.tolist()]
    groups = database.numbers("DiaFrameMsMsInfo", ["Frame", "WindowGroup"])
    window_group = take(groups["WindowGroup"], positions_in(groups["Frame"], frames["Id"]))
    return {
        **{ours: frames[theirs] for theirs, ours in _RENAMED.items()},
        "ms_level": np.where(frames["MsMsType"] == MS1, 1, 2),
        "polarity": arrow(polarities, mask=~np.isin(polarities, ["+", "-"])),
        "scan_type": arrow(type_names, pa.string()).take(arrow(type_of_row)),
        "mz_lower": np.full(count, to_number(settings.get("MzAcqRangeLower"))),
        "mz_upper": np.full(count, to_number(settings.get("MzAcqRangeUpper"))),
        "skipped": np.zeros(count, bool),
        "window_group": np.where(frames["MsMsType"] == DIA_PASEF, window_group, np.nan),
        **_maldi_columns(database, frames["Id"]),
    }


def intensity_scales(
    frames: Numbers, settings: dict[str, str], stored: bool
) -> NDArray[np.float64]:
    """From schema 3 on, the vendor reports counts as if each frame had accumulated for 100 ms."""
    times = frames["AccumulationTime"]
    is_scaled = (times > 0) & (to_number(settings.get("SchemaVersionMajor")) >= 3) & (not stored)
    return 100.0 / np.where(is_scaled, times, 100.0)


def _maldi_columns(database: Database, frame_ids: NDArray[np.float64]) -> dict[str, Any]:
    spots = database.numbers("MaldiFrameInfo", ["Frame", *_MALDI_RENAMED], "Frame")
    # Spots on a plate are no pixels, and store -1.
    for name in ("XIndexPos", "YIndexPos"):
        spots[name][spots[name] < 0] = np.nan
    names = database.rows("MaldiFrameInfo", ["SpotName"], "Frame")
    positions = positions_in(spots["Frame"], frame_ids)
    spot = arrow([None if name is None else str(name) for (name,) in names], pa.string())
    return {
        **{ours: take(spots[theirs], positions) for theirs, ours in _MALDI_RENAMED.items()},
        "spot": spot.take(arrow(positions, mask=positions < 0)),
    }
