"""Finding one's way in a run: from a time or a place to a frame, and on to its spectra."""

from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from tims2parquet.core.arrays import arrow, numbers, viewed
from tims2parquet.core.schema import TARGETED_SCAN_TYPES
from tims2parquet.dataset import Dataset
from tims2parquet.errors import QueryError
from tims2parquet.spectra.lookup import rows_with
from tims2parquet.sql.constants import constant
from tims2parquet.store.runs import StoredRun

Row = dict[str, Any]

_KIND = ["ms_level", "scan_type", "polarity", "window_group"]
_COLUMNS = ["frame", "rt", "tic", "skipped", "x", "y", "spot", "stage_x", "stage_y", *_KIND]
_TRANSITIONS = f"""
SELECT DISTINCT round(if(ms_level = 2, isolation_mz, NULL), 2) AS precursor_mz,
       round(mz, 1) AS near,
       median(mz) OVER (PARTITION BY run, isolation_mz, round(mz, 1)) AS mz, polarity
FROM annotated_peaks WHERE scan_type IN {constant(TARGETED_SCAN_TYPES)}
"""


class Frames:
    """The frames of a run that could be read, in the order of time."""

    def __init__(self, run: StoredRun) -> None:
        self.run, rows = run, run.read("frames", _COLUMNS)
        self.table = rows.filter(arrow(~numbers(rows["skipped"], np.bool_))).sort_by("rt")
        self.ids, self.times = viewed(self.table["frame"]), viewed(self.table["rt"])

    def __contains__(self, frame: int | None) -> bool:
        return bool((self.ids == frame).any())

    def row(self, frame: int | None) -> Row:
        if not len(self.ids):
            raise QueryError(f"No frame of {self.run.name} could be read. Choose another run.")
        if frame not in self:
            raise QueryError(f"{self.run.name} has no frame {frame}. Click the chromatogram.")
        return self.table.slice(int((self.ids == frame).argmax()), 1).to_pylist()[0]

    def first_shown(self, time: float | None) -> int | None:
        """Of the lowest level: the frame nearest to a time within the run, or the strongest."""
        levels = viewed(self.table["ms_level"])
        if not len(rows := np.flatnonzero(levels == levels.min(initial=2))):
            return None
        if time is not None and self.times[0] <= time <= self.times[-1]:
            return int(self.ids[rows[np.abs(self.times[rows] - time).argmin()]])
        return int(self.ids[rows[numbers(self.table["tic"], np.float64)[rows].argmax()]])

    def beside(self, frame: int | None, step: int) -> int:
        """The next frame of the same kind, or the one before."""
        own, is_alike = self.row(frame), np.ones(len(self.ids), np.bool_)
        for name in (name for name in _KIND if own[name] is not None):
            is_alike &= np.array(self.table[name].to_pylist()) == own[name]
        ids = self.ids[is_alike]
        return int(ids[np.clip((ids == frame).argmax() + step, 0, len(ids) - 1)])

    def spectrum_of(self, frame: int, precursor: float | None) -> Row:
        """The frame's selection that is nearest to a precursor, or else its first."""
        selections = self.run.read("selections", ["spectrum", "frame", "isolation_mz"])
        if not (own := selections.filter(arrow(viewed(selections["frame"]) == frame)).to_pylist()):
            raise QueryError(f"Frame {frame} of {self.run.name} has no spectrum. Choose another.")
        return min(own, key=lambda row: abs((row["isolation_mz"] or 0) - (precursor or 0)))

    def spectrum_row(self, spectrum: int) -> Row:
        return rows_with(self.run, "spectra", "spectrum", np.array([spectrum])).to_pylist()[0]


#: Its key is one version of a run.
frames_of = lru_cache(8)(Frames)


def transitions(dataset: Dataset, runs: list[str]) -> pa.Table:
    """A target list of all MRM transitions and SIM or ICP-MS channels in some runs."""
    return dataset.queries(runs).fetch(
        f"SELECT precursor_mz, round(median(mz), 2) AS mz, polarity FROM ({_TRANSITIONS}) "
        "GROUP BY precursor_mz, near, polarity ORDER BY ALL"
    )
