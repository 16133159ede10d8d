"""The traces and the quantities of a target list, a run at a time."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.analysis.targets.listing import Targets
from tims2parquet.analysis.targets.tiles import NO_SIGNAL, Signal, block_signal, first_maxima
from tims2parquet.analysis.targets.timeline import SERIES, Timeline
from tims2parquet.core import schema
from tims2parquet.core.arrays import offsets_of, ranges, split_by_weight
from tims2parquet.core.threads import map_in_order
from tims2parquet.store.snapshots import Snapshot

_REAL, _TEXT = pa.float64(), pa.string()
_TARGET = {"name": _TEXT, "mz": _REAL, "run": _TEXT}
_KIND = {"scan_type": _TEXT, "representation": _TEXT}
TRACES = pa.schema(
    _TARGET | {"frame": pa.int32(), "rt": _REAL, "polarity": _TEXT, "intensity": _REAL} | _KIND
)
QUANTITIES = pa.schema(
    _TARGET
    | {"polarity": _TEXT}
    | dict.fromkeys(["area", "apex_rt", "apex_mobility", "apex_intensity"], _REAL)
    | {"frames": pa.int64()}
    | _KIND
)

_BATCH_ROWS = 2**19


class _Traces(NamedTuple):
    """The whole chromatograms of some targets, zeros included, one after the other."""

    targets: NDArray[np.int64]
    owners: NDArray[np.int64]
    rows: NDArray[np.int64]
    intensity: NDArray[np.float64]
    mobility: NDArray[np.float64]


def extract(
    snapshot: Snapshot, targets: Targets, ms_level: int, quantify: bool
) -> pa.RecordBatchReader:
    """Stream `QUANTITIES` or `TRACES`, by run and then in the order of the list."""
    summarise = _quantities if quantify else _rows
    batches = (
        batch
        for timeline, signal in _signals(snapshot, targets, ms_level, quantify)
        for traces in _with_zeros(timeline, signal, targets)
        for batch in summarise(timeline, traces, targets).to_batches()
    )
    return pa.RecordBatchReader.from_batches(QUANTITIES if quantify else TRACES, batches)


def _signals(
    snapshot: Snapshot, targets: Targets, ms_level: int, finds_apex: bool
) -> Iterator[tuple[Timeline, Signal]]:
    """One pool takes the blocks of all runs, so that small runs keep it busy too."""

    def read(
        task: tuple[Timeline, tuple[str, NDArray[np.int64]] | None],
    ) -> tuple[Timeline, Signal]:
        timeline, block = task
        return timeline, block_signal(*block, timeline, targets, finds_apex) if block else NO_SIGNAL

    timelines = (Timeline(run, ms_level) for run in snapshot.runs.values())
    tasks = ((timeline, block) for timeline in timelines for block in [None, *timeline.blocks()])
    for timeline, results in groupby(map_in_order(read, tasks), key=lambda result: result[0]):
        whole = Signal(*map(np.concatenate, zip(*(part for _, part in results), strict=True)))
        order = np.argsort(whole.cells, kind="stable")
        yield timeline, Signal._make(values[order] for values in whole)


def _with_zeros(timeline: Timeline, signal: Signal, targets: Targets) -> Iterator[_Traces]:
    starts, counts = timeline.spans(targets)
    lengths, frame_count = counts.sum(axis=1), len(timeline.ids)
    # The last element stands for every cell without signal.
    cells = np.append(signal.cells, np.iinfo(np.int64).max)
    intensity, mobility = np.append(signal.intensity, 0), np.append(signal.mobility, np.nan)
    for part in split_by_weight(lengths, _BATCH_ROWS):
        own = np.arange(part.start, part.stop)
        owners = np.repeat(own, lengths[part])
        rows = ranges(starts[part].ravel(), counts[part].ravel())
        wanted = owners * frame_count + rows
        found = np.searchsorted(cells, wanted)
        has_signal = cells[found] == wanted
        is_measured = has_signal | timeline.covers(rows, targets.window.take(owners, axis=0))
        found = np.where(has_signal, found, -1)[is_measured]
        yield _Traces(
            own, owners[is_measured], rows[is_measured], intensity[found], mobility[found]
        )


def _rows(timeline: Timeline, traces: _Traces, targets: Targets) -> pa.Table:
    columns = {name: timeline.frames[name].take(traces.rows) for name in ["frame", "rt", *SERIES]}
    columns |= _labels(timeline, targets, traces.owners) | {"intensity": traces.intensity}
    return schema.build_table(TRACES, columns)


def _quantities(timeline: Timeline, traces: _Traces, targets: Targets) -> pa.Table:
    """A row for each chromatogram, and one of NULLs for each target that has none."""
    keys = traces.owners * len(timeline.ids) + timeline.series[traces.rows]
    chromatogram = np.cumsum(np.diff(keys, prepend=-1) != 0) - 1
    lengths = np.bincount(chromatogram)
    rt, intensity = timeline.rt[traces.rows], traces.intensity
    trapezoids = np.diff(rt) * (intensity[1:] + intensity[:-1]) / 2 * (keys[1:] == keys[:-1])
    apexes = first_maxima(keys, intensity)
    has_apex, firsts = intensity[apexes] > 0, offsets_of(lengths)[:-1]
    owners = traces.owners[firsts]
    columns = {name: timeline.frames[name].take(traces.rows[firsts]) for name in SERIES}
    columns |= _labels(timeline, targets, owners) | {
        "area": np.bincount(chromatogram[1:], trapezoids, len(lengths)),
        "apex_rt": np.where(has_apex, rt[apexes], np.nan),
        "apex_mobility": np.where(has_apex, traces.mobility[apexes], np.nan),
        "apex_intensity": intensity[apexes],
        "frames": lengths,
    }
    absent = np.setdiff1d(traces.targets, owners)
    unmeasured = _labels(timeline, targets, absent) | {"frames": np.zeros_like(absent)}
    table = pa.concat_tables(schema.build_table(QUANTITIES, c) for c in (columns, unmeasured))
    return table.take(np.argsort(np.concatenate([owners, absent]), kind="stable"))


def _labels(timeline: Timeline, targets: Targets, owners: NDArray[np.int64]) -> dict[str, pa.Array]:
    return {
        "name": targets.names.take(owners),
        "mz": pa.array(targets.mz[owners]),
        "run": pa.repeat(timeline.run, len(owners)),
    }
