"""The frames of a run: how many, of which type, when, and with how many peaks."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tims2parquet.simulate.bruker.instrument import Calibration, read_sensors
from tims2parquet.simulate.bruker.modes import MODES, FrameType, Mode
from tims2parquet.simulate.bruker.settings import BrukerSettings

Records = NDArray[Any]

FRAME = np.dtype(
    [
        ("id", "i4"),
        ("time", "f8"),
        ("msms_type", "i4"),
        ("segment", "i4"),
        ("polarity", "U1"),
        ("peaks", "i8"),
        ("accumulation_time", "f8"),
        ("t1", "f8"),
        ("t2", "f8"),
        ("pressure", "f8"),
        ("x", "i4"),
        ("y", "i4"),
        ("window_begin", "i8"),
        ("window_end", "i8"),
    ]
)

# A small run has this many cycles, this far apart, so that elution peaks keep their shape.
CHROMATOGRAM_CYCLES = 60
CHROMATOGRAM_CYCLE_SECONDS = 2.0
SMALLEST_IMAGE_PIXELS = 400
FEWEST_MEAN_PEAKS = 50
TRANSFER_MILLISECONDS = 6.5


@dataclass(frozen=True)
class Segment:
    """A stretch of frames with one mode, polarity and calibration."""

    mode_name: str
    rows: slice
    calibration: Calibration

    @property
    def mode(self) -> Mode:
        return MODES[self.mode_name]


@dataclass(frozen=True)
class Schedule:
    frames: Records
    segments: list[Segment]
    gain: float
    """The size of these frames, relative to those of a real instrument."""


def make_schedule(settings: BrukerSettings) -> Schedule:
    segments = _make_segments(settings)
    count = segments[-1].rows.stop
    frames = np.zeros(count, FRAME)
    frames["id"] = np.arange(1, count + 1)
    sizes = np.zeros(count)
    cycles = 0.0
    for segment in segments:
        part = frames[segment.rows]
        cycle = np.resize(segment.mode.cycle, (len(part), 2))
        part["msms_type"], sizes[segment.rows] = cycle.T
        part["segment"] = segment.calibration.number
        part["polarity"] = segment.calibration.polarity
        cycles += len(part) / len(segment.mode.cycle)

    random = settings.random("schedule")
    period = (settings.accumulation_time + TRANSFER_MILLISECONDS) / 1000
    if settings.maldi:
        frames["y"], frames["x"] = np.divmod(np.arange(count), math.ceil(math.sqrt(count)))
    else:
        period = max(period, min(cycles, CHROMATOGRAM_CYCLES) * CHROMATOGRAM_CYCLE_SECONDS / count)
        # Fewer ions arrive at the two ends of a gradient.
        sizes *= 0.68 + 0.5 * np.sin(np.pi * (np.arange(count) + 0.5) / count)
    frames["time"] = np.round(period * (frames["id"] + random.uniform(-0.02, 0.02, count)), 6)
    frames["t1"], frames["t2"], frames["pressure"] = read_sensors(settings, frames["time"])
    shortening = random.uniform(0.2, 1.0, count) if settings.vary_accumulation else 1.0
    frames["accumulation_time"] = np.round(settings.accumulation_time * shortening, 3)

    spread = np.where(frames["msms_type"] == FrameType.MS1, 0.04, 0.4)
    sizes *= random.lognormal(-(spread**2) / 2, spread)
    for frame_id in (*settings.empty_frames, *settings.blobless_frames):
        if not 1 <= frame_id <= count:
            raise ValueError(f"frame {frame_id} cannot be empty: the run has frames 1 to {count}")
        sizes[frame_id - 1] = 0
    gain = settings.peaks / max(sizes.sum(), 1.0)
    # Rounding the running total, not each frame, keeps the sum exact.
    frames["peaks"] = np.diff(np.round(np.cumsum(sizes) * gain), prepend=0)
    return Schedule(frames, segments, float(gain))


def _make_segments(settings: BrukerSettings) -> list[Segment]:
    names = settings.segment_modes
    lengths = [len(MODES[name].cycle) for name in names]
    count = settings.frames or _default_frame_count(settings)
    if count < len(names):
        raise ValueError(f"frames must be at least {len(names)} in mode {settings.mode}")
    # Segments get equally many cycles, and at least one frame.
    shares = np.cumsum(lengths) * (count - len(names)) // sum(lengths)
    bounds = [0, *(shares + np.arange(1, len(names) + 1)).tolist()]
    polarities = "+-" if settings.polarity == "+" else "-+"
    return [
        Segment(name, slice(*bounds[k : k + 2]), Calibration(settings, k + 1, polarities[k % 2]))
        for k, name in enumerate(names)
    ]


def _default_frame_count(settings: BrukerSettings) -> int:
    sizes = [peaks for name in settings.segment_modes for _, peaks in MODES[name].cycle]
    realistic = round(settings.peaks / (sum(sizes) * settings.density))
    wanted = SMALLEST_IMAGE_PIXELS if settings.maldi else CHROMATOGRAM_CYCLES
    affordable = settings.peaks // (FEWEST_MEAN_PEAKS * len(sizes))
    return max(realistic, min(wanted // len(settings.segment_modes), affordable), 2) * len(sizes)
