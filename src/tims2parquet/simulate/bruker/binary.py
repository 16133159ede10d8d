"""Streams a run's frames into its `_bin` file, drawing batches of them on several threads."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from zstandard import ZstdCompressor

from tims2parquet.core.threads import map_in_order
from tims2parquet.simulate.bruker.blobs import (
    encode_codec1,
    encode_codec2,
    encode_tsf,
    scan_bounds,
    with_header,
)
from tims2parquet.simulate.bruker.plan import Beam, Plan
from tims2parquet.simulate.bruker.schedule import Records, Segment
from tims2parquet.simulate.bruker.tdf import TdfFrame, TdfSource
from tims2parquet.simulate.bruker.tsf import TsfFrame, draw_spectrum

# `offset` is -1 for a frame with no blob.
STORED = np.dtype([("offset", "i8"), ("total", "i8"), ("largest", "i8"), ("fullest_scan", "i8")])
BATCH_PEAKS = 1_000_000
BATCH_FRAMES = 64
BLOB_ALIGNMENT = 64

Truth = dict[int, TdfFrame | TsfFrame]


class _Drawn(NamedTuple):
    frame_id: int
    blob: bytes
    total: int
    largest: int
    fullest_scan: int
    truth: TdfFrame | TsfFrame | None


def write_binary(path: Path, plan: Plan) -> tuple[Records, Truth]:
    """Write every blob. Returns what the index needs of each frame, and the truth if it is kept."""
    stored = np.zeros(len(plan.schedule.frames), STORED)
    truth: Truth = {}
    blobless = set(plan.settings.blobless_frames)
    with path.open("wb") as file:
        file.write(bytes(BLOB_ALIGNMENT))
        for drawn in _draw_in_order(plan):
            offset = -1
            if drawn.frame_id not in blobless:
                offset = file.tell()
                file.write(drawn.blob + bytes(-len(drawn.blob) % BLOB_ALIGNMENT))
            stored[drawn.frame_id - 1] = offset, drawn.total, drawn.largest, drawn.fullest_scan
            if drawn.truth is not None:
                truth[drawn.frame_id] = drawn.truth
    return stored, truth


def _draw_in_order(plan: Plan) -> Iterator[_Drawn]:
    for segment in plan.schedule.segments:
        source = None if plan.settings.tsf else TdfSource(plan, segment)
        draw = partial(_draw_batch, plan, segment, source)
        batches = _batches(plan.schedule.frames[segment.rows])
        for batch in map_in_order(draw, batches, plan.settings.threads):
            yield from batch


def _batches(frames: Records) -> list[Records]:
    batch = np.cumsum(np.maximum(frames["peaks"], BATCH_PEAKS // BATCH_FRAMES)) // BATCH_PEAKS
    return np.split(frames, np.flatnonzero(np.diff(batch)) + 1)


def _draw_batch(
    plan: Plan, segment: Segment, source: TdfSource | None, frames: Records
) -> list[_Drawn]:
    settings = plan.settings
    beam = Beam(plan, segment, frames)
    random = settings.random("frames", int(frames["id"][0]))
    compressor = ZstdCompressor(level=1)
    scans = settings.stored_scans
    batch = []
    for frame in frames:
        content: TdfFrame | TsfFrame
        if source is None:
            content = draw_spectrum(plan, beam, frame, random)
            blob, counts, fullest_scan = encode_tsf(content, compressor), content.intensity, 0
        else:
            content = source.draw(beam, frame, random)
            counts, fullest_scan = content.count, int(np.diff(scan_bounds(content, scans)).max())  # type: ignore[assignment]
            if not len(counts):
                blob = with_header(scans)
            elif settings.codec == 1:
                blob = encode_codec1(content, scans)
            else:
                blob = encode_codec2(content, scans, compressor)
        total, largest = int(counts.sum(dtype=np.float64)), int(counts.max(initial=0))
        truth = content if settings.keep_truth else None
        batch.append(_Drawn(int(frame["id"]), blob, total, largest, fullest_scan, truth))
    return batch
