"""What the quadrupole isolates in each MS/MS frame, decided as each acquisition method would."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tims2parquet.simulate.bruker.modes import DIA_GROUPS, DIAGONAL_GROUPS, FrameType
from tims2parquet.simulate.bruker.sample import Analytes, Floats, typical_mobility
from tims2parquet.simulate.bruker.schedule import Records, Schedule, Segment
from tims2parquet.simulate.bruker.settings import BrukerSettings

# `owner` is the precursor, window group or PRM target. Ids count from 1, and 0 stands for none.
WINDOW = np.dtype(
    [
        ("frame", "i4"),
        ("scan_begin", "i4"),
        ("scan_end", "i4"),
        ("mz", "f8"),
        ("width", "f8"),
        ("energy", "f8"),
        ("owner", "i4"),
        ("analyte", "i4"),
    ]
)
PRECURSOR = np.dtype(
    [("id", "i4"), ("analyte", "i4"), ("parent", "i4"), ("scan", "f8"), ("intensity", "f8")]
)

SELECTIONS_PER_FRAME = 10
CANDIDATES_PER_CYCLE = 120
TARGETS_PER_CYCLE = 10
SELECTION_SHARE_OF_RAMP = 0.027
DIA_FIRST_MZ = 400.0
DIA_STEP = 25.0
ION_INTENSITY = 60.0


@dataclass(frozen=True)
class Isolation:
    windows: Records
    """Frames point into this by `window_begin` and `window_end`. DIA frames share their rows."""
    precursors: Records
    targets: Records
    """The analyte of each PRM target."""


def plan_isolation(settings: BrukerSettings, schedule: Schedule, analytes: Analytes) -> Isolation:
    """Choose every window, and set each frame's range of them in `schedule`."""
    windows = [np.zeros(0, WINDOW)]
    precursors, targets = np.zeros(0, PRECURSOR), np.zeros(0, np.int64)
    for segment in schedule.segments:
        if not segment.mode.msms_frames:
            continue
        method = _Method(settings, segment, schedule.frames[segment.rows], analytes)
        if segment.mode_name == "dda":
            chosen, precursors = method.data_dependent()
        elif segment.mode_name == "prm":
            chosen, targets = method.targeted()
        else:
            chosen = _OTHER_METHODS[segment.mode_name](method)
        method.point_frames_at(chosen, first_row=sum(map(len, windows)))
        windows.append(chosen)
    return Isolation(np.concatenate(windows), precursors, targets)


