"""The masses of an ICP-MS run, whose blocks hold channel numbers in their place."""

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.arrays import positions_in
from tims2parquet.core.limits import MAX_SCANS_PER_FRAME
from tims2parquet.core.points import Columns
from tims2parquet.errors import CorruptDataError
from tims2parquet.readers.agilent.folder import Folder, number_of, text_of
from tims2parquet.readers.text import to_number

MASSES_FILE, IONS_FILE = "MSTS_XAddition.xml", "MSTS_XSpecific.xml"


class Channels:
    def __init__(self, folder: Folder, segments: NDArray[np.int32]) -> None:
        self._segments = segments
        #: For each time segment, a row of channel numbers and a row of their m/z.
        self._tables: dict[float, NDArray[np.float64]] = {}
        #: For each time segment of ICP-MS/MS, its precursors in order, and each channel's place
        #: among them. That place is a point's `scan`, which keeps equal products apart.
        self._precursors: dict[float, tuple[NDArray[np.float64], NDArray[np.int64]]] = {}
        for record in folder.xml(IONS_FILE).iter("IonRecord"):
            masses = np.array([number_of(ion, "Mass") for ion in record.iter("Masses")])
            if not _are_channel_numbers(masses):
                table = np.stack([np.arange(len(masses)) + 1.0, masses])
                self._tables[to_number(record.get("TimeSegmentID"))] = table
        for segment in folder.xml(MASSES_FILE).iter("MSTS_XAddition"):
            listed = [
                [number_of(channel, name) for name in ("Index", "ProductIonMZ", "PrecursorIonMZ")]
                for channel in segment.iter("MSTS_XAddition_IndexedMasses")
            ]
            if listed:
                key, table = to_number(segment.get("TimeSegmentID")), np.array(listed).T
                self._tables[key], (_, products, precursors) = table[:2], table
                mode, is_shifted = text_of(segment, "ScanType"), (precursors != products).any()
                is_tandem = mode == "MS_MS" or (mode != "SingleQuad" and is_shifted)
                if is_tandem and (precursors > 0).all() and len(listed) <= MAX_SCANS_PER_FRAME:
                    self._precursors[key] = np.unique(precursors, return_inverse=True)

    def precursor_counts(self) -> NDArray[np.int64]:
        """For each frame; 0 where it is not ICP-MS/MS."""
        counts = np.zeros(len(self._segments), np.int64)
        for segment, (precursors, _) in self._precursors.items():
            counts[self._segments == segment] = len(precursors)
        return counts

    def precursors(self, rows: NDArray[np.int64], scans: NDArray[np.int64]) -> NDArray[np.float64]:
        """The m/z that each of some scans of ICP-MS/MS isolates."""
        mz = np.full(len(rows), np.nan)
        for segment, (precursors, _) in self._precursors.items():
            is_own = self._segments[rows] == segment
            mz[is_own] = precursors[scans[is_own]]
        return mz

    def ranges(self) -> NDArray[np.float64]:
        """Each frame's lowest and highest m/z."""
        ranges = np.full((len(self._segments), 2), np.nan)
        for segment, (_, masses) in self._tables.items():
            ranges[self._segments == segment] = masses.min(), masses.max()
        return ranges

    def to_mz(self, row: int, out: Columns) -> None:
        """Replace a frame's channel numbers by their m/z, unless it stores the masses."""
        segment, x = int(self._segments[row]), out.mz
        if segment not in self._tables:
            if _are_channel_numbers(x):
                raise CorruptDataError(f"the masses of its channels are not in {MASSES_FILE}")
            return
        channels, masses = self._tables[segment]
        positions = positions_in(channels, x)
        if positions.min() < 0:
            positions = np.arange(len(x)) if np.array_equal(x, masses) else positions_in(masses, x)
        if positions.min() < 0:
            raise CorruptDataError(f"it has a channel that {MASSES_FILE} does not list")
        x[:] = masses[positions]
        if segment in self._precursors:
            scans = self._precursors[segment][1][positions]
            order = np.argsort(scans, kind="stable")
            out.scan[:], x[:], out.intensity[:] = scans[order], x[order], out.intensity[order]


def _are_channel_numbers(values: NDArray[np.float64]) -> bool:
    return np.array_equal(values, np.arange(len(values)) + 1)
