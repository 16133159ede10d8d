"""A converted run as a source of spectra."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core import arguments, schema
from tims2parquet.core.arrays import (
    arrow,
    numbers,
    offsets_of,
    positions_in,
    release_memory,
    viewed,
)
from tims2parquet.core.options import thread_count
from tims2parquet.core.points import Axes, Columns
from tims2parquet.errors import QueryError
from tims2parquet.spectra.batches import Batch
from tims2parquet.spectra.blocks import GroupedBlock
from tims2parquet.spectra.lookup import Wanted, numbers_of_ids, rows_with
from tims2parquet.spectra.pipeline import open_stream
from tims2parquet.spectra.processing import SpectrumOptions
from tims2parquet.spectra.source import FramePoints, Request, Source
from tims2parquet.spectra.spectrum import Spectrum
from tims2parquet.store.runs import StoredRun

# The blocks of all DIA window groups overlap in time, so all are open at once. Those beyond this
# many bytes, which hold a block of each MS level, wait in temporary files.
_MOST_BYTES_HELD = 112 * 2**20

#: A table of points, and a file in it.
BlockName = tuple[str, str]


class StoredSource(Source):
    """Reads each block that the wanted spectra draw on once."""

    def __init__(self, wanted: Wanted, reserved_bytes: int = 0) -> None:
        """`reserved_bytes` is memory that the caller needs, and blocks do not get."""
        self._stored = stored = wanted.run
        self.run, self.run_row = stored.name, stored.row
        spectra, selections = _index(wanted)
        self.frames = rows_with(stored, "frames", "frame", viewed(selections["frame"]))
        self.axes = Axes(self.frames, stored.read("mobilities"))
        first_rows = positions_in(self.axes.frame_ids, viewed(spectra["frame"]))
        self.spectra = spectra.take(arrow(np.lexsort((viewed(spectra["spectrum"]), first_rows))))
        places = positions_in(viewed(self.spectra["spectrum"]), viewed(selections["spectrum"]))
        selections = schema.with_columns(selections, spectrum=places)
        self.selections = selections.take(arrow(np.argsort(places, kind="stable")))
        index_bytes = self.spectra.nbytes + self.selections.nbytes + self.frames.nbytes
        self._room = _MOST_BYTES_HELD - reserved_bytes - index_bytes
        self._counts, self._files = {}, {}
        for table, (count_column, file_column) in schema.POINT_COLUMNS.items():
            self._counts[table] = numbers(self.frames[count_column], np.int64)
            self._files[table] = self.frames[file_column].to_pylist()

    def whole_run(self) -> Source:
        return StoredSource(Wanted.all_of(self._stored))

    def point_counts(self, table: str) -> NDArray[np.int64]:
        counts = self._counts[table]
        if table == "peaks":
            return counts
        is_profile = np.array(self.frames["representation"].to_pylist()) == schema.PROFILE
        return np.where(is_profile & bool(self.run_row["centroid_count"]), counts, -1)

    def refusal(self, problem: str) -> QueryError:
        return QueryError(f"{self.run} {problem}")

    def readers(
        self, requests: Sequence[Request], threads: int
    ) -> Iterator[Callable[[], FramePoints]]:
        slots: dict[BlockName, dict[int, int]] = defaultdict(dict)
        last_needed: dict[BlockName, int] = {}
        for number, request in enumerate(requests):
            for table, row in request.tables_and_rows():
                if file := self._files[table][row]:
                    slots[table, file].setdefault(row, len(slots[table, file]))
                    last_needed[table, file] = number
        held: dict[BlockName, GroupedBlock] = {}
        recent: list[_Answer] = []
        for number, request in enumerate(requests):
            counts, frames = [], defaultdict(list)
            for k, (table, row) in enumerate(request.tables_and_rows()):
                file = self._files[table][row]
                counts.append(self._counts[table][row] if file else 0)
                if file:
                    frames[table, file].append((k, slots[table, file][row]))
            answer = _Answer(offsets_of(counts))
            recent = [*(each for each in recent if each.waiting), answer]
            for name in sorted(frames, key=lambda name: name not in held):
                if name not in held:
                    # Blocks that end here are let go before the next one takes their memory.
                    for each in recent:
                        each()
                    release_memory()
                    in_memory = sum(block.bytes_in_memory for block in held.values())
                    held[name] = self._read_block(name, np.array(list(slots[name])), threads)
                    is_needed_later = last_needed[name] > number
                    if is_needed_later and in_memory + held[name].bytes_in_memory > self._room:
                        held[name].spill()
                answer.waiting.append((held[name], frames[name]))
                if last_needed[name] == number:
                    del held[name]
            yield answer

    def _read_block(self, name: BlockName, rows: NDArray[np.int64], threads: int) -> GroupedBlock:
        table, shape = name[0], self.axes.shape(name[0], rows[0])
        frame_ids, counts = self.axes.frame_ids[rows], self._counts[table][rows]
        with self._stored.open(*name) as file:
            return GroupedBlock(file, shape, frame_ids, counts, threads)


class _Answer:
    """The points of one request, which are copied out of their blocks when it is called."""

    def __init__(self, offsets: NDArray[np.int64]) -> None:
        self._offsets, self._lock = offsets, threading.Lock()
        self._columns: Columns | None = None
        #: Blocks, each with the places of some frames in the request and in the block.
        self.waiting: list[tuple[GroupedBlock, list[tuple[int, int]]]] = []

    def __call__(self) -> FramePoints:
        with self._lock:
            self._columns = columns = self._columns or Columns.allocate(self._offsets[-1])
            for block, frames in self.waiting:
                for k, slot in frames:
                    block.copy_frame(slot, columns.between(*self._offsets[k : k + 2]))
            self.waiting.clear()
        return FramePoints(self._offsets, columns, [], False)


def _index(wanted: Wanted) -> tuple[pa.Table, pa.Table]:
    """The wanted rows of `spectra` and `selections`, with made-up ones for whole frames."""
    spectra = rows_with(wanted.run, "spectra", "spectrum", wanted.spectra)
    selections = rows_with(wanted.run, "selections", "spectrum", wanted.spectra)
    if len(wanted.whole_frames):
        frames = rows_with(wanted.run, "frames", "frame", wanted.whole_frames)
        # Negative numbers stand for frames that are no spectrum.
        columns = {"spectrum": -1 - np.arange(len(frames)), "frame": frames["frame"]}
        selections = pa.concat_tables([selections, schema.build_table(schema.SELECTIONS, columns)])
        columns |= {name: frames[name] for name in ("rt", "ms_level", "polarity")}
        columns["native_id"] = [f"frame={frame}" for frame in frames["frame"].to_pylist()]
        columns["incomplete"] = frames["skipped"]
        spectra = pa.concat_tables([spectra, schema.build_table(schema.SPECTRA, columns)])
    return spectra, selections


def stored_batches(
    wanted: Iterable[Wanted],
    how: SpectrumOptions,
    threads: int,
    ms_level: int | None = None,
    reserved_bytes: int = 0,
) -> Iterator[Batch]:
    """The wanted spectra of each run in turn."""
    for each in filter(len, wanted):
        source = StoredSource(each, reserved_bytes).at_level(ms_level)
        yield from open_stream(source, how).batches(threads)


def read_spectrum(run: StoredRun, spectrum: int | str, how: SpectrumOptions) -> Spectrum:
    """One spectrum, by its number or its native id."""
    if isinstance(spectrum, str):
        number = numbers_of_ids(run, arrow([arguments.text("spectrum", spectrum)]))
    else:
        number = np.array([arguments.whole("spectrum", spectrum, -(2**63), 2**63 - 1)])
    (batch,) = stored_batches([Wanted(run, number)], how, thread_count(None))
    return next(iter(batch))
