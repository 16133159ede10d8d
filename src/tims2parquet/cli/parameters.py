"""The arguments and options that several commands share."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tims2parquet.core.arguments import DEFAULT_PPM, Range
from tims2parquet.core.formats import Format
from tims2parquet.errors import UsageError


class ReportFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


DatasetArgument = Annotated[Path, typer.Argument(metavar="OUT", help="A dataset's folder.")]
FormatOption = Annotated[
    Format | None,
    typer.Option(
        "--format", case_sensitive=False, help="By default, as the output file's name says."
    ),
]
OutputOption = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write to this file.")
]
VerbatimOption = Annotated[
    bool, typer.Option("--verbatim", help="In CSV, put no ' before text that looks like a formula.")
]
RunsOption = Annotated[
    list[str] | None, typer.Option("--run", metavar="RUN", help="Only this run. Can be repeated.")
]
ThreadsOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="By default, one for each core.")
]
SamplesOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A sample sheet (CSV, TSV or SDRF), as the samples table."),
]
MzOption = Annotated[float | None, typer.Option("--mz", metavar="M", help="The m/z to extract.")]
PpmOption = Annotated[
    float | None,
    typer.Option(metavar="P", help=f"Sum within +-P ppm of the m/z.  [default: {DEFAULT_PPM:g}]"),
]
DaOption = Annotated[
    float | None,
    typer.Option(metavar="D", help="Sum within +-D of the m/z instead, as for a quadrupole."),
]
TargetsOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="A list with the column mz, and any of name, rt_lower, rt_upper, mobility_lower, "
        "mobility_upper, ppm, da and polarity.",
    ),
]
PrecursorOption = Annotated[
    float | None,
    typer.Option(metavar="M", help="Take --mz as a fragment, in the scans that isolate this m/z."),
]
RtOption = Annotated[
    str | None, typer.Option("--rt", metavar="FROM:TO", help="Retention times, in seconds.")
]
MobilityOption = Annotated[
    str | None, typer.Option(metavar="FROM:TO", help="Mobilities, in the unit of the runs.")
]
LevelOption = Annotated[
    int | None, typer.Option(min=1, max=2, metavar="N", help="The MS level.  [default: 1]")
]

# A comma is left out: 0,8 could be one number.
_RANGE = re.compile(r"(\d+\.?\d*|\.\d+)?\s*[:-]\s*(\d+\.?\d*|\.\d+)?")


def parse_range(option: str, text: str | None) -> Range | None:
    if text is None:
        return None
    found = _RANGE.fullmatch(text.strip().replace("..", ":"))
    if not found or not any(found.groups()):
        raise UsageError(f"{option} is {text!r}. Give two numbers as FROM:TO, or leave one out.")
    lower, upper = (None if bound is None else float(bound) for bound in found.groups())
    if lower is not None and upper is not None and lower > upper:
        raise UsageError(f"{option} is {text!r}. Give the lower bound first.")
    return lower, upper
