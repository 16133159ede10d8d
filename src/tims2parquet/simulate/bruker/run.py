"""Writes a whole simulated `.d` folder."""

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tims2parquet.simulate.bruker.binary import Truth, write_binary
from tims2parquet.simulate.bruker.database import write_database
from tims2parquet.simulate.bruker.plan import make_plan
from tims2parquet.simulate.bruker.sample import Analytes
from tims2parquet.simulate.bruker.schedule import Records
from tims2parquet.simulate.bruker.settings import BrukerSettings


@dataclass(frozen=True)
class SimulatedRun:
    """A run that was written, and what went into it. docs/simulator.md lists the fields."""

    path: Path
    frame_count: int
    peak_count: int
    """Stored peaks; in TSF, lines."""
    total_counts: int
    """The sum of the stored, unscaled intensities of those peaks."""
    settings: BrukerSettings = field(repr=False)
    analytes: Analytes = field(repr=False)
    frames: Records = field(repr=False)
    windows: Records = field(repr=False)
    precursors: Records = field(repr=False)
    truth: Truth = field(repr=False)
    """Each frame's stored arrays by frame id. Empty without `keep_truth`."""


def simulate_bruker(
    path: str | os.PathLike[str], mode: str = "dda", **options: Any
) -> SimulatedRun:
    """Write a simulated timsTOF run. The same options give the same files on any number of threads.

    Args:
        path: The run's folder, which must not exist yet.
        mode: The acquisition, one of `BRUKER_MODES`, such as "dda", "dia" or "tsf_imaging".
        options: Fields of `BrukerSettings`, such as `peaks`, `frames` and `seed`.
            docs/simulator.md describes each.

    Example:
        >>> from tims2parquet.simulate import simulate_bruker
        >>> simulate_bruker("simulated_dia.d", "dia", peaks=10_000, frames=20).peak_count
        10000
    """
    settings = BrukerSettings(mode, **options)
    folder = Path(path)
    if folder.exists():
        raise FileExistsError(f"{folder} already exists; remove it or choose another path")
    plan = make_plan(settings)
    name = "analysis.tsf" if settings.tsf else "analysis.tdf"
    folder.mkdir(parents=True)
    try:
        stored, truth = write_binary(folder / f"{name}_bin", plan)
        write_database(folder / name, plan, stored)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    frames = plan.schedule.frames
    return SimulatedRun(
        path=folder,
        frame_count=len(frames),
        peak_count=int(frames["peaks"].sum()),
        total_counts=int(stored["total"].sum()),
        settings=settings,
        analytes=plan.analytes,
        frames=frames,
        windows=plan.isolation.windows,
        precursors=plan.isolation.precursors,
        truth=truth,
    )
