"""`tims2parquet SOURCE... OUT`."""

from pathlib import Path
from typing import Annotated

import typer

from tims2parquet.cli.parameters import ThreadsOption
from tims2parquet.cli.startup import expanded
from tims2parquet.core.options import PressureCompensation
from tims2parquet.core.urls import refuse_url
from tims2parquet.errors import UsageError


def _flag(name: str, description: str) -> object:
    return typer.Option(name, help=description)


def convert(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="SOURCE... OUT",
            readable=False,
            help="A SOURCE is a .d folder, a file in one, or a folder that holds runs at any "
            "depth. OUT is the dataset's folder, or s3://bucket/prefix.",
        ),
    ],
    pressure_compensation: Annotated[
        PressureCompensation,
        typer.Option(case_sensitive=False, help="Which tunnel pressure corrects Bruker's 1/K0."),
    ] = PressureCompensation.GLOBAL,
    stored_counts: Annotated[
        bool, _flag("--stored-counts", "Keep Bruker's counts unscaled by accumulation time.")
    ] = False,
    approximate_calibration: Annotated[
        bool, _flag("--approximate-calibration", "Use the acquisition range for unknown models.")
    ] = False,
    skip_bad_frames: Annotated[
        bool, _flag("--skip-bad-frames", "Leave out frames that cannot be read, and record them.")
    ] = False,
    acquisition_calibration: Annotated[
        bool, _flag("--acquisition-calibration", "Leave a run's recalibration unapplied.")
    ] = False,
    compact: Annotated[
        bool, _flag("--compact", "Store mobility once a scan, not once a peak. Views restore it.")
    ] = False,
    overwrite: Annotated[
        bool, _flag("--overwrite", "Replace runs of the same name in the dataset.")
    ] = False,
    name_depth: Annotated[
        int, typer.Option(min=1, metavar="N", help="Name runs by their last N folders.")
    ] = 1,
    dry_run: Annotated[bool, _flag("--dry-run", "Show the plan and write nothing.")] = False,
    threads: ThreadsOption = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Convert on this Dask cluster.")
    ] = None,
) -> None:
    """Convert runs into a dataset. Runs that it already has are skipped."""
    paths = expanded(paths)
    if len(paths) < 2:
        refuse_url(paths[0], "The only argument", "Convert with `tims2parquet SOURCE... OUT`")
        raise UsageError(
            f"Only {paths[0]} was given. Convert with `tims2parquet SOURCE... OUT`, or see "
            "`tims2parquet --help` for the other commands."
        )
    from tims2parquet.cli.progress import convert_with_progress

    convert_with_progress(
        paths[:-1],
        paths[-1],
        pressure_compensation=pressure_compensation.value,
        stored_counts=stored_counts,
        approximate_calibration=approximate_calibration,
        skip_bad_frames=skip_bad_frames,
        acquisition_calibration=acquisition_calibration,
        compact=compact,
        overwrite=overwrite,
        name_depth=name_depth,
        dry_run=dry_run,
        threads=threads,
        scheduler=scheduler,
    )
