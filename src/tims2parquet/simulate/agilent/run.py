"""Writes a whole simulated MassHunter `.d` folder."""

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tims2parquet.simulate.agilent.binary import BinaryWriter
from tims2parquet.simulate.agilent.documents import write_documents
from tims2parquet.simulate.agilent.settings import AgilentSettings
from tims2parquet.simulate.agilent.signal import Acquisition, AgilentScan
from tims2parquet.simulate.bruker.sample import Analytes


@dataclass(frozen=True)
class SimulatedAgilentRun:
    """A run that was written, and what went into it. docs/simulator.md lists the fields."""

    path: Path
    frame_count: int
    peak_count: int
    """Profile points that are not zero."""
    centroid_count: int
    total_counts: int
    """The sum of the profiles."""
    axis: tuple[float, float]
    """The start and step of the flight times, in nanoseconds."""
    settings: AgilentSettings = field(repr=False)
    analytes: Analytes = field(repr=False)
    scans: NDArray[np.void] = field(repr=False)
    truth: dict[int, AgilentScan] = field(repr=False)
    """Each scan's arrays by id. Empty without `keep_truth`."""


def simulate_agilent(
    path: str | os.PathLike[str], encoding: str = "run_length", **options: Any
) -> SimulatedAgilentRun:
    """Write a simulated Q-TOF run. The same options give the same files on any number of threads.

    Args:
        path: The run's folder, which must not exist yet.
        encoding: How profiles are compressed: "run_length" or "lzf".
        options: Fields of `AgilentSettings`, such as `scans`, `points` and `seed`.
            docs/simulator.md describes each.

    Example:
        >>> from tims2parquet.simulate import simulate_agilent
        >>> simulate_agilent("simulated_qtof.d", scans=8, points=3_000).frame_count
        8
    """
    settings, folder = AgilentSettings(encoding, **options), Path(path)
    if folder.exists():
        raise FileExistsError(f"{folder} already exists; remove it or choose another path")
    acquisition = Acquisition(settings)
    writer, data = BinaryWriter(settings, acquisition), folder / "AcqData"
    data.mkdir(parents=True)
    try:
        writer.write(data)
        write_documents(data, settings, acquisition.scans["time"])
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return SimulatedAgilentRun(
        path=folder,
        frame_count=settings.scans,
        peak_count=writer.peak_count,
        centroid_count=writer.centroid_count,
        total_counts=writer.total_counts,
        axis=acquisition.axis,
        settings=settings,
        analytes=acquisition.analytes,
        scans=acquisition.scans,
        truth=writer.truth,
    )
