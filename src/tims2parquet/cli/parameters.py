"""The arguments and options that several commands share."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tims2parquet.core.arguments import Range
from tims2parquet.core.formats import Format
from tims2parquet.core.traces import DEFAULT_PPM
from tims2parquet.errors import UsageError


class TimeUnit(StrEnum):
    SECONDS = "s"
    MINUTES = "min"


class ReportFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


DatasetArgument = Annotated[
    Path, typer.Argument(metavar="OUT", help="A dataset's folder, or s3://bucket/prefix.")
]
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
    int | None,
    typer.Option(min=1, metavar="N", help="By default, one for each core, as memory allows."),
]
SamplesOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="A sample sheet (CSV, TSV, xlsx or SDRF), as the samples table."
    ),
]
PeptideOption = Annotated[
    str | None,
    typer.Option(metavar="PROFORMA", help="A peptide, such as PEPM[Oxidation]K/2."),
]
PsmsOption = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE",
        help="Search results (Sage, FragPipe, MaxQuant, DIA-NN, AlphaDIA, Comet, Percolator, "
        "mokapot, pepXML or mzIdentML), as the psms table. Can be repeated.",
    ),
]
MzOption = Annotated[
    list[float] | None,
    typer.Option("--mz", metavar="M", help="An m/z to extract. Can be repeated."),
]
PpmOption = Annotated[
    float | None,
    typer.Option(
        metavar="P",
        help=f"Sum within +-P ppm of the m/z. By default: {DEFAULT_PPM:g} ppm on a TOF, 0.5 on a "
        "quadrupole, and the nearest channel in SIM, MRM and ICP-MS.",
    ),
]
DaOption = Annotated[
    float | None,
    typer.Option(metavar="D", help="Sum within +-D of the m/z instead."),
]
TargetsOption = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE",
        help="A list (CSV, TSV or xlsx) of m/z, transitions, formulas or peptides, with any times "
        "and mobilities. Skyline's transition lists and search results work as they are. Can be "
        "repeated.",
    ),
]
PrecursorOption = Annotated[
    float | None,
    typer.Option(metavar="M", help="Take --mz as a fragment, in the scans that isolate this m/z."),
]
RtOption = Annotated[
    str | None,
    typer.Option(
        "--rt", metavar="FROM:TO", help="Retention times in seconds, or as in 2.5min:3min."
    ),
]
RtUnitOption = Annotated[
    TimeUnit | None,
    typer.Option(
        case_sensitive=False, help="The unit of times that state none, in --rt and --targets."
    ),
]
PolarityOption = Annotated[
    str | None, typer.Option(metavar="+|-", help="Only the frames of this polarity.")
]
MobilityOption = Annotated[
    str | None, typer.Option(metavar="FROM:TO", help="Mobilities, in the unit of the runs.")
]
LevelOption = Annotated[
    int | None, typer.Option(min=1, max=2, metavar="N", help="The MS level.  [default: 1]")
]

# A comma is left out: 0,8 could be one number.
_BOUND = r"(?:(\d+\.?\d*|\.\d+)\s*([a-z]*))?"
_RANGE = re.compile(rf"{_BOUND}\s*[:-]\s*{_BOUND}")
_TIME_UNITS = {"s": 1.0, "sec": 1.0, "min": 60.0}


def parse_range(option: str, text: str | None, usual_unit: str | None = None) -> Range | None:
    """With a `usual_unit`, the bounds are times, which may state their own; they become seconds."""
    if text is None:
        return None
    found = _RANGE.fullmatch(text.strip().lower().replace("..", ":"))
    numbers, units = (found.groups()[0::2], found.groups()[1::2]) if found else ((), ())
    if not any(numbers) or not {*filter(None, units)} <= (
        _TIME_UNITS.keys() if usual_unit else set()
    ):
        raise UsageError(f"{option} is {text!r}. Give two numbers as FROM:TO, or leave one out.")
    # In 2:3min, both bounds are minutes.
    shared = units[1] or units[0] or usual_unit
    lower, upper = (
        None if number is None else float(number) * _TIME_UNITS.get(unit or shared or "", 1.0)
        for number, unit in zip(numbers, units, strict=True)
    )
    if lower is not None and upper is not None and lower > upper:
        raise UsageError(f"{option} is {text!r}. Give the lower bound first.")
    return lower, upper


def parse_times(
    rt: str | None, unit: TimeUnit | None, targets: list[Path] | None
) -> tuple[Range | None, str | None]:
    """--rt in seconds, and the unit for the target list."""
    if unit and rt is None and targets is None:
        raise UsageError("--rt-unit is for the times in --rt or --targets. Leave it out.")
    return parse_range("--rt", rt, unit or "s"), unit.value if unit and targets else None


def one_or_all(values: list[float] | None) -> float | list[float] | None:
    return values[0] if values and len(values) == 1 else values or None