class _Method:
    def __init__(
        self, settings: BrukerSettings, segment: Segment, frames: Records, analytes: Analytes
    ) -> None:
        self.settings, self.segment = settings, segment
        self.frames, self.analytes = frames, analytes
        self.random = settings.random("isolation", segment.calibration.number)
        self.pressure = float(frames["pressure"][0])
        self.scan: Floats = segment.calibration.scan(analytes.mobility, self.pressure)
        self.span = round(SELECTION_SHARE_OF_RAMP * settings.scans)
        begin = np.clip(np.round(self.scan - self.span / 2), 0, settings.scans - self.span)
        self.begin = begin.astype(np.int64)

    def point_frames_at(self, windows: Records, first_row: int) -> None:
        frames = self.frames
        keys, wanted = windows["frame"], frames["id"]
        if self.segment.mode.msms_type == FrameType.DIA:
            keys, wanted = windows["owner"], np.arange(len(frames)) % len(self.segment.mode.cycle)
        frames["window_begin"] = first_row + np.searchsorted(keys, wanted, "left")
        frames["window_end"] = first_row + np.searchsorted(keys, wanted, "right")

    def data_dependent(self) -> tuple[Records, Records]:
        windows, precursors = [np.zeros(0, WINDOW)], [np.zeros(0, PRECURSOR)]
        next_id = 1
        for parent, time, frame_ids in self._cycles():
            candidates, ions = self._most_intense(time, CANDIDATES_PER_CYCLE)
            repeats = self.random.integers(1, self.settings.max_repeats + 1, len(candidates))
            frame, candidate = self._pack(frame_ids, candidates, repeats)
            chosen, owner = np.unique(candidate, return_inverse=True)
            windows.append(self._selections(frame, candidates[candidate], next_id + owner))
            found = np.zeros(len(chosen), PRECURSOR)
            found["id"] = next_id + np.arange(len(chosen))
            found["analyte"], found["parent"] = candidates[chosen], parent
            found["scan"] = self.scan[candidates[chosen]]
            found["intensity"] = np.ceil(ION_INTENSITY * ions[chosen])
            precursors.append(found)
            next_id += len(chosen)
        return np.concatenate(windows), np.concatenate(precursors)

    def targeted(self) -> tuple[Records, Records]:
        first, last = self.frames["time"][[0, -1]]
        rows = self.analytes.eluting(first, last)
        count = TARGETS_PER_CYCLE + int(last - first) // 2
        targets = rows.start + np.sort(np.argsort(-self.analytes.abundance[rows])[:count])
        apexes = self.analytes.rt[targets]
        windows = [np.zeros(0, WINDOW)]
        for _, time, frame_ids in self._cycles():
            due = np.argsort(np.abs(apexes - time))[:TARGETS_PER_CYCLE]
            frame, candidate = self._pack(frame_ids, targets[due], np.full(len(due), 2))
            windows.append(self._selections(frame, targets[due[candidate]], due[candidate] + 1))
        return np.concatenate(windows), targets

    def without_precursors(self) -> Records:
        """MALDI PASEF: the same list of masses at every spot."""
        candidates = np.argsort(-self.analytes.abundance)
        _, candidate = self._pack([0], candidates, np.ones(len(candidates), np.int64))
        frame = np.repeat(self.frames["id"], len(candidate))
        return self._selections(frame, np.tile(candidates[candidate], len(self.frames)), 0)

    def whole_frames(self) -> Records:
        """MS/MS without PASEF: one precursor a frame, whose owner is the parent frame."""
        windows = [np.zeros(0, WINDOW)]
        for parent, time, frame_ids in self._cycles():
            candidates, _ = self._most_intense(time, len(frame_ids))
            windows.append(self._selections(np.array(frame_ids), candidates, parent))
        whole = np.concatenate(windows)
        whole["scan_begin"], whole["scan_end"] = 0, self.settings.scans
        return whole

    def stepped_windows(self) -> Records:
        """diaPASEF: a heavy window early in the ramp, and a light one after it."""
        group = np.arange(DIA_GROUPS)
        light = DIA_FIRST_MZ + DIA_STEP * (group + 0.5)
        heavy = light + DIA_STEP * DIA_GROUPS
        switch = np.round(self._typical_scan((light + heavy) / 2))
        windows = np.zeros((DIA_GROUPS, 2), WINDOW)
        windows["mz"] = np.column_stack([heavy, light])
        windows["scan_end"][:, 0] = switch
        windows["scan_begin"][:, 1], windows["scan_end"][:, 1] = switch + 1, self.settings.scans
        return self._window_groups(windows, DIA_STEP + 1)

    def diagonal_windows(self) -> Records:
        """Diagonal PASEF: the window slides along the ion cloud, one step a scan."""
        scans = np.arange(self.settings.scans)
        cloud_mz = np.linspace(1500.0, 250.0, 50)
        along = np.interp(scans, self._typical_scan(cloud_mz), cloud_mz)
        across = DIA_STEP * (np.arange(DIAGONAL_GROUPS) - (DIAGONAL_GROUPS - 1) / 2)
        windows = np.zeros((DIAGONAL_GROUPS, len(scans)), WINDOW)
        windows["mz"] = along + across[:, None]
        windows["scan_begin"], windows["scan_end"] = scans, scans + 1
        return self._window_groups(windows, DIA_STEP + 5)

    def _window_groups(self, windows: Records, width: float) -> Records:
        windows["owner"] = np.arange(1, len(windows) + 1)[:, None]
        windows["width"], windows["analyte"] = width, -1
        windows["energy"] = self._energy(windows)
        return windows.ravel()

    def _typical_scan(self, mz: Floats) -> Floats:
        return self.segment.calibration.scan(typical_mobility(mz, 2), self.pressure)

    def _energy(self, windows: Records) -> Floats:
        middle = (windows["scan_begin"] + windows["scan_end"]) / 2
        return 58.0 - 38.0 * middle / self.settings.scans

    def _cycles(self) -> Iterator[tuple[int, float, list[int]]]:
        """The id and time of each MS1 frame, and the MS/MS frames that follow it."""
        length = len(self.segment.mode.cycle)
        ids, times = self.frames["id"].tolist(), self.frames["time"].tolist()
        for start in range(0, len(ids) - 1, length):
            yield ids[start], times[start], ids[start + 1 : start + length]

    def _most_intense(self, time: float, count: int) -> tuple[Records, Floats]:
        rows = self.analytes.eluting(time, time)
        ions = self.analytes[rows].ions_at_time(time)
        # Chance stands in for dynamic exclusion, which also gives weaker ions their turn.
        order = np.argsort(-ions * self.random.lognormal(0, 1.5, len(ions)))[:count]
        return rows.start + order, ions[order]

    def _pack(
        self, frame_ids: list[int], candidates: Records, repeats: Records
    ) -> tuple[Records, Records]:
        """Give each candidate up to `repeats` frames in which its scans are still free.

        Returns the frame and the position in `candidates` of each selection, in stored order.
        """
        busy_scans = dict.fromkeys(frame_ids, 0)
        placed = []
        begins = self.begin[candidates].tolist()
        for position, (begin, left) in enumerate(zip(begins, repeats.tolist(), strict=True)):
            scans = ((1 << self.span) - 1) << begin
            for frame, busy in busy_scans.items():
                if not busy & scans and busy.bit_count() < SELECTIONS_PER_FRAME * self.span:
                    busy_scans[frame] = busy | scans
                    placed.append((frame, begin, position))
                    left -= 1
                    if not left:
                        break
        table = np.array(sorted(placed), np.int64).reshape(-1, 3)
        return table[:, 0], table[:, 2]

    def _selections(self, frame: Records, analyte: Records, owner: Any) -> Records:
        windows = np.zeros(len(frame), WINDOW)
        windows["frame"], windows["analyte"], windows["owner"] = frame, analyte, owner
        windows["scan_begin"] = self.begin[analyte]
        windows["scan_end"] = self.begin[analyte] + self.span
        windows["mz"] = self.analytes.mz[analyte] + 0.5 / self.analytes.charge[analyte]
        windows["width"] = np.where(windows["mz"] < 750, 2.0, 3.0)
        windows["energy"] = self._energy(windows)
        return windows


_OTHER_METHODS: dict[str, Callable[[_Method], Records]] = {
    "dia": _Method.stepped_windows,
    "diagonal": _Method.diagonal_windows,
    "msms": _Method.whole_frames,
    "tsf": _Method.whole_frames,
    "maldi_pasef": _Method.without_precursors,
}
