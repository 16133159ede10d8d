"""From a source to batches of spectra, in order and in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core import arguments, schema
from tims2parquet.core.arrays import arrow, numbers, positions_in, scalar, split_by_weight, viewed
from tims2parquet.core.limits import MAX_SCANS_PER_FRAME
from tims2parquet.core.threads import map_in_order
from tims2parquet.readers.run import mark_incomplete
from tims2parquet.readers.streaming import BATCH_POINTS, FRAME_WEIGHT
from tims2parquet.spectra.source import FramePoints, Request, Source
from tims2parquet.spectra.spectrum import Spectrum
from tims2parquet.spectra.summing import Selections, Spectra, sum_spectra


@dataclass(frozen=True)
class SpectrumOptions:
    """How points become a spectrum. The fields are arguments of `Dataset.spectra`."""

    mobility: bool = False
    centroid: bool = False

    def __post_init__(self) -> None:
        arguments.flag("mobility", self.mobility)
        arguments.flag("centroid", self.centroid)

    @property
    def lists(self) -> list[str]:
        return ["mz", "intensity", "peak_mobility"] if self.mobility else ["mz", "intensity"]


@dataclass(frozen=True)
class Batch:
    """Consecutive spectra of one run, with all that describes them. It can be sent to a process."""

    run: str
    run_row: dict[str, Any]
    spectra: pa.Table
    #: Each spectrum's first frame.
    frames: pa.Table
    arrays: Spectra
    from_centroids: NDArray[np.bool_]

    def __iter__(self) -> Iterator[Spectrum]:
        arrays, offsets = self.arrays, self.arrays.offsets.tolist()
        rows = zip(self.spectra.to_pylist(), self.frames.to_pylist(), strict=True)
        for k, (row, frame) in enumerate(rows):
            points = slice(offsets[k], offsets[k + 1])
            yield Spectrum(
                self.run,
                arrays.mz[points],
                arrays.intensity[points],
                None if arrays.mobility is None else arrays.mobility[points],
                arrays.tof[points],
                schema.CENTROID if self.from_centroids[k] else frame["representation"],
                row,
                frame,
                self.run_row,
            )

    def part(self, part: slice) -> "Batch":
        chosen = arrow(np.arange(part.start, part.stop))
        # Taken and not sliced: pickling a slice of an Arrow table copies the whole table.
        spectra, frames = self.spectra.take(chosen), self.frames.take(chosen)
        arrays, from_centroids = self.arrays.part(part), self.from_centroids[part]
        return Batch(self.run, self.run_row, spectra, frames, arrays, from_centroids)

    def spectrum_numbers(self) -> pa.Array:
        """The `spectrum` column, with NULL for a whole frame that is no spectrum."""
        values = viewed(self.spectra["spectrum"])
        return arrow(values, mask=values < 0)


def read_batches(source: Source, options: SpectrumOptions, threads: int) -> Iterator[Batch]:
    """The source's spectra. Options that it cannot honour are refused before the first is read."""
    selected_rows = positions_in(source.axes.frame_ids, viewed(source.selections["frame"]))
    from_centroids = _takes_centroids(source, options, selected_rows)
    owners = viewed(source.selections["spectrum"])
    starts = np.searchsorted(owners, np.arange(len(source.spectra) + 1))
    # A frame's points are shared out among the spectra that draw on it.
    shares = (source.point_counts("peaks").clip(0) + FRAME_WEIGHT)[selected_rows]
    shares = shares / np.bincount(selected_rows)[selected_rows]
    parts = split_by_weight(np.bincount(owners, shares), BATCH_POINTS)
    frame_rows = [np.unique(selected_rows[starts[p.start] : starts[p.stop]]) for p in parts]
    requests = [Request(rows, from_centroids[rows]) for rows in frame_rows]

    def summed(task: tuple[slice, Request, Callable[[], FramePoints]]) -> Batch:
        part, request, read = task
        span = slice(starts[part.start], starts[part.stop])
        rows, offsets = selected_rows[span], starts[part.start : part.stop + 1] - span.start
        spectra, selections, points = source.spectra[part], source.selections[span], read()
        if points.skipped:
            spectra = mark_incomplete(spectra, selections, points.skipped)
        first_rows = rows[offsets[:-1]]
        chosen = Selections(
            offsets,
            np.searchsorted(request.rows, rows),
            numbers(selections["scan_begin"], np.int64),
            numbers(selections["scan_end"], np.int64, null=MAX_SCANS_PER_FRAME + 1),
        )
        arrays = sum_spectra(points, request, chosen, source.axes, bool(options.mobility))
        frames = source.frames.take(arrow(first_rows))
        return Batch(
            source.run, source.run_row, spectra, frames, arrays, from_centroids[first_rows]
        )

    tasks = zip(parts, requests, source.readers(requests, threads), strict=True)
    return map_in_order(summed, tasks, threads)


def _takes_centroids(
    source: Source, options: SpectrumOptions, rows: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """For each frame, whether its points come from `centroids`."""
    if options.mobility and source.run_row["mobility_unit"] is None:
        raise source.refusal("has no ion mobility. Leave out the mobility option.")
    from_centroids = (source.point_counts("centroids") >= 0) & options.centroid
    is_profile = pc.equal(source.frames["representation"], scalar(schema.PROFILE))
    if options.centroid and (numbers(is_profile, np.bool_) & ~from_centroids)[rows].any():
        raise source.refusal(
            "has spectra without instrument centroids. Leave out the centroid option."
        )
    return from_centroids


def as_reader(
    batches: Iterable[Batch], options: SpectrumOptions, with_run: bool
) -> pa.RecordBatchReader:
    """One row for each spectrum: the columns of `spectra`, and then its arrays as lists."""
    fields = [*schema.SPECTRA, *(pa.field(name, pa.list_(pa.float64())) for name in options.lists)]
    if with_run:
        fields[:1] = [pa.field("run", pa.string(), False), fields[0].with_nullable(True)]
    columns = pa.schema(fields)

    def rows(batch: Batch) -> pa.RecordBatch:
        offsets = arrow(batch.arrays.offsets, pa.int32())
        flat = (batch.arrays.mz, batch.arrays.intensity, batch.arrays.mobility)
        described = batch.spectra.combine_chunks().to_batches()[0].columns[1:]
        lists = [
            pa.ListArray.from_arrays(offsets, arrow(each)) for each in flat if each is not None
        ]
        run = [pa.repeat(scalar(batch.run), len(batch.spectra))] * with_run
        return pa.record_batch([*run, batch.spectrum_numbers(), *described, *lists], schema=columns)

    return pa.RecordBatchReader.from_batches(columns, map(rows, batches))
