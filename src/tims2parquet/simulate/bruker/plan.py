"""Everything about a run that is decided before its peaks are drawn."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tims2parquet.simulate.bruker.isolation import Isolation, plan_isolation
from tims2parquet.simulate.bruker.modes import FrameType
from tims2parquet.simulate.bruker.peptides import as_peptides
from tims2parquet.simulate.bruker.sample import Analytes, Floats, make_analytes
from tims2parquet.simulate.bruker.schedule import Records, Schedule, Segment, make_schedule
from tims2parquet.simulate.bruker.settings import BrukerSettings


@dataclass(frozen=True)
class Plan:
    settings: BrukerSettings
    schedule: Schedule
    analytes: Analytes
    isolation: Isolation
    image_size: tuple[int, int]

    def windows_of(self, frame: np.void) -> Records:
        return self.isolation.windows[frame["window_begin"] : frame["window_end"]]


def make_plan(settings: BrukerSettings) -> Plan:
    schedule = make_schedule(settings)
    frames = schedule.frames
    duration = float(frames["time"][-1])
    analytes = make_analytes(settings.sample_seed, duration, settings.fold_change, settings.maldi)
    if settings.peptides:
        analytes = as_peptides(analytes, settings.sample_seed)
    image_size = (int(frames["x"].max()) + 1, int(frames["y"].max()) + 1)
    isolation = plan_isolation(settings, schedule, analytes)
    return Plan(settings, schedule, analytes, isolation, image_size)


class Beam:
    """The analytes that reach the instrument during some consecutive frames, and where they land.

    The frames are seconds apart, so the sensor readings of the first stand for all of them.
    """

    def __init__(self, plan: Plan, segment: Segment, frames: Records) -> None:
        self.plan = plan
        first, calibration = frames[0], segment.calibration
        self.analytes = plan.analytes
        if not plan.settings.maldi:
            self.analytes = self.analytes[self.analytes.eluting(first["time"], frames["time"][-1])]
        self.scan: Floats = calibration.scan(self.analytes.mobility, first["pressure"])
        isotope_mz, isotope_share = self.analytes.isotopes()
        self._isotopes = calibration.tof_index(isotope_mz, first["t1"], first["t2"]), isotope_share
        fragment_tof = calibration.tof_index(self.analytes.fragment_mz, first["t1"], first["t2"])
        self._fragments = fragment_tof, self.analytes.fragment_share

    def lines(self, frame: np.void) -> tuple[Floats, NDArray[np.float32]]:
        """The TOF index and the share of each analyte's isotopes or, in MS/MS, its fragments."""
        return self._isotopes if frame["msms_type"] == FrameType.MS1 else self._fragments

    def ions(self, frame: np.void) -> Floats:
        """Each analyte's ions in a frame of realistic size."""
        if not self.plan.settings.maldi:
            return self.analytes.ions_at_time(frame["time"])
        width, height = self.plan.image_size
        x, y = (frame["x"] + 0.5) / width, (frame["y"] + 0.5) / height
        return self.analytes.ions_at_position(x, y)
