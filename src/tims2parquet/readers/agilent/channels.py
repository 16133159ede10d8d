"""The masses of an ICP-MS run, whose blocks hold channel numbers in their place."""

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.arrays import positions_in
from tims2parquet.errors import CorruptDataError
from tims2parquet.readers.agilent.folder import Folder, number_of
from tims2parquet.readers.text import to_number

MASSES_FILE, IONS_FILE = "MSTS_XAddition.xml", "MSTS_XSpecific.xml"


class Channels:
    def __init__(self, folder: Folder, segments: NDArray[np.int32]) -> None:
        self._segments = segments
        #: For each time segment, a row of channel numbers and a row of their m/z.
        self._tables: dict[float, NDArray[np.float64]] = {}
        for record in folder.xml(IONS_FILE).iter("IonRecord"):
            masses = np.array([number_of(ion, "Mass") for ion in record.iter("Masses")])
            if not _are_channel_numbers(masses):
                table = np.stack([np.arange(len(masses)) + 1.0, masses])
                self._tables[to_number(record.get("TimeSegmentID"))] = table
        for segment in folder.xml(MASSES_FILE).iter("MSTS_XAddition"):
            pairs = [
                (number_of(channel, "Index"), number_of(channel, "ProductIonMZ"))
                for channel in segment.iter("MSTS_XAddition_IndexedMasses")
            ]
            if pairs:
                self._tables[to_number(segment.get("TimeSegmentID"))] = np.array(pairs).T

    def ranges(self) -> NDArray[np.float64]:
        """Each frame's lowest and highest m/z."""
        ranges = np.full((len(self._segments), 2), np.nan)
        for segment, (_, masses) in self._tables.items():
            ranges[self._segments == segment] = masses.min(), masses.max()
        return ranges

    def to_mz(self, row: int, x: NDArray[np.float64]) -> None:
        """Replace a frame's channel numbers by their m/z, unless it stores the masses."""
        table = self._tables.get(int(self._segments[row]))
        if table is None:
            if _are_channel_numbers(x):
                raise CorruptDataError(f"the masses of its channels are not in {MASSES_FILE}")
            return
        channels, masses = table
        positions = positions_in(channels, x)
        if positions.min() >= 0:
            x[:] = masses[positions]
        elif not np.isin(x, masses).all():
            raise CorruptDataError(f"it has a channel that {MASSES_FILE} does not list")


def _are_channel_numbers(values: NDArray[np.float64]) -> bool:
    return np.array_equal(values, np.arange(len(values)) + 1)
