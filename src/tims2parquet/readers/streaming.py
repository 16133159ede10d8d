"""Any run's frames as chunks, Arrow batches and spectra."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.conversion.tiling import Block
from tims2parquet.core import schema
from tims2parquet.core.arrays import numbers, positions_in, split_by_weight
from tims2parquet.core.points import Chunk, PointBuffer
from tims2parquet.core.threads import map_in_order
from tims2parquet.errors import BadFrameError, CorruptDataError, Finding, RunError
from tims2parquet.spectra.summing import Selections, Spectra, sum_spectra

if TYPE_CHECKING:
    from tims2parquet.readers.run import Run

CHUNK_POINTS = 2**17
_BATCH_POINTS = 2**19
# Counting a frame as some points bounds the frames in a batch of a sparse run.
_FRAME_WEIGHT = 64


def read_chunks(
    run: "Run",
    table: str,
    rows: NDArray[np.int64],
    bad_frames: list[Finding] | None,
    chunk_points: int = CHUNK_POINTS,
) -> Iterator[Chunk]:
    """Decode frames of one shape. A bad one is noted in `bad_frames`, or raised without it."""
    shape = run.axes.shape(table, rows[0])
    pending = rows.tolist()
    while pending:
        buffer, counts = PointBuffer(3 * chunk_points), []
        for row in pending:
            before = buffer.count
            try:
                run.read_frame(table, row, buffer)
            except CorruptDataError as error:
                frame = int(run.axes.frame_ids[row])
                problem = f"frame {frame} cannot be read: {error}"
                if bad_frames is None:
                    raise BadFrameError(
                        f"{run.path}: {problem}. Copy the run again from its source, or leave "
                        "out such frames with --skip-bad-frames."
                    ) from None
                bad_frames.append(Finding(error.code, "error", problem, frame))
            counts.append(buffer.count - before)
            if buffer.count >= chunk_points:
                break
        yield Chunk.calibrated(run.axes, shape, pending[: len(counts)], counts, buffer.filled)
        del pending[: len(counts)], buffer


def plan_batches(run: "Run", table: str, rows: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
    """Cut frames, in their order, into batches of one shape and a modest size."""
    estimates = run.estimated_points(table)
    rows = rows[estimates[rows] >= 0]
    changes = np.flatnonzero(np.diff(run.axes.shape_codes(table)[rows])) + 1
    for alike in np.split(rows, changes):
        for part in split_by_weight(estimates[alike] + _FRAME_WEIGHT, _BATCH_POINTS):
            yield alike[part]


def stream_points(
    run: "Run", table: str, frames: Iterable[int] | None, exact_mz: bool, threads: int | None
) -> pa.RecordBatchReader:
    def read(rows: NDArray[np.int64]) -> list[pa.RecordBatch]:
        chunks = read_chunks(run, table, rows, [] if run.options.skip_bad_frames else None)
        return [chunk.to_batch(run.axes, exact_mz) for chunk in chunks if chunk.offsets[-1]]

    batches = map_in_order(read, plan_batches(run, table, _rows_of(run, frames)), threads)
    return pa.RecordBatchReader.from_batches(schema.PEAKS, chain.from_iterable(batches))


def stream_spectra(
    run: "Run", mobility: bool, centroid: bool, threads: int | None
) -> pa.RecordBatchReader:
    spectra, selections = run.spectrum_index()
    selected_rows = positions_in(run.axes.frame_ids, selections["frame"].to_numpy())
    estimates = {table: run.estimated_points(table) for table in schema.POINT_TABLES}
    from_centroids = (estimates["centroids"] >= 0) & centroid
    _require_views(run, selected_rows, mobility, centroid, from_centroids)
    owners = selections["spectrum"].to_numpy()
    starts = np.searchsorted(owners, np.arange(len(spectra) + 1))

    def read(part: slice) -> pa.RecordBatch:
        own = slice(starts[part.start], starts[part.stop])
        rows, bad_frames = np.unique(selected_rows[own]), list[Finding]()
        noted = bad_frames if run.options.skip_bad_frames else None
        tiles = [
            *_sorted_points(run, "peaks", rows[~from_centroids[rows]], noted),
            *_sorted_points(run, "centroids", rows[from_centroids[rows]], noted),
        ]
        points = pa.Table.from_batches(tiles, schema.PEAKS)
        arrays = sum_spectra(
            points, Selections.from_table(selections[own], run.axes), run.axes, mobility
        )
        skipped = [finding.frame for finding in bad_frames]
        return _spectrum_batch(mark_incomplete(spectra[part], selections[own], skipped), arrays)

    # A frame's points are shared out among the spectra that draw on it.
    shares = (estimates["peaks"].clip(0) + _FRAME_WEIGHT)[selected_rows]
    shares = shares / np.bincount(selected_rows)[selected_rows]
    parts = split_by_weight(np.bincount(owners, shares), _BATCH_POINTS)
    fields = [*schema.SPECTRA, *((name, pa.list_(pa.float64())) for name in _lists(mobility))]
    return pa.RecordBatchReader.from_batches(pa.schema(fields), map_in_order(read, parts, threads))


def mark_incomplete(spectra: pa.Table, selections: pa.Table, skipped: list[int | None]) -> pa.Table:
    """`spectra` with `incomplete` set for those that draw on a skipped frame."""
    lost = pc.is_in(selections["frame"], value_set=pa.array(skipped, pa.int32()))
    affected = selections["spectrum"].filter(lost).combine_chunks()
    return schema.with_columns(spectra, incomplete=pc.is_in(spectra["spectrum"], affected))


def _require_views(
    run: "Run",
    rows: NDArray[np.int64],
    mobility: bool,
    centroid: bool,
    from_centroids: NDArray[np.bool_],
) -> None:
    if mobility and not run.axes.has_scan.any():
        raise RunError(f"{run.path} has no ion mobility. Leave out the mobility option.")
    is_profile = numbers(pc.equal(run.frames["representation"], schema.PROFILE), np.bool_, False)
    if centroid and (is_profile & ~from_centroids)[rows].any():
        raise RunError(
            f"{run.path} has spectra without instrument centroids. Leave out the centroid option."
        )


def _sorted_points(
    run: "Run", table: str, rows: NDArray[np.int64], bad_frames: list[Finding] | None
) -> Iterator[pa.RecordBatch]:
    codes = run.axes.shape_codes(table)[rows]
    for code in np.unique(codes):
        alike = rows[codes == code]
        block = Block(run.axes, run.axes.shape(table, alike[0]), 2 * _BATCH_POINTS)
        for chunk in read_chunks(run, table, alike, bad_frames):
            block.add(chunk)
        yield from block.tiles(max(block.count, 1), with_mobility=False)


def _lists(mobility: bool) -> list[str]:
    return ["mz", "intensity", "peak_mobility"] if mobility else ["mz", "intensity"]


def _spectrum_batch(rows: pa.Table, arrays: Spectra) -> pa.RecordBatch:
    offsets = pa.array(arrays.offsets, pa.int32())
    flat = (arrays.mz, arrays.intensity, arrays.mobility)
    for name, values in zip(_lists(arrays.mobility is not None), flat, strict=False):
        lists = pa.ListArray.from_arrays(offsets, pa.array(values, from_pandas=True))
        rows = rows.append_column(name, lists)
    return rows.combine_chunks().to_batches()[0]


def _rows_of(run: "Run", frames: Iterable[int] | None) -> NDArray[np.int64]:
    if frames is None:
        return np.arange(len(run.frames))
    wanted = np.fromiter(frames, np.int64)
    rows = positions_in(run.axes.frame_ids, wanted)
    if (rows < 0).any():
        raise RunError(
            f"{run.path} has no frame {wanted[rows < 0][0]}. Its ids are in run.frames['frame']."
        )
    return np.unique(rows)
