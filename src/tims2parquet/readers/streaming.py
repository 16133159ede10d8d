"""Any run's frames as chunks of points, and as Arrow batches."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core import arguments, schema
from tims2parquet.core.arrays import positions_in, split_by_weight
from tims2parquet.core.options import thread_count
from tims2parquet.core.points import Chunk, PointBuffer
from tims2parquet.core.threads import map_in_order
from tims2parquet.errors import BadFrameError, CorruptDataError, Finding, RunError
from tims2parquet.readers.run import Run

CHUNK_POINTS = 2**17
BATCH_POINTS = 2**19
# Counting a frame as some points bounds the frames in a batch of a sparse run.
FRAME_WEIGHT = 64


def read_frames(
    run: Run, table: str, rows: list[int], buffer: PointBuffer, bad_frames: list[Finding] | None
) -> list[int]:
    """Append some frames' points and count them. A bad one is noted in `bad_frames`, or raised."""
    before, checksum = buffer.count, buffer.checksum
    try:
        counts = run.read_frames(table, rows, buffer)
        run.intensity_limits.require(rows, counts, buffer.intensities_from(before))
    except CorruptDataError as error:
        buffer.commit(before - buffer.count)
        if len(rows) > 1:
            buffer.checksum = checksum
            return [read_frames(run, table, [row], buffer, bad_frames)[0] for row in rows]
        frame = int(run.axes.frame_ids[rows[0]])
        problem = f"frame {frame} cannot be read: {error}"
        if bad_frames is None:
            raise BadFrameError(
                f"{run.path}: {problem}. Copy the run again from its source, or leave "
                "out such frames with --skip-bad-frames."
            ) from None
        bad_frames.append(Finding(error.code, "error", problem, frame))
        return [0]
    return counts


def read_chunks(
    run: Run,
    table: str,
    rows: NDArray[np.int64],
    bad_frames: list[Finding] | None,
    chunk_points: int = CHUNK_POINTS,
) -> Iterator[Chunk]:
    """Decode frames of one shape, with `bad_frames` as in `read_frames`."""
    shape = run.axes.shape(table, rows[0])
    pending = rows.tolist()
    while pending:
        buffer, counts = PointBuffer(3 * chunk_points), list[int]()
        while len(counts) < len(pending) and buffer.count < chunk_points:
            group = pending[len(counts) : len(counts) + run.frames_at_once]
            counts += read_frames(run, table, group, buffer, bad_frames)
        yield Chunk.calibrated(
            run.axes, shape, pending[: len(counts)], counts, buffer.filled, buffer.checksum
        )
        del pending[: len(counts)], buffer


def plan_batches(run: Run, table: str, rows: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
    """Cut frames, in their order, into batches of one shape and a modest size."""
    estimates = run.estimated_points(table)
    rows = rows[estimates[rows] >= 0]
    changes = np.flatnonzero(np.diff(run.axes.shape_codes(table)[rows])) + 1
    for alike in np.split(rows, changes):
        for part in split_by_weight(estimates[alike] + FRAME_WEIGHT, BATCH_POINTS):
            yield alike[part]


def stream_points(
    run: Run, table: str, frames: Iterable[int] | None, exact_mz: bool, threads: int | None
) -> pa.RecordBatchReader:
    def read(rows: NDArray[np.int64]) -> list[pa.RecordBatch]:
        chunks = read_chunks(run, table, rows, [] if run.options.skip_bad_frames else None)
        return [chunk.to_batch(run.axes, exact_mz) for chunk in chunks if chunk.offsets[-1]]

    plans = plan_batches(run, table, _rows_of(run, frames))
    batches = map_in_order(read, plans, thread_count(threads))
    return pa.RecordBatchReader.from_batches(schema.PEAKS, chain.from_iterable(batches))


def _rows_of(run: Run, frames: Iterable[int] | None) -> NDArray[np.int64]:
    if frames is None:
        return np.arange(len(run.frames))
    if not arguments.is_collection(frames):
        raise arguments.refusal("frames", frames, "Give a list of frame ids")
    wanted = np.array([arguments.whole("A frame", frame, -(2**31)) for frame in frames], np.int64)
    rows = positions_in(run.axes.frame_ids, wanted)
    if (rows < 0).any():
        raise RunError(
            f"{run.path} has no frame {wanted[rows < 0][0]}. Its ids are in run.frames['frame']."
        )
    return np.unique(rows)
