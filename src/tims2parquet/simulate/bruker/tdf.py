"""The peaks of simulated TDF frames: analytes on top of a chemical background."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tims2parquet.simulate.bruker.events import (
    Words,
    draw_background,
    draw_signal,
    in_stored_order,
)
from tims2parquet.simulate.bruker.instrument import MZ_RANGE
from tims2parquet.simulate.bruker.plan import Beam, Plan
from tims2parquet.simulate.bruker.sample import Floats, plausible_mz, typical_mobility
from tims2parquet.simulate.bruker.schedule import Segment

MOST_SIGNAL = 0.85
FRAGMENT_YIELD = 0.4
BACKGROUND_MZ_SIGMA = 0.08
DRAWS_PER_SPECIES = 4
BACKGROUND_SPECIES = 1 << 17
BACKGROUND_FRAGMENTS = 1 << 16
# Widths of the background in scans, as shares of the ramp.
SPECIES_SIGMA = 0.02
WINDOW_SIGMA = 0.028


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
        settings, bounds = self.plan.settings, self._bounds(frame)
        events = np.empty(frame["peaks"], np.int64)
        signal_counter, background_counter = random.integers(1 << 62, size=2).tolist()
        fragmented = bool(frame["msms_type"])
        signal = draw_signal(
            events[: int(MOST_SIGNAL * len(events))],
            signal_counter,
            beam.ions(frame) * self.plan.schedule.gain * (FRAGMENT_YIELD if fragmented else 1.0),
            beam.analytes.mz,
            beam.scan,
            *beam.lines(frame),
            bounds,
            settings.scans,
        )
        draw_background(
            events[signal:],
            background_counter,
            self._fragment_species if fragmented else self._precursor_species,
            self._lanes(bounds, fragmented),
            settings.stored_scans,
        )
        return TdfFrame(*in_stored_order(events, settings.tof_bins, settings.stored_scans))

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
        mz += random.normal(0, BACKGROUND_MZ_SIGMA, count)
        mobility = typical_mobility(mz, charge) + random.normal(-0.04, 0.06, count)
        columns = [self.calibration.tof_index(mz), self.calibration.scan(mobility)]
        # Squaring makes the first species much more common than the last.
        drawn = (random.random(DRAWS_PER_SPECIES * count) ** 2 * count).astype(np.intp)
        return np.column_stack(columns).astype(np.float32).take(drawn, axis=0)

    def _bounds(self, frame: np.void) -> Floats:
        """The first scan, end scan, lowest and highest m/z of what the quadrupole lets through."""
        if not frame["msms_type"]:
            return np.array([[0, self.plan.settings.scans, *MZ_RANGE]])
        windows = self.plan.windows_of(frame)
        bounds = np.empty((len(windows), 4))
        bounds[:, 0], bounds[:, 1] = windows["scan_begin"], windows["scan_end"]
        half_width = windows["width"] / 2
        bounds[:, 2], bounds[:, 3] = windows["mz"] - half_width, windows["mz"] + half_width
        return bounds

    def _lanes(self, bounds: Floats, fragmented: bool) -> Floats:
        """Where the background falls: in each window, around the ions that it isolates."""
        scans = self.plan.settings.scans
        if not fragmented or not len(bounds):
            return np.array([[0, scans, np.nan, SPECIES_SIGMA * scans, 0, 0]])
        lanes = np.empty((len(bounds), 6))
        lanes[:, :2] = bounds[:, :2]
        lanes[:, 2] = self.calibration.scan(typical_mobility((bounds[:, 2] + bounds[:, 3]) / 2, 2))
        lanes[:, 3] = WINDOW_SIGMA * scans
        lanes[:, 4:] = self.calibration.tof_index(bounds[:, 2:])
        return lanes
