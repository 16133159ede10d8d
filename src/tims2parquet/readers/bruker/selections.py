"""The vendor's tables of scan ranges: PASEF selections, PRM selections and DIA windows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.arrays import positions_in
from tims2parquet.errors import Finding
from tims2parquet.readers.bruker.database import Database, Numbers, rows_by_id, take
from tims2parquet.readers.bruker.frames import DDA_PASEF, DIA_PASEF, PRM_PASEF
from tims2parquet.readers.bruker.mobility_models import MobilityModels

RENAMED = {
    "ScanNumBegin": "scan_begin",
    "ScanNumEnd": "scan_end",
    "IsolationMz": "isolation_mz",
    "IsolationWidth": "isolation_width",
    "CollisionEnergy": "collision_energy",
}
_PRECURSOR_COLUMNS = ["Id", "LargestPeakMz", "AverageMz", "MonoisotopicMz", "Charge"]
_PRECURSOR_COLUMNS += ["ScanNumber", "Intensity", "Parent"]

Ranges = dict[str, NDArray[Any]]


def subset(columns: Ranges, wanted: NDArray[Any]) -> Ranges:
    return {name: values[wanted] for name, values in columns.items()}


@dataclass
class ScanRanges:
    """Each table in the order of its parent (frame or window group) and then of scan, with
    `number` counting from 1 within the parent."""

    database: Database
    frames: Numbers
    window_groups: NDArray[np.float64]
    scan_counts: NDArray[np.float64]
    mobility: MobilityModels | None
    #: Takes rows of `frames`, and an m/z that was measured in each, to the applied calibration.
    recalibrated: Callable[[NDArray[np.int64], NDArray[np.float64]], NDArray[np.float64]]

    @cached_property
    def pasef(self) -> Ranges:
        return self._of_frames("PasefFrameMsMsInfo", "Precursor")

    @cached_property
    def prm(self) -> Ranges:
        return self._of_frames("PrmFrameMsMsInfo", "Target")

    @cached_property
    def windows(self) -> Ranges:
        return self._read("DiaFrameMsMsWindows", "WindowGroup")

    def precursors(self, ids: NDArray[np.float64]) -> Numbers:
        """The rows of some ascending ids, with NaN for one that is missing."""
        has_ids = len(ids) and self.database.has("Precursors", "Id")
        span = f"Id BETWEEN {ids[0]} AND {ids[-1]}" if has_ids else "0"
        return rows_by_id(self.database.numbers("Precursors", _PRECURSOR_COLUMNS, where=span), ids)

    def usable(self, ranges: Ranges, msms_type: int) -> NDArray[np.bool_]:
        """Which selections are of frames that exist and are of this type."""
        types = take(self.frames["MsMsType"], ranges["row"])
        return (types == msms_type) & is_range(ranges)

    def mobility_at(self, rows: NDArray[np.int64], scans: NDArray[Any]) -> NDArray[np.float64]:
        return self.mobility.at(rows, scans) if self.mobility else np.full(len(rows), np.nan)

    def mobility_bounds(self, rows: NDArray[np.int64], ranges: Ranges) -> Ranges:
        """1/K0 at the first and the last scan of some scan ranges."""
        ends = [
            self.mobility_at(rows, end) for end in (ranges["scan_begin"], ranges["scan_end"] - 1)
        ]
        return {"mobility_lower": np.minimum(*ends), "mobility_upper": np.maximum(*ends)}

    def windows_table(self) -> pa.Table:
        """The `windows` table, with 1/K0 as in the first frame of each group."""
        windows = subset(self.windows, is_range(self.windows) & bool(len(self.scan_counts)))
        groups, first_rows = np.unique(self.window_groups, return_index=True)
        rows = np.append(first_rows, 0)[positions_in(groups, windows["parent"])]
        half_width = windows["isolation_width"] / 2
        columns = {
            "window_group": windows["parent"],
            "window_number": windows["number"],
            "mz_lower": windows["isolation_mz"] - half_width,
            "mz_upper": windows["isolation_mz"] + half_width,
            **{name: windows[name] for name in RENAMED.values()},
            **self.mobility_bounds(rows, windows),
        }
        return schema.build_table(schema.WINDOWS, columns)

    def dangling_references(self) -> list[Finding]:
        faults: dict[str, NDArray[np.bool_]] = {}
        for name, ranges, kind in (("PASEF", self.pasef, DDA_PASEF), ("PRM", self.prm, PRM_PASEF)):
            types = take(self.frames["MsMsType"], ranges["row"])
            beyond = ranges["scan_end"] > take(self.scan_counts, ranges["row"])
            faults[f"{name} selections name a frame that is missing or not {name}"] = types != kind
            faults[f"{name} selections name scans that do not exist"] = beyond | ~is_range(ranges)
        named = self.pasef["owner"][~np.isnan(self.pasef["owner"])]
        known = self.database.numbers("Precursors", ["Id"])["Id"]
        faults["PASEF selections name a missing precursor"] = positions_in(known, named) < 0
        dia_frames = self.database.numbers("DiaFrameMsMsInfo", ["Frame"])["Frame"]
        faults["DIA entries name a missing frame"] = ~np.isin(dia_frames, self.frames["Id"])
        groups = self.window_groups[self.frames["MsMsType"] == DIA_PASEF]
        faults["DIA frames name a missing window group"] = ~np.isin(groups, self.windows["parent"])
        beyond = self.windows["scan_end"] > self.scan_counts.max(initial=0)
        faults["DIA windows name scans that do not exist"] = beyond | ~is_range(self.windows)
        return [
            Finding("dangling_reference", "warning", f"{np.count_nonzero(affected):,} {fault}")
            for fault, affected in faults.items()
            if affected.any()
        ]

    def _of_frames(self, table: str, owner: str) -> Ranges:
        ranges = self._read(table, "Frame", owner)
        return ranges | {"row": positions_in(self.frames["Id"], ranges["parent"])}

    def _read(self, table: str, parent: str, owner: str = "") -> Ranges:
        names = RENAMED | {parent: "parent", owner: "owner"}
        stored = self.database.numbers(table, list(names))
        ranges: Ranges = {ours: stored[theirs] for theirs, ours in names.items()}
        order = np.lexsort((ranges["scan_begin"], ranges["parent"]))
        for values in ranges.values():
            values[:] = values[order]
        firsts = np.searchsorted(ranges["parent"], ranges["parent"])
        return ranges | {"number": np.arange(len(firsts)) - firsts + 1}


def is_range(ranges: Ranges) -> NDArray[np.bool_]:
    ordered = (ranges["scan_begin"] >= 0) & (ranges["scan_begin"] <= ranges["scan_end"])
    return ordered & ~np.isnan(ranges["parent"])
