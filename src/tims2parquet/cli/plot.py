"""`tims2parquet plot`."""

import inspect
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from tims2parquet.cli import parameters as shared
from tims2parquet.errors import UsageError


class Kind(StrEnum):
    TIC = "tic"
    BPC = "bpc"
    XIC = "xic"
    MOBILOGRAM = "mobilogram"
    SPECTRUM = "spectrum"
    HEATMAP = "heatmap"
    ION_IMAGE = "ion-image"
    EVIDENCE = "evidence"


def plot(
    kind: Annotated[Kind, typer.Argument(metavar="KIND", case_sensitive=False)],
    out: shared.DatasetArgument,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="A .png, .svg or .pdf file.")
    ],
    runs: shared.RunsOption = None,
    mz: shared.MzOption = None,
    targets: shared.TargetsOption = None,
    ppm: shared.PpmOption = None,
    da: shared.DaOption = None,
    rt: shared.RtOption = None,
    rt_unit: shared.RtUnitOption = None,
    background: Annotated[
        str | None,
        typer.Option(metavar="FROM:TO", help="Times to subtract from a summed spectrum."),
    ] = None,
    mobility: shared.MobilityOption = None,
    polarity: shared.PolarityOption = None,
    precursor: shared.PrecursorOption = None,
    ms_level: shared.LevelOption = None,
    instrument: Annotated[
        bool, typer.Option("--instrument", help="Take the instrument's own TIC or base peak.")
    ] = False,
    spectrum: Annotated[
        str | None, typer.Option(metavar="ID", help="A spectrum's number or native id.")
    ] = None,
    peptide: shared.PeptideOption = None,
    psms: shared.PsmsOption = None,
    all_runs: Annotated[
        bool, typer.Option("--all-runs", help="Show the evidence for a peptide in every run.")
    ] = False,
    centroid: Annotated[
        bool, typer.Option("--centroid", help="Show a spectrum's centroids.")
    ] = False,
    frame: Annotated[int | None, typer.Option(metavar="N", help="A heat map's frame.")] = None,
    mz_range: Annotated[
        str | None, typer.Option(metavar="FROM:TO", help="The m/z axis of a spectrum or heat map.")
    ] = None,
    no_windows: Annotated[
        bool, typer.Option("--no-windows", help="Leave the isolation windows out of a heat map.")
    ] = False,
    samples: shared.SamplesOption = None,
    color_by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Colour runs by a column of --samples.")
    ] = None,
) -> None:
    """Draw chromatograms, a spectrum, a heat map, an ion image or an identification.

    KIND is tic, bpc, xic or mobilogram, which overlay runs, or spectrum, heatmap (m/z by mobility)
    or ion-image, which show one run. evidence shows a match of --psms with its traces.
    """
    from tims2parquet import plots
    from tims2parquet.cli.opening import opened

    plots.figures.picture_format(output)
    draw = getattr(plots, kind.name.lower())
    times, list_unit = shared.parse_times(rt, rt_unit, targets)
    options: dict[str, Any] = {
        "mz": shared.one_or_all(mz),
        "targets": targets,
        "ppm": ppm,
        "da": da,
        "rt": times,
        "rt_unit": list_unit,
        "background": shared.parse_range("--background", background, rt_unit or "s"),
        "polarity": polarity,
        "mobility": shared.parse_range("--mobility", mobility),
        "precursor": precursor,
        "ms_level": ms_level,
        "instrument": instrument or None,
        "spectrum": int(spectrum) if spectrum and spectrum.isdecimal() else spectrum,
        "peptide": peptide,
        "all_runs": all_runs or None,
        "centroid": centroid or None,
        "frame": frame,
        "mz_range": shared.parse_range("--mz-range", mz_range),
        "windows": False if no_windows else None,
        "color_by": color_by,
    }
    parameters = inspect.signature(draw).parameters
    for name, value in options.items():
        option = "--no-windows" if name == "windows" else f"--{name.replace('_', '-')}"
        if value is not None and name not in parameters:
            raise UsageError(f"plot {kind} does not take {option}. Leave it out.")
        if (
            value is None
            and name in parameters
            and parameters[name].default is inspect.Parameter.empty
        ):
            raise UsageError(f"plot {kind} needs {option}.")
    given = {name: value for name, value in options.items() if value is not None}
    if psms and "peptide" not in parameters:
        raise UsageError(f"plot {kind} does not take --psms. Leave it out.")
    if kind is Kind.EVIDENCE and runs and len(runs) == 1:
        # One run chooses the spectrum, and leaves the others to --all-runs.
        given["run"], runs = runs[0], None if all_runs else runs
    with opened(out, runs, samples, psms) as dataset:
        if "run" in parameters and kind is not Kind.EVIDENCE:
            if len(names := dataset.runs) != 1:
                raise UsageError(f"plot {kind} shows one run, not {len(names):,}. Give one --run.")
            given["run"] = names[0]
        plots.save(draw(dataset, **given), output)
