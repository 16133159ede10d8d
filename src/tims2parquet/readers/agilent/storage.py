"""The blocks in MSProfile.bin and MSPeak.bin, checked against the index."""

import struct
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.arrays import pooled
from tims2parquet.core.limits import (
    MAX_BLOCK_BYTES,
    MAX_PEAKS_PER_FRAME,
    MAX_TOF_INDEX,
    require_within,
)
from tims2parquet.core.points import Columns, PointBuffer, stored_checksum
from tims2parquet.errors import CorruptDataError
from tims2parquet.readers import lzf
from tims2parquet.readers.agilent import codecs
from tims2parquet.readers.agilent.folder import FILE_HEADER_BYTES, Folder
from tims2parquet.readers.agilent.formats import LZF, PEAK_FILE, PROFILE_FILE, RUN_LENGTH, Format
from tims2parquet.readers.agilent.index import Blocks

_RUN_LENGTH_HEADER = struct.Struct("<16xIi")
_RUN_LENGTH_MARK = 0x90 << 24
# However the 16 bytes of an axis are compressed, they and the next token lie within this.
_HEAD_BYTES = 128


class Block(NamedTuple):
    """One row of `Blocks`."""

    format: int
    scan: int
    offset: int
    bytes: int
    points: int


class Storage:
    def __init__(self, folder: Folder, formats: dict[int, Format], resources: ExitStack) -> None:
        self._formats = formats
        opened = {
            name: resources.enter_context(closing(folder.open(name)))
            for name in (PROFILE_FILE, PEAK_FILE)
            if folder.has(name)
        }
        self._files = {name: file for name, file in opened.items() if file.size}

    def is_missing(self, name: str) -> bool:
        """Whether a data file was deleted or emptied, as is done to save space."""
        return name not in self._files or self._files[name].size == FILE_HEADER_BYTES

    def axes(self, blocks: Blocks) -> NDArray[np.float64]:
        """The start and step that each sampled block opens with; NaN if they cannot be read."""
        axes = np.full((len(blocks), 2), np.nan)
        for key, layout in self._formats.items():
            rows = np.flatnonzero((blocks["format"] == key) & (blocks["points"] > 0))
            if layout.is_sampled and len(rows) and layout.file in self._files:
                axes[rows] = self._axes_of(blocks[rows], layout)
        return np.where(np.isfinite(axes).all(axis=1, keepdims=True), axes, np.nan)

    def _axes_of(self, blocks: Blocks, layout: Format) -> NDArray[np.float64]:
        file, width = self._files[layout.file], layout.axis_bytes
        stride = _HEAD_BYTES if layout.compression == LZF else width
        sizes = blocks["bytes"].astype(np.int64).clip(0, stride)
        # Where nothing is read, these bytes remain, and as floats they are NaN.
        gathered = bytearray(b"\xff") * (stride * len(blocks))
        places = zip(blocks["offset"].tolist(), sizes.tolist(), strict=True)
        for row, (offset, size) in enumerate(places):
            with suppress(CorruptDataError):
                gathered[row * stride : row * stride + size] = file.read(offset, size)
        heads = np.frombuffer(gathered, np.uint8).reshape(-1, stride)
        axes = heads[:, :width].copy()
        if layout.compression == LZF:
            packed = blocks["bytes"] != layout.plain_size(blocks["points"].astype(np.int64))
            source = lzf.with_words(np.frombuffer(bytes(gathered), np.uint8))
            out = lzf.with_words(np.empty(width + lzf.LONGEST_TOKEN + lzf.SPARE_BYTES, np.uint8))
            for row in np.flatnonzero(packed).tolist():
                out[0][:width] = 0xFF
                lzf.decompress(*source, row * stride, row * stride + sizes[row], *out)
                axes[row] = out[0][:width]
        return axes.view(layout.x_type)

    def format_of(self, block: Block) -> Format:
        if block.format not in self._formats:
            raise CorruptDataError(f"its format {block.format} is not in the run's format table")
        return self._formats[block.format]

    def checksum(self, block: Block) -> int:
        return stored_checksum(block.offset, self._read(block, self.format_of(block)))

    def _read(self, block: Block, layout: Format) -> bytes:
        if layout.file not in self._files:
            raise CorruptDataError(f"its data is in {layout.file}, which is missing or empty")
        return self._files[layout.file].read(block.offset, block.bytes)

    def load(self, block: Block, layout: Format, buffer: PointBuffer) -> NDArray[np.uint8]:
        """A block's bytes, with LZF undone. They are valid until this thread loads another."""
        most = MAX_TOF_INDEX if layout.is_sampled else MAX_PEAKS_PER_FRAME
        require_within(block.points, most, "points")
        content = self._read(block, layout)
        buffer.checksum += stored_checksum(block.offset, content)
        stored = np.frombuffer(content, np.uint8)
        size = layout.plain_size(block.points)
        if layout.compression == RUN_LENGTH:
            if block.bytes < _RUN_LENGTH_HEADER.size:
                raise CorruptDataError("its run-length block is shorter than its own header")
            return stored
        if block.bytes == size:
            return stored
        if layout.compression != LZF or size > lzf.MAX_EXPANSION * block.bytes:
            raise _mismatch(block)
        require_within(size, MAX_BLOCK_BYTES, "bytes")
        expanded = pooled(size + lzf.SPARE_BYTES, np.uint8)
        found = lzf.decompress(*lzf.with_words(stored), 0, len(stored), *lzf.with_words(expanded))
        if found == lzf.CORRUPT:
            raise CorruptDataError("it is not valid LZF data")
        if found != size:
            raise _mismatch(block)
        return expanded[:size]


def most_points(block: Block, layout: Format) -> int:
    """The room that decoding a loaded block needs."""
    return min(block.points, block.bytes) if layout.compression == RUN_LENGTH else block.points


def axis_of(data: NDArray[np.uint8], layout: Format) -> list[float]:
    return np.frombuffer(data, layout.x_type, 2).tolist()


def decode_profile(
    data: NDArray[np.uint8], block: Block, layout: Format, first: int, out: Columns
) -> int:
    """Fill in `tof`, counted from `first`, and `intensity`. Gives the number of points."""
    if layout.compression == RUN_LENGTH:
        word, negated_start = _RUN_LENGTH_HEADER.unpack_from(data.data)
        if word != _RUN_LENGTH_MARK | block.points:
            raise _mismatch(block)
        if negated_start > 0:
            raise CorruptDataError(codecs.CAUSES[codecs.OUTSIDE_AXIS])
        stream, end = data[_RUN_LENGTH_HEADER.size :], first + block.points
        found = codecs.decode_runs(stream, first - negated_start, end, out.tof, out.intensity)
    else:
        samples = np.frombuffer(data, layout.y_type, block.points, layout.axis_bytes)
        found = codecs.drop_zeros(samples, first, out.tof, out.intensity)
    if found < 0:
        raise CorruptDataError(codecs.CAUSES[found])
    return found


def decode_list(data: NDArray[np.uint8], block: Block, layout: Format, out: Columns) -> None:
    """Fill in `intensity`, and `mz` with x as it is stored."""
    x = np.frombuffer(data, layout.x_type, block.points)
    y = np.frombuffer(data, layout.y_type, block.points, x.nbytes)
    # Widening a corrupt float can signal; the caller refuses what is not finite.
    with np.errstate(invalid="ignore"):
        out.mz[:], out.intensity[:] = x, y


def _mismatch(block: Block) -> CorruptDataError:
    cause = f"its block does not hold the {block.points:,} points that the index says"
    return CorruptDataError(cause, "peak_count_mismatch")
