"""The frames in `analysis.tdf_bin` or `analysis.tsf_bin`, checked against the index."""

import math
import struct
import threading
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import zstandard
from numpy.typing import NDArray

from tims2parquet.core.arrays import pooled
from tims2parquet.core.limits import (
    MAX_PEAKS_PER_FRAME,
    MAX_SCANS_PER_FRAME,
    MAX_TOF_INDEX,
    require_within,
)
from tims2parquet.core.points import PointBuffer, stored_checksum
from tims2parquet.errors import CorruptDataError
from tims2parquet.readers import lzf
from tims2parquet.readers.binary import BinaryFile, Reader
from tims2parquet.readers.bruker import codecs

HEADER = struct.Struct("<II")

_LINE_BYTES = 12
# A further array of widths, of a number type that is not documented.
_LINE_BYTES_WITH_WIDTHS = 20

_per_thread = threading.local()


class Blobs:
    """A blob starts with its byte count, and a scan count (TDF) or a line byte count (TSF)."""

    def __init__(self, file: BinaryFile, offsets: NDArray[np.float64], peaks: NDArray[np.float64]):
        self._file = file
        self._offsets, self._peaks = offsets, np.nan_to_num(peaks)

    def _offset(self, row: int) -> int | None:
        offset = self._offsets.item(row)
        return None if math.isnan(offset) else int(offset)

    def header(self, row: int, read: Reader | None = None) -> tuple[int, int]:
        offset = self._offset(row)
        if offset is None:
            return HEADER.size, 0
        byte_count, second = HEADER.unpack((read or self._file.read)(offset, HEADER.size))
        if byte_count < HEADER.size:
            raise CorruptDataError(f"its blob claims {byte_count} bytes, less than its own header")
        return byte_count, second

    def readable_headers(self) -> Iterator[tuple[int, int]]:
        """Every frame's header, with zeros for one that will fail when its frame is read."""
        for row in range(len(self._offsets)):
            header = (0, 0)
            with suppress(CorruptDataError):
                header = self.header(row)
            yield header

    def read_zstd_frame(self, row: int, scans: int, scale: float, buffer: PointBuffer) -> None:
        blob, stored_scans, peaks = self._blob(row, buffer)
        if len(blob) <= HEADER.size:
            return
        _require_scans(stored_scans, scans, stored_scans == scans)
        size = 4 * (scans + 2 * peaks)
        planes = _inflate(blob[HEADER.size :], size, size, peaks).reshape(4, -1)
        scan, tof, _, intensity = buffer.reserve(peaks)
        buffer.commit(_checked(codecs.decode_planes(planes, scale, scan, tof, intensity), peaks))

    def read_lzf_frame(self, row: int, scans: int, scale: float, buffer: PointBuffer) -> None:
        blob, stored_scans, peaks = self._blob(row, buffer)
        if len(blob) <= HEADER.size:
            return
        _require_scans(stored_scans, scans, stored_scans <= scans)
        if HEADER.size + 4 * (stored_scans + 1) > len(blob):
            raise CorruptDataError(codecs.CAUSES[codecs.BAD_SCAN_TABLE])
        if 4 * peaks > lzf.MAX_EXPANSION * len(blob):
            raise _mismatch(peaks)
        bounds = np.frombuffer(blob, np.uint32, stored_scans + 1, HEADER.size)
        # A scan has a jump before each peak at most, and a few words to spare.
        room = lzf.with_words(pooled(4 * (2 * peaks + 1024), np.uint8))
        scan, tof, _, intensity = buffer.reserve(peaks + 1)
        data = lzf.with_words(np.frombuffer(blob, np.uint8))
        found = codecs.decode_lzf_scans(*data, bounds, *room, scale, scan, tof, intensity)
        buffer.commit(_checked(found, peaks))

    def read_lines(self, rows: list[int], has_widths: bool, buffer: PointBuffer) -> list[int]:
        """Append line spectra with their fractional indices as `mz`, and count their peaks."""
        offsets = np.nan_to_num(self._offsets[rows])
        read = self._file.read_ahead(int(offsets.min()), int(offsets.max()))
        peak_bytes = _LINE_BYTES_WITH_WIDTHS if has_widths else _LINE_BYTES
        indices, heights, counts = [], [], []
        for row in rows:
            blob, line_bytes, peaks = self._blob(row, buffer, read)
            line, _ = _split_tsf(blob, line_bytes)
            if len(blob) <= HEADER.size or not (line or peaks):
                counts.append(0)
                continue
            data = _inflate(line, peaks * _LINE_BYTES, peaks * peak_bytes, peaks).data
            indices.append(data[: 8 * peaks])
            heights.append(data[8 * peaks : _LINE_BYTES * peaks])
            counts.append(peaks)
        _, _, mz, intensity = buffer.reserve(sum(counts))
        stored = np.frombuffer(b"".join(indices)), np.frombuffer(b"".join(heights), np.float32)
        if not codecs.copy_line(*stored, mz, intensity):
            raise CorruptDataError("its line spectrum holds impossible numbers")
        buffer.commit(len(mz))
        return counts

    def read_profile(self, row: int, samples: int, buffer: PointBuffer) -> None:
        blob, line_bytes, _ = self._blob(row, buffer)
        _, profile = _split_tsf(blob, line_bytes)
        if not profile:
            return
        require_within(samples, MAX_TOF_INDEX, "digitizer samples")
        planes = _inflate(profile, 4 * samples, 4 * samples, None).reshape(4, -1)
        _, tof, _, intensity = buffer.reserve(samples)
        buffer.commit(codecs.decode_profile(planes, tof, intensity))

    def checksum(self, row: int) -> int:
        offset = self._offset(row)
        return (
            0
            if offset is None
            else stored_checksum(offset, self._file.read(offset, self.header(row)[0]))
        )

    def _blob(
        self, row: int, buffer: PointBuffer, read: Reader | None = None
    ) -> tuple[memoryview, int, int]:
        offset, peaks = self._offset(row), int(self._peaks.item(row))
        require_within(peaks, MAX_PEAKS_PER_FRAME, "peaks")
        byte_count, second = self.header(row, read)
        if offset is None:
            return memoryview(b""), second, peaks
        blob = (read or self._file.read)(offset, byte_count)
        buffer.checksum += stored_checksum(offset, blob)
        return memoryview(blob), second, peaks


