"""Readers of raw runs. Each knows one vendor and nothing of Parquet."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from tims2parquet.core.options import ReadOptions
from tims2parquet.readers.discovery import Kind, locate, reading

if TYPE_CHECKING:
    from tims2parquet.readers.run import Run


def open_run(
    path: str | PathLike[str],
    *,
    pressure_compensation: str = "global",
    stored_counts: bool = False,
    approximate_calibration: bool = False,
    skip_bad_frames: bool = False,
) -> "Run":
    """Open a raw run for reading: its `.d` folder, or a file in it.

    The options are those of `convert`.
    """
    options = ReadOptions(
        pressure_compensation, stored_counts, approximate_calibration, skip_bad_frames
    )
    return open_with(Path(path), options)


def open_with(path: Path, options: ReadOptions) -> "Run":
    """`open_run` for callers that already hold their options."""
    with reading(path):
        folder, kind = locate(path)
        # Imported here, so that finding and skipping runs does not wait for numba.
        if kind is Kind.MASSHUNTER:
            from tims2parquet.readers.agilent import AgilentRun

            return AgilentRun(folder, options)
        from tims2parquet.readers.bruker import BrukerRun

        return BrukerRun(folder, kind, options)
