"""`tims2parquet info` and `tims2parquet check`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from tims2parquet.cli.parameters import ReportFormat, RunsOption, ThreadsOption
from tims2parquet.cli.startup import expanded
from tims2parquet.cli.terminal import one_line, plain
from tims2parquet.core.urls import as_typed

PathArgument = Annotated[
    Path, typer.Argument(metavar="PATH", readable=False, help="A raw run or a dataset.")
]
ReportOption = Annotated[ReportFormat, typer.Option("--format", case_sensitive=False)]
JsonOption = Annotated[bool, typer.Option("--json", help="Short for --format json.")]

_OVERVIEW = ("run", "instrument", "acquisition", "frame_count", "spectrum_count", "peak_count")


def info(
    path: PathArgument,
    form: ReportOption = ReportFormat.TABLE,
    as_json: JsonOption = False,
    runs: RunsOption = None,
) -> None:
    """Summarise a raw run or a dataset."""
    from tims2parquet.inspection.info import info as summarise

    summary = summarise(path, runs)
    if as_json or form is ReportFormat.JSON:
        _print_json(summary)
        return
    rows = summary.pop("runs", [])
    _print_fields(summary)
    if len(rows) == 1:
        print()
        _print_fields(rows[0])
    elif rows:
        import pyarrow as pa

        from tims2parquet.cli.reading_tables import print_table
        from tims2parquet.core.arrays import arrow

        print()
        columns = [arrow([row[name] for row in rows]) for name in _OVERVIEW]
        print_table(pa.Table.from_arrays(columns, list(_OVERVIEW)).to_reader())
        print("--run NAME shows all that is known of one run.")


def check(
    path: PathArgument,
    sources: Annotated[
        list[Path] | None,
        typer.Option(
            "--source",
            metavar="SOURCE",
            readable=False,
            help="Compare every peak with this raw run, or folder of runs. Can be repeated.",
        ),
    ] = None,
    form: ReportOption = ReportFormat.TABLE,
    as_json: JsonOption = False,
    runs: RunsOption = None,
    threads: ThreadsOption = None,
) -> None:
    """Find what is wrong with a raw run or a dataset.

    The exit status is 1 if there is an error; warnings leave it 0.
    """
    from tims2parquet.inspection.check import check as examine

    findings = examine(path, expanded(sources or []), runs=runs, threads=threads)
    errors = sum(finding.severity == "error" for finding in findings)
    if as_json or form is ReportFormat.JSON:
        _print_json(
            {"path": as_typed(path), "ok": not errors, "findings": [*map(asdict, findings)]}
        )
    else:
        for finding in findings:
            print(one_line(f"{finding.severity}: {finding.message} [{finding.code}]"))
        warnings = sum(finding.severity == "warning" for finding in findings)
        tally = (
            f"{errors:,} error{'s' * (errors != 1)}, {warnings:,} warning{'s' * (warnings != 1)}"
        )
        print(one_line(f"{as_typed(path)}: {tally if errors or warnings else 'OK'}"))
    if errors:
        raise typer.Exit(1)


def _print_json(document: object) -> None:
    print(plain(json.dumps(document, indent=2, ensure_ascii=False)))


def _print_fields(summary: dict[str, Any]) -> None:
    lines = dict(_fields(summary, "")).items()
    width = max(len(name) for name, _ in lines)
    for name, value in lines:
        print(one_line(f"{name:<{width}}  {value}"))


def _fields(summary: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for name, value in summary.items():
        if isinstance(value, dict):
            yield from _fields(value, prefix if name == "details" else f"{prefix}{name}.")
        elif isinstance(value, list):
            yield prefix + name, ", ".join(map(_readable, value)) or "none"
        elif value is not None:
            unit = " s" if name.startswith("rt_") else ""
            yield prefix + name, _readable(value) + unit


def _readable(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.10g}" if isinstance(value, float) else str(value)
