"""Intensity over m/z and mobility, and the isolation windows that belong on such a map."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core import arguments
from tims2parquet.core.arguments import Range
from tims2parquet.core.arrays import arrow, numbers, scalar, viewed
from tims2parquet.core.mobility import Mobilities
from tims2parquet.core.threads import map_in_order
from tims2parquet.errors import QueryError, UsageError
from tims2parquet.sql.constants import constant
from tims2parquet.sql.queries import Queries
from tims2parquet.store.runs import OpenFile, StoredRun

_MOST_BINS = 4096

# MS2 frames show their own windows. MS1 frames show the whole DIA scheme, and what was selected
# until the next MS1 frame. Diagonal PASEF has a window for each scan; together they are one band.
_BOXES = """
WITH isolating AS (
    SELECT frame, window_group FROM frames
    WHERE ms_level = 2 AND rt >= {span}[1] AND if({level} = 2, rt <= {span}[2], rt < (
        SELECT coalesce(min(rt), 'inf') FROM frames WHERE ms_level = 1 AND rt > {span}[2]
    ))
), measured AS (
    SELECT window_group, window_number,
           coalesce(min(spectrum) FILTER (rt >= {span}[1]), max(spectrum)) AS spectrum
    FROM spectra WHERE window_group IS NOT NULL GROUP BY ALL
), boxes AS (
    SELECT window_group, if(scan_end - scan_begin > 1, window_number, 0) AS part, scan_begin,
           mz_lower, mz_upper, mobility_lower, mobility_upper,
           coalesce(spectrum, of_band) AS spectrum
    FROM windows LEFT JOIN measured USING (window_group, window_number) LEFT JOIN (
        SELECT window_group, spectrum AS of_band FROM measured WHERE window_number IS NULL
    ) USING (window_group)
    WHERE {level} = 1 OR window_group IN (SELECT window_group FROM isolating)
    UNION ALL
    SELECT NULL, min(spectrum), 0, isolation_mz - isolation_width / 2,
           isolation_mz + isolation_width / 2, mobility_lower, mobility_upper, min(spectrum)
    FROM spectra
    WHERE window_group IS NULL AND isolation_width + mobility_lower IS NOT NULL AND spectrum IN (
        SELECT spectrum FROM selections WHERE frame IN (SELECT frame FROM isolating)
    )
    GROUP BY ALL
)
SELECT dense_rank() OVER (ORDER BY window_group, part) AS outline,
       mz_lower, mz_upper, mobility_lower, mobility_upper, spectrum
