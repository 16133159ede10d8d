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
    from tims2parquet.analysis import chromatograms
    from tims2parquet.analysis.samples import annotated
    from tims2parquet.analysis.wanted import Extraction
    from tims2parquet.cli.opening import opened
    from tims2parquet.cli.output import Output

    destination = Output.chosen(form, output, verbatim, Format.TABLE)
    times, list_unit = shared.parse_times(rt, rt_unit, targets)
    mobilities = shared.parse_range("--mobility", mobility)
    wanted = Extraction(ppm, da, times, mobilities, ms_level, precursor, polarity, list_unit)
    with opened(out, runs, samples) as dataset:
        queries = dataset.queries()
        extract = chromatograms.quantities if quantify else chromatograms.traces
        listed = None
        if targets is not None:
            from tims2parquet.analysis.targets.identified import as_target_list

            listed = as_target_list(targets, queries.snapshot)
        rows = extract(queries, wanted, shared.one_or_all(mz), listed)
        if samples is not None:
            rows = annotated(rows, queries.fetch("FROM samples"))
        destination.write(rows)
