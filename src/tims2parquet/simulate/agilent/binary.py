"""The binary files of a simulated run."""

import struct
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.threads import map_in_order
from tims2parquet.simulate.agilent import layout
from tims2parquet.simulate.agilent.blocks import encode_profile
from tims2parquet.simulate.agilent.documents import CALIBRATION_ID
from tims2parquet.simulate.agilent.instrument import DEFAULT_CALIBRATION, MZ_RANGE
from tims2parquet.simulate.agilent.settings import AgilentSettings
from tims2parquet.simulate.agilent.signal import ISOLATION_WIDTH, Acquisition, AgilentScan

_FULL_SCAN, _PRODUCT_ION, _ELECTROSPRAY = 1, 512, 64
_FRAGMENTOR_VOLTS = 175.0
_CALIBRATION = struct.Struct("<i10d")


class BinaryWriter:
    """After `write`, holds the totals of the run, and its scans by id if they are to be kept."""

    def __init__(self, settings: AgilentSettings, acquisition: Acquisition) -> None:
        self._settings, self._acquisition = settings, acquisition
        self._block_count = 1 + settings.centroids
        self._records = np.zeros(settings.scans, layout.record_type(self._block_count))
        self._blocks = self._records["SpectrumParamValues"]
        self.peak_count = self.centroid_count = self.total_counts = 0
        self.truth: dict[int, AgilentScan] = {}

    def write(self, folder: Path) -> None:
        settings, rows = self._settings, range(self._settings.scans)
        with ExitStack() as stack:

            def create(name: str, header: bytes) -> Any:
                file = stack.enter_context((folder / name).open("wb"))
                file.write(header)
                return file

            profiles = create("MSProfile.bin", layout.file_header(0x102))
            if settings.centroids:
                peaks = create("MSPeak.bin", layout.file_header(0x103))
            if settings.per_scan_calibration:
                calibrations = create("MSMassCal.bin", layout.file_header(0x104) + b"\1\0\0\0")
            for row, (scan, block) in enumerate(map_in_order(self._draw, rows, settings.threads)):
                self._note_profile(row, scan, profiles.tell(), profiles.write(block))
                if settings.centroids:
                    times, heights = scan.centroid_times, scan.centroid_heights
                    block = times.astype("<f8").tobytes() + heights.astype("<f4").tobytes()
                    self._note_centroids(row, scan, peaks.tell(), peaks.write(block))
                if settings.per_scan_calibration:
                    self._records["MassCalOffset"][row] = calibrations.tell()
                    values = scan.calibration.stored_values()
                    calibrations.write(_CALIBRATION.pack(len(values), *values))
                if settings.keep_truth:
                    self.truth[int(self._acquisition.scans["id"][row])] = scan
            self._describe_scans(self._acquisition.scans)
            index = create("MSScan.bin", layout.index_header(settings.encoding, self._block_count))
            index.write(self._records.tobytes())

    def _draw(self, row: int) -> tuple[AgilentScan, bytes]:
        scan = self._acquisition.draw(row)
        return scan, encode_profile(self._settings.encoding, self._acquisition.axis, scan.profile)

    def _note_profile(self, row: int, scan: AgilentScan, offset: int, size: int) -> None:
        record, profile = self._records[row], scan.profile
        (start, step), apex, total = (
            self._acquisition.axis,
            profile.argmax(),
            profile.sum(dtype="i8"),
        )
        record["TIC"], record["BasePeakValue"] = total, profile[apex]
        record["BasePeakMZ"] = DEFAULT_CALIBRATION.mz(np.array(start + step * apex))
        _assign(
            self._blocks[row, 0],
            SpectrumFormatID=layout.PROFILE_FORMAT,
            SpectrumOffset=offset,
            ByteCount=size,
            PointCount=len(profile),
            UncompressedByteCount=(16 + profile.nbytes) * (self._settings.encoding == "lzf"),
            MinX=MZ_RANGE[0],
            MaxX=MZ_RANGE[1],
            MaxY=profile[apex],
        )
        self.peak_count += int(np.count_nonzero(profile))
        self.total_counts += int(total)

    def _note_centroids(self, row: int, scan: AgilentScan, offset: int, size: int) -> None:
        block, count = self._blocks[row, 1], len(scan.centroid_times)
        block["SpectrumFormatID"] = layout.CENTROID_FORMAT
        if count:
            first, last = DEFAULT_CALIBRATION.mz(scan.centroid_times[[0, -1]])
            _assign(block, SpectrumOffset=offset, ByteCount=size, PointCount=count)
            _assign(block, MinX=first, MaxX=last, MaxY=scan.centroid_heights.max())
        self.centroid_count += count

    def _describe_scans(self, scans: NDArray[np.void]) -> None:
        is_msms, is_negative = scans["ms_level"] == 2, self._settings.polarity == "-"
        _assign(
            self._records,
            ScanID=scans["id"],
            ScanMethodID=scans["ms_level"],
            TimeSegmentID=1,
            ScanTime=scans["time"] / 60,
            MSLevel=scans["ms_level"],
            ScanType=np.where(is_msms, _PRODUCT_ION, _FULL_SCAN),
            CalibrationID=CALIBRATION_ID,
            CycleNumber=scans["cycle"],
            IonMode=_ELECTROSPRAY,
            IonPolarity=is_negative,
            Fragmentor=_FRAGMENTOR_VOLTS,
            CollisionEnergy=-scans["energy"] if is_negative else scans["energy"],
            MzOfInterest=scans["precursor_mz"],
            MzIsolationWidth=ISOLATION_WIDTH * is_msms,
            SamplingPeriod=self._acquisition.axis[1],
            ChargeState=scans["charge"],
            ChromScaleFactor=1,
        )
        parents = np.where(is_msms, scans["parent"], scans["id"])
        self._records["DataDependentScanParamType"]["DDScanID"] = parents


def _assign(records: Any, **fields: Any) -> None:
    for name, values in fields.items():
        records[name] = values