FROM boxes ORDER BY outline, scan_begin
"""


class Points(NamedTuple):
    frame: NDArray[np.int32]
    #: Without meaning in frames that have no mobility.
    scan: NDArray[np.int32]
    mz: NDArray[np.float64]
    intensity: NDArray[np.float64]


@dataclass(frozen=True)
class View:
    """What a heat map shows. The fields are the arguments of `Dataset.heatmap`."""

    frame: int | None
    rt: Range | None
    mz_range: Range | None
    mobility: Range | None
    ms_level: int | None
    bins: tuple[int, int]

    def __post_init__(self) -> None:
        if self.frame is not None and self.rt is not None:
            raise UsageError("A frame and a time range each say what to show. Give one of them.")
        if self.frame is not None:
            arguments.whole("frame", self.frame, -(2**31))
        for name in ("rt", "mz_range", "mobility"):
            object.__setattr__(self, name, arguments.bounds(name, getattr(self, name)))
        arguments.level(self.ms_level)
        if not arguments.is_collection(self.bins) or len(self.bins) != 2:
            raise arguments.refusal("bins", self.bins, "Give two numbers: for m/z and for mobility")
        for count in self.bins:
            arguments.whole("bins", count, most=_MOST_BINS)


def heatmap(queries: Queries, view: View) -> pa.Table:
    (run,) = queries.snapshot.runs.values()
    frames = _chosen_frames(run, view)
    first, times = frames[:1].to_pylist()[0], viewed(frames["rt"])
    mz_edges = np.linspace(*_mz_span(run, frames, view.mz_range), view.bins[0] + 1)
    scans = np.arange(first["scan_count"])
    axis = Mobilities(frames, run.read("mobilities")).at(np.zeros_like(scans), scans)
    lowest, highest = arguments.closed(view.mobility)
    if len(shown := np.flatnonzero((axis >= lowest) & (axis <= highest))) == 0 or len(axis) < 2:
        raise QueryError(f"{run.name} has no scans at those mobilities. Give another range.")
    # Rows hold whole scans: bins of equal mobility would beat against them and show stripes.
    begin, end, step = shown[0], shown[-1] + 1, -(-len(shown) // view.bins[1])
    between_scans = np.convolve(np.pad(axis, 1, "reflect", reflect_type="odd"), [0.5, 0.5], "valid")
    edges = between_scans[np.append(np.arange(begin, end, step), end)]

    lower, upper, columns = mz_edges[0], mz_edges[-1], view.bins[0]
    image = np.zeros((len(edges) - 1, columns))
    for _, scan, mz, intensity in points_within(run, frames, lower, upper):
        column = ((mz - lower) * (columns / (upper - lower))).astype(np.int64).clip(max=columns - 1)
        is_shown = (scan >= begin) & (scan < end)
        cell = (scan - begin) // step * columns + column
        np.add.at(image.reshape(-1), cell[is_shown], intensity[is_shown])
    if edges[0] > edges[-1]:
        image, edges = image[::-1], edges[::-1]
    mz_lower, mobility_lower = np.meshgrid(mz_edges[:-1], edges[:-1])
    mz_upper, mobility_upper = np.meshgrid(mz_edges[1:], edges[1:])
    grids = {
        "mz": (mz_lower + mz_upper) / 2,
        "mobility": (mobility_lower + mobility_upper) / 2,
        "intensity": image,
        "mz_lower": mz_lower,
        "mz_upper": mz_upper,
        "mobility_lower": mobility_lower,
        "mobility_upper": mobility_upper,
    }
    shared: dict[str, Any] = {
        "mobility_unit": run.row["mobility_unit"],
        "ms_level": first["ms_level"],
        "frames": len(frames),
        "first_frame": first["frame"],
        "rt_lower": times.min(),
        "rt_upper": times.max(),
    }
    return pa.table(
        {name: arrow(grid.ravel()) for name, grid in grids.items()}
        | {name: pa.repeat(scalar(value), image.size) for name, value in shared.items()}
    )


def isolation_windows(queries: Queries, rt: Range | None, ms_level: int) -> pa.Table:
    return isolations(queries, rt, ms_level).drop_columns("spectrum")


def isolations(queries: Queries, rt: Range | None, ms_level: int) -> pa.Table:
    """The isolation windows, each with the first `spectrum` that it gave from that time on."""
    return queries.fetch(_BOXES.format(span=constant(arguments.closed(rt)), level=ms_level))


def points_within(run: StoredRun, frames: pa.Table, lower: float, upper: float) -> Iterator[Points]:
    """The points of some rows of `frames` in a range of m/z, from only the tiles that hold them."""
    ids, files = viewed(frames["frame"]), np.array(frames["peak_file"].to_pylist(), object)
    for name in filter(None, dict.fromkeys(files)):
        with run.open("peaks", name) as file:
            tiles = [
                tile
                for tile, (least, most) in enumerate(file.bounds("mz"))
                if least <= upper and most >= lower
            ]
            read = partial(_tile_points, file, ids[files == name], lower, upper)
            yield from map_in_order(read, tiles)


def _tile_points(
    file: OpenFile, ids: NDArray[np.int32], lower: float, upper: float, tile: int
) -> Points:
    frame, scan, mz, intensity = map(viewed, file.read([tile], list(Points._fields)).columns)
    rows = np.flatnonzero((frame >= ids.min()) & (frame <= ids.max()))
    rows = rows[(mz[rows] >= lower) & (mz[rows] <= upper)]
    rows = rows[np.isin(frame[rows], ids)]
    return Points(frame[rows], scan[rows], mz[rows], intensity[rows])


def _chosen_frames(run: StoredRun, view: View) -> pa.Table:
    if run.row["mobility_unit"] is None:
        raise QueryError(f"{run.name} has no ion mobility. Plot a spectrum or a chromatogram.")
    names = ["frame", "rt", "ms_level", "skipped", "tic", "mz_lower", "mz_upper", "scan_count"]
    frames = run.read("frames", [*names, "mobility_calibration", "mobility_factor", "peak_file"])
    (start, end), times, levels = (
        arguments.closed(view.rt),
        viewed(frames["rt"]),
        viewed(frames["ms_level"]),
    )
    fits = numbers(frames["mobility_calibration"].is_valid(), np.bool_)
    fits &= ~numbers(frames["skipped"], np.bool_) & (times >= start) & (times <= end)
    if view.frame is not None:
        fits &= viewed(frames["frame"]) == view.frame
    fits &= levels == (view.ms_level or levels[fits].min(initial=2))
    if not (rows := np.flatnonzero(fits)).size:
        raise QueryError(f"{run.name} has no such frame. The frames table lists those that it has.")
    if view.rt is None:
        rows = rows[[numbers(frames["tic"], np.float64)[rows].argmax()]]
    return frames.take(arrow(rows[np.argsort(times[rows], kind="stable")]))


def _mz_span(run: StoredRun, frames: pa.Table, wanted: Range | None) -> tuple[float, float]:
    lower, upper = arguments.closed(wanted)
    lower = lower if np.isfinite(lower) else numbers(frames["mz_lower"], np.float64).min()
    upper = upper if np.isfinite(upper) else numbers(frames["mz_upper"], np.float64).max()
    if lower >= upper:
        raise QueryError(f"{run.name} has no m/z from {lower:g} to {upper:g}. Give another range.")
    return lower, upper
