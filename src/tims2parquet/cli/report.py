"""`tims2parquet report`."""

from pathlib import Path
from typing import Annotated

import typer

from tims2parquet.cli import parameters as shared
from tims2parquet.core.extras import import_extra
from tims2parquet.errors import UsageError


def report(
    out: shared.DatasetArgument,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="An .html file.")],
    runs: shared.RunsOption = None,
    samples: shared.SamplesOption = None,
    psms: shared.PsmsOption = None,
    color_by: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The column of --samples that colours runs at first."),
    ] = None,
    targets: shared.TargetsOption = None,
    rt_unit: Annotated[
        shared.TimeUnit | None,
        typer.Option(case_sensitive=False, help="The unit of times in --targets that state none."),
    ] = None,
) -> None:
    """Write a quality report: one HTML file that opens in any browser."""
    if output.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"The report is a web page, so {output} must end in .html.")
    if rt_unit and targets is None:
        raise UsageError("--rt-unit is for the times in --targets. Leave it out.")
    import_extra("bokeh", "viewer")
    from tims2parquet.cli.opening import opened
    from tims2parquet.export.saving import replacing
    from tims2parquet.viewer.report import page

    with opened(out, runs, samples, psms) as dataset, replacing(output) as path:
        unit = rt_unit.value if rt_unit else None
        path.write_text(page.report(dataset, targets, unit, color_by), "utf-8")
