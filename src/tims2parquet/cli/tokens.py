"""`tims2parquet tokens`."""

from enum import StrEnum
from typing import Annotated

import typer

from tims2parquet.cli.parameters import (
    DatasetArgument,
    FormatOption,
    OutputOption,
    PsmsOption,
    RunsOption,
    SamplesOption,
    ThreadsOption,
    VerbatimOption,
)
from tims2parquet.core.formats import Format


class Compression(StrEnum):
    ZLIB = "z"
    RAW = "r"
    BROTLI = "b"
    SHORTEST = "auto"


def tokens(
    out: DatasetArgument,
    query: Annotated[
        str,
        typer.Option(
            "--sql",
            metavar="QUERY",
            help="Rows with run and one of spectrum, native_id and frame (with scan, for peaks).",
        ),
    ],
    lossless: Annotated[bool, typer.Option("--lossless", help="Keep every bit.")] = False,
    compression: Annotated[
        Compression, typer.Option(help="zlib, none, Brotli, or the shortest.")
    ] = Compression.ZLIB,
    top_n: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Keep the N most intense points.")
    ] = None,
    mobility: Annotated[
        bool, typer.Option("--mobility", help="Keep scans apart, with each point's mobility.")
    ] = False,
    centroid: Annotated[
        bool, typer.Option("--centroid", help="Give centroids in place of a profile.")
    ] = False,
    url: Annotated[
        str | None, typer.Option(metavar="BASE", help="Give links: BASE, # and the token.")
    ] = None,
    form: FormatOption = None,
    output: OutputOption = None,
    verbatim: VerbatimOption = False,
    runs: RunsOption = None,
    samples: SamplesOption = None,
    psms: PsmsOption = None,
    threads: ThreadsOption = None,
) -> None:
    """Make spectrl tokens for the rows of a query.

    Each spectrum comes once, or once for each peptide of rows of psms. The default is CSV.
    """
    from tims2parquet.cli.opening import opened
    from tims2parquet.cli.output import Output

    destination = Output.chosen(form, output, verbatim, Format.CSV)
    with opened(out, runs, samples, psms) as dataset:
        rows = dataset.tokens(
            query,
            lossless=lossless,
            compression=compression.value,
            top_n=top_n,
            mobility=mobility,
            centroid=centroid,
            url=url,
            threads=threads,
        )
        destination.write(rows)
