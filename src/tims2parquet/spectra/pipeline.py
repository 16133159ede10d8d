"""From a source to batches of spectra, in order and in bounded memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.arrays import (
    arrow,
    positions_in,
    release_memory,
    scalar,
    split_by_weight,
    viewed,
)
from tims2parquet.core.threads import map_in_order
from tims2parquet.errors import UsageError
from tims2parquet.readers.streaming import BATCH_POINTS, FRAME_WEIGHT
from tims2parquet.spectra.arrays import Spectra
from tims2parquet.spectra.batches import Batch
from tims2parquet.spectra.centroiding import centroid
from tims2parquet.spectra.processing import Picking, SpectrumOptions, Steps, steps_of
from tims2parquet.spectra.refining import refined
from tims2parquet.spectra.source import FramePoints, Request, Source, scan_ranges
from tims2parquet.spectra.spectrum import Spectrum
from tims2parquet.spectra.summing import Selections, sum_spectra

Result = TypeVar("Result")

# The text that describes a spectrum takes as much memory as this many points.
_SPECTRUM_WEIGHT = 200
# Keeping scans apart takes this many times the memory.
_MOBILITY_COST = 3


@dataclass(frozen=True)
class Stream:
    """Some spectra of one run: what is known of them beforehand, and the way to read them."""

    run: str
    run_row: dict[str, Any]
    options: SpectrumOptions
    #: The frames that the spectra draw on, and each spectrum's first among them.
    frames: pa.Table
    first_rows: NDArray[np.int64]
    #: What is done to the spectra of each `Picking` that occurs.
    steps: dict[Picking, Steps]
    #: For a number of threads, the functions that give each batch in turn.
    tasks: Callable[[int], Iterator[Callable[[], Batch]]]

    def __len__(self) -> int:
        return len(self.first_rows)

    def map(self, function: Callable[[Batch], Result], threads: int) -> Iterator[Result]:
        """`function` of each batch, on the thread that read it."""
        return map_in_order(
            lambda read: function(read()), self.tasks(threads), threads, threads + 1
        )

    def batches(self, threads: int) -> Iterator[Batch]:
        return self.map(lambda batch: batch, threads)


def open_stream(source: Source, options: SpectrumOptions) -> Stream:
    """The source's spectra. Options that it cannot honour are refused before the first is read."""
    if options.mobility and source.run_row["mobility_unit"] is None:
        raise source.refusal("has no ion mobility. Leave out the mobility option.")
    if options.refine_precursors and source.is_quadrupole:
        raise source.refusal(
            "is from a quadrupole, which measures m/z too coarsely to refine it. "
            "Leave out the option to refine precursors."
        )
    selected_rows = positions_in(source.axes.frame_ids, viewed(source.selections["frame"]))
    owners = viewed(source.selections["spectrum"])
    starts = np.searchsorted(owners, np.arange(len(source.spectra) + 1))
    first_rows = selected_rows[starts[:-1]]
    from_centroids = (source.point_counts("centroids") >= 0) & options.centroid
    ours = Picking.ours_for(source.run_row) * (source.axes.mz.sampled & options.centroid)
    pickings = np.where(from_centroids, Picking.INSTRUMENT, ours)[first_rows]
    steps = {Picking(p): steps_of(Picking(p), options) for p in set(pickings.tolist())}

    def read(
        spectra: pa.Table, part: slice, request: Request, answer: Callable[[], FramePoints]
    ) -> Batch:
        span = slice(starts[part.start], starts[part.stop])
        offsets = starts[part.start : part.stop + 1] - span.start
        spectra, selections, points = spectra[part], source.selections[span], answer()
        if points.skipped:
            is_lost = np.isin(viewed(selections["frame"]), np.array(points.skipped, np.int64))
            incomplete = np.logical_or.reduceat(is_lost, offsets[:-1])
            spectra = schema.with_columns(spectra, incomplete=incomplete)
        places = np.searchsorted(request.rows, selected_rows[span])
        chosen = Selections(offsets, places, *scan_ranges(selections))
        arrays = sum_spectra(points, request, chosen, source.axes, options.mobility)
        rows, own = first_rows[part], pickings[part]
        # Peaks are picked among indices, and only their centres need the calibration.
        if (own < Picking.AREA).any() and (is_sampled := arrays.tof >= 0).any():
            mz = arrays.tof.astype(np.float64)
            source.axes.mz.convert(rows, arrays.offsets, mz)
            arrays = replace(arrays, mz=np.where(is_sampled, mz, arrays.mz))
        frames = source.frames.take(arrow(rows))
        batch = Batch(source.run, source.run_row, spectra, frames, arrays, own, steps, part.start)
        return _processed(batch, options)

    def tasks(threads: int) -> Iterator[Callable[[], Batch]]:
        spectra = refined(source, threads) if options.refine_precursors else source.spectra
        # A frame's points are shared out among the spectra that draw on it.
        shares = (source.point_counts("peaks").clip(0) + FRAME_WEIGHT)[selected_rows]
        shares = shares / np.bincount(selected_rows)[selected_rows]
        # More threads get smaller batches, so that together they need about the same memory.
        size = (
            BATCH_POINTS / min(max(threads / 2, 1), 4) / (_MOBILITY_COST if options.mobility else 1)
        )
        parts = split_by_weight(np.bincount(owners, shares) + _SPECTRUM_WEIGHT, size)
        frame_rows = [np.unique(selected_rows[starts[p.start] : starts[p.stop]]) for p in parts]
        requests = [Request(rows, from_centroids[rows]) for rows in frame_rows]
        # Building a long run's index leaves more behind than reading it will use.
        release_memory()
        for task in zip(parts, requests, source.readers(requests, threads), strict=True):
            yield partial(read, spectra, *task)

    used = np.flatnonzero(np.bincount(selected_rows))
    frames = source.frames if len(used) == len(source.frames) else source.frames.take(arrow(used))
    return Stream(
        source.run, source.run_row, options, frames, np.searchsorted(used, first_rows), steps, tasks
    )


