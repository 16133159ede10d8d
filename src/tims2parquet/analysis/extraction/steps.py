"""One run's measurements at one MS level, sorted into the steps of its method."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core import schema, traces
from tims2parquet.core.arrays import arrow, joined, numbers, offsets_of, positions_in, viewed
from tims2parquet.core.limits import MAX_SCANS_PER_FRAME
from tims2parquet.core.mobility import CURVE_COLUMN, FACTOR_COLUMN, Mobilities
from tims2parquet.store.runs import StoredRun

_OF_FRAMES = ["frame", "rt", "ms_level", "skipped", "mz_lower", "mz_upper", "peak_file"]
_OF_FRAMES += [*traces.FRAME_KEYS, "window_group", "scan_method", CURVE_COLUMN, FACTOR_COLUMN]
_OF_SPECTRA = ["window_number", "target", "mobility_lower", "mobility_upper"]
_OF_SELECTIONS = ["scan_begin", "scan_end", "isolation_mz", "isolation_width", "collision_energy"]
_NUMERIC = [*_OF_SPECTRA, *_OF_SELECTIONS, "window_group", "scan_method"]


class Steps:
    """A measurement is a frame at level 1, and a selection at level 2. Skipped frames have none.

    Measurements are numbered by step and then by time: step k has `offsets[k]:offsets[k + 1]`.
    """

    def __init__(self, run: StoredRun, ms_level: int) -> None:
        self.run, self.ms_level = run, ms_level
        self.frames = frames = run.read("frames", _OF_FRAMES)
        self.frame_ids = numbers(frames["frame"], np.int32)
        is_read = (viewed(frames["ms_level"]) == ms_level) & ~numbers(frames["skipped"], np.bool_)
        rows, values = np.flatnonzero(is_read), dict[str, NDArray[np.float64]]()
        if ms_level > 1 and len(rows):
            rows, values = self._selections(is_read)
        absent = np.full(len(rows), np.nan)
        values = dict.fromkeys(_NUMERIC, absent) | values
        codes, self._words = {}, {}
        for name in traces.FRAME_KEYS:
            self._words[name], of_frames = _sorted_codes(frames[name])
            codes[name] = of_frames[rows]
        types = self._words["scan_type"]
        keys = list(codes.values())
        for name, scan_types in traces.ISOLATION_KEYS.items() if ms_level > 1 else ():
            applies = np.isin(types, scan_types)[codes["scan_type"]]
            keys.append(np.where(applies & ~np.isnan(values[name]), values[name], np.inf))
            if name == "scan_method":
                values[name] = np.where(applies, values[name], np.nan)
        times = viewed(frames["rt"])[rows]
        order = np.lexsort((self.frame_ids[rows], times, *reversed(keys)))
        is_first = np.zeros(len(rows), np.bool_)
        is_first[:1] = True
        for key in keys:
            is_first[1:] |= key[order[1:]] != key[order[:-1]]

        #: Of each measurement: its row of `frames`, its time, its step, and its other columns.
        self.rows, self.rt, self.step = rows[order], times[order], np.cumsum(is_first) - 1
        self.values = {name: column[order] for name, column in values.items()}
        self.offsets = np.append(np.flatnonzero(is_first), len(rows))
        self._codes = {name: column[order][is_first] for name, column in codes.items()}
        self.mz_lower = numbers(frames["mz_lower"], np.float64, -np.inf)[self.rows]
        self.mz_upper = numbers(frames["mz_upper"], np.float64, np.inf)[self.rows]

    def _selections(
        self, is_read: NDArray[np.bool_]
    ) -> tuple[NDArray[np.int64], dict[str, NDArray[np.float64]]]:
        selections, spectra = self.run.read("selections"), self.run.read("spectra", _OF_SPECTRA)
        rows = positions_in(self.frame_ids, viewed(selections["frame"]))
        kept = np.flatnonzero(is_read[rows])
        sources = [
            (selections, _OF_SELECTIONS, kept),
            (spectra, _OF_SPECTRA, viewed(selections["spectrum"])[kept]),
            (self.frames, ["window_group", "scan_method"], rows[kept]),
        ]
        return rows[kept], {
            name: numbers(table[name], np.float64, np.nan)[places]
            for table, names, places in sources
            for name in names
        }

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def words(self, name: str) -> NDArray[Any]:
        """Each step's value in a column of `FRAME_KEYS`, with "" for NULL."""
        return self._words[name][self._codes[name]]

    def of_steps(self, name: str) -> NDArray[np.float64]:
        """Each step's value in another column: that of its first measurement."""
        return self.values[name][self.offsets[:-1]]

    def labels(self, measurements: NDArray[np.int64], names: list[str]) -> dict[str, Any]:
        """Some columns of some measurements."""
        rows = arrow(self.rows[measurements])
        return {
            name: self.values[name][measurements]
            if name in _NUMERIC
            else self.frames[name].take(rows)
            for name in names
        }

    @cached_property
    def is_targeted(self) -> NDArray[np.bool_]:
        return np.isin(self.words("scan_type"), schema.TARGETED_SCAN_TYPES)

    @cached_property
    def isolations(self) -> NDArray[np.int64]:
        """A number for each step, which steps share if they differ only in energy or in product."""
        names = [
            name
            for name in traces.ISOLATION_KEYS
            if name not in ("collision_energy", "scan_method")
        ]
        keys = [*self._codes.values(), *(np.nan_to_num(self.of_steps(name)) for name in names)]
        return np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1].ravel()

    @cached_property
    def has_mobility(self) -> bool:
        return self.frames[CURVE_COLUMN].null_count < len(self.frames)

    @cached_property
    def mobilities(self) -> Mobilities:
        return Mobilities(self.frames, self.run.read("mobilities"))

    @cached_property
    def by_frame(self) -> tuple[NDArray[np.int64], ...]:
        """Where each frame's measurements start in the next array; those; and their scan ranges."""
        order = np.argsort(self.rows, kind="stable")
        begin = np.nan_to_num(self.values["scan_begin"]).astype(np.int64)
        end = np.nan_to_num(self.values["scan_end"], nan=MAX_SCANS_PER_FRAME + 1).astype(np.int64)
        return offsets_of(np.bincount(self.rows, minlength=len(self.frames))), order, begin, end

    @cached_property
    def blocks(self) -> list[tuple[str, NDArray[np.int64]]]:
        """Each file of peaks, and the measurements in it."""
        names, codes = _sorted_codes(self.frames["peak_file"])
        order = np.argsort(codes[self.rows], kind="stable")
        parts = np.split(
            order, offsets_of(np.bincount(codes[self.rows], minlength=len(names)))[1:-1]
        )
        return [
            (str(name), part) for name, part in zip(names, parts, strict=True) if name and len(part)
        ]


def _sorted_codes(column: pa.ChunkedArray) -> tuple[NDArray[np.str_], NDArray[np.int64]]:
    """A column's distinct texts in ascending order, then "" for NULL; and each row's among them."""
    encoded = pc.dictionary_encode(joined(column))
    words = encoded.dictionary.to_pylist()
    ranks = np.append(np.argsort(np.argsort(words)), len(words)).astype(np.int64)
    return np.array([*sorted(words), ""]), ranks[numbers(encoded.indices, np.int64, -1)]