def _require_scans(stored: int, indexed: int, consistent: bool) -> None:
    require_within(stored, MAX_SCANS_PER_FRAME, "scans")
    if not consistent:
        raise CorruptDataError(f"its blob has {stored:,} scans and the index says {indexed:,}")


def _split_tsf(blob: memoryview, line_bytes: int) -> tuple[memoryview, memoryview]:
    payload = blob[HEADER.size :]
    if line_bytes > len(payload):
        raise CorruptDataError("its line spectrum is longer than its blob")
    return payload[:line_bytes], payload[line_bytes:]


def _inflate(data: memoryview, least: int, most: int, peaks: int | None) -> NDArray[np.uint8]:
    """One zstd frame, whose size follows from the count of `peaks` or from the digitizer."""
    if not hasattr(_per_thread, "decompressor"):
        _per_thread.decompressor = zstandard.ZstdDecompressor()
    try:
        # The library allocates whatever size the stream declares, so look before it does.
        size = zstandard.frame_content_size(data)
        if size == -1 or least <= size <= most:
            inflated = _per_thread.decompressor.decompress(data, max_output_size=max(most, 1))
            size = len(inflated)
    except zstandard.ZstdError as error:
        raise CorruptDataError(f"it is not valid zstd data ({error})") from None
    if least <= size <= most:
        return np.frombuffer(inflated, np.uint8)
    if peaks is None:
        raise CorruptDataError(f"its profile has {size:,} bytes where {least:,} are due")
    raise _mismatch(peaks)


def _checked(found: int, peaks: int) -> int:
    if found == peaks:
        return found
    if found >= 0 or found == codecs.TOO_MANY_PEAKS:
        raise _mismatch(peaks)
    raise CorruptDataError(codecs.CAUSES[found])


def _mismatch(peaks: int) -> CorruptDataError:
    cause = f"its blob does not hold the {peaks:,} peaks that the index says"
    return CorruptDataError(cause, "peak_count_mismatch")
