"""`tims2parquet xic`."""

from typing import Annotated

import typer

from tims2parquet.cli import parameters as shared
from tims2parquet.core.formats import Format


def xic(
    out: shared.DatasetArgument,
    mz: shared.MzOption = None,
    targets: shared.TargetsOption = None,
    ppm: shared.PpmOption = None,
    da: shared.DaOption = None,
    rt: shared.RtOption = None,
    rt_unit: shared.RtUnitOption = None,
    mobility: shared.MobilityOption = None,
    precursor: shared.PrecursorOption = None,
    polarity: shared.PolarityOption = None,
    ms_level: shared.LevelOption = None,
    quantify: Annotated[
        bool, typer.Option("--quantify", help="Give each trace's peak: its area, bounds and apex.")
    ] = False,
    form: shared.FormatOption = None,
    output: shared.OutputOption = None,
    verbatim: shared.VerbatimOption = False,
    runs: shared.RunsOption = None,
    samples: shared.SamplesOption = None,
) -> None:
    """Extract chromatograms, or the areas of their peaks, for some m/z or a list."""
    from tims2parquet.analysis.samples import annotated
    from tims2parquet.cli.opening import opened
    from tims2parquet.cli.output import Output

    destination = Output.chosen(form, output, verbatim, Format.TABLE)
    times, list_unit = shared.parse_times(rt, rt_unit, targets)
    mobilities = shared.parse_range("--mobility", mobility)
    with opened(out, runs, samples) as dataset:
        extract = dataset.quantify if quantify else dataset.xic
        rows = extract(
            shared.one_or_all(mz),
            ppm,
            da=da,
            targets=targets,
            precursor=precursor,
            polarity=polarity,
            rt=times,
            mobility=mobilities,
            ms_level=ms_level,
            rt_unit=list_unit,
            stream=True,
        )
        if samples is not None:
            rows = annotated(rows, dataset.queries().fetch("FROM samples"))
        destination.write(rows)
