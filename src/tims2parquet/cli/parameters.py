"""The arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    TSV = "tsv"
    JSON = "json"
    PARQUET = "parquet"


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
RunsOption = Annotated[
    list[str] | None, typer.Option("--run", metavar="RUN", help="Only this run. Can be repeated.")
]
ThreadsOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="By default, one for each core.")
]
