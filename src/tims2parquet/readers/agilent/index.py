"""MSScan.bin: the format table, and a record for each scan that points at its blocks."""

import struct
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.limits import require_within
from tims2parquet.errors import CorruptDataError, RunError
from tims2parquet.readers.agilent.folder import FILE_HEADER_BYTES, Folder
from tims2parquet.readers.agilent.formats import PEAK_FILE, PROFILE_FILE, Format, parse_formats
from tims2parquet.readers.agilent.records import (
    BLOCK_ELEMENT,
    Layout,
    Records,
    read_layout,
    record_type,
)
from tims2parquet.readers.binary import BinaryFile

INDEX_FILE, _SCHEMA_FILE = "MSScan.bin", "MSScan.xsd"

#: Where a block is. `scan` is its drift bin, in ion-mobility runs.
BLOCK = np.dtype(
    [("format", "i4"), ("scan", "i4"), ("offset", "i8"), ("bytes", "i4"), ("points", "i4")]
)
Blocks = NDArray[np.void]
NO_FORMAT = -1

_HEADER = struct.Struct("<6i")
_MOST_BLOCKS = 16
_MOST_TABLE_BYTES = 2**16
_PROBED_RECORDS = 8

_BLOCK_FIELDS = ("SpectrumFormatID", "SpectrumOffset", "ByteCount", "PointCount")
_MOBILITY_BLOCK_FIELDS = [
    [f"{kind}{field}" for field in ("SpecFmtId", "Offset", "ByteCount", "PointCount")]
    for kind in ("MsProf", "MsPeak")
]
# These runs have millions of records, so only what is needed is kept.
_MOBILITY_FIELDS = {"ScanID", "FrameID", "DriftBin"}.union(*_MOBILITY_BLOCK_FIELDS)


class Index:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        try:
            with closing(folder.open(INDEX_FILE)) as file:
                self._read(file)
        except CorruptDataError as error:
            raise folder.damaged(INDEX_FILE, error) from None

    def _read(self, file: BinaryFile) -> None:
        header = _HEADER.unpack(file.read(FILE_HEADER_BYTES, _HEADER.size))
        major_version, self.analyser, blocks, format_count, _, first = header
        require_within(blocks, _MOST_BLOCKS, "blocks in a scan")
        table_start = FILE_HEADER_BYTES + _HEADER.size
        require_within(first - table_start, _MOST_TABLE_BYTES, "bytes of format table")
        table = file.read(table_start, first - table_start)
        self.formats, self._unknown_formats = parse_formats(table, format_count)

        layout = read_layout(self._folder, _SCHEMA_FILE, "ScanRecordType", blocks)
        self.version = self._folder.required_xml(_SCHEMA_FILE).get("version", str(major_version))
        self.has_mobility = "DriftBin" in layout
        self.block_prefixes = [f"{BLOCK_ELEMENT}{number}." for number in range(max(blocks, 1))]
        if self.has_mobility:
            self._block_fields = _MOBILITY_BLOCK_FIELDS[: 1 + ("MsPeakOffset" in layout)]
        else:
            self._block_fields = [[p + name for name in _BLOCK_FIELDS] for p in self.block_prefixes]
        if layout.get("ChromScaleFactor") == np.dtype("<f8"):
            # Some schemas declare this field wider than it is stored.
            narrower = layout | {"ChromScaleFactor": np.dtype("<f4")}
            layout = max(layout, narrower, key=lambda each: self._fit(file, first, each))
        wanted = _MOBILITY_FIELDS if self.has_mobility else None
        self.records = Records(self._folder, file, first, layout, wanted)
        for fields in self._block_fields:
            self.records.require(*fields)

    def _fit(self, file: BinaryFile, first: int, layout: Layout) -> tuple[int, bool]:
        """How many of the first records name a known format, and whether the file ends evenly."""
        kind, format_field = record_type(layout), self._block_fields[0][0]
        count, left_over = divmod(file.size - first, kind.itemsize)
        probed = np.frombuffer(file.read(first, min(count, _PROBED_RECORDS) * kind.itemsize), kind)
        ids = probed[format_field].tolist() if format_field in layout else []
        return sum(key in self.formats for key in ids), not left_over

    def where(self, blocks: Blocks, test: Callable[[Format], Any]) -> NDArray[np.bool_]:
        """Which blocks have a format that passes `test`."""
        return np.isin(blocks["format"], [key for key, each in self.formats.items() if test(each)])

    def blocks(self) -> tuple[Blocks, Blocks]:
        """Each record's block in MSProfile.bin and in MSPeak.bin; `NO_FORMAT` where it has none.

        A block whose format is not in the table counts as the first, so that its frame fails.
        """
        chosen = {file: no_blocks(self.records.count) for file in (PROFILE_FILE, PEAK_FILE)}
        for fields in reversed(self._block_fields):
            blocks = self._blocks_of(fields)
            in_peak_file = self._lie_in(blocks, PEAK_FILE)
            is_used = blocks["points"] > 0
            in_profile_file = self._lie_in(blocks, PROFILE_FILE)
            for file, own in (
                (PEAK_FILE, in_peak_file),
                (PROFILE_FILE, in_profile_file | (is_used & ~in_peak_file)),
            ):
                own = own & (is_used | (chosen[file]["points"] == 0))
                chosen[file][own] = blocks[own]
        return chosen[PROFILE_FILE], chosen[PEAK_FILE]

    def _blocks_of(self, fields: list[str]) -> Blocks:
        records, blocks = self.records, np.empty(self.records.count, BLOCK)
        format_id, offset, byte_count, point_count = fields
        blocks["format"], blocks["offset"] = records.labels(format_id), records.integers(offset)
        blocks["bytes"], blocks["points"] = records.labels(byte_count), records.labels(point_count)
        blocks["scan"] = records.labels("DriftBin")
        if self.has_mobility:
            # A drift bin without data has no bytes, or -1 in every field.
            blocks["points"][blocks["bytes"] <= 0] = 0
        return blocks

    def _lie_in(self, blocks: Blocks, file: str) -> NDArray[np.bool_]:
        unknown = [key for key, each in self._unknown_formats.items() if each.file == file]
        is_unknown = np.isin(blocks["format"], unknown) & (blocks["points"] > 0)
        return self.where(blocks, lambda each: each.file == file) | is_unknown

    def require_known(self, blocks: Blocks, is_missing: Callable[[str], bool]) -> None:
        """Refuse the run if any of these blocks is stored, in a format that is unknown."""
        used = blocks["format"][blocks["points"] > 0]
        for key, (problem, file) in self._unknown_formats.items():
            if (used == key).any() and not (file and is_missing(file)):
                raise RunError(
                    f"{self._folder.path} stores spectra in an unknown format: {INDEX_FILE} "
                    f"declares {problem}. Upgrade tims2parquet, or read this run with the vendor's "
                    "software.",
                    "unsupported_compression",
                )


def no_blocks(count: int) -> Blocks:
    blocks = np.zeros(count, BLOCK)
    blocks["format"] = NO_FORMAT
    return blocks
