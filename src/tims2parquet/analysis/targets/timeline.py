"""One run's frames of one MS level, as arrays."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.analysis.targets.listing import Targets
from tims2parquet.core import schema
from tims2parquet.core.arrays import numbers
from tims2parquet.core.mobility import Mobilities
from tims2parquet.store.runs import StoredRun

#: Frames that differ in one of these never share a chromatogram.
SERIES = list(schema.TRACE_KEYS)
_COLUMNS = ["frame", "rt", "ms_level", "skipped", "mz_lower", "mz_upper", "peak_file", *SERIES]
_COLUMNS += ["mobility_calibration", "mobility_factor"]


class Timeline:
    """The frames that were not skipped, by series and then in time."""

    def __init__(self, run: StoredRun, ms_level: int) -> None:
        self.run, self.stored = run.name, run
        frames = run.read("frames", _COLUMNS)
        is_kept = ~numbers(frames["skipped"], np.bool_, False)
        frames = frames.filter(is_kept & (frames["ms_level"].to_numpy() == ms_level))
        self.frames = frames = frames.sort_by([(k, "ascending") for k in [*SERIES, "rt", "frame"]])
        self.ids, self.rt = numbers(frames["frame"], np.int64), numbers(frames["rt"], np.float64)
        labels = [frames[name].fill_null("").to_numpy() for name in SERIES]
        changes = np.logical_or.reduce([label[1:] != label[:-1] for label in labels])
        #: Each frame's series, and where each series starts and the last ends.
        self.series = np.concatenate([[0], np.cumsum(changes)])[: len(frames)]
        self._edges = np.flatnonzero(np.diff(self.series, prepend=-1, append=-1))
        self._polarities = labels[0][self._edges[:-1]]
        is_targeted = pc.is_in(frames["scan_type"], pa.array(schema.TARGETED_SCAN_TYPES))
        self._is_scanning = ~is_targeted.to_numpy()
        self._lower = numbers(frames["mz_lower"], np.float64, -np.inf)
        self._upper = numbers(frames["mz_upper"], np.float64, np.inf)
        mobilities = Mobilities(frames, run.read("mobilities"))
        self.has_scans, self.mobility = mobilities.has_scan, mobilities.at

    def blocks(self) -> list[tuple[str, NDArray[np.int64]]]:
        """Each file of peaks, and the rows of the frames in it."""
        files = self.frames["peak_file"].combine_chunks().dictionary_encode()
        codes = numbers(files.indices, np.int64, -1)
        return [
            (name, np.flatnonzero(codes == code))
            for code, name in enumerate(files.dictionary.to_pylist())
        ]

    def spans(self, targets: Targets) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The first row and the number of rows that each target wants of each series."""
        starts = np.zeros((len(targets.mz), len(self._polarities)), np.int64)
        counts = np.zeros_like(starts)
        for k, polarity in enumerate(self._polarities):
            rt = self.rt[self._edges[k] : self._edges[k + 1]]
            first = np.searchsorted(rt, targets.rt[:, 0])
            is_wanted = (targets.polarity == "") | (targets.polarity == polarity)
            starts[:, k] = self._edges[k] + first
            counts[:, k] = (np.searchsorted(rt, targets.rt[:, 1], "right") - first) * is_wanted
        return starts, counts

    def covers(self, rows: NDArray[np.int64], windows: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Whether a frame without a point in a window looked there, as `_covers` in SQL."""
        overlaps = (self._lower[rows] <= windows[:, 1]) & (self._upper[rows] >= windows[:, 0])
        return overlaps & self._is_scanning[rows]
