"""The arrays of many spectra, end to end."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.arrays import offsets_of, ranges
from tims2parquet.core.kernels import kernel


@dataclass(frozen=True)
class Spectra:
    """Spectrum k is `offsets[k]:offsets[k + 1]`."""

    offsets: NDArray[np.int64]
    mz: NDArray[np.float64]
    intensity: NDArray[np.float64]
    #: -1 in peak lists.
    tof: NDArray[np.int32]
    #: NaN where a frame has no mobility; None where spectra are summed over it.
    mobility: NDArray[np.float64] | None

    @property
    def counts(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    @classmethod
    def joined(cls, parts: list[Any]) -> "Spectra":
        """From others of this class, or from single spectra."""
        counts = [part.counts if isinstance(part, Spectra) else [len(part.mz)] for part in parts]
        return cls(
            offsets_of(np.concatenate(counts)),
            np.concatenate([part.mz for part in parts]),
            np.concatenate([part.intensity for part in parts]),
            np.concatenate([part.tof for part in parts]),
            None if parts[0].mobility is None else np.concatenate([p.mobility for p in parts]),
        )

    def points(self, offsets: NDArray[np.int64], chosen: Any) -> "Spectra":
        """The points that an index picks, divided anew."""
        mobility = None if self.mobility is None else self.mobility[chosen]
        return Spectra(offsets, self.mz[chosen], self.intensity[chosen], self.tof[chosen], mobility)

    def part(self, spectra: slice) -> "Spectra":
        offsets = self.offsets[spectra.start : spectra.stop + 1]
        return self.points(offsets - offsets[0], slice(offsets[0], offsets[-1]))

    def take(self, spectra: NDArray[np.int64]) -> "Spectra":
        counts = self.counts[spectra]
        return self.points(offsets_of(counts), ranges(self.offsets[spectra], counts))

    def strongest(self, top_n: int | None, min_intensity: float | None) -> "Spectra":
        """Of equally intense points the first are kept, as in a token."""
        is_kept = self.intensity >= (-np.inf if min_intensity is None else min_intensity)
        if top_n is not None:
            _keep_top(self.offsets, self.intensity, top_n, is_kept)
        kept = np.flatnonzero(is_kept)
        return self.points(np.searchsorted(kept, self.offsets), kept)


@kernel
def _keep_top(
    offsets: NDArray[np.int64], intensity: NDArray[np.float64], n: int, is_kept: NDArray[np.bool_]
) -> None:
    for k in range(len(offsets) - 1):
        values = intensity[offsets[k] : offsets[k + 1]]
        if len(values) > n:
            least = np.partition(values, len(values) - n)[len(values) - n]
            ties_left = n - (values > least).sum()
            for i in range(len(values)):
                ties_left -= values[i] == least
                is_kept[offsets[k] + i] &= (values[i] > least) | (
                    (values[i] == least) & (ties_left >= 0)
                )
