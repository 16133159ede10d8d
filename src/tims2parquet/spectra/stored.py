"""The arrays of spectra, from a dataset's blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.arrays import numbers, positions_in
from tims2parquet.core.options import thread_count
from tims2parquet.core.points import Axes
from tims2parquet.core.threads import map_in_order
from tims2parquet.errors import QueryError
from tims2parquet.spectra.lookup import Wanted, numbers_of_ids, rows_with
from tims2parquet.spectra.spectrum import Spectrum
from tims2parquet.spectra.summing import Selections, Spectra, sum_spectra
from tims2parquet.store.layout import (
    finished_runs,
    open_file,
    partition,
    read_run_row,
    read_run_table,
)

_SUMMED = pa.schema(field for field in schema.PEAKS if field.name != "mobility")


@dataclass(frozen=True)
class Batch:
    """Some spectra of one run, with all that describes them. It can be sent to a process."""

    run: str
    run_row: dict[str, Any]
    #: Each spectrum's place among those that were asked for.
    positions: NDArray[np.int64]
    spectra: pa.Table
    #: Each spectrum's first frame.
    frames: pa.Table
    arrays: Spectra
    from_centroids: NDArray[np.bool_]

    def __iter__(self) -> Iterator[Spectrum]:
        arrays, offsets = self.arrays, self.arrays.offsets.tolist()
        rows = zip(self.spectra.to_pylist(), self.frames.to_pylist(), strict=True)
        for k, (row, frame) in enumerate(rows):
            own = slice(offsets[k], offsets[k + 1])
            yield Spectrum(
                self.run,
                arrays.mz[own],
                arrays.intensity[own],
                None if arrays.mobility is None else arrays.mobility[own],
                arrays.tof[own],
                schema.CENTROID if self.from_centroids[k] else frame["representation"],
                row,
                frame,
                self.run_row,
            )

    def part(self, part: slice) -> "Batch":
        chosen = np.arange(part.start, part.stop)
        # Taken and not sliced: pickling a slice of an Arrow table copies the whole table.
        spectra, frames = self.spectra.take(chosen), self.frames.take(chosen)
        arrays, from_centroids = self.arrays.part(part), self.from_centroids[part]
        return Batch(
            self.run, self.run_row, self.positions[part], spectra, frames, arrays, from_centroids
        )


def read_spectrum(
    root: Path, run: str, spectrum: int | str, mobility: bool, centroid: bool
) -> Spectrum:
    is_id = isinstance(spectrum, str)
    number = numbers_of_ids(root, run, pa.array([spectrum])) if is_id else np.array([spectrum])
    (batch,) = SpectrumReader(root, Wanted(run, number), mobility, centroid).batches()
    return next(iter(batch))


class SpectrumReader:
    """Reads some spectra of one run, and each block that they draw on once."""

    def __init__(self, root: Path, wanted: Wanted, mobility: bool, centroid: bool) -> None:
        self._run, self._by_scan = wanted.run, mobility
        self._root, self._run_row = root, _run_row(root, wanted.run)
        self._spectra, self._selections = _index(root, wanted)
        frame_ids = self._selections["frame"].to_numpy()
        self._frames = frames = rows_with(root, "frames", wanted.run, "frame", frame_ids)
        self._axes = Axes(frames, read_run_table(root, "mobilities", wanted.run))
        self._frame_rows = positions_in(self._axes.frame_ids, frame_ids)
        self._from_centroids = self._takes_centroids(centroid)
        if mobility and self._run_row["mobility_unit"] is None:
            raise QueryError(f"{self._run} has no ion mobility. Leave out the mobility option.")

    def batches(self, threads: int | None = None) -> Iterator[Batch]:
        """A batch for each block: the spectra for which it is the last one needed."""
        files, file_of_selection = self._files()
        owners = self._selections["spectrum"].to_numpy()
        last_file = np.zeros(len(self._spectra), np.int64)
        np.maximum.at(last_file, owners, file_of_selection)
        needed_until = np.zeros(len(self._frames), np.int64)
        np.maximum.at(needed_until, self._frame_rows, last_file[owners])
        ids = self._axes.frame_ids
        carried = _SUMMED.empty_table()
        for number, file in enumerate(files):
            rows = np.unique(self._frame_rows[file_of_selection == number])
            points = pa.concat_tables([carried, *self._read_block(file, rows, threads)])
            if (chosen := np.flatnonzero(last_file == number)).size:
                yield self._sum(points, chosen, last_file[owners] == number)
            if number + 1 < len(files):
                carried = points.filter(
                    pc.is_in(points["frame"], pa.array(ids[needed_until > number]))
                )

    def _takes_centroids(self, centroid: bool) -> NDArray[np.bool_]:
        representation = self._frames["representation"]
        is_profile = numbers(pc.equal(representation, schema.PROFILE), np.bool_, False)
        if centroid and is_profile.any() and not self._run_row["centroid_count"]:
            raise QueryError(
                f"{self._run} has spectra without instrument centroids. "
                "Leave out the centroid option."
            )
        return is_profile & centroid

    def _files(self) -> tuple[list[str], NDArray[np.int64]]:
        """The blocks as `table/file` in the order of first use; empty frames have no file."""
        frames, from_centroids = self._frames, pa.array(self._from_centroids)
        names = pc.binary_join_element_wise(
            pc.if_else(from_centroids, "centroids", "peaks"),
            pc.if_else(from_centroids, frames["centroid_file"], frames["peak_file"]),
            "/",
        )
        encoded = names.fill_null("").combine_chunks().take(self._frame_rows).dictionary_encode()
        return encoded.dictionary.to_pylist(), numbers(encoded.indices, np.int64)

    def _read_block(
        self, name: str, rows: NDArray[np.int64], threads: int | None
    ) -> list[pa.Table]:
        if not name:
            return []
        table, _, file = name.partition("/")
        path = self._root / table / partition(self._run) / file
        shape = self._axes.shape(table, rows[0])
        columns = ["frame", "intensity", "tof" if shape.has_tof else "mz"]
        columns += ["scan"] if shape.has_scan else []
        wanted, shares = self._axes.frame_ids[rows], thread_count(threads)
        parts = map_in_order(
            lambda share: _read_tiles(path, columns, wanted, share, shares), range(shares), threads
        )
        return [tile for part in parts for tile in part]

    def _sum(self, points: pa.Table, chosen: NDArray[np.int64], own: NDArray[np.bool_]) -> Batch:
        selections = Selections.from_table(self._selections.filter(own), self._axes)
        return Batch(
            self._run,
            self._run_row,
            chosen,
            self._spectra.take(chosen),
            self._frames.take(selections.first_rows),
            sum_spectra(points, selections, self._axes, self._by_scan),
            self._from_centroids[selections.first_rows],
        )


def _run_row(root: Path, run: str) -> dict[str, Any]:
    for file in finished_runs(root, [run]).values():
        return read_run_row(file)
    raise QueryError(f"{root} no longer has {run}. If it is being converted again, try later.")


def _index(root: Path, wanted: Wanted) -> tuple[pa.Table, pa.Table]:
    """The wanted spectra in the order of frames, and selections that count them from 0."""
    spectra = rows_with(root, "spectra", wanted.run, "spectrum", wanted.spectra)
    selections = rows_with(root, "selections", wanted.run, "spectrum", wanted.spectra)
    if len(wanted.whole_frames):
        frames = rows_with(root, "frames", wanted.run, "frame", wanted.whole_frames)
        # Negative numbers stand for frames that are no spectrum.
        columns = {"spectrum": -1 - np.arange(len(frames)), "frame": frames["frame"]}
        selections = pa.concat_tables([selections, schema.build_table(schema.SELECTIONS, columns)])
        columns |= {name: frames[name] for name in ("rt", "ms_level", "polarity")}
        columns["native_id"] = [f"frame={frame}" for frame in frames["frame"].to_pylist()]
        columns["incomplete"] = frames["skipped"]
        spectra = pa.concat_tables([spectra, schema.build_table(schema.SPECTRA, columns)])
    spectra = spectra.sort_by([("frame", "ascending"), ("spectrum", "ascending")])
    places = positions_in(spectra["spectrum"].to_numpy(), selections["spectrum"].to_numpy())
    selections = schema.with_columns(selections, spectrum=places)
    return spectra, selections.take(np.argsort(places, kind="stable"))


def _read_tiles(
    path: Path, columns: list[str], frames: NDArray[np.int32], share: int, shares: int
) -> list[pa.Table]:
    """The points of `frames` in one share of a block's tiles."""
    found = []
    lowest, highest = frames.min(), frames.max()
    with open_file(path) as file:
        for group in np.array_split(np.arange(file.num_row_groups), shares)[share].tolist():
            tile = file.read_row_group(group, columns, use_threads=False)
            frame = tile["frame"].to_numpy()
            rows = np.flatnonzero((frame >= lowest) & (frame <= highest))
            tile = tile.take(rows[np.isin(frame[rows], frames)])
            own = {name: tile[name] for name in columns}
            found.append(schema.build_table(_SUMMED, {"mz": np.zeros(len(tile))} | own))
    return found
