"""The peaks of simulated TDF frames: analytes on top of a chemical background."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tims2parquet.simulate.bruker.events import (
    Words,
    draw_background,
    draw_signal,
    unpack_sorted,
)
from tims2parquet.simulate.bruker.instrument import MZ_RANGE
from tims2parquet.simulate.bruker.plan import Beam, Plan
from tims2parquet.simulate.bruker.sample import Floats, plausible_mz, typical_mobility
from tims2parquet.simulate.bruker.schedule import Records, Segment

MOST_SIGNAL = 0.85
FRAGMENT_GAIN = 2.0
BACKGROUND_SPECIES = 1 << 16
BACKGROUND_FRAGMENTS = 1 << 14
# Widths of the background in scans, as shares of the ramp.
SPECIES_SIGMA = 0.02
WINDOW_SIGMA = 0.06


class TdfFrame(NamedTuple):
    """A frame's peaks as stored: ordered by scan and TOF index, with unscaled counts."""

    scan: Words
    tof: Words
    count: Words  # type: ignore[assignment]


class TdfSource:
    """Draws the frames of one segment."""

    def __init__(self, plan: Plan, segment: Segment) -> None:
        self.plan, self.calibration = plan, segment.calibration
        random = plan.settings.random("background")
        self._precursor_species = self._species(
            random, BACKGROUND_SPECIES, (4.5, 4.2), [1, 2, 2, 3]
        )
        self._fragment_species = self._species(random, BACKGROUND_FRAGMENTS, (2.6, 4.0), [1])

    def draw(self, beam: Beam, frame: np.void, random: np.random.Generator) -> TdfFrame:
        settings, windows = self.plan.settings, self.plan.windows_of(frame)
        events = np.empty(frame["peaks"], np.int64)
        signal_counter, background_counter = random.integers(1 << 62, size=2).tolist()
        fragmented = bool(frame["msms_type"])
        signal = draw_signal(
            events[: int(MOST_SIGNAL * len(events))],
            signal_counter,
            beam.ions(frame) * self.plan.schedule.gain * (FRAGMENT_GAIN if fragmented else 1.0),
            beam.analytes.mz,
            beam.scan,
            *beam.lines(frame),
            self._passband(windows) if fragmented else np.tile(MZ_RANGE, (settings.scans, 1)),
        )
        draw_background(
            events[signal:],
            background_counter,
            self._fragment_species if fragmented else self._precursor_species,
            self._lanes(windows),
            settings.scans + settings.extra_scans,
        )
        events.sort()
        peaks = TdfFrame(*np.empty((3, len(events)), np.uint32))
        unpack_sorted(events, *peaks)
        return peaks

    def _species(
        self,
        random: np.random.Generator,
        count: int,
        shape: tuple[float, float],
        charges: list[int],
    ) -> NDArray[np.float32]:
        """The TOF index and scan of unidentifiable ions, with m/z of the given beta `shape`."""
        charge = random.choice(charges, count)
        low, high = MZ_RANGE[0] + 2, MZ_RANGE[1] - 2
        mz = plausible_mz(random, low + (high - low) * random.beta(*shape, count), charge)
        mobility = typical_mobility(mz, charge) + random.normal(-0.04, 0.04, count)
        columns = [self.calibration.tof_index(mz), self.calibration.scan(mobility)]
        return np.column_stack(columns).astype(np.float32)

    def _passband(self, windows: Records) -> Floats:
        """The lowest and highest m/z that the quadrupole lets through in each scan."""
        scans = np.arange(self.plan.settings.scans)
        passband = np.zeros((len(scans), 2))
        if len(windows):
            row = np.searchsorted(windows["scan_begin"], scans, "right") - 1
            is_open = (row >= 0) & (scans < windows["scan_end"][row])
            mz, half_width = windows["mz"][row] * is_open, windows["width"][row] / 2
            passband[:, 0], passband[:, 1] = mz - half_width, mz + half_width
        return passband

    def _lanes(self, windows: Records) -> Floats:
        """Where the background falls: in each window, around the ions that it isolates."""
        scans = self.plan.settings.scans
        if not len(windows):
            return np.array([[0, scans, np.nan, SPECIES_SIGMA * scans]])
        lanes = np.full((len(windows), 4), WINDOW_SIGMA * scans)
        lanes[:, 0], lanes[:, 1] = windows["scan_begin"], windows["scan_end"]
        lanes[:, 2] = self.calibration.scan(typical_mobility(windows["mz"], 2))
        return lanes
