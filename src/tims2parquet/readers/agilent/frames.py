"""The frames of a run: their m/z axes, their sizes, and their points."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.arrays import arrow, offsets_of
from tims2parquet.core.calibration import AGILENT_TOF, LINEAR, MzCalibrations, mz_from_index
from tims2parquet.core.limits import MAX_PEAKS_PER_FRAME, MAX_TOF_INDEX, require_within
from tims2parquet.core.options import ReadOptions
from tims2parquet.core.points import Columns, PointBuffer
from tims2parquet.errors import CorruptDataError
from tims2parquet.readers.agilent import codecs, storage
from tims2parquet.readers.agilent.channels import Channels
from tims2parquet.readers.agilent.flight_times import DEFAULTS_FILE, FlightTimes
from tims2parquet.readers.agilent.folder import Folder
from tims2parquet.readers.agilent.formats import LZF, RUN_LENGTH, Format
from tims2parquet.readers.agilent.index import Index
from tims2parquet.readers.agilent.plan import Parts, Plan, named
from tims2parquet.readers.agilent.storage import Block, Storage

_HIGHEST_MZ = 1e9
# A stored step that is further than this from the sampling period is not its rounded form.
_STEP_TOLERANCE = 1e-2
# What a non-zero point takes, typically.
_BYTES_PER_POINT = {RUN_LENGTH: 1.5, LZF: 3.0}
_GRID_TOLERANCE = 1e-6


class Frames:
    def __init__(
        self, folder: Folder, index: Index, data: Storage, plan: Plan, options: ReadOptions
    ) -> None:
        self._index, self._storage, self._plan = index, data, plan
        self._starts = {table: offsets_of(parts.counts) for table, parts in plan.parts.items()}
        self._is_sampled = index.where(plan.leading, lambda each: each.is_sampled)
        self._is_timed = index.where(plan.leading, lambda each: each.is_flight_time)
        needs_calibration = self._is_timed.copy()
        for parts in plan.parts.values():
            is_timed = index.where(parts.blocks, lambda each: each.is_flight_time)
            needs_calibration |= parts.total(is_timed) > 0
        self.flight_times = FlightTimes(
            folder,
            plan.calibration_ids,
            plan.records.integers("MassCalOffset"),
            needs_calibration,
            None if index.has_mobility else plan.frames["frame"],
            options,
        )
        self.channels = Channels(folder, plan.segments)
        has_channels = index.where(
            plan.leading, lambda each: each.has_channels and not each.is_sampled
        )
        #: For each frame of ICP-MS/MS, how many precursors it has; 0 for other frames.
        self.precursor_counts = self.channels.precursor_counts() * (
            has_channels & (not index.has_mobility)
        )
        self._axes = data.axes(plan.leading)
        self._sample_counts = plan.sample_counts.clip(0, MAX_TOF_INDEX)
        self._has_axis = np.zeros(len(plan.leading), bool)

    def columns(self) -> dict[str, Any]:
        """The columns of `frames` that follow from the blocks."""
        plan, axes = self._plan, self._nominal_axes()
        ends = self._ends(self._models(self._is_sampled, axes))
        self._has_axis = (axes[:, 1] > 0) & (np.abs(ends) < _HIGHEST_MZ).all(axis=1)
        listed = self.channels.ranges()
        ranges = np.where(np.isnan(listed), plan.ranges, listed)
        ranges = np.where(self._has_axis[:, None], ends, ranges)
        peaks, centroids = (_listed_points(plan.parts[table]) for table in schema.POINT_TABLES)
        is_tandem = self.precursor_counts > 0
        return {
            "ms_level": np.where(is_tandem, 2, plan.frames["ms_level"]),
            "scan_count": np.where(
                is_tandem, self.precursor_counts, plan.frames.get("scan_count", np.nan)
            ),
            **self._models(self._has_axis, axes),
            "mz_lower": ranges[:, 0],
            "mz_upper": ranges[:, 1],
            "representation": named(
                {schema.PROFILE: self._is_sampled, schema.CENTROID: ~self._is_sampled}
            ),
            "sample_count": np.where(self._has_axis, self._sample_counts, np.nan),
            "peak_count": np.where(self._is_sampled & (peaks > 0), np.nan, peaks),
            "centroid_count": centroids,
        }

    def _nominal_axes(self) -> NDArray[np.float64]:
        axes, stated = self._axes.copy(), self._plan.stated_axes
        if stated is not None:
            is_empty = self._plan.parts["peaks"].counts == 0
            axes[is_empty] = stated[is_empty]
        # A quadrupole's step is stored in single precision, which adds up to an error along the
        # axis. The vendor takes the decimal number that the operator chose.
        periods, positions = np.unique(
            self._plan.records.reals("SamplingPeriod").astype(np.float32), return_inverse=True
        )
        nominal = periods.astype(str).astype(np.float64)[positions]
        is_nominal = ~self._is_timed & (np.abs(axes[:, 1] / nominal - 1) < _STEP_TOLERANCE)
        axes[is_nominal, 1] = nominal[is_nominal]
        return axes

    def _models(self, has_axis: NDArray[np.bool_], axes: NDArray[np.float64]) -> dict[str, Any]:
        parameters = np.hstack([axes, self.flight_times.parameters[:, 2:]])
        widths = np.where(self._is_timed, parameters.shape[1], 2) * has_axis
        values = parameters[np.arange(parameters.shape[1]) < widths[:, None]]
        offsets = arrow(offsets_of(widths), pa.int32())
        return {
            "mz_model": named({AGILENT_TOF: has_axis & self._is_timed, LINEAR: has_axis}),
            "mz_parameters": pa.ListArray.from_arrays(
                offsets, arrow(values), mask=arrow(~has_axis)
            ),
        }

    def _ends(self, models: dict[str, Any]) -> NDArray[np.float64]:
        """The m/z of each profile's first and last sample."""
        rows = np.arange(len(self._is_sampled))
        ends = np.column_stack([np.zeros(len(rows)), self._sample_counts - 1.0])
        MzCalibrations(pa.table(models)).convert(rows, 2 * np.arange(len(rows) + 1), ends.ravel())
        return np.where(self._is_sampled[:, None], ends, np.nan)

    def estimated_points(self, table: str) -> NDArray[np.int64]:
        parts = self._plan.parts[table]
        points = parts.blocks["points"].clip(0, MAX_PEAKS_PER_FRAME)
        for key, layout in self._index.formats.items():
            if layout.is_sampled and layout.compression in _BYTES_PER_POINT:
                own = parts.blocks["format"] == key
                likely = parts.blocks["bytes"][own] / _BYTES_PER_POINT[layout.compression]
                points[own] = likely.clip(0, points[own])
        return np.where((parts.counts > 0) | (table == "peaks"), parts.total(points), -1)

    def read(self, table: str, row: int, buffer: PointBuffer) -> None:
        if row in self._plan.problems:
            raise CorruptDataError(self._plan.problems[row])
        before = buffer.count
        is_sampled = table == "peaks" and self._is_sampled[row]
        try:
            for block in self._blocks(table, row):
                self._read_block(row, block, is_sampled, buffer)
                require_within(buffer.count - before, MAX_PEAKS_PER_FRAME, "points")
        except CorruptDataError:
            # Take back the frame's earlier drift bins.
            buffer.commit(before - buffer.count)
            raise

    def checksum(self, table: str, row: int) -> int:
        return sum(map(self._storage.checksum, self._blocks(table, row)))

    def _blocks(self, table: str, row: int) -> list[Block]:
        begin, end = self._starts[table][row : row + 2].tolist()
        blocks = map(Block._make, self._plan.parts[table].blocks[begin:end].tolist())
        return [block for block in blocks if block.points]

    def _read_block(self, row: int, block: Block, is_sampled: bool, buffer: PointBuffer) -> None:
        layout = self._storage.format_of(block)
        data = self._storage.load(block, layout, buffer)
        if layout.is_sampled != is_sampled:
            raise CorruptDataError("it mixes profiles and peak lists")
        if layout.is_flight_time and np.isnan(self.flight_times.parameters[row, 0]):
            key = self._plan.calibration_ids[row]
            raise CorruptDataError(f"its calibration {key} is not in {DEFAULTS_FILE}")
        out = buffer.reserve(storage.most_points(block, layout))
        if is_sampled:
            first = self._first_index(row, block, *storage.axis_of(data, layout))
            count = storage.decode_profile(data, block, layout, first, out)
        else:
            count = block.points
            storage.decode_list(data, block, layout, out)
            self._calibrate(row, layout, out)
        if block.scan:
            out.scan[:count] = block.scan
        buffer.commit(count)

    def _first_index(self, row: int, block: Block, start: float, step: float) -> int:
        """Where a block starts on its frame's axis, which all the drift bins share."""
        frame_start, frame_step = self._axes[row].tolist()
        if self._has_axis[row] and step == frame_step:
            shift = (start - frame_start) / step
            fits = 0 <= shift <= self._sample_counts.item(row) - block.points
            if fits and abs(shift - round(shift)) < _GRID_TOLERANCE:
                return round(shift)
        raise CorruptDataError(f"its axis, from {start:g} in steps of {step:g}, is impossible")

    def _calibrate(self, row: int, layout: Format, out: Columns) -> None:
        if layout.is_flight_time:
            mz_from_index(AGILENT_TOF, self.flight_times.parameters[row], out.mz)
        elif layout.has_channels:
            self.channels.to_mz(row, out)
        if not codecs.are_finite(out.mz, out.intensity):
            raise CorruptDataError(codecs.CAUSES[codecs.NOT_FINITE])


def _listed_points(parts: Parts) -> NDArray[np.int64]:
    """Counts to report. A frame that claims an impossible one fails when it is read."""
    points = parts.blocks["points"]
    return parts.total(np.where((points >= 0) & (points <= MAX_PEAKS_PER_FRAME), points, 0))
