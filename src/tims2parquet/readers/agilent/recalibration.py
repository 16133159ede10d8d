"""A user's recalibration, which lies beside the acquisition's own in two files."""

import struct
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.arrays import positions_in
from tims2parquet.errors import CorruptDataError, RunError
from tims2parquet.readers.agilent.folder import FILE_HEADER_BYTES, Folder

USER_FILE, _INDEX_FILE = "MSUserCal.bin", "MSUserCalIndex.bin"

_COUNT = struct.Struct("<4xi")
_ENTRY = np.dtype([("scan", "<i4"), ("minutes", "<f8"), ("offset", "<i8")])


def has_recalibration(folder: Folder) -> bool:
    """Files that hold only their header hold none."""
    return (
        folder.size(USER_FILE) > FILE_HEADER_BYTES + 4
        or folder.size(_INDEX_FILE) > FILE_HEADER_BYTES + _COUNT.size
    )


def not_understood(folder: Folder, cause: object) -> RunError:
    return RunError(
        f"{folder.path}: the recalibration in {USER_FILE} cannot be understood: {cause}. Copy the "
        "run again from its source, or leave it unapplied with --acquisition-calibration.",
        "unreadable_recalibration",
    )


def user_offsets(
    folder: Folder, scan_ids: NDArray[np.int32] | None
) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    """Which scans are recalibrated, and where their records are. Ion mobility gives no ids."""
    for name in (USER_FILE, _INDEX_FILE):
        if not folder.has(name):
            raise not_understood(folder, f"{name} is missing")
    try:
        with closing(folder.open(_INDEX_FILE)) as file:
            (count,) = _COUNT.unpack(file.read(FILE_HEADER_BYTES, _COUNT.size))
            content = file.read(FILE_HEADER_BYTES + _COUNT.size, count * _ENTRY.itemsize)
    except CorruptDataError as error:
        raise not_understood(folder, error) from None
    if scan_ids is None:
        raise not_understood(folder, "its layout in an ion-mobility run is not known")
    entries = np.frombuffer(content, _ENTRY)
    positions = positions_in(entries["scan"], scan_ids)
    if count and (positions < 0).all():
        raise not_understood(folder, f"{_INDEX_FILE} lists none of the run's scans")
    return positions >= 0, np.append(entries["offset"], 0)[positions]
