"""`tims2parquet export`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from tims2parquet.cli.parameters import PsmsOption, RunsOption, SamplesOption, ThreadsOption
from tims2parquet.cli.terminal import one_line
from tims2parquet.core.formats import SpectrumFormat
from tims2parquet.core.leftovers import removed_on_stop
from tims2parquet.core.options import PressureCompensation
from tims2parquet.errors import UsageError


def _flag(name: str, meaning: str) -> Any:
    return typer.Option(name, help=meaning)


def export(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A dataset, or a raw run.")],
    output: Annotated[
        Path,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="A .mgf, .msp, .mzML, .mzML.gz, .imzML or .parquet file. With {run} in its name, "
            "one for each run.",
        ),
    ],
    query: Annotated[
        str | None,
        typer.Option(
            "--sql", metavar="QUERY", help="Only the spectra of these rows, as in tokens."
        ),
    ] = None,
    runs: RunsOption = None,
    ms_level: Annotated[
        int | None,
        typer.Option(min=1, max=2, metavar="N", help="By default 2 for MGF and MSP, else both."),
    ] = None,
    profile: Annotated[bool, _flag("--profile", "Write profiles instead of centroids.")] = False,
    mobility: Annotated[bool, _flag("--mobility", "Give each peak its mobility.")] = False,
    top_n: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Keep the N most intense peaks.")
    ] = None,
    min_intensity: Annotated[
        float | None, typer.Option(min=0, metavar="I", help="Keep the peaks of at least I.")
    ] = None,
    refine_precursors: Annotated[
        bool, _flag("--refine-precursors", "Measure each precursor's m/z again in MS1.")
    ] = False,
    samples: SamplesOption = None,
    psms: PsmsOption = None,
    threads: ThreadsOption = None,
    skip_bad_frames: Annotated[
        bool, _flag("--skip-bad-frames", "Of a raw run, as in convert.")
    ] = False,
    stored_counts: Annotated[bool, _flag("--stored-counts", "Likewise.")] = False,
    approximate_calibration: Annotated[
        bool, _flag("--approximate-calibration", "Likewise.")
    ] = False,
    acquisition_calibration: Annotated[
        bool, _flag("--acquisition-calibration", "Likewise.")
    ] = False,
    pressure_compensation: Annotated[
        PressureCompensation | None, typer.Option(case_sensitive=False, help="Likewise.")
    ] = None,
) -> None:
    """Write spectra as MGF, MSP, mzML, imzML or Parquet.

    They are centroided, unless --profile is given.
    """
    SpectrumFormat.of(output)
    if psms and query is None:
        raise UsageError(
            '--psms is for a query. Add one, as in --sql "FROM psms WHERE is_confident".'
        )
    reading = {
        "skip_bad_frames": skip_bad_frames,
        "stored_counts": stored_counts,
        "approximate_calibration": approximate_calibration,
        "acquisition_calibration": acquisition_calibration,
        "pressure_compensation": pressure_compensation and pressure_compensation.value,
    }
    given = {name: value for name, value in reading.items() if value}
    written = [0]
    with _opened(path, runs, samples, psms, given) as source, _progress(written) as progress:
        files = source.export(
            output,
            query,
            ms_level=ms_level,
            centroid=not profile,
            mobility=mobility,
            top_n=top_n,
            min_intensity=min_intensity,
            refine_precursors=refine_precursors,
            threads=threads,
            progress=progress,
        )
    place = files[0] if len(files) == 1 else f"{len(files):,} files"
    print(
        one_line(f"{written[0]:,} {'spectrum' if written == [1] else 'spectra'} written to {place}")
    )


def _opened(
    path: Path, runs: list[str] | None, samples: Path | None, psms: list[Path] | None, reading: Any
) -> Any:
    from tims2parquet.readers.discovery import enclosing_run, run_name

    if folder := enclosing_run(path):
        from tims2parquet.run import open_run

        name = run_name(folder).lower()
        if samples or psms or any(run.lower() not in (name, name[:-2]) for run in runs or ()):
            raise UsageError(f"{path} is one raw run. Leave out --run, --samples and --psms.")
        return open_run(path, **reading)
    if reading:
        option = next(iter(reading)).replace("_", "-")
        raise UsageError(f"--{option} is for a raw run; a dataset was read when it was converted.")
    from tims2parquet.cli.opening import opened

    return opened(path, runs, samples, psms)


@contextmanager
def _progress(written: list[int]) -> Iterator[Callable[[int, int], None]]:
    """Keeps the count in `written`, and shows a bar on a terminal."""
    with ExitStack() as stack:
        bar = None
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import MofNCompleteColumn, Progress

            columns = *Progress.get_default_columns(), MofNCompleteColumn()
            bar = Progress(
                *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
            )
            stack.enter_context(removed_on_stop(bar.console.show_cursor))
            task = stack.enter_context(bar).add_task("Spectra", total=None)

        def show(done: int, total: int) -> None:
            written[0] = done
            if bar:
                bar.update(task, completed=done, total=total)

        yield show
