"""What is known of one spectrum."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tims2parquet.spectra.processing import Steps

#: The native id of a sum over a range of frames starts with this.
SUM_PREFIX = "frames="


@dataclass(frozen=True, eq=False, repr=False)
class SpectrumData:
    """The fields of a `Spectrum`, for the code that its methods are built on."""

    run: str
    mz: NDArray[np.float64]
    intensity: NDArray[np.float64]
    #: Each point's mobility, or None where the spectrum is summed over mobility.
    mobility: NDArray[np.float64] | None
    #: Each point's index on the sampled axis; -1 in a peak list.
    tof: NDArray[np.int32]
    #: "profile" or "centroid".
    representation: str
    #: Its row in `spectra`, its first frame's in `frames`, and its run's in `runs`.
    row: dict[str, Any] = field(default_factory=dict)
    frame_row: dict[str, Any] = field(default_factory=dict)
    run_row: dict[str, Any] = field(default_factory=dict)
    #: What was done to it after reading.
    processing: Steps = ()
