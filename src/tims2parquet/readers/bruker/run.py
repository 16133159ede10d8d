"""A TDF or TSF run behind the reader protocol."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.arrays import offsets_of, scalar
from tims2parquet.core.limits import MAX_PEAKS_PER_FRAME, MAX_SCANS_PER_FRAME, MAX_TOF_INDEX
from tims2parquet.core.options import PressureCompensation, ReadOptions
from tims2parquet.core.points import PointBuffer
from tims2parquet.errors import CorruptDataError, Finding, RunError
from tims2parquet.readers.binary import BinaryFile
from tims2parquet.readers.bruker import metadata, recalibration
from tims2parquet.readers.bruker.blobs import HEADER, Blobs
from tims2parquet.readers.bruker.frames import frame_columns, intensity_scales, read_frames
from tims2parquet.readers.bruker.header import describe
from tims2parquet.readers.bruker.mobility_models import (
    MOBILITY_COLUMNS,
    MobilityModels,
    pressure_factors,
)
from tims2parquet.readers.bruker.mz_models import MzModels, acquired_mz_rows
from tims2parquet.readers.bruker.selections import ScanRanges
from tims2parquet.readers.bruker.spectra import index_parts
from tims2parquet.readers.bruker.wal import open_database
from tims2parquet.readers.discovery import Kind, entries
from tims2parquet.readers.foreign import unconverted_data
from tims2parquet.readers.run import Run, SpectrumIndex
from tims2parquet.readers.text import to_number

_LZF, _ZSTD, _TSF_ZSTD = 1, 2, 3
_CODECS = {Kind.TDF: (_LZF, _ZSTD), Kind.TSF: (_TSF_ZSTD,)}
# Intact runs end with a few KiB of padding.
_MOST_PADDING = 16 * 1024
_PROFILE_BYTES_PER_POINT = 2
# An image has a great many small spectra, so the work for each is shared out over several.
_LINE_PEAKS_AT_ONCE = 2**17


class BrukerRun(Run):
    def __init__(self, path: Path, kind: Kind, options: ReadOptions) -> None:
        super().__init__(path, options)
        self._kind = kind
        self._dangling: list[Finding] | None = None
        with ExitStack() as resources:
            self._open_files(resources)
            with self._database.interpreting():
                self._read_frames()
            self._resources = resources.pop_all()

    def _open_files(self, resources: ExitStack) -> None:
        found, stem = entries(self.path), f"analysis.{self._kind.value.lower()}"
        for name in (stem, f"{stem}_bin"):
            if name not in found:
                raise RunError(
                    f"{self.path} has no {name}. Copy the whole run again from its source."
                )
        view = open_database(found[stem], found.get(f"{stem}-wal"), resources)
        self._database, self._wal_commits, self._findings = view
        self._binary = resources.enter_context(closing(BinaryFile(found[f"{stem}_bin"])))
        self._findings += unconverted_data(self.path)

    def _read_frames(self) -> None:
        database = self._database
        self._stored, polarities = read_frames(database)
        self._settings = settings = database.settings()
        self._blobs = Blobs(self._binary, self._stored["TimsId"], self._stored["NumPeaks"])
        stated_codec = to_number(settings.get("TimsCompressionType"))
        self._codec = self._usable_codec(stated_codec)
        is_empty = (self._stored["NumPeaks"] == 0) & (self._kind is Kind.TDF)
        self._peak_counts = _bounded(self._stored["NumPeaks"], MAX_PEAKS_PER_FRAME)
        self._state, findings = recalibration.choose_state(
            self.path,
            self._stored,
            polarities,
            self._kind is Kind.TDF,
            not self.options.acquisition_calibration,
        )
        self._findings += findings
        acquired = MzModels(
            acquired_mz_rows(database, self._stored), self._stored, settings, is_empty
        )
        self._acquired_mz = self._mz = acquired
        if self._state:
            self._mz = MzModels(self._state.mz_rows, self._state.frames, settings, is_empty)
        self._require_calibration(self._mz)
        self._findings += self._mz.findings()

        self.header = describe(settings, self._kind, self._stored["MsMsType"])
        self.header["mz_conversion"] = self._mz.conversion() + self._origin()
        self.header["calibration"] = self._state.kind if self._state else schema.AS_ACQUIRED
        self.header["details"] = {
            "compression_type": int(stated_codec) if np.isfinite(stated_codec) else None,
            "wal_commits_applied": self._wal_commits,
            "maldi_application": settings.get("MaldiApplicationType"),
            "mz_calibration": self._mz.describe_first(),
        }
        if self._state:
            self.header["details"]["calibration_state"] = self._state.description
        columns = frame_columns(database, self._stored, polarities, settings)
        columns |= self._plan_tdf(polarities) if self._kind is Kind.TDF else self._plan_tsf()
        self._window_groups, self._scan_counts = columns["window_group"], columns["scan_count"]
        self.frames = schema.build_table(schema.FRAMES, columns)

    def _usable_codec(self, stated: float) -> float:
        """Any codec will do for a run that stores no data."""
        if stated in _CODECS[self._kind]:
            return stated
        if (self._stored["NumPeaks"] > 0).any() or (self._headers()[:, 0] > HEADER.size).any():
            raise RunError(
                f"{self.path} uses the unknown codec TimsCompressionType "
                f"{self._settings.get('TimsCompressionType', '(not stated)')}. Upgrade "
                "tims2parquet, or read this run with the vendor's software.",
                "unsupported_compression",
            )
        return _CODECS[self._kind][-1]

    def _plan_tdf(self, polarities: NDArray[np.str_]) -> dict[str, Any]:
        stored, count = self._stored, len(polarities)
        scans = _bounded(stored["NumScans"], MAX_SCANS_PER_FRAME)
        if self._codec == _LZF:
            # These blobs can hold more scans than the index says.
            held = self._headers()[:, 1]
            scans = np.maximum(scans, np.where(held <= MAX_SCANS_PER_FRAME, held, 0))
        mode, calibrated = self.options.pressure_compensation, stored
        if self._state:
            # The vendor's library does not compensate the curves of a state.
            if mode != PressureCompensation.NONE:
                message = f"1/K0 follows {recalibration.FILE}, which takes no pressure compensation"
                self._findings.append(Finding("pressure_not_compensated", "info", message))
            mode, calibrated, curves = (
                PressureCompensation.NONE,
                self._state.frames,
                self._state.curves,
            )
        else:
            curves = self._database.numbers("TimsCalibration", MOBILITY_COLUMNS)
        factors, findings = pressure_factors(self._database, stored["Pressure"], polarities, mode)
        self._findings += findings
        mobility = MobilityModels(curves, calibrated, self._settings, scans, factors)
        self._require_calibration(mobility)
        self._mobility: MobilityModels | None = mobility
        self.mobilities = mobility.table()
        self.header["mobility_conversion"] = mobility.conversion() + self._origin()
        self.header["details"]["mobility_calibration"] = mobility.describe_first()
        scales = intensity_scales(stored, self._settings, self.options.stored_counts)
        self._scans, self._scales = scans, scales
        # The index may be scaled where the points are not, or the other way round.
        vendors = intensity_scales(stored, self._settings, stored=False)
        self.intensity_leeway = np.maximum(vendors, 1 / vendors)
        self._estimates = {"peaks": self._peak_counts, "centroids": np.full(count, -1)}
        return {
            **self._mz.columns(np.ones(count, bool)),
            **mobility.columns(),
            "representation": pa.repeat(scalar(schema.PROFILE), count),
            "peak_count": self._peak_counts,
            "centroid_count": np.zeros(count),
            "scan_count": scans.astype(np.float64),
        }

    def _plan_tsf(self) -> dict[str, Any]:
        settings, lines = self._settings, self._peak_counts
        stored_kinds = [
            name for name in ("line", "profile") if settings.get(f"Has{name.title()}Spectra") == "1"
        ]
        profile_bytes = np.zeros(len(lines), np.int64)
        self._is_profile = np.zeros(len(lines), bool)
        if "profile" in stored_kinds:
            byte_counts, line_bytes = self._headers().T
            profile_bytes = (byte_counts - line_bytes - HEADER.size).clip(0)
            self._is_profile = (profile_bytes > 0) | (line_bytes == 0)
        self._samples = int(np.nan_to_num(to_number(settings.get("DigitizerNumSamples"))))
        profile_points = (profile_bytes // _PROFILE_BYTES_PER_POINT).clip(0, MAX_TOF_INDEX)
        has_both = self._is_profile & (settings.get("HasLineSpectra") != "0")
        self._estimates = {
            "peaks": np.where(self._is_profile, profile_points, lines),
            "centroids": np.where(has_both, lines, -1),
        }
        if not self._is_profile.any():
            self.frames_at_once = max(_LINE_PEAKS_AT_ONCE // int(lines.max(initial=256)), 1)
        self._mobility, self.mobilities = None, schema.empty_table(schema.MOBILITIES)
        self.header["details"]["tsf_spectra"] = stored_kinds
        return {
            **self._mz.columns(self._is_profile),
            "representation": np.where(self._is_profile, schema.PROFILE, schema.CENTROID),
            "peak_count": np.where(self._is_profile, np.nan, lines),
            "centroid_count": np.where(has_both, lines, 0),
            "scan_count": np.full(len(lines), np.nan),
            "sample_count": np.where(self._is_profile, float(self._samples), np.nan),
        }

    def _origin(self) -> str:
        """What ends the names of the run's calibrations."""
        if not self._state:
            return ""
        return f", {self._state.kind} state {self._state.description['id']} of {recalibration.FILE}"

    def _recalibrated(
        self, rows: NDArray[np.int64], mz: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """An m/z that was measured in each of some frames, by the applied calibration."""
        if not self._state:
            return mz
        if self._acquired_mz.unusable:
            return np.full(len(mz), np.nan)
        return np.where(mz > 0, self._mz.mz_at(rows, self._acquired_mz.index_at(rows, mz)), mz)

    def _headers(self) -> NDArray[np.int64]:
        return np.array(list(self._blobs.readable_headers()), np.int64).reshape(-1, 2)

    def _require_calibration(self, models: MzModels | MobilityModels) -> None:
        if models.unusable is None:
            return
        if self._state:
            raise recalibration.not_understood(self.path, f"its {models.unusable}")
        if not models.can_approximate:
            raise self._database.damaged(f"{models.unusable}, and so is the acquisition range")
        if not self.options.approximate_calibration:
            raise RunError(
                f"{self.path}: {models.unusable}. --approximate-calibration takes values from the "
                "acquisition range instead, which can be several m/z units off.",
                "calibration_not_applied",
            )
        message = f"{models.unusable}; its values are approximated from the acquisition range"
        self._findings.append(Finding("calibration_not_applied", "warning", message))

    def findings(self) -> list[Finding]:
        if self._dangling is None:
            with self._database.interpreting():
                self._dangling = self._scan_ranges().dangling_references()
        findings = self._findings + self._dangling
        if self.header["closed_properly"] is False:
            message = "the acquisition was not closed properly, so the run may be incomplete"
            findings.append(Finding("not_closed_properly", "warning", message))
        offsets, end = np.nan_to_num(self._stored["TimsId"], nan=-1), 0
        if offsets.max(initial=-1) >= 0:
            end = self._binary.size
            with suppress(CorruptDataError):
                end = int(offsets.max()) + self._blobs.header(int(offsets.argmax()))[0]
        if self._binary.size - end > _MOST_PADDING:
            message = (
                f"the index ends {self._binary.size - end:,} bytes before the end of "
                f"{self._binary.path.name}, so later frames may be missing from it"
            )
            findings.append(Finding("index_ends_early", "warning", message))
        return findings

    def spectrum_parts(self) -> Iterator[SpectrumIndex]:
        with self._database.interpreting():
            ranges = self._scan_ranges()
            self._dangling = ranges.dangling_references()
            yield from index_parts(ranges, self.frames)

    def _scan_ranges(self) -> ScanRanges:
        return ScanRanges(
            self._database,
            self._stored,
            self._window_groups,
            self._scan_counts,
            self._mobility,
            self._recalibrated,
        )

    def table_parts(self, table: str) -> Iterator[pa.Table]:
        with self._database.interpreting():
            if table == "windows":
                yield self._scan_ranges().windows_table()
            elif table == "segments":
                yield metadata.segments(self._database, self._stored)
            elif table == "metadata":
                yield from metadata.metadata_parts(self._database)
            else:
                yield from metadata.property_parts(self._database)

    def estimated_points(self, table: str) -> NDArray[np.int64]:
        return self._estimates[table]

    def read_frame(self, table: str, row: int, buffer: PointBuffer) -> None:
        if self._codec == _ZSTD:
            self._blobs.read_zstd_frame(row, self._scans.item(row), self._scales.item(row), buffer)
        elif self._codec == _LZF:
            self._blobs.read_lzf_frame(row, self._scans.item(row), self._scales.item(row), buffer)
        elif table == "peaks" and self._is_profile[row]:
            self._blobs.read_profile(row, self._samples, buffer)
        else:
            self._read_lines([row], buffer)

    def read_frames(self, table: str, rows: list[int], buffer: PointBuffer) -> list[int]:
        if self.frames_at_once == 1:
            return super().read_frames(table, rows, buffer)
        return self._read_lines(rows, buffer)

    def _read_lines(self, rows: list[int], buffer: PointBuffer) -> list[int]:
        begin, has_widths = buffer.count, self._settings.get("HasLineSpectraPeakWidth") == "1"
        counts = self._blobs.read_lines(rows, has_widths, buffer)
        indices = buffer.filled.mz[begin:]
        self._mz.calibrations.convert(np.array(rows, np.int64), offsets_of(counts), indices)
        return counts

    def frame_checksum(self, table: str, row: int) -> int:
        return self._blobs.checksum(row)

    def close(self) -> None:
        self._resources.close()


def _bounded(counts: NDArray[np.float64], limit: int) -> NDArray[np.int64]:
    """Counts to plan by. A frame that claims an impossible one fails when it is read."""
    return np.where((counts >= 0) & (counts <= limit), counts, 0).astype(np.int64)