def stream_of(spectrum: Spectrum, options: SpectrumOptions) -> Stream:
    """A spectrum that is in memory already, on its way through the rest of the pipeline."""
    if options.refine_precursors or (options.mobility and spectrum.mobility is None):
        raise UsageError(
            "A Spectrum cannot gain mobility or a refined precursor. Leave out that option, or "
            "give a query in its place."
        )
    options = replace(options, mobility=spectrum.mobility is not None)
    is_sampled = spectrum.representation == schema.PROFILE and spectrum.frame_row["mz_model"]
    picking = (
        Picking.ours_for(spectrum.run_row) if options.centroid and is_sampled else Picking.NONE
    )
    steps = {picking: (*spectrum.processing, *steps_of(picking, options))}
    frame_row = spectrum.frame_row | {"representation": spectrum.representation}
    frames = pa.Table.from_pylist([frame_row], schema.FRAMES)
    spectra = schema.table_from_rows(schema.SPECTRA, [spectrum.row])
    run, arrays = (spectrum.run, spectrum.run_row), Spectra.joined([spectrum])
    batch = Batch(*run, spectra, frames, arrays, np.array([picking]), steps)
    read = partial(_processed, batch, options)
    return Stream(*run, options, frames, np.zeros(1, np.int64), steps, lambda _: iter([read]))


def _processed(batch: Batch, options: SpectrumOptions) -> Batch:
    arrays = batch.arrays
    if (is_ours := batch.pickings >= Picking.AREA).any():
        by_height = Picking.HEIGHT in batch.steps
        arrays = centroid(arrays, batch.frames, is_ours, by_height, batch.run_row)
    if options.drops_points:
        arrays = arrays.strongest(options.top_n, options.min_intensity)
    if options.centroid and Picking.NONE in batch.steps:
        # This includes a profile whose data is missing: Sage stops at any that is called one.
        representation = pa.repeat(scalar(schema.CENTROID), len(batch))
        batch = replace(
            batch, frames=schema.with_columns(batch.frames, representation=representation)
        )
    return replace(batch, arrays=arrays)
