"""The MS/MS spectra of one run, and whether one of them can be that of a match."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core.arrays import arrow, joined, numbers, positions_in
from tims2parquet.core.chemistry import ISOTOPE_STEP
from tims2parquet.inputs.values import Floats
from tims2parquet.store.runs import StoredRun

Places = NDArray[np.int64]

#: Engines recalibrate m/z, and some give only the peptide's own.
PPM = 50
#: How far a match's precursor may lie from the centre of a window whose width is not stated.
_REACH_OF_UNSTATED_WINDOW = 0.7
#: How many isotopes may lie between the instrument's precursor and an engine's.
MOST_ISOTOPES = 3
#: MaxQuant rounds times to five digits, which leaves hundredths of a minute in a long run.
TIME_TOLERANCE = 0.5
#: An ion's mobility peak reaches about this far beyond its apex, as a share of it.
MOBILITY_SLACK = 0.02

_VALUES = ["rt", "precursor_mz", "precursor_charge", "isolation_mz", "isolation_width"]
_VALUES += ["mobility", "mobility_lower", "mobility_upper"]
_IDS = ["spectrum", "frame", "parent_frame", "precursor", "target", "window_group", "window_number"]


class Claims(NamedTuple):
    """What some rows of a result say of their precursors. Unknown values are NaN."""

    #: As observed where the engine says so, and otherwise as calculated.
    mz: Floats
    calculated_mz: Floats
    charge: NDArray[np.int32]
    rt: Floats
    mobility: Floats

    def take(self, rows: NDArray[Any]) -> "Claims":
        return Claims(*(values[rows] for values in self))


class Candidates:
    """A place is a row of these arrays. -1 is no place."""

    def __init__(self, run: StoredRun) -> None:
        self.run = run
        table = run.read("spectra", ["ms_level", "native_id", *_VALUES, *_IDS])
        table = table.filter(arrow(numbers(table["ms_level"], np.int64) > 1))
        self.native_id = joined(table["native_id"])
        self.values = {name: numbers(table[name], np.float64, np.nan) for name in _VALUES}
        self.ids = {name: numbers(table[name], np.int64, -1) for name in _IDS}
        self.rt, self.mz = self.values["rt"], self.values["precursor_mz"]
        #: Whether the instrument measured a precursor. Other spectra are of a fixed window.
        self.is_picked = (self.ids["precursor"] >= 0) | (
            (self.values["precursor_charge"] > 0) & (self.ids["target"] < 0)
        )
        centre = np.where(self.values["isolation_mz"] > 0, self.values["isolation_mz"], self.mz)
        half = np.nan_to_num(self.values["isolation_width"] / 2, nan=_REACH_OF_UNSTATED_WINDOW)
        # Without a centre, the quadrupole let everything through.
        self.mz_lower = np.where(centre > 0, centre - half, -np.inf)
        self.mz_upper = np.where(centre > 0, centre + half, np.inf)

    def __len__(self) -> int:
        return len(self.rt)

    @cached_property
    def times(self) -> tuple[Floats, Floats]:
        """Engines give the time of the parent frame, or any up to that of the last MS/MS frame."""
        frames = self.run.read("frames", ["frame", "rt"])
        ids, times = numbers(frames["frame"], np.int64), numbers(frames["rt"], np.float64)
        times = np.append(times, np.nan)
        selections = self.run.read("selections", ["spectrum", "frame"])
        last = np.full(self.run.row["spectrum_count"], -np.inf)
        selected = times[positions_in(ids, numbers(selections["frame"], np.int64))]
        np.fmax.at(last, numbers(selections["spectrum"], np.int64), selected)
        first = np.fmin(times[positions_in(ids, self.ids["parent_frame"])], self.rt)
        return first, np.fmax(last[self.ids["spectrum"]], self.rt)

    def with_native_id(self, ids: pa.Array) -> Places:
        return numbers(pc.index_in(ids, value_set=self.native_id), np.int64, -1)

    def with_id(self, column: str, values: NDArray[np.int64]) -> Places:
        return np.where(values >= 0, positions_in(self.ids[column], values), -1)

    def numberings(self, number: NDArray[np.int64]) -> Iterator[Places]:
        """What the numbers would mean in each way to count that is known."""
        # The `spectrum` column, or the index in an mzML file of ours; and the scan number there.
        meanings = [self.with_id("spectrum", number - first) for first in (0, 1)]
        # Sage on a .d counts precursors from 0, and others take the id itself.
        meanings += [self.with_id("precursor", number + step) for step in (1, 0)]
        # The position in a file of MS/MS spectra alone.
        meanings += [np.where(number - first < len(self), number - first, -1) for first in (0, 1)]
        return (np.where(number >= 0, places, -1) for places in meanings)

    def isotope_errors(self, places: Places, claims: Claims) -> tuple[Floats, Floats]:
        """How many isotopes lie between the two precursors, and the ppm that are left."""
        step = ISOTOPE_STEP / np.abs(claims.charge)
        isotopes = np.round((self.mz[places] - claims.mz) / step)
        return isotopes, np.abs((self.mz[places] - isotopes * step) / claims.mz - 1) * 1e6

    def agree(self, places: Places, claims: Claims) -> NDArray[np.bool_]:
        """Whether m/z agrees, and the time too where a row has one."""
        isotopes, ppm = self.isotope_errors(places, claims)
        is_same_ion = (np.abs(isotopes) <= MOST_ISOTOPES) & (ppm <= PPM)
        # Of a window, an engine reports the centre or a precursor inside it.
        mz = np.where(np.isnan(claims.calculated_mz), claims.mz, claims.calculated_mz)
        reach = ISOTOPE_STEP / np.abs(claims.charge)
        is_inside = (mz >= self.mz_lower[places] - reach) & (mz <= self.mz_upper[places] + reach)
        first, last = self.times
        is_off = (claims.rt < first[places] - TIME_TOLERANCE) | (
            claims.rt > last[places] + TIME_TOLERANCE
        )
        return (places >= 0) & np.where(self.is_picked[places], is_same_ion, is_inside) & ~is_off
