"""`tims2parquet sql`."""

from typing import Annotated

import typer

from tims2parquet.cli.parameters import (
    DatasetArgument,
    Format,
    FormatOption,
    OutputOption,
    RunsOption,
)


def sql(
    out: DatasetArgument,
    query: Annotated[str, typer.Argument(metavar="QUERY")],
    form: FormatOption = None,
    output: OutputOption = None,
    runs: RunsOption = None,
) -> None:
    """Query a dataset with DuckDB's SQL."""
    import pyarrow as pa

    from tims2parquet.cli.output import chosen_format, write_rows
    from tims2parquet.query.dataset import open_dataset

    form = chosen_format(form, output, Format.TABLE)
    with open_dataset(out, runs) as dataset, dataset.catalog.explaining():
        if (relation := dataset.sql(query)) is not None:
            write_rows(pa.RecordBatchReader.from_stream(relation), form, output)
