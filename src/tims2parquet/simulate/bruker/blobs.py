"""Encodes frames as the blobs of `analysis.tdf_bin` and `analysis.tsf_bin`."""

import struct
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from zstandard import ZstdCompressor

from tims2parquet.simulate.bruker.events import Words
from tims2parquet.simulate.bruker.tdf import TdfFrame
from tims2parquet.simulate.bruker.tsf import TsfFrame
from tims2parquet.simulate.lzf import lzf_compress

HEADER = struct.Struct("<II")


def with_header(second_word: int, payload: bytes = b"") -> bytes:
    """A blob starts with its length, then its scan count (TDF) or its line block's length (TSF)."""
    return HEADER.pack(HEADER.size + len(payload), second_word) + payload


def encode_codec2(frame: TdfFrame, scans: int, compressor: ZstdCompressor) -> bytes:
    bounds = scan_bounds(frame, scans)
    words = np.empty(scans + 2 * len(frame.tof), np.uint32)
    words[0] = scans
    words[1:scans] = 2 * np.diff(bounds[:-1])
    words[scans::2] = _tof_steps(frame, bounds)
    words[scans + 1 :: 2] = frame.count
    return with_header(scans, compressor.compress(_byte_planes(words)))


def encode_codec1(frame: TdfFrame, scans: int) -> bytes:
    """Each scan is its counts, with minus the number of skipped bins before each, under LZF."""
    bounds = scan_bounds(frame, scans)
    skipped = _tof_steps(frame, bounds).astype(np.int32) - 1
    words = np.column_stack([-skipped, frame.count.astype(np.int32)]).ravel()
    stream = words[words != 0].astype("<i4").tobytes()
    skips_before = np.concatenate([[0], np.cumsum(skipped != 0)])
    byte_bounds = (4 * (bounds + skips_before[bounds])).tolist()
    packed = [lzf_compress(stream[begin:end]) for begin, end in pairwise(byte_bounds)]
    offsets = np.cumsum([HEADER.size + 4 * (scans + 1), *map(len, packed)])
    return with_header(scans, offsets.astype("<u4").tobytes() + b"".join(packed))


def encode_tsf(frame: TsfFrame, compressor: ZstdCompressor) -> bytes:
    lines = frame.tof.astype("<f8").tobytes() + frame.intensity.astype("<f4").tobytes()
    if frame.width is not None:
        lines += frame.width.astype("<f4").tobytes()
    line_block = compressor.compress(lines) if lines else b""
    profile = b"" if frame.profile is None else compressor.compress(_byte_planes(frame.profile))
    return with_header(len(line_block), line_block + profile)


def scan_bounds(frame: TdfFrame, scans: int) -> NDArray[np.intp]:
    """Where each scan's peaks begin, and where the last one's end."""
    return np.searchsorted(frame.scan, np.arange(scans + 1, dtype=np.uint32))


def _tof_steps(frame: TdfFrame, bounds: NDArray[np.intp]) -> Words:
    """Each peak's distance from the one before it. A scan starts from index -1."""
    steps = np.empty_like(frame.tof)
    np.subtract(frame.tof[1:], frame.tof[:-1], out=steps[1:])
    firsts = bounds[bounds < len(steps)]
    steps[firsts] = frame.tof[firsts] + 1
    return steps


def _byte_planes(words: Words) -> memoryview:
    as_bytes = words.astype("<u4", copy=False).view(np.uint8).reshape(-1, 4)
    return np.ascontiguousarray(as_bytes.T).reshape(-1).data
