"""`tims2parquet sql`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tims2parquet.cli.parameters import (
    DatasetArgument,
    FormatOption,
    OutputOption,
    PsmsOption,
    RunsOption,
    SamplesOption,
    VerbatimOption,
)
from tims2parquet.cli.terminal import plain
from tims2parquet.core import arguments
from tims2parquet.core.formats import Format
from tims2parquet.errors import QueryError, UsageError


def sql(
    out: DatasetArgument,
    query: Annotated[
        str | None,
        typer.Argument(metavar="[QUERY]", help="SQL, a .sql file, or - for standard input."),
    ] = None,
    file: Annotated[
        Path | None, typer.Option("-f", "--file", metavar="FILE", help="Read the query from here.")
    ] = None,
    definitions: Annotated[
        bool,
        typer.Option("--definitions", help="Write the views and macros as SQL for DuckDB's shell."),
    ] = False,
    form: FormatOption = None,
    output: OutputOption = None,
    verbatim: VerbatimOption = False,
    runs: RunsOption = None,
    samples: SamplesOption = None,
    psms: PsmsOption = None,
) -> None:
    """Query a dataset with DuckDB's SQL.

    Beside the tables there are the functions xic, fragment_xic, tic, bpc, mobilogram, spectrum,
    ion_image, ccs and spectrl, as in: FROM xic(622.029, ppm := 15)
    """
    import pyarrow as pa

    from tims2parquet.cli.opening import opened
    from tims2parquet.cli.output import Output
    from tims2parquet.export.saving import files_named_in, require_no_input

    if (query is not None) + (file is not None) + definitions > 1:
        raise UsageError("Give only one of QUERY, --file and --definitions.")
    if definitions:
        if form is not None or verbatim:
            raise UsageError("--definitions writes SQL. Leave out --format and --verbatim.")
        with opened(out, runs, samples, psms) as dataset:
            _write_text(dataset.definitions(), output)
        return
    destination, text = (
        Output.chosen(form, output, verbatim, Format.TABLE),
        _query_text(query, file),
    )
    if output is not None:
        require_no_input(output, files_named_in(text))
    with opened(out, runs, samples, psms) as dataset, (queries := dataset.queries()).explaining():
        if (relation := queries.sql(arguments.text("The query", text))) is not None:
            # Told of the limit, DuckDB keeps only that many rows while it sorts.
            if destination.most_rows and relation.type != "EXPLAIN_RELATION":
                relation = relation.limit(destination.most_rows)
            rows = pa.RecordBatchReader.from_stream(relation)
            destination.write(pa.RecordBatchReader.from_batches(rows.schema, queries.checked(rows)))
        elif output is not None:
            raise QueryError(f"The query gives no rows to write to {output}. End it with a SELECT.")


def _query_text(query: str | None, file: Path | None) -> str:
    if query and query.lower().endswith(".sql") and (" " not in query or Path(query).is_file()):
        file = Path(query)
    if file is None and query not in (None, "-"):
        text = str(query)
    elif file is None and query is None and sys.stdin.isatty():
        text = ""
    else:
        try:
            text = (file.read_bytes() if file else sys.stdin.buffer.read()).decode("utf-8-sig")
        except UnicodeDecodeError:
            source = file or "Standard input"
            raise QueryError(f"{source} is not UTF-8 text. Save the query as UTF-8.") from None
    if not text.strip():
        raise UsageError('There is no query. Give one, such as "FROM runs", or --file FILE.')
    return text


def _write_text(text: str, output: Path | None) -> None:
    from tims2parquet.export.saving import replacing

    if output is None:
        sys.stdout.write(plain(text) if sys.stdout.isatty() else text)
        return
    with replacing(output) as path:
        path.write_text(text, encoding="utf-8")
